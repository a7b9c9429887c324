"""Time a whole process, or one call to an MCP server, in the same way for every tool."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

# A child's peak memory starts from its parent's, so a bare interpreter starts and times each command.
_STOPWATCH = """
import os, sys, time
report, command = int(sys.argv[1]), sys.argv[2:]
os.set_inheritable(report, False)
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
seconds = time.perf_counter() - start
os.write(report, f"{seconds} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}".encode())
os._exit(bool(status))
"""


@dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def run_process(command: Sequence[object], env: Mapping[str, str], folder: Path, stdin: str = "") -> Finished:
    """Run a command that must succeed."""
    with tempfile.TemporaryFile() as report:
        process = subprocess.run(
            [sys.executable, "-IS", "-c", _STOPWATCH, str(report.fileno()), *map(str, command)],
            env=env,
            cwd=folder,
            input=stdin,
            capture_output=True,
            text=True,
            pass_fds=[report.fileno()],
        )
        if process.returncode:
            raise RuntimeError(f"{command} failed: {process.stdout[-1000:]}{process.stderr[-2000:]}")
        seconds, cpu_seconds, peak_kb = map(float, os.pread(report.fileno(), 100, 0).split())
    return Finished(seconds, cpu_seconds, peak_kb / 1024, process.stdout)


def usage(pid: int) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of a running process. Linux only."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak_kb = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak_kb) / 1024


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
