"""What one process holds in memory to search one snapshot and its tail.

The graph, the codes and the tail only propose keys. Every answer is read from the rows and scored
exactly, so nothing in memory has to be told of a removal.
"""

import threading

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.storage.backend import Keys
from mnemo.storage.vectors import snapshot
from mnemo.storage.vectors.codes import Codes, Mask
from mnemo.storage.vectors.graph import Graph
from mnemo.storage.vectors.packing import Block, read, top, unpack
from mnemo.storage.vectors.table import State, VectorTable

GRAPH_AFTER = 32
"""Searches before the graph is loaded. It is nine times the size of the codes: one command never gains."""
LONGEST_TAIL = 32_768
"""Past this, a tail that was never folded is quantized in memory."""
_READ_OUTRIGHT = 128
_WIDEN = 4


class Searcher:
    def __init__(self, table: VectorTable, state: State, bits: int) -> None:
        self._table = table
        self._state = state
        self._generation = table.db.generation
        self._bits = bits
        self._codes = snapshot.load_codes(table, state)
        self._covered = state.covered if self._codes else 0
        self._graph: Graph | None = None
        self._searches = 0
        if table.count_after(self._covered) > LONGEST_TAIL:
            self._codes = snapshot.build_codes(table, state, bits)
            self._covered = state.last if self._codes else 0
            self._searches = GRAPH_AFTER  # The saved graph does not cover these rows: never load it.
        self._tail = _Tail(state.dimension, self._covered)
        self._tail.catch_up(table, state)
        self._first_tail = self._tail.length

    def serves(self, state: State, bits: int) -> bool:
        """False too once the tail has doubled, since much of it may be removed rows by then."""
        return (
            (self._generation, self._state.snapshot, self._state.dimension, self._bits)
            == (self._table.db.generation, state.snapshot, state.dimension, bits)
        ) and self._tail.length <= 2 * self._first_tail + 1024

    def nearest(
        self, state: State, vector: Vectors, k: int, within: "Keys | None", *, use_graph: bool
    ) -> tuple[Keys, Vectors]:
        if within is not None and len(within) <= _READ_OUTRIGHT:
            blocks = [read(self._table, state, within)]
        else:
            self._tail.catch_up(self._table, state)
            blocks = [self._from_tail(state, vector, k, within)]
            if self._codes:
                mask = None if within is None else self._codes.mask(within)
                graph = self._warm_graph() if use_graph and mask is None else None
                blocks.append(self._from_snapshot(state, vector, k, self._codes, mask, graph))
        keys, first = np.unique(np.concatenate([block.keys for block in blocks]), return_index=True)
        # Unlike a matrix product, this gives equal vectors equal scores wherever they stand.
        cosines = np.concatenate([np.vecdot(block.vectors, vector) for block in blocks])[first]
        best = np.argsort(-cosines, kind="stable")[:k]
        return keys[best], cosines[best]

    def _from_tail(self, state: State, vector: Vectors, k: int, within: "Keys | None") -> Block:
        serials, keys, vectors = self._tail.block
        scores = vectors @ vector
        if within is not None:
            allowed = np.isin(keys, within)
            serials, keys, scores = serials[allowed], keys[allowed], scores[allowed]
        wanted = k
        while True:
            best = top(scores, wanted)
            block = read(self._table, state, keys[best])
            current = set(block.serials.tolist()).intersection(serials[best].tolist())
            if len(current) >= k or wanted >= len(keys):
                return block
            wanted *= _WIDEN

    def _from_snapshot(
        self, state: State, vector: Vectors, k: int, codes: Codes, mask: Mask | None, graph: Graph | None
    ) -> Block:
        available = len(codes.keys) if mask is None else int(np.count_nonzero(mask))
        wanted, needed = k, None
        while available:
            keys = graph.propose(vector, wanted) if graph else None
            if keys is None:
                keys, graph = codes.propose(vector, wanted, mask), None
            block = read(self._table, state, keys)
            current = np.count_nonzero(block.serials <= self._covered)
            needed = needed or max(k, len(keys) // 2)
            if current >= needed or len(keys) >= (len(graph) if graph else available):
                return block
            wanted *= _WIDEN
        return unpack(self._table, state, [])

    def _warm_graph(self) -> Graph | None:
        self._searches += 1
        if self._searches == GRAPH_AFTER:
            self._graph = snapshot.load_graph(self._table, self._state)
        return self._graph


class _Tail:
    """The rows after a serial. It only grows, in place, so a `block` stays valid for its reader."""

    def __init__(self, dimension: int, after: int) -> None:
        self._last = after
        self._lock = threading.Lock()
        self.block = self._room = _empty(0, dimension)

    @property
    def length(self) -> int:
        return len(self.block.keys)

    def catch_up(self, table: VectorTable, state: State) -> None:
        # The database is never waited for under the lock: its holder may be about to search.
        for page in table.pages(state, self._last):
            block = unpack(table, state, page)
            with self._lock:
                self._append(block)
        with self._lock:
            self._last = max(self._last, state.last)

    def _append(self, block: Block) -> None:
        seen = int(np.searchsorted(block.serials, self._last, side="right"))
        start, end = self.length, self.length + len(block.keys) - seen
        if end > len(self._room.keys):
            self._room = _empty(2 * end, block.vectors.shape[1])
            for room, column in zip(self._room, self.block, strict=True):
                room[:start] = column
        for room, column in zip(self._room, block, strict=True):
            room[start:end] = column[seen:]
        self.block = Block(self._room.serials[:end], self._room.keys[:end], self._room.vectors[:end])
        self._last = max(self._last, int(block.serials[-1]))


def _empty(rows: int, dimension: int) -> Block:
    return Block(np.empty(rows, np.int64), np.empty(rows, np.int64), np.empty((rows, dimension), np.float32))
