"""Markdown with a YAML header."""

import codecs
import json
import re
from bisect import bisect
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any

from mnemo.errors import InvalidInput

MAX_HEADER_CHARACTERS = 1 << 20
MAX_DEPTH = 16
_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.MULTILINE)
_HINT = "Correct the file's frontmatter."
_FREE_TEXT = re.compile(r"""(?im)^( *+)(name|description|title): ++(?![|>"'])(.+(?:\n\1 +\S.*)*)""")
_FENCED = re.compile(rb"(?ms)^(```|~~~).*?(?:^\1|\Z)")
_CONFLICT = re.compile(rb"(?m)^(?:<{7}|>{7}) \S")


def split(content: bytes) -> tuple[str, str]:
    """The header's YAML, empty if there is none, and the body.

    A file saved with CRLF or CR is read as LF. In one saved with LF, a carriage return is the text's own.
    """
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"It is not UTF-8 text (byte {error.start}).", "Save it as UTF-8.") from None
    if text[: text.find("\n") + 1].endswith("\r\n"):
        text = text.replace("\r\n", "\n")
    elif "\n" not in text:
        text = text.replace("\r", "\n")
    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end())
    if not opening or not closing:
        return "", text
    return text[opening.end() : closing.start()], text[closing.end() :]


def without_conflicts(content: bytes) -> bytes:
    """The content, unless git has left both sides of a merge in it."""
    if _CONFLICT.search(content) and _CONFLICT.search(_FENCED.sub(b"", content)):
        raise InvalidInput("It holds the markers of a merge conflict.", "Resolve the conflict.")
    return content


def mended(header: str) -> str:
    """With the quotes that YAML wants around `description: Tests: see #12`, and that writers leave out."""

    def quoted(found: re.Match[str]) -> str:
        value = " ".join(found[3].split())
        if not re.search(r"^[`*@#%&!\[{]|:(?: |$)| #", value):
            return found[0]
        return f"{found[1]}{found[2]}: {json.dumps(value, ensure_ascii=False)}"

    return _FREE_TEXT.sub(quoted, header)


def load(header: str, *, typed: bool = False) -> dict[str, Any]:
    """A header's keys. Values stay strings, so that `no` and `3.10` mean what they say, unless `typed`."""
    if not header.strip():
        return {}
    import yaml

    if len(header) > MAX_HEADER_CHARACTERS:
        raise InvalidInput("Its frontmatter is over the limit of 1 MiB.", _HINT)
    try:
        _check_shape(header)
        keys = yaml.load(header, yaml.CSafeLoader if typed else yaml.CBaseLoader)
    # PyYAML lets these through from a value that does not fit its tag, such as `!!bool x`.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 2}" if mark else ""
        problem = getattr(error, "problem", None) or "a value cannot be read"
        raise InvalidInput(f"Its frontmatter is not valid YAML{where}: {problem}.", _HINT) from None
    if keys is not None and not isinstance(keys, dict):
        raise InvalidInput("Its frontmatter is not a list of `key: value` lines.", _HINT)
    return {str(key): value for key, value in (keys or {}).items()}


def join(keys: Mapping[str, Any], body: str) -> bytes:
    return f"---\n{_dump(keys)}---\n\n{body}\n".encode()


def rejoined(original: bytes, header: str, body: str) -> bytes:
    """The parts that `split` gave, after an edit, with the line endings and the byte order mark that the file had."""
    text = f"---\n{header}---\n{body}"
    if original.partition(b"\n")[0].endswith(b"\r"):
        text = text.replace("\n", "\r\n")
    return text.encode("utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8")


def edit(header: str, changes: Mapping[str, Any], removed: Collection[str]) -> str:
    """A header that `load` has read, with these keys set or removed, in whatever case it spells them.

    Every other line stays as it is, and a comment inside a replaced value moves above its key.
    """
    if changes and not header:
        return _dump(changes)
    import yaml

    root: Any = yaml.compose(header, yaml.BaseLoader)
    if root and root.flow_style:  # All on one line, to which no other can be added.
        return _dump(
            {key: value for key, value in load(header).items() if key not in removed} | dict(changes)
        )
    left = {key.lower(): _dump({key: value}) for key, value in changes.items()}
    touched = {*left, *map(str.lower, removed)}
    tokens: Any = yaml.scan(header, yaml.BaseLoader)
    spans = [(token.start_mark.index, token.end_mark.index) for token in tokens]
    starts = [key.start_mark.index for key, _ in root.value] if root else []
    pieces = [header[: starts[0]] if starts else header]
    for (key, _), (start, end) in zip(
        root.value if root else (), pairwise([*starts, len(header)]), strict=True
    ):
        if key.value.lower() in touched:
            inside = [(start, start), *spans[bisect(spans, (start,)) : bisect(spans, (end,))], (end, end)]
            gaps = (header[a[1] : b[0]] for a, b in pairwise(inside))
            pieces += [f"{comment}\n" for gap in gaps for comment in re.findall("#.*", gap)]
            pieces.append(left.pop(key.value.lower(), ""))
        else:
            pieces.append(header[start:end])
    return "".join([*pieces, *left.values()])


def _dump(keys: Mapping[str, Any]) -> str:
    import yaml

    return yaml.dump(dict(keys), Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=1 << 20)


def _check_shape(header: str) -> None:
    """Aliases can expand without bound, and the C loader recurses on nesting."""
    import yaml

    depth = 0
    for event in yaml.parse(header, yaml.CBaseLoader):
        if isinstance(event, yaml.AliasEvent):
            raise InvalidInput("Its frontmatter uses a YAML alias.", "Write the value out in full.")
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InvalidInput(f"Its frontmatter nests deeper than {MAX_DEPTH} levels.", _HINT)
