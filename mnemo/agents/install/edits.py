"""Putting mnemo's entries into the hosts' files and taking them out again, worked out in full before any is made."""

import os
import re
import stat
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, Literal, TypeVar

from mnemo.agents.install.jsonc import JsonDocument, Route, is_blank
from mnemo.errors import Busy, InvalidInput, StorageError
from mnemo.storage.durable import remove_files, write_files
from mnemo.storage.home import Home
from mnemo.storage.home_files import load_receipts, save_receipts

Receipt = dict[str, str | None]
"""What `install` found in one file, by route: None where it had to make the value, and the text of an
object or array that was empty. With it `uninstall` gives back the same bytes. `FILE` is the file itself."""

FILE = "file"
_THEIRS = "theirs"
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

    def listings(self, route: Route, item: Any) -> list[Route]:
        """Where the item stands in the lists at the route, in which `*` is any key."""
        found: list[tuple[Route, Any]] = [((), self._document.get(()))]
        for wanted in route:
            members = ((at, *it) for at, value in found if isinstance(value, dict) for it in value.items())
            found = [((*at, key), value) for at, key, value in members if wanted in ("*", key)]
        return [(*at, items.index(item)) for at, items in found if isinstance(items, list) and item in items]

    def add_item(self, route: Route, item: Any) -> None:
        if item not in self._container(route, list):
            self._add(route, item)

    def keep_items(self, route: Route, item: Any) -> None:
        """Those that are there are the user's own, and `remove_items` leaves them."""
        self.receipt.update({f"{_THEIRS}{_pointer(at[:-1])}": "" for at in self.listings(route, item)})

    def remove_items(self, route: Route, item: Any) -> None:
        for at in self.listings(route, item):
            if f"{_THEIRS}{_pointer(at[:-1])}" not in self.receipt:
                self._remove(at)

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

    def handler(self, route: Route) -> Any:
        """At one of those routes; of a group, its first."""
        entry = self._document.get(route)
        return (entry.get("hooks") or [entry])[0]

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
        self._remove_table(key, name)

    def trusts(self, file: Path, handler: Route) -> bool:
        """Whether Codex has been told to trust the hook that stands there, in this or an earlier wording."""
        return _trust_key(file, handler) in self._trusted()

    def drop_trust(self, file: Path, handler: Route) -> None:
        """For a hook that is taken out. Trust goes by place, so that of the groups after it moves up."""
        key, group = _trust_key(file, handler), int(handler[2])

        def moved(found: re.Match[str]) -> str:
            return f"{found[1]}:{int(found[2]) - (int(found[2]) > group)}:"

        if self.trusts(file, handler):
            self._remove_table("hooks", "state", key)
            if not self._trusted() and "state" in _parse(self.text).get("hooks", {}):
                self._remove_table("hooks", "state")
        if self.text and len(handler) == 3:
            self.text = re.sub(rf"({_spelled(key.rsplit(':', 2)[0])}):(\d+):", moved, self.text)

    def _trusted(self) -> list[str]:
        hooks = _parse(self.text).get("hooks")
        state = hooks.get("state") if isinstance(hooks, dict) else None
        return list(state) if isinstance(state, dict) else []

    def _remove_table(self, *route: str) -> None:
        """With its sub-tables, but not the comments that lead to the next table."""
        keys = r"[ \t]*\.[ \t]*".join(f"""["']?{_spelled(key)}["']?""" for key in route)
        header = rf"^[ \t]*\[[ \t]*{keys}[ \t]*[.\]][^\r\n]*"
        line = r"(?:\s*+(?:#[^\r\n]*+\s*+)*+[^\s\[#][^\r\n]*)"
        rest, ours = "", re.split(rf"{header}{line}*", self.text or "", flags=re.MULTILINE)
        for piece in ours[:-1]:
            rest = _without_blank_lines(rest + piece)
        rest += ours[-1]
        expected, left = _parse(self.text), _parse(rest)
        del reduce(getitem, route[:-1], expected)[route[-1]]
        reduce(lambda table, key: table.setdefault(key, {}), route[:-1], left)
        if left != expected:
            raise ValueError(f"`{'.'.join(route)}` is not a table of its own")
        self.text = rest if rest.strip(_SPACE) else self.receipt.get(FILE, rest)


def _trust_key(file: Path, handler: Route) -> str:
    event = re.sub(r"\B(?=[A-Z])", "_", str(handler[1])).lower()
    return f"{file}:{event}:{handler[2]}:{handler[4] if handler[3:] else 0}"


def _spelled(key: str) -> str:
    """A pattern for a key between either kind of quotes."""
    return re.escape(key).replace("\\\\", r"\\{1,2}")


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


Action = Literal["created", "updated", "removed", "unchanged"]
Settings = TypeVar("Settings", JsonSettings, TomlSettings)
_NOTHING_CHANGED = "Nothing was changed."


class Edits:
    """A file's text is None where there is no file. A symlink stays one: its target is what changes."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._receipts = load_receipts(home)
        self._before: dict[Path, str | None] = {}
        self._after: dict[Path, str | None] = {}

    def read(self, path: Path) -> str | None:
        path = Path(os.path.realpath(path))
        if path not in self._after:
            self._before[path] = self._after[path] = _read(path)
        return self._after[path]

    def write(self, path: Path, text: str | None) -> None:
        self.read(path)
        self._after[Path(os.path.realpath(path))] = text

    @contextmanager
    def editing(self, path: Path, kind: type[Settings]) -> Iterator[Settings]:
        try:
            settings = kind(self.read(path), self.receipt(path))
            yield settings
        except (ValueError, RecursionError) as error:
            hint = f"{_NOTHING_CHANGED} Correct that file, or choose the other hosts with --target."
            raise InvalidInput(f"Cannot edit {path}: {error}.", hint) from None
        self.write(path, settings.text)

    def receipt(self, path: Path) -> Receipt:
        return self._receipts.files.setdefault(str(path), {})

    def drop_receipt(self, path: Path) -> None:
        self._receipts.files.pop(str(path), None)

    def action(self, path: Path) -> Action:
        path = Path(os.path.realpath(path))
        before, after = self._before.get(path), self._after.get(path)
        if before == after:
            return "unchanged"
        return "created" if before is None else "removed" if after is None else "updated"

    def apply(self) -> None:
        """Every file is on disk before the first one takes its place, so a failure changes none."""
        changed = {path: text for path, text in self._after.items() if text != self._before[path]}
        if not changed and _filled(self._receipts.files) == load_receipts(self._home).files:
            return
        written = {path: text.encode() for path, text in changed.items() if text is not None}
        missing = {str(folder) for path in written for folder in path.parents if not folder.exists()}
        self._receipts.folders = sorted({*self._receipts.folders, *missing})
        try:
            modes = {path: stat.S_IMODE(path.stat().st_mode) for path in changed if path.exists()}
            for path, mode in modes.items():
                if not mode & stat.S_IWUSR:
                    raise PermissionError(0, "the file is read-only", str(path))
            self._save_receipts(merged=True)
            # A running host rewrites its settings often, and its change must not be undone.
            if moved := [path for path in changed if _read(path) != self._before[path]]:
                raise Busy(f"{moved[0]} changed while mnemo was editing it.", "Run the command again.")
            write_files(written)
            for path in written.keys() & modes.keys():
                path.chmod(modes[path])
            remove_files(changed.keys() - written.keys())
            self._remove_empty_folders()
            self._save_receipts()
        except OSError as error:
            hint = "Make it writable, or choose the other hosts with --target."
            raise StorageError(f"Cannot write {error.filename}: {error.strerror}.", hint) from None

    def _remove_empty_folders(self) -> None:
        for folder in reversed(self._receipts.folders):
            with suppress(OSError):
                os.rmdir(folder)
        self._receipts.folders = [folder for folder in self._receipts.folders if os.path.isdir(folder)]

    def _save_receipts(self, *, merged: bool = False) -> None:
        """`merged` keeps the dropped ones too, which are needed until the files have really changed."""
        earlier = load_receipts(self._home).files if merged else {}
        save_receipts(self._home, replace(self._receipts, files=_filled(earlier | self._receipts.files)))


def _filled(receipts: dict[str, Receipt]) -> dict[str, Receipt]:
    return {path: receipt for path, receipt in receipts.items() if receipt}


def _read(path: Path) -> str | None:
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text.", f"{_NOTHING_CHANGED} Save it as UTF-8.") from None
    except OSError as error:
        hint = f"{_NOTHING_CHANGED} Check its permissions."
        raise StorageError(f"Cannot read {path}: {error.strerror}.", hint) from None
