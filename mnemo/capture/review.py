"""`review`: the person's word on what was captured automatically, and on what the curator proposes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mnemo import dates
from mnemo.errors import NotFound
from mnemo.memory import edit, strength
from mnemo.memory.conflicts import let_both_stand, settle
from mnemo.memory.names import resolve
from mnemo.memory.write import brief, index_text
from mnemo.recall.corrections import VERDICTS, Correction, all_corrections
from mnemo.records import Filter, Memory
from mnemo.requests import Approve, Revise, Settle
from mnemo.results import Brief, Changed
from mnemo.workspace import Workspace

PROPOSED = "proposed_supersedes"
"""The frontmatter key for the ids of memories that the curator holds to be outdated by this one."""

_REPLACES = "The curator holds that it replaces an older memory. Discarding it keeps both."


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
    confirmed: bool | None = None
    """It is listed only because the curator holds that it replaces others."""
    episode: str | None = None
    turn: str | None = None


@dataclass(frozen=True, slots=True)
class ToReview:
    pending: list[Unconfirmed]


def to_review(ws: Workspace) -> ToReview:
    """What is unconfirmed, or held by the curator to replace another, at both levels and newest first."""
    found = [memory for store in ws.stores() for memory in store.memories(Filter(confirmed=False))]
    found += {it.later.id: it.later for it in ws.once(_upheld) if it.later.confirmed}.values()
    found.sort(key=lambda memory: memory.created_at, reverse=True)
    return ToReview([_listed(ws, memory) for memory in found])


def approve(ws: Workspace, asked: Approve) -> Changed:
    """Keep it, in new words if given, as though it had been memorized, and retire what it supersedes."""
    memory = _awaiting(ws, asked.name)
    edit.require_version(memory, asked.if_version, asked.text)
    was_confirmed, proposed = memory.confirmed, _proposed(ws, memory)
    if asked.text is not None:
        # The new words may be another memory's, which then stands for both.
        memory = resolve(ws, edit.revise(ws, Revise(memory.id, asked.text, if_version=asked.if_version)).id)
    for outdated in (it for it in proposed if it.id != memory.id):
        edit.supersede(ws, memory, outdated)
    if was_confirmed:
        return edit.changed(memory)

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


def unapprove(ws: Workspace, name: str, other: Sequence[str] = ()) -> Changed:
    """Take back the last `approve` or `discard` of a memory, and what it did to these older ones."""
    memory = resolve(ws, name, archived=False)
    was_approved = [it.action for it in ws.store(memory.scope).journal(memory.id)][-1:] == ["approve"]
    if other:
        settle(ws, Settle(memory.id, other, undo=True))

    def awaiting(current: Memory) -> Memory:
        proposed = {PROPOSED: list(other)} if other else {}
        return replace(current, confirmed=False, source="capture", extra={**current.extra, **proposed})

    return edit.changed(edit.change(ws, memory, "unapprove", awaiting) if was_approved else memory)


def discard(ws: Workspace, name: str) -> Changed:
    """Archive it, which also keeps its text from being captured again.

    Of a memory that is confirmed, only the proposal is discarded: it and the older ones all stand.
    """
    memory = _awaiting(ws, name)
    if not memory.confirmed:
        return edit.forget(ws, memory.id)
    for older in _proposed(ws, memory):
        let_both_stand(ws, older, memory)
    return edit.changed(memory)


def _awaiting(ws: Workspace, name: str) -> Memory:
    memory = resolve(ws, name, archived=False)
    if memory.confirmed and not _proposed(ws, memory):
        raise NotFound(
            f"{memory.name!r} is already confirmed.", "Change it with `mnemo revise` or `mnemo forget`."
        )
    return memory


def _upheld(ws: Workspace) -> list[Correction]:
    stores = (store for store in ws.stores(shared=False) if store.state(VERDICTS))
    return [it for store in stores for it in all_corrections(ws, store) if it.verdict]


def proposed_with(memory: Memory) -> list[str]:
    """The ids that the curator proposed to retire when it wrote this note. That lapses once it is confirmed."""
    listed = None if memory.confirmed else memory.extra.get(PROPOSED)
    return [str(id) for id in listed if id != memory.id] if isinstance(listed, list) else []


def _proposed(ws: Workspace, memory: Memory) -> list[Memory]:
    ids = proposed_with(memory)
    ids += [it.earlier.id for it in ws.once(_upheld) if it.later.id == memory.id and it.earlier.id not in ids]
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
        reason=_REPLACES if memory.confirmed else memory.description or None,
        confirmed=memory.confirmed or None,
        episode=origin.target if origin else None,
        turn=origin.turn if origin else None,
    )
