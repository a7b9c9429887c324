"""One checkout's index: its files, chunks, symbols, keywords and vectors. All of it is derived.

numpy is imported only by the methods that take or return arrays.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from mnemo.embedding.protocol import Vectors
from mnemo.storage.code.rows import ENTRY, Batch, Chunk, Counts, Entries, IndexedFile, ParsedFile, Symbol
from mnemo.storage.sqlite.connection import EACH, Connection, listed
from mnemo.storage.sqlite.database import Database
from mnemo.storage.vectors.layer import VectorLayer, schema

T = TypeVar("T")

MAX_BATCHES = 48
_VERSION = 5
_SCHEMA = f"""
CREATE TABLE state (
    revision INTEGER NOT NULL, next_chunk INTEGER NOT NULL, batches INTEGER NOT NULL,
    removed INTEGER NOT NULL, settings TEXT NOT NULL, question TEXT, answer TEXT
);
INSERT INTO state VALUES (0, 1, 0, 0, '', NULL, NULL);
CREATE TABLE folders (path TEXT PRIMARY KEY, stamp INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE files (
    path TEXT NOT NULL UNIQUE, skipped TEXT, has_secrets INTEGER NOT NULL, first INTEGER NOT NULL,
    lengths BLOB NOT NULL, stamp INTEGER NOT NULL, digest BLOB NOT NULL,
    title TEXT NOT NULL
);
CREATE INDEX files_by_digest ON files (digest);
CREATE TABLE chunks (
    key INTEGER PRIMARY KEY, start INTEGER NOT NULL, end INTEGER NOT NULL, symbol TEXT,
    gist TEXT NOT NULL, file INTEGER NOT NULL
);
CREATE TABLE pending (key INTEGER PRIMARY KEY);
CREATE TABLE symbols (
    name TEXT NOT NULL COLLATE NOCASE, symbol TEXT NOT NULL, kind TEXT NOT NULL,
    start INTEGER NOT NULL, end INTEGER NOT NULL, chunk INTEGER NOT NULL
);
CREATE INDEX symbols_by_name ON symbols (name);
CREATE INDEX symbols_by_chunk ON symbols (chunk);
CREATE TABLE postings (id INTEGER PRIMARY KEY, entries BLOB NOT NULL);
{schema("code")};
{schema("file")}
"""
_SYMBOL = "name, symbols.symbol, kind, symbols.start, symbols.end, chunk, path"

_TERM_SHIFT = 21
_BUCKETS = 1 << (32 - _TERM_SHIFT)
_KEPT_CHUNKS = 12_000
"""A process keeps about so many chunks' postings, which take some 10 MB."""
_IN_BUCKET = "id BETWEEN ?1 << 32 AND (?1 + 1 << 32) - 1"

MAX_SHARED = 250_000
"""Past this the oldest go. Each checkout keeps its own copies, so no search loses them."""

_ALL_PENDING = "INSERT OR IGNORE INTO pending SELECT key FROM chunks WHERE gist != ''"
_SHARED_SCHEMA = "CREATE TABLE vectors (key INTEGER NOT NULL UNIQUE, vector BLOB NOT NULL)"


class CodeIndex:
    """Safe across threads and processes. A file and all that derives from it change in one transaction."""

    def __init__(self, path: Path, shared: "SharedVectors") -> None:
        self.db = Database(path, _SCHEMA, _VERSION)
        self.layer = VectorLayer(self.db, "code")
        self.file_layer = VectorLayer(self.db, "file")
        """The mean of each file's vectors, by the key of its first chunk."""
        self.postings = CodePostings(self.db)
        self.shared = shared
        self.next_sweep = 0.0
        """When this process should next compare the index with the disk, on the monotonic clock."""
        self._derived: dict[Callable[[CodeIndex], Any], tuple[object, Any]] = {}

    def derived(self, make: "Callable[[CodeIndex], T]") -> T:
        """`make(self)`, worked out again only once files or folders have changed."""
        revision = self.db.value("SELECT revision FROM state"), self.db.generation
        known = self._derived.get(make)
        if known is None or known[0] != revision:
            known = self._derived[make] = revision, make(self)
        return known[1]

    def kept(self, question: str, make: Callable[[], Any]) -> Any:
        """As `derived`, for one JSON value that outlives the process."""
        asked = f"{self.db.value('SELECT revision FROM state')} {question}"
        with suppress(TypeError, ValueError):
            return json.loads(self.db.value("SELECT answer FROM state WHERE question = ?", [asked]))
        answer = make()
        self.db.many("UPDATE state SET question = ?, answer = ?", [(asked, json.dumps(answer))])
        return answer

    def files(self) -> dict[str, IndexedFile]:
        """By path, in ascending order of their chunks' keys."""
        return self.derived(CodeIndex._read_files)

    def folders(self) -> dict[str, int]:
        """The stamp of every folder that is learned whole."""
        return self.derived(CodeIndex._read_folders)

    def counts(self) -> Counts:
        files, chunks, pending = self.db.query(
            "SELECT count(*), total(length(lengths)) / 4, (SELECT count(*) FROM pending) FROM files "
            "WHERE skipped IS NULL"
        )[0]
        return Counts(files, int(chunks), pending)

    def chunks(self, keys: Sequence[int]) -> dict[int, Chunk]:
        sql = f"SELECT key, start, end, symbol, gist FROM chunks WHERE key IN {EACH}"
        return {key: Chunk(*row) for key, *row in self.db.query(sql, [listed(keys)])}

    def postings_of(self, terms: Iterable[int]) -> list[Entries]:
        """Each term's entries, in ascending order of chunk."""
        read, found = self.derived(CodeIndex._read_buckets), []
        for term in terms:
            entries, held = read(term >> _TERM_SHIFT)
            found.append(entries[held == term])
        return found

    def defining(self, names: Iterable[str]) -> list[tuple[str, Symbol]]:
        """Each definition with one of these unqualified names, in any letter case, and its file."""
        sql = (
            f"SELECT {_SYMBOL} FROM symbols CROSS JOIN chunks ON key = chunk "
            f"CROSS JOIN files ON files.rowid = file WHERE name IN {EACH}"
        )
        return [(path, Symbol(*row)) for *row, path in self.db.query(sql, [listed(names)])]

    def longest_definitions(self, paths: Sequence[str], limit: int) -> list[tuple[str, Symbol]]:
        """The longest types, functions and sections of these files."""
        sql = (
            f"SELECT {_SYMBOL} FROM files CROSS JOIN symbols "
            "ON chunk >= first AND chunk < first + length(lengths) / 4 "
            f"WHERE path IN {EACH} AND kind != 'value' ORDER BY start - end, path, start LIMIT ?"
        )
        return [(path, Symbol(*row)) for *row, path in self.db.query(sql, [listed(paths), limit])]

    def use_settings(self, settings: str) -> None:
        """Have every file read again if it was chunked under other settings. It stays searchable."""
        if self.db.value("SELECT settings FROM state") != settings:
            with self.db.transaction() as connection:
                connection.execute("UPDATE files SET stamp = 0, digest = x''")
                connection.execute("UPDATE folders SET stamp = 0")
                connection.execute("UPDATE state SET settings = ?, revision = revision + 1", [settings])

    def add(self, batch: Batch) -> None:
        """Put these files in the place of their earlier versions."""
        with self.db.transaction() as connection:
            first = key = self.db.value("SELECT next_chunk FROM state")
            for file in batch.files:
                if file.unchanged:
                    connection.execute(
                        "UPDATE files SET stamp = ? WHERE path = ? AND digest = ?",
                        [file.stamp, file.path, file.digest],
                    )
                else:
                    self._replace(connection, file, key)
                    key += len(file.chunks)
            if key > first:
                self.postings.add(batch.entries, first)
            connection.execute(
                "UPDATE state SET revision = revision + 1, next_chunk = ?, batches = batches + ?",
                [key, key > first],
            )

    def finish_update(self, gone: Iterable[str], folders: Mapping[str, int | None]) -> None:
        """End an update: remove files, and record folders' stamps, or forget a folder given None."""
        with self.db.transaction() as connection:
            for path in gone:
                self._remove(connection, path)
            for path, stamp in folders.items():
                connection.execute("DELETE FROM folders WHERE path = ?", [path])
                connection.execute("INSERT INTO folders SELECT ?1, ?2 WHERE ?2 NOT NULL", [path, stamp])
            connection.execute("UPDATE state SET revision = revision + 1")
            batches, removed = self.db.query("SELECT batches, removed FROM state")[0]
            if batches > MAX_BATCHES or removed > max(1000, self.counts().chunks):
                self.postings.merge(range(it.first, it.first + it.size) for it in self._read_files().values())
                connection.execute("UPDATE state SET batches = 1, removed = 0")

    def use_model(self, model: str) -> None:
        """Make every vector of another model pending."""
        with nullcontext() if self.layer.model == model else self.db.transaction():
            self.file_layer.use_model(model)
            if self.layer.use_model(model):
                self.db.many(_ALL_PENDING, [()])

    def pending(self, limit: int) -> list[tuple[int, str]]:
        """The key and the text to embed of chunks that have no vector, newest first."""
        return self.db.query(
            "SELECT key, title || ' ' || gist FROM pending CROSS JOIN chunks USING (key) "
            "CROSS JOIN files ON files.rowid = file ORDER BY pending.key DESC LIMIT ?",
            [limit],
        )

    def count_pending(self) -> int:
        return int(self.db.value("SELECT count(*) FROM pending"))

    def set_vectors(self, model: str, pending: Sequence[tuple[int, str]], vectors: Vectors) -> None:
        """Keep the vectors of those chunks that are still pending, unless the model has changed meanwhile."""
        rows = {key: row for row, (key, _) in enumerate(pending)}
        with self.db.transaction() as connection:
            asked = [listed(rows)]
            keys = [
                key for (key,) in connection.execute(f"SELECT key FROM pending WHERE key IN {EACH}", asked)
            ]
            if keys and self.layer.model == model:
                if self.layer.dimension not in (0, vectors.shape[1]):  # Another model, under the same name.
                    connection.execute(_ALL_PENDING)
                connection.execute(f"DELETE FROM pending WHERE key IN {EACH}", asked)
                self.layer.put(keys, vectors[[rows[key] for key in keys]])
                self._average_files(keys)

    def _average_files(self, keys: Sequence[int]) -> None:
        """Give a vector to each of these chunks' files that has all of its own. Long chunks count more."""
        import numpy as np

        complete = self.db.query(
            f"SELECT first, lengths FROM files WHERE rowid IN (SELECT file FROM chunks WHERE key IN {EACH}) "
            "AND NOT EXISTS (SELECT 1 FROM pending WHERE key >= first AND key < first + length(lengths) / 4)",
            [listed(keys)],
        )
        means = [
            np.sqrt(np.frombuffer(lengths, "<u4") + 1)
            @ self.layer.get(range(first, first + len(lengths) // 4))
            for first, lengths in complete
        ]
        if means:
            units = means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-9)
            self.file_layer.put([first for first, _ in complete], units.astype(np.float32))

    def _replace(self, connection: Connection, file: ParsedFile, first: int) -> None:
        # A renamed file keeps its title until it is edited, and with it its vectors.
        title = self.db.value("SELECT title FROM files WHERE digest = ?", [file.digest]) or _title(file.path)
        self._remove(connection, file.path)
        facts = file.path, file.skipped, file.has_secrets, first, file.lengths
        sql = "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        connection.execute(sql, [*facts, file.stamp, file.digest, title])
        number = connection.last_insert_rowid()
        chunks = list(enumerate(file.chunks, first))
        connection.executemany(
            "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)",
            [(key, it.start, it.end, it.symbol, it.summary, number) for key, it in chunks],
        )
        connection.executemany("INSERT INTO pending VALUES (?)", [(key,) for key, it in chunks if it.summary])
        connection.executemany(
            "INSERT INTO symbols VALUES (?, ?, ?, ?, ?, ?)",
            [(*symbol[:-1], first + symbol.chunk) for symbol in file.symbols],
        )

    def _remove(self, connection: Connection, path: str) -> None:
        for first, size in self.db.query(
            "SELECT first, length(lengths) / 4 FROM files WHERE path = ?", [path]
        ):
            connection.execute("DELETE FROM files WHERE path = ?", [path])
            for table, key in (("chunks", "key"), ("pending", "key"), ("symbols", "chunk")):
                connection.execute(
                    f"DELETE FROM {table} WHERE {key} >= ? AND {key} < ?", [first, first + size]
                )
            connection.execute("UPDATE state SET removed = removed + ?", [size])
            self.layer.remove(range(first, first + size))
            self.file_layer.remove([first] if size else [])

    def _read_buckets(self) -> Callable[[int], tuple[Entries, Any]]:
        """A reader of each bucket with its terms side by side. It keeps a smaller share of a larger index."""

        @lru_cache(_BUCKETS * _KEPT_CHUNKS // max(self.counts().chunks, _KEPT_CHUNKS))
        def read(number: int) -> tuple[Entries, Any]:
            return (entries := self.postings.bucket(number)), entries["term"].copy()

        return read

    def _read_files(self) -> dict[str, IndexedFile]:
        columns = "path, skipped, has_secrets, first, lengths, stamp, digest"
        rows = self.db.query(f"SELECT {columns} FROM files ORDER BY first")
        return {row[0]: IndexedFile._make(row) for row in rows}

    def _read_folders(self) -> dict[str, int]:
        return dict(self.db.query("SELECT CAST(path AS TEXT), stamp FROM folders"))


def _title(path: str) -> str:
    """What a file is called in its chunks' summaries: its folder and its name."""
    return " ".join(os.path.splitext(path)[0].split("/")[-2:])


class CodePostings:
    """Keyword postings, packed as arrays so that a long cue is scored without a loop over rows.

    A row holds the entries of one batch whose terms fall in one bucket. Entries of removed chunks stay until
    `merge`; a chunk's key is never used twice, so readers just leave them out.
    """

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, entries: Entries, first_chunk: int) -> None:
        import numpy as np

        entries = entries.copy()
        entries["chunk"] += first_chunk
        buckets, starts = np.unique(entries["term"] >> _TERM_SHIFT, return_index=True)
        bounds = [*(starts * entries.itemsize).tolist(), entries.nbytes]
        packed = entries.tobytes()
        self._insert(
            (bucket << 32 | first_chunk, packed[bounds[number] : bounds[number + 1]])
            for number, bucket in enumerate(buckets.tolist())
        )

    def merge(self, live: Iterable[range]) -> None:
        """Rewrite each bucket as one row that holds only these chunks."""
        import numpy as np

        spans = list(live)
        is_live = np.zeros(max((span.stop for span in spans), default=0) + 1, bool)
        for span in spans:
            is_live[span.start : span.stop] = True
        with self._db.transaction() as connection:
            for bucket in range(_BUCKETS):
                entries = self.bucket(bucket)
                kept = entries.take(np.flatnonzero(is_live.take(entries["chunk"], mode="clip")))
                connection.execute(f"DELETE FROM postings WHERE {_IN_BUCKET}", [bucket])
                self._insert([(bucket << 32, kept.tobytes())] if len(kept) else [])

    def _insert(self, rows: Iterable[tuple[int, bytes]]) -> None:
        self._db.many("INSERT INTO postings VALUES (?, ?)", rows)

    def bucket(self, bucket: int) -> Entries:
        import numpy as np

        rows = self._db.query(f"SELECT entries FROM postings WHERE {_IN_BUCKET}", [bucket])
        # A page of zeros passes its checksum, and SQLite takes one for the end of a long value.
        zeros = bytes(np.dtype(ENTRY).itemsize)
        if any(packed.endswith(zeros) for (packed,) in rows):
            raise self._db.damaged()
        return np.frombuffer(b"".join(packed for (packed,) in rows), ENTRY)


class SharedVectors:
    """Vectors by model and text, so that a second checkout, or a branch seen before, embeds nothing."""

    def __init__(self, path: Path) -> None:
        self.db = Database(path, _SHARED_SCHEMA, 1)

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
                "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?", [MAX_SHARED]
            )


def _key(model: str, text: str) -> int:
    digest = hashlib.blake2b(f"{model}\0{text}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
