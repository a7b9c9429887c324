"""How long `learn` and code search take, beside the peers.

python -m benches.code_speed REPOSITORY [--peers FOLDER] [--against semble|mempalace] [--no-vectors]

FOLDER is where `python -m benches.peers` installed them. Every figure but the warm ones is a whole process.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benches.peers import CODE_PEERS
from benches.processes import Finished, run_process
from mnemo import Mnemo

CUES = (
    "parse the configuration",
    "how are errors reported",
    "read_file",
    "cache invalidation",
    "split a string",
)


def show(step: str, run: Finished) -> None:
    print(f"| {step} | {run.seconds:.2f} s | {run.cpu_seconds:.2f} s | {run.peak_mb:.0f} MB |", flush=True)


def warm_search(memory: Mnemo) -> tuple[float, float]:
    """The median wall and CPU seconds of one search."""
    times = []
    for cue in CUES * 8:
        wall, cpu = time.perf_counter(), time.process_time()
        memory.remember(cue, kinds=["code"])
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    walls, cpus = zip(*times[len(CUES) :], strict=True)
    return median(walls), median(cpus)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--against", action="append", default=[], choices=[peer.name for peer in CODE_PEERS])
    parser.add_argument("--no-vectors", action="store_true", help="leave out the full learn")
    arguments = parser.parse_args()
    print("| Step | Wall | CPU | Peak of one process |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:

        def mnemo(home: str, *words: str) -> Finished:
            env = {**os.environ, "MNEMO_HOME": f"{scratch}/{home}", "MNEMO_DAEMON": "0"}
            return run_process([Path(sys.executable).with_name("mnemo"), *words], env, arguments.repository)

        first = mnemo("keywords", "learn", "--no-vectors", "--capacity", "0")
        data = json.loads(first.output)["data"]
        show(f"Searchable by keyword ({data['files']:,} files, {data['chunks']:,} chunks)", first)
        home, flags = ("keywords", ["--no-vectors"]) if arguments.no_vectors else ("full", [])
        if not arguments.no_vectors:
            show("Full `learn`", mnemo(home, "learn"))
        show("`learn` with nothing changed", mnemo(home, "learn", *flags))
        show("One search", mnemo(home, "remember", CUES[0], "--in", "code"))
        with Mnemo(home=Path(scratch, home), project=arguments.repository) as memory:
            wall, cpu = warm_search(memory)
        print(f"| Warm search | {1000 * wall:.1f} ms | {1000 * cpu:.1f} ms | |")
        for peer in CODE_PEERS:
            if peer.name in arguments.against:
                running = peer(arguments.peers, Path(scratch, peer.name))
                show(f"{peer.name}: index", running.index(arguments.repository))
                show(f"{peer.name}: one search", running.search_process(CUES[0]))


if __name__ == "__main__":
    main()
