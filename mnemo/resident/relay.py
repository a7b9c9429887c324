"""`mnemo mcp`: passes each of a host's requests to the resident process, or else answers it here.

The relay holds all that a session must not lose, so the resident process can end at any time. What a host
opens with is answered from `mcp/opening.json`, since hosts do not wait for a server that has to load first.
Like `client`, this imports as little as it can.
"""

import json
import os
import sys
import threading
from functools import cache

from mnemo.folders import home_folder
from mnemo.resident import client, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from mnemo.mcp.sessions import Sessions

OPENING = os.path.join(wire.PACKAGE, "mcp", "opening.json")
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_INVALID_REQUEST, _INTERNAL_ERROR = -32600, -32603
_loading = threading.Lock()
"""Threads that import the same modules side by side can meet half-made ones."""


class Relay:
    def __init__(self, folder: str, env: dict[str, str], project: str | None) -> None:
        self._folder, self._env, self._home = folder, env, home_folder(env, folder)
        self._session: dict[str, Any] = {
            "token": os.urandom(8),
            "handshake": (),
            "project": project and os.path.join(folder, project),
        }
        self._version = ""
        with open(OPENING, "rb") as file:
            self._opening = json.load(file)
        tools = self._opening["tools"]
        self._reads = [tool["name"] for tool in tools if tool["annotations"].get("readOnlyHint")]
        self._writing = threading.Lock()
        self._output = open(os.dup(1), "wb")  # noqa: SIM115
        os.dup2(2, 1)  # So that no stray print reaches the host.

    def serve(self) -> None:
        """Until the input ends and every request has been answered."""
        running: list[threading.Thread] = []
        for line in sys.stdin.buffer:
            if line.strip() and (thread := self._take(line)):
                running = [*filter(threading.Thread.is_alive, running), thread]
        for thread in running:
            thread.join()

    def _take(self, line: bytes) -> threading.Thread | None:
        try:
            message = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            message = None
        method, id = _object(message).get("method"), _object(message).get("id")
        if method and id is None:
            # No other notification matters: a tool that has begun cannot be cancelled.
            if method == "notifications/initialized":
                self._session["handshake"] = (*self._session["handshake"][:1], line)
            return None
        if type(id) not in (int, str):
            self._refuse(None, _INVALID_REQUEST, "That is no JSON-RPC request.")
            return None
        params = _object(message.get("params"))
        if method == "initialize":
            self._version = str(params.get("protocolVersion"))
            self._session["handshake"] = (line,)
        session = self._session | ({"handshake": ()} if method == "initialize" else {})
        if result := self._known_result(str(method), params):
            self._write(json.dumps({"jsonrpc": "2.0", "id": id, "result": result}).encode() + b"\n")
            if "tools" in result and client.wanted(self._home, self._env):
                _begin(self._shared, session | {"line": b""}, True)  # So that the first tool is quick.
            return None
        repeatable = method != "tools/call" or params.get("name") in self._reads
        return _begin(self._pass_on, session | {"line": line}, id, repeatable)

    def _known_result(self, method: str, params: "dict[str, Any]") -> "dict[str, Any] | None":
        version = str(_object(params.get("_meta")).get(VERSION_KEY, self._version))
        result: dict[str, Any] | None = self._opening["results"].get(version, {}).get(method)
        return result | {"tools": self._opening["tools"]} if result and "tools" in result else result

    def _pass_on(self, request: "dict[str, Any]", id: object, repeatable: bool) -> None:
        try:
            reply, project = self._shared(request, repeatable) or sessions().answer(
                request | {"folder": self._folder, "env": self._env}, self._write
            )
        except client.Lost as lost:
            self._refuse(id, _INTERNAL_ERROR, "{}: {} {}".format(*lost.args))
        except Exception as error:
            self._refuse(id, _INTERNAL_ERROR, f"mnemo failed unexpectedly: {type(error).__name__}.")
            raise
        else:
            self._session["project"] = project
            self._write(reply)

    def _shared(self, request: "dict[str, Any]", repeatable: bool) -> "tuple[bytes, str | None] | None":
        def ask() -> "tuple[bytes, str | None] | None":
            return client.mcp(
                self._home, self._folder, self._env, request, self._write, repeatable=repeatable
            )

        if not client.wanted(self._home, self._env):
            return None
        if reply := ask():
            return reply
        with _loading:
            import subprocess

        # From a process of its own: the checks would double the size of this one, for as long as it lives.
        starter = [sys.executable, "-P", "-m", "mnemo.resident.launch", self._home]
        subprocess.run(starter, stdin=subprocess.DEVNULL, env=self._env)
        return ask()

    def _refuse(self, id: object, code: int, message: str) -> None:
        error = {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}
        self._write(json.dumps(error).encode() + b"\n")

    def _write(self, line: bytes) -> None:
        with self._writing:
            self._output.write(line)
            self._output.flush()


def sessions() -> "Sessions":
    """This process's own. The SDK is large, so it is loaded only once a request has to be answered here."""
    with _loading:
        return _loaded_sessions()


@cache
def _loaded_sessions() -> "Sessions":
    from mnemo.mcp.sessions import Sessions

    return Sessions()


def _object(value: object) -> "dict[str, Any]":
    return value if isinstance(value, dict) else {}


def _begin(work: "Callable[..., object]", *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
