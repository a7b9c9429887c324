"""One checkout's commits: their messages as passages, and what else is known of each. All of it is derived."""

import json
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from mnemo.storage.backend import POSITION_BITS
from mnemo.storage.local.search import LocalIndex, schema
from mnemo.storage.sqlite.connection import EACH, listed
from mnemo.storage.sqlite.database import Database

if TYPE_CHECKING:
    from mnemo.storage.code.index import SharedVectors
    from mnemo.text.passages import Passage

Sort = Literal["explained", "bare", "routine"]
"""Whether a message has a body or is only a subject. Merges and the commits of bots are routine."""

MAX_CHARACTERS = 3000
"""Of a message, what is kept."""

_VERSION = 1
_SCHEMA = f"""
CREATE TABLE state (settings TEXT NOT NULL, head TEXT NOT NULL);
INSERT INTO state VALUES ('', '');
CREATE TABLE commits (
    number INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, sort TEXT NOT NULL, landed INTEGER NOT NULL,
    changes TEXT NOT NULL
);
CREATE INDEX commits_in_order ON commits (landed, number, sort);
{schema("commit")}
"""


class Commit(NamedTuple):
    hash: str
    sort: Sort
    time: datetime
    """When it was written."""
    landed: int
    """When it was last committed or rebased, in seconds. This orders the history."""
    author: str
    text: str
    changes: Mapping[str, str]
    """By path, git's letter for what was done to the file."""

    @property
    def is_cut(self) -> bool:
        return len(self.text) == MAX_CHARACTERS


class History:
    """Safe across threads and processes. A commit is one passage, and is known by that passage's key."""

    def __init__(self, path: Path, shared: "SharedVectors") -> None:
        self.db = Database(path, _SCHEMA, _VERSION)
        self.index = LocalIndex(self.db, "commit")
        self.shared = shared

    def state(self) -> tuple[str, str]:
        """The settings under which it was read, and the commit at which the checkout stood."""
        settings, head = self.db.query("SELECT settings, head FROM state")[0]
        return settings, head

    def numbers(self) -> dict[str, int]:
        return dict(self.db.query("SELECT hash, number FROM commits"))

    def update(
        self, state: tuple[str, str], wanted: Collection[str], read: Iterable[tuple[Commit, "Passage"]]
    ) -> None:
        """Hold just the `wanted` commits. `read` has those that were lacking, oldest first."""
        with self.db.transaction() as connection:
            known = self.numbers()
            for hash in known.keys() - wanted:
                connection.execute("DELETE FROM commits WHERE hash = ?", [hash])
                self.index.remove(known[hash])
            first = max(known.values(), default=0) + 1
            new = dict(enumerate((it for it in read if it[0].hash not in known), first))
            connection.executemany(
                "INSERT INTO commits VALUES (?, ?, ?, ?, ?)",
                [(at, it.hash, it.sort, it.landed, json.dumps(it.changes)) for at, (it, _) in new.items()],
            )
            self.index.add({number: (it.hash, passage) for number, (it, passage) in new.items()})
            # Another process may have removed some since they were listed. Then the next call reads them.
            is_whole = self.index.size().owners == len(wanted)
            connection.execute("UPDATE state SET settings = ?, head = ?", [state[0], state[1] * is_whole])

    def commits(self, keys: Iterable[int]) -> dict[int, Commit]:
        """By key, in the order given."""
        import numpy as np

        passages = self.index.passages(np.fromiter(keys, np.int64))
        sql = f"SELECT hash, sort, landed, changes FROM commits WHERE hash IN {EACH}"
        rows = {hash: rest for hash, *rest in self.db.query(sql, [listed(it.owner for it in passages)])}
        return {
            it.key: Commit(it.owner, row[0], it.time, row[1], it.speaker or "", it.text, json.loads(row[2]))
            for it in passages
            if (row := rows.get(it.owner))
        }

    def written_between(self, start: datetime | None, end: datetime | None) -> list[int]:
        """Ascending keys."""
        sql = "SELECT key FROM commit_passages WHERE time >= coalesce(?, time) AND time <= coalesce(?, time)"
        return [key for (key,) in self.db.query(sql, [it and it.timestamp() for it in (start, end)])]

    def latest(self, *, routine: bool = True) -> list[int]:
        """Keys, newest first."""
        sql = (
            f"SELECT json_group_array(number << {POSITION_BITS}) FROM "
            "(SELECT number FROM commits WHERE ? OR sort != 'routine' ORDER BY landed DESC, number DESC)"
        )
        return list(json.loads(self.db.value(sql, [routine])))

    def changes(self, beginning: str = "") -> list[tuple[int, str, dict[str, str]]]:
        """The key, hash and changes of each commit with a path that begins so, newest first."""
        sql = (
            f"SELECT number << {POSITION_BITS}, hash, changes FROM commits WHERE instr(changes, ?) "
            "ORDER BY landed DESC, number DESC"
        )
        rows = self.db.query(sql, [json.dumps(beginning)[:-1]])
        return [(key, hash, json.loads(changes)) for key, hash, changes in rows]
