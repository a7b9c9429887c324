"""An HNSW graph over a layer's vectors (Malkov and Yashunin, 2018), by hnswlib."""

import errno
import math
from pathlib import Path

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.storage.backend import Keys
from mnemo.storage.vectors.packing import Block

_LINKS = 16
_BUILD_BEAM = 200
_NARROWEST_BEAM, _WIDEST_BEAM = 96, 400
"""Between these, half the root of the size keeps recall@10 above 0.99."""
_LEAST_SPREAD = 0.01


class Graph:
    """Nothing is ever deleted from it: a search checks what it proposes against the rows."""

    def __init__(self, dimension: int, path: Path | None = None) -> None:
        """hnswlib trusts a file blindly, so check it first."""
        import hnswlib

        self._index = hnswlib.Index("ip", dimension)
        if path:
            self._index.load_index(str(path))
        else:
            self._index.init_index(1, M=_LINKS, ef_construction=_BUILD_BEAM)

    def __len__(self) -> int:
        return int(self._index.element_count)

    def reserve(self, more: int) -> None:
        if len(self) + more > self._index.max_elements:
            self._index.resize_index(len(self) + more)

    def add(self, block: Block) -> None:
        """A key that is there already gets the new vector."""
        self.reserve(len(block.keys))
        self._index.add_items(block.vectors, block.keys.view(np.uint64))

    def save(self, path: Path) -> None:
        self._index.save_index(str(path))
        if path.stat().st_size != self._index.index_file_size():  # hnswlib ignores write errors.
            raise OSError(errno.ENOSPC, "The graph was not written whole", str(path))

    def propose(self, vector: Vectors, k: int) -> "Keys | None":
        """None where the graph is not to be trusted: too few nodes are reachable, or the search is trapped.

        Hundreds of copies of one text, such as a turn that says "ok", fill the beam and hide what is nearer.
        """
        beam = min(max(k, _NARROWEST_BEAM, min(_WIDEST_BEAM, math.isqrt(len(self)) // 2)), len(self))
        try:
            labels, distances = self._index.knn_query(vector, beam, num_threads=1)
        except RuntimeError:
            return None
        if distances[0, -1] - distances[0, beam // 4] < _LEAST_SPREAD:
            return None
        return np.asarray(labels[0, :k].view(np.int64))
