"""Unit vectors as rows hold them: 16-bit fixed point, which keeps a cosine to about 0.00001."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.storage.backend import Keys
from mnemo.storage.vectors.table import Row, State, VectorTable

_ONE = 32767
_COMPONENT = np.dtype("<i2")


class Block(NamedTuple):
    serials: Keys
    keys: Keys
    vectors: Vectors


def pack(vectors: Vectors) -> list[bytes]:
    fixed = np.rint(np.nan_to_num(vectors).clip(-1, 1) * _ONE).astype(_COMPONENT)
    return [row.tobytes() for row in fixed]


def unpack(state: State, rows: Sequence[Row]) -> Block:
    serials, keys, packed = zip(*rows, strict=True) if rows else ((), (), ())
    fixed = np.frombuffer(b"".join(packed), _COMPONENT).reshape(len(rows), state.dimension)
    vectors = fixed.astype(np.float32)
    vectors *= np.float32(1 / _ONE)
    return Block(np.array(serials, np.int64), np.array(keys, np.int64), vectors)


def read(table: VectorTable, state: State, keys: Keys) -> Block:
    """The rows of those of `keys` that exist, in no order."""
    return unpack(state, table.rows(state, keys.tolist()))
