"""The resident process: a thread for each command, until it is idle, stopped, outdated or homeless."""

import gc
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import mnemo
from mnemo.folders import resident_lock, resident_socket
from mnemo.resident import calls, wire
from mnemo.resident.calls import Call

TICK_SECONDS = 1.0
OPENING_SECONDS = 10.0
UNWANTED_SECONDS = 60.0
"""Idle for this long, it makes room for a caller that it cannot serve, such as one outside its sandbox."""
DRAIN_SECONDS = 60.0
"""How long commands that are still running may keep a process that has stopped serving."""


class Resident:
    def __init__(self, home: str, lock: int, listener: socket.socket) -> None:
        self._home = home
        self._lock = lock
        self._listener = listener
        self._address = _identity(resident_socket(home))
        self._installation = wire.installation()
        self._sources = _Files(_source_files())
        self._packages = _Files(folder for folder in sys.path if folder.endswith("-packages"))
        """An installer changes these folders. The sources, which are many, are looked at once a tick."""
        self._env: Mapping[str, str] = dict(os.environ)
        self._started = self._last_used = time.monotonic()
        self._served = 0
        self._calls: set[Call] = set()
        self._threads: list[threading.Thread] = []
        self._serving = True
        self._place = threading.RLock()
        """Held while the socket and the lock are renewed or given up."""
        self._warm = threading.Event()
        self._waiting: list[socket.socket] = []
        """Clients that asked for a stop. They learn of the exit when their connection closes."""

    def serve(self) -> None:
        threading.Thread(target=self._warm_up, daemon=True).start()
        next_tick = time.monotonic() + TICK_SECONDS
        while self._serving:
            if select.select([self._listener], [], [], max(0, next_tick - time.monotonic()))[0]:
                with suppress(OSError):
                    self._accept()
            if time.monotonic() >= next_tick:
                next_tick = time.monotonic() + TICK_SECONDS
                self._tick()
        self._listener.close()
        deadline = time.monotonic() + DRAIN_SECONDS
        for thread in self._threads:
            while thread.is_alive() and time.monotonic() < deadline:
                thread.join(TICK_SECONDS)
                self._show_life()

    def retire(self) -> None:
        """Make room for a successor at once. Commands that have begun still finish."""
        with self._place:
            if not self._serving:
                return
            self._serving = False
            path = resident_socket(self._home)
            if _identity(path) == self._address:
                with suppress(OSError):
                    wire.connect(path, 0)  # Wakes `serve`.
                wire.remove(path)
            os.close(self._lock)

    def _accept(self) -> None:
        thread = threading.Thread(target=self._answer, args=[self._listener.accept()[0]], daemon=True)
        thread.start()
        self._threads.append(thread)

    def _tick(self) -> None:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._show_life()
        with self._place:
            if not self._serving:
                return
            if _identity(resident_lock(self._home)) != _identity(self._lock) or self._sources.changed():
                self.retire()
            elif _identity(resident_socket(self._home)) != self._address:
                self._listener = socket.socket(fileno=wire.listen(resident_socket(self._home)).detach())
                self._address = _identity(resident_socket(self._home))
        if not self._calls and self._warm.is_set() and self._idle_for() > self._patience():
            self.retire()

    def _show_life(self) -> None:
        for call in self._calls.copy():
            call.show_life()

    def _idle_for(self) -> float:
        return time.monotonic() - self._last_used

    def _patience(self) -> int:
        from mnemo.config.load import combine, read_layers

        return combine(read_layers(Path(self._home), None, self._env)).daemon.idle_seconds

    def _answer(self, connection: socket.socket) -> None:
        channel = wire.Channel(connection)
        with connection, suppress(OSError, KeyboardInterrupt):
            connection.settimeout(OPENING_SECONDS)
            kind, request = channel.receive()
            if kind == wire.STOP:
                self._waiting.append(connection.dup())
                self.retire()
                channel.send(wire.STATUS, self._facts())
            elif "installation" in request and not self._may_serve(request):
                channel.send(wire.DECLINED)
            elif kind == wire.STATUS:
                channel.send(wire.STATUS, self._facts())
            else:
                channel.send(wire.READY)
                if channel.receive() == (wire.GO,):
                    connection.settimeout(None)
                    self._run(Call(channel), kind, request)

    def _may_serve(self, request: Mapping[str, Any]) -> bool:
        """While in use it gives way only to newer code, so two callers never take turns ousting it."""
        theirs = request["installation"]
        alike = theirs == self._installation and request["surroundings"] == wire.surroundings(
            request["folder"]
        )
        outdated = theirs > self._installation or self._packages.changed()
        if outdated or (not alike and not self._calls and self._idle_for() > UNWANTED_SECONDS):
            self.retire()
        return alike and self._serving

    def _run(self, call: Call, kind: int, request: Mapping[str, Any]) -> None:
        self._calls.add(call)
        self._env = request["env"]
        self._served += 1
        try:
            # Threads that import the same modules side by side can meet half-made ones.
            self._warm.wait()
            call.send(wire.EXIT, calls.RUNNERS[kind](call, request))
        finally:
            self._last_used = time.monotonic()
            self._calls.remove(call)

    def _facts(self) -> dict[str, Any]:
        return {
            "pid": os.getpid(),
            "version": mnemo.__version__,
            "warm": self._warm.is_set(),
            "uptime_seconds": round(time.monotonic() - self._started),
            "served": self._served,
        }

    def _warm_up(self) -> None:
        gc.disable()
        try:
            calls.prepare(Path(self._home), self._env)
        finally:
            gc.freeze()
            gc.set_threshold(50_000)  # A command makes many objects and few cycles.
            gc.enable()
            self._last_used = time.monotonic()
            self._warm.set()


class _Files:
    def __init__(self, paths: Iterable[str]) -> None:
        self._versions = {path: _identity(path, "st_mtime_ns") for path in paths}

    def changed(self) -> bool:
        return any(_identity(path, "st_mtime_ns") != version for path, version in self._versions.items())


def _source_files() -> Iterator[str]:
    for folder, _, names in os.walk(wire.PACKAGE):
        yield from (os.path.join(folder, name) for name in names if name.endswith(".py"))


def _identity(file: str | int, also: str = "st_dev") -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, getattr(status, also)


def main() -> None:
    lock, listener, home = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    # Keep none of the first caller's pipes, nor its folder: something may be waiting for them to be free.
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if descriptor in (lock, listener):
                os.set_inheritable(descriptor, False)
            elif descriptor > 2:
                os.close(descriptor)
    os.chdir("/")
    # A short command waits this long after each of its system calls while a long one is computing.
    sys.setswitchinterval(0.0002)
    resident = Resident(home, lock, socket.socket(fileno=listener))
    signal.signal(signal.SIGTERM, lambda *_: resident.retire())
    try:
        resident.serve()
    finally:
        resident.retire()
    os._exit(0)


if __name__ == "__main__":
    main()
