"""Qualified names, and the paths and identifiers that a text names, told from ordinary words by their shape."""

import re
from dataclasses import dataclass

MAX_TEXT = 20_000

_TOKEN = re.compile(r"[\w$@./\\:#-]+")
_PATH = re.compile(
    r"([\w$@./\\-]*(?:[/\\][\w$@.-]*\w|\.[A-Za-z]\w{0,9}))(?:::([\w$.:#]+)|:(\d{1,7})(?:[:-](\d{1,7}))?)?"
)
_NAME = re.compile(r"[\w$]+(?:(?:\.|::|#|\\)[\w$]+)*")
_KINDS = ("class ", "function ", "method ", "struct ", "interface ", "trait ", "enum ")
_MARK_AFTER = re.compile(rf"[(`]| (?:{'|'.join(map(str.strip, _KINDS))})\b")
_CODE_SHAPED = re.compile(r"_|\$|[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}|\w\w\.\w\w")


def last_name(symbol: str) -> str:
    return symbol.rpartition(".")[2]


def dotted(symbol: str) -> str:
    """`Rack::Builder#call` and `App\\Cart->total()` as mnemo spells them."""
    return re.sub(r"::|->|[#\\]", ".", symbol.strip().removesuffix("()")).strip(".")


def ends_with(symbol: str, tail: str) -> bool:
    return symbol == tail or symbol.endswith(f".{tail}")


@dataclass(frozen=True, slots=True)
class PathMention:
    path: str
    symbol: str | None
    line: int | None


@dataclass(frozen=True, slots=True)
class Mentions:
    paths: list[PathMention]
    identifiers: list[str]
    """Dotted. Shaped like code, in backticks, before a parenthesis, or beside a word such as `class`."""


def mentions(text: str) -> Mentions:
    """In order, without repeats. `a.b` may be either, so it is in both lists."""
    paths, identifiers = [], []
    text = text[:MAX_TEXT]
    for match in _TOKEN.finditer(text):
        token = match[0].rstrip(".:-#")
        is_marked = _MARK_AFTER.match(text, match.end()) or text.endswith(_KINDS, 0, match.start())
        if len(token) > 300 or (token.isalpha() and token[1:].islower() and not is_marked):
            continue
        if path := _PATH.fullmatch(token):
            paths.append(PathMention(path[1].replace("\\", "/"), path[2], int(path[3]) if path[3] else None))
        name = dotted(token.lstrip("@."))
        if _NAME.fullmatch(name) and not name[0].isdigit() and (is_marked or _CODE_SHAPED.search(name)):
            identifiers.append(name)
    return Mentions(list(dict.fromkeys(paths)), list(dict.fromkeys(identifiers)))
