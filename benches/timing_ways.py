"""Each way in, timed in turns with its floor so that both meet the same machine."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np

from benches import corpus
from benches.peers import Peer
from benches.processes import Finished, run_process, usage
from benches.scale import FLOOR
from benches.standins import default_embedder
from benches.timing_verbs import HOOKS, VERBS, Sample, Verb, samples
from benches.vectors import in_new_process, seconds
from mnemo import Mnemo
from mnemo.resident.client import SERVED
from support.processes import MNEMO, McpServer

BULK_RUNS = 2
ALONE_RUNS = 5
OTHER_RUNS = 15
"""Of a verb that does not search, whose time depends little on its input."""
WORKER_SECONDS = 1.0
"""Time for the worker that a stop hook starts, so that it does not slow the next measurement."""


@dataclass(frozen=True)
class Setting:
    """A home and a project to time in."""

    label: str
    home: Path
    project: Path
    size: int
    file: Path
    """A file for the agent to read."""
    scratch: Path
    runs: int
    only: Sequence[str]
    prompts: Sequence[str] = ()
    """A team's real ones, which are the cues. Without them, cues are made from the stored sentences."""

    def env(self, *, resident: bool = False) -> dict[str, str]:
        return {**os.environ, "MNEMO_HOME": str(self.home), "MNEMO_DAEMON": str(int(resident))}

    def samples(self, runs: int) -> list[Sample]:
        spread = self.prompts[:: max(1, len(self.prompts) // (runs + 1))][: runs + 1]
        return samples(spread or corpus.cues(runs + 1, self.size), self.scratch, self.file)

    def wants(self, verb: str) -> bool:
        return not self.only or verb in self.only

    def verbs(self, inputs: list[Sample]) -> Iterator[tuple[Verb, list[Sample]]]:
        for verb in VERBS:
            if self.wants(verb.name):
                yield (
                    verb,
                    inputs[: BULK_RUNS + 1 if verb.bulk else None if verb.searches else OTHER_RUNS + 1],
                )


Pairs = Sequence[tuple[float, float]]
"""The seconds of each call, and of its floor just after it."""


@dataclass(frozen=True)
class Timing:
    verb: str
    way: str
    setting: str
    ms: float
    slow_ms: float
    """The 95th percentile."""
    floor_ms: float
    peak_mb: float

    @classmethod
    def of(cls, verb: str, way: str, setting: str, pairs: Pairs, peak_mb: float) -> "Timing":
        whole, least = 1000 * np.array(pairs).T
        return cls(verb, way, setting, *np.percentile(whole, [50, 95]), np.median(least), peak_mb)

    @property
    def ratio(self) -> float:
        return self.ms / self.floor_ms

    @property
    def slow_ratio(self) -> float:
        return self.slow_ms / self.floor_ms


Timed = Callable[[Sample], float]


def in_turns(work: Timed, floor: Timed, inputs: Sequence[Sample]) -> Pairs:
    """The first input only warms up."""
    return [(work(sample), floor(sample)) for sample in inputs][1:]


def timed(work: Callable[[Sample], object]) -> Timed:
    return lambda sample: seconds(partial(work, sample))


_embedder = cache(default_embedder)
embedding_alone = timed(lambda sample: _embedder().embed_cue(sample.cue))


def library(setting: Setting) -> list[Timing]:
    return in_new_process(_library, setting)


def _library(setting: Setting) -> list[Timing]:
    found = []
    with Mnemo(setting.home, setting.project, env=setting.env()) as memory:
        for verb, inputs in setting.verbs(setting.samples(setting.runs)):
            pairs = in_turns(timed(partial(verb.call, memory)), embedding_alone, inputs)
            found.append(Timing.of(verb.name, "library", setting.label, pairs, usage(os.getpid())[1]))
    return found


def alone(setting: Setting) -> list[Timing]:
    return list(_commands(setting, "alone", FLOOR, setting.samples(ALONE_RUNS)))


@contextmanager
def resident_process(setting: Setting) -> Iterator[int]:
    run = partial(run_process, env=setting.env(resident=True), folder=setting.project)
    try:
        yield json.loads(run([MNEMO, "daemon", "start"]).output)["data"]["pid"]
    finally:
        run([MNEMO, "daemon", "stop"])


def resident(setting: Setting) -> list[Timing]:
    with resident_process(setting) as pid:
        return list(_commands(setting, "resident", "pass", setting.samples(setting.runs), pid))


def _commands(setting: Setting, way: str, floor: str, inputs: list[Sample], pid: int = 0) -> Iterator[Timing]:
    run = partial(run_process, env=setting.env(resident=bool(pid)), folder=setting.project)

    def measure(name: str, start: Callable[[Sample], Finished], inputs: list[Sample]) -> Timing:
        done = []

        def work(sample: Sample) -> float:
            done.append(start(sample))
            return done[-1].seconds

        pairs = in_turns(work, lambda _: run([sys.executable, "-c", floor]).seconds, inputs)
        return Timing.of(name, way, setting.label, pairs, usage(pid)[1] if pid else done[-1].peak_mb)

    def hook(name: str, sample: Sample) -> Finished:
        transcript = sample.scratch / f"{sample.name}-transcript.jsonl"
        said = {"type": "user", "uuid": sample.name, "message": {"role": "user", "content": sample.cue}}
        transcript.write_text(json.dumps(said) + "\n")
        common = {"session_id": sample.name, "cwd": str(setting.project), "transcript_path": str(transcript)}
        done = run([MNEMO, "hook", "claude"], stdin=json.dumps(common | HOOKS[name](sample)))
        time.sleep(WORKER_SECONDS * (name == "stop hook"))
        return done

    for verb, its_inputs in setting.verbs(inputs):
        if not pid or verb.name.split()[0] in SERVED:
            yield measure(verb.name, lambda s, verb=verb: run([MNEMO, *verb.command(s)]), its_inputs)
    # With the resident process, a team's own events are played instead.
    for name in filter(setting.wants, ["stop hook"] if pid and setting.prompts else HOOKS):
        yield measure(name, partial(hook, name), inputs[:6] if name == "stop hook" else inputs)


def mcp(setting: Setting) -> list[Timing]:
    """As by default, through the resident process, whose memory is counted in."""
    found, env = [], setting.env(resident=True)
    with resident_process(setting) as pid, McpServer([MNEMO, "mcp"], env, setting.project) as server:
        tools = {tool["name"] for tool in server.request("tools/list")["tools"]}
        for verb, inputs in setting.verbs(setting.samples(setting.runs)):
            if verb.call_name in tools:
                call = timed(lambda sample, verb=verb: server.call(verb.call_name, **verb.arguments(sample)))
                pairs = in_turns(call, embedding_alone, inputs)
                peak = usage(server.process.pid)[1] + usage(pid)[1]
                found.append(Timing.of(verb.name, "MCP", setting.label, pairs, peak))
        if setting.wants("list tools"):
            found.append(_mcp_start(setting, usage(server.process.pid)[1]))
    return found


def _mcp_start(setting: Setting, relay_mb: float) -> Timing:
    """From starting `mnemo mcp` to its list of tools, against a bare interpreter."""
    env = setting.env(resident=True)

    def start(_sample: Sample) -> float:
        began = time.perf_counter()
        with McpServer([MNEMO, "mcp"], env, setting.project) as server:
            server.request("tools/list")
            return time.perf_counter() - began

    def bare(_sample: Sample) -> float:
        return run_process([sys.executable, "-c", "pass"], env, setting.project).seconds

    return Timing.of(
        "list tools", "MCP", setting.label, in_turns(start, bare, setting.samples(setting.runs)), relay_mb
    )


def http(setting: Setting) -> list[Timing]:
    from mnemo.web.api import PREFIX, ROUTES

    methods, found = {route.name: route.method for route in ROUTES}, []
    command = [MNEMO, "serve", "--port", "0", "--rate", "1000000"]
    with subprocess.Popen(command, env=setting.env(), cwd=setting.project, stdout=subprocess.PIPE) as server:
        try:
            link = urlsplit(server.stdout.readline().split()[-1].decode())
            connection = HTTPConnection(link.netloc)
            token = link.fragment.removeprefix("token=")
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

            def call(verb: Verb, sample: Sample) -> None:
                path, arguments = f"{PREFIX}/{verb.call_name}", verb.arguments(sample)
                if methods[verb.call_name] == "GET":
                    connection.request("GET", f"{path}?{urlencode(arguments, doseq=True)}", headers=headers)
                else:
                    connection.request("POST", path, json.dumps(arguments).encode(), headers)
                if not (reply := json.load(connection.getresponse()))["ok"]:
                    raise RuntimeError(f"{verb.name} failed: {reply}")

            for verb, inputs in setting.verbs(setting.samples(setting.runs)):
                if verb.call_name in methods:
                    pairs = in_turns(timed(partial(call, verb)), embedding_alone, inputs)
                    found.append(Timing.of(verb.name, "HTTP", setting.label, pairs, usage(server.pid)[1]))
        finally:
            server.terminate()
    return found


def peer_timings(peer: Peer, setting: Setting, *, writes: bool) -> list[Timing]:
    """A peer's search as a whole process and over warm MCP, and its write if it keeps memories."""
    done = [peer.search_process(sample.cue) for sample in setting.samples(2)]
    floor = run_process([sys.executable, "-c", FLOOR], setting.env(), setting.project)
    pairs = [(min(run.seconds for run in done), floor.seconds)]
    found = [Timing.of("remember", f"{peer.name} command", setting.label, pairs, done[-1].peak_mb)]
    with peer.mcp() as server:
        calls = {"remember": lambda sample: peer.search(server, sample.cue)}
        if writes:
            calls["memorize"] = lambda sample: peer.write(server, sample.text)
        for name, call in calls.items():
            pairs = in_turns(timed(call), embedding_alone, setting.samples(setting.runs))
            found.append(
                Timing.of(name, f"{peer.name} MCP", setting.label, pairs, usage(server.process.pid)[1])
            )
    return found


WAYS = {"library": library, "resident": resident, "alone": alone, "mcp": mcp, "http": http}
