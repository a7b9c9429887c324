"""What one run of `consolidate` would do to one store, worked out without writing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime

from mnemo import dates
from mnemo.code.refs.anchors import follow
from mnemo.cognition import inbox, strength
from mnemo.cognition.drafting import with_named_code
from mnemo.cognition.merge import duplicates, merged
from mnemo.cognition.neighbours import is_contained
from mnemo.embedding.protocol import Vectors
from mnemo.records import Memory, Ref, Use
from mnemo.storage.backend import Store
from mnemo.text.passages import PASSAGE_BYTES
from mnemo.workspace import Workspace

PROMOTED = (0.25, 0.5)
"""The strength of a promoted note, at no attention and at full attention."""
MAX_LINKS = 10


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    name: str
    strength: float | None = None
    other: str | None = None
    """The id of the memory that it was merged into, linked to, or seems to contradict."""
    other_name: str | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    promoted: list[Entry] = field(default_factory=list)
    merged: list[Entry] = field(default_factory=list)
    linked: list[Entry] = field(default_factory=list)
    strengthened: list[Entry] = field(default_factory=list)
    decayed: list[Entry] = field(default_factory=list)
    archived: list[Entry] = field(default_factory=list)

    def lists(self) -> dict[str, list[Entry]]:
        return {step.name: getattr(self, step.name) for step in fields(Outcome)}


class Plan:
    """Each step edits `after`. `before` is what was read, so that a later edit by another is noticed."""

    def __init__(self, ws: Workspace, store: Store, at: datetime, memories: Iterable[Memory]) -> None:
        self.before = {memory.id: memory for memory in memories if memory.status != "archived"}
        self.after = dict(self.before)
        self.lapsed: list[Memory] = []
        self.outcome = Outcome()
        self._ws = ws
        self._store = store
        self._at = at
        self._settings = ws.settings(store.scope).consolidation

    def fold(self, uses: Sequence[Use]) -> None:
        for memory in strength.with_uses(list(self.after.values()), uses):
            if memory.access_count > self.after[memory.id].access_count:
                self.outcome.strengthened.append(Entry(memory.id, memory.name, memory.strength))
            self.after[memory.id] = memory

    def merge_duplicates(self) -> None:
        """Copies of one text, such as a file that was written by hand beside a memory. It needs no model."""
        for keeper, *others in duplicates(self.after.values()):
            self._merge(keeper, others)

    def promote(self) -> None:
        for item in inbox.by_attention([m for m in self.after.values() if m.status == "inbox"], self._at):
            if item.source == "learn" and not item.access_count and (item.importance or 0) < inbox.ATTENDED:
                self.lapsed.append(self.after.pop(item.id))
                continue
            low, high = PROMOTED
            memory = inbox.to_long_term(item, self._at, low + (high - low) * inbox.attention(item, self._at))
            self.after[item.id] = memory
            self.outcome.promoted.append(Entry(memory.id, memory.name, memory.strength))

    def merge(self, pairs: Mapping[tuple[str, str], float]) -> None:
        """Longest keeper first, so that a chain of ever longer texts ends in the longest."""
        self._read(id for pair in pairs for id in pair)
        ordered = []
        for pair, cosine in pairs.items():
            both = sorted(self._active(pair), key=_extent)
            if both and is_contained(both[0].text, both[1].text) and self._are_close(both, cosine):
                ordered.append(both)
        for shorter, longer in sorted(ordered, key=lambda both: _extent(both[1]), reverse=True):
            if (both := self._active((shorter.id, longer.id))) and _may_merge(*both):
                self._merge(both[1], [both[0]])

    def link(self, pairs: Mapping[tuple[str, str], float], unsaved: Mapping[int, Vectors]) -> None:
        """Record conflicts, and link memories that are close. `unsaved` has vectors that the index lacks."""
        from mnemo.recall.corrections import conflicting

        ordered = []
        for pair, cosine in sorted(pairs.items(), key=lambda item: -item[1]):
            if both := sorted(self._active(pair), key=lambda memory: memory.created_at):
                ordered.append((both[0], both[1], cosine))
        conflicts = conflicting(self._ws, self._store, ordered, unsaved)
        for (earlier, later, cosine), conflict in zip(ordered, conflicts, strict=True):
            self._link(self.after[earlier.id], self.after[later.id], cosine, conflict=conflict)

    def anchor(self) -> None:
        """Point refs at where their code is now, and link memories to the code that they name."""
        for memory in list(self.after.values()):
            if memory.status == "active" and memory.level == "project":
                refs = tuple(follow(self._ws, ref) if ref.kind == "code" else ref for ref in memory.refs)
                followed = memory if refs == memory.refs else replace(memory, refs=refs)
                self.after[memory.id] = with_named_code(self._ws, followed)

    def decay(self) -> None:
        for memory in list(self.after.values()):
            if memory.status != "active":
                continue
            self.after[memory.id] = weaker = strength.weakened(memory, self._at)
            unused = dates.days_between(strength.last_used(memory), self._at)
            if self._may_fade(memory) and unused >= self._settings.decay_days:
                self._fade(weaker)
            elif weaker is not memory:
                self.outcome.decayed.append(Entry(memory.id, memory.name, weaker.strength))

    def cap(self) -> None:
        """Needs every memory of the store to have been read."""
        active = [memory for memory in self.after.values() if memory.status == "active"]
        if self._settings.max_memories and (excess := len(active) - self._settings.max_memories) > 0:
            weakest = sorted(filter(self._may_fade, active), key=lambda m: (m.strength, m.created_at))
            for memory in weakest[:excess]:
                self._fade(memory)

    def _read(self, ids: Iterable[str]) -> None:
        for memory in self._store.get(set(ids) - self.before.keys()):
            self.before[memory.id] = self.after[memory.id] = memory

    def _active(self, ids: Sequence[str]) -> list[Memory]:
        """All of them as planned so far, or nothing unless all are active."""
        found = [self.after[id] for id in ids if id in self.after and self.after[id].status == "active"]
        return found if len(found) == len(ids) else []

    def _are_close(self, both: Sequence[Memory], cosine: float) -> bool:
        """Stored vectors also reflect a type and a name, so the texts alone get a second look."""
        if cosine < self._settings.merge_threshold:
            vectors = self._ws.embed([memory.text[:PASSAGE_BYTES] for memory in both])
            cosine = cosine if vectors is None else float(vectors[0] @ vectors[1])
        return cosine >= self._settings.merge_threshold

    def _merge(self, keeper: Memory, others: Sequence[Memory]) -> None:
        self.after |= {memory.id: memory for memory in merged(keeper, others)}
        self.outcome.merged.extend(
            Entry(it.id, it.name, other=keeper.id, other_name=keeper.name) for it in others
        )

    def _link(self, earlier: Memory, later: Memory, cosine: float, *, conflict: bool) -> None:
        known = {
            ref.relation
            for a, b in ((earlier, later), (later, earlier))
            for ref in a.refs
            if ref.target == b.id
        }
        if known & {"conflicts", "siblings"}:
            return
        close = cosine >= self._settings.merge_threshold
        if conflict:
            self._add(later, Ref("memory", earlier.id, "conflicts"))
        if close and not known & {None, "similar"} and max(map(_links, (earlier, later))) < MAX_LINKS:
            self._add(earlier, Ref("memory", later.id, "similar", round(cosine, 3)))
            if not conflict:
                self._add(later, Ref("memory", earlier.id, "similar", round(cosine, 3)))
            self.outcome.linked.append(Entry(later.id, later.name, other=earlier.id, other_name=earlier.name))

    def _add(self, memory: Memory, ref: Ref) -> None:
        replaced = (ref.target, "associated"), (ref.target, "similar")
        others = (old for old in memory.refs if (old.target, old.relation) not in replaced)
        self.after[memory.id] = replace(memory, refs=(*others, ref))

    def _may_fade(self, memory: Memory) -> bool:
        return not memory.is_deliberate and memory.access_count < self._settings.protected_access_count

    def _fade(self, memory: Memory) -> None:
        self.after[memory.id] = replace(
            memory, status="archived", archived_for="faded", updated_at=dates.now()
        )
        self.outcome.archived.append(Entry(memory.id, memory.name, memory.strength))


def _extent(memory: Memory) -> tuple[int, datetime, str]:
    return len(memory.text), memory.created_at, memory.id


def _may_merge(shorter: Memory, longer: Memory) -> bool:
    restored = shorter.id in longer.consolidated_from
    vouched = longer.confirmed or not shorter.confirmed
    return vouched and not restored and Ref("memory", longer.id, "siblings") not in shorter.refs


def _links(memory: Memory) -> int:
    return sum(ref.relation == "similar" for ref in memory.refs)
