"""Connections to one database, shared by a process's threads. Failures become `StorageError`."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from mnemo.errors import Busy, ConfigError, NewerFormat, StorageError
from mnemo.storage.postgres.schema import MIGRATIONS

Parameters = Sequence[Any] | Mapping[str, Any]

IDLE_CONNECTIONS = 4
_POLL_SECONDS = 0.1
_DEFAULTS = {"connect_timeout": "3", "application_name": "mnemo", "tcp_user_timeout": "20000"}
_SESSION = """
    SELECT set_config('search_path', 'mnemo, public, ' || current_setting('search_path'), false);
    SET lock_timeout = '60s'; SET jit = off; SET timezone = 'UTC'; SET synchronous_commit = on;
    SET plan_cache_mode = force_custom_plan; SET max_parallel_workers_per_gather = 0
"""


class Server:
    """A thread keeps one connection for the length of a transaction, and borrows one otherwise."""

    def __init__(self, url: str) -> None:
        try:
            self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:
            # libpq's message would quote the string, password and all.
            raise ConfigError(
                "The PostgreSQL connection string cannot be read.",
                "Write it as postgresql://USER@HOST/DATABASE.",
            ) from None
        self._idle: list[psycopg.Connection[Any]] = []
        self._thread = threading.local()
        self._migrated = False

    def query(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        """Read, or write inside a `transaction`. A read is tried again if its idle connection had died."""
        if connection := getattr(self._thread, "connection", None):
            return _run(connection, sql, parameters)
        with self._borrowed(sql, parameters) as (_, rows):
            return rows

    def many(self, sql: str, rows: Iterable[Parameters]) -> None:
        with self.transaction() as connection, connection.cursor() as cursor:
            cursor.executemany(sql, rows)

    def copy(self, target: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.transaction() as connection, connection.cursor() as cursor:  # noqa: SIM117
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)

    @contextmanager
    def transaction(self) -> Iterator[psycopg.Connection[Any]]:
        """Nests. The outermost commits, and raises unless the server confirms that."""
        if connection := getattr(self._thread, "connection", None):
            yield connection
            return
        with self._borrowed("BEGIN") as (connection, _):
            self._thread.connection = connection
            try:
                yield connection
                if connection.execute("COMMIT").statusmessage != "COMMIT":
                    raise StorageError("PostgreSQL rolled the write back.", "Try again.")
            finally:
                self._thread.connection = None

    def lock(self, name: str) -> None:
        """Held until the transaction ends."""
        self.query("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [f"mnemo {name}"])

    @contextmanager
    def holding(self, name: str, *, wait: bool = True) -> Iterator[psycopg.Connection[Any] | None]:
        """A long lock on a connection of its own, which dies with it. None if it is taken and not waited for.

        It polls, because a statement that waits would hold up the holder's concurrent index build.
        """
        sql, key = "SELECT pg_try_advisory_lock(hashtextextended(%s, 0))", [f"mnemo {name}"]
        with self._borrowed("SET lock_timeout = 0") as (connection, _), connection:
            while not (held := _run(connection, sql, key)[0][0]) and wait:
                time.sleep(_POLL_SECONDS)
            yield connection if held else None

    @cached_property
    def identity(self) -> str:
        """Tells this database from any other: the moment at which its schema was made."""
        return str(self.query("SELECT extract(epoch FROM min(at))::text FROM migrations")[0][0])

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    @contextmanager
    def _borrowed(
        self, sql: str, parameters: Parameters = ()
    ) -> Iterator[tuple[psycopg.Connection[Any], list[Any]]]:
        """A connection that has just answered `sql`, and that answer."""
        connection = None
        try:
            while True:
                idle = self._take_idle()
                connection = idle or self._connect()
                try:
                    rows = _run(connection, sql, parameters)
                    break
                except psycopg.OperationalError:
                    if not idle or not connection.closed:
                        raise
            yield connection, rows
        except psycopg.Error as error:
            raise _explained(error) from error
        finally:
            if connection:
                self._give_back(connection)

    def _take_idle(self) -> psycopg.Connection[Any] | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _give_back(self, connection: psycopg.Connection[Any]) -> None:
        """Closing rolls back whatever a failure left open."""
        clean = connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
        if clean and len(self._idle) < IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(autocommit=True, **self._options)
        try:
            connection.execute(_SESSION)
            if not self._migrated:
                _migrate(connection)
                self._migrated = True
        except BaseException:
            connection.close()
            raise
        return connection


def _run(connection: psycopg.Connection[Any], sql: str, parameters: Parameters) -> list[Any]:
    cursor = connection.execute(sql, parameters or None, binary=True)
    return cursor.fetchall() if cursor.description else []


def _migrate(connection: psycopg.Connection[Any]) -> None:
    if _version(connection) == len(MIGRATIONS):
        return
    # Taken outside the transaction, so that a client that waited sees the tables that were made meanwhile.
    connection.execute("SELECT pg_advisory_lock(hashtextextended('mnemo migrations', 0))")
    with connection.transaction():
        if not (applied := _version(connection)):
            connection.execute(
                "CREATE EXTENSION IF NOT EXISTS vector SCHEMA public; CREATE SCHEMA IF NOT EXISTS mnemo;"
                "CREATE TABLE mnemo.migrations (version integer PRIMARY KEY, at timestamptz DEFAULT now())"
            )
        for version, migration in enumerate(MIGRATIONS[applied:], applied + 1):
            connection.execute(migration)
            connection.execute("INSERT INTO migrations VALUES (%s)", [version])
    connection.execute("SELECT pg_advisory_unlock_all()")


def _version(connection: psycopg.Connection[Any]) -> int:
    if not _run(connection, "SELECT to_regclass('mnemo.migrations') IS NOT NULL", ())[0][0]:
        return 0
    version: int = _run(connection, "SELECT max(version) FROM mnemo.migrations", ())[0][0]
    if version > len(MIGRATIONS):
        raise NewerFormat(
            f"The database has schema version {version}, and this mnemo reads up to {len(MIGRATIONS)}.",
            "Upgrade mnemo. Nothing there was changed.",
        )
    return version


def _explained(error: psycopg.Error) -> StorageError:
    what = " ".join((error.diag.message_primary or str(error)).split()).rstrip(".")
    if isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected):
        return Busy("Another mnemo holds this project's lock in PostgreSQL.", "Try again when it is done.")
    if isinstance(error, psycopg.OperationalError):
        return StorageError(
            f"PostgreSQL cannot be reached: {what}.", "Check that it runs, and its connection string."
        )
    return StorageError(
        f"PostgreSQL refused: {what}.", "It needs pgvector 0.8, and a role that may create tables."
    )
