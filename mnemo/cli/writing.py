"""`memorize`, `note` and `report`."""

from typing import Annotated

import typer

from mnemo.cli import options
from mnemo.cli.invocation import call
from mnemo.cli.screen import Screen, one_line, view
from mnemo.cognition.episodes import Reported
from mnemo.cognition.inbox import Noted
from mnemo.cognition.writing import Memorized

app = typer.Typer()


@app.command()
def memorize(
    ctx: typer.Context,
    text: options.Text,
    type: options.Type = None,
    name: Annotated[str | None, typer.Option("--name", "-n", help="Its name; else its first words.")] = None,
    is_global: options.Global = False,
    tags: options.Tags = None,
    refs: options.Refs = None,
    supersedes: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Retire this memory, which the text replaces.")
    ] = None,
    at: Annotated[str | None, typer.Option(metavar="DATE", help="When it became true; else now.")] = None,
) -> Memorized:
    """Write a fact, rule or decision to long-term memory. To read, use `remember`."""
    return call(ctx).memory.memorize(
        call(ctx).text(text),
        type=type,
        name=name,
        level=options.level(is_global),
        tags=tags,
        refs=refs,
        supersedes=supersedes,
        at=at,
    )


@app.command()
def note(
    ctx: typer.Context,
    text: options.Text,
    type: options.Type = None,
    attention: Annotated[float | None, typer.Option(help="How much it matters, from 0 to 1.")] = None,
    is_global: options.Global = False,
    tags: options.Tags = None,
) -> Noted:
    """Write a passing thought to the inbox. It fades unless it is used."""
    level = options.level(is_global)
    return call(ctx).memory.note(call(ctx).text(text), type=type, attention=attention, level=level, tags=tags)


@app.command()
def report(
    ctx: typer.Context,
    session: Annotated[str, typer.Argument(help="The conversation's session, or a name for a new one.")],
    text: options.Text,
    title: Annotated[str | None, typer.Option(help="The conversation's title.")] = None,
    branch: Annotated[str | None, typer.Option(help="Its git branch; else the current one.")] = None,
) -> Reported:
    """Save a written account of a conversation, in Markdown."""
    return call(ctx).memory.report(session, call(ctx).text(text), title=title, branch=branch)


@view.register
def _memorized(reply: Memorized, screen: Screen) -> None:
    verb = "Memorized " if reply.created else "Already known, and now stronger: "
    screen.line(verb, (reply.name, "bold"), (f"  {reply.id}", "dim"))
    if reply.superseded:
        screen.line("It supersedes ", ", ".join(reply.superseded))
    if reply.similar:
        screen.line((f"Similar. If it replaces one, run: mnemo settle {reply.id[:8]} OTHER", "dim"))
        screen.table(["", ""], [[(other.id[:8], "dim"), one_line(other.text)] for other in reply.similar])


@view.register
def _noted(reply: Noted, screen: Screen) -> None:
    screen.line("Noted ", (reply.name, "bold"), (f"  attention {reply.attention:.2f}", "dim"))
    for other in reply.displaced:
        screen.line("The inbox was full, so this moved to long-term memory: ", (other.name, "bold"))


@view.register
def _reported(reply: Reported, screen: Screen) -> None:
    screen.line("Saved the report of ", (reply.session, "bold"))
