"""Server tokens. Only a hash of each secret is stored, and every request looks it up afresh."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mnemo import dates
from mnemo.records import new_id
from mnemo.storage.postgres.server import Server

PREFIX = "mnemo_"
_COLUMNS = "id, owner, read_only, projects, created_at, revoked_at"


@dataclass(frozen=True, slots=True)
class Token:
    id: str
    user: str
    read_only: bool
    projects: list[str]
    """Their ids."""
    created_at: str
    revoked_at: str | None


class Tokens:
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
