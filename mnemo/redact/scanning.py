"""What keeps every rule cheap: find a literal first, and compile a pattern only once it is needed."""

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int, str]
"""Where a secret starts and ends, and its kind."""


@cache
def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source)


def places(text: str, literal: str) -> Iterator[int]:
    at = text.find(literal)
    while at >= 0:
        yield at
        at = text.find(literal, at + len(literal))


def line_before(text: str, at: int, most: int = 80) -> str:
    return text[max(0, at - most) : at].rpartition("\n")[2]


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())
