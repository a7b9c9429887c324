"""The capture queue's files, as `spec/queue.md` describes them. They cannot be rebuilt."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from mnemo.errors import StorageError
from mnemo.storage.durable import TEMPORARY_SUFFIX, append_lines, make_folder, remove_files, write_file

Document = Mapping[str, Any]


class Documents:
    """A folder of small JSON documents, each replaced whole."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        try:
            files = os.listdir(self._folder)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(name.removesuffix(".json") for name in files if name.endswith(".json"))

    def require(self, name: str) -> Document:
        path = self._path(name)
        try:
            document = json.loads(path.read_bytes())
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise StorageError(f"{path} is damaged.", "Repair or delete that file.")
        return document

    def get(self, name: str) -> Document:
        """Empty where the document is missing or damaged."""
        try:
            return self.require(name)
        except (OSError, StorageError):
            return {}

    def put(self, name: str, document: Document) -> None:
        write_file(self._path(name), _encoded(document))

    def jot(self, name: str, document: Document) -> None:
        """Like `put`, without waiting for the disk: for what a power cut may take."""
        make_folder(self._folder)
        staged = self._folder / f".{os.urandom(6).hex()}{TEMPORARY_SUFFIX}"
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(_encoded(document))
        os.replace(staged, self._path(name))

    def remove(self, names: Iterable[str]) -> None:
        remove_files(map(self._path, names))

    def written_at(self, name: str) -> float:
        return self._path(name).stat().st_mtime

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.json"


class JsonLines:
    """A file of JSON lines that only grows."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def append(self, documents: Iterable[Document]) -> None:
        append_lines(self._path, map(_encoded, documents))

    def __iter__(self) -> Iterator[Document]:
        """Oldest first, without any line that a crash left torn."""
        with suppress(FileNotFoundError, NotADirectoryError), self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    yield json.loads(line)


class QueueFiles:
    def __init__(self, root: Path) -> None:
        self._folder = root / "queue"
        self.jobs = Documents(self._folder / "jobs")
        self.bookmarks = Documents(self._folder / "bookmarks")
        self.curations = Documents(self._folder / "curations")
        self.curated = Documents(self._folder / "curated")
        self.failures = Documents(self._folder / "failures")
        self.switches = JsonLines(root / "off-record" / "switches.jsonl")
        self.fingerprints = JsonLines(root / "off-record" / "fingerprints.jsonl")
        self.off_record = Documents(root / "off-record" / "conversations")
        self.usage = JsonLines(root / "usage.jsonl")

    def writable(self) -> bool:
        return os.access(self._folder, os.W_OK)

    def exclusive(self, work: str) -> AbstractContextManager[object]:
        """Waits for whoever else is doing this work. The lock dies with its holder."""
        from filelock import FileLock

        make_folder(self._folder)
        return FileLock(self._folder / f"{work}.lock", mode=0o600)


def _encoded(document: Document) -> bytes:
    return json.dumps(document, ensure_ascii=False).encode(errors="replace")
