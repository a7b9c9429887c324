"""What a reader yields, and the limits under which it reads files."""

import codecs
import csv
import io
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path, PurePath
from typing import IO, Any, Literal

import orjson

from mnemo import dates
from mnemo.errors import InvalidInput, MnemoError, NotFound
from mnemo.redact import redact

MAX_FILE_BYTES = 2 << 30
MAX_RECORD_BYTES = 8 << 20
"""A line of JSON or a Markdown file. Escapes can make a text of 1 MiB six times as long."""
MAX_DOCUMENT_BYTES = 256 << 20
"""A JSON array, or a CSV or YAML file, which is read whole."""
MAX_DEPTH = 16

UNREADABLE = (MnemoError, ValueError, TypeError, KeyError, AttributeError, OverflowError)
"""What a record raises when its fields are not what its format promises."""

Fields = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Position:
    file: str
    line: int = 1


@dataclass(frozen=True, slots=True)
class Skipped:
    file: str
    line: int
    reason: str


@dataclass(frozen=True, slots=True)
class Malformed(Skipped):
    """Skipped because it cannot be read, rather than by choice."""


@dataclass(frozen=True, slots=True)
class SourceEntry:
    """One record of a source, in mnemo's field names, not yet validated."""

    place: Position
    fields: Fields
    kind: Literal["memory", "turn", "report"] = "memory"
    identity: str | None = None
    """What stays the same when it is edited, if anything does."""
    keys: tuple[str, ...] = ()
    """What other entries call it in their refs."""
    links: tuple[str, ...] = ()
    """The keys of entries that it points at. One that no entry has is dropped."""
    supersedes: tuple[str, ...] = ()
    superseded_by: tuple[str, ...] = ()
    included_by: str | None = None
    """The instruction file through which its own was reached."""
    project: str | None = None
    """The source's name for its project, where the source can hold several."""
    folders: tuple[str, ...] | None = None
    """Or the working folders that it applies to."""


Read = Iterator[SourceEntry | Skipped]


def skip(place: Position, reason: str) -> Skipped:
    return Skipped(place.file, place.line, redact(reason)[0])


def unreadable(place: Position, error: Exception) -> Malformed:
    """Why a record raised one of `UNREADABLE`."""
    if isinstance(error, MnemoError):
        return Malformed(place.file, place.line, redact(str(error))[0])
    reason = f"It lacks `{error.args[0]}`." if isinstance(error, KeyError) else "A field has the wrong form."
    return Malformed(place.file, place.line, f"{reason} Check that --from names the right format.")


def guarded(place: Position, read: Callable[..., Iterable[SourceEntry | Skipped]], *arguments: Any) -> Read:
    """What `read(place, *arguments)` yields, or why that record cannot be read."""
    try:
        yield from list(read(place, *arguments))
    except UNREADABLE as error:
        yield unreadable(place, error)


def read_time(value: Any) -> datetime:
    """A date in any unambiguous spelling, or Unix time in seconds or milliseconds."""
    if re.fullmatch(r"\d{9,13}(\.\d+)?", text := str(value).strip()):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    return dates.parse_date(text)


@contextmanager
def opened(path: Path, limit: int = MAX_FILE_BYTES) -> Iterator[IO[bytes]]:
    try:
        if path.exists() and not path.is_file():
            raise InvalidInput(f"{path} is a folder, a pipe or a device.", "Name a plain file.")
        if path.stat().st_size > limit:
            raise InvalidInput(f"{path} is over the limit of {limit >> 20} MiB.", "Split it.")
        file = path.open("rb")
    except FileNotFoundError:
        raise NotFound(f"{path} does not exist.", "Check the path.") from None
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.", "Check its permissions.") from None
    with file:
        yield file


def content_of(path: Path, limit: int = MAX_RECORD_BYTES) -> bytes:
    with opened(path, limit) as file:
        return file.read(limit)


def decoded(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"It is not UTF-8 text (byte {error.start}).", "Save it as UTF-8.") from None


def walked(path: Path, hidden: Collection[str] = ()) -> Iterator[Path]:
    """A path, and the folders and Markdown files under it, without hidden ones other than those named."""
    yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(it for it in folders if it in hidden or (it[0] != "." and it != "node_modules"))
        files = sorted(it for it in names if it in hidden or (it[0] != "." and is_markdown(it)))
        yield from (Path(folder, name) for name in (*files, *folders))


def markdown_files(path: Path, hidden: Collection[str] = ()) -> list[Path]:
    """A file itself, or the Markdown files under a folder, without links that leave it."""
    if not path.is_dir():
        with opened(path):
            return [path]
    if not os.access(path, os.R_OK | os.X_OK):
        raise InvalidInput(f"{path} cannot be read.", "Check its permissions.")
    root = path.resolve()
    return [it for it in walked(path, hidden) if os.path.isfile(it) and it.resolve().is_relative_to(root)]


def is_markdown(name: str) -> bool:
    return PurePath(name).suffix.lower() in (".md", ".markdown", ".mdc")


def json_records(path: Path, read: Callable[[Position, Fields], Iterable[SourceEntry | Skipped]]) -> Read:
    """Each object of JSON Lines, or of one JSON array, in which its position counts as its line."""
    with opened(path) as file:
        first = True
        for number, line in _lines(file):
            if not (line := line.removeprefix(codecs.BOM_UTF8)).strip():
                continue
            if first and line.lstrip().startswith(b"[") and (items := _array(line, file)) is not None:
                for position, item in enumerate(items, 1):
                    yield from guarded(
                        Position(str(path), position), lambda at, it: read(at, as_fields(it)), item
                    )
                return
            first = False
            yield from guarded(
                Position(str(path), number), lambda at, it: read(at, as_fields(parse_json(it))), line
            )


def csv_records(path: Path, read: Callable[[Position, Fields], Iterable[SourceEntry | Skipped]]) -> Read:
    csv.field_size_limit(MAX_RECORD_BYTES)
    text = decoded(content_of(path, MAX_DOCUMENT_BYTES)).lstrip()
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    rows = csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in rows:
            yield from guarded(
                Position(str(path), rows.line_num), lambda at, it: read(at, as_fields(it)), row
            )
    except csv.Error as error:
        raise InvalidInput(
            f"{path} is not CSV at line {rows.line_num}: {error}.", "Export it again."
        ) from None


def parse_json(content: bytes) -> Any:
    if len(content) > MAX_RECORD_BYTES:
        raise InvalidInput(f"It is over the limit of {MAX_RECORD_BYTES >> 20} MiB.", "Split it.")
    try:
        return orjson.loads(decoded(content))
    except orjson.JSONDecodeError as error:
        raise InvalidInput(f"It is not JSON ({error.msg}).", "Write one JSON object on each line.") from None


def as_fields(value: Any) -> Fields:
    """An object with its keys in lower case, and without its empty values."""
    if not isinstance(value, Mapping):
        raise InvalidInput("It is not a JSON object.", "Write one JSON object on each line.")
    level = list(value.values())
    for _ in range(MAX_DEPTH):
        nested = [it.values() if isinstance(it, dict) else it for it in level if isinstance(it, dict | list)]
        if not nested:
            return {_key(key): it for key, it in value.items() if it not in (None, "", [])}
        level = [item for items in nested for item in items]
    raise InvalidInput(f"It nests deeper than {MAX_DEPTH} levels.", "Flatten it.")


def _lines(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Numbered lines. One past the limit is cut there, which is enough to refuse it."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES + 1), b""), 1):
        yield number, line
        while len(line) > MAX_RECORD_BYTES and not line.endswith(b"\n"):
            line = file.readline(MAX_RECORD_BYTES + 1)


def _array(start: bytes, file: IO[bytes]) -> list[Any] | None:
    """None, with the file left where it was, if the rest of it is no array."""
    rest = file.read(MAX_DOCUMENT_BYTES)
    try:
        return list(orjson.loads(start + rest))
    except orjson.JSONDecodeError:
        file.seek(-len(rest), os.SEEK_CUR)
        return None


@lru_cache(maxsize=1024)
def _key(key: Any) -> str:
    """Redacted first: in lower case, a secret would no longer be recognised."""
    return redact(str(key))[0].strip().lower().replace(" ", "_")


def is_export(fields: Fields) -> bool:
    """Whether a record is one that mnemo wrote."""
    return fields.keys() >= {"level", "status", "source", "strength"}


def memories(path: Path) -> Read:
    def read(place: Position, fields: Fields) -> list[SourceEntry]:
        if "text" not in fields and fields.get("type") in ("entity", "relation"):
            return _graph_record(place, fields)
        keys = tuple(str(fields[key]) for key in ("id", "name") if key in fields)
        return [SourceEntry(place, fields, identity=str(fields.get("id", "")) or None, keys=keys)]

    return json_records(path, read)


def _graph_record(place: Position, fields: Fields) -> list[SourceEntry]:
    """A line of the `memory.jsonl` of MCP's reference server. Each observation and relation is one memory."""

    def words(key: str) -> str:
        return str(fields[key]).replace("_", " ")

    if fields["type"] == "relation":
        text = f"{words('from')} {words('relationtype')} {words('to')}"
        return [SourceEntry(place, {"text": text}, links=(str(fields["from"]), str(fields["to"])))]
    kind, seen = fields.get("entitytype", "entity"), fields.get("observations", [])
    texts = [f"{words('name')}: {it}" for it in ([seen] if isinstance(seen, str) else seen)]
    return [
        SourceEntry(place, {"text": text, "tags": [kind]}, keys=(str(fields["name"]),))
        for text in texts or [f"{words('name')}: {kind}"]
    ]


def turns(path: Path) -> Read:
    return json_records(path, lambda place, fields: [SourceEntry(place, fields, "turn")])
