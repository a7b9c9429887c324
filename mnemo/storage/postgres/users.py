"""Who a caller is in the database: by role and login name, or by a token of `mnemo serve`."""

import hashlib
import json
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mnemo import dates
from mnemo.records import new_id
from mnemo.storage.postgres.server import Server

PREFIX = "mnemo_"
_COLUMNS = "id, owner, read_only, projects, created_at, revoked_at"

# A name's role is a row of `states`, so that a role that may only read and write rows can record it.
_HOLDER = (
    "SELECT session_user::text, owner, value, EXISTS (SELECT FROM pg_roles WHERE rolname = owner) "
    "FROM (SELECT) AS always LEFT JOIN states ON scope = 'users/' AND name = %s"
)
_FIRST_WRITER = """
    SELECT owner FROM states WHERE name = 'created' AND scope != 'users/'
    ORDER BY (value::json ->> 'at')::timestamptz LIMIT 1
"""
# The role that rows of unknown origin most likely came from: one that bears their user's name, or else, for
# the first to write, the one that made the tables. An administrator may have made them for someone else.
_LIKELY_ROLE = f"""
    SELECT rolname::text FROM pg_roles
    WHERE rolcanlogin AND has_table_privilege(oid, 'states', 'INSERT')
    AND (NOT rolsuper OR (SELECT rolsuper FROM pg_roles WHERE rolname = session_user))
    AND (rolname = %(name)s::text OR (
        oid = (SELECT relowner FROM pg_class WHERE oid = 'states'::regclass) AND %(name)s = ({_FIRST_WRITER})
    ))
    ORDER BY rolname = %(name)s::text DESC LIMIT 1
"""


def user_in_database(server: Server, name: str, warn: Callable[[str], None], *, chosen: bool) -> str:
    """A login name belongs to the first role that comes with it. For any other role it is `name@role`.

    A name that was `chosen` in the settings is taken as it is, and is then no other role's by default.
    """
    [(role, holder, details, exists)] = server.query(_HOLDER, [name])
    if holder is None:
        _record_holder(server, name, role)
        [(role, holder, details, exists)] = server.query(_HOLDER, [name])
    if chosen or holder == role:
        return name
    if holder and (json.loads(details)["guessed"] or not exists):
        warn(
            f"The private memories of the user {name} belong to the database role {holder}, so you are {name}@{role}. "
            f"If they are yours, run `mnemo config set storage.user {name}`; "
            f"if not, `mnemo config set storage.user {name}@{role}` ends this warning."
        )
    return f"{name}@{role}"


def _record_holder(server: Server, name: str, role: str) -> None:
    """Rows that this name has already came through a token, or from a mnemo that recorded no roles."""
    with server.transaction():
        server.lock("users")
        may_write = "has_table_privilege('states', 'INSERT') AND NOT current_setting('transaction_read_only')::boolean"
        if not server.query(f"SELECT {may_write}")[0][0] or server.query(_HOLDER, [name])[0][1]:
            return
        guessed = bool(
            server.query("SELECT 1 FROM states WHERE owner = %s AND scope != 'users/' LIMIT 1", [name])
        )
        likely = server.query(_LIKELY_ROLE, {"name": name}) if guessed else []
        server.query(
            "INSERT INTO states VALUES ('users/', %s, %s, %s)",
            [likely[0][0] if likely else role, name, json.dumps({"guessed": guessed})],
        )


@dataclass(frozen=True, slots=True)
class Token:
    id: str
    user: str
    read_only: bool
    projects: list[str]
    """Their ids."""
    created_at: str
    revoked_at: str | None


class TokenTable:
    """Only a hash of each secret is stored, and every request looks it up afresh."""

    def __init__(self, server: Server) -> None:
        self._server = server

    def create(self, user: str, projects: Sequence[str], *, read_only: bool) -> tuple[Token, str]:
        """The token and its secret, which cannot be had again."""
        secret = PREFIX + secrets.token_urlsafe(32)
        with self._server.transaction():
            [row] = self._server.query(
                "INSERT INTO tokens (id, digest, owner, read_only, projects) VALUES (%s, %s, %s, %s, %s) "
                f"RETURNING {_COLUMNS}",
                [new_id(), _digest(secret), user, read_only, list(projects)],
            )
        return _token(row), secret

    def find(self, secret: str) -> Token | None:
        """None unless the secret is that of a token that has not been revoked."""
        sql = f"SELECT {_COLUMNS} FROM tokens WHERE digest = %s AND revoked_at IS NULL"
        return next(map(_token, self._server.query(sql, [_digest(secret)])), None)

    def all(self) -> list[Token]:
        return list(map(_token, self._server.query(f"SELECT {_COLUMNS} FROM tokens ORDER BY created_at")))

    def revoke(self, id: str) -> Token | None:
        sql = f"UPDATE tokens SET revoked_at = coalesce(revoked_at, now()) WHERE id = %s RETURNING {_COLUMNS}"
        with self._server.transaction():
            return next(map(_token, self._server.query(sql, [id])), None)


def _digest(secret: str) -> str:
    # A secret has 256 random bits, so a slow, salted hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def _token(row: Sequence[Any]) -> Token:
    id, user, read_only, projects, created_at, revoked_at = row
    return Token(
        id, user, read_only, projects, dates.stamp(created_at), revoked_at and dates.stamp(revoked_at)
    )
