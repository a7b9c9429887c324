"""`mnemo mcp`: the server on standard input and output, for the project that the host has open."""

import os
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import anyio
from mcp import MCPError, stdio_server, types
from pydantic import ValidationError

from mnemo.engine import Mnemo
from mnemo.errors import NotFound, UsageError
from mnemo.folders import home_folder, user_folder
from mnemo.hosts import HOSTS
from mnemo.mcp.answers import answer_shared
from mnemo.mcp.server import Request, ToolCall, build_server, mended

_ROOTS_SECONDS = 3


def serve(folder: Path, env: Mapping[str, str], project: Path | None = None) -> None:
    if project and not (folder / project).is_dir():
        raise NotFound(f"{project} is not a folder.", "Give the project's folder.")
    finder = ProjectFinder(folder, env, project and folder / project)
    server = build_server(finder.open_memory, prepare=finder.ask_for_roots, answer=answer_shared)

    async def lines() -> AsyncIterator[str]:
        async for line in anyio.wrap_file(sys.stdin.buffer):
            yield mended(line).decode(errors="replace")

    async def run() -> None:
        async with stdio_server(lines()) as (incoming, outgoing):  # type: ignore[arg-type]
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(run)


class ProjectFinder:
    """In order: the call's `project`, `--project`, the host's variables, its roots, the working directory."""

    def __init__(self, folder: Path, env: Mapping[str, str], given: Path | None) -> None:
        self._folder = folder
        self._env = env
        self._home = home_folder(env, str(folder))
        values = [env.get(host.project_variable or "", "") for host in HOSTS.values()]
        self._named = given or self._best([part for value in values for part in (value, *value.split(","))])
        self._asked = self._named is not None

    def open_memory(self, call: ToolCall) -> Mnemo:
        folder = self._named or (None if self._is_no_project(self._folder) else self._folder)
        if call.project:
            if not os.path.isabs(call.project) or not os.path.isdir(call.project):
                raise UsageError(
                    "`project` is not the absolute path of a folder.", "Give your working directory."
                )
            self._named = self._named if folder else Path(call.project)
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
        self._named = (
            self._best([url2pathname(urlsplit(str(root.uri)).path) for root in roots]) or self._named
        )
        self._asked = True
        return None

    def _best(self, names: list[str]) -> Path | None:
        """Of several folders, the one that the server was started in, or else the first."""
        folders = [Path(name) for name in names if os.path.isabs(name) and os.path.isdir(name)]
        return min(folders, key=lambda folder: not self._folder.is_relative_to(folder), default=None)

    def _is_no_project(self, folder: Path) -> bool:
        """Desktop hosts start servers in such places, and memories must not be filed under them."""
        user = Path(user_folder(self._env)).resolve()
        return user.is_relative_to(folder) or any(folder == user / host.folder for host in HOSTS.values())
