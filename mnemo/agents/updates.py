"""What was written later on a memory's subject, for memories that are shown without a search.

`consolidate` records corrections as `conflicts` refs. What it has not seen yet is among the newest
memories, so only those are compared: by their stored vectors, or by their words while they have none.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import chain

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.recall import corrections
from mnemo.recall.scale import Scale, scale_for
from mnemo.records import Filter, Memory
from mnemo.storage.backend import POSITION_BITS
from mnemo.text.passages import PASSAGE_BYTES
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

NEWEST_COMPARED = 100
_NEAREST = 3
_CLEARLY = 0.6
"""From this closeness a later memory is on the same subject, even if its words announce no change."""


class Updates:
    def __init__(self, ws: Workspace) -> None:
        self._ws = ws

    @cached_property
    def newest(self) -> list[Memory]:
        """Notes and active memories of both levels, newest first."""
        # One status at a time is read off an index; two together are sorted, with the whole store.
        found = (
            memory
            for store in self._ws.stores()
            for status in Filter().statuses
            for memory in store.memories(Filter(statuses=(status,)), "newest", NEWEST_COMPARED)
        )
        return sorted((m for m in found if m.source != "learn"), key=lambda m: m.created_at, reverse=True)

    def of(self, memories: Sequence[Memory]) -> dict[str, list[Memory]]:
        """By id, the later memories that each must not be shown without."""
        found: dict[str, list[Memory]] = {memory.id: [] for memory in memories}
        if not memories:
            return found
        for store in self._ws.stores():
            for later in store.referring_to("conflicts", list(found)):
                for ref in later.refs:
                    if ref.relation == "conflicts" and ref.target in found:
                        found[ref.target].append(later)
        for memory, closeness in zip(memories, self._closeness(memories), strict=True):
            self._add_nearest(memory, closeness, found[memory.id])
        return found

    def _add_nearest(self, memory: Memory, closeness: Vectors, found: list[Memory]) -> None:
        for place in np.argsort(-closeness, kind="stable")[:_NEAREST].tolist():
            other, near = self.newest[place], float(closeness[place])
            if near < corrections.SAME_SUBJECT:
                return
            is_close = not found and near >= _CLEARLY and not corrections.are_siblings(other, memory)
            if other not in found and (is_close or corrections.likely_conflict(other, memory, near)):
                found.append(other)

    def _closeness(self, memories: Sequence[Memory]) -> Vectors:
        """A row for each memory and a column for each of the newest; 0 where that one is not later."""
        own, (others, their_times, lacking) = self._vectors(memories), self._newest_vectors
        rows = np.zeros((len(memories), len(self.newest)), np.float32)
        for row, memory in zip(rows, memories, strict=True):
            later = int((their_times > memory.created_at.timestamp()).sum())
            by_words: Sequence[int] = range(later)
            if later and memory.id in own and others.shape[1] == len(own[memory.id]):
                near = self._scale(memory, own[memory.id]).closeness(others[:later] @ own[memory.id])
                for place in np.flatnonzero(near >= corrections.SAME_SUBJECT).tolist():
                    row[place] = corrections.unframed(float(near[place]), memory, self.newest[place])
                by_words = [place for place in lacking if place < later]
            if by_words:
                row[by_words] = self._shared_words(memory)[by_words]
        return rows

    def _shared_words(self, memory: Memory) -> Vectors:
        """The cosine of its set of terms with each of the newest's."""
        own, (holders, sizes) = _terms_of(memory.text[:PASSAGE_BYTES]), self._newest_terms
        places = np.fromiter(chain.from_iterable(holders.get(term, ()) for term in own), np.intp)
        shared = np.bincount(places, minlength=len(sizes))
        return np.asarray(shared / np.sqrt(np.maximum(sizes * len(own), 1)), np.float32)

    @cached_property
    def _newest_terms(self) -> tuple[dict[str, list[int]], Vectors]:
        """The places of those that hold each term, and how many terms each has."""
        each = [_terms_of(memory.text[:PASSAGE_BYTES]) for memory in self.newest]
        holders = defaultdict(list)
        for place, own in enumerate(each):
            for term in own:
                holders[term].append(place)
        return holders, np.array([len(own) for own in each], np.float32)

    @cached_property
    def _newest_vectors(self) -> tuple[Vectors, Vectors, list[int]]:
        """Their vectors, their times, and the places of those that have no vector."""
        known = self._vectors(self.newest)
        blank = np.zeros(len(next(iter(known.values()), ())), np.float32)
        vectors = np.array([known.get(memory.id, blank) for memory in self.newest])
        times = np.array([memory.created_at.timestamp() for memory in self.newest])
        return vectors, times, [place for place, memory in enumerate(self.newest) if memory.id not in known]

    def _vectors(self, memories: Sequence[Memory]) -> dict[str, Vectors]:
        """The stored vector of each one's first passage, where it has one."""
        found: dict[str, Vectors] = {}
        for store in self._ws.stores():
            if self._ws.embedder and (
                ids := [memory.id for memory in memories if memory.scope == store.scope]
            ):
                index = store.index("memories")
                index.use_model(self._ws.embedder.model)
                keys = index.keys_of(ids)
                passages = index.passages(keys[keys % (1 << POSITION_BITS) == 0])
                vectors = index.vectors(np.array([passage.key for passage in passages], np.int64))
                found |= {passages[row].owner: vectors[row] for row in np.flatnonzero(vectors.any(axis=1))}
        return found

    def _scale(self, memory: Memory, vector: Vectors) -> Scale:
        return scale_for(self._ws, memory.text[:PASSAGE_BYTES], vector)


@lru_cache(maxsize=512)
def _terms_of(text: str) -> frozenset[str]:
    return frozenset(terms(text))
