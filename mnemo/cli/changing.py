"""`revise`, `settle`, `forget`, `erase`, `restore` and `consolidate`."""

from typing import Any

import typer

from mnemo.arguments import arguments_of
from mnemo.cli.changed import Changed
from mnemo.cli.commands import add_command
from mnemo.cli.screen import Screen, one_line, view
from mnemo.cognition.consolidation import Consolidated
from mnemo.cognition.erase import ErasedFrom
from mnemo.cognition.forgetting import ForgottenMany
from mnemo.engine import Mnemo
from mnemo.errors import UsageError
from mnemo.requests import Forget, ForgetMany

app = typer.Typer()
_LISTED = 10


def forget(
    memory: Mnemo, name: str | None = None, purge: bool = False, **given: Any
) -> Changed | ForgottenMany:
    """Archive one memory or conversation, or all memories that pass a filter. `restore` undoes it."""
    if name is not None and not given.keys() - {"level", "yes"}:
        return memory.forget(name, purge=purge, level=given.get("level", "both"))
    if name is not None or purge:
        raise UsageError(
            "A name or --purge cannot go with a filter.",
            "Give one name, which is sought at both levels, or only filters.",
        )
    return memory.forget_many(**given)


_FORGET = arguments_of(Forget) | arguments_of(ForgetMany)
_FORGET["name"] = _FORGET["name"]._replace(default=None)

add_command(app, Mnemo.revise, Changed)
add_command(app, Mnemo.settle, Changed)
add_command(app, forget, Changed | ForgottenMany, arguments=_FORGET)
add_command(app, Mnemo.erase, ErasedFrom)
add_command(app, Mnemo.restore, Changed)
add_command(app, Mnemo.consolidate, Consolidated)


@view.register
def _forgotten_many(reply: ForgottenMany, screen: Screen) -> None:
    screen.table(["", ""], [[(memory.id[:8], "dim"), one_line(memory.text)] for memory in reply.sample])
    if not reply.matched:
        screen.line("No memory matches.")
    elif reply.forgotten:
        screen.line(f"Archived {reply.forgotten} memories.")
    else:
        screen.line(f"{reply.matched} memories match. Add --yes to archive them.")


@view.register
def _erased(reply: ErasedFrom, screen: Screen) -> None:
    screen.table(["", "", ""], [[it.kind, it.id, it.project or "global"] for it in reply.holders])
    count = f"{len(reply.holders):,} record{'s' * (len(reply.holders) != 1)}"
    screen.line(f"It stands in {count}." if reply.dry_run else f"Erased from {count}, and kept out for good.")


@view.register
def _consolidated(reply: Consolidated, screen: Screen) -> None:
    steps = {step: entries for step, entries in reply.lists().items() if entries}
    for step, entries in (steps | ({"conflicts": reply.conflicts} if reply.conflicts else {})).items():
        screen.line((f"{step.capitalize()}: {len(entries)}", "bold"))
        for entry in entries[:_LISTED]:
            screen.line(entry.name, (f"  ↔ {entry.other_name}" if entry.other_name else "", "dim"), indent=2)
    if reply.conflicts:
        screen.line(("End a conflict with: mnemo settle KEEP OTHER [--both]", "dim"))
    if reply.embedded or not steps:
        screen.line((f"Embedded: {reply.embedded}", "bold") if reply.embedded else "Nothing to do.")
