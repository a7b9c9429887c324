"""The installed command, and an MCP server as a process."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

MNEMO = str(Path(sys.executable).with_name("mnemo"))


class McpServer:
    """A server on a pipe, spoken to in bare JSON-RPC so that no client library is timed with it."""

    def __init__(self, command: Sequence[object], env: Mapping[str, str], folder: Path) -> None:
        self.process = subprocess.Popen(
            [*map(str, command)],
            env=env,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._id = 0
        client = {"name": "bench", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._send({"method": "notifications/initialized"})

    def call(self, tool: str, /, **arguments: Any) -> str:
        """The text of a tool's reply, which must not be an error."""
        result = self.request("tools/call", name=tool, arguments=arguments)
        if result.get("isError"):
            raise RuntimeError(f"{tool} failed: {result}")
        return "\n".join(part["text"] for part in result["content"])

    def request(self, method: str, **params: Any) -> Any:
        self._id += 1
        self._send({"id": self._id, "method": method, "params": params})
        for line in self.process.stdout:
            # Some servers log to stdout.
            reply = json.loads(line) if line.startswith(b"{") else {}
            if reply.get("id") == self._id and "method" not in reply:
                if "error" in reply:
                    raise RuntimeError(f"{method} failed: {reply['error']}")
                return reply["result"]
        raise RuntimeError(f"{self.process.args} ended without answering {method}")

    def _send(self, message: dict[str, Any]) -> None:
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
