"""The shapes that several replies share, and the one way that a reply becomes JSON data."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from typing import Any, Literal

from mnemo.records import Level, MemoryType

Kind = Literal["memory", "note", "episode", "code", "commit"]
RefState = Literal["current", "moved", "changed", "missing", "unchecked"]


@dataclass(frozen=True, slots=True)
class Brief:
    id: str
    name: str
    text: str


@dataclass(frozen=True, slots=True)
class Changed:
    id: str
    name: str
    status: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CodeRef:
    """Where a code ref points today."""

    kind: Literal["code"] = "code"
    path: str
    start_line: int | None
    end_line: int | None
    symbol: str | None
    state: RefState


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordRef:
    kind: Literal["memory", "episode"]
    id: str
    name: str | None = None
    relation: str | None = None
    turn: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    id: str
    kind: Kind
    text: str
    score: float
    excerpt: bool | None = None
    via: str | None = None
    explain: Mapping[str, float] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class MemoryResult(Result):
    name: str
    level: Level
    type: MemoryType
    created_at: str
    refs: list[CodeRef | RecordRef]
    later: list[str]
    unconfirmed: bool | None = None
    shared: bool | None = None
    """It is a file in the checkout's `.mnemo/`, which anyone who can commit may have written."""
    pinned: bool | None = None
    for_paths: list[str] | None = None
    for_commands: list[str] | None = None
    unmerged_branch: str | None = None
    """The git branch that it was written on, if that work has not reached this checkout."""
    author: str | None = None
    project: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CodeResult(Result):
    path: str
    start_line: int
    end_line: int
    symbol: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class EpisodeResult(Result):
    episode: str
    session: str
    turn: str
    speaker: str
    time: str
    request: str | None = None
    """What was asked, if this turn is the agent's conclusion."""
    files: list[str] | None = None
    """Those that were edited for that request."""
    changed_since: list[str] | None = None
    """Those of `files` that have changed in this checkout since."""
    project: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CommitResult(Result):
    commit: str
    time: str
    author: str
    paths: list[str]
    more_paths: int | None = None
    """How many other files it changed. `show` lists them."""


AnyResult = MemoryResult | CodeResult | EpisodeResult | CommitResult


def as_data(reply: Any) -> Any:
    """A reply as JSON data. A field whose default is None is left out while it is None."""
    if reply is None or isinstance(reply, (str, int, float)):
        return reply
    kind: type = type(reply)
    if (shape := _shape(kind)) is not None:
        values = ((name, getattr(reply, name), is_optional) for name, is_optional in shape)
        return {
            name: as_data(value)
            for name, value, is_optional in values
            if value is not None or not is_optional
        }
    if isinstance(reply, Mapping):
        return {key: as_data(value) for key, value in reply.items()}
    return [as_data(item) for item in reply]


@cache
def _shape(kind: type) -> list[tuple[str, bool]] | None:
    return [(field.name, field.default is None) for field in fields(kind)] if is_dataclass(kind) else None
