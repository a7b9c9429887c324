"""`token create`, `list` and `revoke`: who may reach a shared database through `mnemo serve`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from mnemo.errors import ConfigError, InvalidInput, NotFound
from mnemo.memory.draft import checked_labels
from mnemo.requests import CreateToken
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from mnemo.storage.postgres.backend import PostgresBackend
    from mnemo.storage.postgres.users import Token, TokenTable


@dataclass(frozen=True, slots=True)
class ListedToken:
    id: str
    user: str
    read_only: bool
    projects: list[str]
    created_at: str
    revoked_at: str | None
    token: str | None = None
    """The secret, only in the reply that creates it."""


@dataclass(frozen=True, slots=True)
class ListedTokens:
    tokens: list[ListedToken]


def create(ws: Workspace, asked: CreateToken) -> ListedToken:
    """By default it is the caller's own, and reaches the project around the working folder."""
    table = table_of(ws)
    owner = ws.user if asked.user is None else " ".join(checked_labels(ws, [asked.user], "user name"))
    if not owner:
        raise InvalidInput("The user's name is empty.", "Give the name that `mnemo doctor` shows them.")
    ids = [ws.project_named("." if name == ws.project.name else name).id for name in asked.projects or ["."]]
    if ws.project.id in ids:
        ws.register_project()
    return _listed(*table.create(owner, list(dict.fromkeys(ids)), read_only=asked.read_only))


def tokens(ws: Workspace) -> ListedTokens:
    return ListedTokens(list(map(_listed, table_of(ws).all())))


def revoke(ws: Workspace, id: str) -> ListedToken:
    """Every server refuses it from its next request on."""
    if not (token := table_of(ws).revoke(id.strip())):
        raise NotFound("No token has that id.", "List them with `mnemo token list`.")
    return _listed(token)


def table_of(ws: Workspace) -> "TokenTable":
    ws.require_local()
    if ws.config.storage.backend != "postgres":
        raise ConfigError(
            "Tokens for several users need the postgres backend.",
            "On one machine, `mnemo serve` prints a link that carries its own token.",
        )
    from mnemo.storage.postgres.users import TokenTable

    return TokenTable(cast("PostgresBackend", ws.backend).server)


def _listed(token: "Token", secret: str | None = None) -> ListedToken:
    return ListedToken(
        token.id, token.user, token.read_only, token.projects, token.created_at, token.revoked_at, secret
    )
