"""Finding and waiting for resident processes."""

import compileall
import os
import shutil
import subprocess
import time
from pathlib import Path

import mnemo
from tests.helpers import MNEMO


def install_copy(folder):
    shutil.copytree(Path(mnemo.__file__).parent, folder / "mnemo")
    compileall.compile_dir(folder, quiet=2)
    return folder


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def residents(under):
    """The pids of the resident processes whose home is in or under this folder."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            words = (entry / "cmdline").read_text(errors="replace").split("\0")
        except OSError:
            continue
        if "mnemo.resident.server" in words and Path(words[-2]).is_relative_to(under):
            found.append(int(entry.name))
    return found


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def spawn(folder, *arguments, env=None):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([MNEMO, *arguments], cwd=folder, env={**os.environ, **(env or {})}, **pipes)
