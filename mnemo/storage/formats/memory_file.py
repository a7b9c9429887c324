"""A memory as one Markdown file, as `spec/storage.md` defines it."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any, get_args

from mnemo import dates
from mnemo.arguments import require_size
from mnemo.errors import InvalidInput, UsageError
from mnemo.records import (
    GLOBAL,
    MAX_STABILITY_DAYS,
    MEMORY_TYPES,
    TIME_FIELDS,
    ArchivedFor,
    Memory,
    Ref,
    Relation,
    SourceKind,
    Status,
    code_ref,
    default_type,
    derived_id,
    may_be_global,
    one_line,
    tags_in,
)
from mnemo.redact import redact
from mnemo.storage.formats import frontmatter

SUMMARY_CHARACTERS = 120
_ALWAYS = (
    *("id", "name", "description", "type", "tags", "created_at", "source", "branch"),
    *("strength", "access_count", "last_accessed", "refs", "consolidated_from"),
)
_DEFAULTS = {field.name: field.default for field in fields(Memory)}
NULL = ("", "~", "null", "Null", "NULL")


def summary(text: str) -> str:
    """The description of a memory that was given none."""
    return one_line(text.strip().partition("\n")[0], SUMMARY_CHARACTERS)


def render(memory: Memory) -> bytes:
    return frontmatter.join(keys(memory), memory.text)


def keys(memory: Memory) -> dict[str, Any]:
    """Its frontmatter."""
    values = {key: getattr(memory, key) for key in (*_ALWAYS, *READERS)}
    own = {key: plain(value) for key, value in values.items() if key in _ALWAYS or value != _DEFAULTS[key]}
    own["description"] = memory.description or summary(memory.text)
    if memory.text != _trimmed(memory.text):
        own["verbatim"] = True
    extra = {key: value for key, value in memory.extra.items() if key.lower() not in _KNOWN}
    return own | extra


def parse(content: bytes, *, scope: str, status: Status, stem: str, modified: datetime) -> Memory:
    """Read a file that mnemo or a person wrote. `stem` and `modified` stand in for missing keys."""
    header, body = frontmatter.split(content)
    written = frontmatter.load(header)
    keys = {key.lower(): value for key, value in written.items()}
    text = body.removeprefix("\n").removesuffix("\n") if keys.get("verbatim") == "true" else _trimmed(body)
    if not text.strip():
        raise InvalidInput("It has no text.", "Write the memory below the frontmatter, or delete the file.")
    if "\0" in text:
        raise InvalidInput("It holds a NUL character.", "Save it as UTF-8 text.")
    require_size("Its text", text)

    values: dict[str, Any] = {
        "id": derived_id(scope, stem),
        "name": stem,
        "type": default_type(scope),
        "created_at": modified,
        "source": "hand",
    }
    values |= read_keys(keys)
    if scope == GLOBAL and not may_be_global(values["type"]):
        raise InvalidInput("A global memory cannot have the type `project`.", "Change its type, or move it.")
    if values.get("description") == summary(text):
        del values["description"]
    if status != "archived":
        values |= {"archived_for": None, "superseded_by": None}
    return Memory(text=text, scope=scope, status=status, extra=_unknown(header, written), **values)


def read_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for key, value in keys.items():
        if key in READERS and (value not in NULL or (value and key in ("name", "description"))):
            try:
                values[key] = READERS[key](value)
            except UsageError as error:
                raise InvalidInput(f"Its `{key}`: {error.message}", error.hint) from None
            except (ValueError, TypeError, KeyError, AttributeError):
                raise InvalidInput(f"Its `{key}` has a value that cannot be read.", _FORMAT_HINT) from None
    return values


def _unknown(header: str, written: Mapping[str, Any]) -> dict[str, Any]:
    if all(key.lower() in _KNOWN for key in written):
        return {}
    typed = frontmatter.load(header, typed=True)
    extra = {key: value for key, value in typed.items() if key.lower() not in _KNOWN}
    encoded = json.dumps(extra, default=str, skipkeys=True)
    return dict(json.loads(encoded, parse_constant=str, parse_int=_small_integer))


def _small_integer(digits: str) -> int | str:
    """One that 64 bits cannot hold is kept as text."""
    return int(digits) if abs(int(digits)) < 1 << 63 else digits


def _trimmed(body: str) -> str:
    """Without the blank lines around it. The first line keeps its indentation."""
    blank = body[: len(body) - len(body.lstrip())]
    return body[blank.rfind("\n") + 1 :].rstrip()


def plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return dates.stamp(value)
    if isinstance(value, Ref):
        parts = {field.name: getattr(value, field.name) for field in fields(Ref)}
        given = {key: part for key, part in parts.items() if part is not None}
        return {given.pop("kind"): given.pop("target"), **given}
    return [plain(item) for item in value] if isinstance(value, tuple) else value


def _line(value: str) -> str:
    return " ".join(value.split())


def _id(value: str) -> str:
    """An id names a folder of versions, so one that could not do that, or is a secret, is hashed."""
    usable = re.fullmatch(r"[\w-]{1,64}", value, re.ASCII) and not redact(value)[1]
    return value if usable else derived_id(value)


def _list(value: str | list[str]) -> tuple[str, ...]:
    items = value.split(",") if isinstance(value, str) else value
    return tuple(dict.fromkeys(filter(None, map(_line, items))))


def _one_of(*choices: str) -> Callable[[str], str]:
    def read(value: str) -> str:
        if value.lower() not in choices:
            raise UsageError("That value is not known.", f"Use one of: {', '.join(choices)}.")
        return value.lower()

    return read


def _number(low: float, high: float) -> Callable[[str], float]:
    def read(value: str) -> float:
        if not math.isfinite(float(value)):
            raise ValueError(value)
        return float(min(high, max(low, float(value))))

    return read


def _count(value: str) -> int:
    return min(max(0, int(value)), 1 << 31)


def _ref(value: str | Mapping[str, str]) -> Ref:
    if isinstance(value, str):
        return _typed_ref(value)
    kind = next((kind for kind in ("memory", "episode") if kind in value), "code")
    parts = {key: _REF_READERS[key](part) for key, part in value.items() if key != kind}
    return Ref(kind, value[kind].strip(), **parts)  # type: ignore[arg-type]


def _typed_ref(spec: str) -> Ref:
    """A ref as it would be typed after `--ref`."""
    ref = code_ref(spec)
    return ref if ref.target != spec.strip() or "." in spec or "/" in spec else Ref("memory", spec)


_FORMAT_HINT = "Correct it, or remove that line."
_SHARE = _number(0, 1)
_REF_READERS: dict[str, Callable[[Any], Any]] = {
    "relation": _one_of(*get_args(Relation)),
    "weight": _SHARE,
    **dict.fromkeys(("turn", "symbol", "digest", "commit"), str.strip),
    **dict.fromkeys(("start_line", "end_line"), _count),
}
READERS: dict[str, Callable[[Any], Any]] = {
    "id": _id,
    "type": _one_of(*MEMORY_TYPES),
    # Whatever else a person writes here, it was their choice to keep this.
    "source": lambda value: value if value in get_args(SourceKind) else "hand",
    "refs": lambda value: tuple(map(_ref, _list(value) if isinstance(value, str) else value)),
    "confirmed": lambda value: _one_of("true", "yes", "false", "no")(value) in ("true", "yes"),
    "pinned": lambda value: str(value).lower() in ("true", "yes"),
    # A comma may be part of a glob or of a command.
    **dict.fromkeys(
        ("for_paths", "for_commands"), lambda value: _list([value] if isinstance(value, str) else value)
    ),
    "stability": _number(0.01, MAX_STABILITY_DAYS),
    "superseded_by": _id,
    "archived_for": _one_of(*get_args(ArchivedFor)),
    **dict.fromkeys(("name", "description", "branch", "author"), _line),
    "tags": lambda value: tuple(tags_in([value] if isinstance(value, str) else value)),
    **dict.fromkeys(("triggers", "consolidated_from", "supersedes"), _list),
    **dict.fromkeys(("strength", "importance", "novelty"), _SHARE),
    **dict.fromkeys(("access_count", "repeats"), _count),
    **dict.fromkeys(TIME_FIELDS, dates.parse_date),
}
_KNOWN = {*READERS, "verbatim"}
