"""A scope's uses, deletions, journal, earlier versions, pairs and marks, as one user may see them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from mnemo.errors import StorageError
from mnemo.records import GLOBAL, Change, Deletion, Memory, Use
from mnemo.storage import intake
from mnemo.storage.backend import Judged, Pair
from mnemo.storage.postgres.schema import SHARED
from mnemo.storage.postgres.server import Server

VISIBLE = "scope = %s AND owner = ANY(%s)"
_SET_STATE = (
    "INSERT INTO states VALUES (%s, %s, %s, %s) "
    "ON CONFLICT (scope, owner, name) DO UPDATE SET value = excluded.value"
)
_STATE = "scope = %s AND owner = %s AND name = %s"


class PostgresHistory:
    def __init__(self, server: Server, scope: str, user: str, personal: bool) -> None:
        self.scope = scope
        self.personal = personal
        self._server = server
        self._user = user
        self._key = f"{GLOBAL}/{user}" if scope == GLOBAL else scope
        self._visible = [self._key, [SHARED, user]]
        self._pairs = f"pairs/{self._key}"
        """Pairs are rows of `states`. One has this and its earlier id for a scope, and its later id for a name.

        Under this scope alone stand the progress, and for each later id the scopes of its pairs.
        """

    def record_use(self, use: Use) -> None:
        sql = "INSERT INTO uses (scope, at, ids, kind) VALUES (%s, %s, %s, %s)"
        # Should it be sent twice over a dying connection, the second is not counted: it has the same time.
        with suppress(StorageError):
            self._server.query(sql, [self._key, use.at, list(use.ids), use.kind])

    def uses(self) -> list[Use]:
        return [use for use, _ in self._uses()]

    @contextmanager
    def folding_uses(self) -> Iterator[list[Use]]:
        uses = self._uses()
        yield [use for use, _ in uses]
        # A use of someone else's note waits for them. Its shared part is not counted again.
        folded = [number for _, number in uses if number is not None]
        self._server.many("DELETE FROM uses WHERE scope = %s AND number = ANY(%s)", [[self._key, folded]])

    def record_deletions(self, deletions: Sequence[Deletion]) -> None:
        rows = ([self._key, self._user, d.id, d.at, list(d.digests)] for d in deletions)
        self._server.many("INSERT INTO deletions VALUES (%s, %s, %s, %s, %s) ON CONFLICT DO NOTHING", rows)

    def deletions(self) -> list[Deletion]:
        rows = self._server.query(
            f"SELECT id, at, digests FROM deletions WHERE {VISIBLE} ORDER BY at", self._visible
        )
        return [Deletion(id, at, tuple(digests)) for id, at, digests in rows]

    def journal(self, id: str | None = None) -> list[Change]:
        sql = (
            f"SELECT at, actor, action, id FROM journal WHERE {VISIBLE} AND id = coalesce(%s, id) ORDER BY at"
        )
        return [Change(*row) for row in self._server.query(sql, [*self._visible, id])]

    def versions(self, id: str) -> list[Memory]:
        sql = f"SELECT record FROM versions WHERE {VISIBLE} AND id = %s ORDER BY written_at"
        return [intake.decode_memory(record) for (record,) in self._server.query(sql, [*self._visible, id])]

    def versioned(self) -> list[str]:
        sql = f"SELECT DISTINCT id FROM versions WHERE {VISIBLE} ORDER BY id"
        return [id for (id,) in self._server.query(sql, self._visible)]

    def add_history(self, versions: Sequence[Memory], changes: Sequence[Change]) -> None:
        """History is as private as its memory is now."""
        ids = list({record.id for record in versions} | {change.id for change in changes})
        sql = "SELECT id FROM memories WHERE scope = %s AND owner = %s AND id = ANY(%s)"
        with self._server.transaction():
            shared = {id for (id,) in self._server.query(sql, [self._key, SHARED, ids])}
            owners = {id: SHARED if id in shared else self._user for id in ids}
            self._keep_versions([(intake.redacted_memory(v, self.personal), owners[v.id]) for v in versions])
            self._record_changes([(change, owners[change.id]) for change in changes])

    def states(self) -> list[str]:
        sql = f"SELECT name FROM states WHERE {VISIBLE} ORDER BY name"
        return [name for (name,) in self._server.query(sql, self._visible)]

    def state(self, name: str) -> Mapping[str, Any]:
        rows = self._server.query(
            f"SELECT value FROM states WHERE {VISIBLE} AND name = %s", [*self._visible, name]
        )
        return dict(json.loads(rows[0][0])) if rows else {}

    def set_state(self, name: str, value: Mapping[str, Any]) -> None:
        self._server.many(_SET_STATE, [[self._key, self._user, name, json.dumps(dict(value))]])

    def pairs(self, earlier: Sequence[str] | None = None) -> list[Pair]:
        start = f"{self._pairs} "
        condition = "starts_with(scope, %s)" if earlier is None else "scope = ANY(%s)"
        rows = self._server.query(
            f"SELECT scope, name, value FROM states WHERE owner = %s AND {condition}",
            [self._user, start if earlier is None else [start + id for id in earlier]],
        )
        return [Pair(scope.removeprefix(start), later, *json.loads(value)) for scope, later, value in rows]

    def keep_pairs(self, judged: Judged, progress: Mapping[str, Any]) -> None:
        rows = []
        for later, own in judged.items():
            pairs = {f"{self._pairs} {it.earlier}": it[2:] for it in own}
            values = {**pairs, self._pairs: list(pairs)} if own else {}
            rows += [[scope, self._user, later, json.dumps(value)] for scope, value in values.items()]
        sql = "DELETE FROM states WHERE scope = %s AND owner = %s AND name = ANY(%s) RETURNING name, value"
        with self._server.transaction():
            self._server.lock(f"{self._pairs} {self._user}")
            had = self._server.query(sql, [self._pairs, self._user, list(judged)])
            keys = [[scope, self._user, later] for later, scopes in had for scope in json.loads(scopes)]
            self._server.many(f"DELETE FROM states WHERE {_STATE}", keys)
            self._server.many(_SET_STATE, rows)
            self._set_derived("pairs", progress)

    def pairs_progress(self) -> Mapping[str, Any]:
        return self._derived("pairs")

    def _derived(self, what: str) -> Mapping[str, Any]:
        """How far an index has come for this user. Unlike a `state`, it is never exported."""
        key = [f"{what}/{self._key}", self._user, "progress"]
        rows = self._server.query(f"SELECT value FROM states WHERE {_STATE}", key)
        return dict(json.loads(rows[0][0])) if rows else {}

    def _set_derived(self, what: str, value: Mapping[str, Any]) -> None:
        self._server.many(
            _SET_STATE, [[f"{what}/{self._key}", self._user, "progress", json.dumps(dict(value))]]
        )

    def _drop_pairs(self, ids: Sequence[str]) -> None:
        """Every user's."""
        sql = "DELETE FROM states WHERE starts_with(scope || ' ', %s) AND (name = ANY(%s) OR scope = ANY(%s))"
        self._server.query(sql, [f"{self._pairs} ", list(ids), [f"{self._pairs} {id}" for id in ids]])

    def _replace_versions(self, versions: Mapping[str, Sequence[Memory]]) -> None:
        """Each version stays as private as it was, and any that is not given goes."""
        sql = f"DELETE FROM versions WHERE {VISIBLE} AND id = ANY(%s) RETURNING id, written_at, owner"
        owners = {
            (id, at): owner for id, at, owner in self._server.query(sql, [*self._visible, list(versions)])
        }
        kept = (version for history in versions.values() for version in history)
        self._keep_versions([(it, owners[it.id, intake.version_identity(it)[0]]) for it in kept])

    def _keep_versions(self, owned: Sequence[tuple[Memory, str]]) -> None:
        if owned:
            rows = (
                [self._key, m.id, *intake.version_identity(m), owner, intake.encode(m).decode()]
                for m, owner in owned
            )
            self._server.many(
                "INSERT INTO versions VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING", rows
            )

    def _record_changes(self, owned: Sequence[tuple[Change, str]]) -> None:
        if owned:
            rows = ([self._key, c.id, c.at, c.actor, c.action, owner] for c, owner in owned)
            self._server.many(
                "INSERT INTO journal VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING", rows
            )

    def _uses(self) -> list[tuple[Use, int | None]]:
        """Everyone's uses of what this user can see, each with its number unless a part of it is hidden."""
        rows = self._server.query(
            "SELECT number, at, ids, kind FROM uses WHERE scope = %s ORDER BY at", [self._key]
        )
        sql = "SELECT id FROM memories WHERE scope = %s AND owner != ALL(%s) AND id = ANY(%s)"
        ids = list({id for row in rows for id in row[2]})
        hidden = {id for (id,) in self._server.query(sql, [*self._visible, ids])} if ids else set()
        return [
            (Use(at, seen, kind), number if len(seen) == len(used) else None)
            for number, at, used, kind in rows
            if (seen := tuple(id for id in used if id not in hidden))
        ]
