"""Which language a file is in, and the parser for it."""

import importlib
import posixpath
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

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


def language_of(path: str) -> str:
    """`text` for whatever is not known."""
    return _BY_SUFFIX.get(posixpath.splitext(path)[1][1:].lower(), "text")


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
