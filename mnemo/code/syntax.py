"""A file's language, and the definitions in it: from its syntax tree, its headings or its indentation."""

import importlib
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal

from mnemo.code.names import last_name
from mnemo.errors import UsageError

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_SUFFIXES = {
    "python": "py pyi pyw",
    "javascript": "js jsx mjs cjs",
    "typescript": "ts tsx mts cts",
    "go": "go",
    "rust": "rs",
    "java": "java",
    "c": "c h",
    "cpp": "cpp cc cxx c++ hpp hh hxx ipp inl cu cuh",
    "csharp": "cs",
    "ruby": "rb rake gemspec ru",
    "php": "php phtml",
    "clojure": "clj cljs cljc",
    "css": "css scss sass less",
    "dart": "dart",
    "elixir": "ex exs",
    "erlang": "erl hrl",
    "groovy": "groovy gradle",
    "haskell": "hs",
    "julia": "jl",
    "kotlin": "kt kts",
    "lua": "lua",
    "objc": "m mm",
    "ocaml": "ml mli",
    "perl": "pl pm",
    "proto": "proto",
    "r": "r",
    "scala": "scala sc",
    "shell": "sh bash zsh fish ps1",
    "sql": "sql",
    "svelte": "svelte",
    "swift": "swift",
    "terraform": "tf hcl",
    "vue": "vue",
    "zig": "zig",
    "markdown": "md markdown mdx",
    "html": "html htm",
    "json": "json jsonc",
    "toml": "toml",
    "xml": "xml",
    "yaml": "yaml yml",
    "text": "txt rst adoc",
}
_BY_SUFFIX = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_OTHER_NAMES = {"c#": "csharp", "c_sharp": "csharp", "golang": "go"}

NOT_CODE = frozenset({"markdown", "html", "json", "toml", "xml", "yaml", "text"})

_GRAMMARS = {
    "python": "python.language",
    "javascript": "javascript.language",
    "typescript": "typescript.language_typescript",
    "tsx": "typescript.language_tsx",
    "go": "go.language",
    "rust": "rust.language",
    "java": "java.language",
    "c": "c.language",
    "cpp": "cpp.language",
    "csharp": "c_sharp.language",
    "ruby": "ruby.language",
    "php": "php.language_php",
}
_CPP_SIGNS = (b"\nnamespace ", b"\nclass ", b"template <", b"template<", b"std::", b"public:")


@lru_cache(maxsize=4096)
def language_of(path: str) -> str:
    """`text` for whatever is not known."""
    return _BY_SUFFIX.get(posixpath.splitext(path)[1][1:].lower(), "text")


def same_language(path: str, other: str) -> bool:
    languages = {language_of(path), language_of(other)}
    if languages == {"text"}:
        return posixpath.splitext(path)[1] == posixpath.splitext(other)[1]
    return len(languages) == 1 or languages in ({"c", "cpp"}, {"javascript", "typescript"})


def languages_named(names: Iterable[str]) -> frozenset[str]:
    """The languages meant by names or file suffixes: `Python`, `ts`, `C++`."""
    languages: set[str] = set()
    for name in names:
        key = name.strip().lower().lstrip(".")
        language = key if key in _SUFFIXES else _OTHER_NAMES.get(key) or _BY_SUFFIX.get(key)
        if language is None:
            raise UsageError(f"Unknown language {name!r}.", f"Use one of: {', '.join(sorted(_SUFFIXES))}.")
        languages.add(language)
    return frozenset(languages)


def is_in(path: str, languages: frozenset[str]) -> bool:
    """Whether a file is in one of these languages, or none is asked for. A `.h` file is C and C++."""
    return not languages or language_of(path) in languages or (path.endswith(".h") and "cpp" in languages)


def parse(path: str, content: bytes) -> "Node | None":
    """The root of the syntax tree, which exists in spite of syntax errors. None without a grammar."""
    name = language_of(path)
    if name not in _GRAMMARS:
        return None
    if path.lower().endswith(".tsx"):
        name = "tsx"
    elif path.endswith(".h") and any(sign in content for sign in _CPP_SIGNS):
        name = "cpp"
    from tree_sitter import Parser

    return Parser(_grammar(name)).parse(content).root_node


@cache
def _grammar(name: str) -> "Language":
    from tree_sitter import Language

    module, function = _GRAMMARS[name].split(".")
    return Language(getattr(importlib.import_module(f"tree_sitter_{module}"), function)())


ABOVE_A_DEFINITION = re.compile(r"\s*(?://|/\*|\*|#(?!include|if|else|endif|define|pragma)|--|@\w)")
MAX_SYMBOL = 300
"""What is nested inside a longer qualified name than this is not told apart."""

DefinitionKind = Literal["type", "function", "value", "scope", "section"]
"""A `scope` only lends its name to its members, as a Rust `impl` block does."""


@dataclass(frozen=True, slots=True)
class Definition:
    symbol: str
    """Qualified by what encloses it, with dots in every language: `Cart.total`."""
    kind: DefinitionKind
    start: int
    end: int
    """Lines, counted from 1 and inclusive. Decorators belong to it; comments above it do not."""

    @property
    def name(self) -> str:
        return self.symbol if self.kind == "section" else last_name(self.symbol)


def _kinds(**node_types: str) -> dict[str, DefinitionKind]:
    return {name: kind for kind, names in node_types.items() for name in names.split()}  # type: ignore[misc]


_SCRIPT = _kinds(
    type="class_declaration abstract_class_declaration interface_declaration enum_declaration "
    "type_alias_declaration internal_module module",
    function="function_declaration generator_function_declaration function_expression method_definition "
    "abstract_method_signature function_signature",
    value="variable_declarator assignment_expression pair public_field_definition field_definition",
)
_C_FAMILY = _kinds(
    type="struct_specifier class_specifier union_specifier enum_specifier type_definition alias_declaration",
    function="function_definition preproc_function_def",
    value="preproc_def init_declarator",
)
_JVM_LIKE = _kinds(
    type="class_declaration interface_declaration enum_declaration record_declaration struct_declaration "
    "annotation_type_declaration delegate_declaration",
    function="method_declaration constructor_declaration compact_constructor_declaration",
    value="variable_declarator property_declaration",
)
_NODE_KINDS: dict[str, dict[str, DefinitionKind]] = {
    "python": _kinds(type="class_definition", function="function_definition", value="assignment"),
    "javascript": _SCRIPT,
    "typescript": _SCRIPT,
    "go": _kinds(
        type="type_spec type_alias",
        function="function_declaration method_declaration",
        value="const_spec var_spec",
    ),
    "rust": _kinds(
        type="struct_item enum_item union_item trait_item type_item mod_item",
        function="function_item function_signature_item macro_definition",
        value="const_item static_item",
        scope="impl_item",
    ),
    "java": _JVM_LIKE,
    "csharp": _JVM_LIKE,
    "c": _C_FAMILY,
    "cpp": _C_FAMILY,
    "ruby": _kinds(type="class module", function="method singleton_method", value="assignment"),
    "php": _kinds(
        type="class_declaration interface_declaration trait_declaration enum_declaration",
        function="function_definition method_declaration",
        value="const_element",
    ),
}
# Nodes that add modifiers to the definition inside them, and so give it its extent.
_WRAPPERS = frozenset(
    _kinds(
        scope="decorated_definition export_statement expression_statement lexical_declaration declaration "
        "variable_declaration ambient_declaration template_declaration field_declaration "
        "constant_declaration type_declaration const_declaration var_declaration"
    )
)
_BODIES = frozenset(
    _kinds(scope="block class_body declaration_list field_declaration_list body_statement interface_body")
)
_FUNCTION_VALUES = frozenset({"arrow_function", "function_expression", "generator_function", "class"})
_SCRIPT_NESTING = re.compile(rb"function|=>|class |\) \{")
# The inside of a function is walked only where one of these shows: it is most of every tree.
_NESTING = {
    "python": re.compile(rb"def |class "),
    "javascript": _SCRIPT_NESTING,
    "typescript": _SCRIPT_NESTING,
    "rust": re.compile(rb"fn "),
}
_PLAIN_NAME = re.compile(r"[\w$~#]+(?:\.[\w$~#]+)*[?!=]?")
_TYPE_ARGUMENTS = re.compile(r"<.*>|\[.*\]|[&*]|\b(?:mut|dyn) |'\w+ ", re.DOTALL)
_OWN_OBJECT = re.compile(r"^(?:module\.exports|exports|this|self|window)\.|\bprototype\.")


def syntax_definitions(root: "Node", language: str, content: bytes) -> list[Definition]:
    """In the order of the file, each before those inside it."""
    kinds, nesting = _NODE_KINDS[language], _NESTING.get(language)
    found = []
    # Each entry: a node, the node that gives it its extent, its owner's symbol, whether it is in a function.
    stack: list[tuple[Node, Node, str, bool]] = [(root, root, "", False)]
    while stack:
        node, extent, owner, local = stack.pop()
        kind = kinds.get(node.type)
        if kind == "value":
            kind = _value_kind(node, local)
        opens_at = node.start_byte
        if kind and (name := _name(node, language)):
            owner = f"{owner}.{name}" if owner else name
            found.append(Definition(owner, kind, _first_line(extent), _last_line(extent)))
            local = kind in ("function", "value")
            opens_at += 1
        elif node.type in _FUNCTION_VALUES:
            local = True
        if len(owner) > MAX_SYMBOL:
            continue
        if local and not (nesting and nesting.search(content, opens_at, node.end_byte)):
            continue
        stack.extend((child, outer, owner, local) for child, outer in _members(node, extent, kinds))
    return found


def _members(
    node: "Node", extent: "Node", kinds: dict[str, DefinitionKind]
) -> Iterator[tuple["Node", "Node"]]:
    """The children that may hold a definition, last first, each with the node that gives its extent."""
    children = node.named_children
    wraps = node.type in _WRAPPERS and sum(child.type in kinds for child in children) < 2
    for child in reversed(children):
        type = child.type
        if (
            type in kinds
            or type in _WRAPPERS
            or type in _BODIES
            or child.start_point[0] != child.end_point[0]
        ):
            yield child, extent if wraps else child


def _value_kind(node: "Node", local: bool) -> DefinitionKind | None:
    """A name given to a function is a function; other names count only outside functions."""
    value = node.child_by_field_name("value") or node.child_by_field_name("right")
    if value is not None and value.type in _FUNCTION_VALUES and not value.child_by_field_name("name"):
        return "type" if value.type == "class" else "function"
    if local or node.type == "pair" or (value is not None and value.type in _FUNCTION_VALUES):
        return None
    return None if _text(value, 8) == "require(" else "value"


def _name(node: "Node", language: str) -> str | None:
    if node.type.endswith("_specifier") and not node.child_by_field_name("body"):
        return None
    if node.type == "mod_item" and not node.child_by_field_name("body"):
        return None
    named = _declared(node) if language in ("c", "cpp") else None
    fields = ("name", "left", "key", "property", "type")
    named = named or next(filter(None, map(node.child_by_field_name, fields)), None)
    if node.type == "const_element":
        named = node.named_child(0)
    name = _text(named)
    if name.isidentifier() and language != "go":
        return name
    if receiver := node.child_by_field_name("receiver"):
        parameter = receiver.named_child(0)
        name = f"{_text(parameter and parameter.child_by_field_name('type'))}.{name}"
    if named is not None and ("operator" in named.type or "::operator" in name):
        return "".join(name.replace("::", ".").split())
    name = _OWN_OBJECT.sub("", _TYPE_ARGUMENTS.sub("", name).replace("::", ".").strip("\"'. "))
    return name if _PLAIN_NAME.fullmatch(name) and name != "module.exports" else None


def _declared(node: "Node") -> "Node | None":
    """The identifier at the bottom of a C declarator such as `*(*name)(int)`."""
    inner = node.child_by_field_name("declarator")
    while inner is not None and inner.type.endswith("declarator"):
        last = inner.named_children[-1:]
        inner = inner.child_by_field_name("declarator") or (last[0] if last else None)
    return inner


def _text(node: "Node | None", limit: int = 200) -> str:
    return (node.text or b"")[:limit].decode(errors="replace") if node is not None else ""


def _first_line(node: "Node") -> int:
    while (before := node.prev_named_sibling) is not None and before.type in ("attribute_item", "decorator"):
        node = before
    return node.start_point[0] + 1


def _last_line(node: "Node") -> int:
    row, column = node.end_point
    return row + 1 if column or row == node.start_point[0] else row


_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(?:={3,}|-{3,})\s*")


def sections(lines: list[str]) -> list[Definition]:
    """Markdown sections, each running to the next heading of its rank or a higher one."""
    found: list[Definition] = []
    unfinished: list[tuple[int, int, str]] = []
    for number, rank, title in [*_headings(lines), (len(lines) + 1, 0, "")]:
        while unfinished and unfinished[-1][1] >= rank:
            start, _, name = unfinished.pop()
            end = next(line for line in range(number - 1, 0, -1) if lines[line - 1].strip())
            found.append(Definition(name, "section", start, end))
        unfinished.append((number, rank, title[:120]))
    return sorted(found, key=lambda section: section.start)


def _headings(lines: list[str]) -> Iterator[tuple[int, int, str]]:
    fence = "---" if lines[:1] == ["---"] and "---" in lines[1:] else ""
    for index, line in enumerate(lines):
        if fence:
            fence = "" if index and line.lstrip().startswith(fence) else fence
        elif opened := _FENCE.match(line):
            fence = opened[1]
        elif heading := _HEADING.match(line):
            yield index + 1, len(heading[1]), heading[2].rstrip().rstrip("#").rstrip() or heading[2]
        elif _UNDERLINE.fullmatch(line) and _is_title(lines, index - 1):
            yield index, 1 if "=" in line else 2, lines[index - 1].strip()


def _is_title(lines: list[str], index: int) -> bool:
    return index >= 0 and lines[index][:1].isalnum() and (index == 0 or not lines[index - 1].strip())


_DECLARATION = re.compile(
    r"[ \t]*(?:[a-z@]\w* ){0,4}?"
    r"(?:(class|struct|interface|enum|trait|protocol|object|module|defmodule|defprotocol|message|service|type)"
    r"|def|defp|defmacro|fn|fun|func|function|sub|rpc) +(?:<[^>]*> +)?([A-Za-z_][\w.:]*\w)"
)
_CLOSER = re.compile(r"\s*(?:[})\]]|end\b)")


def declared_definitions(lines: list[str]) -> list[Definition]:
    """For languages without a grammar here: a declaring keyword, a name, and the lines indented below."""
    found: list[Definition] = []
    unfinished: list[tuple[int, int, str, DefinitionKind]] = []
    previous = 0
    for number, line in enumerate([*lines, "."], 1):
        if not line.strip():
            continue
        indent = len(line) - len(line.lstrip())
        while unfinished and indent <= unfinished[-1][1]:
            start, depth, symbol, kind = unfinished[-1]
            closes = indent == depth and _CLOSER.match(line)
            if indent == depth and line.rstrip().endswith("{") and (closes or line.strip() == "{"):
                break
            unfinished.pop()
            found.append(Definition(symbol, kind, start, number if closes else previous))
        if (declared := _DECLARATION.match(line[:MAX_SYMBOL])) and len(unfinished) < 8:
            symbol = ".".join([*(outer[2] for outer in unfinished[-1:]), declared[2].replace(":", ".")])
            unfinished.append((number, indent, symbol, "type" if declared[1] else "function"))
        previous = number
    return sorted(found, key=lambda definition: definition.start)
