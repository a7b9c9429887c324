"""Putting mnemo's entries into a host's settings file, and taking them out again."""

import re
import tomllib
from collections.abc import Callable, Mapping
from typing import Any

from mnemo.agents.install.jsonc import JsonDocument, Route, is_blank

Receipt = dict[str, str | None]
"""What `install` found in one file, by route: None where it had to make the value, and the text of an
object or array that was empty. With it `uninstall` gives back the same bytes. `FILE` is the file itself."""

FILE = "file"
_SPACE = " \t\r\n"


class JsonSettings:
    """`text` is None while there is no file. Raises ValueError for what it cannot edit."""

    def __init__(self, text: str | None, receipt: Receipt) -> None:
        self.receipt = receipt
        self._found = text
        self._was_blank = is_blank(text or "")
        self._document = JsonDocument(_started(text) if self._was_blank else text or "")

    @property
    def text(self) -> str | None:
        text = self._document.text
        if self._was_blank and text == _started(self._found):
            return self._found
        if FILE in self.receipt and text == _started(None):
            return self.receipt[FILE]
        comments = text.removesuffix("\n" + _started(None))
        return comments if FILE in self.receipt and is_blank(comments) else text

    def server(self, key: str, name: str) -> Any:
        return self._container((key,), dict).get(name)

    def set_server(self, key: str, name: str, entry: Mapping[str, Any]) -> None:
        if name in self._container((key,), dict):
            self._document.replace((key, name), entry)
        else:
            self._add((key,), entry, name)

    def remove_server(self, key: str, name: str) -> None:
        self._remove((key, name))

    def set_default(self, key: str, value: Any) -> None:
        if key not in self._document.get(()):
            self._add((), value, key)
            self.receipt[_pointer((key,))] = None

    def remove_default(self, key: str) -> None:
        """Take back what `set_default` added, unless hooks that came since may rely on it."""
        if _was_made(self.receipt, (key,)) and key in (root := self._document.get(())):
            relied_on = _was_made(self.receipt, ("hooks",)) and root.get("hooks")
            if not relied_on:
                self._remove((key,))

    def handlers(self, is_ours: Callable[[Any], bool]) -> list[Route]:
        """Where mnemo's hook handlers stand, directly under an event or inside a group."""
        routes: list[Route] = []
        for event, entries in self._container(("hooks",), dict).items():
            for place, entry in enumerate(entries if isinstance(entries, list) else []):
                group = entry.get("hooks") if isinstance(entry, dict) else None
                inner = [at for at, it in enumerate(group if isinstance(group, list) else []) if is_ours(it)]
                if is_ours(entry) or (inner and len(inner) == len(group or [])):
                    routes.append(("hooks", event, place))
                else:
                    routes.extend(("hooks", event, place, "hooks", at) for at in inner)
        return routes

    def set_hooks(self, wanted: Mapping[str, Any], is_ours: Callable[[Any], bool]) -> None:
        """Leave exactly the wanted entry of mnemo's under each event, and none under other events."""
        missing = dict(wanted)
        for route in reversed(self.handlers(is_ours)):
            event = str(route[1])
            if event in missing and route == route[:3]:
                if self._document.get(route) != (entry := missing.pop(event)):
                    self._document.replace(route, entry)
            else:
                self._remove(route)
        for event, entry in missing.items():
            self._add(("hooks", event), entry)

    def _container(self, route: Route, kind: type) -> Any:
        """The object or array at the route; an empty one where there is none."""
        parent = self._container(route[:-1], dict) if route else {}
        value = parent.get(route[-1], kind()) if route else self._document.get(())
        if not isinstance(value, kind):
            raise ValueError(
                f"`{'.'.join(map(str, route))}` is not {'an object' if kind is dict else 'an array'}"
            )
        return value

    def _add(self, route: Route, value: Any, key: str | None = None) -> None:
        self._container(route, dict if key else list)
        if self._was_blank:
            self.receipt[FILE] = None if self._found is None else ""
        if route and route[-1] not in self._container(route[:-1], dict):
            self._add(route[:-1], {} if key else [], str(route[-1]))
            self.receipt[_pointer(route)] = None
        elif self._is_empty(route):
            self.receipt[_pointer(route)] = self._document.source(route)
        self._document.add(route, value, key)

    def _remove(self, route: Route) -> None:
        self._document.remove(route)
        parent = route[:-1]
        if self._is_empty(parent) and _pointer(parent) in self.receipt:
            if (source := self.receipt[_pointer(parent)]) is None:
                self._remove(parent)
            else:
                self._document.rewrite(parent, source)

    def _is_empty(self, route: Route) -> bool:
        return not self._document.source(route)[1:-1].strip(_SPACE)


class TomlSettings:
    """Codex's `config.toml`, to which the server is appended as one table. Same contract as JsonSettings."""

    def __init__(self, text: str | None, receipt: Receipt) -> None:
        self.receipt = receipt
        self.text = text
        _parse(text)

    def server(self, key: str, name: str) -> Any:
        servers = _parse(self.text).get(key, {})
        if not isinstance(servers, dict):
            raise ValueError(f"`{key}` is not a table")
        return servers.get(name)

    def set_server(self, key: str, name: str, entry: Mapping[str, Any]) -> None:
        import tomlkit

        if self.server(key, name) is not None:
            self.remove_server(key, name)
        text = self.text or ""
        table = tomlkit.dumps({key: {name: entry}}).strip()
        table = table.replace("\n", newline := "\r\n" if "\r\n" in text else "\n")
        if before := _without_blank_lines(text):
            self.text = before + newline * 2 + table + text[len(before) :]
        else:
            self.receipt[FILE] = self.text
            self.text = table + newline
        try:
            _parse(self.text)
        except ValueError:
            raise ValueError(f"`{key}` is an inline table, which cannot be added to") from None

    def remove_server(self, key: str, name: str) -> None:
        """Take out its table and sub-tables, but not the comments that lead to the next table."""
        header = rf"""^[ \t]*\[[ \t]*["']?{key}["']?[ \t]*\.[ \t]*["']?{name}["']?[ \t]*[.\]][^\r\n]*"""
        line = r"(?:\s*+(?:#[^\r\n]*+\s*+)*+[^\s\[#][^\r\n]*)"
        rest, ours = "", re.split(rf"{header}{line}*", self.text or "", flags=re.MULTILINE)
        for piece in ours[:-1]:
            rest = _without_blank_lines(rest + piece)
        rest += ours[-1]
        expected = _parse(self.text)
        del expected[key][name]
        if {key: {}, **_parse(rest)} != expected:
            raise ValueError(f"`{key}.{name}` is not a table of its own")
        self.text = rest if rest.strip(_SPACE) else self.receipt.get(FILE, rest)


def _started(blank: str | None) -> str:
    """A file that holds no JSON yet, with an empty object after any comments."""
    return f"{blank}\n{{}}\n" if blank else "{}\n"


def _without_blank_lines(text: str) -> str:
    """Up to the end of the last line that holds anything."""
    end = len(text.rstrip(_SPACE))
    return text[: len(text) - len(text[end:].lstrip(" \t"))] if end else ""


def _parse(text: str | None) -> dict[str, Any]:
    return tomllib.loads((text or "").removeprefix("\ufeff"))


def _pointer(route: Route) -> str:
    return "/" + "/".join(map(str, route))


def _was_made(receipt: Receipt, route: Route) -> bool:
    return receipt.get(_pointer(route), "") is None
