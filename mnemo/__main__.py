"""The `mnemo` command: hand it to the resident process if there is one, else run it here.

Until it is clear that a command runs here, nothing may be imported that Python has not already loaded:
`re` or `typing` alone would cost more than the resident process takes to answer.
"""

import os
import sys

from mnemo.folders import home_folder
from mnemo.resident import client, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mnemo.cli.invocation import Invocation

HOOK_SECONDS = 4.0
_LEAVING_SECONDS = 0.5
_NO_ACTION = b"{}"
"""What every host accepts from a hook, on every event."""
_WARMING = client.SERVED - {"config"} | {"learn", "import", "consolidate"}
"""Commands after which more are likely to follow."""
_EMBEDDING = ("remember", "recall", "memorize")


def main() -> int:
    argv = sys.argv[1:]
    if sys.getfilesystemencoding() != "utf-8":
        _start_again_in_utf8()
    _fill_closed_streams()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    words = [word for word in argv if not word.startswith("-")]
    verb = words[0] if words and client.UNSERVED_FLAGS.isdisjoint(argv) else ""
    if verb == "hook":
        _hook(words[1] if words[1:] else "")
    try:
        status = _command(argv, verb)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os._exit(1)
    return status


def _command(argv: list[str], verb: str) -> int:
    if not (folder := _working_directory()):
        return _fail(argv, "not_found", "The working directory no longer exists.", "Change to another.")
    if argv == ["mcp"] or (argv[:-1] == ["mcp", "--project"] and os.path.isdir(argv[-1])):
        from mnemo.resident.relay import Relay

        Relay(folder, dict(os.environ), argv[2] if argv[1:] else None).serve()
        os._exit(0)
    home = home_folder(os.environ, folder)
    if verb in client.SERVED and client.wanted(home):
        try:
            status = client.run(home, folder, argv, repeatable=verb in client.READS)
        except client.Lost as lost:
            return _fail(argv, *lost.args)
        if status is not None:
            os._exit(status)
    status = _run_here(argv, verb, home, folder)
    if status == 0 and verb in _WARMING:
        _start_resident(home)
    if verb in client.SERVED:
        sys.stderr.flush()
        os._exit(status)  # Taking the interpreter apart would be a tenth of its time.
    return status


def _run_here(argv: list[str], verb: str, home: str, folder: str) -> int:
    env = _tune(short=verb in client.SERVED)
    if verb in _EMBEDDING:
        from pathlib import Path

        from mnemo.resident.warming import load_model_meanwhile

        load_model_meanwhile(Path(home), env)
    from mnemo.cli.app import run

    invocation = _invocation(folder, env)
    status = run(argv, invocation)
    sys.stdout.flush()
    if "memory" in vars(invocation):
        invocation.memory.close()
    return status


def _tune(*, short: bool) -> dict[str, str]:
    """Set this process up for its work, and return the caller's environment as it was."""
    import gc

    env = dict(os.environ)
    # Imports make many objects and no garbage, and looking for some takes longer than a short command.
    gc.set_threshold(500_000 if short else 50_000)
    if short:
        os.environ.update(wire.ONE_THREAD)
    return env


def _invocation(folder: str, env: dict[str, str]) -> "Invocation":
    from pathlib import Path

    from mnemo.cli.invocation import Invocation

    return Invocation(Path(folder), env, sys.stdin, sys.stdout, sys.stderr)


def _hook(host: str) -> None:
    """Ends the process, with status 0 and by the deadline, whatever happens."""
    import _thread
    import time

    leaving = _thread.allocate_lock()
    home = ""

    def leave(output: bytes, start: bool) -> None:
        leaving.acquire()
        try:
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
            if start:
                _start_resident(home)
        finally:
            os._exit(0)

    def watch() -> None:
        time.sleep(seconds)
        # Even leaving can hang, on a full pipe or a dead disk.
        _thread.start_new_thread(leave, (_NO_ACTION, True))
        time.sleep(_LEAVING_SECONDS)
        os._exit(0)

    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Some hosts read stderr as the reply.
        seconds = max(0.0, float(os.environ.get("MNEMO_HOOK_SECONDS") or HOOK_SECONDS))
        _thread.start_new_thread(watch, ())
        # The payload names the project, and a host may outlive the worktree that it was started in.
        folder = _working_directory() or os.sep
        home = home_folder(os.environ, folder)
        payload = sys.stdin.buffer.read()
        if client.wanted(home) and (output := client.hook(home, folder, host, payload)) is not None:
            leave(output, start=False)
        leave(_hook_here(host, payload, folder), start=True)
    finally:
        leave(_NO_ACTION, start=False)


def _hook_here(host: str, payload: bytes, folder: str) -> bytes:
    env = _tune(short=True)
    from pathlib import Path

    from mnemo.agents import hooks

    return hooks.run(host, payload, env, Path(folder)).encode()


def _start_resident(home: str) -> None:
    if client.wanted(home):
        from mnemo.resident.launch import launch_if_able

        launch_if_able(home)


def _start_again_in_utf8() -> None:
    """Text is UTF-8 whatever the locale says, here and in the processes that this one starts."""
    words = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
    os.execve(
        sys.executable,
        [word.encode(errors="surrogateescape") for word in words],
        {**os.environ, "PYTHONUTF8": "1"},
    )


def _working_directory() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


def _fill_closed_streams() -> None:
    """Or else the next file to be opened, a database perhaps, would stand in for one."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _fail(argv: list[str], code: str, message: str, hint: str) -> int:
    from mnemo.cli.app import print_error
    from mnemo.errors import MnemoError

    error = MnemoError.coded(code, message, hint)
    print_error(error, _invocation(os.sep, dict(os.environ)), "--json" in argv or not sys.stdout.isatty())
    return error.exit_status


if __name__ == "__main__":
    sys.exit(main())
