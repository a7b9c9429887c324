"""The turns found so far in one transcript. Each host's reader adds to it, row by row."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from mnemo.capture.spoken import spoken
from mnemo.dates import parse_date
from mnemo.errors import UsageError
from mnemo.records import MAX_TEXT_BYTES, Turn

Row = Mapping[str, Any]
MAX_PROBLEMS = 100
_MAX_LABEL = 200
_MAX_PATH = 4096


@dataclass(slots=True)
class Conversation:
    time: datetime
    """Stands in where a row has no time of its own."""
    dated: bool = False
    """Whether any turn had a time of its own."""
    from_start: bool = True
    """Whether this reading began at the first turn, which may have been read before."""
    line: int = 1
    session: str | None = None
    folder: str | None = None
    branch: str | None = None
    provider: str | None = None
    """Codex's name for the service with which it was held."""
    delegated: bool = False
    """A subagent's transcript: its "user" is another agent."""
    recognised: bool = False
    """Whether any row had this host's shape."""
    turns: dict[str, Turn] = field(default_factory=dict)
    order: dict[str, None] = field(default_factory=dict)
    """The id of every message, spoken or not, for a log that can rewind to one."""
    problems: list[tuple[int, str]] = field(default_factory=list)

    def held(self, session: object, folder: object = None, branch: object = None) -> None:
        """Note which conversation this is, and where. The first session and folder stand."""
        self.recognised = True
        self.session = self.session or label(session)
        self.folder = self.folder or label(folder, _MAX_PATH)
        self.branch = label(branch) or self.branch

    def say(self, speaker: str, text: str, time: object = None, id: object = None) -> None:
        """Add a turn, or replace the one with this id. Without an id, its line and text give it one."""
        self.recognised = True
        if self.delegated or not (text := spoken(text)):
            return
        encoded = text.encode()
        if len(encoded) > MAX_TEXT_BYTES:
            self.problem(f"the message is over {MAX_TEXT_BYTES >> 20} MiB")
            return
        # Sixteen bits tell a rewritten line from the old one, and give nothing of the text away.
        name = label(id) or f"{self.line}-{zlib.crc32(encoded) & 0xFFFF:04x}"
        self.turns[name] = Turn(name, speaker, text, self._moment(time))

    def problem(self, reason: str) -> None:
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append((self.line, reason))
        elif len(self.problems) == MAX_PROBLEMS:
            self.problems.append((self.line, "more lines were skipped, and are not listed"))

    def _moment(self, time: object) -> datetime:
        if isinstance(time, str):
            with suppress(UsageError):
                self.time, self.dated = parse_date(time), True
        return self.time


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def label(value: object, limit: int = _MAX_LABEL) -> str | None:
    """An id, a branch or a path, if it is fit to be stored as one."""
    text = string(value)
    return text if 0 < len(text) <= limit and text.isprintable() else None


def mapping(value: object) -> Row:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Row]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(content: object) -> str:
    """A message's text, given as a string or as parts. Thoughts, tool calls and images are left out."""
    if isinstance(content, str):
        return content
    parts = content if isinstance(content, list) else [content]
    return "\n".join(text for part in parts if (text := _text_of_part(part)))


def _text_of_part(part: object) -> str:
    fields = mapping(part)
    if fields.get("type", "text") in ("text", "Text") and not fields.get("thought"):
        return string(fields.get("text")) or string(part)
    return ""
