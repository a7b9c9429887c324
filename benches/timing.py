"""Every verb through every way in, beside the peers, with the slowest against its floor first.

The floor is `python -c pass` for a command or hook that the resident process serves, importing typer,
numpy, onnxruntime and tokenizers for one that runs alone, and embedding one cue for a warm call.
"""

import argparse
import compileall
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import mnemo
from benches import corpus
from benches.peers import MEMORY_PEERS, Semble
from benches.processes import run_process
from benches.scale import Store, build, table
from benches.timing_verbs import HOOKS, VERBS
from benches.timing_ways import WAYS, Setting, Timing, peer_timings
from benches.vectors import in_new_process
from support.processes import MNEMO

BESIDE_CODE = 1000
"""Memories in the store that each repository is learned into, and in each peer's."""
KEPT_FROM = 10_000
"""Smaller stores are built anew, since what a run writes would be a good part of them."""
LIMITS = {
    "resident": {"remember": 3, "memorize": 4, "note": 4, **dict.fromkeys(HOOKS, 3)},
    "alone": {"remember": 2.2, **dict.fromkeys(HOOKS, 3)},
}
LARGE_LIMIT = 3.5
"""For `remember` alone, in a store of over 1,000 memories."""


def settings(options: argparse.Namespace, cache: Path, scratch: Path) -> Iterator[Setting]:
    common = {"scratch": scratch, "runs": options.runs, "only": options.verbs}
    for size in options.sizes:
        store = Store("memories", size, cache / f"memories-{size}")
        if size < KEPT_FROM:
            shutil.rmtree(store.folder, ignore_errors=True)
        in_new_process(build, store)
        file = store.folder / "project" / "main.py"
        file.write_text("def main():\n    pass\n")
        yield Setting(f"{size:,}", store.folder / "home", file.parent, size, file, **common)
    for number, repository in enumerate(path.resolve() for path in options.repositories):
        files = subprocess.check_output(["git", "ls-files", "-z"], cwd=repository, text=True).split("\0")[:-1]
        label, file = f"{BESIDE_CODE:,} + {repository.name}", repository / files[len(files) // 2]
        setting = Setting(label, scratch / f"home-{number}", repository, BESIDE_CODE, file, **common)
        lines = scratch / "memories.jsonl"
        lines.write_text("\n".join(map(json.dumps, corpus.memories(BESIDE_CODE))))
        for command in (["import", lines], ["learn"], ["consolidate"]):
            run_process([MNEMO, *command], setting.env(), repository)
        yield setting


def peers(installed: Path, setting: Setting, cache: Path, *, code: bool) -> Iterator[Timing]:
    if code:
        semble = Semble(installed, setting.home.with_suffix(".semble"))
        semble.index(setting.project)
        yield from peer_timings(semble, setting, writes=False)
    for kind in MEMORY_PEERS if setting.size == BESIDE_CODE and not code else ():
        peer = kind(installed, cache / kind.name)
        if not (peer.home / "filled").exists():
            peer.store(corpus.texts(BESIDE_CODE))
            (peer.home / "filled").touch()
        yield from peer_timings(peer, setting, writes=True)


def targets(timings: Sequence[Timing], sizes: dict[str, int]) -> Iterator[list[str]]:
    for it in timings:
        if limit := LIMITS.get(it.way, {}).get(it.verb):
            if (it.way, it.verb) == ("alone", "remember") and sizes[it.setting] > BESIDE_CODE:
                limit = LARGE_LIMIT
            yield _target(f"`{it.verb}`, {it.way}, to its floor", it, it.ratio, limit, "at most")
    searches = [it for it in timings if it.verb == "remember"]
    for ours, theirs, limit in (("resident", "command", 20), ("MCP", "MCP", 5)):
        rivals = [f"{peer.name} {theirs}" for peer in MEMORY_PEERS]
        rivals += [f"{Semble.name} command"] * (theirs == "command")
        for it in searches:
            beside = [peer for peer in searches if peer.way in rivals and peer.setting == it.setting]
            if it.way == ours and beside:
                best = min(beside, key=lambda peer: peer.ms)
                yield _target(f"{best.way} to `remember`, {ours}", it, best.ms / it.ms, limit, "at least")


def _target(measure: str, timing: Timing, ratio: float, limit: float, bound: str) -> list[str]:
    met = ratio <= limit if bound == "at most" else ratio >= limit
    return [measure, timing.setting, f"{ratio:.1f}", f"{bound} {limit}", "met" if met else "missed"]


def report(timings: Sequence[Timing], sizes: dict[str, int]) -> None:
    bulk = {verb.name for verb in VERBS if verb.bulk}
    for heading, is_bulk in (("Verb", False), ("Bulk verb", True)):
        rows = [
            [
                it.verb,
                it.way,
                it.setting,
                f"{it.ms:.1f}",
                f"{it.floor_ms:.1f}",
                f"{it.ratio:.1f}",
                round(it.peak_mb),
            ]
            for it in sorted(timings, key=lambda it: -it.ratio)
            if (it.verb in bulk) == is_bulk
        ]
        table([heading, "Way", "Memories", "ms", "Floor, ms", "Ratio", "Peak MB"], rows)
    table(["Measure", "Memories", "Ratio", "Target", ""], list(targets(timings, sizes)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[BESIDE_CODE], help="numbers of memories")
    parser.add_argument("--repositories", type=Path, nargs="*", default=[], help="checkouts to learn")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--verbs", nargs="+", choices=[*(verb.name for verb in VERBS), *HOOKS], default=[])
    parser.add_argument("--runs", type=int, default=15, help="of each verb; a third as many run alone")
    parser.add_argument("--peers", type=Path, help="the folder that `python -m benches.peers` filled")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the built stores between runs")
    options = parser.parse_args()
    compileall.compile_dir(Path(mnemo.__file__).parent, quiet=1)
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    timings, sizes = [], {}
    with tempfile.TemporaryDirectory(dir=options.keep) as scratch:
        cache = (options.keep or Path(scratch)).resolve()
        for setting in settings(options, cache, Path(scratch).resolve()):
            sizes[setting.label] = setting.size
            for way in options.ways:
                timings += WAYS[way](setting)
            if options.peers:
                timings += peers(options.peers, setting, cache, code=cache not in setting.project.parents)
    report(timings, sizes)


if __name__ == "__main__":
    main()
