"""The folder where mnemo keeps everything, and what it holds whichever backend is in use."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mnemo import dates
from mnemo.errors import Busy, NewerFormat, StorageError
from mnemo.project import Project
from mnemo.records import CHECKOUT, GLOBAL
from mnemo.redact import redact
from mnemo.storage.durable import (
    TEMPORARY_SUFFIX,
    Documents,
    JsonLines,
    make_folder,
    write_file,
)

FORMAT_VERSION = 1
LOCK_SECONDS = 60
_ABANDONED_SECONDS = 600


@dataclass(frozen=True, slots=True)
class TaskFailure:
    """Background work that has failed every time since `since`."""

    task: str
    since: str
    at: str
    message: str


class Home:
    """`path` holds the settings; `root` holds the data, and is `path` unless `storage.root` moves it.

    Opening a home writes nothing, and refuses one of a newer format.
    """

    def __init__(self, path: Path, root: str = "") -> None:
        self.path = path
        self.root = path / root
        self.cache = self.root / "cache"
        self.failure_files = Documents(self.root / "failures")
        self._format = self.root / "format"
        if (version := self._version()) and version > FORMAT_VERSION:
            raise NewerFormat(
                f"{self.root} has format {version}, and this mnemo reads up to {FORMAT_VERSION}.",
                "Upgrade mnemo. Nothing there was changed.",
            )

    @cached_property
    def queue(self) -> "QueueFiles":
        return QueueFiles(self.root)

    @property
    def is_created(self) -> bool:
        return self._format.exists()

    def create(self) -> None:
        """Call before writing anything outside the cache."""
        if not self.is_created:
            make_folder(self.root)
            self.root.chmod(0o700)
            write_file(self._format, b"%d\n" % FORMAT_VERSION)

    @contextmanager
    def lock(self, name: str, timeout: float = LOCK_SECONDS) -> Iterator[None]:
        """Exclude other threads and processes. Not re-entrant; released when its holder dies."""
        from filelock import FileLock, Timeout

        self.create()
        make_folder(self.root / "locks")
        lock = FileLock(self.root / "locks" / name, mode=0o600)
        try:
            lock.acquire(timeout, poll_interval=0.002)
        except Timeout:
            raise Busy(
                f"Another mnemo still holds the lock {name!r}.", "Try again when it is done."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def store_folder(self, scope: str) -> Path:
        if scope.startswith(CHECKOUT):
            return self.root / "checkouts" / scope
        return self.root / (GLOBAL if scope == GLOBAL else f"projects/{scope}")

    def checkouts(self) -> list[str]:
        """The scope of each checkout that has had shared memories."""
        return sorted(path.name for path in self.root.glob(f"checkouts/{CHECKOUT}*"))

    def drop_checkout(self, scope: str) -> None:
        shutil.rmtree(self.store_folder(scope))
        for path in self.cache.glob(f"stores/{scope}*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def request(self, name: str) -> Path:
        """The file whose presence asks for a piece of background work."""
        make_folder(self.cache / "requests")
        return self.cache / "requests" / name

    def cache_bytes(self) -> int:
        size = 0
        for folder, _, names in os.walk(self.cache):
            for name in names:
                with suppress(OSError):
                    size += os.stat(os.path.join(folder, name)).st_size
        return size

    def remove_leftovers(self, under: str = "") -> None:
        """Remove temporary files that are too old to have a living writer."""
        for path in (self.root / under).rglob(f".*{TEMPORARY_SUFFIX}"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()

    def record_failure(self, task: str, message: str) -> None:
        """Keep the last error of background work. Where even that fails, nothing more can be done."""
        at = dates.stamp(dates.now())
        since = next((failure.since for failure in self.failures() if failure.task == task), at)
        record = {"task": task, "since": since, "at": at, "message": redact(message)[0][:2000]}
        with suppress(OSError):
            self.create()
            self.failure_files.put(task, record)

    def clear_failure(self, task: str) -> None:
        with suppress(OSError):
            self.failure_files.remove([task])

    def failures(self) -> list[TaskFailure]:
        found = []
        with suppress(OSError):
            for task in self.failure_files.names():
                with suppress(TypeError):
                    found.append(TaskFailure(**self.failure_files.get(task)))
        return found

    def _version(self) -> int | None:
        try:
            return int(self._format.read_text("utf-8-sig"))
        except FileNotFoundError:
            return None
        except ValueError:
            raise StorageError(
                f"{self._format} does not hold a format number.", "Restore that file from a backup."
            ) from None


class QueueFiles:
    """The capture queue's files, as `spec/queue.md` describes them. They cannot be rebuilt."""

    def __init__(self, root: Path) -> None:
        self._folder = root / "queue"
        self.jobs = Documents(self._folder / "jobs")
        self.bookmarks = Documents(self._folder / "bookmarks")
        self.curations = Documents(self._folder / "curations")
        self.curated = Documents(self._folder / "curated")
        self.worktrees = Documents(self._folder / "worktrees")
        self.failures = Documents(self._folder / "failures")
        self.switches = JsonLines(root / "off-record" / "switches.jsonl")
        self.fingerprints = JsonLines(root / "off-record" / "fingerprints.jsonl")
        self.off_record = Documents(root / "off-record" / "conversations")
        self.usage = JsonLines(root / "usage.jsonl")

    def switch_tables(self, project: Project) -> list[str]:
        """Each `where` in `switches` that has been this project's table: its own, and those merged or split into it."""
        ids = [project.id, *project.known_as("id")]
        return list(
            dict.fromkeys([*ids, *(it["where"] for it in self.switches if it["where"].split("/")[0] in ids)])
        )

    def writable(self) -> bool:
        return os.access(self._folder, os.W_OK)

    def exclusive(self, work: str) -> AbstractContextManager[object]:
        """Waits for whoever else is doing this work. The lock dies with its holder."""
        from filelock import FileLock

        make_folder(self._folder)
        return FileLock(self._folder / f"{work}.lock", mode=0o600)
