"""`review`, `capture` and `usage`."""

from typing import Annotated

import typer

from mnemo.capture.review import Pending
from mnemo.capture.usage import DailyUsage, Spent, Usage
from mnemo.capture.worker import Drained
from mnemo.cli import options
from mnemo.cli.invocation import call
from mnemo.cli.screen import Screen, view
from mnemo.records import one_line
from mnemo.results import Changed

app = typer.Typer()
review_app = typer.Typer()
app.add_typer(review_app, name="review")


@review_app.callback(invoke_without_command=True)
def review(ctx: typer.Context) -> Pending | None:
    """List what was captured automatically; approve, edit or discard it."""
    return None if ctx.invoked_subcommand else call(ctx).memory.review()


@review_app.command()
def approve(ctx: typer.Context, name: options.Name) -> Changed:
    """Keep it in long-term memory, and retire what it supersedes."""
    return call(ctx).memory.approve(name)


@review_app.command()
def edit(ctx: typer.Context, name: options.Name, text: options.Text) -> Changed:
    """Approve it in your own words."""
    return call(ctx).memory.approve(name, call(ctx).text(text))


@review_app.command()
def discard(ctx: typer.Context, name: options.Name) -> Changed:
    """Archive it. It is not captured again."""
    return call(ctx).memory.discard(name)


@app.command()
def capture(
    ctx: typer.Context,
    background: Annotated[
        bool, typer.Option("--background", help="As hooks run it: leave the curator's work until it is due.")
    ] = False,
) -> Drained:
    """Store the conversations that hooks have queued, and run the curator if there is one."""
    return call(ctx).memory.capture(background=background)


@app.command()
def usage(ctx: typer.Context, since: options.Since = None) -> Usage:
    """Show the curator's calls, tokens and cost, by day and project."""
    return call(ctx).memory.usage(since)


@view
def _pending(reply: Pending, screen: Screen) -> None:
    for item in reply.pending:
        screen.line((item.name, "bold"), (f"  {item.type}, {item.source}, {item.created_at[:10]}", "dim"))
        screen.line(item.text, indent=2)
        if item.reason:
            screen.line(("why: ", "dim"), item.reason, indent=2)
        for old in item.supersedes:
            screen.line(("would supersede: ", "yellow"), one_line(old.text), indent=2)
    hint = "\nNext: mnemo review approve NAME, edit NAME TEXT, or discard NAME"
    screen.line((hint, "dim") if reply.pending else "Nothing to review.")


@view
def _drained(reply: Drained, screen: Screen) -> None:
    counts = {"new turns": reply.turns, "new notes": reply.notes, "curated": reply.curated}
    screen.data({**counts, "still queued": reply.waiting.count})


@view
def _usage(reply: Usage, screen: Screen) -> None:
    def cells(spent: DailyUsage | Spent) -> list[str]:
        counts = (spent.calls, spent.failed, spent.input_tokens, spent.output_tokens)
        return [*(f"{count:,}" for count in counts), "-" if spent.cost is None else f"{spent.cost:.4f}"]

    if not reply.days:
        screen.line("The curator has made no calls.")
        return
    rows = [[day.day, day.project, *cells(day)] for day in reply.days]
    columns = ["day", "project", "calls", "failed", "tokens in", "tokens out", "cost"]
    screen.table(columns, [*rows, ["total", "", *cells(reply.total)]])
