"""`learn` and `confirm`."""

from itertools import groupby

import typer

from mnemo.cli.changed import Changed
from mnemo.cli.commands import add_command
from mnemo.cli.screen import Screen, view
from mnemo.code.learn import Learned
from mnemo.code.refs.staleness import RefChange
from mnemo.engine import Mnemo

app = typer.Typer()
add_command(app, Mnemo.learn, Learned)
add_command(app, Mnemo.confirm, Changed)


@view.register
def _learned(reply: Learned, screen: Screen) -> None:
    work = f"  {reply.changed:,} read, {reply.removed:,} removed, {reply.embedded:,} vectors computed"
    screen.line("Learned ", (f"{reply.files:,} files", "bold"), f" in {reply.chunks:,} chunks", (work, "dim"))
    for reason, group in groupby(reply.skipped, key=lambda skipped: skipped.reason):
        listed = list(group)
        others = len(listed[3:]) + (listed[-1].more or 0)
        paths = ", ".join(skipped.path for skipped in listed[:3]) + (
            f" and {others:,} more" if others else ""
        )
        screen.line((f"Skipped, {reason}: ", "dim"), paths)
    if (quality := reply.quality).anisotropy is not None:
        spread = f"similarity from {quality.similarity_min:.2f} to {quality.similarity_max:.2f}"
        screen.line((f"Vectors: anisotropy {quality.anisotropy:.2f}, {spread}", "dim"))


def show_change(change: RefChange, screen: Screen) -> None:
    screen.line((change.summary, "yellow"), indent=2)
    for line in (change.diff or "").expandtabs(4).splitlines():
        screen.line((line, {"+": "green", "-": "red"}.get(line[:1], "dim")), indent=4)
