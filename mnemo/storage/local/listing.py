"""`MEMORY.md`: a store's strongest memories, for people to browse. Nothing reads it back."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import quote

from mnemo.records import Memory
from mnemo.storage.memory_file import summary

_MARKUP = re.compile(r"[\\\[\]<>]")
_SMALL_TEXT = 4096
_NOTICE = "(generated: edit the linked files, not this one)"
HEADER_LINES = 2


def render(strongest: Sequence[Memory], more: bool) -> bytes:
    extent = f"The {len(strongest)} strongest memories here" if more else "The memories here"
    lines = [f"# {extent} {_NOTICE}", ""]
    return "\n".join([*lines, *map(_line, strongest), ""]).encode()


def is_generated(content: bytes) -> bool:
    """A crash can leave the file empty, or full of zeros."""
    return _NOTICE.encode() in content[:200] or not content.strip(b"\0")


def _line(memory: Memory) -> str:
    line = _small_line if len(memory.text) < _SMALL_TEXT else _small_line.__wrapped__
    return line(memory.path or "", memory.name, memory.type, memory.description, memory.text)


@lru_cache(maxsize=1024)
def _small_line(path: str, name: str, type: str, description: str, text: str) -> str:
    file = quote(os.fsencode(os.path.basename(path)))
    return f"- [{_plain(name)}]({file}) ({type}): {_plain(description or summary(text))}"


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
