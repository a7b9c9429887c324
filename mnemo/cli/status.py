"""`status`."""

import typer

from mnemo.cli.invocation import call
from mnemo.cli.screen import Screen, view
from mnemo.cognition.status import HomeStatus, LevelStatus

app = typer.Typer()


@app.command()
def status(ctx: typer.Context) -> HomeStatus:
    """Show counts, sizes, the model, and what the last consolidation did."""
    return call(ctx).memory.status()


@view.register
def _status(reply: HomeStatus, screen: Screen) -> None:
    screen.line((reply.project, "bold"), (f"  {reply.root}", "dim"))
    screen.table(
        ["level", "inbox", "memories", "archived", "episodes", "size", "last consolidation"],
        [_row(name, level) for name, level in reply.levels.items()],
    )
    code = reply.code
    pending = code.pending + sum(level.pending_vectors for level in reply.levels.values())
    screen.line(
        ("code   ", "dim"), f"{code.files:,} files in {code.chunks:,} chunks" if code.files else "not learned"
    )
    screen.line(("model  ", "dim"), reply.model or "none", f"; {pending:,} vectors pending" * bool(pending))
    screen.line(("home   ", "dim"), f"{reply.home} ({reply.backend}); cache {_size(reply.cache_bytes)}")
    for failure in reply.failures:
        screen.line((f"{failure.task} has failed since {failure.since[:10]}: ", "yellow"), failure.message)


def _row(name: str, level: LevelStatus) -> list[str]:
    last = dict(level.last_consolidation or {})
    when = last.pop("at", "never")[:10]
    did = "".join(f", {count:,} {step}" for step, count in last.items() if count)
    counts = (level.inbox, level.memories, level.archived, level.episodes)
    return [name, *(f"{count:,}" for count in counts), _size(level.bytes), when + did]


def _size(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)
