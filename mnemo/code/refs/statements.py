"""Code as a list of statements, and the constants that it reads, whichever file they are in."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from mnemo.code.files import Files, SourceFile
from mnemo.code.refs import fingerprint
from mnemo.code.syntax import Definition, same_language
from mnemo.redact.clues import places

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_CONSTANTS = 8
MAX_NEIGHBOURS = 200
"""Of one folder, in the search for a constant."""

_BLOCKS = (
    *("block", "body", "statement_list", "declaration_list", "compound_statement", "body_statement"),
    *("module", "program", "source_file", "translation_unit", "compilation_unit"),
)
_LISTS = (
    *("parameters", "parameter_list", "arguments", "argument_list", "dictionary", "object", "list"),
    *("array", "set", "literal_value", "initializer_list", "object_type"),
)
_LONG_LIST = 4
"""From this many items, each is a statement of its own."""
_SIGNS = frozenset({":", "->", "{", "}"})
_OPERATIONS = ("_operator", "binary_expression", "unary_expression")
_WORDS = re.compile(r"\w+(?:\.\d+)*|[^\w\s]")
_IMPORT = re.compile(
    r"""^[ \t]*(?:from|import|use|pub use|using)[ \t]+(?:static )?([\w.:\\]+)[^\n({'"]*(?:[({][^)}]*[)}])?[^\n]*"""
    r"""|^[ \t]*(?:import|const|let|var)\b[^;'"=]{0,999}(?:from|= require\()\s*['"]([^'"\n]+)"""
    r"""|^[ \t]*(?:\#include|require\w*|import|\w*)[ \t]+"([\w./-]+)"$""",
    re.MULTILINE,
)
_DEFINES = re.compile(r"(?:[: ][^=\n(]{0,80})?=[^=]")
_NEEDS_IMPORTS = ("python", "javascript", "typescript")


@dataclass(slots=True)
class Statement:
    """Without the statements inside it. A parameter or an item of a long list is one too."""

    depth: int
    tokens: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    """Annotations, which do nothing when the code runs."""


@dataclass(frozen=True, slots=True)
class Constant:
    source: SourceFile
    definition: Definition

    @property
    def tokens(self) -> list[str]:
        found = statements(self.source, self.definition.start, self.definition.end)
        return [token for statement in found for token in statement.tokens]


@lru_cache(maxsize=64)
def statements(source: SourceFile, start: int | None, end: int | None) -> list[Statement]:
    """Those of these lines, or of the whole file, in order. Layout makes no difference to them."""
    first, last = start or 1, end or len(source.lines)
    if source.is_binary:
        return []
    if source.tree is None:
        return _lines(source.lines[first - 1 : last])
    return _parsed(source, source.tree, *fingerprint.byte_range(source, first, last))


def _lines(lines: list[str]) -> list[Statement]:
    """Without a grammar, a statement is a line."""
    return [
        Statement(depth, _WORDS.findall(line.rstrip(" ,;"))) for depth, line in fingerprint.with_depths(lines)
    ]


def _parsed(source: SourceFile, root: "Node", opens: int, closes: int) -> list[Statement]:
    found = [Statement(0)]
    # Each entry: a node, the statement around it, and whether it starts one of its own.
    stack = [(root, found[0], False)]
    while stack:
        node, owner, is_own = stack.pop()
        (start, end), type = node.byte_range, node.type
        if end <= opens or start >= closes or _is_docstring(node):
            continue
        if is_own:
            found.append(owner := Statement(owner.depth + 1 if owner.tokens else owner.depth))
        if type == "type_annotation" or (type == "type" and source.language == "python" and node.is_named):
            owner.types += re.findall(r"\w+", (node.text or b"").decode())
        elif fingerprint.is_leaf(node):
            owner.tokens.append(fingerprint.leaf(source, node, opens, closes).decode(errors="replace"))
        else:
            if type == "parenthesized_expression" and node.parent and node.parent.type.endswith(_OPERATIONS):
                owner.tokens.append("(")
            parts = type.endswith(_BLOCKS) or (type.endswith(_LISTS) and _is_long(node))
            children = (it for it in fingerprint.significant(node, source.language) if it.type not in _SIGNS)
            stack += reversed([(it, owner, parts and it.is_named) for it in children])
    return [it for it in found if it.tokens]


def _is_long(node: "Node") -> bool:
    return (
        "parameter" in node.type or sum("comment" not in it.type for it in node.named_children) >= _LONG_LIST
    )


def _is_docstring(node: "Node") -> bool:
    return node.type == "expression_statement" and [it.type for it in node.named_children] == ["string"]


def constants(files: Files, source: SourceFile, start: int, end: int) -> list[Constant]:
    """The named values that these lines read, and those that these are made from."""
    found: dict[str, Constant] = {}
    readers = [(source, start, end)]
    for reader, first, last in readers:
        for name, constant in _read_by(files, reader, first, last):
            if name not in found and len(found) < MAX_CONSTANTS:
                found[name] = constant
                readers.append((constant.source, constant.definition.start, constant.definition.end))
    return list(found.values())


def _read_by(files: Files, source: SourceFile, first: int, last: int) -> Iterator[tuple[str, Constant]]:
    used: dict[str, str] = {}
    for statement in statements(source, first, last):
        tokens = ["", "", *statement.tokens]
        for owner, dot, name in zip(tokens, tokens[1:], tokens[2:], strict=False):
            if name.isidentifier():
                used.setdefault(name, owner if dot in (".", "::") else "")
    owners = {it.symbol for it in source.definitions if it.start <= first and last <= it.end}
    defined = {it.name for it in source.definitions}
    for name, owner in used.items():
        here = [
            it
            for it in _values(source).get(name, ())
            if not first <= it.start <= last
            and (name.isupper() or it.symbol.rpartition(".")[0] in (owners if owner else {""}))
        ]
        if here:
            yield name, Constant(source, min(here, key=lambda it: it.symbol.rpartition(".")[0] not in owners))
        elif name not in defined and (constant := _imported(files, source, name, owner)):
            yield name, constant


def _looks_constant(name: str, language: str) -> bool:
    """Go writes its constants like any other name."""
    return len(name) > 2 and (name.isupper() or (language == "go" and not name[1:].islower()))


@lru_cache(maxsize=64)
def _values(source: SourceFile) -> dict[str, list[Definition]]:
    """By name, what is written in capitals or is made of literals. A logger or a registry is no constant."""
    found: dict[str, list[Definition]] = {}
    for it in source.definitions:
        if it.kind == "value":
            value = "\n".join(source.lines[it.start - 1 : it.end]).partition("=")[2]
            if it.name.isupper() or (
                "(" not in value and re.search(r"""(?i)["']|\b(\d|true|false)""", value)
            ):
                found.setdefault(it.name, []).append(it)
    return found


def _may_define(source: SourceFile, name: str) -> bool:
    """A quick test, without parsing."""
    text = source.text
    return any(
        _DEFINES.match(text, at + len(name)) or text.endswith("define ", 0, at) for at in places(text, name)
    )


def _imported(files: Files, source: SourceFile, name: str, owner: str) -> Constant | None:
    for path in _modules(files, source, name, owner) if _looks_constant(name, source.language) else ():
        other = files.read(path) if path != source.path and same_language(path, source.path) else None
        if other and _may_define(other, name) and name in _values(other):
            return Constant(other, _values(other)[name][0])
    return None


def _modules(files: Files, source: SourceFile, name: str, owner: str) -> Iterator[str]:
    """The files that a name may come from, likeliest first. No language's rules are followed to the letter."""
    folder = posixpath.dirname(source.path)
    bases = [*(folder.rsplit("/", cut)[0] for cut in range(folder.count("/") + 1)), "", "src"]
    for statement, module in _imports(source):
        if re.search(rf"\b{re.escape(owner or name)}\b|\*|#include", statement):
            whole = [part for part in re.split(r"[./:\\@~]+", module) if part not in ("", "js", "h", "hpp")]
            tails = [
                parts[cut:] for parts in ([*whole, owner], whole, whole[:-1]) for cut in range(len(parts))
            ]
            for path in (posixpath.join(base, *tail) for tail in tails if tail[-1] for base in bases):
                above, stem = posixpath.split(path)
                named = (it for it in files.listing(above) if it.rpartition(".")[0] == stem)
                yield from (posixpath.join(above, it) for it in named)
                yield from (f"{path}/{it}" for it in files.listing(path)[:MAX_NEIGHBOURS])
    if source.language not in _NEEDS_IMPORTS and not (owner and source.language == "go"):
        yield from (posixpath.join(folder, it) for it in files.listing(folder)[:MAX_NEIGHBOURS])


@lru_cache(maxsize=64)
def _imports(source: SourceFile) -> list[tuple[str, str]]:
    found = []
    for match in _IMPORT.finditer(source.text):
        quoted = re.search(r"""['"]([^'"\n]+)['"]""", match[0])
        found.append((match[0], quoted[1] if quoted else match[1] or match[2]))
    return found
