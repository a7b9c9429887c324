"""Whole commands on large stores, as ratios to what embedding and importing cost in the same run."""

import argparse
import functools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from benches import corpus
from benches.processes import run_process
from benches.standins import StandIns, default_embedder
from benches.vectors import CPU_TIME, in_new_process, median_ms, resident_mb, seconds
from mnemo import Mnemo
from mnemo.embedding.protocol import Vectors
from mnemo.workspace import Workspace
from support.processes import MNEMO

CUES = 200
PROCESSES = 7
IMPORTED = 4000
QUANTIZED_FROM = 500_000
FLOOR = "import typer, numpy, onnxruntime, tokenizers"
_IMPORT_BATCH = 100_000


@dataclass(frozen=True)
class Store:
    kind: str
    """`memories` or `turns`."""
    size: int
    folder: Path

    def __str__(self) -> str:
        return f"{self.size:,} {self.kind}" + ", 2-bit" * (self.size >= QUANTIZED_FROM)

    def open(self) -> Mnemo:
        return Mnemo(home=self.folder / "home", project=self.folder / "project")

    def prepare(self) -> list[Path]:
        """An empty home and project, and the files to import."""
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "home").mkdir(mode=0o700, parents=True)
        subprocess.run(["git", "init", "-q", self.folder / "project"], check=True)
        quantized = json.dumps(self.size >= QUANTIZED_FROM)
        settings = f"[consolidation]\nauto = false\n[quantization]\nenabled = {quantized}\n"
        (self.folder / "home" / "mnemo.toml").write_text(settings)
        lines = [json.dumps(line) for line in getattr(corpus, self.kind)(self.size)]
        paths = []
        for start in range(0, self.size, _IMPORT_BATCH):
            paths.append(self.folder / f"{start}.jsonl")
            paths[-1].write_text("\n".join(lines[start : start + _IMPORT_BATCH]))
        return paths


@contextmanager
def standing_in(cache: Path, size: int) -> Iterator[None]:
    """Answer for the model with stand-in vectors, so that a large store is built in minutes."""
    load = functools.cache(lambda: (StandIns(cache, size), {t: n for n, t in enumerate(corpus.texts(size))}))

    def embed(_workspace: Workspace, texts: Sequence[str], _progress: object = None, **_: object) -> Vectors:
        source, numbers = load()
        # A memory is embedded behind a few words that name its type.
        known = [numbers.get(text, numbers.get(text.partition(": ")[2])) for text in texts]
        vectors = source[[number or 0 for number in known]]
        if others := [row for row, number in enumerate(known) if number is None]:
            vectors[others] = default_embedder().embed([texts[row] for row in others])
        return vectors

    # A background command would use the real model, and pairs of sentences would all seem to correct each other.
    uncompared = patch("mnemo.recall.comparing.compared", return_value=())
    with (
        patch.object(Workspace, "embed", embed),
        patch("mnemo.background.start"),
        uncompared if size > len(corpus.sentences()) else nullcontext(),
    ):
        yield


def build(store: Store) -> list[float]:
    """The seconds that `import` and the first `consolidate` took, without the model. Kept between runs."""
    record = store.folder / "built.json"
    if not record.exists():
        paths = store.prepare()
        with standing_in(store.folder.parent, store.size), store.open() as memory:
            importing = seconds(lambda: [memory.import_(path, format=store.kind) for path in paths])
            record.write_text(json.dumps([importing, seconds(memory.consolidate)]))
        for path in paths:
            path.unlink()
    # A kept store's index may be of an older version, and must not be rebuilt with the real model.
    with standing_in(store.folder.parent, store.size), store.open() as memory:
        memory.consolidate(index_only=True)
    return json.loads(record.read_text())


def warm(store: Store) -> dict[str, float]:
    embedder, cues = default_embedder(), corpus.cues(2 * CUES, store.size)
    with store.open() as memory:
        for cue in cues[CUES:]:
            memory.remember(cue)
        # In turns, so that both see the same machine. Each cue is new to `remember`.
        alone, whole = [], []
        for start in range(0, CUES, 20):
            whole.append(median_ms(memory.remember, cues[start : start + 20]))
            alone.append(median_ms(embedder.embed_cue, cues[start : start + 20]))
        figures = {"remember": statistics.median(whole), "embed": statistics.median(alone)}
        for verb in (memory.memorize, memory.note):
            figures[verb.__name__] = median_ms(verb, (f"{cue}, at {time.time_ns()}" for cue in cues[:15]))
        figures["peak"] = resident_mb("VmHWM")
        memory.consolidate()
        figures["idle"] = 1000 * seconds(memory.consolidate)
    return figures


def cold(store: Store) -> tuple[float, float]:
    """The median seconds of a whole `mnemo remember` and of the import floor."""
    env = {**os.environ, "MNEMO_HOME": str(store.folder / "home"), "MNEMO_DAEMON": "0"}
    field = "cpu_seconds" if CPU_TIME else "seconds"
    runs = [
        [
            getattr(run_process(command, env, store.folder / "project"), field)
            for command in ([MNEMO, "remember", cue], [sys.executable, "-c", FLOOR])
        ]
        for cue in corpus.cues(PROCESSES, store.size)
    ]
    whole, floor = map(statistics.median, zip(*runs, strict=True))
    return whole, floor


def bulk_import(store: Store) -> tuple[float, float]:
    """The seconds of `import` with the real model, and of embedding the same texts alone."""
    (path,) = store.prepare()
    embedder, texts = default_embedder(), corpus.texts(store.size)
    embedder.embed(texts[:64])
    alone = seconds(lambda: embedder.embed(texts))
    with store.open() as memory, patch("mnemo.background.start"):
        return seconds(lambda: memory.import_(path, format=store.kind)), alone


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for cells in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(map(str, cells))} |")
    print(flush=True)


def report(stores: Sequence[Store]) -> None:
    reads, writes = [], []
    for store in stores:
        importing, consolidating = in_new_process(build, store)
        ms, (whole, floor) = in_new_process(warm, store), cold(store)
        disk = sum(path.stat().st_size for path in (store.folder / "home").rglob("*"))
        remember = [f"{ms['remember']:.2f}", f"{ms['embed']:.2f}", f"{ms['remember'] / ms['embed']:.1f}"]
        process = [f"{1000 * whole:.0f}", f"{1000 * floor:.0f}", f"{whole / floor:.1f}"]
        reads.append([store, *remember, *process, f"{ms['peak']:.0f}"])
        small = [f"{ms[name]:.1f}" for name in ("memorize", "note", "idle")]
        writes.append([store, *small, f"{importing:.1f}", f"{consolidating:.1f}", f"{disk / 1e6:.0f}"])
    warm_headings = ["`Mnemo.remember`, ms", "Cue alone, ms", "Ratio"]
    table(["Store", *warm_headings, "Whole process, ms", "Import floor, ms", "Ratio", "Peak MB"], reads)
    small_headings = ["`memorize`, ms", "`note`, ms", "Idle `consolidate`, ms"]
    table(
        ["Store", *small_headings, "`import` less the model, s", "First `consolidate`, s", "Disk MB"], writes
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, nargs="*", default=[10_000], help="sizes of store")
    parser.add_argument("--turns", type=int, nargs="*", default=[10_000], help="sizes of store")
    parser.add_argument("--imported", type=int, default=IMPORTED, help="texts to import with the real model")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the built stores between runs")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.keep) as scratch:
        root, kinds = (options.keep or Path(scratch)).resolve(), ("memories", "turns")
        report(
            [Store(kind, size, root / f"{kind}-{size}") for kind in kinds for size in getattr(options, kind)]
        )
        if options.imported:
            rows = []
            for store in (Store(kind, options.imported, Path(scratch) / kind) for kind in kinds):
                whole, alone = in_new_process(bulk_import, store)
                rows.append([store, f"{whole:.2f}", f"{alone:.2f}", f"{whole / alone:.2f}"])
            table(["Imported", "`import`, s", "Embedding alone, s", "Ratio"], rows)


if __name__ == "__main__":
    main()
