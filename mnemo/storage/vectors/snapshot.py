"""A snapshot of a layer's rows: quantized codes and a graph, which propose the keys that a search scores.

Nothing is locked while one is built or loaded. Rows hold unit vectors in 16-bit fixed point, which keeps a
cosine to about 0.00001.
"""

import errno
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnemo.embedding.protocol import Vectors
from mnemo.formulas import top
from mnemo.storage.backend import Keys
from mnemo.storage.vectors.table import LayerState, Row, VectorTable, no_snapshot

_ONE = 32767
_COMPONENT = np.dtype("<i2")

Mask = NDArray[np.bool_]

_CANDIDATES = {1: (6, 140), 2: (2, 60), 3: (1.5, 30), 4: (1.2, 20)}
"""By bits: candidates to rescore for each result wanted, and how many more."""
_WORD = 64
_SHORTLIST = 10
_BYTE_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32)

_LINKS = 16
_BUILD_BEAM = 200
_NARROWEST_BEAM, _WIDEST_BEAM = 96, 400
"""Between these, half the root of the size keeps recall@10 above 0.99."""
_NEIGHBOURS_BEAM = 24
_LEAST_SPREAD = 0.01

_SAMPLE = 2048
_BLOCK = 4096
_MOST_OUTLIERS = 2048
_OUTLIER_SHARE = 1 / 20
_COMPANY = 3
_GRAPH_SLACK = 1.25
"""A graph is built afresh once it would hold this many nodes for each live vector."""


class Block(NamedTuple):
    serials: Keys
    keys: Keys
    vectors: Vectors


def pack(vectors: Vectors) -> list[bytes]:
    fixed = np.rint(np.nan_to_num(vectors).clip(-1, 1) * _ONE).astype(_COMPONENT)
    return [row.tobytes() for row in fixed]


def unpack(state: LayerState, rows: Sequence[Row]) -> Block:
    serials, keys, packed = zip(*rows, strict=True) if rows else ((), (), ())
    fixed = np.frombuffer(b"".join(packed), _COMPONENT).reshape(len(rows), state.dimension)
    vectors = fixed.astype(np.float32)
    vectors *= np.float32(1 / _ONE)
    return Block(np.array(serials, np.int64), np.array(keys, np.int64), vectors)


def read(table: VectorTable, state: LayerState, keys: Keys) -> Block:
    """The rows of those of `keys` that exist, in no order."""
    return unpack(state, table.rows(state, keys.tolist()))


class Codes:
    """Quantized vectors. 2 to 4 bits are TurboQuant (Zandieh et al., 2025); 1 bit is each component's sign.

    Never changed once saved, so threads may share it.
    """

    def __init__(self, bits: int, keys: Keys, codes: Any) -> None:
        self.bits = bits
        self.keys = keys
        """Ascending."""
        self.outliers: Keys = keys[:0]
        """The keys that a graph, or 1-bit codes, may fail to find. They are only saved here."""
        self._codes = codes

    @classmethod
    def build(cls, bits: int, sample: Vectors, blocks: Iterable[Block]) -> "Codes":
        """`blocks` come in ascending order of key, and `sample` is a uniform draw from them."""
        # What all vectors share adds the same to every score, so no bits are spent on it.
        mean = sample.mean(axis=0)
        codes = _Signs([]) if bits == 1 else _turbo()(_padded(sample).shape[1], bits)
        keys = []
        for block in blocks:
            keys.append(block.keys)
            codes.add(_padded(block.vectors - mean))
        return cls(bits, np.concatenate(keys), codes)

    def save(self, path: Path) -> None:
        path.write_bytes(self._codes.to_bytes())

    def save_keys(self, path: Path) -> None:
        with path.open("wb") as file:
            np.save(file, self.keys)
            np.save(file, self.outliers)

    @classmethod
    def load(cls, bits: int, keys_path: Path, path: Path) -> "Codes":
        with keys_path.open("rb") as file:
            keys, outliers = np.load(file), np.load(file)
        if bits == 1:
            codes = cls(bits, keys, _Signs([np.fromfile(path, np.uint64).reshape(-1, len(keys))]))
        else:
            codes = cls(bits, keys, _turbo().load(str(path)))
        codes.outliers = outliers
        return codes

    def mask(self, within: Keys) -> Mask:
        slots = np.searchsorted(self.keys, within).clip(max=len(self.keys) - 1)
        mask = np.zeros(len(self.keys), np.bool_)
        mask[slots[self.keys[slots] == within]] = True
        return mask

    def propose(self, vectors: Vectors, k: int, mask: Mask | None = None) -> Keys:
        """For each vector a row of more than `k` keys, among which the `k` nearest very likely are."""
        factor, extra = _CANDIDATES[self.bits]
        wanted = min(int(k * factor) + extra, len(self.keys))
        _, slots = self._codes.search(_padded(vectors), wanted, mask=mask)
        return np.asarray(self.keys[np.asarray(slots)])


class _Signs:
    """One bit a component, with the methods of a turbovec index."""

    def __init__(self, parts: list[NDArray[np.uint64]]) -> None:
        self._parts = parts

    def add(self, vectors: Vectors) -> None:
        self._parts.append(_signs(vectors).T)

    def to_bytes(self) -> bytes:
        return self._words().tobytes()

    def search(self, queries: Vectors, k: int, mask: Mask | None) -> tuple[None, list[Keys]]:
        return None, [self._search(query[None], k, mask) for query in queries]

    def _search(self, query: Vectors, k: int, mask: Mask | None) -> Keys:
        """Shortlists by Hamming distance, then scores those signs against the query's full components."""
        words = self._words()
        agreement = np.zeros(words.shape[1], np.int32)
        for column, word in zip(words, _signs(query)[0], strict=True):
            agreement -= np.bitwise_count(column ^ word)
        slots = np.arange(len(agreement)) if mask is None else np.flatnonzero(mask)
        slots = slots[top(agreement[slots], _SHORTLIST * k)]
        by_byte = query.reshape(-1, 8) @ _BYTE_BITS.T
        packed = np.ascontiguousarray(words[:, slots].T).view(np.uint8)
        scores = by_byte.take(packed + 256 * np.arange(len(by_byte))).sum(axis=1)
        return np.asarray(slots[top(scores, k)])

    def _words(self) -> NDArray[np.uint64]:
        """One row for each 64 components, so that every pass of a search reads contiguous memory."""
        if len(self._parts) > 1 or not self._parts[0].flags.c_contiguous:
            self._parts = [np.ascontiguousarray(np.concatenate(self._parts, axis=1))]
        return self._parts[0]


def _signs(vectors: Vectors) -> NDArray[np.uint64]:
    return np.packbits(vectors > 0, axis=1).view(np.uint64)


def _turbo() -> Any:
    from turbovec import TurboQuantIndex

    return TurboQuantIndex


def _padded(vectors: Vectors) -> Vectors:
    missing = -vectors.shape[1] % _WORD
    return np.pad(vectors, ((0, 0), (0, missing))) if missing else np.ascontiguousarray(vectors)


class Graph:
    """An HNSW graph (Malkov and Yashunin, 2018), by hnswlib.

    Nothing is ever deleted from it: a search checks what it proposes against the rows.
    """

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

    def neighbours(self, vectors: Vectors, k: int) -> "Keys | None":
        """A row for each vector. A walk finds those of a stored text with a far narrower beam than a cue needs."""
        with suppress(RuntimeError):
            labels, _ = self._index.knn_query(vectors, min(max(k, _NEIGHBOURS_BEAM), len(self)))
            return np.asarray(labels[:, :k].view(np.int64))
        return None


def load_codes(table: VectorTable, state: LayerState) -> Codes | None:
    # A newer snapshot may take the file away, and another turbovec may not read its format.
    with suppress(OSError, ValueError):
        keys, codes = table.verified_file(state, "keys"), table.verified_file(state, "codes")
        if keys and codes:
            return Codes.load(state.bits, keys, codes)
    return None


def load_graph(table: VectorTable, state: LayerState) -> Graph | None:
    with suppress(ImportError, RuntimeError):
        if path := table.verified_file(state, "hnsw"):
            return Graph(state.dimension, path)
    return None


def build_codes(table: VectorTable, state: LayerState, bits: int) -> Codes | None:
    """None when there is no row."""
    keys = np.sort(np.array(table.keys(), np.int64))
    sample = _sample(table, state, keys, _SAMPLE)
    if not len(sample):
        return None
    blocks = (read(table, state, keys[start : start + _BLOCK]) for start in range(0, len(keys), _BLOCK))
    codes = Codes.build(bits, sample, (_by_key(block) for block in blocks if len(block.keys)))
    return codes if len(codes.keys) else None


def save(table: VectorTable, state: LayerState, bits: int, *, with_graph: bool) -> None:
    """Make the rows up to `state.last` the layer's snapshot, unless another has come since `state`."""
    fields = no_snapshot()
    name = str(fields["snapshot"])
    try:
        if codes := build_codes(table, state, bits):
            fields.update(covered=state.last, held=len(codes.keys), bits=bits)
            if with_graph or bits == 1:
                codes.outliers = _outliers(table, state, codes.keys)
            if with_graph:
                graph = _grown_graph(table, state)
                fields["held"] = max(len(codes.keys), len(graph))
                fields["hnsw_crc"] = table.write_file(name, "hnsw", graph.save)
            fields["keys_crc"] = table.write_file(name, "keys", codes.save_keys)
            fields["codes_crc"] = table.write_file(name, "codes", codes.save)
        with table.db.transaction():
            if table.state().snapshot == state.snapshot:
                table.update(**fields)
                table.sweep_files(lambda snapshot: snapshot != name)
    except OSError:
        pass  # A full disk, or a rival's sweep. The rows are whole, and the next compaction tries again.
    finally:
        if table.state().snapshot != name:
            table.sweep_files(lambda snapshot: snapshot == name)


def _grown_graph(table: VectorTable, state: LayerState) -> Graph:
    graph, after = load_graph(table, state), state.covered
    if graph is None or len(graph) + table.count_after(after) > state.size * _GRAPH_SLACK:
        graph, after = Graph(state.dimension), 0
    graph.reserve(table.count_after(after))
    for page in table.pages(state, after):
        graph.add(unpack(state, page))
    return graph


def _outliers(table: VectorTable, state: LayerState, keys: Keys) -> Keys:
    """The keys of the vectors that have the least company in a sample of the layer.

    A graph is walked from neighbour to nearer neighbour, and no such walk leads to the one fact that
    is unlike thousands of similar ones. Signs cannot say how far it stands out. So these are scanned too.
    """
    sample = _sample(table, state, keys, _SAMPLE // 4)
    owners, remoteness = [keys[:0]], [np.zeros(0, np.float32)]
    for page in table.pages(state, 0) if len(sample) >= _COMPANY else ():
        block = unpack(state, page)
        owners.append(block.keys)
        remoteness.append(-np.partition(block.vectors @ sample.T, -_COMPANY)[:, -_COMPANY])
    count = min(_MOST_OUTLIERS, math.ceil(len(keys) * _OUTLIER_SHARE))
    return np.concatenate(owners)[top(np.concatenate(remoteness), count)]


def _sample(table: VectorTable, state: LayerState, keys: Keys, count: int) -> Vectors:
    drawn = np.random.default_rng(0).choice(keys, min(count, len(keys)), replace=False)
    return read(table, state, drawn).vectors


def _by_key(block: Block) -> Block:
    order = np.argsort(block.keys)
    return Block(block.serials[order], block.keys[order], block.vectors[order])
