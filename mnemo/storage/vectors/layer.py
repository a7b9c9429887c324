"""One model's vectors by integer key, with nearest-neighbour search.

The vectors are rows in the owner's database, so they commit with its transactions. `compact` takes a
snapshot of them into files beside it; newer rows are the tail, which is scanned exactly. A snapshot
only saves time: without one, or with a damaged one, the answers are as good.

numpy is imported only by the methods that take or return arrays.
"""

import threading
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

from mnemo.config.keys import Quantization
from mnemo.embedding.protocol import Vectors
from mnemo.storage.sqlite.database import Database
from mnemo.storage.vectors.table import LayerState, VectorTable, new_snapshot_name, no_snapshot
from mnemo.storage.vectors.table import schema as schema

if TYPE_CHECKING:
    from mnemo.storage.backend import Keys
    from mnemo.storage.vectors.searcher import Searcher

FOLD_FROM = 1024
"""Fewer vectors than this are scanned faster than any index is searched."""
GRAPH_FROM = 20_000
"""Below this, a scan of the codes is faster than a graph."""
WARM_AFTER = 32
"""Searches before a process loads what only pays over many, such as the graph."""
_TAIL_SHARE = 1 / 64
_REMOVED_SHARE = 1 / 4
_QUICK_GROWTH = 1 / 4
_DEFAULT_BITS = 4
"""Without `quantization`, codes this wide serve wherever the graph does not."""


class VectorLayer:
    """Safe across threads and processes. Its owner's schema includes `schema(name)`."""

    def __init__(self, db: Database, name: str) -> None:
        self.quantization = Quantization()
        self._db = db
        self._table = VectorTable(db, name)
        self._searcher: Searcher | None = None
        self._searches = 0
        self._caller = threading.local()

    @property
    def model(self) -> str | None:
        return self._table.state().model

    @property
    def dimension(self) -> int:
        """0 until the model's first vector is put."""
        return self._table.state().dimension

    def count(self) -> int:
        return self._table.state().size

    def expect(self, model: str) -> None:
        """While the layer has another model, this thread sees no vectors and puts none."""
        self._caller.model = model

    def use_model(self, model: str) -> bool:
        """Expect this model and drop another's vectors. Says whether the model changed."""
        self.expect(model)
        if self.model == model:
            return False
        with self._db.transaction():
            if self.model == model:
                return False
            self._clear()
            self._table.update(model=model)
        return True

    def put(self, keys: Iterable[int], vectors: Vectors) -> None:
        """Add or replace. Vectors of a new dimension are another model's, so they drop all the others."""
        from mnemo.storage.vectors.snapshot import pack

        packed = dict(zip(map(int, keys), pack(vectors), strict=True))
        with self._db.transaction():
            state = self._table.state()
            if not packed or self._foreign(state):
                return
            if state.dimension != vectors.shape[1]:
                self._clear()
                self._table.update(dimension=vectors.shape[1])
            self._table.insert(packed)

    def remove(self, keys: Iterable[int]) -> None:
        self._table.delete(keys)

    def take(self, keys: list[int]) -> dict[int, bytes]:
        """Remove vectors, and return them in the form that `put_back` wants."""
        with self._db.transaction():
            rows = self._table.rows(self._table.state(), keys)
            self._table.delete(keys)
        return {key: packed for _, key, packed in rows}

    def put_back(self, packed: Mapping[int, bytes]) -> None:
        """Add vectors that were taken under the present model and dimension, by any keys."""
        if packed:
            self._table.insert(packed)

    def get(self, keys: Iterable[int]) -> Vectors:
        """One row a key, all zeros where there is no vector. No columns while the layer is empty."""
        import numpy as np

        from mnemo.storage.vectors.snapshot import read

        state, wanted = self._table.state(), _array(keys)
        if not state.size or self._foreign(state):
            return np.zeros((len(wanted), 0), np.float32)
        distinct, positions = np.unique(wanted, return_inverse=True)
        block = read(self._table, state, distinct)
        vectors = np.zeros((len(distinct), state.dimension), np.float32)
        vectors[np.searchsorted(distinct, block.keys)] = block.vectors
        return vectors[positions]

    def nearest(self, vector: Vectors, k: int, within: Iterable[int] | None = None) -> "tuple[Keys, Vectors]":
        """The keys and exact cosines of the `k` nearest vectors, best first. `within` applies before `k`."""
        import numpy as np

        state = self._table.state()
        if k < 1 or not self._holds_any(state, len(vector)):
            return np.zeros(0, np.int64), np.zeros(0, np.float32)
        allowed = None if within is None else _array(within)
        searcher = self._searcher_for(state, 1)
        return searcher.nearest(state, np.asarray(vector, np.float32), min(k, state.size), allowed)

    def neighbours(self, vectors: Vectors, k: int) -> "Keys":
        import numpy as np

        state = self._table.state()
        if not self._holds_any(state, vectors.shape[1]):
            return np.zeros((len(vectors), 0), np.int64)
        return self._searcher_for(state, len(vectors)).neighbours(state, vectors, k)

    def compact(self, *, quick: bool = False) -> bool:
        """Take a new snapshot if one is due, and say whether it was. It may take long: hold no transaction.

        `quick` is for a write that someone waits on. It leaves a graph that would have to grow by more
        than a little to the next full compaction, and the codes serve until then.
        """
        state = self._table.state()
        if state.size < FOLD_FROM:
            if state.held:
                self._drop_snapshot()
            return False
        tail = self._table.count_after(state.covered) if state.held else state.size
        has_graph = self._table.has_file(state, "hnsw")
        with_graph = not self.quantization.enabled and state.size >= GRAPH_FROM and bool(find_spec("hnswlib"))
        if quick:
            with_graph = with_graph and has_graph and tail <= state.held * _QUICK_GROWTH
        due = (
            tail >= max(FOLD_FROM, state.size * _TAIL_SHARE)
            or state.held + tail - state.size > state.held * _REMOVED_SHARE
            or state.bits != self._bits
            or not (self._table.has_file(state, "keys") and self._table.has_file(state, "codes"))
            or has_graph != with_graph
        )
        if not (due and self._db.on_disk):
            return False
        from mnemo.storage.vectors import snapshot

        snapshot.save(self._table, state, self._bits, with_graph=with_graph)
        return True

    def scrub(self) -> None:
        """Leave no removed vector in any file beside the database. That may cost the graph, until `compact`."""
        with self._db.transaction():
            state = self._table.state()
            if state.held and state.held + self._table.count_after(state.covered) == state.size:
                # Nothing in it was removed. A new name voids any compaction that is under way.
                name = new_snapshot_name()
                self._table.update(snapshot=name)
                if self._db.on_disk:
                    self._table.rename_files(state.snapshot, name)
                self._table.sweep_files(lambda snapshot: snapshot != name)
                return
            self._drop_snapshot()
        self.compact(quick=True)

    @property
    def _bits(self) -> int:
        return self.quantization.bits if self.quantization.enabled else _DEFAULT_BITS

    def _holds_any(self, state: LayerState, dimension: int) -> bool:
        return bool(state.size) and dimension == state.dimension and not self._foreign(state)

    def _searcher_for(self, state: LayerState, searches: int) -> "Searcher":
        from mnemo.storage.vectors.searcher import Searcher, SearchPlan

        self._searches += searches
        plan = SearchPlan(self._bits, graph=not self.quantization.enabled, warm=self._searches > WARM_AFTER)
        searcher = self._searcher
        if not (searcher and searcher.serves(state, plan)):
            searcher = self._searcher = None  # Frees the old one's memory first.
            searcher = self._searcher = Searcher(self._table, state, plan)
        return searcher

    def _foreign(self, state: LayerState) -> bool:
        return state.model is not None and getattr(self._caller, "model", state.model) != state.model

    def _clear(self) -> None:
        self._table.clear()
        self._drop_snapshot()

    def _drop_snapshot(self) -> None:
        with self._db.transaction():
            self._table.update(**no_snapshot())
            self._table.sweep_files(lambda _snapshot: True)
        self._searcher = None


def _array(keys: Iterable[int]) -> "Keys":
    import numpy as np

    return np.asarray(keys, np.int64) if isinstance(keys, np.ndarray) else np.fromiter(keys, np.int64)
