"""Real and varied text for the speed benches: prose from the Python standard library's source."""

import random
import re
import sysconfig
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice
from pathlib import Path

TURNS_A_SESSION = 50
_PROSE = re.compile(r'"""(.*?)"""|((?:^[ \t]*# [^\n]*\n)+)', re.DOTALL | re.MULTILINE)
_SENTENCE = re.compile(r"[A-Z][a-z]* [^{}<>=|\\]{30,240}[.?]")
_TYPES = ("project", "project", "feedback", "reference")
_START = datetime(2025, 1, 1, tzinfo=UTC)


@cache
def sentences() -> list[str]:
    """Every distinct sentence of the docstrings and comments, in an order fixed by a seed."""
    root = Path(sysconfig.get_path("stdlib"))
    found: set[str] = set()
    for path in root.rglob("*.py"):
        if "site-packages" in path.relative_to(root).parts:
            continue
        for docstring, comment in _PROSE.findall(path.read_text("utf-8", "replace")):
            prose = " ".join((docstring or comment.replace("# ", " ")).split())
            found.update(filter(_SENTENCE.fullmatch, re.split(r"(?<=[.?]) (?=[A-Z])", prose)))
    ordered = sorted(found)
    random.Random(0).shuffle(ordered)
    return ordered


def parts() -> Iterator[tuple[int, ...]]:
    """The sentences that make up each text, by index: each alone, then distinct pairs without end."""
    size = len(sentences())
    yield from ((index,) for index in range(size))
    for step in range(1, size):
        yield from ((index, (index + step) % size) for index in range(size))


def texts(count: int) -> list[str]:
    """Distinct texts of one sentence, or of two once the sentences run out."""
    pool = sentences()
    return [" ".join(pool[index] for index in part) for part in islice(parts(), count)]


def cues(count: int, among: int) -> list[str]:
    """Questions, each with a run of three to six words from one of the first `among` texts."""
    chance, pool = random.Random(1), sentences()[:among]
    openings = ("what do we know about", "how does", "why", "where did we say", "")
    found = []
    for _ in range(count):
        words = chance.choice(pool).rstrip(".?").split()
        length = chance.randint(3, 6)
        start = chance.randint(0, max(0, len(words) - length))
        found.append(" ".join([chance.choice(openings), *words[start : start + length]]).strip())
    return found


def memories(count: int) -> Iterator[dict[str, str]]:
    """Lines for `mnemo import`."""
    for number, text in enumerate(texts(count)):
        yield {"text": text, "type": _TYPES[number % len(_TYPES)]}


def turns(count: int) -> Iterator[dict[str, str]]:
    """Lines for `mnemo import --from turns`."""
    for number, text in enumerate(texts(count)):
        session, turn = divmod(number, TURNS_A_SESSION)
        yield {
            "session": f"session-{session}",
            "id": f"turn-{number}",
            "speaker": ("user", "assistant")[turn % 2],
            "text": text,
            "time": (_START + timedelta(minutes=30 * session, seconds=20 * turn)).isoformat(),
        }
