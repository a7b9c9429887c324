"""`review`: the person's word on what was captured automatically."""

from dataclasses import dataclass, replace

from mnemo import dates
from mnemo.errors import NotFound
from mnemo.memory import edit, strength
from mnemo.memory.names import resolve
from mnemo.memory.write import brief, index_text
from mnemo.records import Filter, Memory
from mnemo.requests import Revise
from mnemo.results import Brief, Changed
from mnemo.workspace import Workspace

PROPOSED = "proposed_supersedes"
"""The frontmatter key for the ids of memories that the curator holds to be outdated by this one."""


@dataclass(frozen=True, slots=True)
class Unconfirmed:
    id: str
    name: str
    text: str
    type: str
    source: str
    created_at: str
    supersedes: list[Brief]
    """What approving it would retire."""
    reason: str | None = None
    episode: str | None = None
    turn: str | None = None


@dataclass(frozen=True, slots=True)
class ToReview:
    pending: list[Unconfirmed]


def pending(ws: Workspace) -> ToReview:
    """Every unconfirmed note and memory of this project and of the global level, newest first."""
    found = [memory for store in ws.stores() for memory in store.memories(Filter(confirmed=False))]
    found.sort(key=lambda memory: memory.created_at, reverse=True)
    return ToReview([_listed(ws, memory) for memory in found])


def approve(ws: Workspace, name: str, text: str | None = None) -> Changed:
    """Keep it, in new words if given, as though it had been memorized, and retire what it supersedes."""
    memory = _unconfirmed(ws, name)
    proposed = memory.extra
    if text is not None:
        # The new words may be another memory's, which then stands for both.
        memory = resolve(ws, edit.revise(ws, Revise(memory.id, text)).id)
    for outdated in _proposed(ws, replace(memory, extra=proposed)):
        edit.supersede(ws, memory, outdated)

    def approved(current: Memory) -> Memory:
        return replace(
            current,
            confirmed=True,
            source="memorize",
            status="active",
            arrived_at=dates.now(),
            strength=max(current.strength, strength.DELIBERATE),
            extra={key: value for key, value in current.extra.items() if key != PROPOSED},
        )

    memory = edit.change(ws, memory, "approve", approved)
    index_text(ws, ws.store(memory.scope), memory.text)
    return edit.changed(memory)


def discard(ws: Workspace, name: str) -> Changed:
    """Archive it, which also keeps its text from being captured again."""
    return edit.forget(ws, _unconfirmed(ws, name).id)


def _unconfirmed(ws: Workspace, name: str) -> Memory:
    memory = resolve(ws, name, archived=False)
    if memory.confirmed:
        raise NotFound(
            f"{memory.name!r} is already confirmed.", "Change it with `mnemo revise` or `mnemo forget`."
        )
    return memory


def _proposed(ws: Workspace, memory: Memory) -> list[Memory]:
    listed = memory.extra.get(PROPOSED)
    ids = [str(id) for id in listed if id != memory.id] if isinstance(listed, list) else []
    return [old for store in ws.stores() if ids for old in store.get(ids) if old.status != "archived"]


def _listed(ws: Workspace, memory: Memory) -> Unconfirmed:
    origin = next((ref for ref in memory.refs if ref.kind == "episode"), None)
    return Unconfirmed(
        memory.id,
        memory.name,
        memory.text,
        memory.type,
        memory.source,
        dates.stamp(memory.created_at),
        list(map(brief, _proposed(ws, memory))),
        reason=memory.description or None,
        episode=origin.target if origin else None,
        turn=origin.turn if origin else None,
    )
