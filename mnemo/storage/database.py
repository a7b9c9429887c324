"""One derived SQLite file under the cache: shared by threads, discarded when damaged."""

import os
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mnemo.errors import Busy, CacheDamaged, MnemoError, StorageError
from mnemo.storage.durable import make_folder

BUSY_SECONDS = 60
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR}
_UNWRITABLE = {sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM}


class Database:
    """Opened at first use. A file of another `schema` or `version` is discarded, and made anew.

    Where the cache cannot be written, the file is read as it is, and the first write moves a copy
    of it into this process's memory. While the folder `source` is missing there is nothing to
    derive, and an empty database in memory stands in.
    """

    def __init__(self, path: Path, schema: str, version: int, source: Path | None = None) -> None:
        self.path = path
        self._source = source
        self._standing_in = False
        self.generation = 0
        """Rises whenever another file takes this one's place: whatever was cached from it is void."""
        self._schema = schema
        self._version = zlib.crc32(f"{version} {schema}".encode()) >> 1 or 1
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._read_only = False

    @property
    def on_disk(self) -> bool:
        """Whether writes reach the file, so that files derived from it may be saved beside it."""
        self.query("SELECT 1")
        return self._inode is not None and not self._read_only

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._lock:
            try:
                return (self._connection or self._open()).execute(sql, parameters).fetchall()
            except sqlite3.DatabaseError as error:
                raise self._explain(error) from error

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        rows = self.query(sql, parameters)
        return rows[0][0] if rows else None

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.transaction() as connection:
            connection.executemany(sql, rows)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Every write goes through here. Nests; other threads wait until the outermost ends."""
        with self._lock:
            try:
                connection = self._writable()
                if connection.in_transaction:
                    yield connection
                    return
                connection.execute("BEGIN IMMEDIATE")
                try:
                    yield connection
                    connection.commit()
                finally:
                    if self._connection is connection:
                        connection.rollback()
            except sqlite3.DatabaseError as error:
                raise self._explain(error) from error

    def revalidate(self) -> None:
        """Let go of a file that has been deleted or replaced. Call once before a command's work."""
        with self._lock:
            replaced = not self._standing_in and (self._read_only or self._inode != _inode(self.path))
            if replaced or self._standing_in != self._lacks_source():
                self.close()

    def scrub(self) -> None:
        """Leave no trace of deleted rows in free pages or in the write-ahead log."""
        if self.on_disk:
            self.query("VACUUM")
            self.query("PRAGMA wal_checkpoint(TRUNCATE)")

    def damaged(self) -> CacheDamaged:
        """Discard the file, whose contents fail a check of the caller's, and give the error to raise."""
        with self._lock:
            return CacheDamaged(*self._discarded(None, "is damaged"))

    def discard(self) -> None:
        with self._lock:
            self.close()
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):
                    os.unlink(f"{self.path}{suffix}")

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None
                self.generation += 1

    def _lacks_source(self) -> bool:
        return self._source is not None and not os.path.isdir(self._source)

    def _open(self) -> sqlite3.Connection:
        self._read_only = False
        self._standing_in = self._lacks_source()
        try:
            connection = self._open_empty() if self._standing_in else self._open_file()
        except (OSError, sqlite3.OperationalError) as error:
            if isinstance(error, sqlite3.Error) and _code(error) not in _UNWRITABLE:
                raise
            connection = self._open_read_only()
        self._connection = connection
        return connection

    def _open_file(self) -> sqlite3.Connection:
        make_folder(self.path.parent)
        # Closing any descriptor of the file would drop SQLite's locks on it, so only a new file is opened.
        with suppress(FileExistsError):
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        if not os.access(self.path, os.W_OK) or not os.access(self.path.parent, os.W_OK):
            raise PermissionError(self.path)
        self._inode = _inode(self.path)
        connection = _connect(self.path.as_uri())
        version = _version(connection)
        if version not in (0, self._version):
            raise CacheDamaged(*self._discarded(connection, "was written by another version"))
        if version == 0:
            self._create(connection)
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection

    def _create(self, connection: sqlite3.Connection) -> None:
        from filelock import FileLock

        # Switching to WAL does not wait for other connections, so first openers take turns.
        with FileLock(f"{self.path}.lock", mode=0o600):
            if _version(connection) == 0:
                connection.execute("PRAGMA journal_mode = WAL")
                self._apply_schema(connection)

    def _apply_schema(self, connection: sqlite3.Connection) -> None:
        connection.executescript(f"BEGIN; {self._schema}; PRAGMA user_version = {self._version}; COMMIT")

    def _open_read_only(self) -> sqlite3.Connection:
        self._inode = _inode(self.path)
        # Without a log beside it, a WAL database in an unwritable folder opens only as immutable.
        for mode in ("mode=ro", "immutable=1"):
            with suppress(sqlite3.DatabaseError):
                connection = _connect(f"{self.path.as_uri()}?{mode}")
                if self._inode is not None and _version(connection) == self._version:
                    self._read_only = True
                    return connection
        return self._open_empty()

    def _open_empty(self) -> sqlite3.Connection:
        self._inode = None
        connection = _connect(":memory:")
        self._apply_schema(connection)
        return connection

    def _writable(self) -> sqlite3.Connection:
        connection = self._connection or self._open()
        if self._read_only:
            self._connection = _connect(":memory:")
            connection.backup(self._connection)
            connection.close()
            connection, self._read_only, self._inode = self._connection, False, None
        return connection

    def _explain(self, error: sqlite3.DatabaseError) -> MnemoError:
        if _code(error) in _DAMAGE or _code(error) is None:
            return CacheDamaged(*self._discarded(self._connection, f"is damaged ({error})"))
        if _code(error) == sqlite3.SQLITE_BUSY:
            return Busy(f"{self.path} stayed locked for {BUSY_SECONDS} seconds.", "Try again.")
        return StorageError(f"Cannot use {self.path}: {error}.", "Check the disk's space and permissions.")

    def _discarded(self, connection: sqlite3.Connection | None, why: str) -> tuple[str, str]:
        if connection:
            connection.close()
        if self._inode == _inode(self.path):
            self.discard()
        self.close()
        return f"The index {self.path} {why} and has been discarded.", "Run the command again to rebuild it."


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    # Sorts would otherwise spill stored text into the system's temporary folder.
    connection.execute("PRAGMA temp_store = MEMORY")
    return connection


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _code(error: sqlite3.Error) -> int | None:
    """The primary result code, or None for an error of Python's own, such as undecodable text."""
    code = getattr(error, "sqlite_errorcode", None)
    return None if code is None else int(code) & 0xFF


def _inode(path: Path) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None
