"""What the recall benches share: scratch projects, the two plain rankings, intervals and ablations."""

import json
import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from mnemo import Mnemo
from mnemo.config.keys import Embedding
from mnemo.embedding import open_embedder
from mnemo.text.terms import terms

Ranking = Callable[[str], list[int]]
"""The positions of the stored texts, best first."""


@contextmanager
def workplace(keep: Path | None) -> Iterator[Path]:
    """A folder for homes and projects. Stores in one that is kept are reused by the next run."""
    with TemporaryDirectory() as scratch:
        yield keep or Path(scratch)


@contextmanager
def project(place: Path, name: str, fill: Callable[[Mnemo, Path], None]) -> Iterator[Mnemo]:
    folder = place / name / "project"
    folder.mkdir(parents=True, exist_ok=True)
    with Mnemo(home=place / name / "home", project=folder) as memory:
        if not (filled := place / name / "filled").exists():
            fill(memory, folder)
            filled.touch()
        yield memory


def load(memory: Mnemo, lines: Iterable[dict[str, str]], format: str = "memories") -> None:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "lines.jsonl")
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        memory.import_(path, format=format)


def plain_bm25(texts: Sequence[str]) -> Ranking:
    """Okapi BM25 over mnemo's own terms, with k1 1.2 and b 0.75."""
    counts = [Counter(terms(text)) for text in texts]
    lengths = np.array([found.total() for found in counts])
    damping = 1.2 * (0.25 + 0.75 * lengths / lengths.mean())

    def rank(cue: str) -> list[int]:
        scores = np.zeros(len(texts))
        for term in set(terms(cue)):
            found = np.array([held[term] for held in counts])
            frequency = np.count_nonzero(found)
            scores += (
                math.log(1 + (len(texts) - frequency + 0.5) / (frequency + 0.5)) * found / (found + damping)
            )
        return np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)].tolist()

    return rank


def plain_cosine(texts: Sequence[str]) -> Ranking:
    embedder = open_embedder(Embedding(), os.environ)
    assert embedder
    vectors = embedder.embed(texts)
    return lambda cue: np.argsort(-(vectors @ embedder.embed_cue(cue))).tolist()


@contextmanager
def without(names: dict[str, object]) -> Iterator[None]:
    """Rank with some weights replaced, each named with its module."""
    with ExitStack() as patches:
        for name, value in names.items():
            patches.enter_context(patch(f"mnemo.recall.{name}", value))
        yield


def mean(values: Sequence[float], digits: int = 3) -> str:
    return f"{np.mean(values):.{digits}f}" if len(values) else ""


def with_interval(values: Sequence[float]) -> str:
    """The mean, and its 95% bootstrap interval over questions."""
    draws = np.random.default_rng(0).choice(np.array(values, float), (2000, len(values))).mean(axis=1)
    low, high = np.percentile(draws, [2.5, 97.5])
    return f"{mean(values)} ({low:.2f} to {high:.2f})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
