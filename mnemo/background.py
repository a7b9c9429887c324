"""Detached `mnemo` commands: one of a kind at a time, run again if asked meanwhile, failures recorded."""

import json
import os
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mnemo.errors import Busy, MnemoError
from mnemo.records import derived_id
from mnemo.storage.home import Home
from mnemo.workspace import BACKGROUND, Workspace

_TRUSTED_SECONDS = 30
"""For this long, a request that is still waiting is taken to have a runner."""

_NICENESS = 10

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


def run(arguments: list[str], folder: Path | None = None, env: Mapping[str, str] | None = None) -> Any:
    """Run a command in a process of its own, and wait for the envelope of its reply. Raises its error."""
    import subprocess

    command = [*_PYTHON, "mnemo", *arguments]
    done = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    try:
        envelope = json.loads(done.stdout)
    except ValueError:
        said = done.stderr[-500:].decode(errors="replace")
        raise MnemoError(f"It ended with status {done.returncode}.", said) from None
    if not envelope["ok"]:
        raise MnemoError.coded(**envelope["error"])
    return envelope


def _run(home: Home, arguments: list[str]) -> None:
    try:
        run(arguments)
    except MnemoError as error:
        if home.root.is_dir():
            home.record_failure(arguments[0], str(error))
    else:
        home.clear_failure(arguments[0])


def _give_way() -> None:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    # Linux may schedule each session as a group, and a process's own niceness then counts only within it.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(_NICENESS))


if __name__ == "__main__":
    _give_way()
    with suppress(Busy):
        _serve(Home(Path(sys.argv[1])), sys.argv[2], sys.argv[3:])
