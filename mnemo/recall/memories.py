"""Rank one store's memories and notes against a cue."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from mnemo import dates
from mnemo.embedding.protocol import Vectors
from mnemo.recall import pins
from mnemo.recall.cue import Cue
from mnemo.recall.hits import (
    MemoryHit,
    as_evidence,
    best_first,
    count_of,
    evidence_needed,
    has_default_floor,
)
from mnemo.recall.relevance import weights
from mnemo.recall.scoring import (
    Corpus,
    Keywords,
    candidates,
    features_of,
    period_gain,
    signals_at,
    signals_of,
)
from mnemo.records import Memory
from mnemo.requests import Remember
from mnemo.storage.backend import POSITION_BITS, Keys
from mnemo.text.passages import PASSAGE_BYTES
from mnemo.workspace import Workspace

ABOUT_THE_FILE = 0.9
"""The score of a memory about the file that is asked for, when there is no cue to compare it with."""

# Near-ties
DENSITY = 0.001
"""For each unit of BM25, by which candidates are taken: equals then keep one order from page to page."""
PROJECT = 0.02
STRENGTH = 0.01
PRIORITY = 0.002
"""For each place in `recall.priority`."""
TENTATIVE = 0.03
"""Taken off what was captured or learned and that nobody has approved."""
HALF_LIFE_DAYS = 90
"""Of the recency that `recall.temporal_weight` multiplies."""

_SPARE = 2
"""Records read beyond those asked for, since what they hold can still reorder them."""
_CANDIDATES = 8
_WIDEST = 4096


class MemoryRanking:
    def __init__(self, ws: Workspace, corpus: Corpus, cue: Cue, request: Remember) -> None:
        self.corpus = corpus
        self._ws, self._cue, self._request = ws, cue, request

    def best(self) -> list[MemoryHit]:
        """Each memory once, by its best passage, if that reaches the floor. Best first."""
        corpus, request = self.corpus, self._request
        if request.file is not None:
            about = self._about(request.file)
            if not about or not self._cue.text:
                return [_about_the_file(memory) for memory in about]
            corpus = replace(corpus, within=corpus.index.keys_of([memory.id for memory in about]))
        hits = self._matches(corpus)
        # Reading a record notices an edit of its file, and the passages that were weighed are then outdated.
        if any(hit.text not in hit.memory.text for hit in hits):
            hits = self._matches(corpus)
        floor = evidence_needed(request)
        if hits and has_default_floor(request):
            # What every hit is given alike is the benefit of the doubt. Only the best gets all of it.
            asked = weights()["asked"]
            alike = asked["we"] * self._cue.says_we + asked["small store"] * corpus.sparseness
            floor = max(floor, min(floor + alike / 2, max(hit.relevance for hit in hits)))
        return best_first(hit for hit in hits if hit.relevance >= floor)[: count_of(request)]

    def score(self, memories: Sequence[Memory]) -> list[MemoryHit]:
        """These memories as hits, in their order and however weakly they match."""
        if not memories:
            return []
        keys = self.corpus.index.keys_of([memory.id for memory in memories])
        vectors, signals = self._weigh(self._keywords, keys)
        places, _ = _best_passages(keys, signals)
        hits = {hit.id: hit for hit in self._hits(keys[places], vectors[places], signals_at(signals, places))}
        return [hits[memory.id] for memory in memories if memory.id in hits]

    @cached_property
    def _keywords(self) -> Keywords:
        return self.corpus.keywords(self._cue)

    @cached_property
    def _for_a_rule(self) -> float:
        """What feedback gains, since a task is governed by it."""
        return weights()["asked"]["feedback for a task"] * self._cue.is_task

    def _about(self, file: str) -> list[Memory]:
        """The memories that are for a file, and then those with a ref to it, the closest first."""
        from mnemo.code.refs.anchors import about

        store, path = self.corpus.store, self._ws.checkout.path_from_root(file, self._ws.folder)
        found = {memory.id: memory for memory in [*pins.for_path(store, path), *about(self._ws, store, path)]}
        return [memory for memory in found.values() if self.corpus.where.passes(memory)]

    def _matches(self, corpus: Corpus) -> list[MemoryHit]:
        cue = self._cue
        keywords = self._keywords if corpus is self.corpus else corpus.keywords(cue)
        wanted = count_of(self._request) + _SPARE
        reach = wanted + _CANDIDATES
        while True:
            keys = candidates(corpus, cue, keywords, reach)
            vectors, signals = self._weigh(keywords, keys)
            places, evidence = _best_passages(keys, signals)
            # A few long memories can fill every candidate place.
            if len(places) >= wanted or len(keys) < reach or reach > _WIDEST:
                break
            reach *= 4
        if len(places) and not cue.period:
            floor = evidence_needed(self._request) - self._for_a_rule
            places = places[evidence >= floor][:wanted]
        return self._hits(keys[places], vectors[places], signals_at(signals, places)) if len(places) else []

    def _weigh(self, keywords: Keywords, keys: Keys) -> tuple[Vectors, dict[str, Vectors]]:
        """The passages' vectors, and the signals that need no record."""
        corpus, vectors = self.corpus, self.corpus.index.vectors(keys)
        table = keywords.table(keys)
        features = features_of(self._cue, keywords, table, vectors, corpus.crowding, corpus.sparseness)
        signals = signals_of(features)
        return vectors, signals | {"words": signals["words"] + DENSITY * (keywords.rarities @ table)}

    def _hits(self, keys: Keys, vectors: Vectors, signals: list[dict[str, float]]) -> list[MemoryHit]:
        passages = {passage.key: passage for passage in self.corpus.index.passages(keys)}
        records = {m.id: m for m in self.corpus.store.get(found.owner for found in passages.values())}
        hits = []
        for key, own, vector in zip(keys.tolist(), signals, vectors, strict=True):
            memory = records.get(passages[key].owner) if key in passages else None
            if memory and memory.status in self.corpus.where.statuses:
                own = self._with_record(own, memory)
                hit = MemoryHit(
                    signals=own | self._tie_breakers(memory),
                    relevance=sum(own.values()),
                    memory=memory,
                    text=passages[key].text,
                    vector=vector if vector.any() else None,
                )
                hits.append(hit)
        return hits

    def _with_record(self, signals: dict[str, float], memory: Memory) -> dict[str, float]:
        cue = self._cue
        if memory.type == "feedback":
            signals = signals | {"wording": signals["wording"] + self._for_a_rule}
        if cue.period and cue.period.holds(memory.created_at):
            signals = signals | {"time": period_gain(cue, sum(signals.values()))}
        return signals

    def _tie_breakers(self, memory: Memory) -> dict[str, float]:
        """A little is taken off for each way in which another memory as relevant would be preferred."""
        config = self._ws.config.recall
        place = [*config.priority, memory.type].index(memory.type)
        is_tentative = not memory.confirmed or memory.is_learned
        staleness = 1 - 0.5 ** (dates.days_between(memory.created_at, dates.now()) / HALF_LIFE_DAYS)
        return {
            "priority": -PRIORITY * place - PROJECT * (memory.level == "global"),
            "strength": -STRENGTH * (1 - memory.strength) - TENTATIVE * is_tentative,
            "recency": -config.temporal_weight * staleness,
        }


def _best_passages(keys: Keys, signals: dict[str, Vectors]) -> tuple[Keys, Vectors]:
    """The place of each memory's best passage among `keys`, and its evidence. Best first."""
    evidence: Vectors = reduce(np.add, signals.values())
    ranked = np.argsort(-evidence, kind="stable")
    firsts = np.unique(keys[ranked] >> POSITION_BITS, return_index=True)[1]
    places = ranked[np.sort(firsts)]
    return places, evidence[places]


def _about_the_file(memory: Memory) -> MemoryHit:
    evidence = as_evidence(ABOUT_THE_FILE)
    return MemoryHit(
        signals={"file": evidence}, relevance=evidence, memory=memory, text=memory.text[:PASSAGE_BYTES]
    )
