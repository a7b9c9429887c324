"""Connections to one database, shared by a process's threads. Failures become `StorageError`."""

import logging
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeAlias, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from mnemo.errors import Busy, ConfigError, StorageError
from mnemo.storage.postgres import schema

Parameters: TypeAlias = Sequence[Any] | Mapping[str, Any]
Connection: TypeAlias = psycopg.Connection[Any]

MOST_CONNECTIONS = 32
IDLE_SECONDS = 3
"""A pool closes one unused connection this often, down to the last."""

_POLL_SECONDS = 0.1
_FAILURE_POLL_SECONDS = 0.02
_DEFAULTS = {"connect_timeout": "3", "application_name": "mnemo", "tcp_user_timeout": "20000"}
_SESSION = """
    SET lock_timeout = '60s'; SET jit = off; SET timezone = 'UTC'; SET synchronous_commit = on;
    SET plan_cache_mode = force_custom_plan; SET max_parallel_workers_per_gather = 0
"""


def connection_string(url: str, env: Mapping[str, str]) -> str:
    """With the caller's `PGUSER` and the like. libpq would read those of the resident process instead."""
    try:
        given = conninfo_to_dict(url)
    except psycopg.Error:
        # libpq's message would quote the string, password and all.
        raise ConfigError(
            "The PostgreSQL connection string cannot be read.", "Write it as postgresql://USER@HOST/DATABASE."
        ) from None
    variables = {o.keyword.decode(): o.envvar.decode() for o in psycopg.pq.Conninfo.parse(b"") if o.envvar}
    inherited = {keyword: env[variable] for keyword, variable in variables.items() if env.get(variable)}
    if service := given.get("service") or inherited.get("service"):
        inherited = {"service": str(service)}  # What a service file says comes before the variables.
    return make_conninfo("", **_DEFAULTS | inherited | given | {"client_encoding": "UTF8"})


class _Connector:
    """Makes connections that are ready for use, and keeps the latest failure, which a pool would only log."""

    def __init__(self) -> None:
        self.failure: tuple[float, Exception] | None = None
        """With the time at which that attempt began."""
        self._migrated = False

    def connect(self, conninfo: str) -> Connection:
        connection, began = None, time.monotonic()
        try:
            connection = psycopg.connect(conninfo, autocommit=True)
            connection.execute(_SESSION)
            if not self._migrated:
                schema.migrate(connection)
                self._migrated = True
            connection.execute(schema.SEARCH_PATH)
        except Exception as error:
            if connection:
                connection.close()
            self.failure = began, error
            raise
        return connection


class Server:
    """A thread keeps one connection for the length of a transaction, and borrows one otherwise."""

    def __init__(self, conninfo: str) -> None:
        self._conninfo = conninfo
        self._connector = _Connector()
        self._thread = threading.local()
        self._opening = threading.Lock()
        self._pool: ConnectionPool[Connection] | None = None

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
    def transaction(self) -> Iterator[Connection]:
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
    def holding(self, name: str, *, wait: bool = True) -> Iterator[Connection | None]:
        """A long lock on a connection of its own, which dies with it. None if it is taken and not waited for.

        It polls, because a statement that waits would hold up the holder's concurrent index build.
        """
        sql, key = "SELECT pg_try_advisory_lock(hashtextextended(%s, 0))", [f"mnemo {name}"]
        with _explained(), self._connector.connect(self._conninfo) as connection:
            connection.execute("SET lock_timeout = 0")
            while not (held := _run(connection, sql, key)[0][0]) and wait:
                time.sleep(_POLL_SECONDS)
            yield connection if held else None

    @cached_property
    def identity(self) -> str:
        """Tells this database from any other: the moment at which its schema was made."""
        return str(self.query("SELECT extract(epoch FROM min(at))::text FROM migrations")[0][0])

    def close(self) -> None:
        """The next query opens another pool."""
        with self._opening:
            if self._pool:
                self._close_pool()
                self._pool = None

    @contextmanager
    def _borrowed(self, sql: str, parameters: Parameters = ()) -> Iterator[tuple[Connection, list[Any]]]:
        """A connection that has just answered `sql`, and that answer. The pool rolls back what is left open."""
        with _explained():
            for last_try in (False, True):
                pool, connection = self._take()
                try:
                    try:
                        rows = _run(connection, sql, parameters)
                    except psycopg.OperationalError:
                        if last_try or not connection.closed:
                            raise
                        pool.drain()  # The other idle connections are likely to have died with it.
                        continue
                    yield connection, rows
                    return
                finally:
                    pool.putconn(connection)

    def _take(self) -> tuple[ConnectionPool[Connection], Connection]:
        """Waits for a free connection, but not past a failure to make one. An earlier attempt's may be outdated."""
        asked = time.monotonic()
        while True:
            pool = self._open_pool()
            try:
                connection = pool.getconn(_FAILURE_POLL_SECONDS)
            except (PoolTimeout, PoolClosed):
                if (failure := self._connector.failure) and failure[0] >= asked:
                    raise failure[1] from None
            else:
                if not pool.min_size:  # Opened with a minimum of one, it would have made two at once.
                    pool.resize(1, MOST_CONNECTIONS)
                return pool, connection

    def _open_pool(self) -> ConnectionPool[Connection]:
        with self._opening:
            if not self._pool:
                # Its warnings would reach a hook's output, and each failure is raised to the caller anyway.
                logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
                self._pool = ConnectionPool(
                    self._conninfo,
                    connection_class=cast("type[Connection]", self._connector),
                    min_size=0,
                    max_size=MOST_CONNECTIONS,
                    max_idle=IDLE_SECONDS,
                    reconnect_timeout=0,
                    num_workers=1,
                    open=True,
                )
                # Also at exit, when a pool that is still open waits seconds for its threads.
                self._close_pool = weakref.finalize(self, self._pool.close, _POLL_SECONDS)
            return self._pool


def _run(connection: Connection, sql: str, parameters: Parameters) -> list[Any]:
    cursor = connection.execute(sql, parameters or None, binary=True)
    return cursor.fetchall() if cursor.description else []


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected) as error:
        raise Busy(
            "Another mnemo holds this project's lock in PostgreSQL.", "Try again when it is done."
        ) from error
    except psycopg.Error as error:
        what = " ".join((error.diag.message_primary or str(error)).split()).rstrip(".")
        # Classes 08 and 57P are a lost connection and a server that is shutting down.
        if isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(("08", "57P")):
            raise StorageError(
                f"PostgreSQL cannot be reached: {what}.", "Check that it runs, and its connection string."
            ) from error
        hint = _HINTS.get(type(error), error.diag.message_hint or "See the server's log.")
        raise StorageError(f"PostgreSQL refused: {what}.", hint) from error


_HINTS: dict[type[psycopg.Error], str] = {
    psycopg.errors.InsufficientPrivilege: f"Have the owner of mnemo's tables run, for your role: {schema.GRANTS}",
    psycopg.errors.ReadOnlySqlTransaction: "Connect to the primary server, with a role that may write.",
}
