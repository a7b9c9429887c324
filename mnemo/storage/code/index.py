"""One checkout's index: its files, chunks, symbols, keywords and vectors. All of it is derived."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mnemo.embedding.protocol import Vectors
from mnemo.storage.code.rows import Batch, Chunk, Counts, IndexedFile, ParsedFile, Symbol
from mnemo.storage.code.shared import SharedVectors
from mnemo.storage.sqlite.connection import EACH, Connection, listed
from mnemo.storage.sqlite.database import Database
from mnemo.storage.vectors.layer import VectorLayer, schema

if TYPE_CHECKING:
    from mnemo.storage.code.postings import Postings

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


class CodeIndex:
    """Safe across threads and processes. A file and all that derives from it change in one transaction."""

    def __init__(self, path: Path, shared: SharedVectors) -> None:
        self.db = Database(path, _SCHEMA, _VERSION)
        self.layer = VectorLayer(self.db, "code")
        self.file_layer = VectorLayer(self.db, "file")
        """The mean of each file's vectors, by the key of its first chunk."""
        self.shared = shared
        self.next_sweep = 0.0
        """When this process should next compare the index with the disk, on the monotonic clock."""
        self._derived: dict[Callable[[CodeIndex], Any], tuple[object, Any]] = {}

    @cached_property
    def postings(self) -> "Postings":
        from mnemo.storage.code.postings import Postings

        return Postings(self.db)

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

    def settle(self, gone: Iterable[str], folders: Mapping[str, int | None]) -> None:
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
                self.db.many("INSERT OR IGNORE INTO pending SELECT key FROM chunks WHERE gist != ''", [()])

    def pending(self, limit: int) -> list[tuple[int, str]]:
        """The key and the text to embed of chunks that have no vector, newest first."""
        return self.db.query(
            "SELECT key, title || ' ' || gist FROM pending CROSS JOIN chunks USING (key) "
            "CROSS JOIN files ON files.rowid = file ORDER BY pending.key DESC LIMIT ?",
            [limit],
        )

    def count_pending(self) -> int:
        return int(self.db.value("SELECT count(*) FROM pending"))

    def set_vectors(self, model: str, vectors: Mapping[int, Vectors]) -> None:
        """Keep the vectors of those chunks that are still pending, unless the model has changed meanwhile."""
        import numpy as np

        with self.db.transaction() as connection:
            asked = [listed(vectors)]
            keys = [
                key for (key,) in connection.execute(f"SELECT key FROM pending WHERE key IN {EACH}", asked)
            ]
            if keys and self.layer.model == model:
                connection.execute(f"DELETE FROM pending WHERE key IN {EACH}", asked)
                self.layer.put(keys, np.stack([vectors[key] for key in keys]))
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
            [(key, it.start, it.end, it.symbol, it.gist, number) for key, it in chunks],
        )
        connection.executemany("INSERT INTO pending VALUES (?)", [(key,) for key, it in chunks if it.gist])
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

    def _read_files(self) -> dict[str, IndexedFile]:
        columns = "path, skipped, has_secrets, first, lengths, stamp, digest"
        rows = self.db.query(f"SELECT {columns} FROM files ORDER BY first")
        return {row[0]: IndexedFile._make(row) for row in rows}

    def _read_folders(self) -> dict[str, int]:
        return dict(self.db.query("SELECT CAST(path AS TEXT), stamp FROM folders"))


def _title(path: str) -> str:
    """What a file is called in its chunks' gists: its folder and its name."""
    return " ".join(os.path.splitext(path)[0].split("/")[-2:])
