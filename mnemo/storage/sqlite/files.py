"""The files of one SQLite database, which anyone may delete, replace or damage at any time."""

import glob
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_PARTS = ("", "-wal", "-shm")


class Stamp(NamedTuple):
    inode: int
    size: int
    modified: int


class Stamps(NamedTuple):
    """None for a file that is missing."""

    main: Stamp | None
    log: Stamp | None
    shared: Stamp | None

    def same_main(self, other: "Stamps") -> bool:
        return _inode(self.main) == _inode(other.main)

    def torn_from(self, earlier: "Stamps") -> bool:
        """Whether the log or the shared memory was taken from under a connection that is still open."""
        if not (earlier.log and earlier.shared):
            return False
        if not (self.log and self.shared) or self.shared.size < earlier.shared.size:
            return True
        return (self.log.inode, self.shared.inode) != (earlier.log.inode, earlier.shared.inode)


class DatabaseFiles:
    """Never opens the database itself: closing any descriptor of it would drop SQLite's locks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._names = [f"{path}{part}" for part in _PARTS]

    def stamps(self) -> Stamps:
        return Stamps(*map(_stamp, self._names))

    def are_writable(self) -> bool:
        folder = next(parent for parent in self._path.parents if os.path.exists(parent))
        return os.access(folder, os.W_OK) and (os.access(self._path, os.W_OK) or not self._path.exists())

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Held to open, delete or replace the files, so that nobody pairs one's log with another's pages."""
        if sys.platform == "win32":
            from filelock import FileLock

            with FileLock(f"{self._path}.lock"):
                yield
            return
        import fcntl  # Every command passes here, and filelock is slow to import.

        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            with suppress(OSError):  # A network file system may not lock folders.
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def start_afresh(self) -> None:
        self.remove()
        os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))

    def remove(self) -> None:
        """With the vector snapshots, which are named `DATABASE.LAYER.SNAPSHOT.KIND`."""
        snapshots = self._path.parent.glob(f"{glob.escape(self._path.name)}.*.*.*")
        for name in (*self._names, *map(str, snapshots)):
            with suppress(FileNotFoundError):
                os.unlink(name)


def _stamp(name: str) -> Stamp | None:
    try:
        stat = os.stat(name)
    except OSError:
        return None
    return Stamp(stat.st_ino, stat.st_size, stat.st_mtime_ns)


def _inode(stamp: Stamp | None) -> int | None:
    return stamp.inode if stamp else None
