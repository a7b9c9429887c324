"""What a ref remembers of its code: enough to know it again, reformatted, moved or edited.

`spec/refs.md` gives the format.
"""

import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from heapq import nsmallest
from itertools import pairwise
from typing import TYPE_CHECKING

from mnemo.code.files import SourceFile

if TYPE_CHECKING:
    from tree_sitter import Node

SKETCH_SIZE = 16
_FORMAT = re.compile(r"([0-9a-f]{16})-([0-9a-f]{8})-(\d{1,9})-((?:[0-9a-f]{4})*)(?:-([0-9a-f]{8}))?")
_WORD = re.compile(r"\w+")
_LAYOUT = re.compile(r"""[\s,;()'"\\]+""")
_PUNCTUATION = frozenset({",", "(", ")", "line_continuation", "empty_statement", "\n"})
_GROUPS_OF_ONE = frozenset({"tuple", "expression_list", "pattern_list", "token_tree"})
_STRINGS = ("string", "string_literal", "heredoc_body")
_QUOTED = re.compile(rb"""([A-Za-z]*)(\"\"\"|'''|["'])(.*)\2""", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Fingerprint:
    code: str
    """Equal for code that differs only in layout and comments."""
    exact_hash: str
    """Equal while neither the file nor the ref's lines have changed at all, so nothing need be parsed."""
    size: int
    sketch: frozenset[int]
    """The smallest hashes of its word pairs (Broder, 1997), which mostly survive an edit."""
    home: str | None = None
    """Only for lines that occur twice in their file: a hash of the symbol around them."""

    @classmethod
    def of(cls, source: SourceFile, start: int | None = None, end: int | None = None) -> "Fingerprint":
        lines = [] if source.is_binary else source.lines[(start or 1) - 1 : end]
        sketch = frozenset(nsmallest(SKETCH_SIZE, features(lines)))
        is_repeated = start and _squeezed(source.lines).count(_squeezed(lines)) > 1
        around = home(source, start) if start and is_repeated else None
        return cls(
            code_hash(source, start, end),
            exact_hash(source, start, end),
            sum(map(size, lines)),
            sketch,
            around,
        )

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(digest: str | None) -> "Fingerprint | None":
        if not (match := _FORMAT.fullmatch((digest or "").partition("+")[0])):
            return None
        sketch = frozenset(int(value, 16) for value in re.findall("....", match[4]))
        return Fingerprint(match[1], match[2], int(match[3]), sketch, match[5])

    def __str__(self) -> str:
        sketch = "".join(f"{value:04x}" for value in sorted(self.sketch))
        return "-".join([self.code, self.exact_hash, str(self.size), sketch, *filter(None, [self.home])])

    def likeness(self, lines: list[str]) -> float:
        """About what share of the remembered code is in these lines, less where they are far longer."""
        kept = len(self.sketch & features(lines)) / max(len(self.sketch), 1)
        return kept * min(1.0, 3 * self.size / max(sum(map(size, lines)), 1))


def features(lines: Iterable[str]) -> set[int]:
    pairs = {pair for line in lines for pair in pairwise(["", *_WORD.findall(line)])}
    return {zlib.crc32(f"{first} {second}".encode()) & 0xFFFF for first, second in pairs}


def size(line: str) -> int:
    """The characters that no formatter adds or takes away."""
    return len(_LAYOUT.sub("", line))


def _squeezed(lines: list[str]) -> str:
    return "\n".join(["", *map(str.strip, lines), ""])


def home(source: SourceFile, line: int) -> str:
    around = [found.symbol for found in source.definitions if found.start <= line <= found.end]
    return f"{zlib.crc32(''.join(around[-1:]).encode()):08x}"


def exact_hash(source: SourceFile, start: int | None, end: int | None) -> str:
    return hashlib.sha256(source.digest + f"{start}:{end}".encode()).hexdigest()[:8]


def code_hash(source: SourceFile, start: int | None = None, end: int | None = None) -> str:
    span = first, last = start or 1, end or len(source.lines)
    if span not in source.hashes:
        if source.is_binary:
            tokens: Iterable[bytes] = [source.raw]
        elif source.tree is not None:
            tokens = _tokens(source, source.tree, first, last)
        else:
            tokens = _plain_tokens(source.lines[first - 1 : last], indented=source.language == "yaml")
        source.hashes[span] = hashlib.sha256(b"\0".join(tokens)).hexdigest()[:16]
    return source.hashes[span]


def _plain_tokens(lines: list[str], *, indented: bool) -> Iterator[bytes]:
    """Words and signs. Where indentation has meaning, its depth counts and its width does not."""
    for depth, line in with_depths(lines):
        if indented:
            yield b"\1" * depth
        yield from map(str.encode, re.findall(r"\w+|\S", line))


def with_depths(lines: list[str]) -> list[tuple[int, str]]:
    """The lines that are not blank, each after how deep it is indented, whatever the width of a step."""
    widths = [(len(line) - len(line.lstrip()), line) for line in lines if line.strip()]
    depths = {width: depth for depth, width in enumerate(sorted({width for width, _ in widths}))}
    return [(depths[width], line) for width, line in widths]


def _tokens(source: SourceFile, root: "Node", first: int, last: int) -> Iterator[bytes]:
    """The leaves within these lines, bracketed as the tree groups them.

    The grouping stands in for parentheses and indentation, so those count only where they change it.
    """
    stack: list[Node | bytes] = [root]
    opens, closes = byte_range(source, first, last)
    while stack:
        node = stack.pop()
        if isinstance(node, bytes):
            yield node
            continue
        (start, end), type = node.byte_range, node.type
        if end <= opens or start >= closes:
            continue
        if is_leaf(node):
            yield leaf(source, node, opens, closes)
        else:
            children = significant(node, source.language)
            is_group = (len(children) != 1 or type in _GROUPS_OF_ONE) and not _is_type_algebra(node, children)
            if is_group and opens <= start and end <= closes:
                yield b"\1"
                stack.append(b"\2")
            stack.extend(reversed(children))


def byte_range(source: SourceFile, first: int, last: int) -> tuple[int, int]:
    """Of these lines. Asking a node for its lines is slow."""
    opens, closes = (len("\n".join(source.lines[:line]).encode()) + bool(line) for line in (first - 1, last))
    return opens, max(closes, len(source.content)) if last >= len(source.lines) else closes


def is_leaf(node: "Node") -> bool:
    return not node.child_count or _is_string(node.type)


def _is_string(type: str) -> bool:
    return type.endswith(_STRINGS) and type != "concatenated_string"


def leaf(source: SourceFile, node: "Node", opens: int, closes: int) -> bytes:
    """What lies of it within these bytes, spelled the same however it is quoted or wrapped."""
    text = source.content[max(node.start_byte, opens) : min(node.end_byte, closes)]
    if _is_string(node.type):
        return _string(node, text)
    return text if text.isalnum() else b" ".join(text.replace(b"\\\n", b" ").split())


def _is_type_algebra(node: "Node", children: "list[Node]") -> bool:
    """Python's grammar groups `A[B] | C | D` one way in an annotation and another in parentheses."""
    if node.type in ("union_type", "binary_operator"):
        return len(children) == 3 and children[1].type == "|" and not any(map(_is_bracketed, children))
    return node.type == "type_parameter"


def _is_bracketed(node: "Node") -> bool:
    return node.type == "parenthesized_expression"


def significant(node: "Node", language: str) -> "list[Node]":
    """The children without comments, and without the punctuation that formatters add and take away."""
    keeps_semicolons = language == "rust" or node.type.startswith("for_")
    kept, previous = [], ""
    for child in node.children:
        type = child.type
        is_layout = (
            (type in _PUNCTUATION and not (type == previous == ","))
            or (type == ";" and not keeps_semicolons)
            or (type == "|" and not previous and node.type == "union_type")
        )
        if not (is_layout or "comment" in type or child.is_missing):
            kept.append(child)
        previous = type
    return kept


def _string(node: "Node", text: bytes) -> bytes:
    if not (quoted := _QUOTED.fullmatch(text)):
        return text
    body = quoted[3].replace(b"\\'", b"'").replace(b'\\"', b'"')
    if node.parent is not None and node.parent.type == "expression_statement":  # A docstring.
        body = b" ".join(body.split())
    # In Ruby and PHP only the kind of quote tells whether a string interpolates.
    filled = sum(child.type in ("interpolation", "variable_name") for child in node.children)
    if filled:
        body = body.replace(b"'", b'"')
    return b'%s%d"%s' % (quoted[1].lower().replace(b"u", b""), filled, body)
