"""Rank one store's memories and notes against a cue."""

from dataclasses import dataclass

import numpy as np

from mnemo import dates
from mnemo.config.keys import Recall
from mnemo.embedding.protocol import Vectors
from mnemo.recall import weights
from mnemo.recall.candidates import candidates, meaning_of
from mnemo.recall.cue import Cue
from mnemo.recall.hits import Hit, Search
from mnemo.recall.keywords import Keywords
from mnemo.records import Memory
from mnemo.storage.backend import POSITION_BITS, Keys, Store

_SPARE = 4
"""Records read beyond those asked for, since what they hold can still reorder them."""
_CANDIDATES = 12
_WIDEST = 4096


@dataclass(frozen=True, slots=True)
class Pool:
    """Every passage that was weighed: where later memories on the same subjects are looked for."""

    keys: Keys
    vectors: Vectors


def rank_memories(store: Store, cue: Cue, search: Search) -> tuple[list[Hit], Pool]:
    """Each memory once, by its best passage, if that reaches the floor."""
    index = store.index("memories")
    size = index.size()
    keywords = Keywords(index, size, cue.terms, cue.optional, thorough=search.within is not None)
    wanted = search.count + _SPARE
    reach = wanted + _CANDIDATES
    while True:
        keys = candidates(store, "memories", cue, keywords, reach, search)
        vectors = index.vectors(keys)
        signals = _signals(cue, keywords, keys, vectors, size.passages)
        evidence = np.sum(list(signals.values()), axis=0)
        order = np.argsort(-evidence, kind="stable")
        order = order[np.sort(np.unique(keys[order] >> POSITION_BITS, return_index=True)[1])]
        # A few long memories can fill every candidate place.
        if len(order) >= wanted or len(keys) < reach or reach > _WIDEST:
            break
        reach *= 4
    if not cue.period:
        order = order[evidence[order] >= search.floor - weights.TASK * cue.is_task][:wanted]

    places = dict(zip(keys[order].tolist(), order.tolist(), strict=True))
    passages = index.passages(keys[order])
    records = {memory.id: memory for memory in store.get(passage.owner for passage in passages)}
    columns = {name: values.tolist() for name, values in signals.items()}
    hits = []
    for passage in passages:
        memory, place = records.get(passage.owner), places[passage.key]
        if not memory or memory.status not in search.where.statuses:
            continue
        own = {name: values[place] for name, values in columns.items()}
        hit = Hit(own, store, passage, memory, vector=vectors[place] if vectors[place].any() else None)
        _weigh_record(hit, memory, cue)
        hit.is_answer = hit.evidence >= weights.FLOOR
        if hit.evidence >= search.floor:
            hits.append(hit)
    return hits, Pool(keys, vectors)


def break_ties(hit: Hit, config: Recall) -> None:
    """Lower a hit a little for each way in which another as relevant would be preferred."""
    memory = hit.memory
    assert memory
    place = config.priority.index(memory.type) if memory.type in config.priority else len(config.priority)
    age = dates.days_between(memory.created_at, dates.now())
    hit.signals |= {
        "priority": -weights.PRIORITY * place - weights.PROJECT * (memory.level == "global"),
        "strength": -weights.STRENGTH * (1 - memory.strength)
        - weights.TENTATIVE * (not memory.confirmed or memory.source == "learn"),
        "recency": -config.temporal_weight * (1 - 0.5 ** (age / weights.HALF_LIFE_DAYS)),
    }


def _signals(cue: Cue, keywords: Keywords, keys: Keys, vectors: Vectors, passages: int) -> dict[str, Vectors]:
    table = keywords.table(keys)
    coverage = keywords.coverage(table)
    found = keywords.rarities[:, None] * (table > 0)
    # A long cue shares a few words with anything.
    damping = min(1.0, (8 / max(1, len(cue.terms))) ** 0.5)
    total = found.sum(axis=0)
    words = weights.COVERAGE * coverage**3 + weights.AGREEMENT * damping * np.minimum(
        3, total - found.max(axis=0, initial=0)
    )
    words += (weights.TASK_WORDS * damping if cue.is_task else 0.005) * np.minimum(
        3, keywords.rarities @ table
    )
    return {
        "meaning": np.maximum(0, meaning_of(cue, vectors, coverage, passages)),
        "words": words,
        "identifiers": weights.IDENTIFIER * np.minimum(1, keywords.of(cue.identifiers) ** 2 @ (table > 0)),
        "wording": np.full(len(keys), cue.leaning - weights.TASK * cue.is_task, np.float32),
    }


def _weigh_record(hit: Hit, memory: Memory, cue: Cue) -> None:
    if cue.is_task and memory.type == "feedback":
        hit.signals["wording"] += weights.TASK
    if cue.period and cue.period.holds(memory.created_at):
        gain = weights.IN_PERIOD * max(0.0, hit.evidence - weights.ORDINARY)
        hit.signals["time"] = gain + weights.FLOOR * cue.is_period_alone
