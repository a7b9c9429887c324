"""`daemon start`, `stop` and `status`."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mnemo.errors import MnemoError
from mnemo.folders import resident_lock, resident_socket
from mnemo.resident import wire
from mnemo.storage.durable import make_folder

ANSWER_SECONDS = 5.0
WAIT_SECONDS = 30.0


class ResidentUnavailable(MnemoError):
    code = "resident_unavailable"


@dataclass(frozen=True, slots=True)
class ResidentStatus:
    running: bool
    pid: int | None
    responding: bool | None = None
    warm: bool | None = None
    """Whether it has loaded the commands and the model."""
    version: str | None = None
    uptime_seconds: int | None = None
    served: int | None = None
    """Commands and hooks that it has run."""


@dataclass(frozen=True, slots=True)
class ResidentStopped:
    running: bool
    pid: int | None
    """The process that was stopped, if there was one."""
    stopped: bool


def status(home: str) -> ResidentStatus:
    if not wire.SUPPORTED:
        return ResidentStatus(False, None)
    if not (answer := _ask(home, {})):
        pid = _lock_holder(home)
        return ResidentStatus(True, pid, responding=False) if pid else ResidentStatus(False, None)
    facts = answer[1]
    known = {name: facts.get(name) for name in ("pid", "warm", "version", "uptime_seconds", "served")}
    return ResidentStatus(running=True, responding=True, **known)


def start(home: str) -> ResidentStatus:
    """Returns once it is warm. One that is outdated or does not answer is replaced."""
    hint = "Commands work without it, each in its own process."
    if not wire.SUPPORTED:
        raise ResidentUnavailable("This system has no Unix sockets for a resident process.", hint)
    from mnemo.resident.launch import launch

    if not _ask(home, wire.caller(os.sep)) and (pid := _lock_holder(home)):
        _oust(home, pid)
    try:
        make_folder(Path(home))
        launch(home)
    except OSError as error:
        raise ResidentUnavailable(f"The resident process cannot start: {error}.", hint) from error
    deadline = time.monotonic() + WAIT_SECONDS
    while (state := status(home)).running and not state.warm and time.monotonic() < deadline:
        time.sleep(0.02)
    if not state.responding:
        raise ResidentUnavailable("The resident process did not come up.", hint)
    return state


def stop(home: str) -> ResidentStopped:
    """Commands that have begun are finished first. A process that does not answer is killed."""
    if not wire.SUPPORTED:
        return ResidentStopped(False, None, False)
    try:
        channel = wire.connect(resident_socket(home), ANSWER_SECONDS)
        channel.send(wire.STOP, {})
        pid = channel.receive()[1]["pid"]
    except OSError:
        if pid := _lock_holder(home):
            _oust(home, pid)
    else:
        channel.socket.settimeout(WAIT_SECONDS)
        with suppress(OSError):
            channel.receive()
    return ResidentStopped(False, pid, pid is not None)


def _ask(home: str, request: dict[str, object]) -> tuple[Any, ...] | None:
    try:
        channel = wire.connect(resident_socket(home), ANSWER_SECONDS)
        channel.send(wire.STATUS, request)
        return channel.receive()
    except OSError:
        return None


def _lock_holder(home: str) -> int | None:
    """The lock dies with its holder, so a pid left by a dead process is never believed."""
    from mnemo.resident.launch import try_lock

    try:
        with open(resident_lock(home), "rb") as file:
            return None if try_lock(file.fileno()) else int(file.read(20))
    except (OSError, ValueError):
        return None


def _oust(home: str, pid: int) -> None:
    # The holder may be in a container, where its number means another process. Unless it is proved to be
    # ours it only loses its lock, and leaves by itself when it notices.
    with suppress(OSError, ValueError):
        *_, module, _, _, its_home, _ = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        if module == b"mnemo.resident.server" and os.path.samefile(its_home, home):
            os.kill(pid, signal.SIGKILL)
    wire.remove(resident_socket(home))
    wire.remove(resident_lock(home))
    if os.path.exists(resident_lock(home)):
        raise ResidentUnavailable(
            f"The resident process {pid} cannot be reached from here.", "Stop it from outside the sandbox."
        )
