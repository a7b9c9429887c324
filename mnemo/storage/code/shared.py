"""Vectors by model and text, so that a second checkout, or a branch seen before, embeds nothing."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from mnemo.embedding.protocol import Vectors
from mnemo.storage.sqlite.connection import EACH, listed
from mnemo.storage.sqlite.database import Database

MAX_VECTORS = 250_000
"""Past this the oldest go. Each checkout keeps its own copies, so no search loses them."""

_SCHEMA = "CREATE TABLE vectors (key INTEGER NOT NULL UNIQUE, vector BLOB NOT NULL)"


class SharedVectors:
    def __init__(self, path: Path) -> None:
        self.db = Database(path, _SCHEMA, 1)

    def get(self, model: str, texts: Sequence[str]) -> dict[str, Vectors]:
        """The vectors of those texts that have one."""
        import numpy as np

        by_key = {_key(model, text): text for text in texts}
        rows = self.db.query(f"SELECT key, vector FROM vectors WHERE key IN {EACH}", [listed(by_key)])
        return {by_key[key]: np.frombuffer(packed, "<f2").astype(np.float32) for key, packed in rows}

    def put(self, model: str, texts: Sequence[str], vectors: Vectors) -> None:
        packed = [row.tobytes() for row in vectors.astype("<f2")]
        with self.db.transaction() as connection:
            connection.executemany(
                "REPLACE INTO vectors VALUES (?, ?)",
                ((_key(model, text), row) for text, row in zip(texts, packed, strict=True)),
            )
            connection.execute(
                "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?", [MAX_VECTORS]
            )


def _key(model: str, text: str) -> int:
    digest = hashlib.blake2b(f"{model}\0{text}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
