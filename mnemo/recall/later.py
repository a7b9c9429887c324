"""Find what was written later on the subject of each hit, so that an outdated fact is never shown alone."""

import numpy as np

from mnemo.recall import corrections
from mnemo.recall.corrections import SAME_SUBJECT
from mnemo.recall.cue import Cue
from mnemo.recall.hits import Hit, Search, ranked
from mnemo.recall.memories import Pool
from mnemo.recall.scale import scale_for
from mnemo.storage.backend import POSITION_BITS, Found, Store
from mnemo.workspace import Workspace

_NEIGHBOURS = 3
_SEARCHED = 1
"""This many of the best hits have the whole store searched for neighbours, and the others only the pool."""
_CLEARLY = 0.6
_ASKED_FOR = 0.6
"""A hit with this much evidence is what the cue is about, so even its loose neighbours are worth a look."""


def attach_later(
    ws: Workspace, store: Store, hits: list[Hit], pool: Pool, cue: Cue, search: Search
) -> list[Hit]:
    """Fill in each hit's `later`. Returns the hits with the corrections that now lead them, best first."""
    hits = ranked(hits)[: search.count]
    known = {hit.id: hit for hit in hits}
    pairs = _neighbours(ws, store, hits, pool, search)
    unread = {passage.owner for _, passage, _ in pairs} - known.keys()
    records = {memory.id: memory for memory in store.get(unread)} if unread else {}
    leaders = []
    for hit, passage, closeness in pairs:
        if passage.owner not in known:
            memory = records.get(passage.owner)
            if not memory or memory.status not in search.where.statuses:
                continue
            known[memory.id] = Hit({}, store, passage, memory)
        other = known[passage.owner]
        assert hit.memory and other.memory
        if hit.vector is not None:
            closeness = corrections.unframed(closeness, hit.memory, other.memory)
        if other in hit.later or not _is_follow_up(hit, other, closeness, is_best=hit is hits[0]):
            continue
        hit.later.append(other)
        if _may_lead(cue, hit, other) and corrections.leads(other.memory, hit.memory, closeness, cue.terms):
            leaders.append((other, hit))
    # Oldest first, so that the last of a chain of corrections ends up in front.
    for other, hit in sorted(leaders, key=lambda pair: pair[0].memory.created_at if pair[0].memory else 0):
        if other.evidence <= hit.evidence:
            other.move_to(hit.evidence + 1e-6, "correction")
            other.is_answer = hit.is_answer
    return ranked(list(dict.fromkeys([*hits, *(other for other, _ in leaders)])))


def _is_follow_up(hit: Hit, other: Hit, closeness: float, *, is_best: bool) -> bool:
    assert hit.memory and other.memory
    if closeness < SAME_SUBJECT - 0.03 or other.memory.source == "learn":
        return False
    if corrections.likely_conflict(other.memory, hit.memory, closeness):
        return True
    if corrections.are_siblings(other.memory, hit.memory):
        return False
    if hit.evidence >= _ASKED_FOR and is_best:
        return len(hit.later) < 2
    return not hit.later and closeness >= _CLEARLY


def _may_lead(cue: Cue, hit: Hit, other: Hit) -> bool:
    """Not when the cue asks for the earlier one: by its time, or by an identifier that only it holds."""
    assert other.memory
    if cue.period and not cue.period.holds(other.memory.created_at):
        return False
    return hit.signals.get("identifiers", 0) <= other.signals.get("identifiers", 0)


def _neighbours(
    ws: Workspace, store: Store, hits: list[Hit], pool: Pool, search: Search
) -> list[tuple[Hit, Found, float]]:
    """Each hit with its nearest later passages and their closeness, nearest first."""
    index = store.index("memories")
    near: list[tuple[Hit, int, float]] = []
    owners = pool.keys >> POSITION_BITS
    texts: list[Found] | None = None
    for place, hit in enumerate(hits):
        assert hit.passage
        if hit.vector is None:
            texts = index.passages(pool.keys) if texts is None else texts
            keys = np.array([passage.key for passage in texts], np.int64)
            values = np.array([corrections.shared_words(hit.text, passage.text) for passage in texts])
        else:
            keys, cosines = pool.keys, pool.vectors @ hit.vector
            if place < _SEARCHED:
                keys, cosines = index.nearest(
                    hit.vector,
                    2 * _NEIGHBOURS + int((owners == hit.passage.key >> POSITION_BITS).sum()),
                    search.within,
                )
            values = scale_for(ws, hit.text, hit.vector).closeness(cosines)
        values[keys >> POSITION_BITS == hit.passage.key >> POSITION_BITS] = 0
        for nearest in np.argsort(-values)[: 2 * _NEIGHBOURS].tolist():
            if values[nearest] >= SAME_SUBJECT - 0.03:
                near.append((hit, int(keys[nearest]), float(values[nearest])))
    passages = {found.key: found for found in index.passages(np.array([key for _, key, _ in near], np.int64))}
    return [
        (hit, passages[key], closeness)
        for hit, key, closeness in near
        if key in passages and hit.passage and passages[key].time > hit.passage.time
    ]
