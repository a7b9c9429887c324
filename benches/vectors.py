"""Microbenchmarks of one vector layer at each width: build, save, load, search, recall, memory and disk."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benches import corpus
from benches.standins import StandIns, default_embedder
from mnemo.config.keys import Quantization
from mnemo.embedding.protocol import Vectors
from mnemo.storage.sqlite.database import Database
from mnemo.storage.vectors import snapshot
from mnemo.storage.vectors.layer import WARM_AFTER, VectorLayer, schema
from mnemo.storage.vectors.table import VectorTable

CUES = 200
K = 10
CPU_TIME = os.environ.get("BENCH_CLOCK") == "cpu"
"""For a busy machine. Pin the run to one core, so that threads that spin are not counted."""
_BATCH = 20_000
_NAME = "bench"


def open_layer(path: Path, bits: int) -> tuple[VectorLayer, VectorTable]:
    db = Database(path, schema(_NAME), 1)
    layer = VectorLayer(db, _NAME)
    layer.quantization = Quantization(True, bits) if bits else Quantization()
    return layer, VectorTable(db, _NAME)


def seconds(work: Callable[[], object]) -> float:
    clock = time.process_time if CPU_TIME else time.perf_counter
    start = clock()
    work()
    return clock() - start


def median_ms(work: Callable[..., object], inputs: Iterable[object]) -> float:
    return 1000 * statistics.median(seconds(lambda: work(item)) for item in inputs)  # noqa: B023


def resident_mb(field: str = "VmRSS") -> float:
    """Linux only. `VmHWM` is the peak."""
    lines = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(lines[field].split()[0]) * 1024 / 1e6


def in_new_process(work: Callable[..., object], *arguments: object) -> object:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def search(path: Path, bits: int, cues: Vectors, exact: np.ndarray) -> list[str]:
    import hnswlib  # noqa: F401
    import turbovec  # noqa: F401

    layer, _ = open_layer(path, bits)
    tenth = np.arange(0, layer.count(), 10)
    before = resident_mb()
    first = median_ms(lambda cue: layer.nearest(cue, K), cues[:1])
    for cue in cues[:WARM_AFTER]:
        layer.nearest(cue, K)
    found = [layer.nearest(cue, K)[0] for cue in cues]
    memory = resident_mb() - before
    recall = np.mean([np.isin(best, keys).mean() for best, keys in zip(exact, found, strict=True)])
    warm = median_ms(lambda cue: layer.nearest(cue, K), cues)
    filtered = median_ms(lambda cue: layer.nearest(cue, K, tenth), cues)
    return [f"{first:.1f}", f"{warm:.2f}", f"{filtered:.2f}", f"{recall:.3f}", f"{memory:.1f}"]


def build(path: Path, bits: int) -> list[str]:
    layer, table = open_layer(path, bits)
    with patch("mnemo.storage.vectors.layer.GRAPH_FROM", 0):
        folding = seconds(layer.compact)
    state = table.state()
    disk = sum(file.stat().st_size for file in path.parent.glob(f"*.{state.snapshot}.*"))
    load, kind = (snapshot.load_codes, "codes") if bits else (snapshot.load_graph, "hnsw")
    loaded = []
    loading = seconds(lambda: loaded.append(load(table, state)))
    saving = seconds(lambda: table.write_file("copy", kind, loaded[0].save))
    return [f"{folding:.2f}", f"{1000 * saving:.0f}", f"{1000 * loading:.0f}", f"{disk / 1e6:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--bits", type=int, nargs="+", default=[0, 4, 3, 2, 1], help="0 is the HNSW graph")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the embedded sentences between runs")
    options = parser.parse_args()
    size = options.size
    with tempfile.TemporaryDirectory() as folder:
        source = StandIns(options.keep or Path(folder), size)
        batches = [range(start, min(start + _BATCH, size)) for start in range(0, size, _BATCH)]
        vectors = np.concatenate([source[batch] for batch in batches])
        cues = default_embedder().embed(corpus.cues(CUES, size))
        exact = np.array([np.argpartition(scores, -K)[-K:] for scores in cues @ vectors.T])
        scan = median_ms(lambda cue: np.argpartition(vectors @ cue, -K), cues[:20])

        path = Path(folder) / "layer.db"
        layer, table = open_layer(path, 0)
        putting = sum(seconds(lambda: layer.put(batch, vectors[batch])) for batch in batches)  # noqa: B023
        table.db.close()
        print(f"{size:,} vectors of {vectors.shape[1]} dimensions, {len(corpus.sentences()[:size]):,} real.")
        print(f"Their rows take {path.stat().st_size / 1e6:.0f} MB and {putting:.2f} s to write.\n")
        print(
            "| Index | Build, s | Save, ms | Load, ms | Snapshot, MB | First search, ms | Search, ms "
            f"| Within a tenth, ms | Recall@{K} | Memory, MB |\n" + "|---" * 10 + "|"
        )
        print(f"| Exact float32, numpy | | | | | | {scan:.2f} | | 1 | {vectors.nbytes / 1e6:.1f} |")
        for bits in options.bits:
            cells = [*build(path, bits), *in_new_process(search, path, bits, cues, exact)]
            print(f"| {f'{bits}-bit' if bits else 'HNSW'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
