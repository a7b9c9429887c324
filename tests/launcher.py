"""Runs `mnemo` as a process: the installed command for anything new, and a fork of `warm.py` after that.

Most of a command's time goes to imports. So the first call in a test run that gives a command some flag, variable
or setting starts the installed command, as does any call that depends on how the interpreter starts. The others
are forked. `pytest --no-fork` starts the installed command every time.
"""

import json
import os
import re
import subprocess
import sys
import threading
from hashlib import sha256
from pathlib import Path

from support.processes import MNEMO

TIMEOUT = 300
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "HF_", "MNEMO_DAEMON")
NAME_WORDS = {"config": 3, "daemon": 2, "projects": 2, "review": 2, "sync": 2, "token": 2}
"""How many words tell what a command does, where that is more than one."""


class Launcher:
    def __init__(self, seen, scratch, *, fork):
        """`seen` is a folder that all the workers of a test run share."""
        self._seen, self._scratch, self._fork = seen, scratch, fork and sys.platform == "linux"
        self._env = {**os.environ, "MNEMO_DAEMON": "0", "MNEMO_HOME": str(scratch / "no-home")}
        self._warm, self._busy = None, threading.Lock()
        seen.mkdir(exist_ok=True)

    def run(self, words, cwd, input, env):
        command = [MNEMO, *words]
        can_fork = self._fork and _read_at_start(env) == _read_at_start(self._env)
        if can_fork and not self._note_new(_features(words, cwd, env)) and self._busy.acquire(blocking=False):
            try:
                return self._forked(command, cwd, input, env)
            finally:
                self._busy.release()
        options = {"capture_output": True, "text": True, "timeout": TIMEOUT}
        return subprocess.run(command, cwd=cwd, input=input, env=env, **options)

    def close(self):
        if self._warm:
            self._warm.communicate()

    def _note_new(self, features):
        marks = [self._seen / sha256(ascii(feature).encode()).hexdigest() for feature in features]
        new = [mark for mark in marks if not mark.exists()]
        for mark in new:
            mark.touch()
        return new

    def _forked(self, command, cwd, input, env):
        self._warm = self._warm or subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("warm.py")],
            env={name: value for name, value in self._env.items() if name != "PYTHONUNBUFFERED"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        streams = [self._scratch / number for number in "012"]
        for stream, text in zip(streams, [input, "", ""], strict=True):
            stream.write_text(text)
        request = {"command": command, "cwd": str(cwd), "env": env, "streams": str(self._scratch)}
        print(json.dumps({**request, "timeout": TIMEOUT}), file=self._warm.stdin, flush=True)
        status = int(self._warm.stdout.readline())
        return subprocess.CompletedProcess(command, status, streams[1].read_text(), streams[2].read_text())


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


def _features(words, cwd, env):
    """The command with each of its flags and `MNEMO_` variables, and with each key in a settings file."""
    name = words and words[: NAME_WORDS.get(words[0], 1)]
    flags = [word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)]
    variables = [variable for variable in env if variable.startswith("MNEMO_")]
    files = Path(env.get("MNEMO_HOME", cwd), "mnemo.toml"), Path(cwd, "mnemo.toml")
    texts = (file.read_bytes() for file in files if os.path.isfile(file) and os.access(file, os.R_OK))
    keys = [key for text in texts for key in re.findall(rb"(?m)^[\w.]+(?= *=)", text)]
    return [(name, feature) for feature in ["", *flags, *variables, *keys]]
