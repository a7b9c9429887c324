"""Detached `mnemo` commands: one of a kind at a time, run again if asked meanwhile, failures recorded."""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from mnemo.errors import Busy
from mnemo.records import derived_id
from mnemo.storage.home import Home
from mnemo.workspace import BACKGROUND, Workspace

_TRUSTED_SECONDS = 30
"""For this long, a request that is still waiting is taken to have a runner."""

# Without -P, a folder named `mnemo` in the user's repository would be imported.
_PYTHON = [sys.executable, "-P", "-m"]


def start(ws: Workspace, *arguments: str) -> None:
    """Run `mnemo ARGUMENTS` for this project, without waiting. Does nothing where it could not write."""
    import subprocess

    if ws.remote:
        return
    folder = ws.checkout.root
    name = f"{arguments[0]}-{derived_id(str(folder), *arguments)}"
    with suppress(OSError):
        request = ws.home.request(name)
        with suppress(FileNotFoundError):
            if time.time() - request.stat().st_mtime < _TRUSTED_SECONDS:
                return
        request.touch(0o600)
        runner = subprocess.Popen(
            [*_PYTHON, __name__, str(ws.home.root), name, *arguments],
            cwd=folder if folder.is_dir() else ws.home.root,
            env={
                **ws.env,
                "MNEMO_HOME": str(ws.home.path),
                "MNEMO_DAEMON": "0",
                BACKGROUND: " ".join(arguments),
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        threading.Thread(target=runner.wait, daemon=True).start()


def _serve(home: Home, name: str, arguments: list[str]) -> None:
    request = home.request(name)
    # Checked again after the lock is let go, so that a request made on the way out is not lost.
    while request.exists():
        with home.lock(name, timeout=0):
            request.unlink(missing_ok=True)
            _run(home, arguments)


def _run(home: Home, arguments: list[str]) -> None:
    import subprocess

    done = subprocess.run([*_PYTHON, "mnemo", *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode == 0:
        home.clear_failure(arguments[0])
        return
    try:
        error = json.loads(done.stdout)["error"]
        message = f"{error['message']} {error['hint']}"
    except (ValueError, KeyError, TypeError):
        message = f"It ended with status {done.returncode}. {done.stderr[-500:]}"
    if home.root.is_dir():
        home.record_failure(arguments[0], message)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)
    with suppress(Busy):
        _serve(Home(Path(sys.argv[1])), sys.argv[2], sys.argv[3:])
