"""Records as JSON objects, and back. A memory's keys are those of its frontmatter."""

import re
from dataclasses import replace
from typing import Any, get_args

from mnemo import dates
from mnemo.errors import InvalidInput
from mnemo.exchange.sources import entries
from mnemo.exchange.sources.entries import Fields, read_time
from mnemo.memory.draft import checked_labels, checked_text, draft
from mnemo.records import (
    TIME_FIELDS,
    Level,
    Memory,
    Status,
    Turn,
    derived_id,
    is_edited_path,
    may_be_global,
)
from mnemo.storage.formats.memory_file import READERS, plain, read_keys
from mnemo.workspace import Workspace

MAX_EXTRA_CHARACTERS = 256 << 10
_OUTSIDE_FRONTMATTER = ("text", "level", "status", "extra")


def from_memory(memory: Memory) -> Fields:
    values = {key: plain(getattr(memory, key)) for key in ("text", "level", "status", *READERS, "extra")}
    values["pinned"] = memory.pinned or None
    return {key: value for key, value in values.items() if key == "tags" or value not in (None, "", [], {})}


def to_memory(ws: Workspace, fields: Fields, level: Level) -> Memory:
    """Validated and redacted. An id that is not mnemo's own is kept aside, and the memory's left empty."""
    if not isinstance(fields.get("text"), str):
        raise InvalidInput("It has no `text`.", "Give each record a `text`, or name its format with --from.")
    status = str(fields.get("status", "active")).lower()
    extra = {key: it for key, it in fields.items() if key not in READERS and key not in _OUTSIDE_FRONTMATTER}
    extra |= fields.get("extra", {})
    if status not in get_args(Status):
        extra["original_status"], status = status, "active"
    written = {key: _as_written(key, value) for key, value in fields.items() if key in READERS}
    is_export = entries.is_export(fields)
    if not is_export:
        if "id" in written and not re.fullmatch("[0-9a-f]{16}", str(written["id"])):
            extra["original_id"] = written.pop("id")
        if written.get("source", "import") != "import":
            extra["original_source"] = written.pop("source")
    values = read_keys(written)
    if level == "global" and not may_be_global(values.get("type")):
        extra["original_type"] = values.pop("type")
    if len(str(extra)) + len(str(written)) > MAX_EXTRA_CHARACTERS:
        raise InvalidInput("Its fields other than `text` are over the limit of 256 KiB.", "Shorten them.")
    name, tags = values.pop("name", "")[:200], values.pop("tags", ())
    drafted = draft(
        ws, fields["text"], type=values.get("type"), level=level, name=name, tags=tags, source="import"
    )
    defaults: Fields = {
        "id": "",
        "branch": None,
        "archived_for": "forgotten" if status == "archived" and not is_export else None,
    }
    defaults |= {"status": status, "extra": extra, "arrived_at": None if is_export else drafted.arrived_at}
    return replace(drafted, **(defaults | values))


def from_turn(session: str, turn: Turn) -> Fields:
    return {
        "session": session,
        "id": turn.id,
        "speaker": turn.speaker,
        "text": turn.text,
        "time": dates.stamp(turn.time),
        **({"files": list(turn.files)} if turn.files else {}),
    }


def to_turn(ws: Workspace, fields: Fields) -> tuple[str, Turn]:
    """A session and its turn."""
    text, time = checked_text(ws, fields["text"]), read_time(fields["time"])
    session, speaker = label(ws, fields["session"]), label(ws, fields.get("speaker", "user"))
    id = label(ws, fields["id"]) if "id" in fields else derived_id(speaker, text, str(time))
    return session, Turn(id, speaker, text, time).with_files(edited_files(fields))


def edited_files(turn: Fields) -> list[str]:
    files = turn.get("files") or []
    if not isinstance(files, list) or not all(isinstance(it, str) and is_edited_path(it) for it in files):
        raise InvalidInput("A turn's files are not a list of paths.", "Give each from the checkout's root.")
    return files


def label(ws: Workspace, value: Any) -> str:
    if isinstance(value, dict | list) or not (labels := checked_labels(ws, [str(value)], "label")):
        raise InvalidInput("A session, id or speaker is blank or not text.", "Give each as a string.")
    return labels[0]


def _as_written(key: str, value: Any) -> Any:
    """Frontmatter is read from strings."""
    if key in TIME_FIELDS:
        return dates.stamp(read_time(value))
    if isinstance(value, list):
        return [_as_written("", item) for item in value]
    if isinstance(value, str):
        return value.strip()
    return str(value).lower() if isinstance(value, bool | int | float) else value
