"""Cutting a file into runs of lines. Each strategy is a function from a file to its pieces."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby, takewhile
from typing import NamedTuple

from mnemo.code.outline import Definition
from mnemo.code.source import Source

MAX_CHARS = 6000
PARAGRAPH_CHARS = 1200
"""Short paragraphs are gathered up to this size, or to a sixteenth of a small file."""
LONG_VALUE = 5
"""A constant of fewer lines shares a chunk with its neighbours."""

ABOVE_A_DEFINITION = re.compile(r"\s*(?://|/\*|\*|#(?!include|if|else|endif|define|pragma)|--|@\w)")
_COPYRIGHT = re.compile(r"(?i)copyright (?:\(c\)|©|\d{4}|\w+,? \w+)|licensed (?:to|under) ")
_TERMS = re.compile(r"(?i)licen[sc]e|warrant|damage|the software")
_SUBSTANCE = re.compile(r"\b(?!(?:end|endif|else|private|protected|public)\b)\w")


class Piece(NamedTuple):
    start: int
    end: int
    owner: Definition | None = None


def by_syntax(source: Source, max_lines: int) -> Iterator[Piece]:
    """A piece for each definition with the comment above it. A class keeps what its methods leave over."""
    if not source.definitions:
        yield from by_paragraph(source, max_lines)
        return
    line = _licence_lines(source.lines) + 1
    for _, run in groupby(_owners(source, max_lines)[line - 1 :], key=lambda owner: owner and owner.symbol):
        owners = list(run)
        for start, end in _split(source.lines, line, line + len(owners) - 1, max_lines, MAX_CHARS):
            owner = owners[start - line]
            # What is left between and after methods is often just `}` or `end`.
            if any(map(_SUBSTANCE.search, source.lines[start - 1 : end])):
                yield Piece(start, end, owner)
        line += len(owners)


def by_paragraph(source: Source, max_lines: int) -> Iterator[Piece]:
    enough = min(PARAGRAPH_CHARS, len(source.text) // 16)
    return (Piece(*span) for span in _split(source.lines, 1, len(source.lines), max_lines, enough))


def by_lines(source: Source, max_lines: int) -> Iterator[Piece]:
    for start in range(1, len(source.lines) + 1, max_lines):
        lines = source.lines[start - 1 : start - 1 + max_lines]
        if any(map(str.strip, lines)):
            yield Piece(start, start + len(lines) - 1)


STRATEGIES: dict[str, Callable[[Source, int], Iterator[Piece]]] = {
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


def _owners(source: Source, max_lines: int) -> list[Definition | None]:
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
        if (blank == line and size >= enough) or size > 2 * MAX_CHARS:
            return line
    return blank if not is_last and 2 * (blank - start) > stop - start else stop
