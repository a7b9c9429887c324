"""`MEMORY.md`: a store's strongest memories, for people to browse. Nothing reads it back."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import quote

from mnemo.records import Memory
from mnemo.storage.formats.memory_file import summary

_MARKUP = re.compile(r"[\\\[\]<>]")
_LINE = re.compile(rb"- \[.*\]\(\S+\) \(\w+\): ")
_SMALL_TEXT = 4096
_NOTICE = "(generated: edit the linked files, not this one)"
HEADER_LINES = 2


def render(strongest: Sequence[Memory], more: bool) -> bytes:
    extent = f"The {len(strongest)} strongest memories here" if more else "The memories here"
    lines = [f"# {extent} {_NOTICE}", ""]
    return "\n".join([*lines, *map(_line, strongest), ""]).encode()


def written_by_hand(content: bytes) -> bytes:
    """A file that is a person's, or the lines that they added. A crash can leave zeros, or part of a line."""
    if _NOTICE.encode() not in content[:200]:
        return content if content.strip(b"\0") else b""
    *lines, last = content.replace(b"\0", b"").splitlines(keepends=True)
    is_torn = last.startswith(b"- [") and not last.endswith(b"\n")
    added = (it for it in (lines if is_torn else [*lines, last]) if it.strip())
    return b"".join(it for it in added if _NOTICE.encode() not in it and not _LINE.match(it))


def _line(memory: Memory) -> str:
    line = _small_line if len(memory.text) < _SMALL_TEXT else _small_line.__wrapped__
    return line(memory.path or "", memory.name, memory.type, memory.description, memory.text)


@lru_cache(maxsize=1024)
def _small_line(path: str, name: str, type: str, description: str, text: str) -> str:
    file = quote(os.fsencode(os.path.basename(path)))
    return " ".join(
        f"- [{_plain(name)}]({file}) ({type}): {_plain(description or summary(text))}".splitlines()
    )


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
