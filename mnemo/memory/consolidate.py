"""`consolidate`: promote, merge and link, strengthen and decay, re-embed. It plans first, and then writes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime

from mnemo import dates
from mnemo.code.refs.anchors import follow
from mnemo.embedding.protocol import Vectors
from mnemo.formulas import top
from mnemo.memory import inbox, strength
from mnemo.memory.conflicts import Conflict, listed
from mnemo.memory.draft import with_named_code
from mnemo.memory.merge import duplicates, merged
from mnemo.pending import EMBED_BATCH, embed_pending, use_model
from mnemo.recall.corrections import AT_ONCE, Correction, all_corrections, are_marked, judge_changes
from mnemo.records import Filter, Memory, Ref, Use, derived_id, one_line, text_digest
from mnemo.requests import Consolidate
from mnemo.storage.backend import POSITION_BITS, Keys, SearchIndex, Store
from mnemo.text.passages import PASSAGE_BYTES
from mnemo.workspace import Workspace

NEIGHBOURS = 5
_SHOWN = 160
_LINKED_AT_ONCE = 128
NEAR = 0.35
"""Stored vectors that are less close are not of two texts that could merge."""

# Only closing punctuation ends a sentence. A line break may be a wrap, and "e.g." goes on.
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b\w\.\w\.)\s+|(?<=[。！？])\s*")


class Neighbourhood:
    """A store's vectors, with the pending ones held aside until `save`, so that a dry run foretells the real one."""

    def __init__(self, ws: Workspace, index: SearchIndex) -> None:
        import numpy as np

        self.embedded = 0
        self._ws = ws
        self._index = index
        self._pending: list[tuple[int, str]] = []
        self._vectors: Vectors | None = None
        if use_model(ws, index):
            if index.size().pending > EMBED_BATCH:
                self.embedded = embed_pending(ws, [index])
            index.compact()
            pending = index.pending(EMBED_BATCH)
            if pending and (vectors := ws.embed([text for _, text in pending])) is not None:
                self._pending, self._vectors = pending, vectors
                self.embedded += len(pending)
        self._pending_keys = np.array([key for key, _ in self._pending], dtype=np.int64)
        self._pending_rows = {key: row for row, (key, _) in enumerate(self._pending)}

    def cosines(self, ids: Sequence[str], floor: float) -> dict[tuple[str, str], float]:
        """Each of these memories with its nearest others, and the cosine of their closest passages."""
        import numpy as np

        found: dict[tuple[str, str], float] = {}
        for batch in self._ws.batches("Linking", ids if self._ws.embedder else [], _LINKED_AT_ONCE):
            near = list(self._near(self._index.keys_of(batch), floor))
            keys = np.unique(np.array([pair[:2] for pair in near], dtype=np.int64))
            owners = {passage.key: passage.owner for passage in self._index.passages(keys)}
            for key, other, cosine in near:
                if key in owners and other in owners:
                    first, second = sorted((owners[key], owners[other]))
                    found[first, second] = max(cosine, found.get((first, second), 0))
        return found

    def save(self) -> None:
        if self._vectors is not None and self._ws.embedder:
            self._index.set_vectors(self._ws.embedder.model, self._pending, self._vectors)

    def _near(self, keys: Keys, floor: float) -> Iterator[tuple[int, int, float]]:
        import numpy as np

        vectors = self._vectors_of(keys)
        keys, vectors = keys[has_one := vectors.any(axis=1)], vectors[has_one]
        if not len(keys):
            return
        others = self._index.neighbours(vectors, NEIGHBOURS + 1)
        if self._vectors is not None:
            others = np.hstack([others, self._pending_keys[top(vectors @ self._vectors.T, NEIGHBOURS + 1)]])
        if not others.size:  # Another process has changed the model.
            return
        cosines = np.vecdot(self._vectors_of(others.ravel()).reshape(*others.shape, -1), vectors[:, None])
        for key, row, own in zip(keys.tolist(), others.tolist(), cosines.tolist(), strict=True):
            for cosine, other in sorted(set(zip(own, row, strict=True)), reverse=True)[: NEIGHBOURS + 1]:
                if cosine >= floor and other >> POSITION_BITS != key >> POSITION_BITS:
                    yield key, other, min(1.0, cosine)

    def _vectors_of(self, keys: Keys) -> Vectors:
        """All zeros for a key that has none, stored or held aside."""
        import numpy as np

        stored = self._index.vectors(keys)
        if self._vectors is None:
            return stored
        width = self._vectors.shape[1]
        vectors = stored if stored.shape[1] == width else np.zeros((len(keys), width), np.float32)
        rows = np.array([self._pending_rows.get(key, -1) for key in keys.tolist()], np.int64)
        vectors[rows >= 0] = self._vectors[rows[rows >= 0]]
        return vectors


def is_contained(shorter: str, longer: str) -> bool:
    """Whether every whole sentence of one is a sentence of the other. Case counts: `-d` is not `-D`."""
    has_its_words = all(word in longer for word in re.findall(r"\w+", shorter[:100]))
    return has_its_words and len(shorter) <= len(longer) and _sentences(shorter) <= _sentences(longer)


def _sentences(text: str) -> set[str]:
    whole = (" ".join(part.split()) for part in _SENTENCE_END.split(text))
    return {re.sub(r"(?<=\w)[.。]$", "", sentence) for sentence in whole if sentence}


PROMOTED = (0.25, 0.5)
"""The strength of a promoted note, at no attention and at full attention."""
MAX_LINKS = 10


@dataclass(frozen=True, slots=True)
class Affected:
    id: str
    name: str
    text: str
    """Its opening words."""
    strength: float | None = None
    other: str | None = None
    """The id of the memory that it was merged into, or linked to."""
    other_name: str | None = None
    other_text: str | None = None


def _affected(memory: Memory, other: Memory | None = None) -> Affected:
    own = Affected(memory.id, memory.name, one_line(memory.text, _SHOWN))
    if other is None:
        return replace(own, strength=memory.strength)
    return replace(own, other=other.id, other_name=other.name, other_text=one_line(other.text, _SHOWN))


@dataclass(frozen=True, slots=True)
class Steps:
    promoted: list[Affected] = field(default_factory=list)
    merged: list[Affected] = field(default_factory=list)
    linked: list[Affected] = field(default_factory=list)
    strengthened: list[Affected] = field(default_factory=list)
    decayed: list[Affected] = field(default_factory=list)
    archived: list[Affected] = field(default_factory=list)
    dropped: list[Affected] = field(default_factory=list)
    """The cues that `learn` left in the inbox, and that nobody has used."""

    def lists(self) -> dict[str, list[Affected]]:
        return {step.name: getattr(self, step.name) for step in fields(Steps)}


class Plan:
    """Each step edits `after`. `before` is what was read, so that a later edit by another is noticed."""

    def __init__(self, ws: Workspace, store: Store, at: datetime, memories: Iterable[Memory]) -> None:
        self.before = {memory.id: memory for memory in memories if memory.status != "archived"}
        self.after = dict(self.before)
        self.lapsed: list[Memory] = []
        self.steps = Steps()
        self._ws = ws
        self._store = store
        self._at = at
        self._settings = ws.settings(store.scope).consolidation

    def fold_uses(self, uses: Sequence[Use]) -> None:
        for memory in strength.with_uses(list(self.after.values()), uses):
            if memory.access_count > self.after[memory.id].access_count:
                self.steps.strengthened.append(_affected(memory))
            self.after[memory.id] = memory

    def merge_duplicates(self) -> None:
        """Copies of one text, such as a file that was written by hand beside a memory. It needs no model."""
        for keeper, *others in duplicates(self.after.values()):
            self._merge(keeper, others)

    def promote(self) -> None:
        for item in inbox.by_attention([m for m in self.after.values() if m.status == "inbox"], self._at):
            if item.is_learned and not item.access_count and (item.importance or 0) < inbox.ATTENDED:
                self.lapsed.append(self.after.pop(item.id))
                self.steps.dropped.append(replace(_affected(item), strength=None))
                continue
            low, high = PROMOTED
            memory = inbox.to_long_term(item, self._at, low + (high - low) * inbox.attention(item, self._at))
            self.after[item.id] = memory
            self.steps.promoted.append(_affected(memory))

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

    def link(self, pairs: Mapping[tuple[str, str], float]) -> None:
        for pair, cosine in sorted(pairs.items(), key=lambda item: -item[1]):
            both = sorted(self._active(pair), key=lambda memory: memory.created_at)
            if both and cosine >= self._settings.merge_threshold:
                self._link(both[0], both[1], cosine)

    def drop_lapsed_conflicts(self) -> None:
        """Only sync writes a conflict into files, on both sides. One on a single side says nothing."""
        for id in [memory.id for memory in self._store.referring_to("conflicts")]:
            self._read([id])
            if memory := self.after.get(id):
                marks = [ref for ref in memory.refs if ref.relation == "conflicts"]
                rivals = self._store.get(ref.target for ref in marks)
                held = {it.id for it in rivals if are_marked(memory, it, "conflicts")}
                refs = tuple(ref for ref in memory.refs if ref not in marks or ref.target in held)
                self.after[id] = replace(memory, refs=refs)

    def anchor(self) -> None:
        """Point refs at where their code is now, and link memories to the code that they name."""
        for memory in list(self.after.values()):
            if memory.status == "active" and memory.level == "project":
                refs = tuple(
                    follow(self._ws, ref, memory.text) if ref.kind == "code" else ref for ref in memory.refs
                )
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
                self.steps.decayed.append(_affected(weaker))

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
        if cosine < self._settings.merge_threshold and self._ws.may_embed(both[0].scope):
            vectors = self._ws.embed([memory.text[:PASSAGE_BYTES] for memory in both])
            cosine = cosine if vectors is None else float(vectors[0] @ vectors[1])
        return cosine >= self._settings.merge_threshold

    def _merge(self, keeper: Memory, others: Sequence[Memory]) -> None:
        self.after |= {memory.id: memory for memory in merged(keeper, others)}
        self.steps.merged.extend(_affected(it, keeper) for it in others)

    def _link(self, earlier: Memory, later: Memory, cosine: float) -> None:
        both = (earlier, later), (later, earlier)
        known = {ref.relation for a, b in both for ref in a.refs if ref.target == b.id}
        if known <= {"associated"} and max(map(_links, (earlier, later))) < MAX_LINKS:
            for memory, other in both:
                self._add(memory, Ref("memory", other.id, "similar", round(cosine, 3)))
            self.steps.linked.append(_affected(later, earlier))

    def _add(self, memory: Memory, ref: Ref) -> None:
        others = (old for old in memory.refs if (old.target, old.relation) != (ref.target, "associated"))
        self.after[memory.id] = replace(memory, refs=(*others, ref))

    def _may_fade(self, memory: Memory) -> bool:
        return not memory.is_deliberate and memory.access_count < self._settings.protected_access_count

    def _fade(self, memory: Memory) -> None:
        self.after[memory.id] = memory.archived("faded", dates.now())
        self.steps.archived.append(_affected(memory))


def _extent(memory: Memory) -> tuple[int, datetime, str]:
    return len(memory.text), memory.created_at, memory.id


def _may_merge(shorter: Memory, longer: Memory) -> bool:
    restored = shorter.id in longer.consolidated_from
    vouched = longer.confirmed or not shorter.confirmed
    if shorter.imported_from or longer.imported_from:  # Either may leave with its file.
        return False
    return vouched and not restored and not are_marked(shorter, longer, "siblings")


def _links(memory: Memory) -> int:
    return sum(ref.relation == "similar" for ref in memory.refs)


@dataclass(frozen=True, slots=True, kw_only=True)
class Consolidated(Steps):
    conflicts: list[Conflict]
    """Those that are open, the likeliest first."""
    embedded: int


class _Overtaken(Exception):
    """A memory changed while its plan was being made. The next run takes it up again."""


def consolidate(ws: Workspace, asked: Consolidate) -> Consolidated:
    from mnemo.code import learn

    moment = dates.now() if asked.at is None else dates.parse_date(asked.at)
    embedded = 0 if asked.dry_run else learn.refresh(ws)
    lists = Steps().lists()
    conflicts: list[Correction] = []
    for store in ws.stores():
        ws.warn(*store.refresh(thorough=True))
        is_wanted = ws.settings(store.scope).consolidation.auto or not ws.is_background
        if (
            is_wanted
            and not asked.index_only
            and (store.state("created") or store.index("memories").size().passages)
        ):
            plan, count = (
                _plan(ws, store, moment, store.uses())[:2] if asked.dry_run else _run(ws, store, moment)
            )
            embedded += count
            gone = {memory.id for memory in plan.after.values() if memory.status == "archived"}
            pairs = all_corrections(ws, store, dry_run=asked.dry_run)
            conflicts += [it for it in pairs if gone.isdisjoint((it.earlier.id, it.later.id))]
            for step, entries in plan.steps.lists().items():
                lists[step] += entries
        if not asked.dry_run:
            indexes = [store.index("memories"), store.index("episodes")]
            embedded += embed_pending(ws, indexes)
            for index in indexes:
                index.compact()
            judge_changes(ws, store, None if asked.index_only or ws.is_background else AT_ONCE)
    conflicts.sort(key=lambda it: -it.likelihood)
    return Consolidated(**lists, conflicts=listed(conflicts), embedded=embedded)


def _run(ws: Workspace, store: Store, at: datetime) -> tuple[Plan, int]:
    with store.consolidating():
        try:
            with store.folding_uses() as uses:
                plan, embedded, progress = _plan(ws, store, at, uses, save=True)
                _apply(ws, store, plan)
        except _Overtaken:
            progress = {}
        did = {step: len(entries) for step, entries in plan.steps.lists().items()} | {"embedded": embedded}
        last = store.state("consolidation")
        state = {**last, **progress, "ran_at": dates.stamp(dates.now()), "did": did}
        # The day is part of `progress`, so even an idle run puts off the next automatic one.
        if any(did.values()) or {**last, **progress} != last or not last:
            store.set_state("consolidation", state)
    return plan, embedded


def _plan(
    ws: Workspace, store: Store, at: datetime, uses: Sequence[Use], *, save: bool = False
) -> tuple[Plan, int, dict[str, str]]:
    """The plan, the number of vectors computed, and how far the store will have been dealt with."""
    from mnemo.code import learn

    settings, last = ws.settings(store.scope).consolidation, store.state("consolidation")
    near = Neighbourhood(ws, store.index("memories"))
    linking = derived_id(ws.embedder.model if ws.embedder else "", str(settings.merge_threshold))
    changed, mark = store.changed_since(last.get("mark") if last.get("linking") == linking else None)
    # Every memory is looked at only when the day, the settings or the code have changed since the last time.
    code = f"{ws.checkout.commit} {learn.counts(ws)}"
    circumstances = derived_id(f"{at:%F} {dates.now():%F} {settings} {code}")
    if everything := last.get("circumstances") != circumstances or bool(settings.max_memories):
        memories = store.memories(Filter())
    else:
        used = {id for use in uses for id in use.ids}
        memories = [*store.memories(inbox.INBOX), *store.get(sorted(used.union(changed)))]
        memories += [same for it in memories for same in store.with_text(text_digest(it.text))]

    plan = Plan(ws, store, at, memories)
    plan.fold_uses(uses)
    plan.merge_duplicates()
    plan.promote()
    pairs = near.cosines(changed, min(NEAR, settings.merge_threshold))
    plan.merge(pairs)
    plan.drop_lapsed_conflicts()
    plan.link(pairs)
    plan.anchor()
    plan.decay()
    if everything:
        plan.cap()
    if save:
        near.save()
    return plan, near.embedded, {"mark": mark, "linking": linking, "circumstances": circumstances}


def _apply(ws: Workspace, store: Store, plan: Plan) -> None:
    """Write in short batches, leaving alone what someone else has changed meanwhile."""
    edits = [memory for id, memory in plan.after.items() if memory != plan.before[id]]
    # A merged memory is archived only once the one that holds its sentences is known to be written.
    edits.sort(key=lambda memory: memory.archived_for == "merged")
    overtaken: set[str] = set()
    for batch in ws.batches("Consolidating", edits):
        with store.writing():
            overtaken |= _overtaken(store, plan, batch)
            safe = [memory for memory in batch if not overtaken & {memory.id, memory.superseded_by}]
            store.put(safe, "consolidate", ws.actor)
    if plan.lapsed:
        with store.writing():
            noted = _overtaken(store, plan, plan.lapsed)
            store.purge([cue.id for cue in plan.lapsed if cue.id not in noted], ws.actor, scrub=False)
    if overtaken:
        raise _Overtaken


def _overtaken(store: Store, plan: Plan, memories: Sequence[Memory]) -> set[str]:
    ids = {memory.id for memory in memories}
    return ids - {current.id for current in store.get(ids) if current == plan.before[current.id]}
