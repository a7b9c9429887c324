"""Working memory: a few items a level, ordered by attention. `spec/cognition.md` gives the formulas."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from mnemo import dates
from mnemo.memory import strength
from mnemo.memory.draft import draft
from mnemo.memory.merge import absorb, duplicate_of, merge_duplicates
from mnemo.memory.write import brief, consolidate_if_due
from mnemo.records import Filter, Memory, text_digest
from mnemo.requests import Learn, Note
from mnemo.results import Brief
from mnemo.storage.backend import Store
from mnemo.storage.deletions import Deletions
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from mnemo.code.learn import CentralDefinition, Learned

INBOX = Filter(statuses=("inbox",))
HALF_LIFE_DAYS = 7
REPEAT_GAIN = 0.3
TYPE_SALIENCE = {"feedback": 0.8, "user": 0.7, "project": 0.5, "reference": 0.4}
NOVELTY_SHARE = 0.4
NOVELTY_TERMS = 32
ATTENDED = 0.8
"""The importance of a cue that `--attend` named. Other cues have at most half of it."""


@dataclass(frozen=True, slots=True)
class Noted:
    id: str
    name: str
    attention: float
    displaced: list[Brief]
    """Notes that left the inbox for long-term memory."""


def note(ws: Workspace, asked: Note) -> Noted:
    drafted = draft(ws, asked.text, type=asked.type, level=asked.level, tags=asked.tags, source="note")
    if not asked.type and (known := duplicate_of(ws.store(drafted.scope), drafted.text)):
        drafted = replace(drafted, type=known.type)
    noted = admit(ws, replace(drafted, importance=asked.attention))
    consolidate_if_due(ws, ws.store(drafted.scope))
    return noted


def admit(ws: Workspace, drafted: Memory) -> Noted:
    """Put a draft in the inbox, and move whatever no longer fits to long-term memory."""
    store = ws.store_to_write(drafted.level)
    with store.writing():
        now = dates.now()
        known = duplicate_of(store, drafted.text)
        if known:
            ws.record_repeat(store, known.id)
        if known and known.status == "active":
            return _already_known(ws, store, known, drafted)
        if known:
            item = _repeated(known, drafted, now)
        else:
            item = replace(drafted, status="inbox", arrived_at=None, novelty=novelty(store, drafted.text))
        leaving = _overflow(ws, item, [other for other in store.memories(INBOX) if other.id != item.id], now)
        displaced = [to_long_term(m, now, strength.DISPLACED) for m in leaving if not m.is_learned]
        stored = {m.id: m for m in store.put([item, *displaced], "note", ws.actor)}
        stored |= merge_duplicates(store, displaced, "note", ws.actor)
        store.purge([cue.id for cue in leaving if cue.is_learned], ws.actor, scrub=False)
    return Noted(
        item.id, stored[item.id].name, attention(item, now), [brief(stored[m.id]) for m in displaced]
    )


def offer(ws: Workspace, cues: "Sequence[CentralDefinition]") -> None:
    """Fill the free slots with cues from `learn`, in place of earlier cues that nobody recalled."""
    store = ws.store_to_write("project")
    with store.writing():
        items = strength.with_uses(store.memories(INBOX), store.uses())
        lapsing = {text_digest(m.text): m for m in items if m.is_learned and not m.access_count}
        free = ws.config.inbox.capacity - len(items) + len(lapsing)
        taken: dict[str, Memory] = {}
        purged = Deletions.of(store)
        for cue in (it for it in cues if not purged.has_text(it.text)):
            digest = text_digest(cue.text)
            if len(taken) < free and (digest in lapsing or not store.with_text(digest)):
                taken[digest] = _cue_item(ws, cue, lapsing.get(digest))
        store.purge([m.id for digest, m in lapsing.items() if digest not in taken], ws.actor, scrub=False)
        store.put([m for digest, m in taken.items() if m != lapsing.get(digest)], "learn", ws.actor)


def attention(item: Memory, now: datetime) -> float:
    """Stated importance, or else what its type and novelty suggest; raised by repetition, halved by age."""
    base = item.importance
    if base is None:
        base = (1 - NOVELTY_SHARE) * TYPE_SALIENCE[item.type] + NOVELTY_SHARE * (item.novelty or 0)
    rehearsed = 1 - (1 - base) * (1 - REPEAT_GAIN) ** (item.repeats + item.access_count)
    return round(rehearsed * math.pow(0.5, dates.days_between(item.edited_at, now) / HALF_LIFE_DAYS), 3)


def by_attention(items: Sequence[Memory], now: datetime) -> list[Memory]:
    """Highest first, and the newest first among equals."""
    return sorted(items, key=lambda item: (attention(item, now), item.edited_at), reverse=True)


def novelty(store: Store, text: str) -> float:
    """The mean rarity of a text's words in the store: 1 if all are new. It needs no model."""
    index = store.index("memories")
    words, stored = list(dict.fromkeys(terms(text)))[:NOVELTY_TERMS], index.size().passages
    if not words or not stored:
        return 1.0
    familiarity = sum(math.log1p(count) / math.log1p(stored) for count in index.frequencies(words))
    return round(1 - familiarity / len(words), 3)


def to_long_term(item: Memory, now: datetime, at_strength: float) -> Memory:
    kept = item.strength if item.access_count else at_strength
    return replace(item, status="active", arrived_at=now, updated_at=dates.now(), strength=round(kept, 3))


def _overflow(ws: Workspace, newcomer: Memory, others: list[Memory], now: datetime) -> list[Memory]:
    """Cues go before any note. The newcomer goes only if its own stated importance is the lowest."""
    store = ws.store(newcomer.scope)
    excess = len(others) + 1 - ws.settings(store.scope).inbox.capacity
    if excess <= 0:
        return []
    candidates = {m.id: m for m in (others if newcomer.importance is None else [*others, newcomer])}
    ranked = by_attention(strength.with_uses(candidates.values(), store.uses()), now)
    ranked.sort(key=lambda item: item.is_learned)
    return [candidates[item.id] for item in ranked[-excess:]]


def _repeated(known: Memory, drafted: Memory, now: datetime) -> Memory:
    return replace(
        absorb(known, replace(drafted, repeats=1, strength=0)),
        type=drafted.type if drafted.source == "note" else known.type,
        importance=known.importance if drafted.importance is None else drafted.importance,
        updated_at=now,
    )


def _already_known(ws: Workspace, store: Store, known: Memory, drafted: Memory) -> Noted:
    """A passing remark adds to a long-term memory, but neither retypes it nor becomes its source."""
    memory = absorb(known, replace(drafted, type=known.type, refs=(), strength=0))
    if memory != known:
        store.put([replace(memory, updated_at=dates.now())], "note", ws.actor)
    ws.record_use([known])
    if drafted.source == "note":
        ws.warn(f"That is already in long-term memory as {known.name!r}, which was strengthened.")
    return Noted(known.id, known.name, attention(replace(drafted, novelty=0), dates.now()), [])


def _cue_item(ws: Workspace, cue: "CentralDefinition", earlier: Memory | None) -> Memory:
    item = earlier or draft(ws, cue.text, type="reference", source="learn")
    importance = ATTENDED if cue.attended else round(cue.centrality * ATTENDED / 2, 3)
    return replace(item, status="inbox", arrived_at=None, importance=importance, refs=(cue.ref,))


def learn(ws: Workspace, asked: Learn) -> "Learned":
    """Index a checkout, and offer the free slots to what is central in it. A path elsewhere learns that checkout."""
    from mnemo.code import learn as code

    target = ws.path(asked.path).resolve() if asked.path else None
    if target and target.exists() and not target.is_relative_to(ws.checkout.root):
        ws = ws.elsewhere(target if target.is_dir() else target.parent)
    if asked.refresh:
        return code.relearn(ws, target, vectors=asked.vectors)
    slots = ws.config.inbox.capacity
    slots = slots if asked.capacity is None else min(slots, asked.capacity)
    learned, cues = code.learn(ws, target, attend=asked.attend, cues=slots, vectors=asked.vectors)
    offer(ws, cues)
    return learned
