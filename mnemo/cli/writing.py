"""`memorize`, `note` and `report`."""

import typer

from mnemo.cli.commands import add_command
from mnemo.cli.screen import Screen, one_line, view
from mnemo.cognition.episodes import Reported
from mnemo.cognition.inbox import Noted
from mnemo.cognition.writing import Memorized
from mnemo.engine import Mnemo

app = typer.Typer()
add_command(app, Mnemo.memorize, Memorized)
add_command(app, Mnemo.note, Noted)
add_command(app, Mnemo.report, Reported)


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
