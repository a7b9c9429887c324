"""From a file to what is indexed of it: its chunks, a summary of each to embed, and their keywords."""

import posixpath
import re
import zlib
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from heapq import nlargest
from itertools import groupby, takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnemo.checkout import Checkout
from mnemo.code.files import SourceFile, read, skipped_by_content
from mnemo.code.syntax import ABOVE_A_DEFINITION, NOT_CODE, Definition
from mnemo.redact import redact
from mnemo.storage.code.rows import ENTRY, Batch, Chunk, Entries, ParsedFile, Symbol
from mnemo.text.english import STOP_WORDS
from mnemo.text.terms import MAX_TERM, terms

MAX_CHUNK_CHARS = 6000
PARAGRAPH_CHARS = 1200
"""Short paragraphs are gathered up to this size, or to a sixteenth of a small file."""
LONG_VALUE = 5
"""A constant of fewer lines shares a chunk with its neighbours."""

_COPYRIGHT = re.compile(r"(?i)copyright (?:\(c\)|©|\d{4}|\w+,? \w+)|licensed (?:to|under) ")
_TERMS = re.compile(r"(?i)licen[sc]e|warrant|damage|the software")
_SUBSTANCE = re.compile(r"\b(?!(?:end|endif|else|private|protected|public)\b)\w")

SUMMARY_WORDS = 12
ALWAYS_EMBEDDED = 6
CHARS_PER_SUMMARY = 1600

_COMMENT = re.compile(r"\s*(?://[/!]?|/\*+!?|\*(?=\s|$|/)|#+(?=\s|$)|--(?=\s))(.*)")
_DOCSTRING = re.compile(r"""\s*[rRuU]?("{3}|'{3})(.*)""")
_MARKUP = re.compile(r"</?\w+[^>]{0,80}>|\{@\w+|\w+://\S+|:\w+:")
_SENTENCE_END = re.compile(r"(?<=[a-z)`]{2})\.\s|\s@\w")
_LICENCE = re.compile(r"(?i)copyright|licen[sc]e|spdx|frozen_string|coding[:=]|eslint|go:build")
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+|[^\W\d_a-zA-Z]+")
_SYNTAX = re.compile(
    "def|class|self|cls|return|import|from|func|function|const|let|var|public|private|protected|static|final"
    "|void|int|new|export|else|elif|end|nil|null|none|true|false|pub|mut|fn|override|include|struct|package"
    "|using|use|require|namespace|str|string|bool|boolean|char|unsigned|err|throws|async|await|redacted"
)

OWN, OUTER = 2, 1
"""The weights of a definition's own name against its owner's, and of a file's name against its folders'."""

_WORD_BYTES = bytes(
    byte if chr(byte).isalnum() or byte == ord("_") or byte > 127 else ord(" ") for byte in range(256)
)

_MESSAGE = re.compile(r"""["'`]((?:[^"'`\n ,=(]*+[ ,]++){2}[^"'`\n]*+)""")

MAX_VOCABULARY = 500_000


class Piece(NamedTuple):
    start: int
    end: int
    owner: Definition | None = None


def by_syntax(source: SourceFile, max_lines: int) -> Iterator[Piece]:
    """A piece for each definition with the comment above it. A class keeps what its methods leave over."""
    if not source.definitions:
        yield from by_paragraph(source, max_lines)
        return
    line = _licence_lines(source.lines) + 1
    for _, run in groupby(_owners(source, max_lines)[line - 1 :], key=lambda owner: owner and owner.symbol):
        owners = list(run)
        for start, end in _split(source.lines, line, line + len(owners) - 1, max_lines, MAX_CHUNK_CHARS):
            owner = owners[start - line]
            # What is left between and after methods is often just `}` or `end`.
            if any(map(_SUBSTANCE.search, source.lines[start - 1 : end])):
                yield Piece(start, end, owner)
        line += len(owners)


def by_paragraph(source: SourceFile, max_lines: int) -> Iterator[Piece]:
    enough = min(PARAGRAPH_CHARS, len(source.text) // 16)
    return (Piece(*span) for span in _split(source.lines, 1, len(source.lines), max_lines, enough))


def by_lines(source: SourceFile, max_lines: int) -> Iterator[Piece]:
    for start in range(1, len(source.lines) + 1, max_lines):
        lines = source.lines[start - 1 : start - 1 + max_lines]
        if any(map(str.strip, lines)):
            yield Piece(start, start + len(lines) - 1)


STRATEGIES: dict[str, Callable[[SourceFile, int], Iterator[Piece]]] = {
    "syntax": by_syntax,
    "paragraph": by_paragraph,
    "lines": by_lines,
}


def _licence_lines(lines: list[str]) -> int:
    """How many lines the licence at the top of a file takes. It answers no question about the code."""
    comment = list(takewhile(ABOVE_A_DEFINITION.match, lines[:60]))
    if not any(map(_COPYRIGHT.search, comment[:2])):
        return 0
    return max(
        number for number, line in enumerate(comment, 1) if _COPYRIGHT.search(line) or _TERMS.search(line)
    )


def _owners(source: SourceFile, max_lines: int) -> list[Definition | None]:
    """The definition that each line is filed under."""
    lines = source.lines
    owners: list[Definition | None] = [None] * len(lines)
    for found in source.definitions:
        first, last = found.start - 1, min(found.end, len(lines))
        outer = owners[first] if first < last else found
        is_local = outer and outer.kind in ("function", "value") and outer.end - outer.start < max_lines
        shares_a_line = outer and outer.start == found.start
        if is_local or shares_a_line or (found.kind == "value" and last - first < LONG_VALUE):
            continue
        while (
            found.kind != "section"
            and first
            and owners[first - 1] is outer
            and ABOVE_A_DEFINITION.match(lines[first - 1])
        ):
            first -= 1
        owners[first:last] = [found] * (last - first)
    return owners


def _split(lines: list[str], start: int, end: int, max_lines: int, enough: int) -> Iterator[tuple[int, int]]:
    """Trimmed runs that end at the first blank line past `enough` characters, or at the last that fits."""
    while True:
        while start <= end and not lines[start - 1].strip():
            start += 1
        if start > end:
            return
        stop = min(end, start + max_lines - 1)
        if stop < end or sum(map(len, lines[start - 1 : stop])) > enough:
            stop = _cut(lines, start, stop, enough, is_last=stop == end)
        while not lines[stop - 1].strip():
            stop -= 1
        yield start, stop
        start = stop + 1


def _cut(lines: list[str], start: int, stop: int, enough: int, *, is_last: bool) -> int:
    size, blank = 0, 0
    for line in range(start, stop + 1):
        size += len(lines[line - 1])
        if not lines[line - 1].strip():
            blank = line
        if (blank == line and size >= enough) or size > 2 * MAX_CHUNK_CHARS:
            return line
    return blank if not is_last and 2 * (blank - start) > stop - start else stop


def summaries(lines: list[str], pieces: list[Piece], *, is_code: bool, thrifty: bool) -> list[str]:
    """For each piece, the few words that are embedded for it: its name, and what it says of itself.

    Embedding is most of the cost of learning, so `thrifty` allows a file only so many. The pieces with the
    least to say, such as a row of getters, get none and go by their file's meaning.
    """
    texts = [lines[piece.start - 1 : piece.end] for piece in pieces]
    sizes = [sum(map(len, text)) for text in texts]
    allowed = max(ALWAYS_EMBEDDED, sum(sizes) // CHARS_PER_SUMMARY) if thrifty else len(pieces)
    chosen = set(
        nlargest(allowed, range(len(pieces)), key=lambda n: sizes[n] * (2 if pieces[n].owner else 1))
    )
    return [_summary(texts[n], piece, is_code) if n in chosen else "" for n, piece in enumerate(pieces)]


def _summary(lines: list[str], piece: Piece, is_code: bool) -> str:
    """The words of its symbol and its comment's first sentence, or without one the first words in it."""
    found = dict.fromkeys(_plain_words(" ".join(piece.owner.symbol.split(".")[-2:])) if piece.owner else [])
    said = first_sentence(lines) if is_code else ""
    for line in [said] if said else lines:
        if len(found) >= SUMMARY_WORDS:
            break
        if not (is_code and _LICENCE.search(line)):
            found.update(dict.fromkeys(filter(_means_something, _plain_words(line[:300]))))
    return " ".join(list(found)[:SUMMARY_WORDS])[:200] or "."


def _plain_words(text: str) -> list[str]:
    """`parseHTTPHeader_v2` gives `parse`, `http`, `header`, `v`."""
    return " ".join(_WORD.findall(text)).lower().split()


@lru_cache(maxsize=1 << 14)
def _means_something(word: str) -> bool:
    return len(word) > 1 and word not in STOP_WORDS and not _SYNTAX.fullmatch(word)


def first_sentence(lines: list[str]) -> str:
    """Of the comment that the lines open with, or of the docstring after a signature."""
    said: list[str] = []
    for number, line in enumerate(lines[:30]):
        if opened := _DOCSTRING.match(line):
            said = ["\n".join([opened[2], *lines[number + 1 : number + 5]]).partition(opened[1])[0]]
            break
        if (comment := _COMMENT.match(line)) and len(said) == number:
            said.append(comment[1].removesuffix("*/").strip("/* "))
    text = _MARKUP.sub(" ", "\n".join(said)[:600]).strip().partition("\n\n")[0]
    return "" if _LICENCE.search(text) else _SENTENCE_END.split(f" {text} ", 1)[0].strip()


def words_of(text: str) -> list[bytes]:
    """Split at every ASCII character that cannot be in an identifier."""
    return text.encode(errors="replace").translate(_WORD_BYTES).split()


def hashes(word: bytes) -> list[int]:
    """A word's terms. For an identifier the whole comes first, then its parts."""
    if len(word) > MAX_TERM and word.isascii():
        return []
    return [zlib.crc32(term.encode()) for term in terms(word.decode())]


def phrases(text: str) -> list[int]:
    """A term for every three words in a row, stop words included."""
    words = words_of(text.lower())
    return [zlib.crc32(b" ".join(three)) for three in zip(words, words[1:], words[2:], strict=False)]


def file_name(path: str) -> str:
    """Without its suffix. A file that only stands for its folder goes by the folder's name."""
    folder, name = posixpath.split(path)
    name = posixpath.splitext(name)[0]
    return posixpath.basename(folder) if name in ("__init__", "index", "mod") and folder else name


class _Vocabulary(dict[bytes, int]):
    """Numbers words as they are met. Word `n` has the terms `terms[starts[n] : starts[n + 1]]`."""

    def __init__(self) -> None:
        self.terms = array("I")
        self.starts = array("q", [0])

    def __missing__(self, word: bytes) -> int:
        self.terms.extend(hashes(word))
        self.starts.append(len(self.terms))
        number = self[word] = len(self)
        return number


class _PostingsBuilder:
    """Chunks as postings. A word is analysed once in a process, however often it occurs."""

    def __init__(self, vocabulary: _Vocabulary) -> None:
        self.chunks = 0
        self._vocabulary = vocabulary
        self._words = array("i")
        self._runs: list[tuple[int, int, int]] = []
        self._phrases = array("Q")

    def add(self, text: str, symbol: str | None, path: str | None, *, is_code: bool) -> None:
        """The next chunk. A file's path is given with its first."""
        self._take([text], 0)
        # The messages that code prints come back to it in bug reports, word for word.
        for message in _MESSAGE.findall(text) if is_code else ():
            self._phrases.extend([term << 32 | self.chunks << 2 | 1 for term in phrases(message)])
        if symbol:
            self._take([*symbol.split(".")[-2:], *[symbol.rpartition(".")[2]] * (OWN - OUTER)], 1)
        if path:
            folders = " ".join(set(path.split("/")[:-1]) - {file_name(path)})
            self._take([folders, *[file_name(path)] * OWN], 2)
        self.chunks += 1

    def finish(self) -> tuple[Entries, NDArray[np.uint32]]:
        """The entries in order of term and chunk, and each chunk's number of terms."""
        starts, words = np.array(self._vocabulary.starts), np.array(self._words)
        chunk, field, size = np.array(self._runs, np.int64).reshape(-1, 3).T
        first, count = starts[words], starts[words + 1] - starts[words]
        at = np.repeat(first - (np.cumsum(count) - count), count) + np.arange(count.sum())
        place = np.repeat(np.repeat(chunk << 2 | field, size), count)
        keys = np.array(self._vocabulary.terms).astype(np.uint64)[at] << np.uint64(32) | place.astype(
            np.uint64
        )
        keys, counts = np.unique(
            np.concatenate([keys, np.array(self._phrases, np.uint64)]), return_counts=True
        )
        is_new = np.diff(keys >> np.uint64(2), prepend=np.uint64(1 << 63)) != 0
        entries, row = np.zeros(is_new.sum(), ENTRY), np.cumsum(is_new) - 1
        entries["term"] = keys[is_new] >> np.uint64(32)
        entries["chunk"] = keys[is_new].astype(np.uint32) >> 2
        for number, name in enumerate(("body", "name", "path")):
            in_field = keys & np.uint64(3) == number
            entries[name][row[in_field]] = np.minimum(counts[in_field], 255)
        return entries, np.bincount(entries["chunk"], entries["body"], self.chunks).astype("<u4")

    def _take(self, texts: Iterable[str], field: int) -> None:
        words = words_of(" ".join(texts))
        self._words.extend(map(self._vocabulary.__getitem__, words))
        self._runs.append((self.chunks, field, len(words)))


@dataclass(frozen=True, slots=True)
class ChunkSettings:
    chunking: str
    max_lines: int
    personal: bool
    thrifty: bool


@dataclass(frozen=True, slots=True)
class ParseJob:
    checkout: Checkout
    settings: ChunkSettings
    files: list[tuple[str, int, bytes | None]]
    """Each one's path, its stamp, and the digest under which it is indexed now."""


class Parser:
    """From files on disk to a batch for the index. For one thread."""

    def __init__(self) -> None:
        self._vocabulary = _Vocabulary()

    def __call__(self, job: ParseJob) -> Batch:
        if len(self._vocabulary) > MAX_VOCABULARY:
            self._vocabulary = _Vocabulary()
        postings = _PostingsBuilder(self._vocabulary)
        files = []
        for path, stamp, known in job.files:
            source = read(job.checkout, path)
            if source is None:
                files.append(ParsedFile(path, stamp, b"", "unreadable"))
            elif source.digest == known:
                files.append(ParsedFile(path, stamp, known, unchanged=True))
            elif reason := skipped_by_content(source):
                files.append(ParsedFile(path, stamp, source.digest, reason))
            else:
                files.append(_parse(source, stamp, job.settings, postings))
        entries, lengths = postings.finish()
        first = 0
        for number, file in enumerate(files):
            files[number] = replace(file, lengths=lengths[first : first + len(file.chunks)].tobytes())
            first += len(file.chunks)
        return Batch(files, entries)


def _parse(source: SourceFile, stamp: int, settings: ChunkSettings, postings: _PostingsBuilder) -> ParsedFile:
    """The structure comes from the file as it is; all that is kept of it comes from its redacted text."""
    text, secrets = redact(source.text, personal=settings.personal)
    lines = text.split("\n") if secrets else source.lines

    def safe(name: str) -> str:
        return redact(name, personal=settings.personal)[0] if secrets else name

    is_code = source.language not in NOT_CODE
    pieces = list(STRATEGIES[settings.chunking](source, settings.max_lines))
    if secrets:
        pieces = [
            it._replace(owner=it.owner and replace(it.owner, symbol=safe(it.owner.symbol))) for it in pieces
        ]
    chunks: list[Chunk] = []
    for piece, summary in zip(
        pieces, summaries(lines, pieces, is_code=is_code, thrifty=settings.thrifty), strict=True
    ):
        symbol = piece.owner.symbol if piece.owner else None
        own = "\n".join(lines[piece.start - 1 : piece.end])
        postings.add(own, symbol, None if chunks else source.path, is_code=is_code)
        chunks.append(Chunk(piece.start, piece.end, symbol, summary))
    starts = [chunk.start for chunk in chunks]
    symbols = [
        Symbol(
            safe(it.name),
            safe(it.symbol),
            it.kind,
            it.start,
            it.end,
            max(bisect_right(starts, it.start) - 1, 0),
        )
        for it in source.definitions
        if chunks and it.kind != "scope"
    ]
    return ParsedFile(
        source.path, stamp, source.digest, has_secrets=bool(secrets), chunks=chunks, symbols=symbols
    )
