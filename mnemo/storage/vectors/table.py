"""A layer's rows and its one row of state. Nothing here needs numpy."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from mnemo.storage.sqlite.connection import EACH, listed
from mnemo.storage.sqlite.database import Database

_PAGE = 4096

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


class State(NamedTuple):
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

    def state(self) -> State:
        return State(*self.db.query(f"SELECT * FROM {self.name}_layer")[0])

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

    def rows(self, state: State, keys: list[int]) -> list[Row]:
        """Those of `keys` that exist, in no order."""
        return self._select(state, f"key IN {EACH}", listed(keys))

    def pages(self, state: State, after: int) -> Iterator[list[Row]]:
        """The rows from just after a serial up to `state.last`, in order of serial."""
        condition = f"serial > ? AND serial <= ? ORDER BY serial LIMIT {_PAGE}"
        while after < state.last and (page := self._select(state, condition, after, state.last)):
            yield page
            after = page[-1][0]

    def keys(self) -> list[int]:
        return list(json.loads(self.db.value(f"SELECT json_group_array(key) FROM {self.name}_vectors")))

    def _select(self, state: State, condition: str, *parameters: object) -> list[Row]:
        # Another process may have changed the model since `state` was read.
        return self.db.query(
            f"SELECT serial, key, vector FROM {self.name}_vectors "
            f"WHERE (SELECT model IS ? AND dimension = ? FROM {self.name}_layer) AND {condition}",
            (state.model, state.dimension, *parameters),
        )
