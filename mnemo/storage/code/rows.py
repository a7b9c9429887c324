"""What goes into a checkout's index and comes out of it, as plain data."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

ENTRY = [("term", "<u4"), ("chunk", "<u4"), ("body", "u1"), ("name", "u1"), ("path", "u1")]
"""A posting: the hash of a term, a chunk, and the term's weight in its text, symbol and path."""

Entries: TypeAlias = "NDArray[np.void]"


class Chunk(NamedTuple):
    start: int
    end: int
    symbol: str | None
    summary: str
    """The few words, if any, that are embedded for it. Its text is not stored, but read from the file."""


class Symbol(NamedTuple):
    name: str
    symbol: str
    kind: str
    start: int
    end: int
    chunk: int
    """The chunk that it starts in: counted within its file on the way in, a key on the way out."""


@dataclass(frozen=True, slots=True)
class ParsedFile:
    path: str
    stamp: int
    digest: bytes
    skipped: str | None = None
    unchanged: bool = False
    has_secrets: bool = False
    chunks: list[Chunk] = field(default_factory=list)
    lengths: bytes = b""
    """Each chunk's number of terms, as `<u4`."""
    symbols: list[Symbol] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Batch:
    files: list[ParsedFile]
    entries: Entries
    """In order of term. Chunks are counted from 0 across `files`."""


class IndexedFile(NamedTuple):
    path: str
    skipped: str | None
    has_secrets: bool
    first: int
    """The key of its first chunk; the others follow without a gap."""
    lengths: bytes
    stamp: int
    digest: bytes

    @property
    def size(self) -> int:
        return len(self.lengths) // 4


@dataclass(frozen=True, slots=True)
class Counts:
    files: int = 0
    chunks: int = 0
    pending: int = 0
    """Chunks that have no vector yet."""
    commits: int = 0
