"""A store's `state/` folder: the uses, deletions, journal and marks that no memory file holds."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import Any

import orjson

from mnemo import dates
from mnemo.errors import StorageError
from mnemo.records import Change, Deletion, Use
from mnemo.storage.deletions import deletion_of
from mnemo.storage.durable import Documents, Entry, append_lines, json_lines, remove_files


class LocalHistory:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "state"
        self._uses = self._folder / "uses.jsonl"
        self._deletions = self._folder / "deletions.jsonl"
        self._journal = self._folder / "journal.jsonl"
        self._states = Documents(self._folder)
        self._parsed: dict[Path, tuple[bytes, list[Use]]] = {}

    def record_use(self, use: Use) -> None:
        with suppress(OSError):
            append_lines(self._uses, [orjson.dumps(use)], sync=False)

    def uses(self) -> list[Use]:
        return self._read_uses(self._folder.glob("uses*.jsonl"))

    @contextmanager
    def folding_uses(self) -> Iterator[list[Use]]:
        # Readers append without a lock, so the log is set aside rather than emptied.
        with suppress(FileNotFoundError):
            os.replace(self._uses, self._folder / f"uses-{os.urandom(4).hex()}.jsonl")
        set_aside = list(self._folder.glob("uses-*.jsonl"))
        yield self._read_uses(set_aside)
        remove_files(set_aside)

    def record_deletions(self, deletions: Sequence[Deletion]) -> None:
        if deletions:
            append_lines(self._deletions, map(orjson.dumps, deletions))

    def deletions(self) -> list[Deletion]:
        return list(_entries(self._deletions, deletion_of))

    def journal(self, id: str | None = None) -> list[Change]:
        changes = _entries(
            self._journal, lambda e: Change(e["at"], e["actor"], e["action"], e["id"]), id or ""
        )
        return sorted((change for change in changes if id in (None, change.id)), key=lambda change: change.at)

    def record_changes(self, actor: str, action: str, ids: Sequence[str]) -> None:
        at = dates.now()
        self.add_to_journal([Change(at, actor, action, id) for id in ids])

    def add_to_journal(self, changes: Sequence[Change]) -> None:
        if changes:
            append_lines(self._journal, map(orjson.dumps, changes))

    def states(self) -> list[str]:
        return self._states.names()

    def state(self, name: str) -> Mapping[str, Any]:
        try:
            return self._states.require(name)
        except (FileNotFoundError, StorageError):
            return {}

    def set_state(self, name: str, value: Mapping[str, Any]) -> None:
        self._states.put(name, value)

    def _read_uses(self, paths: Iterable[Path]) -> list[Use]:
        """A log only grows, so a long-lived process parses each whole line of it once."""
        parsed, found = {}, []
        for path in paths:
            with suppress(FileNotFoundError):
                whole, _, last = path.read_bytes().rpartition(b"\n")
                seen, uses = self._parsed.get(path, (b"", []))
                if not whole.startswith(seen):
                    seen, uses = b"", []
                parsed[path] = whole, uses + _uses(whole[len(seen) :])
                found += parsed[path][1] + _uses(last)
        self._parsed = parsed
        return sorted(found, key=attrgetter("at"))


def _uses(content: bytes) -> list[Use]:
    return list(parse_lines(content.split(b"\n"), lambda e: Use(e["at"], tuple(e["ids"]), e["kind"])))


def _entries(path: Path, make: Callable[[dict[str, Any]], Entry], holding: str = "") -> Iterator[Entry]:
    wanted = holding.encode()
    with suppress(FileNotFoundError), path.open("rb") as lines:
        yield from parse_lines((line for line in lines if wanted in line), make)


def parse_lines(lines: Iterable[bytes], make: Callable[[dict[str, Any]], Entry]) -> Iterator[Entry]:
    """Those of a log, whose entries all have a time."""
    return json_lines(lines, lambda fields: make({**fields, "at": datetime.fromisoformat(fields["at"])}))
