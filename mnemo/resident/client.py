"""Hands one command to the resident process, and relays its streams."""

import os
import sys

from mnemo.folders import resident_socket
from mnemo.resident import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

READS = frozenset({"remember", "recall", "show", "reflect", "conflicts", "episodes", "status", "context"})
"""Safe to run again if the resident process is lost halfway."""
WRITES = frozenset(
    {
        "memorize",
        "note",
        "report",
        "revise",
        "settle",
        "confirm",
        "forget",
        "restore",
        "share",
        "unshare",
        "review",
        "config",
    }
)
SERVED = READS | WRITES
"""The short commands. Long and interactive ones run in the caller's process, where they hold up nobody."""
UNSERVED_FLAGS = frozenset({"--help", "-h", "--topics", "--yes"})
"""Help prints to the process's own stdout; the others make a short command long."""

READY_SECONDS = 1.5
SILENT_SECONDS = 15.0
"""How long a running command may go without a sign of life. The resident process gives one every second."""


class Lost(Exception):
    """The resident process died or froze while it ran a command that must not be run again."""

    def __init__(self) -> None:
        message = "The resident process ended while it ran this."
        super().__init__("resident_lost", message, "Run it again; if it writes, first see whether it did.")


def wanted(home: str, env: "Mapping[str, str]" = os.environ) -> bool:
    """A caller that may not write to the home, as in a sandbox, gets nobody to write there for it."""
    switched_off = env.get("MNEMO_DAEMON", "").lower() in ("0", "false", "no", "off")
    return wire.SUPPORTED and not switched_off and os.access(home, os.W_OK)


def run(home: str, folder: str, argv: list[str], *, repeatable: bool) -> int | None:
    """The exit status; or None, with stdin unread and nothing printed, if the caller must run it itself."""
    streams = sys.stdin, sys.stdout, sys.stderr
    env = dict(os.environ)
    if terminal := next((stream for stream in streams if stream.isatty()), None):
        size = os.get_terminal_size(terminal.fileno())
        env = {"COLUMNS": str(size.columns or 80), "LINES": str(size.lines or 25), **env}
    shapes = [(stream.isatty(), stream.encoding, stream.errors) for stream in streams]
    if not (channel := _begin(home, folder, wire.RUN, argv=argv, env=env, streams=shapes)):
        return None
    try:
        while message := _next(channel):
            if message[0] == wire.EXIT:
                return int(message[1])
            repeatable = False
            _relay(channel, message)
    finally:
        channel.socket.close()
    if repeatable:
        return None
    raise Lost


def hook(home: str, folder: str, host: str, payload: bytes) -> bytes | None:
    """What the hook prints, or None if the caller must run it itself. Any hook is safe to run twice."""
    channel = _begin(home, folder, wire.HOOK, host=host, payload=payload, env=dict(os.environ))
    message = channel and _next(channel)
    return message[1] if message else None


def mcp(
    home: str,
    folder: str,
    env: dict[str, str],
    request: "dict[str, Any]",
    ask: "Callable[[bytes], None]",
    *,
    repeatable: bool,
) -> "tuple[bytes, str | None] | None":
    """What `mcp.sessions.answer` returns, or None if the caller must call that itself."""
    channel = _begin(home, folder, wire.MCP, env=env, **request)
    while channel and (message := _next(channel)):
        if message[0] == wire.EXIT:
            return message[1]  # type: ignore[no-any-return]
        ask(message[2])
    if channel and not repeatable:
        raise Lost
    return None


def _begin(home: str, folder: str, kind: int, **request: object) -> wire.Channel | None:
    """A channel on which the command is running, or None when it is certain that it never will."""
    path = resident_socket(home)
    try:
        channel = wire.connect(path, READY_SECONDS)
        channel.send(kind, request | wire.caller(folder) | {"home": home})
        if channel.receive() != (wire.READY,):
            return None
        channel.send(wire.GO)
    except TimeoutError:
        # Later commands need not wait too. A process that was only busy puts its socket back.
        wire.remove(path)
        return None
    except OSError:
        return None
    channel.socket.settimeout(SILENT_SECONDS)
    return channel


def _next(channel: wire.Channel) -> "tuple[Any, ...] | None":
    try:
        while (message := channel.receive())[0] == wire.ALIVE:
            pass
    except OSError:
        return None
    return message


def _relay(channel: wire.Channel, message: "tuple[Any, ...]") -> None:
    if message[0] == wire.WRITE:
        stream = sys.stdout if message[1] == 1 else sys.stderr
        stream.buffer.write(message[2])
        stream.flush()
        return
    data = os.read(0, message[1])
    try:
        channel.send(wire.INPUT, data)
    except OSError:
        raise Lost from None
