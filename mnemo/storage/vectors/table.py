"""What a layer keeps on disk: its rows, its one row of state, and its snapshot's files beside the database.

The state names those files and holds their checksums. Nothing here needs numpy.
"""

import json
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from mnemo.storage.sqlite.connection import EACH, listed
from mnemo.storage.sqlite.database import Database

_PAGE = 4096

FileKind = Literal["keys", "codes", "hnsw"]
Row = tuple[int, int, bytes]
"""Serial, key and packed vector."""


def schema(name: str) -> str:
    return f"""
        CREATE TABLE {name}_vectors (
            serial INTEGER PRIMARY KEY, key INTEGER NOT NULL UNIQUE, vector BLOB NOT NULL
        );
        CREATE TABLE {name}_layer (
            model, dimension, size, last, snapshot, covered, held, bits, keys_crc, codes_crc, hnsw_crc
        );
        INSERT INTO {name}_layer VALUES (NULL, 0, 0, 0, '', 0, 0, 0, NULL, NULL, NULL);
    """


class LayerState(NamedTuple):
    model: str | None
    dimension: int
    size: int
    last: int
    """The highest serial given out."""
    snapshot: str
    """Names the snapshot's files. It is never used twice."""
    covered: int
    """Rows with a higher serial are the tail."""
    held: int
    """How many vectors the snapshot holds, live or not: the more of its codes and its graph."""
    bits: int
    keys_crc: int | None
    codes_crc: int | None
    hnsw_crc: int | None


def new_snapshot_name() -> str:
    return os.urandom(8).hex()


def no_snapshot() -> dict[str, object]:
    """The state's fields for a layer that is all tail, under a new name."""
    empty = {"covered": 0, "held": 0, "bits": 0, "keys_crc": None, "codes_crc": None, "hnsw_crc": None}
    return {"snapshot": new_snapshot_name(), **empty}


class VectorTable:
    def __init__(self, db: Database, name: str) -> None:
        self.db = db
        self.name = name

    def state(self) -> LayerState:
        return LayerState(*self.db.query(f"SELECT * FROM {self.name}_layer")[0])

    def update(self, **fields: object) -> None:
        assignments = ", ".join(f"{field} = :{field}" for field in fields)
        with self.db.transaction() as connection:
            connection.execute(f"UPDATE {self.name}_layer SET {assignments}", fields)

    def insert(self, packed: Mapping[int, bytes]) -> None:
        with self.db.transaction() as connection:
            self.delete(packed)
            state = self.state()
            # Taken from the clock, a serial is not given out again after a rollback.
            first = max(state.last + 1, time.time_ns())
            connection.executemany(
                f"INSERT INTO {self.name}_vectors VALUES (?, ?, ?)",
                ((first + offset, key, vector) for offset, (key, vector) in enumerate(packed.items())),
            )
            self.update(size=state.size + len(packed), last=first + len(packed) - 1)

    def delete(self, keys: Iterable[int]) -> None:
        with self.db.transaction() as connection:
            connection.execute(
                f"DELETE FROM {self.name}_vectors WHERE key IN {EACH}", [listed(map(int, keys))]
            )
            if deleted := connection.changes():
                self.update(size=self.state().size - deleted)

    def clear(self) -> None:
        with self.db.transaction() as connection:
            connection.execute(f"DELETE FROM {self.name}_vectors")
            self.update(dimension=0, size=0)

    def count_after(self, serial: int) -> int:
        return int(self.db.value(f"SELECT count(*) FROM {self.name}_vectors WHERE serial > ?", (serial,)))

    def rows(self, state: LayerState, keys: list[int]) -> list[Row]:
        """Those of `keys` that exist, in no order."""
        return self._select(state, f"key IN {EACH}", listed(keys))

    def pages(self, state: LayerState, after: int) -> Iterator[list[Row]]:
        """The rows from just after a serial up to `state.last`, in order of serial."""
        condition = f"serial > ? AND serial <= ? ORDER BY serial LIMIT {_PAGE}"
        while after < state.last and (page := self._select(state, condition, after, state.last)):
            yield page
            after = page[-1][0]

    def keys(self) -> list[int]:
        return list(json.loads(self.db.value(f"SELECT json_group_array(key) FROM {self.name}_vectors")))

    def file_path(self, snapshot: str, kind: FileKind) -> Path:
        return self.db.path.with_name(f"{self._prefix()}{snapshot}.{kind}")

    def has_file(self, state: LayerState, kind: FileKind) -> bool:
        return _recorded(state, kind) is not None and self.file_path(state.snapshot, kind).is_file()

    def verified_file(self, state: LayerState, kind: FileKind) -> Path | None:
        """The file, if it is as it was written. A damaged one is deleted, so that the next compaction replaces it."""
        if _recorded(state, kind) is not None:
            path = self.file_path(state.snapshot, kind)
            with suppress(OSError):
                if _checksum(path) == _recorded(state, kind):
                    return path
                path.unlink()
        return None

    def write_file(self, snapshot: str, kind: FileKind, save: Callable[[Path], None]) -> int:
        """Returns the checksum, which also catches a file that a crash left short: no fsync is needed."""
        path = self.file_path(snapshot, kind)
        path.touch(0o600)
        save(path)
        return _checksum(path)

    def rename_files(self, old: str, new: str) -> None:
        for kind in get_args(FileKind):
            with suppress(OSError):
                self.file_path(old, kind).replace(self.file_path(new, kind))

    def sweep_files(self, doomed: Callable[[str], bool]) -> None:
        """Delete the files of every snapshot of this layer whose name is `doomed`."""
        prefix = self._prefix()
        if self.db.on_disk:
            for path in list(self.db.path.parent.iterdir()):
                if path.name.startswith(prefix) and doomed(path.stem.removeprefix(prefix)):
                    with suppress(OSError):
                        path.unlink()

    def _prefix(self) -> str:
        return f"{self.db.path.name}.{self.name}."

    def _select(self, state: LayerState, condition: str, *parameters: object) -> list[Row]:
        # Another process may have changed the model since `state` was read.
        return self.db.query(
            f"SELECT serial, key, vector FROM {self.name}_vectors "
            f"WHERE (SELECT model IS ? AND dimension = ? FROM {self.name}_layer) AND {condition}",
            (state.model, state.dimension, *parameters),
        )


def _recorded(state: LayerState, kind: FileKind) -> int | None:
    return {"keys": state.keys_crc, "codes": state.codes_crc, "hnsw": state.hnsw_crc}[kind]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(1 << 18):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
