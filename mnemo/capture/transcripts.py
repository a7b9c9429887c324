"""Streams a transcript's turns, from its start or from where the last reading stopped.

What a row means is for the host's reader to say.
"""

import codecs
import io
import json
import sys
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from mnemo.capture.conversation import (
    ASSISTANT,
    ParsedTranscript,
)
from mnemo.capture.readers import READERS, Reader
from mnemo.errors import InvalidInput
from mnemo.records import Turn
from mnemo.workspace import Workspace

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
    turn: str | None = None
    """The id of the last turn, which takes the edits that follow it."""
    forked: bool = False
    withheld: bool = False


START = Position()


def appendable(path: Path) -> bool:
    """Compressed files and Gemini CLI's older single documents can only be read whole."""
    return path.suffix.lower() not in (".zst", ".json")


def read(
    host: str, path: Path, position: Position = START, budget: int = sys.maxsize, ws: Workspace | None = None
) -> tuple[ParsedTranscript, Position]:
    """The turns after `position`, and the position to go on from.

    No more than `budget` bytes of lines are read. A last line that is still being written is left for
    the next reading. Lines that cannot be taken are listed in the conversation's `problems`.
    Given the workspace in which it was held, the turns name the files that were edited.
    """
    if not path.is_file():
        raise InvalidInput(
            f"There is no transcript at {path}.", "Give a transcript file, or a folder of them."
        )
    reader = READERS[host]
    conversation = ParsedTranscript(datetime.fromtimestamp(path.stat().st_mtime, UTC))
    if ws:
        conversation.checkout, conversation.working_folder = ws.checkout, str(ws.folder)
    with path.open("rb", buffering=_BUFFER) as file:
        if not appendable(path):
            whole = _read_compressed if path.suffix.lower() == ".zst" else _read_document
            whole(file, reader, conversation, budget)
            return conversation, START
        position = position if _checksum(file, position.offset) == position.checksum else START
        conversation.line, conversation.delegated = position.line, position.delegated
        conversation.forked, conversation.withheld = position.forked, position.withheld
        conversation.from_start = not position.offset
        conversation.earlier = (
            Turn(position.turn, ASSISTANT, "", conversation.time) if position.turn else None
        )
        file.seek(position.offset)
        offset = position.offset + _read_lines(file, reader, conversation, budget)
        last = conversation.last.id if conversation.last else None
        flags = conversation.forked, conversation.withheld
        return conversation, Position(
            offset, conversation.line, _checksum(file, offset), conversation.delegated, last, *flags
        )


def last_answer(host: str, path: Path) -> str:
    """What the agent said last, if that is near the end of the transcript."""
    if not (appendable(path) and path.is_file()):
        return ""
    conversation = ParsedTranscript(datetime.now(UTC))
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        _read_lines(file, READERS[host], conversation, _TAIL_BYTES)
    return next(
        (turn.text for turn in reversed(conversation.turns.values()) if turn.speaker == ASSISTANT), ""
    )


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
