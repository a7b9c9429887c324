"""Quantized copies of a layer's vectors, scanned to propose candidates.

2 to 4 bits are TurboQuant (Zandieh et al., 2025), by turbovec. 1 bit is each component's sign.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnemo.embedding.protocol import Vectors
from mnemo.selection import top
from mnemo.storage.backend import Keys
from mnemo.storage.vectors.packing import Block

Mask = NDArray[np.bool_]

_CANDIDATES = {1: (6, 140), 2: (2, 60), 3: (1.5, 30), 4: (1.2, 20)}
"""By bits: candidates to rescore for each result wanted, and how many more."""
_WORD = 64
_SHORTLIST = 10
_BYTE_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32)


class Codes:
    """Never changed once saved, so threads may share it."""

    def __init__(self, bits: int, keys: Keys, codes: Any) -> None:
        self.bits = bits
        self.keys = keys
        """Ascending."""
        self.loners: Keys = keys[:0]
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
            np.save(file, self.loners)

    @classmethod
    def load(cls, bits: int, keys_path: Path, path: Path) -> "Codes":
        with keys_path.open("rb") as file:
            keys, loners = np.load(file), np.load(file)
        if bits == 1:
            codes = cls(bits, keys, _Signs([np.fromfile(path, np.uint64).reshape(-1, len(keys))]))
        else:
            codes = cls(bits, keys, _turbo().load(str(path)))
        codes.loners = loners
        return codes

    def mask(self, within: Keys) -> Mask:
        slots = np.searchsorted(self.keys, within).clip(max=len(self.keys) - 1)
        mask = np.zeros(len(self.keys), np.bool_)
        mask[slots[self.keys[slots] == within]] = True
        return mask

    def propose(self, vector: Vectors, k: int, mask: Mask | None) -> Keys:
        """More than `k` keys, among which the `k` nearest very likely are."""
        factor, extra = _CANDIDATES[self.bits]
        wanted = min(int(k * factor) + extra, len(self.keys))
        query = _padded(vector[None])
        _, slots = self._codes.search(query, wanted, mask=mask)
        return np.asarray(self.keys[slots[0]])


class _Signs:
    """One bit a component, with the methods of a turbovec index."""

    def __init__(self, parts: list[NDArray[np.uint64]]) -> None:
        self._parts = parts

    def add(self, vectors: Vectors) -> None:
        self._parts.append(_signs(vectors).T)

    def to_bytes(self) -> bytes:
        return self._words().tobytes()

    def search(self, queries: Vectors, k: int, mask: Mask | None) -> tuple[None, list[Keys]]:
        """Shortlists by Hamming distance, then scores those signs against the query's full components."""
        words = self._words()
        agreement = np.zeros(words.shape[1], np.int32)
        for column, word in zip(words, _signs(queries)[0], strict=True):
            agreement -= np.bitwise_count(column ^ word)
        slots = np.arange(len(agreement)) if mask is None else np.flatnonzero(mask)
        slots = slots[top(agreement[slots], _SHORTLIST * k)]
        by_byte = queries.reshape(-1, 8) @ _BYTE_BITS.T
        packed = np.ascontiguousarray(words[:, slots].T).view(np.uint8)
        scores = by_byte.take(packed + 256 * np.arange(len(by_byte))).sum(axis=1)
        return None, [slots[top(scores, k)]]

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
