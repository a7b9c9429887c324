"""Faults at durable steps, from outside the product: the calls that change the disk are wrapped."""

import errno
import os
import signal
import stat
import subprocess
from collections.abc import Callable
from typing import Any

import apsw

FAULTS = ("kill", "ENOSPC", "EROFS", "EIO")
_NEED_SPACE = ("open", "mkdir", "fsync", "sqlite")
_DURABLE_SQL = ("VACUUM", "PRAGMA wal_checkpoint", "PRAGMA synchronous = OFF")
_SQLITE_CODES = {"ENOSPC": apsw.SQLITE_FULL, "EROFS": apsw.SQLITE_IOERR, "EIO": apsw.SQLITE_IOERR}


class Disk:
    """From step number `at`, the process is dead, or the disk full or read-only. An I/O error strikes once."""

    def __init__(self, fault: str = "", at: int = -1) -> None:
        self.steps: list[str] = []
        self._fault, self._at = fault, at
        self._armed = False

    def install(self) -> None:
        """For good, so only in a process that will not outlive the trial."""
        for name in ("replace", "unlink", "mkdir", "rmdir", "fsync"):
            setattr(os, name, self._wrapped(name, getattr(os, name)))
        os.open = self._wrapped("open", os.open, lambda _path, flags, *_: flags & os.O_CREAT)
        subprocess.run = self._wrapped("git", subprocess.run)
        apsw.Connection = self._connection_class()

    def arm(self) -> None:
        self._armed = True

    def _wrapped(self, name: str, call: Callable, counts: Callable = lambda *_: True) -> Callable:
        def step(*arguments: Any, **options: Any) -> Any:
            if counts(*arguments) and self._strikes(name):
                if name == "fsync":
                    _tear(arguments[0])
                code = self._die_or_fail()
                raise OSError(getattr(errno, code), os.strerror(getattr(errno, code)))
            return call(*arguments, **options)

        return step

    def _connection_class(self) -> type[apsw.Connection]:
        def step(connection: "Connection") -> None:
            if not connection.in_memory and self._strikes("sqlite"):
                raise apsw.exception_for(_SQLITE_CODES[self._die_or_fail()])

        class Connection(apsw.Connection):
            def __init__(self, name: str, *arguments: Any, **options: Any) -> None:
                super().__init__(name, *arguments, **options)
                self.in_memory = name == ":memory:"

            def execute(self, sql: str, *parameters: Any) -> apsw.Cursor:
                if sql.endswith("COMMIT") or sql.startswith(_DURABLE_SQL):
                    step(self)
                return super().execute(sql, *parameters)

        return Connection

    def _strikes(self, name: str) -> bool:
        if not self._armed:
            return False
        self.steps.append(name)
        lasting = self._fault == "EROFS" or (self._fault == "ENOSPC" and name in _NEED_SPACE)
        return len(self.steps) - 1 == self._at or (lasting and len(self.steps) > self._at)

    def _die_or_fail(self) -> str:
        if self._fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        return self._fault


def _tear(descriptor: int) -> None:
    """What was not yet synced is cut short."""
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode) and status.st_size > 5:
        os.ftruncate(descriptor, status.st_size - 5)
