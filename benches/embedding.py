"""Embedding: throughput and agreement against torch fp32, one cue, and a cold start.

    python -m benches.embedding FOLDER [--texts N] [--gpu cuda|mps]

FOLDER is any tree of source and prose. Needs the `torch` extra, for the baseline.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mnemo.config.keys import Embedding
from mnemo.embedding import open_embedder
from mnemo.embedding.local import DEFAULT_MODEL, DEFAULT_REVISION

LENGTHS = {"cues": (30, 90), "memories": (80, 300), "chunks": (400, 900)}
FLOOR = "import typer, numpy, onnxruntime, tokenizers"
COLD = """import typer, os
from mnemo.config import keys; from mnemo.embedding import open_embedder
open_embedder(keys.Embedding(), os.environ).embed_cue("how do we test storage")"""


def sample(folder: Path, count: int) -> dict[str, list[str]]:
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".md", ".py", ".rst", ".txt"))
    corpus = " ".join(word for path in files[:2000] for word in path.read_text(errors="replace").split())
    chance = random.Random(0)
    return {
        kind: [
            corpus[start : start + chance.randint(*lengths)]
            for start in chance.sample(range(len(corpus) - 900), count)
        ]
        for kind, lengths in LENGTHS.items()
    }


def baseline() -> Callable[[list[str]], Any]:
    """What sentence-transformers does: fp32, sorted by length, in batches of 32."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_MODEL, revision=DEFAULT_REVISION)
    model = AutoModel.from_pretrained(DEFAULT_MODEL, revision=DEFAULT_REVISION, dtype=torch.float32)

    @torch.inference_mode()
    def embed(texts: list[str]) -> Any:
        order = np.argsort([len(text) for text in texts])
        rows = []
        for start in range(0, len(texts), 32):
            batch = [texts[index] for index in order[start : start + 32]]
            inputs = tokenizer(batch, padding=True, truncation=True, max_length=256, return_tensors="pt")
            rows.append((model(**inputs)[0] * inputs["attention_mask"][..., None]).sum(1))
        return torch.nn.functional.normalize(torch.cat(rows)).numpy()[np.argsort(order)]

    return embed


def timed(work: Callable[[Any], Any], argument: Any) -> tuple[Any, float, float]:
    """The result, then wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    return work(argument), time.perf_counter() - wall, time.process_time() - cpu


def compare(samples: dict[str, list[str]], ours: Callable[[Any], Any], theirs: Callable[[Any], Any]) -> None:
    print("|---|---|---|---|---|---|")
    for kind, texts in samples.items():
        theirs(texts[:32])
        ours(texts[:32])
        (expected, their_wall, their_cpu), (found, wall, cpu) = timed(theirs, texts), timed(ours, texts)
        cosines = (expected * found).sum(1)
        print(
            f"| {kind} | {len(texts) / wall:,.0f} | {len(texts) / their_wall:,.0f} | {their_wall / wall:.1f} "
            f"| {their_cpu / cpu:.1f} | {cosines.mean():.4f}, {cosines.min():.4f} |"
        )


def cold_start() -> None:
    """Run before torch is imported: a child's peak memory starts from its parent's."""
    runs: dict[str, list[tuple[float, float]]] = {FLOOR: [], COLD: []}
    for code in [FLOOR, COLD] * 7:
        child = subprocess.Popen(
            [sys.executable, "-c", code], env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit("The timed process failed.")
        runs[code].append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    floor, cold = (np.median(runs[code], 0) for code in (FLOOR, COLD))
    print("| Whole process | CPU ms | Times the floor | Peak MB |\n|---|---|---|---|")
    for name, (seconds, megabytes) in ("Import floor", floor), ("Load the model, embed one cue", cold):
        print(f"| {name} | {seconds * 1000:.0f} | {seconds / floor[0]:.2f} | {megabytes:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--texts", type=int, default=256, help="of each length")
    parser.add_argument("--gpu", choices=["cuda", "mps"], help="compare this device with the CPU instead")
    options = parser.parse_args()
    cpu = open_embedder(Embedding(device="cpu"), os.environ)
    assert cpu
    columns = "Times as fast | By CPU time | Cosine: mean, lowest |"
    if options.gpu:
        samples = sample(options.folder, options.texts)
        gpu = open_embedder(Embedding(device=options.gpu), os.environ)
        assert gpu
        print(f"Starting torch and the GPU: {timed(gpu.embed, samples['cues'][:32])[1]:.1f} s\n")
        print(f"| Texts | {options.gpu} fp16, a second | CPU int8, a second | {columns}")
        compare(samples, gpu.embed, cpu.embed)
        return
    cold_start()
    samples = sample(options.folder, options.texts)
    one = statistics.median(timed(cpu.embed_cue, cue)[1] for cue in samples["cues"])
    print(f"\nOne cue, warm, median: {one * 1000:.2f} ms\n")
    print(f"| Texts | mnemo, a second | torch fp32, a second | {columns}")
    compare(samples, cpu.embed, baseline())


if __name__ == "__main__":
    main()
