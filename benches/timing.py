"""Every verb through every way in, on real teams' stores and prompts, with the slowest against its floor first.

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
from benches.timing_teams import Team, hooks
from benches.timing_verbs import HOOKS, VERBS
from benches.timing_ways import WAYS, Setting, Timing, peer_timings
from benches.vectors import in_new_process
from support.processes import MNEMO

BESIDE_CODE = 1000
"""Memories in the store that each repository is learned into, and in each peer's."""
KEPT_FROM = 10_000
"""Smaller stores are built anew, since what a run writes would be a good part of them."""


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


def report(timings: Sequence[Timing]) -> None:
    bulk = {verb.name for verb in VERBS if verb.bulk}
    for heading, is_bulk in (("Verb", False), ("Bulk verb", True)):
        rows = [
            [
                it.verb,
                it.way,
                it.setting,
                *(f"{figure:.1f}" for figure in (it.ms, it.floor_ms, it.ratio, it.slow_ratio)),
                round(it.peak_mb),
            ]
            for it in sorted(timings, key=lambda it: -it.ratio)
            if (it.verb in bulk) == is_bulk
        ]
        table([heading, "Way", "Store", "ms", "Floor, ms", "Ratio", "95th percentile", "Peak MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--team", nargs=2, type=Path, action="append", default=[], metavar=("LABELS", "CLONE")
    )
    parser.add_argument(
        "--copies", type=int, default=1, help="how many times a team's conversations are stored"
    )
    parser.add_argument(
        "--back-filling", action="store_true", help="time while one more copy is being embedded"
    )
    parser.add_argument("--sizes", type=int, nargs="*", default=[], help="numbers of one-sentence memories")
    parser.add_argument("--repositories", type=Path, nargs="*", default=[], help="checkouts to learn")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--verbs", nargs="+", choices=[*(verb.name for verb in VERBS), *HOOKS], default=[])
    parser.add_argument("--runs", type=int, default=100, help="of each search, and of the prompt hook")
    parser.add_argument("--peers", type=Path, help="the folder that `python -m benches.peers` filled")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the built stores between runs")
    options = parser.parse_args()
    if not (options.team or options.sizes or options.repositories):
        parser.error("give a --team, or else --sizes or --repositories")
    compileall.compile_dir(Path(mnemo.__file__).parent, quiet=1)
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    timings = []
    with tempfile.TemporaryDirectory(dir=options.keep) as scratch:
        cache = (options.keep or Path(scratch)).resolve()
        for labels, clone in options.team:
            team = Team(labels, clone, cache, options.copies)
            setting = team.setting(
                Path(scratch).resolve(), options.runs, options.verbs, back_filling=options.back_filling
            )
            if "resident" in options.ways and any(map(setting.wants, HOOKS)):
                timings += hooks(team, setting)
            for way in options.ways:
                timings += WAYS[way](setting)
        for setting in settings(options, cache, Path(scratch).resolve()):
            for way in options.ways:
                timings += WAYS[way](setting)
            if options.peers:
                timings += peers(options.peers, setting, cache, code=cache not in setting.project.parents)
    report(timings)


if __name__ == "__main__":
    main()
