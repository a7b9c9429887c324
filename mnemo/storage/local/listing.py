"""`MEMORY.md`: a store's strongest memories, for people to browse. Nothing reads it back."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from mnemo.records import Memory
from mnemo.storage.memory_file import summary

_MARKUP = re.compile(r"[\\\[\]<>]")
HEADER_LINES = 2


def render(strongest: Sequence[Memory], more: bool) -> bytes:
    extent = f"The {len(strongest)} strongest memories here" if more else "The memories here"
    lines = [f"# {extent} (generated: edit the linked files, not this one)", ""]
    return "\n".join([*lines, *map(_line, strongest), ""]).encode()


def _line(memory: Memory) -> str:
    file = quote((memory.path or "").rpartition("/")[2].rpartition("\\")[2])
    description = _plain(memory.description or summary(memory.text))
    return f"- [{_plain(memory.name)}]({file}) ({memory.type}): {description}"


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
