"""`reflect`, `show` and `episodes`."""

import typer

from mnemo.cli.commands import add_command
from mnemo.cli.screen import Part, Screen, one_line, view
from mnemo.cognition.reflection import Conversation, Conversations, Record, Reflected
from mnemo.engine import Mnemo
from mnemo.results import CodeRef

app = typer.Typer()
add_command(app, Mnemo.reflect, Reflected)
add_command(app, Mnemo.show, Record | Conversation)
add_command(app, Mnemo.episodes, Conversations)


@view.register
def _reflected(reply: Reflected, screen: Screen) -> None:
    if not reply.inbox and not reply.memories:
        screen.line("Nothing here. Write with `mnemo memorize TEXT` or `mnemo note TEXT`.")
    if reply.inbox:
        screen.line(("Inbox", "bold"))
        screen.table(["id", "attention", "text"], [_row(item, item.attention or 0) for item in reply.inbox])
    by_id = {memory.id: memory for memory in reply.memories}
    groups = [(topic.name, [by_id[id] for id in topic.ids]) for topic in reply.topics or ()]
    for heading, memories in groups or [(f"Memories ({len(by_id)} of {reply.total})", reply.memories)]:
        if any(memory.changes for memory in memories):
            _stale(memories, screen)
        elif memories:
            screen.line((heading, "bold"))
            screen.table(["id", "strength", "text"], [_row(memory, memory.strength) for memory in memories])


@view.register
def _record(reply: Record, screen: Screen) -> None:
    screen.line((reply.name, "bold"), (f"  {reply.id}", "dim"))
    facts = [reply.type, f"{reply.level} level", reply.archived_for or reply.status, reply.created_at[:10]]
    facts += [f"strength {reply.strength:.2f}", f"recalled {reply.access_count}×"]
    facts += ["unconfirmed"] * bool(reply.unconfirmed) + [f"#{tag}" for tag in reply.tags]
    screen.line((" · ".join(facts), "dim"))
    screen.line(f"\n{reply.text}\n")
    for ref in reply.refs or ():
        if isinstance(ref, CodeRef):
            place = f"{ref.path}::{ref.symbol}" if ref.symbol else ref.path
            screen.line("→ ", place, (f"  {ref.state}", "dim" if ref.state == "current" else "yellow"))
        else:
            screen.line("→ ", ref.name or ref.id, (f"  {ref.relation or ref.kind}", "dim"))
    for event in reply.journal or ():
        screen.line((event.at[:19], "dim"), f"  {event.action} by {event.actor}")
    for version in reply.versions or ():
        screen.line((f"\nAs written on {version.written_at[:19]}:", "dim"))
        screen.line(version.text, indent=2)
    if reply.path:
        screen.line((reply.path, "dim"))


@view.register
def _conversation(reply: Conversation, screen: Screen) -> None:
    screen.line(
        (reply.title or reply.session, "bold"), (f"  {reply.started_at[:10]} {reply.branch or ''}", "dim")
    )
    if reply.report:
        screen.line(f"\n{reply.report}")
    for turn in reply.turns or ():
        screen.line((f"\n{turn.speaker}", "bold"), (f"  {turn.time[:16].replace('T', ' ')}", "dim"))
        screen.line(turn.text, indent=2)
    for memory in reply.memories or ():
        screen.line("→ ", memory.name or memory.id)


@view.register
def _conversations(reply: Conversations, screen: Screen) -> None:
    if not reply.episodes:
        screen.line("No conversations here. `mnemo install` keeps them from now on.")
        return
    rows = [
        [e.ended_at[:10], str(e.turn_count), e.branch or "", e.session, e.title or ""] for e in reply.episodes
    ]
    screen.table(["date", "turns", "branch", "session", "title"], rows)


def _row(memory: Record, figure: float) -> list[Part]:
    marks = [
        memory.type,
        *["global"] * (memory.level == "global"),
        *["unconfirmed"] * bool(memory.unconfirmed),
    ]
    return [(memory.id[:8], "dim"), f"{figure:.2f}", f"{one_line(memory.text)}  ({', '.join(marks)})"]


def _stale(memories: list[Record], screen: Screen) -> None:
    from mnemo.cli.code import show_change

    for memory in memories:
        screen.line((memory.name, "bold"), "  ", one_line(memory.text))
        for change in memory.changes or ():
            show_change(change, screen)
    screen.line(("If one is still true, run: mnemo confirm NAME", "dim"))
