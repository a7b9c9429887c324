"""A script that loads mnemo and its model once, and then forks to run each command line that it is sent.

A request is a line of JSON, and the answer is the exit status. The child has the request's environment and
folder, and the files `0`, `1` and `2` of its `streams` folder, and it enters where the installed command does.
"""

import atexit
import gc
import json
import os
import pkgutil
import signal
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

RARELY_USED = ("mnemo.web", "mnemo.mcp", "mnemo.embedding.torch_engine", "mnemo.embedding.convert")


def load():
    import mnemo
    from mnemo.cli import app
    from mnemo.resident.warming import load_everything

    for module in pkgutil.walk_packages(mnemo.__path__, "mnemo."):
        if not module.name.startswith(RARELY_USED):
            with suppress(ModuleNotFoundError):  # An extra that is not installed.
                import_module(module.name)
    for name in app.COMMANDS:
        app.root().get_command(None, name)
    load_everything(Path(os.environ["MNEMO_HOME"]), os.environ)
    gc.freeze()


def wait_for_request():
    """Returns only in a child."""
    while line := sys.stdin.buffer.readline():
        if not (child := os.fork()):
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    os._exit(0)


def become(command, cwd, env, streams, timeout):
    signal.alarm(timeout)
    for number, mode in enumerate([os.O_RDONLY, os.O_WRONLY, os.O_WRONLY]):
        os.dup2(os.open(f"{streams}/{number}", mode), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command


def leave():
    """After threads and other exit handlers, but before the interpreter is taken apart, which is slow."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    status = 1
    atexit.register(leave)
    load()
    become(**wait_for_request())
    status = import_module("mnemo.__main__").main()
