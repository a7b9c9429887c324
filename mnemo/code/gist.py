"""The few words that stand for a chunk when it is embedded: its name, and what it says of itself."""

import re
from functools import lru_cache
from heapq import nlargest

from mnemo.code.chunking import Piece
from mnemo.text.english import STOP_WORDS

MAX_WORDS = 12
ALWAYS_EMBEDDED = 6
CHARS_PER_GIST = 1600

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


def gists(lines: list[str], pieces: list[Piece], *, is_code: bool, thrifty: bool) -> list[str]:
    """One for each piece. Embedding is most of the cost of learning, so `thrifty` allows a file only so many.

    The pieces with the least to say, such as a row of getters, get none and go by their file's meaning.
    """
    texts = [lines[piece.start - 1 : piece.end] for piece in pieces]
    sizes = [sum(map(len, text)) for text in texts]
    allowed = max(ALWAYS_EMBEDDED, sum(sizes) // CHARS_PER_GIST) if thrifty else len(pieces)
    chosen = set(
        nlargest(allowed, range(len(pieces)), key=lambda n: sizes[n] * (2 if pieces[n].owner else 1))
    )
    return [_gist(texts[n], piece, is_code) if n in chosen else "" for n, piece in enumerate(pieces)]


def _gist(lines: list[str], piece: Piece, is_code: bool) -> str:
    """The words of its symbol and its comment's first sentence, or without one the first words in it."""
    found = dict.fromkeys(words(" ".join(piece.owner.symbol.split(".")[-2:])) if piece.owner else [])
    said = first_sentence(lines) if is_code else ""
    for line in [said] if said else lines:
        if len(found) >= MAX_WORDS:
            break
        if not (is_code and _LICENCE.search(line)):
            found.update(dict.fromkeys(filter(_means_something, words(line[:300]))))
    return " ".join(list(found)[:MAX_WORDS])[:200] or "."


def words(text: str) -> list[str]:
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
