"""Find what was written later on the subject of each hit, so that an outdated fact is never shown alone."""

import numpy as np

from mnemo.recall import corrections
from mnemo.recall.corrections import SAME_SUBJECT
from mnemo.recall.cue import Cue
from mnemo.recall.hits import Hit, Search, ranked
from mnemo.recall.memories import Pool
from mnemo.recall.scale import scales_for
from mnemo.storage.backend import POSITION_BITS, SearchIndex, Store
from mnemo.workspace import Workspace

MAX_LATER = 3
_NEIGHBOURS = 5
_NEAREST = 2
"""Of a lesser hit's neighbours, only this many are read unless they are clearly near."""
_LOOSELY = SAME_SUBJECT - 0.03
_CLEARLY = 0.67
_ASKED_FOR = 0.65
_AHEAD = 0.15
"""The best hit is what the cue is about if it has that much evidence, and this much more than the next."""
_BEHIND = 0.08
_BEHIND_IF_LIKELY = 0.35
"""How much less evidence a later memory that announces no change may have, and still lead."""
_MEANS_THE_SAME = 0.5
_HAIR = 1e-6


def attach_later(
    ws: Workspace, store: Store, hits: list[Hit], pool: Pool, cue: Cue, search: Search
) -> list[Hit]:
    """Fill in each hit's `later`. Returns the hits with the corrections that now lead them, best first."""
    hits = ranked(hits)[: search.count]
    best = hits[0]
    second = hits[1].evidence if len(hits) > 1 else 0.0
    asked_for = best if best.evidence >= max(_ASKED_FOR, second + _AHEAD) else None
    leading: list[tuple[Hit, Hit]] = []
    nearest_conflict: dict[Hit, float] = {}
    for hit, other, closeness in _later_neighbours(
        store, _near(ws, store, hits, pool, search), hits, asked_for, search
    ):
        assert hit.memory and other.memory
        if other in hit.later or len(hit.later) == MAX_LATER:
            continue
        pair = other.memory, hit.memory, closeness
        conflict = corrections.likely_conflict(*pair) or corrections.answers_anew(*pair)
        if conflict and closeness > nearest_conflict.setdefault(hit, closeness) - 0.05:
            hit.later.append(other)
            if _leads(cue, hit, other, closeness):
                leading.append((other, hit))
        elif hit not in nearest_conflict and _is_follow_up(hit, other, closeness, hit is asked_for):
            hit.later.append(other)

    # The second place is taken only from a hit that is far behind.
    for place, other in enumerate(best.later if asked_for else ()):
        if 0 < other.evidence < second:
            other.move_to(second - _HAIR * (place - 0.5), "later")
    # Oldest first, so that the last of a chain of corrections ends up in front.
    for other, hit in sorted(leading, key=lambda pair: pair[0].passage.time if pair[0].passage else 0):
        if other.evidence <= hit.evidence:
            other.move_to(hit.evidence + _HAIR, "correction")
            other.is_answer = hit.is_answer
    return ranked(list(dict.fromkeys([*hits, *(other for other, _ in leading)])))


def _is_follow_up(hit: Hit, other: Hit, closeness: float, is_asked_for: bool) -> bool:
    """A correction may share no word with what it corrects, so the hit that is asked for takes loose ones."""
    assert hit.memory and other.memory
    if len(hit.later) > is_asked_for or closeness < (_LOOSELY if is_asked_for else _CLEARLY):
        return False
    if corrections.are_siblings(other.memory, hit.memory):
        return False
    return is_asked_for or not corrections.are_parallel(other.memory, hit.memory)


def _leads(cue: Cue, hit: Hit, other: Hit, closeness: float) -> bool:
    """Not when the cue asks for the earlier one: by its time, an identifier, a word, or its meaning."""
    assert hit.memory and other.memory
    if cue.period and not cue.period.holds(other.memory.created_at):
        return False
    if hit.signals.get("identifiers", 0) > other.signals.get("identifiers", 0):
        return False
    if not corrections.announces_change(other.memory, hit.memory):
        is_likely = corrections.likely_conflict(other.memory, hit.memory, closeness)
        if hit.evidence - other.evidence > (_BEHIND_IF_LIKELY if is_likely else _BEHIND):
            return False
    return corrections.leads(other.memory, hit.memory, cue.terms)


def _later_neighbours(
    store: Store, near: list[tuple[Hit, int, float]], hits: list[Hit], asked_for: Hit | None, search: Search
) -> list[tuple[Hit, Hit, float]]:
    """Each hit with each near memory that is newer, and their closeness. The likeliest come first."""
    passages = {hit.passage.key: hit.passage for hit in hits if hit.passage}
    if unread := [key for _, key, _ in near if key not in passages]:
        passages |= {
            found.key: found for found in store.index("memories").passages(np.array(unread, np.int64))
        }
    newer = [
        (hit, found, closeness)
        for hit, key, closeness in near
        if (found := passages.get(key)) and hit.passage and found.time > hit.passage.time
        if hit is asked_for or corrections.may_conflict(found.text, closeness)
    ]
    known = {hit.id: hit for hit in hits}
    others = {found.owner: found for _, found, _ in newer if found.owner not in known}
    for memory in store.get(others) if others else ():
        if memory.status in search.where.statuses:
            known[memory.id] = Hit({}, store, others[memory.id], memory)
    pairs = []
    for hit, found, closeness in newer:
        other = known.get(found.owner)
        if other and hit.memory and other.memory and other.memory.source != "learn":
            if hit.vector is not None:
                closeness = corrections.unframed(closeness, hit.memory, other.memory)
            pairs.append((hit, other, closeness))
    return sorted(pairs, key=lambda pair: -pair[2] - pair[1].evidence / 2)


def _near(
    ws: Workspace, store: Store, hits: list[Hit], pool: Pool, search: Search
) -> list[tuple[Hit, int, float]]:
    """Each hit with the keys and closeness of its nearest passages in other memories."""
    index = store.index("memories")
    pool = _widened(index, pool, hits[0], search)
    closeness = np.zeros((len(hits), len(pool.keys)), np.float32)
    embedded = [(row, hit.vector, hit.text) for row, hit in enumerate(hits) if hit.vector is not None]
    if embedded:
        rows, vectors, texts = zip(*embedded, strict=True)
        stacked = np.array(vectors)
        for row, scale, cosines in zip(
            rows, scales_for(ws, texts, stacked), stacked @ pool.vectors.T, strict=True
        ):
            closeness[row] = scale.closeness(cosines)
    if len(embedded) < len(hits):
        said = {found.key: found.text for found in index.passages(pool.keys)}
        for row in (row for row, hit in enumerate(hits) if hit.vector is None):
            closeness[row] = [
                corrections.shared_words(hits[row].text, said.get(key, "")) for key in pool.keys.tolist()
            ]
    owners = np.array([hit.passage.key >> POSITION_BITS for hit in hits if hit.passage])
    closeness[owners[:, None] == pool.keys >> POSITION_BITS] = 0
    places = np.argsort(-closeness, axis=1)[:, :_NEIGHBOURS]
    keys, values = pool.keys[places].tolist(), np.take_along_axis(closeness, places, axis=1).tolist()
    return [
        (hit, key, value)
        for hit, own_keys, own_values in zip(hits, keys, values, strict=True)
        for place, (key, value) in enumerate(zip(own_keys, own_values, strict=True))
        if value >= (_LOOSELY if place < _NEAREST or hit is hits[0] else _CLEARLY)
    ]


def _widened(index: SearchIndex, pool: Pool, best: Hit, search: Search) -> Pool:
    """What is near the cue is also near a hit that means the same. One found by a keyword needs a search."""
    if best.vector is None or best.signals["meaning"] >= _MEANS_THE_SAME:
        return pool
    keys = np.setdiff1d(index.nearest(best.vector, 2 * _NEIGHBOURS, search.within)[0], pool.keys)
    vectors = index.vectors(keys)
    if vectors.shape[1] != pool.vectors.shape[1]:  # Another process has just changed the model.
        return pool
    return Pool(np.concatenate([pool.keys, keys]), np.concatenate([pool.vectors, vectors]))
