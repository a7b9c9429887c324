"""Edits to a JSON file with comments that leave every other byte alone. `remove` undoes `add`."""

import json
import re
from dataclasses import dataclass
from typing import Any

Route = tuple[str | int, ...]

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/|\A\ufeff)", re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])")
_BETWEEN = re.compile(r"[\s,:]*")
_INDENT = re.compile(r'^[ \t]+(?=")', re.MULTILINE)
_SPACE = " \t\r\n"
_decode = json.JSONDecoder().raw_decode


@dataclass(frozen=True, slots=True)
class _Entry:
    """A member of an object or an item of an array, as offsets into the text."""

    key: str | int
    start: int
    value: int
    end: int


class JsonDocument:
    """Raises ValueError for a text that is not a JSON object."""

    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._set(text)
        self._indent = found[0] if (found := _INDENT.search(self._code)) else "  "

    def _set(self, text: str) -> None:
        self.text = self._code = self._strict = text
        try:
            self._data = json.loads(text)
        except ValueError:
            # Blanking keeps the offsets, so the standard parser can find places in the original.
            self._code = _blank(_STRING_OR_COMMENT, text)
            self._strict = _blank(_STRING_OR_LAST_COMMA, self._code)
            self._data = json.loads(self._strict)
        if not isinstance(self._data, dict):
            raise ValueError("it does not hold a JSON object")

    def get(self, route: Route) -> Any:
        """The value at the route, or None where an object lacks the key."""
        value = self._data
        for key in route:
            value = value[key] if isinstance(key, int) else value.get(key)
        return value

    def source(self, route: Route) -> str:
        entry = self._find(route)
        return self.text[entry.value : entry.end]

    def rewrite(self, route: Route, source: str) -> None:
        entry = self._find(route)
        self._set(self.text[: entry.value] + source + self.text[entry.end :])

    def replace(self, route: Route, value: Any) -> None:
        self.rewrite(route, self._dump(value, self._margin(self._find(route).start)))

    def add(self, route: Route, value: Any, key: str | None = None) -> None:
        """Append to the array, or with `key` to the object, at the route.

        Always last, because Codex ties a hook's approval to its position.
        """
        text, parent = self.text, self._find(route)
        entries, close = self._entries(parent), parent.end - 1
        at = len(text[:close].rstrip(_SPACE))
        outer = self._margin(parent.value)
        margin = self._margin(entries[-1].start) if entries else outer
        margin += self._indent if margin == outer else ""
        new = self._newline + margin + (f"{json.dumps(key)}: " if key else "") + self._dump(value, margin)
        if at == parent.value + 1:
            self._set(text[:at] + new + self._newline + outer + text[close:])
        elif not entries:
            self._set(text[:at] + new + text[at:])
        elif "," in self._code[entries[-1].end : close]:
            self._set(text[:at] + new + "," + text[at:])
        else:
            end = entries[-1].end
            self._set(text[:end] + "," + text[end:at] + new + text[at:])

    def remove(self, route: Route) -> None:
        text, parent, entry = self.text, self._find(route[:-1]), self._find(route)
        entries = self._entries(parent)
        start = len(text[: entry.start].rstrip(_SPACE))
        following = next((other.start for other in entries if other.start > entry.start), parent.end)
        comma = self._code.find(",", entry.end, following)
        after = text[entry.end :] if comma < 0 else text[entry.end : comma] + text[comma + 1 :]
        if not after.lstrip(" \t").startswith(("\r", "\n")) and self._ends_in_line_comment(start):
            start = entry.start
        if comma < 0 and len(entries) > 1:
            comma = self._code.rindex(",", 0, entry.start)
            self._set(text[:comma] + text[comma + 1 : start] + after)
        else:
            self._set(text[:start] + after)

    def _ends_in_line_comment(self, end: int) -> bool:
        comments = (found for found in _STRING_OR_COMMENT.finditer(self.text, 0, end) if found[1])
        return any(found.end() == end and found[1].startswith("//") for found in comments)

    def _find(self, route: Route) -> _Entry:
        start = self._strict.index("{")
        entry = _Entry("", start, start, self._strict.rindex("}") + 1)
        for key in route:
            # Of two equal keys the last counts, as it does for the hosts.
            entry = {child.key: child for child in self._entries(entry)}[key]
        return entry

    def _entries(self, parent: _Entry) -> list[_Entry]:
        entries: list[_Entry] = []
        at = self._skip(parent.value + 1)
        while at < parent.end - 1:
            key, value = len(entries), at
            if self._strict[parent.value] == "{":
                key, value = _decode(self._strict, at)
                value = self._skip(value)
            entries.append(_Entry(key, at, value, _decode(self._strict, value)[1]))
            at = self._skip(entries[-1].end)
        return entries

    def _skip(self, at: int) -> int:
        return found.end() if (found := _BETWEEN.match(self._strict, at)) else at

    def _margin(self, at: int) -> str:
        line = self.text[self.text.rfind("\n", 0, at) + 1 : at]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _dump(self, value: Any, margin: str) -> str:
        source = json.dumps(value, indent=self._indent, ensure_ascii=False)
        return source.replace("\n", self._newline + margin)


def is_blank(text: str) -> bool:
    """Whether there is nothing but white space and comments."""
    return not text.startswith("{") and not _blank(_STRING_OR_COMMENT, text).strip()


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Put spaces in place of the pattern's group, keeping line breaks for the parser's messages."""
    return pattern.sub(lambda found: re.sub(r"[^\n]", " ", found[1]) if found[1] else found[0], text)
