"""One SQLite database on the disk: connections to it, and its files, which anyone may delete, replace or damage.

SQLite does not notice a flipped bit in a value. Its `cksumvfs` extension, which APSW ships, sums each page
as it is written and verifies it as it is read, so the cost follows the work done and not the file's size.
"""

import glob
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import apsw
from apsw import Connection as Connection

BUSY_SECONDS = 60
PAGE_BYTES = 4096
EACH = "(SELECT value FROM json_each(?))"
"""Follows `IN`, and takes `listed(values)` as its parameter."""

_CHECKSUM_BYTES = 8
_FLAGS = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI

with closing(Connection(":memory:")) as _loader:
    _loader.enable_load_extension(True)
    # It stays loaded. `apsw.sqlite_extra` finds the same file, but is slow to import.
    _loader.load_extension(os.path.join(os.path.dirname(apsw.__file__), "sqlite_extra_binaries", "cksumvfs"))


def listed(values: Iterable[str] | Iterable[int]) -> str:
    """Any number of values as one parameter, clear of SQLite's limit on parameters."""
    return json.dumps(list(values))


def connect(uri: str) -> Connection:
    connection = apsw.Connection(uri, _FLAGS, vfs="cksmvfs")
    connection.set_busy_timeout(BUSY_SECONDS * 1000)
    # Sorts would otherwise spill stored text into the system's temporary folder.
    connection.execute("PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON").fetchall()
    return connection


def start_checksums(connection: Connection) -> None:
    """For a database that is still empty."""
    connection.reserve_bytes("main", _CHECKSUM_BYTES)


def has_checksums(connection: Connection) -> bool:
    """Ask after a first read. The header says so, and a flipped bit there would switch the checks off."""
    return bool(connection.execute("PRAGMA checksum_verification").fetchall() == [("1",)])


def error_code(error: Exception) -> int | None:
    """The primary result code, or None for an error of Python's own, such as undecodable text."""
    return getattr(error, "result", None)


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
