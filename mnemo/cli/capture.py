"""`review` and `capture`."""

from dataclasses import MISSING
from typing import Annotated

import typer

from mnemo.arguments import arguments_of
from mnemo.capture.review import ToReview
from mnemo.capture.worker import Drained
from mnemo.cli.commands import add_command
from mnemo.cli.invocation import call
from mnemo.cli.screen import Screen, view
from mnemo.engine import Mnemo
from mnemo.records import one_line
from mnemo.requests import Approve, Named

app = typer.Typer()
review_app = typer.Typer()
app.add_typer(review_app, name="review")


@review_app.callback(invoke_without_command=True)
def review(ctx: typer.Context) -> ToReview | None:
    """List what was captured automatically; approve, edit or discard it."""
    return None if ctx.invoked_subcommand else call(ctx).memory.review()


_NAME, _TEXT = arguments_of(Named), {"text": arguments_of(Approve)["text"]._replace(default=MISSING)}
add_command(
    review_app, "approve", Mnemo.approve, _NAME, "Keep it in long-term memory, and retire what it supersedes."
)
add_command(review_app, "edit", Mnemo.approve, _NAME | _TEXT, "Approve it in your own words.")
add_command(review_app, "discard", Mnemo.discard)


@app.command()
def capture(
    ctx: typer.Context,
    background: Annotated[
        bool, typer.Option("--background", help="As hooks run it: leave the curator's work until it is due.")
    ] = False,
) -> Drained:
    """Store the conversations that hooks have queued, and run the curator if there is one."""
    return call(ctx).memory.capture(background=background)


@view
def _pending(reply: ToReview, screen: Screen) -> None:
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
