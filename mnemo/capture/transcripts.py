"""Streams a transcript's turns, from its start or from where the last reading stopped.

The rows are each host's own business, so whatever is unknown is passed over.
"""

import codecs
import io
import json
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from mnemo.capture.conversation import (
    ASSISTANT,
    USER,
    ParsedTranscript,
    Row,
    label,
    mapping,
    mappings,
    string,
    text_of,
)
from mnemo.errors import InvalidInput

MAX_LINE_BYTES = 64 << 20
"""Room for a prompt with several pasted images, which hosts write inline."""
_BUFFER = 1 << 18
_CHECKED_BYTES = 256
_TAIL_BYTES = 1 << 16


@dataclass(frozen=True, slots=True)
class Position:
    """How far a transcript has been read."""

    offset: int = 0
    line: int = 1
    checksum: int = 0
    """Of the bytes just before `offset`. When it no longer fits, the file was rewritten."""
    delegated: bool = False


START = Position()


@dataclass(frozen=True, slots=True)
class _Format:
    take: Callable[[Row, ParsedTranscript], None]
    bulk: bytes | None = None
    """Marks a row that needs no parsing. Its bare quotes cannot occur inside a JSON string."""


def appendable(path: Path) -> bool:
    """Compressed files and Gemini CLI's older single documents can only be read whole."""
    return path.suffix.lower() not in (".zst", ".json")


def read(
    host: str, path: Path, position: Position = START, budget: int = sys.maxsize
) -> tuple[ParsedTranscript, Position]:
    """The turns after `position`, and the position to go on from.

    No more than `budget` bytes of lines are read. A last line that is still being written is left for
    the next reading. Lines that cannot be taken are listed in the conversation's `problems`.
    """
    if not path.is_file():
        raise InvalidInput(
            f"There is no transcript at {path}.", "Give a transcript file, or a folder of them."
        )
    form = _FORMATS[host]
    conversation = ParsedTranscript(datetime.fromtimestamp(path.stat().st_mtime, UTC))
    with path.open("rb", buffering=_BUFFER) as file:
        if not appendable(path):
            reader = _read_compressed if path.suffix.lower() == ".zst" else _read_document
            reader(file, form, conversation, budget)
            return conversation, START
        position = position if _checksum(file, position.offset) == position.checksum else START
        conversation.line, conversation.delegated = position.line, position.delegated
        conversation.from_start = not position.offset
        file.seek(position.offset)
        offset = position.offset + _read_lines(file, form, conversation, budget)
        return conversation, Position(
            offset, conversation.line, _checksum(file, offset), conversation.delegated
        )


def last_answer(host: str, path: Path) -> str:
    """What the agent said last, if that is near the end of the transcript."""
    if not (appendable(path) and path.is_file()):
        return ""
    conversation = ParsedTranscript(datetime.now(UTC))
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        _read_lines(file, _FORMATS[host], conversation, _TAIL_BYTES)
    return next(
        (turn.text for turn in reversed(conversation.turns.values()) if turn.speaker == ASSISTANT), ""
    )


def _checksum(file: BinaryIO, offset: int) -> int:
    start = file.seek(max(0, offset - _CHECKED_BYTES))
    return zlib.crc32(file.read(offset - start))


def _read_lines(
    file: BinaryIO | io.BufferedIOBase, form: _Format, into: ParsedTranscript, budget: int
) -> int:
    """Returns the number of bytes that need not be read again."""
    done = 0
    while line := file.readline(min(MAX_LINE_BYTES, budget - done)):
        size, ended = len(line), line.endswith(b"\n")
        if not ended and size == MAX_LINE_BYTES:
            into.problem(f"the line is over {MAX_LINE_BYTES >> 20} MiB")
            while not ended and (rest := file.readline(_BUFFER)):
                size, ended = size + len(rest), rest.endswith(b"\n")
        elif not (ended and form.bulk and form.bulk in line) and not _take(line, form, into):
            into.problem("not a JSON object" if ended else "the last line is incomplete")
            if not ended:
                break
        done += size
        into.line += ended
        if done >= budget:
            break
    return done


def _take(line: bytes, form: _Format, into: ParsedTranscript) -> bool:
    text = line.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    if not text or text.isspace():
        return True
    try:
        row = json.loads(text)
    except (ValueError, RecursionError):
        return False
    if isinstance(row, dict):
        form.take(row, into)
    return isinstance(row, dict)


def _read_document(file: BinaryIO, form: _Format, into: ParsedTranscript, budget: int) -> None:
    if not _take(file.read(MAX_LINE_BYTES), form, into):
        file.seek(0)
        _read_lines(file, form, into, budget)


def _read_compressed(file: BinaryIO, form: _Format, into: ParsedTranscript, budget: int) -> None:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        with zstd.open(file) as stream:
            _read_lines(stream, form, into, budget)
    except (zstd.ZstdError, EOFError) as error:
        into.problem(f"the compressed data is damaged ({error})")


_CLAUDE_NOT_SAID = (
    "isMeta",
    "isSidechain",
    "isCompactSummary",
    "isVisibleInTranscriptOnly",
    "isApiErrorMessage",
    "toolUseResult",
)
_CLAUDE_NOTICES = ("[Request interrupted", "[This turn ended", "This session is being continued from")


def _claude(row: Row, into: ParsedTranscript) -> None:
    kind = row.get("type")
    if kind not in (USER, ASSISTANT, "attachment"):
        return
    if "message" in row or "attachment" in row:
        into.held(row.get("sessionId"), row.get("cwd"), row.get("gitBranch"))
        # A forked conversation opens with its parent's rows, so the last id is the file's own.
        into.session = label(row.get("sessionId")) or into.session
    if any(row.get(flag) for flag in _CLAUDE_NOT_SAID):
        return
    if kind == "attachment":
        # What the person types while the agent is working is recorded only as an attachment.
        queued = mapping(row.get("attachment"))
        typed = queued.get("type") == "queued_command" and queued.get("commandMode", "prompt") == "prompt"
        if typed and _from_a_person(queued):
            said = text_of(queued.get("prompt"))
            into.say(USER, said, row.get("timestamp"), queued.get("source_uuid") or row.get("uuid"))
        return
    message = mapping(row.get("message"))
    content = message.get("content")
    if message.get("model") == "<synthetic>" or any(
        p.get("type") == "tool_result" for p in mappings(content)
    ):
        return
    text = text_of(content)
    if text and _from_a_person(row) and not text.startswith(_CLAUDE_NOTICES):
        into.say(string(kind), text, row.get("timestamp"), row.get("uuid"))


def _from_a_person(row: Row) -> bool:
    return not row.get("isMeta") and mapping(row.get("origin")).get("kind", "human") == "human"


_CODEX_SPEAKERS = {
    "user_message": USER,
    "UserMessage": USER,
    "agent_message": ASSISTANT,
    "AgentMessage": ASSISTANT,
}
_CODEX_REQUEST = "## My request for Codex:"


def _codex(row: Row, into: ParsedTranscript) -> None:
    """Only events are read: `response_item` rows repeat them, and pass injected context off as the user's."""
    payload = mapping(row.get("payload"))
    if row.get("type") == "session_meta":
        into.held(payload.get("id"), payload.get("cwd"), mapping(payload.get("git")).get("branch"))
        into.provider = into.provider or label(payload.get("model_provider"))
        into.delegated |= "subagent" in mapping(payload.get("source"))
    elif row.get("type") == "event_msg":
        item = mapping(payload.get("item")) if payload.get("type") == "item_completed" else payload
        if speaker := _CODEX_SPEAKERS.get(string(item.get("type"))):
            text = text_of(item.get("message") or item.get("content"))
            # The editor extensions put open files and selections before the request.
            text = text.rpartition(_CODEX_REQUEST)[2] if speaker == USER else text
            last = next(reversed(into.turns.values()), None)
            if not (last and last.speaker == speaker and last.text == text.strip()):
                into.say(speaker, text, row.get("timestamp"))


_GEMINI_SPEAKERS = {"user": USER, "gemini": ASSISTANT}
_GEMINI_ATTACHED = "--- Content from referenced files ---"


def _gemini(row: Row, into: ParsedTranscript) -> None:
    """Replays the log. A rewind reaches only as far back as this reading does."""
    if "$rewindTo" in row:
        target = string(row["$rewindTo"])
        while target in into.order:
            into.turns.pop(into.order.popitem()[0], None)
    elif "id" in row:
        _gemini_message(row, into)
    else:
        header = mapping(row.get("$set")) or row
        if "projectHash" in header or "messages" in header or "startTime" in header:
            into.held(header.get("sessionId"))
        into.delegated |= header.get("kind") == "subagent"
        messages = mappings(header.get("messages"))
        into.from_start |= bool(messages)
        # Compression also replaces the history, by a summary; what it sums up was still said.
        if messages and not any("<state_snapshot>" in text_of(m.get("content")) for m in messages[:3]):
            into.turns.clear()
        for message in messages:
            _gemini_message(message, into)


def _gemini_message(message: Row, into: ParsedTranscript) -> None:
    into.order[string(message.get("id"))] = None
    speaker = _GEMINI_SPEAKERS.get(string(message.get("type")))
    content = message.get("displayContent") or message.get("content")
    if speaker and not any("functionResponse" in part for part in mappings(content)):
        text = text_of(content).partition(_GEMINI_ATTACHED)[0]
        into.say(speaker, text, message.get("timestamp"), message.get("id"))


def _cursor(row: Row, into: ParsedTranscript) -> None:
    if row.get("role") in (USER, ASSISTANT):
        text = text_of(mapping(row.get("message")).get("content"))
        if row["role"] == USER and "<user_query>" in text:
            text = text.partition("<user_query>")[2].partition("</user_query>")[0]
        into.say(row["role"], text)


def _copilot(row: Row, into: ParsedTranscript) -> None:
    data = mapping(row.get("data"))
    if row.get("type") == "session.start":
        context = mapping(data.get("context"))
        into.held(data.get("sessionId"), context.get("cwd"), context.get("branch"))
    elif row.get("type") in ("user.message", "assistant.message"):
        indirect = row.get("agentId") or row.get("checkpoint") or data.get("parentToolCallId")
        injected = data.get("isAutopilotContinuation") or data.get("source") not in (None, "user")
        if not indirect and not injected:
            speaker = row["type"].partition(".")[0]
            into.say(speaker, text_of(data.get("content")), row.get("timestamp"), row.get("id"))


_FORMATS = {
    "claude": _Format(_claude, b'"type":"tool_result"'),
    "codex": _Format(_codex, b'"type":"response_item"'),
    "gemini": _Format(_gemini),
    "cursor": _Format(_cursor),
    "copilot": _Format(_copilot),
}
