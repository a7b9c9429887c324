"""One file of a checkout, read without ever leaving the checkout."""

import hashlib
import os
import stat
import time
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from mnemo.code import outline
from mnemo.code.languages import NOT_CODE, language_of, parse
from mnemo.code.outline import Definition

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_FILE_BYTES = 2 << 20
COARSEST_TICK_SECONDS = 2

_UNREAD = b"\0too large"


@dataclass(frozen=True)
class Source:
    """A file's content. What is derived from it is worked out once, when first asked for."""

    path: str
    raw: bytes
    """For a file over the limit, only its size and time, which pass for binary content."""

    @cached_property
    def language(self) -> str:
        return language_of(self.path)

    @property
    def is_binary(self) -> bool:
        return b"\0" in self.raw[:8000]

    @property
    def is_too_large(self) -> bool:
        return self.raw.startswith(_UNREAD)

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.raw).digest()[:16]

    @cached_property
    def text(self) -> str:
        return self.raw.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    @cached_property
    def content(self) -> bytes:
        """`text` as UTF-8: what the offsets in `tree` count."""
        return self.text.encode()

    @cached_property
    def lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")

    @cached_property
    def tree(self) -> "Node | None":
        return None if self.is_binary else parse(self.path, self.content)

    @cached_property
    def definitions(self) -> list[Definition]:
        if self.tree is not None:
            return outline.syntax_definitions(self.tree, self.language, self.content)
        if self.language == "markdown":
            return outline.sections(self.lines)
        return [] if self.language in NOT_CODE else outline.declared_definitions(self.lines)

    @cached_property
    def hashes(self) -> dict[tuple[int, int], str]:
        """The code hashes of the line ranges that have been asked for."""
        return {}

    def named(self, symbol: str) -> list[Definition]:
        """Definitions of exactly this symbol, or else those whose qualified name ends with it."""
        tail = outline.dotted(symbol)
        ordered = sorted(self.definitions, key=lambda definition: definition.kind == "scope")
        exact = [definition for definition in ordered if definition.symbol in (symbol, tail)]
        return exact or [definition for definition in ordered if outline.ends_with(definition.symbol, tail)]


def resolve(root: Path, path: str) -> str | None:
    """The real location of a path from the root, or None where that is outside the checkout or in `.git`."""
    if "\0" in path:
        return None
    top = os.path.join(root, "")
    real = top + path if _is_direct(top, path) else os.path.realpath(os.path.join(top, path))
    inside = (real + os.sep).startswith(top) and ".git" not in real[len(top) :].lower().split(os.sep)
    return real if inside else None


def _is_direct(top: str, path: str) -> bool:
    """Whether it passes no link. The root is real already, and `realpath` would look at all of it again."""
    parts = path.split("/")
    if os.name == "nt" or not {"", ".", ".."}.isdisjoint(parts):
        return False
    return not any(os.path.islink(top + step) for step in accumulate(parts, "{}/{}".format))


def stamp(status: os.stat_result) -> int:
    """A number that differs after any write, even one that restores the modification time."""
    return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))


def read(root: Path, path: str) -> Source | None:
    """None unless it is a readable, plain file inside the checkout."""
    return _read(root, path, cached=False)


def read_cached(root: Path, path: str) -> Source | None:
    """As `read`, but a file that has not changed since it was last read is not parsed again."""
    return _read(root, path, cached=True)


def _read(root: Path, path: str, *, cached: bool) -> Source | None:
    real = resolve(root, path)
    try:
        if real is None or not stat.S_ISREG((status := os.stat(real)).st_mode):
            return None
        if status.st_size > MAX_FILE_BYTES:
            return Source(path, b"%s %d %d" % (_UNREAD, status.st_size, status.st_mtime_ns))
        if not cached:
            return _load(real, path)
        is_settled = time.time() - status.st_ctime > COARSEST_TICK_SECONDS
        return _load_once(real, path, stamp(status)) if is_settled else _first_seen(_load(real, path))
    except OSError:
        return None


def _load(real: str, path: str) -> Source:
    with open(real, "rb") as file:
        return Source(path, file.read())


@lru_cache(maxsize=48)
def _load_once(real: str, path: str, _stamp: int) -> Source:
    return _first_seen(_load(real, path))


@lru_cache(maxsize=48)
def _first_seen(source: Source) -> Source:
    return source
