"""Random `kill -9`s under 8 concurrent CLI, MCP and library writers, with `consolidate` running.

python -m benches.faults [--kills N] [--writes N] [--seed N] [--model]

Each writer is forked from a process that has imported mnemo, so kills land in its work and not in its imports.
"""

import argparse
import json
import os
import random
import selectors
import signal
import string
import sys
import tempfile
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from mnemo import Mnemo, workspace
from mnemo.__main__ import main as command
from mnemo.errors import MnemoError
from mnemo.results import as_data
from support.word_vectors import WordVectors

WAYS = ("cli", "cli", "cli", "mcp", "mcp", "library", "library", "library", "consolidate")
WRITES_PER_KILL = 2
_PRELOADED = "cli.app cli.processes mcp.sessions memory.consolidate recall.corrections"
_GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}


@dataclass
class Write:
    verb: str
    arguments: dict
    id: str | None = None
    """Set once it is acknowledged."""


@dataclass
class Writer:
    way: str
    pid: int = 0
    requests: int = -1
    replies: int = -1
    unread: bytes = b""
    doing: Write | None = None


@dataclass
class Storm:
    """One loop without threads, since it forks."""

    random: random.Random
    writes: list[Write] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    errors: list[str] = field(default_factory=list)
    selector: selectors.BaseSelector = field(default_factory=selectors.DefaultSelector)
    replaceable: list[str] = field(default_factory=list)

    def rage(self, kills: int, writes: int) -> None:
        writers = [Writer(way) for way in WAYS]
        try:
            for writer in writers:
                self._next(writer)
            while self.counts["kills"] < kills or self.counts["acknowledged"] < writes:
                if len(self.errors) > 20:
                    return
                for key, _ in self.selector.select():
                    self._hear(key.data)
                if self.counts["kills"] < min(kills, self.counts["acknowledged"] // WRITES_PER_KILL):
                    time.sleep(self.random.uniform(0, 0.02))
                    self._end(victim := self.random.choice(writers))
                    self.counts.update(["kills", f"kills of {victim.way}"])
                    self._next(victim)
        finally:
            for writer in writers:
                self._end(writer)

    def _hear(self, writer: Writer) -> None:
        if not (said := os.read(writer.replies, 1 << 16)):
            self.errors.append(f"A {writer.way} writer ended by itself.")
            self._end(writer)
            self._next(writer)
        elif self._take(writer, said):
            if writer.way in ("cli", "consolidate"):
                self._end(writer)
            self._next(writer)

    def _take(self, writer: Writer, said: bytes) -> bool:
        """Whether it completes a reply."""
        *lines, writer.unread = (writer.unread + said).split(b"\n")
        replies = [reply for reply in map(json.loads, lines) if reply.get("id") != "greeting"]
        for reply in replies:
            if "result" in reply and not reply["result"].get("isError"):
                reply = {"ok": True, "data": json.loads(reply["result"]["content"][0]["text"])}
            if not reply.get("ok"):
                self.errors.append(f"{writer.way}: {reply}")
            elif writer.doing:
                writer.doing.id = reply["data"]["id"]
                self.replaceable += [writer.doing.id] * (writer.doing.verb == "memorize")
                self.counts["acknowledged"] += 1
            else:
                self.counts["consolidations"] += 1
        return bool(replies)

    def _end(self, writer: Writer) -> None:
        if writer.pid:
            os.kill(writer.pid, signal.SIGKILL)
            os.waitpid(writer.pid, 0)
            self._take(writer, os.read(writer.replies, 1 << 16))
            self.selector.unregister(writer.replies)
            os.close(writer.replies)
            os.close(writer.requests)
            writer.pid, writer.unread = 0, b""

    def _next(self, writer: Writer) -> None:
        if writer.way == "consolidate":
            self._start(writer, ["consolidate"])
            return
        write = writer.doing = self._draw()
        if writer.way == "cli":
            flags = [f"--supersedes={old}" for old in write.arguments.get("supersedes", ())]
            self._start(writer, [write.verb, write.arguments["text"], *flags])
            return
        messages: list[dict] = []
        if not writer.pid:
            self._start(writer, ["mcp"] if writer.way == "mcp" else None)
            if writer.way == "mcp":
                messages += [{"id": "greeting", "method": "initialize", "params": _GREETING}]
                messages += [{"method": "notifications/initialized"}]
        call = {"name": write.verb, "arguments": write.arguments}
        messages.append({"id": len(self.writes), "method": "tools/call", "params": call})
        os.write(
            writer.requests, "".join(json.dumps({"jsonrpc": "2.0", **m}) + "\n" for m in messages).encode()
        )

    def _draw(self) -> Write:
        words = ("".join(self.random.choices(string.ascii_lowercase, k=9)) for _ in range(5))
        write = Write(self.random.choice(["memorize", "memorize", "note"]), {"text": " ".join(words)})
        if write.verb == "memorize" and self.replaceable and self.random.random() < 0.2:
            write.arguments["supersedes"] = [self.replaceable.pop()]
        self.writes.append(write)
        return write

    def _start(self, writer: Writer, arguments: list[str] | None) -> None:
        (their_in, writer.requests), (writer.replies, their_out) = os.pipe(), os.pipe()
        if not (pid := os.fork()):
            try:
                os.dup2(their_in, 0)
                os.dup2(their_out, 1)
                sys.stdin, sys.argv = open(0, closefd=False), ["mnemo", *(arguments or ())]  # noqa: SIM115
                sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
                command() if arguments else _serve_library()
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        writer.pid = pid
        os.close(their_in)
        os.close(their_out)
        self.selector.register(writer.replies, selectors.EVENT_READ, writer)


def _serve_library() -> None:
    memory = Mnemo()
    for line in sys.stdin:
        call = json.loads(line)["params"]
        try:
            reply = {"ok": True, "data": as_data(getattr(memory, call["name"])(**call["arguments"]))}
        except MnemoError as error:
            reply = {"ok": False, "error": str(error)}
        print(json.dumps(reply), flush=True)


def aftermath(writes: list[Write]) -> dict[str, int]:
    """Nothing is repaired first. `consolidate` gives notes their vectors, as it always does."""
    with Mnemo() as memory:
        memory.consolidate()
        standing = memory.reflect(all=True)
        live = {record.text: record.id for record in [*standing.inbox, *standing.memories]}
        files = [path for path in memory.home.glob("projects/**/*.md") if path.name != "MEMORY.md"]
        copies = Counter(path.read_text().splitlines()[-1] for path in files if "versions" not in path.parts)
        replaced = {old: bool(write.id) for write in writes for old in write.arguments.get("supersedes", ())}
        acknowledged = {write.id: write.arguments["text"] for write in writes if write.id}

        def is_found(id: str, text: str) -> bool:
            found = memory.remember(text, min_score=0, reinforce=False).results
            return id in [result.id for result in found]

        checks = {check.name: check.status for check in memory.doctor().checks}
        return {
            "Interrupted writes that had landed whole": sum(
                copies[write.arguments["text"]] for write in writes if not write.id
            ),
            "Lost": sum(
                not copies[text] or (text not in live and id not in replaced)
                for id, text in acknowledged.items()
            ),
            "Duplicated": sum(count > 1 for count in copies.values()),
            "Unsearchable": sum(not is_found(id, text) for text, id in live.items()),
            "Superseded but still active": sum(replaced.get(id, False) for id in live.values()),
            "Failed checks of files, index and vectors": sum(
                checks[name] != "ok" for name in ("files", "index", "vectors")
            ),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--writes", type=int, default=0, help="Go on until this many are acknowledged.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", action="store_true", help="Load the real model in every writer.")
    options = parser.parse_args()
    for module in _PRELOADED.split():
        import_module(f"mnemo.{module}")
    if not options.model:
        workspace.open_embedder = lambda *_: WordVectors()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(MNEMO_HOME=f"{folder}/home", MNEMO_DAEMON="0")
        Path(folder, "shop").mkdir()
        os.chdir(Path(folder, "shop"))
        storm = Storm(random.Random(options.seed))
        storm.rage(options.kills, options.writes)
        landed, *faults = (aftermath(storm.writes) | {"Errors in replies": len(storm.errors)}).items()
    counts = [(name.capitalize(), count) for name, count in sorted(storm.counts.items())]
    print("| | Count |\n|---|--:|")
    for name, count in [*counts, landed, *faults]:
        print(f"| {name} | {count:,} |")
    print(*storm.errors, sep="\n", file=sys.stderr)
    sys.exit(any(count for _, count in faults))


if __name__ == "__main__":
    main()
