"""The SQLite mirror of one store's files. Derived: it can be deleted at any time."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from mnemo.records import Episode, Filter, Memory, text_digest
from mnemo.storage import intake
from mnemo.storage.backend import POSITION_BITS, STORED, Collection, Judged, Keys, Order, Pair
from mnemo.storage.local import search
from mnemo.storage.local.folder import Folder
from mnemo.storage.sqlite.connection import EACH, Connection, listed
from mnemo.storage.sqlite.database import Database
from mnemo.text import passages

_SCHEMA = """
CREATE TABLE marks (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO marks VALUES ('seal', NULL), ('revision', 0), ('origin', hex(randomblob(8)));
CREATE TABLE files (file TEXT PRIMARY KEY, stamp TEXT NOT NULL, problem TEXT) WITHOUT ROWID;
CREATE INDEX unreadable ON files (file) WHERE problem IS NOT NULL;
CREATE TABLE memories (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, file TEXT NOT NULL UNIQUE,
    name TEXT, status TEXT, type TEXT, branch TEXT, confirmed INTEGER, created_at REAL, strength REAL,
    learned INTEGER, digest TEXT, revision INTEGER, record BLOB
);
CREATE INDEX by_name ON memories (name, id);
CREATE INDEX by_digest ON memories (digest);
CREATE INDEX by_revision ON memories (revision);
CREATE INDEX newest ON memories (status, created_at, type, branch);
CREATE INDEX strongest ON memories (status, strength, created_at);
CREATE INDEX strongest_of_type ON memories (status, type, strength, created_at);
CREATE INDEX unconfirmed ON memories (status, created_at) WHERE confirmed = 0;
-- Tags, and the targets of refs by kind.
CREATE TABLE labels (kind TEXT, label TEXT, number INTEGER, PRIMARY KEY (kind, label, number)) WITHOUT ROWID;
CREATE INDEX labels_of ON labels (number);
CREATE TABLE pairs (
    earlier TEXT, later TEXT, likelihood REAL, digest TEXT, PRIMARY KEY (earlier, later)
) WITHOUT ROWID;
CREATE INDEX pairs_by_later ON pairs (later);
CREATE TABLE episodes (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, file TEXT NOT NULL UNIQUE,
    status TEXT, branch TEXT, started_at REAL, ended_at REAL, record BLOB
);
CREATE INDEX latest ON episodes (status, ended_at);
"""
INDEXES: dict[Collection, str] = {"memories": "memory", "episodes": "episode", "outcomes": "outcome"}
"""What the names of each index's tables start with."""
_ORDER = {"newest": "created_at DESC", "strongest": "strength DESC, created_at DESC"}

# Every write lists the same strongest memories, and every conversation starts with the same newest ones.
_SMALL_BYTES = 4096
_decode_small = lru_cache(maxsize=4096)(intake.decode_memory)


def decode_memory(record: bytes, path: str) -> Memory:
    return (_decode_small if len(record) < _SMALL_BYTES else intake.decode_memory)(record, path=path)


class Catalog:
    def __init__(self, path: Path, folder: Folder) -> None:
        schema = _SCHEMA + ";".join(map(search.schema, INDEXES.values()))
        self.db = Database(path, schema, passages.VERSION, source=folder.path)
        self.indexes: dict[Collection, search.LocalIndex] = {
            collection: search.LocalIndex(self.db, name) for collection, name in INDEXES.items()
        }
        self._folder = folder

    def mark(self, name: str) -> Any:
        return self.db.value("SELECT value FROM marks WHERE name = ?", [name])

    def set_mark(self, name: str, value: Any) -> None:
        self.db.many("REPLACE INTO marks VALUES (?, ?)", [(name, value)])

    def stamps(self, files: Iterable[str] | None = None) -> dict[str, str]:
        if files is None:
            return dict(self.db.query("SELECT file, stamp FROM files"))
        return dict(self.db.query(f"SELECT file, stamp FROM files WHERE file IN {EACH}", [listed(files)]))

    def stored_bytes(self) -> int:
        """The size of the mirrored files, which is the last part of each stamp."""
        size = "substr(stamp, length(rtrim(stamp, '0123456789')) + 1)"
        return int(self.db.value(f"SELECT total({size}) FROM files"))

    def has_more_files_than(self, count: int) -> bool:
        return bool(self.db.query("SELECT 1 FROM files LIMIT 1 OFFSET ?", [count]))

    def problems(self) -> list[tuple[str, str]]:
        return self.db.query(
            "SELECT file, problem FROM files INDEXED BY unreadable WHERE problem IS NOT NULL"
        )

    def file_of(self, table: Collection, id: str) -> str | None:
        file: str | None = self.db.value(f"SELECT file FROM {table} WHERE id = ?", [id])
        return file

    def holders_of(self, name: str) -> list[str]:
        sql = "SELECT id FROM memories INDEXED BY by_name WHERE name = ? AND status != 'archived'"
        return [id for (id,) in self.db.query(sql, [name])]

    def by_id(self, table: Collection, ids: Sequence[str]) -> list[tuple[bytes, str, str]]:
        """Each encoded record with its file, and the stamp that the file had when it was read."""
        sql = f"SELECT record, file, stamp FROM {table} JOIN files USING (file) WHERE id IN {EACH}"
        return [
            (self._whole(record), file, stamp) for record, file, stamp in self.db.query(sql, [listed(ids)])
        ]

    def named(self, name: str, partly: bool) -> list[Memory]:
        if not partly:
            return self._memories("id = ? OR name = ?", [name, name.casefold()])
        matching = "SELECT number FROM memories INDEXED BY by_name WHERE instr(id, ?) = 1 OR instr(name, ?)"
        return self._memories(f"number IN ({matching})", [name, name.casefold()])

    def with_text(self, digest: str) -> list[Memory]:
        return self._memories("digest = ?", [digest])

    def referring_to(self, kind: str, targets: Sequence[str] | None) -> list[Memory]:
        labelled = "SELECT number FROM labels WHERE kind = ?"
        if targets is None:
            return self._memories(f"number IN ({labelled})", [kind], live=True)
        return self._memories(
            f"number IN ({labelled} AND label IN {EACH})", [kind, listed(targets)], live=True
        )

    def ref_targets(self, kind: str) -> list[str]:
        return [
            label for (label,) in self.db.query("SELECT DISTINCT label FROM labels WHERE kind = ?", [kind])
        ]

    def memories(self, where: Filter, order: Order, limit: int | None, offset: int) -> list[Memory]:
        conditions, values = _memory_conditions(where)
        page = f"ORDER BY {_ORDER[order]} LIMIT ? OFFSET ?"
        return self._memories(f"{conditions} {page}", [*values, -1 if limit is None else limit, offset])

    def count(self, where: Filter) -> int:
        conditions, values = _memory_conditions(where)
        return int(self.db.value(f"SELECT count(*) FROM memories WHERE {conditions}", values))

    def changed_since(self, mark: str | None, limit: int | None) -> tuple[list[str], str]:
        origin, latest = self.mark("origin"), self.mark("revision")
        marked_origin, _, revision = (mark or "").partition(":")
        since = int(revision) if marked_origin == origin else -1
        sql = (
            "SELECT id, revision FROM memories INDEXED BY by_revision "
            "WHERE revision > ? AND status != 'archived' ORDER BY revision LIMIT ?"
        )
        rows = self.db.query(sql, [since, limit or -1])
        return [id for id, _ in rows], f"{origin}:{rows[-1][1] if len(rows) == limit else latest}"

    def pairs(self, earlier: Sequence[str] | None) -> list[Pair]:
        condition, values = ("TRUE", []) if earlier is None else (f"earlier IN {EACH}", [listed(earlier)])
        return list(map(Pair._make, self.db.query(f"SELECT * FROM pairs WHERE {condition}", values)))

    def keep_pairs(self, judged: Judged, progress: Mapping[str, Any]) -> None:
        with self.db.transaction() as db:
            db.execute(f"DELETE FROM pairs WHERE later IN {EACH}", [listed(judged)])
            db.executemany(
                "INSERT INTO pairs VALUES (?, ?, ?, ?)", (it for own in judged.values() for it in own)
            )
            self.set_mark("pairs", json.dumps(progress))

    def pairs_progress(self) -> Mapping[str, Any]:
        return dict(json.loads(self.mark("pairs") or "{}"))

    def episodes(self, where: Filter, limit: int | None, offset: int) -> list[Episode]:
        conditions, values = _episode_conditions(where, "started_at", "ended_at")
        sql = f"SELECT file, record FROM episodes WHERE {conditions} ORDER BY ended_at DESC"
        rows = self.db.query(f"{sql} LIMIT ? OFFSET ?", [*values, -1 if limit is None else limit, offset])
        return [
            intake.decode_listed_episode(self._whole(record), path=self._folder.absolute(file))
            for file, record in rows
        ]

    def select(self, collection: Collection, where: Filter) -> Keys:
        import numpy as np

        if collection == "memories":
            table, (conditions, values) = "memory_passages", _memory_conditions(where)
        else:
            table, (conditions, values) = "episode_passages", _episode_conditions(where, "time", "time")
        owned = f"key BETWEEN number << {POSITION_BITS} AND ((number + 1) << {POSITION_BITS}) - 1"
        sql = f"SELECT group_concat(key) FROM {collection} CROSS JOIN {table} ON {owned} WHERE {conditions}"
        return np.sort(np.fromstring(self.db.value(sql, values) or "", dtype=np.int64, sep=","))

    def enter(self, file: str, stamp: str, record: Memory | Episode, *, by_hand: bool = False) -> None:
        """Mirror a file. Its record keeps its number, and so its vectors, if it was in another file."""
        with self.db.transaction() as db:
            table: Collection = "memories" if isinstance(record, Memory) else "episodes"
            self._drop(db, table, "file = ? AND id != ?", [file, record.id])
            db.execute(f"DELETE FROM files WHERE file = (SELECT file FROM {table} WHERE id = ?)", [record.id])
            db.execute("REPLACE INTO files VALUES (?, ?, NULL)", [file, stamp])
            if isinstance(record, Memory):
                self._enter_memory(db, file, record, by_hand)
            else:
                self._enter_episode(db, file, record)

    def remove(self, file: str, problem: tuple[str, str] | None = None) -> None:
        """Drop what a file held. `problem` is its stamp and why it cannot be read, if it is still there."""
        with self.db.transaction() as db:
            for table in STORED:
                self._drop(db, table, "file = ?", [file])
            db.execute("DELETE FROM files WHERE file = ?", [file])
            if problem:
                db.execute("INSERT INTO files VALUES (?, ?, ?)", [file, *problem])

    def scrub(self) -> None:
        for index in self.indexes.values():
            index.scrub()
        self.db.scrub()

    def _enter_memory(self, db: Connection, file: str, memory: Memory, by_hand: bool) -> None:
        known = db.execute("SELECT file, record FROM memories WHERE id = ?", [memory.id]).fetchone()
        before = self._memory(*known) if known else None
        row = {
            "name": memory.name.casefold(),
            "status": memory.status,
            "type": memory.type,
            "confirmed": memory.confirmed,
            "learned": memory.is_learned,
            "created_at": memory.created_at.timestamp(),
            "strength": memory.strength,
            "digest": text_digest(memory.text),
        }
        if by_hand or not before or intake.is_news(before, memory):
            bump = "UPDATE marks SET value = value + 1 WHERE name = 'revision' RETURNING value"
            row["revision"] = db.execute(bump).fetchall()[0][0]
        number = _upsert(db, "memories", file, memory, row)
        db.execute("DELETE FROM labels WHERE number = ?", [number])
        labels = intake.labels(memory)
        db.executemany("INSERT INTO labels VALUES (?, ?, ?)", [(*label, number) for label in labels])
        found = intake.memory_passages(memory)
        self.indexes["memories"].replace(number, memory.id, found)

    def _enter_episode(self, db: Connection, file: str, episode: Episode) -> None:
        row = {
            "status": "archived" if episode.archived else "active",
            "started_at": episode.started_at.timestamp(),
            "ended_at": episode.ended_at.timestamp(),
        }
        number = _upsert(db, "episodes", file, replace(episode, turns=()), row)
        for collection, found in intake.passages_of(episode).items():
            self.indexes[collection].replace(number, episode.id, found)

    def _drop(self, db: Connection, table: Collection, condition: str, values: list[str]) -> None:
        for number, id in self.db.query(
            f"DELETE FROM {table} WHERE {condition} RETURNING number, id", values
        ):
            self.indexes[table].remove(number)
            if table == "memories":
                db.execute("DELETE FROM labels WHERE number = ?", [number])
                db.execute("DELETE FROM pairs WHERE earlier = ?1 OR later = ?1", [id])
            else:
                self.indexes["outcomes"].remove(number)

    def _memories(self, conditions: str, values: Sequence[Any], *, live: bool = False) -> list[Memory]:
        only = "+status != 'archived' AND" if live else ""
        rows = self.db.query(f"SELECT file, record FROM memories WHERE {only} {conditions}", values)
        return [self._memory(*row) for row in rows]

    def _memory(self, file: str, record: bytes) -> Memory:
        return decode_memory(self._whole(record), path=self._folder.absolute(file))

    def _whole(self, record: bytes) -> bytes:
        """A page of zeros passes its checksum, and SQLite takes one for the end of a long value."""
        if record.endswith(b"\0"):
            raise self.db.damaged()
        return record


def _upsert(
    db: Connection, table: Collection, file: str, record: Memory | Episode, row: dict[str, Any]
) -> int:
    encoded = intake.encode(replace(record, path=None))
    row = row | {"file": file, "branch": record.branch, "record": encoded}
    updates = ", ".join(f"{column} = excluded.{column}" for column in row)
    insert = f"INSERT INTO {table} (id, {', '.join(row)}) VALUES (?{', ?' * len(row)})"
    sql = f"{insert} ON CONFLICT (id) DO UPDATE SET {updates} RETURNING number"
    return int(db.execute(sql, [record.id, *row.values()]).get)


def _memory_conditions(where: Filter) -> tuple[str, list[Any]]:
    conditions, values = _conditions(where, "created_at", "created_at")
    if where.types:
        conditions.append(f"type IN ({', '.join('?' * len(where.types))})")
        values += where.types
    if where.confirmed is not None:
        conditions.append(f"confirmed = {where.confirmed:d}")
    if where.learned is not None:
        conditions.append(f"learned = {where.learned:d}")
    for tag in where.wanted_tags:
        conditions.append("number IN (SELECT number FROM labels WHERE kind = 'tag' AND label = ?)")
        values.append(tag)
    return " AND ".join(conditions), values


def _episode_conditions(where: Filter, start: str, end: str) -> tuple[str, list[Any]]:
    conditions, values = _conditions(where, start, end)
    if where.types or where.tags:
        conditions.append("FALSE")
    return " AND ".join(conditions), values


def _conditions(where: Filter, start: str, end: str) -> tuple[list[str], list[Any]]:
    optional = {
        "branch = ?": where.branch,
        f"{end} >= ?": where.since and where.since.timestamp(),
        f"{start} <= ?": where.until and where.until.timestamp(),
    }
    given = {condition: value for condition, value in optional.items() if value is not None}
    return [f"status IN ({', '.join('?' * len(where.statuses))})", *given], [*where.statuses, *given.values()]
