"""One derived SQLite file under the cache: shared by threads, discarded when damaged."""

import os
import shutil
import threading
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

from mnemo.errors import Busy, CacheDamaged, MnemoError, StorageError
from mnemo.storage.durable import make_folder
from mnemo.storage.sqlite.connection import (
    BUSY_SECONDS,
    PAGE_BYTES,
    Connection,
    DatabaseFiles,
    Stamps,
    connect,
    error_code,
    has_checksums,
    start_checksums,
)

MOST_OPEN = 32
"""Each open file takes three descriptors and a page cache, so a process closes the longest unused."""
LOG_SECONDS = 0.05
"""Emptying the log takes two syncs, so a burst of writes shares them."""

_RETRY_SECONDS = 1
_UNWRITABLE = {apsw.SQLITE_READONLY, apsw.SQLITE_CANTOPEN, apsw.SQLITE_PERM}
_DISK_TROUBLE = {apsw.SQLITE_FULL, apsw.SQLITE_IOERR, apsw.SQLITE_CANTOPEN, apsw.SQLITE_PERM}
_DAMAGE = {apsw.SQLITE_IOERR_SHORT_READ, apsw.SQLITE_IOERR_DATA}
_NO_FILES = Stamps(None, None, None)
_RERUN = "Run the command again to rebuild it."


class _Written(threading.local):
    def __init__(self) -> None:
        self.databases: set[Database] = set()


_written = _Written()
_opened: set["Database"] = set()


def end_command() -> list[str]:
    """End this thread's command: empty the logs that it wrote, and name the indexes that it could not write."""
    databases, _written.databases = _written.databases, set()
    return [warning for database in databases if (warning := database.end_command())]


class Database:
    """Opened at first use. A file of another `schema` or `version` is discarded, and made anew.

    Where the cache cannot be written, the file is read as it is, and the first write moves a copy
    of it into this process's memory. While the folder `source` is missing there is nothing to
    derive, and an empty database in memory stands in.

    Between two calls of `revalidate` a thread works with one file, or is given `CacheDamaged`.
    Outside a transaction the file may be closed at any time, and is opened again when it is needed.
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
        self._connection: Connection | None = None
        self._mode = "file"
        """Or `read-only`, `memory` (a private copy) or `stand-in`."""
        self._seen = _NO_FILES
        self._file_number = 0
        self._thread = threading.local()
        self._used_at = 0.0
        self._writes = 0
        """The last count of writes that was seen in the file, which keeps it as its application id."""
        self._writes_in_file = 0
        """The last count that was seen there without the log. Only a restored backup lowers it."""
        self._emptied_at: float | None = None
        self._emptying: threading.Timer | None = None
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
            except (apsw.Error, UnicodeDecodeError) as error:
                raise self._explain(error) from error

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        rows = self.query(sql, parameters)
        return rows[0][0] if rows else None

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.transaction() as connection:
            connection.executemany(sql, rows)

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[Connection]:
        """Every write goes through here. Nests; other threads wait until the outermost ends."""
        with self._lock:
            try:
                connection = self._writable() if write else self._connected()
                if connection.in_transaction:
                    yield connection
                    return
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                changes = connection.total_changes()
                try:
                    yield connection
                    if connection.total_changes() != changes:
                        self._writes = _pragma(connection, "application_id") + 1
                        connection.execute(f"PRAGMA application_id = {self._writes}")
                        _written.databases.add(self)
                    connection.execute("COMMIT")
                finally:
                    if self._connection is connection and connection.in_transaction:
                        connection.execute("ROLLBACK")
            except apsw.Error as error:
                raise self._explain(error) from error

    def revalidate(self) -> None:
        """Let go of a file that has been deleted, replaced or damaged. Call before a command's work."""
        with self._lock:
            if self._connection and self._connection.in_transaction:
                return
            self._thread.file_number = None
            if self._connection and not self._is_current(self._connection):
                self.close()

    def end_command(self) -> str | None:
        """Pages get their checksums as they leave the write-ahead log, so none is left to lie there."""
        with self._lock:
            trouble, self._trouble = self._trouble, None
            if self._emptied_at is None:  # Most processes write once, and exit.
                self._try_to_empty_log()
            elif not self._emptying:
                self._empty_log_in(self._emptied_at + LOG_SECONDS - time.monotonic())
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
            _opened.discard(self)
            if self._emptying:
                self._try_to_empty_log()
            if self._connection:
                # SQLite leaves a deleted database alone. Otherwise it would read memory that is gone.
                if self._mode == "file" and self._is_torn(self._files.stamps()):
                    self._remove_ours()
                self._connection.close()
                self._connection = None
                self.generation += 1

    def _close_if_idle(self) -> None:
        """Never waits. A copy in memory stays, since it cannot be read again."""
        if self._lock.acquire(blocking=False):
            try:
                if self._mode == "memory":
                    _opened.discard(self)
                elif not (self._connection and self._connection.in_transaction):
                    self.close()
            finally:
                self._lock.release()

    def _empty_log_in(self, seconds: float) -> None:
        self._emptying = threading.Timer(seconds, self._try_to_empty_log)
        self._emptying.daemon = True
        self._emptying.start()

    def _try_to_empty_log(self) -> None:
        """Waits for no other process, but tries again later."""
        with self._lock, suppress(apsw.Error):  # The next command meets the error again.
            if self._emptying:
                self._emptying.cancel()
            self._emptying, self._emptied_at = None, time.monotonic()
            connection = self._connection
            if not connection or connection.in_transaction or self._mode != "file":
                return
            if not self._is_current(connection):
                self.close()
                return
            connection.set_busy_timeout(0)
            try:
                if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0]:
                    self._empty_log_in(_RETRY_SECONDS)
            finally:
                connection.set_busy_timeout(BUSY_SECONDS * 1000)
            if self._are_ours(now := self._files.stamps()):  # Or else the next command must notice.
                self._seen = now

    def _remove_ours(self) -> None:
        with suppress(OSError), self._files.turn():
            if self._seen.main is None or self._files.stamps().same_main(self._seen):
                self._files.remove()

    def _are_ours(self, now: Stamps) -> bool:
        return now.same_main(self._seen) and not self._is_torn(now)

    def _is_torn(self, now: Stamps) -> bool:
        """Whether the log no longer belongs to the file, as when a backup was copied over it."""
        if now.torn_from(self._seen):
            return True
        if now.main == self._seen.main or not now.same_main(self._seen):
            return False
        # The log holds the newest count, so the file is read without it.
        with suppress(apsw.Error), closing(connect(f"{self.path.as_uri()}?mode=ro&immutable=1")) as bare:
            if (count := _pragma(bare, "application_id")) < self._writes_in_file:
                return True
            self._writes_in_file = count
        return False

    def _is_current(self, connection: Connection) -> bool:
        if self._lacks_source() or self._mode == "stand-in":
            return self._lacks_source() and self._mode == "stand-in"
        now = self._files.stamps()
        if self._mode != "file":
            return bool(self._trouble) or (now[:2] == self._seen[:2] and not self._files.are_writable())
        if now == self._seen:
            return True
        if not self._are_ours(now):
            return False
        before, self._seen = self._seen, now
        try:
            if now.main != before.main:
                connection.execute("PRAGMA shrink_memory")
            known, self._writes = self._writes, _pragma(connection, "application_id")
            # The count falls when a backup is copied over the file.
            return self._writes >= known and self._is_usable(connection)
        except (apsw.Error, UnicodeDecodeError):
            return False

    def _is_usable(self, connection: Connection) -> bool:
        main = self._files.stamps().main
        is_whole = main is not None and main.size % PAGE_BYTES == 0  # Part of a page is read unchecked.
        return is_whole and _pragma(connection, "user_version") == self._version and has_checksums(connection)

    def _lacks_source(self) -> bool:
        return self._source is not None and not os.path.isdir(self._source)

    def _connected(self) -> Connection:
        self._used_at = time.monotonic()
        connection = self._connection or self._open()
        if (number := getattr(self._thread, "file_number", None)) != self._file_number:
            self._thread.file_number = self._file_number
            if number is not None:
                raise CacheDamaged(f"The index {self.path} was replaced while it was in use.", _RERUN)
        return connection

    def _open(self) -> Connection:
        for idle in sorted(_opened.copy(), key=lambda other: -other._used_at)[MOST_OPEN - 1 :]:
            idle._close_if_idle()
        connection = None
        if self._lacks_source():
            connection, self._mode = self._open_empty(), "stand-in"
        elif not self._trouble:
            try:
                connection, self._mode = self._open_file(), "file"
            except (OSError, apsw.Error) as error:
                if isinstance(error, apsw.Error) and error_code(error) not in _UNWRITABLE:
                    raise
                if self._files.are_writable():
                    self._note_trouble(error)
        self._connection = connection or self._open_read_only()
        _opened.add(self)
        return self._connection

    def _open_file(self) -> Connection:
        make_folder(self.path.parent)
        if not self._files.are_writable():
            raise PermissionError(self.path)
        with self._files.turn():
            known = self._open_existing()
            connection = known or self._create()
            before, self._seen = self._seen, self._files.stamps()
        # The earlier file has no stamp if it was deleted in the instant after it was opened.
        if before is not _NO_FILES and not (known and before.main and self._seen.same_main(before)):
            self._file_number += 1
        connection.execute("PRAGMA synchronous = NORMAL")
        self._writes = _pragma(connection, "application_id")
        self._writes_in_file = 0 if self._seen.log and self._seen.log.size else self._writes
        return connection

    def _open_existing(self) -> Connection | None:
        """None if the file is missing, damaged or of another version."""
        if not ((main := self._files.stamps().main) and main.size):
            return None
        connection = connect(f"{self.path.as_uri()}?mode=rw")
        try:
            if self._is_usable(connection):
                return connection
        except (apsw.Error, UnicodeDecodeError) as error:
            if _is_disk_trouble(error) or error_code(error) == apsw.SQLITE_BUSY:
                connection.close()
                raise
        connection.close()
        return None

    def _create(self) -> Connection:
        self._files.start_afresh()
        connection = connect(f"{self.path.as_uri()}?mode=rw")
        try:
            start_checksums(connection)
            # Until the schema is there, a file that a power cut tears is as good as none.
            connection.execute("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL").fetchall()
            self._apply_schema(connection)
            _written.databases.add(self)
        except apsw.Error:
            connection.close()
            raise
        return connection

    def _apply_schema(self, connection: Connection) -> None:
        connection.execute(f"BEGIN; {self._schema}; PRAGMA user_version = {self._version}; COMMIT")

    def _open_read_only(self) -> Connection:
        # Without a log beside it, a WAL database in an unwritable folder opens only as immutable.
        for mode in ("mode=ro", "mode=ro&immutable=1"):
            with suppress(apsw.Error), ExitStack() as unused:
                connection = connect(f"{self.path.as_uri()}?{mode}")
                unused.callback(connection.close)
                if self._is_usable(connection):
                    self._mode, self._seen = "read-only", self._files.stamps()
                    unused.pop_all()
                    return connection
        self._mode, self._seen = "memory", self._files.stamps()
        return self._open_empty()

    def _open_empty(self) -> Connection:
        connection = connect(":memory:")
        self._apply_schema(connection)
        return connection

    def _writable(self) -> Connection:
        connection = self._connected()
        if self._mode == "read-only":
            copy = connect(":memory:")
            with copy.backup("main", connection, "main") as backup:
                backup.step()
            connection.close()
            connection = self._connection = copy
            self._mode = "memory"
        return connection

    def _note_trouble(self, error: Exception) -> None:
        self._trouble = getattr(error, "strerror", None) or str(error)
        _written.databases.add(self)

    def _explain(self, error: Exception) -> MnemoError:
        if error_code(error) == apsw.SQLITE_BUSY:
            return Busy(f"{self.path} stayed locked for {BUSY_SECONDS} seconds.", "Try again.")
        if _is_disk_trouble(error) and not self._trouble:
            self._note_trouble(error)
            self.close()
            self._thread.file_number = None
            return CacheDamaged(
                f"Cannot use {self.path}: {error}.", "Check the disk's space and permissions."
            )
        return self.damaged(f"is damaged ({error})")


def _pragma(connection: Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").get)


def _is_disk_trouble(error: Exception) -> bool:
    """As opposed to damage, which SQLite also reports as an I/O error."""
    return error_code(error) in _DISK_TROUBLE and getattr(error, "extendedresult", None) not in _DAMAGE
