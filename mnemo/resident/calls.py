"""A client's command, hook or MCP request inside the resident process, with streams that lead back to the client.

Imports come late, so that the process can answer while they load.
"""

import io
import socket
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from mnemo.resident import wire
from mnemo.resident.client import SERVED
from mnemo.resident.relay import sessions

_MAX_WRITE_BYTES = 1 << 20


class Call:
    """Once the client has hung up, using its streams raises KeyboardInterrupt, as Ctrl-C would have."""

    def __init__(self, channel: wire.Channel) -> None:
        self._channel = channel
        self._sending = threading.Lock()
        self._interrupted = False

    def streams(self, shapes: Sequence[tuple[bool, str, str]]) -> list[TextIO]:
        """Stdin, stdout and stderr, from whether each is a terminal, its encoding and its error handler."""
        streams: list[TextIO] = []
        for number, (terminal, encoding, errors) in enumerate(shapes):
            raw = _Stream(self, number, terminal)
            buffer = io.BufferedWriter(raw, 1 << 16) if number else io.BufferedReader(raw, 1 << 16)
            streams.append(io.TextIOWrapper(buffer, encoding, errors, "\n", terminal or number == 2))
        return streams

    def send(self, *message: object) -> None:
        try:
            with self._sending:
                self._channel.send(*message)
        except OSError:
            # Only once, so that the command can clean up, and may print while it does.
            if not self._interrupted:
                self._interrupted = True
                raise KeyboardInterrupt from None

    def read(self, size: int) -> bytes:
        self.send(wire.READ, size)
        try:
            return bytes(self._channel.receive()[1])
        except OSError:  # Not the end of the input: half a text must not be stored.
            self._interrupted = True
            raise KeyboardInterrupt from None

    def show_life(self) -> None:
        """Never waits."""
        if self._sending.acquire(blocking=False):
            with suppress(OSError):
                self._channel.send(wire.ALIVE, flags=socket.MSG_DONTWAIT)
            self._sending.release()


class _Stream(io.RawIOBase):
    def __init__(self, call: Call, number: int, terminal: bool) -> None:
        self._call = call
        self._number = number
        self._terminal = terminal

    def isatty(self) -> bool:
        return self._terminal

    def readable(self) -> bool:
        return self._number == 0

    def writable(self) -> bool:
        return self._number != 0

    def readinto(self, buffer: Any) -> int:
        data = self._call.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        part = bytes(data[:_MAX_WRITE_BYTES])
        self._call.send(wire.WRITE, self._number, part)
        return len(part)


def _run_command(call: Call, request: Mapping[str, Any]) -> int:
    from mnemo.cli.app import run
    from mnemo.cli.invocation import Invocation

    stdin, stdout, stderr = call.streams(request["streams"])
    try:
        status = run(
            request["argv"], Invocation(Path(request["folder"]), request["env"], stdin, stdout, stderr)
        )
    except Exception:
        traceback.print_exc(file=stderr)
        status = 1
    stderr.flush()
    stdout.flush()
    return status


def _run_hook(call: Call, request: Mapping[str, Any]) -> bytes:
    from mnemo.agents import hooks

    host, payload, folder = request["host"], request["payload"], Path(request["folder"])
    return hooks.run(host, payload, request["env"], folder, lambda: call.send(wire.ALIVE)).encode()


def _run_mcp(call: Call, request: Mapping[str, Any]) -> tuple[bytes, str | None]:
    return sessions().answer(request, lambda question: call.send(wire.WRITE, 1, question))


def prepare(home: Path, env: Mapping[str, str]) -> None:
    from mnemo.cli.app import root
    from mnemo.resident.warming import load_everything

    for name in SERVED:
        # Parsing builds each parameter's validator, which takes longer than most commands do.
        root().get_command(None, name).make_context(name, [], resilient_parsing=True)
    load_everything(home, env)


RUNNERS: dict[int, Callable[[Call, Mapping[str, Any]], object]] = {
    wire.RUN: _run_command,
    wire.HOOK: _run_hook,
    wire.MCP: _run_mcp,
}
