"""The sessions of `mnemo mcp`, each a server for the project that its host has open.

A session is only a cache: with every message, the relay sends all that is needed to make it again.
"""

import atexit
import json
import math
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import MCPError, stdio_server, types
from pydantic import ValidationError

from mnemo.engine import Mnemo
from mnemo.errors import UsageError
from mnemo.folders import home_folder, user_folder
from mnemo.hosts import HOSTS
from mnemo.mcp.server import McpCall, Request, build_server, mended

_ROOTS_SECONDS = 3
_MOST_KEPT = 64


class Sessions:
    """A process needs one, which keeps an event loop running until it exits."""

    def __init__(self) -> None:
        self._kept: dict[tuple[bytes, tuple[bytes, ...]], Session] = {}
        """The one that was used last comes last."""
        self._lock = threading.Lock()
        running = ExitStack()
        self._loop = running.enter_context(start_blocking_portal())
        running.callback(self._loop.call, self._loop.stop, True)
        atexit.register(running.close)

    def answer(self, request: Mapping[str, Any], ask: Callable[[bytes], None]) -> tuple[bytes, str | None]:
        """The reply to one line from a host, if it has any, and the project that the session has come to know.

        `ask` passes a question to the host, whose response comes as a line of its own.
        """
        key = request["token"], request["handshake"]
        with self._lock:
            if not (session := self._kept.pop(key, None)):
                finder = ProjectFinder(Path(request["folder"]), request["env"], request["project"])
                session = Session(self._loop, finder)
                for line in request["handshake"]:
                    session.answer(line, ask)
            for idle in [key for key, kept in self._kept.items() if not kept.waiting][:-_MOST_KEPT]:
                self._kept.pop(idle).close()
            self._kept[key] = session
        reply = session.answer(request["line"], ask) if request["line"] else b""
        return reply, str(session.finder.named or "") or None


class Session:
    """To the SDK it is a standard input and output."""

    def __init__(self, loop: BlockingPortal, finder: "ProjectFinder") -> None:
        self._loop = loop
        self.finder = finder
        self.waiting: dict[int | str, SimpleQueue[bytes]] = {}
        """For each request's id, what its caller is to pass to the host: any questions, and then the reply."""
        self._input, lines = anyio.create_memory_object_stream[str](math.inf)
        server = build_server(finder.open_memory, prepare=finder.ask_for_roots)

        async def run() -> None:
            async with lines, stdio_server(lines, self) as (incoming, outgoing):  # type: ignore[arg-type]
                await server.run(incoming, outgoing, server.create_initialization_options())

        loop.start_task_soon(run)

    def answer(self, line: bytes, ask: Callable[[bytes], None]) -> bytes:
        text = mended(line).decode(errors="replace")
        message = json.loads(text)
        id = message.get("id") if message.get("method") else None
        output: SimpleQueue[bytes] = SimpleQueue()
        if id is not None and self.waiting.setdefault(id, output) is not output:
            raise UsageError("A request with this id is still running.", "Give each request its own.")
        self._loop.call(self._input.send_nowait, text)
        while id is not None:
            if "method" not in json.loads(said := output.get()):
                return said
            ask(said)
        return b""

    def close(self) -> None:
        self._loop.call(self._input.close)

    async def write(self, text: str) -> None:
        message = json.loads(text)
        if "method" in message:
            output = next(iter(list(self.waiting.values())), None)
        else:
            output = self.waiting.pop(message["id"], None)
        if output:
            output.put(text.encode())

    async def flush(self) -> None:
        """`write` holds nothing back."""


class ProjectFinder:
    """In order: the call's `project`, `--project`, the host's variables, its roots, the working directory."""

    def __init__(self, folder: Path, env: Mapping[str, str], given: str | None) -> None:
        self._folder = folder
        self._env = env
        self._home = home_folder(env, str(folder))
        values = [env.get(host.project_variable or "", "") for host in HOSTS.values()]
        named = self._best([part for value in values for part in (value, *value.split(","))])
        self.named = Path(given) if given else named
        self._asked = self.named is not None

    def open_memory(self, call: McpCall) -> Mnemo:
        folder = self.named or (None if self._is_no_project(self._folder) else self._folder)
        if call.project:
            if not os.path.isabs(call.project) or not os.path.isdir(call.project):
                raise UsageError(
                    "`project` is not the absolute path of a folder.", "Give your working directory."
                )
            self.named = self.named if folder else Path(call.project)
            folder = Path(call.project)
        if not folder:
            raise UsageError(
                "The host has not told mnemo which project this is.",
                "Call again with `project` set to your working directory's absolute path. Once is enough.",
            )
        return Mnemo(self._home, folder, env=self._env, via="mcp")

    async def ask_for_roots(
        self, request: Request, params: types.CallToolRequestParams
    ) -> types.InputRequiredResult | None:
        """Once. The handshake style lets the server ask; the newer style has the client call again."""
        capabilities = request.session.client_capabilities
        if self._asked or not (capabilities and capabilities.roots):
            return None
        answer = (params.input_responses or {}).get("roots")
        if request.session.can_send_request:
            with suppress(MCPError, ValidationError):
                question = types.ListRootsRequest()
                answer = await request.session.send_request(question, types.ListRootsResult, _ROOTS_SECONDS)
        elif params.input_responses is None:
            return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
        roots = answer.roots if isinstance(answer, types.ListRootsResult) else []
        self.named = self._best([url2pathname(urlsplit(str(root.uri)).path) for root in roots]) or self.named
        self._asked = True
        return None

    def _best(self, names: list[str]) -> Path | None:
        """Of several folders, the one that the server was started in, or else the first."""
        folders = [Path(name) for name in names if os.path.isabs(name) and os.path.isdir(name)]
        return min(folders, key=lambda folder: not self._folder.is_relative_to(folder), default=None)

    def _is_no_project(self, folder: Path) -> bool:
        """Desktop hosts start servers in such places, and memories must not be filed under them."""
        user = Path(user_folder(self._env)).resolve()
        own = (host.path("{folder}", self._env, folder).resolve() for host in HOSTS.values())
        return user.is_relative_to(folder) or folder in own
