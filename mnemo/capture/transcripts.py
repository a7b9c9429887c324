"""Streams a transcript's turns, from its start or from where the last reading stopped.

What a row means is for the host's reader to say.
"""

import codecs
import io
import json
import mmap
import os
import re
import sys
import zlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from mnemo.capture.conversation import ParsedTranscript
from mnemo.capture.readers import READERS, Reader
from mnemo.errors import InvalidInput
from mnemo.records import ASSISTANT, Turn
from mnemo.storage.sqlite import opencode
from mnemo.text import frame
from mnemo.workspace import Workspace

MAX_LINE_BYTES = 64 << 20
"""Room for a prompt with several pasted images, which hosts write inline."""
_BUFFER = 1 << 18
_CHECKED_BYTES = 256
_TAIL_BYTES = 1 << 16
_MAX_FORKS = 20
_COMPACTIONS = (
    b'"compact_boundary"',
    b'"type":"compacted"',
    b'"type": "compacted"',
    b'"type":"compaction"',
    b'"chat_compression"',
)
_FRAME_IN_JSON = re.compile(
    rf'{re.escape(frame.OPEN)}(?:[^"\\\n]|\\.){{,60000}}?{re.escape(frame.CLOSE)}'.encode()
)
_BASE = re.compile(rb'"history_base":\{"thread_id":"([\w-]{1,80})"[^{}]*"end_byte_offset":(\d{1,15})')


@dataclass(frozen=True, slots=True)
class ReadPosition:
    """How far a transcript has been read."""

    offset: int = 0
    """In bytes; in a database, the time of the last finished answer."""
    line: int = 1
    checksum: int = 0
    """Of the bytes just before `offset`. When it no longer fits, the file was rewritten."""
    delegated: bool = False
    turn: str | None = None
    """The id of the last turn, which takes the edits that follow it."""
    forked: bool = False
    withheld: bool = False


START = ReadPosition()


def extent_of(path: Path) -> list[int] | None:
    """The offset of its end, and when it last changed. None if there is no such transcript."""
    if opencode.is_session(path):
        return opencode.version(path)
    if not os.path.isfile(path):
        return None
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def appendable(path: Path) -> bool:
    """Compressed files and Gemini CLI's older single documents can only be read whole."""
    return path.suffix.lower() not in (".zst", ".json")


def read(
    host: str,
    path: Path,
    position: ReadPosition = START,
    budget: int = sys.maxsize,
    ws: Workspace | None = None,
) -> tuple[ParsedTranscript, ReadPosition]:
    """The turns after `position`, and the position to go on from.

    No more than `budget` bytes of lines are read. A last line that is still being written is left for
    the next reading. Lines that cannot be taken are listed in the conversation's `problems`.
    Given the workspace in which it was held, the turns name the files that were edited.
    """
    if not (version := extent_of(path)):
        raise InvalidInput(
            f"There is no transcript at {path}.", "Give a transcript file, or a folder of them."
        )
    reader = READERS[host]
    conversation = ParsedTranscript(datetime.fromtimestamp(version[1] / 1e9, UTC))
    if ws:
        conversation.checkout, conversation.working_folder = ws.checkout, str(ws.folder)
    if opencode.is_session(path):
        _resume(conversation, position)
        return conversation, _reached(
            conversation, _read_session(path, conversation, position.offset, budget)
        )
    with path.open("rb", buffering=_BUFFER) as file:
        if not appendable(path):
            whole = _read_compressed if path.suffix.lower() == ".zst" else _read_document
            whole(file, reader, conversation, budget)
            return conversation, START
        position = position if _checksum(file, position.offset) == position.checksum else START
        _resume(conversation, position)
        file.seek(position.offset)
        offset = position.offset + _read_lines(file, reader, conversation, budget)
        return conversation, _reached(conversation, offset, _checksum(file, offset))


def _resume(conversation: ParsedTranscript, position: ReadPosition) -> None:
    conversation.line, conversation.delegated = position.line, position.delegated
    conversation.forked, conversation.withheld = position.forked, position.withheld
    conversation.from_start = not position.offset
    conversation.earlier = Turn(position.turn, ASSISTANT, "", conversation.time) if position.turn else None


def _reached(conversation: ParsedTranscript, offset: int, checksum: int = 0) -> ReadPosition:
    last = conversation.last.id if conversation.last else None
    flags = conversation.forked, conversation.withheld
    return ReadPosition(offset, conversation.line, checksum, conversation.delegated, last, *flags)


def last_answer(host: str, path: Path) -> str:
    """What the agent said last, if that is near the end of the transcript."""
    if not (appendable(path) and (version := extent_of(path))):
        return ""
    conversation = ParsedTranscript(datetime.now(UTC))
    if opencode.is_session(path):
        _read_session(path, conversation, version[0] - 1, _TAIL_BYTES)
    else:
        with path.open("rb") as file:
            file.seek(max(0, version[0] - _TAIL_BYTES))
            _read_lines(file, READERS[host], conversation, _TAIL_BYTES)
    return next(
        (turn.text for turn in reversed(conversation.turns.values()) if turn.speaker == ASSISTANT), ""
    )


def frames(path: Path) -> list[str] | None:
    """What has been injected since the last compaction. None if the transcript cannot be read.

    Every host's transcript is JSON, so a frame can be found without knowing the rows around it.
    """
    with suppress(OSError, ValueError):
        # Where a host keeps the hook's own output too, that copy is escaped twice, and has no line break.
        texts = (json.loads(b'"%s"' % it) for it in dict.fromkeys(_framed(path, sys.maxsize, _MAX_FORKS)))
        return [text for text in texts if "\n" in text]
    return None


def _framed(path: Path, end: int, forks: int) -> list[bytes]:
    """A fork of Codex's holds no copy of its parent, but names it and how much of it counts."""

    def search(rows: bytes | mmap.mmap) -> list[bytes]:
        start = max(rows.rfind(mark, 0, end) for mark in _COMPACTIONS)
        found = _FRAME_IN_JSON.findall(rows, max(0, start), end)
        base = _BASE.search(rows, 0, rows.find(b"\n")) if start < 0 and forks else None
        if base and (parent := next(path.parent.glob(f"../../../*/*/*/*{base[1].decode()}.jsonl"), None)):
            return [*_framed(parent, int(base[2]), forks - 1), *found]
        return found

    if opencode.is_session(path):
        return search(b"\n".join(row for _, row in opencode.messages(path)))
    if not path.is_file():
        raise FileNotFoundError(path)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as rows:
        return search(rows)


def _read_session(path: Path, into: ParsedTranscript, offset: int, budget: int) -> int:
    """Returns the offset to go on from. What follows the last finished answer will be read again."""
    reader = READERS["opencode"]
    reader.take({"info": opencode.header(path)}, into)
    for finished, row in opencode.messages(path, offset):
        if not _take(row, reader, into):
            into.problem("not a JSON object")
        into.line += 1
        offset, budget = finished or offset, budget - len(row)
        if finished and budget <= 0:
            break
    return offset


def _checksum(file: BinaryIO, offset: int) -> int:
    start = file.seek(max(0, offset - _CHECKED_BYTES))
    return zlib.crc32(file.read(offset - start))


def _read_lines(
    file: BinaryIO | io.BufferedIOBase, reader: Reader, into: ParsedTranscript, budget: int
) -> int:
    """Returns the number of bytes that need not be read again."""
    done = 0
    while line := file.readline(min(MAX_LINE_BYTES, budget - done)):
        size, ended = len(line), line.endswith(b"\n")
        if not ended and size == MAX_LINE_BYTES:
            into.problem(f"the line is over {MAX_LINE_BYTES >> 20} MiB")
            while not ended and (rest := file.readline(_BUFFER)):
                size, ended = size + len(rest), rest.endswith(b"\n")
        elif not (ended and reader.passes_over(line)) and not _take(line, reader, into):
            into.problem("not a JSON object" if ended else "the last line is incomplete")
            if not ended:
                break
        done += size
        into.line += ended
        if done >= budget:
            break
    return done


def _take(line: bytes, reader: Reader, into: ParsedTranscript) -> bool:
    text = line.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    if not text or text.isspace():
        return True
    try:
        row = json.loads(text)
    except (ValueError, RecursionError):
        return False
    if isinstance(row, dict):
        reader.take(row, into)
    return isinstance(row, dict)


def _read_document(file: BinaryIO, reader: Reader, into: ParsedTranscript, budget: int) -> None:
    if not _take(file.read(MAX_LINE_BYTES), reader, into):
        file.seek(0)
        _read_lines(file, reader, into, budget)


def _read_compressed(file: BinaryIO, reader: Reader, into: ParsedTranscript, budget: int) -> None:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        with zstd.open(file) as stream:
            _read_lines(stream, reader, into, budget)
    except (zstd.ZstdError, EOFError) as error:
        into.problem(f"the compressed data is damaged ({error})")
