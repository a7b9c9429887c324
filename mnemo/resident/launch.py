"""Starts the resident process, without waiting for it."""

import fcntl
import os
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, Popen

from mnemo.errors import MnemoError
from mnemo.folders import resident_lock, resident_socket
from mnemo.resident import wire
from mnemo.storage.home import Home


def launch(home: str) -> int | None:
    """The new pid, or None where one is running. Raises OSError or MnemoError where none may run.

    The lock and the listening socket are made here and inherited. So of many callers only one starts a
    process, one in a sandbox without sockets starts none, and the very next command can already connect.
    """
    if os.stat(home).st_uid != os.geteuid():
        raise PermissionError(f"{home} belongs to another user")
    Home(Path(home))  # Refuses a newer format, in which nothing may be touched.
    path = resident_lock(home)
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    lock = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        if not try_lock(lock):
            return None
        os.ftruncate(lock, 0)
        pid = _spawn(home, lock)
        os.write(lock, b"%d\n" % pid)
        return pid
    finally:
        os.close(lock)


def launch_if_able(home: str) -> None:
    with suppress(OSError, MnemoError):
        launch(home)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _spawn(home: str, lock: int) -> int:
    listener = wire.listen(resident_socket(home))
    env = {**os.environ, **wire.ONE_THREAD}
    if sys.path[0] == os.path.dirname(wire.PACKAGE):  # `python -m mnemo` in a checkout.
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], env.get("PYTHONPATH")]))
    inherited = lock, listener.fileno()
    command = [sys.executable, "-P", "-m", "mnemo.resident.server", *map(str, inherited), home]
    try:
        # Not posix_spawn: in Pythons built for old C libraries, such as conda's, it cannot start a session.
        return Popen(
            command,
            env=env,
            stdin=DEVNULL,
            stdout=DEVNULL,
            stderr=DEVNULL,
            pass_fds=inherited,
            start_new_session=True,
        ).pid
    finally:
        listener.close()


if __name__ == "__main__":
    launch_if_able(sys.argv[1])
