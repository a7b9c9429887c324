"""One derived SQLite file under the cache: shared by threads, discarded when damaged."""

import os
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from mnemo.errors import Busy, CacheDamaged, MnemoError, StorageError
from mnemo.storage.database_files import DatabaseFiles, Stamps
from mnemo.storage.durable import make_folder

BUSY_SECONDS = 60
SUMMED_PAGES = 512
"""Up to 2 MiB, a database has a checksum of the whole: SQLite does not notice a flipped bit in a value."""
SUM_SECONDS = 0.2
"""A checksum takes milliseconds, so a burst of writes shares one."""

_UNWRITABLE = {sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM}
_DISK_TROUBLE = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM}
_NO_FILES = Stamps(None, None, None)
_RERUN = "Run the command again to rebuild it."


class _Written(threading.local):
    def __init__(self) -> None:
        self.databases: set[Database] = set()


_written = _Written()


def settle() -> list[str]:
    """End this thread's command: checksum what it wrote, and name the indexes that it could not write."""
    databases, _written.databases = _written.databases, set()
    return [warning for database in databases if (warning := database.settle())]


class Database:
    """Opened at first use. A file of another `schema` or `version` is discarded, and made anew.

    Where the cache cannot be written, the file is read as it is, and the first write moves a copy
    of it into this process's memory. While the folder `source` is missing there is nothing to
    derive, and an empty database in memory stands in.

    Between two calls of `revalidate` a thread works with one file, or is given `CacheDamaged`.
    """

    def __init__(self, path: Path, schema: str, version: int, source: Path | None = None) -> None:
        self.path = path
        self.spare_path = path.with_suffix(".rebuild") / path.name
        """Where to build the database that `replace_with` takes."""
        self.generation = 0
        """Rises whenever another file may take this one's place: whatever was cached from it is void."""
        self._source = source
        self._schema = schema
        self._version = zlib.crc32(f"{version} {schema}".encode()) >> 1 or 1
        self._files = DatabaseFiles(path)
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._mode = "file"
        """Or `read-only`, `memory` (a private copy) or `stand-in`."""
        self._seen = _NO_FILES
        self._file_number = 0
        self._thread = threading.local()
        self._summed_at = -SUM_SECONDS
        self._later_sum: threading.Timer | None = None
        self._trouble: str | None = None
        """Why the disk is not written for the rest of this command."""

    @property
    def on_disk(self) -> bool:
        """Whether writes reach the file, so that files derived from it may be saved beside it."""
        self.query("SELECT 1")
        return self._mode == "file"

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._lock:
            try:
                return self._connected().execute(sql, parameters).fetchall()
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                raise self._explain(error) from error

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        rows = self.query(sql, parameters)
        return rows[0][0] if rows else None

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.transaction() as connection:
            connection.executemany(sql, rows)

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sqlite3.Connection]:
        """Every write goes through here. Nests; other threads wait until the outermost ends."""
        with self._lock:
            try:
                connection = self._writable() if write else self._connected()
                if connection.in_transaction:
                    yield connection
                    return
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                changes = connection.total_changes
                try:
                    yield connection
                    if connection.total_changes != changes:
                        connection.execute(f"PRAGMA application_id = {int.from_bytes(os.urandom(4)) >> 1}")
                        _written.databases.add(self)
                    connection.commit()
                finally:
                    if self._connection is connection:
                        connection.rollback()
            except sqlite3.DatabaseError as error:
                raise self._explain(error) from error

    def revalidate(self) -> None:
        """Let go of a file that has been deleted, replaced or damaged. Call before a command's work."""
        with self._lock:
            if self._connection and self._connection.in_transaction:
                return
            self._thread.file_number = None
            if self._connection and not self._is_current(self._connection):
                self.close()

    def settle(self) -> str | None:
        with self._lock:
            trouble, self._trouble = self._trouble, None
            if time.monotonic() - self._summed_at >= SUM_SECONDS:
                self._record_sum()
            elif not self._later_sum:
                self._later_sum = threading.Timer(SUM_SECONDS, self._record_sum)
                self._later_sum.daemon = True
                self._later_sum.start()
        return trouble and f"The index {self.path} was not saved: {trouble}. Check the disk's space."

    def is_sound(self) -> bool:
        """SQLite's own check of every page and index."""
        return self.query("PRAGMA integrity_check(1)") == [("ok",)]

    def scrub(self) -> None:
        """Leave no trace of deleted rows in free pages, in the write-ahead log or in an unfinished rebuild."""
        self.drop_spare()
        if self.on_disk:
            self.query("VACUUM")
            self.empty_log()
            _written.databases.add(self)
        elif self.path.exists():
            with self._files.turn():
                self._files.remove()

    def empty_log(self) -> None:
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise Busy(f"Another program keeps reading {self.path}.", "Close it, and try again.")

    def replace_with(self, fresh: "Database") -> None:
        """Swap in a database built at `spare_path`. Commands under way finish with the old file."""
        if not fresh.on_disk:
            raise StorageError(f"Cannot write {fresh.path}.", "Check the disk's space and permissions.")
        fresh.empty_log()
        fresh.close()
        with self._lock, self._files.turn():
            self._files.remove()
            os.replace(fresh.path, self.path)
        self.revalidate()
        self.query("SELECT 1")
        _written.databases.add(self)

    def drop_spare(self) -> None:
        shutil.rmtree(self.spare_path.parent, ignore_errors=True)

    def damaged(self, why: str = "is damaged") -> CacheDamaged:
        """Discard the file, whose contents fail a check of the caller's, and give the error to raise."""
        self.discard()
        return CacheDamaged(f"The index {self.path} {why} and has been discarded.", _RERUN)

    def discard(self) -> None:
        """Delete the file that was opened, but not one that has taken its place."""
        with self._lock:
            self._remove_ours()
            self.close()
            self._thread.file_number = None

    def close(self) -> None:
        with self._lock:
            if self._later_sum:
                self._record_sum()
            if self._connection:
                # SQLite leaves a deleted database alone. Otherwise it would read memory that is gone.
                if self._mode == "file" and self._files.stamps().torn_from(self._seen):
                    self._remove_ours()
                self._connection.close()
                self._connection = None
                self.generation += 1

    def _record_sum(self) -> None:
        with self._lock, suppress(sqlite3.DatabaseError):  # The next command meets the error again.
            if self._later_sum:
                self._later_sum.cancel()
            self._later_sum, self._summed_at = None, time.monotonic()
            connection, now = self._connection, self._files.stamps()
            if not connection or connection.in_transaction or self._mode != "file" or not self._are_ours(now):
                return
            if not self._has_sum(connection) and (image := _image(connection)):
                self._files.record_sum(image)
                self._seen = now

    def _has_sum(self, connection: sqlite3.Connection) -> bool:
        state = connection.execute("SELECT * FROM pragma_schema_version, pragma_application_id").fetchone()
        return self._files.has_sum(*state)

    def _remove_ours(self) -> None:
        with suppress(OSError), self._files.turn():
            if self._seen.main is None or self._files.stamps().same_main(self._seen):
                self._files.remove()

    def _are_ours(self, now: Stamps) -> bool:
        return now.same_main(self._seen) and not now.torn_from(self._seen)

    def _is_current(self, connection: sqlite3.Connection) -> bool:
        if self._lacks_source() or self._mode == "stand-in":
            return self._lacks_source() and self._mode == "stand-in"
        now = self._files.stamps()
        if self._mode != "file":
            return bool(self._trouble) or (now[:2] == self._seen[:2] and not self._files.are_writable())
        if now == self._seen:
            return True
        if not self._are_ours(now):
            return False
        self._seen = now
        if not self._is_intact(connection):
            self._remove_ours()
            return False
        return True

    def _is_intact(self, connection: sqlite3.Connection) -> bool:
        try:
            return not (self._has_sum(connection) and self._files.contradicts(_image(connection)))
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            return _code(error) == sqlite3.SQLITE_BUSY

    def _lacks_source(self) -> bool:
        return self._source is not None and not os.path.isdir(self._source)

    def _connected(self) -> sqlite3.Connection:
        connection = self._connection or self._open()
        if (number := getattr(self._thread, "file_number", None)) != self._file_number:
            self._thread.file_number = self._file_number
            if number is not None:
                raise CacheDamaged(f"The index {self.path} was replaced while it was in use.", _RERUN)
        return connection

    def _open(self) -> sqlite3.Connection:
        connection = None
        if self._lacks_source():
            connection, self._mode = self._open_empty(), "stand-in"
        elif not self._trouble:
            try:
                connection, self._mode = self._open_file(), "file"
            except (OSError, sqlite3.OperationalError) as error:
                if isinstance(error, sqlite3.Error) and _code(error) not in _UNWRITABLE:
                    raise
                if self._files.are_writable():
                    self._note_trouble(error)
        self._connection = connection or self._open_read_only()
        return self._connection

    def _open_file(self) -> sqlite3.Connection:
        make_folder(self.path.parent)
        if not self._files.are_writable():
            raise PermissionError(self.path)
        with self._files.turn():
            known = self._open_existing()
            connection = known or self._create()
            before, self._seen = self._seen, self._files.stamps()
        if before.main and not (known and self._seen.same_main(before)):
            self._file_number += 1
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection

    def _open_existing(self) -> sqlite3.Connection | None:
        """None if the file is missing, damaged or of another version."""
        if not ((main := self._files.stamps().main) and main.size):
            return None
        connection = _connect(f"{self.path.as_uri()}?mode=rw")
        try:
            if _version(connection) == self._version and self._is_intact(connection):
                return connection
        except sqlite3.DatabaseError as error:
            if _code(error) in {*_DISK_TROUBLE, sqlite3.SQLITE_BUSY}:
                connection.close()
                raise
        connection.close()
        return None

    def _create(self) -> sqlite3.Connection:
        self._files.start_afresh()
        connection = _connect(f"{self.path.as_uri()}?mode=rw")
        try:
            # Until the schema is there, a file that a power cut tears is as good as none.
            connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")
            self._apply_schema(connection)
        except sqlite3.DatabaseError:
            connection.close()
            raise
        return connection

    def _apply_schema(self, connection: sqlite3.Connection) -> None:
        connection.executescript(f"BEGIN; {self._schema}; PRAGMA user_version = {self._version}; COMMIT")

    def _open_read_only(self) -> sqlite3.Connection:
        # Without a log beside it, a WAL database in an unwritable folder opens only as immutable.
        for mode in ("mode=ro", "mode=ro&immutable=1"):
            with suppress(sqlite3.DatabaseError), ExitStack() as unused:
                connection = _connect(f"{self.path.as_uri()}?{mode}")
                unused.callback(connection.close)
                if _version(connection) == self._version and self._is_intact(connection):
                    self._mode, self._seen = "read-only", self._files.stamps()
                    unused.pop_all()
                    return connection
        self._mode, self._seen = "memory", self._files.stamps()
        return self._open_empty()

    def _open_empty(self) -> sqlite3.Connection:
        connection = _connect(":memory:")
        self._apply_schema(connection)
        return connection

    def _writable(self) -> sqlite3.Connection:
        connection = self._connected()
        if self._mode == "read-only":
            copy = _connect(":memory:")
            connection.backup(copy)
            connection.close()
            connection = self._connection = copy
            self._mode = "memory"
        return connection

    def _note_trouble(self, error: Exception) -> None:
        self._trouble = getattr(error, "strerror", None) or str(error)
        _written.databases.add(self)

    def _explain(self, error: Exception) -> MnemoError:
        if _code(error) == sqlite3.SQLITE_BUSY:
            return Busy(f"{self.path} stayed locked for {BUSY_SECONDS} seconds.", "Try again.")
        is_short = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_IOERR_SHORT_READ
        if _code(error) in _DISK_TROUBLE and not is_short and not self._trouble:
            self._note_trouble(error)
            self.close()
            self._thread.file_number = None
            return CacheDamaged(
                f"Cannot use {self.path}: {error}.", "Check the disk's space and permissions."
            )
        return self.damaged(f"is damaged ({error})")


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    # Sorts would otherwise spill stored text into the system's temporary folder.
    connection.execute("PRAGMA temp_store = MEMORY")
    return connection


def _image(connection: sqlite3.Connection) -> bytes:
    """Every page as the disk has it, which no checkpoint changes. Empty for a large database."""
    if connection.execute("PRAGMA page_count").fetchone()[0] > SUMMED_PAGES:
        return b""
    connection.execute("PRAGMA shrink_memory")
    return connection.serialize()


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _code(error: Exception) -> int | None:
    """The primary result code, or None for an error of Python's own, such as undecodable text."""
    code = getattr(error, "sqlite_errorcode", None)
    return None if code is None else int(code) & 0xFF
