"""Keyword postings, packed as arrays so that a long cue is scored without a loop over rows.

A row holds the entries of one batch whose terms fall in one bucket. Entries of removed chunks stay until
`merge`; a chunk's key is never used twice, so readers just leave them out.
"""

from collections.abc import Iterable

import numpy as np

from mnemo.storage.code.rows import ENTRY, Entries
from mnemo.storage.sqlite.database import Database

_ENTRY = np.dtype(ENTRY)
_TERM_SHIFT = 21
_BUCKETS = 1 << (32 - _TERM_SHIFT)
_IN_BUCKET = "id BETWEEN ?1 << 32 AND (?1 + 1 << 32) - 1"


class Postings:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, entries: Entries, first_chunk: int) -> None:
        entries = entries.copy()
        entries["chunk"] += first_chunk
        buckets, starts = np.unique(entries["term"] >> _TERM_SHIFT, return_index=True)
        bounds = [*(starts * entries.itemsize).tolist(), entries.nbytes]
        packed = entries.tobytes()
        self._insert(
            (bucket << 32 | first_chunk, packed[bounds[number] : bounds[number + 1]])
            for number, bucket in enumerate(buckets.tolist())
        )

    def of(self, terms: Iterable[int]) -> list[Entries]:
        """Each term's entries, in ascending order of chunk."""
        found = []
        for term in terms:
            entries = self._bucket(term >> _TERM_SHIFT)
            found.append(entries.take(np.flatnonzero(entries["term"] == term)))
        return found

    def merge(self, live: Iterable[range]) -> None:
        """Rewrite each bucket as one row that holds only these chunks."""
        spans = list(live)
        is_live = np.zeros(max((span.stop for span in spans), default=0) + 1, bool)
        for span in spans:
            is_live[span.start : span.stop] = True
        with self._db.transaction() as connection:
            for bucket in range(_BUCKETS):
                entries = self._bucket(bucket)
                kept = entries.take(np.flatnonzero(is_live.take(entries["chunk"], mode="clip")))
                connection.execute(f"DELETE FROM postings WHERE {_IN_BUCKET}", [bucket])
                self._insert([(bucket << 32, kept.tobytes())] if len(kept) else [])

    def _insert(self, rows: Iterable[tuple[int, bytes]]) -> None:
        self._db.many("INSERT INTO postings VALUES (?, ?)", rows)

    def _bucket(self, bucket: int) -> Entries:
        rows = self._db.query(f"SELECT entries FROM postings WHERE {_IN_BUCKET}", [bucket])
        # A page of zeros passes its checksum, and SQLite takes one for the end of a long value.
        if any(packed.endswith(bytes(_ENTRY.itemsize)) for (packed,) in rows):
            raise self._db.damaged()
        return np.frombuffer(b"".join(packed for (packed,) in rows), _ENTRY)
