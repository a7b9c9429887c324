"""What one process holds in memory to search one snapshot and its tail.

The graph, the codes and the tail only propose keys. Every answer is read from the rows and scored
exactly, so nothing in memory has to be told of a removal.
"""

import threading
from typing import NamedTuple

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.formulas import top
from mnemo.storage.backend import Keys
from mnemo.storage.vectors import snapshot
from mnemo.storage.vectors.snapshot import Block, Codes, Graph, Mask, read, unpack
from mnemo.storage.vectors.table import LayerState, VectorTable

LONGEST_TAIL = 32_768
"""Past this, a tail that was never folded is quantized in memory."""
SCANNED_WHEN_COLD = 16_384
"""This many rows are read in less time than turbovec takes to set up its codebook."""
_READ_OUTRIGHT = 128
_WIDEN = 4
_ROUNDING = 1e-5


class SearchPlan(NamedTuple):
    bits: int
    graph: bool
    warm: bool
    """The process has searched often enough to load what only pays over many searches."""


class Searcher:
    def __init__(self, table: VectorTable, state: LayerState, plan: SearchPlan) -> None:
        self._table = table
        self._built_for = (table.db.generation, state.snapshot, state.dimension, plan)
        self._codes = (
            snapshot.load_codes(table, state) if plan.warm or state.size > SCANNED_WHEN_COLD else None
        )
        self._covered = state.covered if self._codes else 0
        self._graph: Graph | None = None
        if table.count_after(self._covered) > LONGEST_TAIL:
            self._codes = snapshot.build_codes(table, state, plan.bits)
            self._covered = state.last if self._codes else 0
        elif plan.warm and plan.graph and self._codes:
            self._graph = snapshot.load_graph(table, state)
        self._outliers: Block | None = None
        if self._codes and (self._graph or self._codes.bits == 1):
            self._outliers = read(table, state, self._codes.outliers)
        self._tail = _Tail(state.dimension, self._covered)
        self._tail.catch_up(table, state)
        self._first_tail = self._tail.length

    def serves(self, state: LayerState, plan: SearchPlan) -> bool:
        """False too once the tail has doubled, since much of it may be removed rows by then."""
        same = self._built_for == (self._table.db.generation, state.snapshot, state.dimension, plan)
        return same and self._tail.length <= 2 * self._first_tail + 1024

    def nearest(
        self, state: LayerState, vector: Vectors, k: int, within: "Keys | None"
    ) -> tuple[Keys, Vectors]:
        if within is not None and len(within) <= _READ_OUTRIGHT:
            blocks = [read(self._table, state, within)]
        else:
            if within is not None and (within[1:] < within[:-1]).any():
                within = np.sort(within)
            self._tail.catch_up(self._table, state)
            blocks, floor = [], -np.inf
            if self._codes:
                mask = None if within is None else self._codes.mask(within)
                graph = self._graph if mask is None else None
                blocks.append(self._from_snapshot(state, vector, k, self._codes, mask, graph))
                if len(blocks[0].keys) >= k:
                    floor = np.sort(blocks[0].vectors @ vector)[-k] - _ROUNDING
            for held in filter(None, (self._tail.block, self._outliers)):
                scores = held.vectors @ vector
                allowed = scores >= floor
                if within is not None:
                    slots = np.searchsorted(within, held.keys).clip(max=len(within) - 1)
                    allowed &= within[slots] == held.keys
                if allowed.any():
                    blocks.append(
                        self._best(state, held.serials[allowed], held.keys[allowed], scores[allowed], k)
                    )
        if not blocks:
            return np.zeros(0, np.int64), np.zeros(0, np.float32)
        keys, first = np.unique(np.concatenate([block.keys for block in blocks]), return_index=True)
        # Unlike a matrix product, this gives equal vectors equal scores wherever they stand.
        cosines = np.concatenate([np.vecdot(block.vectors, vector) for block in blocks])[first]
        best = np.argsort(-cosines, kind="stable")[:k]
        return keys[best], cosines[best]

    def neighbours(self, state: LayerState, vectors: Vectors, k: int) -> Keys:
        self._tail.catch_up(self._table, state)
        tail, k = self._tail.block, 2 * k  # Some of them may have been removed.
        # A key that was given another vector stands in the tail twice.
        newest = len(tail.keys) - 1 - np.unique(tail.keys[::-1], return_index=True)[1]
        found = [tail.keys[newest[top((vectors @ tail.vectors.T)[:, newest], k)]]]
        if self._outliers:
            found.append(self._outliers.keys[top(vectors @ self._outliers.vectors.T, k)])
        if self._codes:
            walked = self._graph.neighbours(vectors, k) if self._graph else None
            found.append(self._codes.propose(vectors, k // 2) if walked is None else walked)
        return np.hstack(found)

    def _best(self, state: LayerState, serials: Keys, keys: Keys, scores: Vectors, k: int) -> Block:
        """The rows of the best-scored keys, enough to hold `k` that are still as they were scored."""
        wanted = k
        while True:
            best = top(scores, wanted)
            block = read(self._table, state, keys[best])
            current = set(block.serials.tolist()).intersection(serials[best].tolist())
            if len(current) >= k or wanted >= len(keys):
                return block
            wanted *= _WIDEN

    def _from_snapshot(
        self, state: LayerState, vector: Vectors, k: int, codes: Codes, mask: Mask | None, graph: Graph | None
    ) -> Block:
        available = len(codes.keys) if mask is None else int(np.count_nonzero(mask))
        wanted, needed = k, None
        while available:
            keys = graph.propose(vector, wanted) if graph else None
            if keys is None:
                keys, graph = codes.propose(vector[None], wanted, mask)[0], None
            block = read(self._table, state, keys)
            current = np.count_nonzero(block.serials <= self._covered)
            needed = needed or max(k, len(keys) // 2)
            if current >= needed or len(keys) >= (len(graph) if graph else available):
                return block
            wanted *= _WIDEN
        return unpack(state, [])


class _Tail:
    """The rows after a serial. It only grows, in place, so a `block` stays valid for its reader."""

    def __init__(self, dimension: int, after: int) -> None:
        self._last = after
        self._lock = threading.Lock()
        self.block = self._room = _empty(0, dimension)

    @property
    def length(self) -> int:
        return len(self.block.keys)

    def catch_up(self, table: VectorTable, state: LayerState) -> None:
        # The database is never waited for under the lock: its holder may be about to search.
        for page in table.pages(state, self._last):
            block = unpack(state, page)
            with self._lock:
                self._append(block)
        with self._lock:
            self._last = max(self._last, state.last)

    def _append(self, block: Block) -> None:
        seen = int(np.searchsorted(block.serials, self._last, side="right"))
        start, end = self.length, self.length + len(block.keys) - seen
        if end > len(self._room.keys):
            self._room = _empty(2 * end, block.vectors.shape[1])
            _copy(self.block, 0, self._room, 0)
        _copy(block, seen, self._room, start)
        self.block = Block(self._room.serials[:end], self._room.keys[:end], self._room.vectors[:end])
        self._last = max(self._last, int(block.serials[-1]))


def _copy(source: Block, skipped: int, target: Block, start: int) -> None:
    rows = slice(start, start + len(source.keys) - skipped)
    target.serials[rows] = source.serials[skipped:]
    target.keys[rows] = source.keys[skipped:]
    target.vectors[rows] = source.vectors[skipped:]


def _empty(rows: int, dimension: int) -> Block:
    return Block(np.empty(rows, np.int64), np.empty(rows, np.int64), np.empty((rows, dimension), np.float32))
