"""Changes to the hosts' files, worked out in full before any of them is made."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeVar

from mnemo.agents.install.settings import JsonSettings, Receipt, TomlSettings
from mnemo.errors import Busy, InvalidInput, StorageError
from mnemo.storage.durable import remove_files, write_files
from mnemo.storage.home import Home
from mnemo.storage.home_files import load_receipts, save_receipts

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
        if not changed:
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
        files = {path: receipt for path, receipt in (earlier | self._receipts.files).items() if receipt}
        save_receipts(self._home, replace(self._receipts, files=files))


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
