"""`revise`, `settle`, `forget`, `restore` and `consolidate`."""

from typing import Annotated

import typer

from mnemo.cli import options
from mnemo.cli.changed import Changed
from mnemo.cli.invocation import call
from mnemo.cli.screen import Screen, one_line, view
from mnemo.cognition.consolidation import Consolidated
from mnemo.cognition.forgetting import ForgottenMany
from mnemo.errors import UsageError

app = typer.Typer()
_LISTED = 10


@app.command()
def revise(
    ctx: typer.Context,
    name: options.Name,
    text: Annotated[str | None, typer.Argument(help="The new text, or - to read it from stdin.")] = None,
    append: Annotated[str | None, typer.Option(metavar="TEXT", help="Add this as a new paragraph.")] = None,
    type: options.Type = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", help="Its tags from now on; '' for none.")
    ] = None,
    refs: options.Refs = None,
) -> Changed:
    """Change a memory's text, type or tags, or add refs. The earlier version is kept."""
    read = call(ctx).text
    return call(ctx).memory.revise(
        name, text and read(text), append=append and read(append), type=type, tags=tags, refs=refs
    )


@app.command()
def settle(
    ctx: typer.Context,
    keep: Annotated[str, typer.Argument(help="The memory that is true.")],
    other: Annotated[str, typer.Argument(help="The memory that it supersedes.")],
    both: Annotated[bool, typer.Option("--both", help="Both are true; stop flagging them.")] = False,
) -> Changed:
    """End a conflict between two memories."""
    return call(ctx).memory.settle(keep, other, both=both)


@app.command()
def forget(
    ctx: typer.Context,
    name: Annotated[str | None, typer.Argument(help="A memory, or a conversation's session.")] = None,
    purge: Annotated[bool, typer.Option("--purge", help="Destroy it. Needs its exact name or id.")] = False,
    types: options.OnlyTypes = None,
    tags: options.OnlyTags = None,
    branch: options.OnlyBranch = None,
    since: options.Since = None,
    until: options.Until = None,
    is_global: options.Global = False,
    project: Annotated[str | None, typer.Option(help="Only in this project, by name or id.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Forget what the filter matches; else preview.")] = False,
) -> Changed | ForgottenMany:
    """Archive one memory or conversation, or all memories that pass a filter. `restore` undoes it."""
    memory = call(ctx).memory
    if name is not None and not any([types, tags, branch, since, until, project]):
        return memory.forget(name, purge=purge, level="global" if is_global else "both")
    if name is not None or purge:
        raise UsageError(
            "A name or --purge cannot go with a filter.",
            "Give one name, which is sought at both levels, or only filters.",
        )
    level = options.level(is_global)
    return memory.forget_many(
        types=types, tags=tags, branch=branch, since=since, until=until, level=level, project=project, yes=yes
    )


@app.command()
def restore(ctx: typer.Context, name: options.Name) -> Changed:
    """Bring back what was forgotten, superseded, merged or faded."""
    return call(ctx).memory.restore(name)


@app.command()
def consolidate(
    ctx: typer.Context,
    dry_run: options.DryRun = False,
    at: Annotated[str | None, typer.Option(metavar="DATE", help="As though it were this date.")] = None,
    index_only: Annotated[
        bool, typer.Option("--index-only", help="Only bring the indexes up to date.")
    ] = False,
) -> Consolidated:
    """Promote the inbox, merge and link what is alike, weaken what is unused, and re-embed."""
    return call(ctx).memory.consolidate(dry_run=dry_run, at=at, index_only=index_only)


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
