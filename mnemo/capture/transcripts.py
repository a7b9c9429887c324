"""Streams a transcript line by line, from its start or from where the last reading stopped."""

import codecs
import io
import json
import sys
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from mnemo.capture.conversation import Conversation
from mnemo.capture.formats import FORMATS, Format
from mnemo.errors import InvalidInput

MAX_LINE_BYTES = 64 << 20
"""Room for a prompt with several pasted images, which hosts write inline."""
_BUFFER = 1 << 18
_SEAL_BYTES = 256


@dataclass(frozen=True, slots=True)
class Place:
    """How far a transcript has been read."""

    offset: int = 0
    line: int = 1
    seal: int = 0
    """Checksum of the bytes just before `offset`. When it no longer fits, the file was rewritten."""
    delegated: bool = False


START = Place()


def appendable(path: Path) -> bool:
    """Compressed files and Gemini CLI's older single documents can only be read whole."""
    return path.suffix.lower() not in (".zst", ".json")


def read(
    host: str, path: Path, place: Place = START, budget: int = sys.maxsize
) -> tuple[Conversation, Place]:
    """The turns after `place`, and the place to go on from.

    No more than `budget` bytes of lines are read. A last line that is still being written is left for
    the next reading. Lines that cannot be taken are listed in the conversation's `problems`.
    """
    if not path.is_file():
        raise InvalidInput(
            f"There is no transcript at {path}.", "Give a transcript file, or a folder of them."
        )
    form = FORMATS[host]
    conversation = Conversation(datetime.fromtimestamp(path.stat().st_mtime, UTC))
    with path.open("rb", buffering=_BUFFER) as file:
        if not appendable(path):
            reader = _read_compressed if path.suffix.lower() == ".zst" else _read_document
            reader(file, form, conversation, budget)
            return conversation, START
        place = place if _seal(file, place.offset) == place.seal else START
        conversation.line, conversation.delegated = place.line, place.delegated
        conversation.from_start = not place.offset
        file.seek(place.offset)
        offset = place.offset + _read_lines(file, form, conversation, budget)
        return conversation, Place(offset, conversation.line, _seal(file, offset), conversation.delegated)


def _seal(file: BinaryIO, offset: int) -> int:
    start = file.seek(max(0, offset - _SEAL_BYTES))
    return zlib.crc32(file.read(offset - start))


def _read_lines(file: BinaryIO, form: Format, into: Conversation, budget: int) -> int:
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


def _take(line: bytes, form: Format, into: Conversation) -> bool:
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


def _read_document(file: BinaryIO, form: Format, into: Conversation, budget: int) -> None:
    if not _take(file.read(MAX_LINE_BYTES), form, into):
        file.seek(0)
        _read_lines(file, form, into, budget)


def _read_compressed(file: BinaryIO, form: Format, into: Conversation, budget: int) -> None:
    import zstandard

    stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    try:
        _read_lines(io.BufferedReader(stream, _BUFFER), form, into, budget)
    except zstandard.ZstdError as error:
        into.problem(f"the compressed data is damaged ({error})")
