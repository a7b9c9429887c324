"""The capture queue's files, as `spec/queue.md` describes them. They cannot be rebuilt."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from mnemo.storage.durable import (
    Documents,
    JsonLines,
    make_folder,
)


class QueueFiles:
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

    def writable(self) -> bool:
        return os.access(self._folder, os.W_OK)

    def exclusive(self, work: str) -> AbstractContextManager[object]:
        """Waits for whoever else is doing this work. The lock dies with its holder."""
        from filelock import FileLock

        make_folder(self._folder)
        return FileLock(self._folder / f"{work}.lock", mode=0o600)
