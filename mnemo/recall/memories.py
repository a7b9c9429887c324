"""Rank one store's memories and notes against a cue."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from mnemo import dates
from mnemo.config.keys import Recall
from mnemo.embedding.protocol import Vectors
from mnemo.recall import weights
from mnemo.recall.candidates import candidates, identifiers_of, meaning_of, period_gain, words_of
from mnemo.recall.cue import Cue
from mnemo.recall.hits import Hit, Search, signals_at
from mnemo.recall.keywords import Keywords
from mnemo.recall.shelf import Shelf
from mnemo.storage.backend import POSITION_BITS, Keys

_SPARE = 2
"""Records read beyond those asked for, since what they hold can still reorder them."""
_CANDIDATES = 8
_WIDEST = 4096


@dataclass(frozen=True, slots=True)
class Pool:
    """Every passage that was weighed: where later memories on the same subjects are looked for."""

    keys: Keys
    vectors: Vectors


def rank_memories(shelf: Shelf, cue: Cue, search: Search) -> tuple[list[Hit], Pool]:
    """Each memory once, by its best passage, if that reaches the floor."""
    hits, pool = _matches(shelf, cue, search)
    # Reading a record notices an edit of its file, and the passages that were weighed are then outdated.
    if any(hit.memory and hit.text not in hit.memory.text for hit in hits):
        hits, pool = _matches(shelf, cue, search)
    for hit in hits:
        _weigh_record(hit, cue)
    floor = search.floor_below(
        max((hit.evidence for hit in hits), default=0), max(0, cue.leaning) + max(0, -shelf.crowding)
    )
    return [hit for hit in hits if hit.evidence >= floor], pool


def break_ties(hits: list[Hit], config: Recall) -> None:
    """Lower each hit a little for each way in which another as relevant would be preferred."""
    now = dates.now()
    places = {type: place for place, type in enumerate(config.priority)}
    for hit in hits:
        memory = hit.memory
        assert memory
        is_tentative = not memory.confirmed or memory.source == "learn"
        staleness = 1 - 0.5 ** (dates.days_between(memory.created_at, now) / weights.HALF_LIFE_DAYS)
        place = places.get(memory.type, len(places))
        hit.add("priority", -weights.PRIORITY * place - weights.PROJECT * (memory.level == "global"))
        hit.add("strength", -weights.STRENGTH * (1 - memory.strength) - weights.TENTATIVE * is_tentative)
        hit.add("recency", -config.temporal_weight * staleness)


def _matches(shelf: Shelf, cue: Cue, search: Search) -> tuple[list[Hit], Pool]:
    keywords = Keywords(shelf.index, shelf.size, cue.terms, cue.optional, thorough=search.within is not None)
    wanted = search.count + _SPARE
    reach = wanted + _CANDIDATES
    while True:
        keys = candidates(shelf, cue, keywords, reach, search)
        vectors = shelf.index.vectors(keys)
        signals = _signals(cue, keywords, keys, vectors, shelf.crowding)
        evidence: Vectors = reduce(np.add, signals.values())
        order = np.argsort(-evidence, kind="stable")
        best: dict[int, int] = {}
        for place, owner in zip(order.tolist(), (keys[order] >> POSITION_BITS).tolist(), strict=True):
            best.setdefault(owner, place)
        # A few long memories can fill every candidate place.
        if len(best) >= wanted or len(keys) < reach or reach > _WIDEST:
            break
        reach *= 4
    order = np.array(list(best.values()), np.int64)
    if best and not cue.period:
        floor = search.floor_below(float(evidence[order[0]])) - weights.TASK * cue.is_task
        order = order[evidence[order] >= floor][:wanted]
    pool = Pool(keys, vectors)
    return _read(shelf, pool, order, signals_at(signals, order), search) if len(order) else [], pool


def _read(
    shelf: Shelf, pool: Pool, places: Keys, signals: list[dict[str, float]], search: Search
) -> list[Hit]:
    keys, vectors = pool.keys[places], pool.vectors[places]
    passages = {passage.key: passage for passage in shelf.index.passages(keys)}
    records = {memory.id: memory for memory in shelf.store.get(found.owner for found in passages.values())}
    hits = []
    for key, own, vector, has_vector in zip(
        keys.tolist(), signals, vectors, np.count_nonzero(vectors, axis=1), strict=True
    ):
        memory = records.get(passages[key].owner) if key in passages else None
        if memory and memory.status in search.where.statuses:
            hits.append(Hit(own, shelf.store, passages[key], memory, vector=vector if has_vector else None))
    return hits


def _signals(
    cue: Cue, keywords: Keywords, keys: Keys, vectors: Vectors, crowding: float
) -> dict[str, Vectors]:
    table = keywords.table(keys)
    return {
        "meaning": np.maximum(0, meaning_of(cue, vectors, keywords.coverage(table), crowding)),
        "words": words_of(cue, keywords, table),
        "identifiers": identifiers_of(cue, keywords, table),
        "wording": np.full(len(keys), cue.leaning - weights.TASK * cue.is_task, np.float32),
    }


def _weigh_record(hit: Hit, cue: Cue) -> None:
    assert hit.memory
    if cue.is_task and hit.memory.type == "feedback":
        hit.add("wording", weights.TASK)
    if cue.period and cue.period.holds(hit.memory.created_at):
        hit.add("time", period_gain(cue, hit.evidence))
    hit.is_answer = hit.evidence >= weights.FLOOR
