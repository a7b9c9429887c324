"""`doctor`."""

from typing import Annotated

import typer

from mnemo.cli.invocation import call
from mnemo.cli.screen import Part, Screen, view
from mnemo.health.doctor import Diagnosis

app = typer.Typer()
_STYLES = {"ok": "green", "notice": "yellow", "failed": "bold red"}


@app.command()
def doctor(
    ctx: typer.Context,
    repair: Annotated[
        bool, typer.Option("--repair", help="First rebuild the indexes. No memory file is touched.")
    ] = False,
) -> Diagnosis:
    """Check the files, indexes, model, hooks and queue. Exits with 1 if a check fails."""
    diagnosis = call(ctx).memory.doctor(repair=repair)
    call(ctx).status = 0 if diagnosis.healthy else 1
    return diagnosis


@view
def _diagnosis(reply: Diagnosis, screen: Screen) -> None:
    for done in reply.repaired:
        screen.line(done)
    rows: list[list[Part]] = [
        [(c.status, _STYLES[c.status]), c.name, f"{c.detail}\n{c.remedy}" if c.remedy else c.detail]
        for c in reply.checks
    ]
    screen.table(["", "", ""], rows)
