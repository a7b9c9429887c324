"""The reply of every command that changes one memory, with its view."""

from mnemo.cli.screen import Screen, view
from mnemo.cognition.editing import Changed

__all__ = ["Changed"]


@view.register
def _changed(reply: Changed, screen: Screen) -> None:
    outcome = {"archived": "Archived", "purged": "Destroyed"}.get(reply.status, "Saved")
    undo = f"  Undo with: mnemo restore {reply.id}" if reply.status == "archived" else f"  {reply.id}"
    screen.line(f"{outcome} ", (reply.name, "bold"), (undo, "dim"))
