"""`learn` and `confirm`."""

from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from mnemo.cli import options
from mnemo.cli.changed import Changed
from mnemo.cli.invocation import call
from mnemo.cli.screen import Screen, view
from mnemo.code.learn import Learned
from mnemo.code.staleness import RefChange

app = typer.Typer()


@app.command()
def learn(
    ctx: typer.Context,
    path: Annotated[Path | None, typer.Argument(help="A folder or file; else the whole checkout.")] = None,
    attend: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Favour these files' cues in the inbox.")
    ] = None,
    capacity: Annotated[int | None, typer.Option(help="Offer the inbox at most this many cues.")] = None,
    no_vectors: Annotated[
        bool, typer.Option("--no-vectors", help="Stop once keywords can be searched.")
    ] = False,
    refresh: Annotated[bool, typer.Option("--refresh", help="Only update what was learned before.")] = False,
) -> Learned:
    """Index code and text for `remember`. Run it again at any time: only what changed is read."""
    return call(ctx).memory.learn(
        path, attend=attend, capacity=capacity, vectors=not no_vectors, refresh=refresh
    )


@app.command()
def confirm(ctx: typer.Context, name: options.Name) -> Changed:
    """Declare a stale memory true of the code as it is today. `reflect --stale` lists them."""
    return call(ctx).memory.confirm(name)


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
