"""Vectors for any number of corpus texts at the cost of embedding each sentence once."""

import hashlib
import os
from itertools import islice
from pathlib import Path

import numpy as np

from benches import corpus
from mnemo.config.keys import Embedding
from mnemo.embedding import open_embedder
from mnemo.embedding.protocol import Embedder, Vectors

_NOISE = 0.3


def default_embedder() -> Embedder:
    embedder = open_embedder(Embedding(), os.environ)
    assert embedder
    return embedder


class StandIns:
    """A sentence has its real vector. A pair of sentences has the sum of theirs, plus noise."""

    def __init__(self, folder: Path, count: int) -> None:
        sentences = corpus.sentences()[:count]
        embedder = default_embedder()
        digest = hashlib.sha256("\n".join([embedder.model, *sentences]).encode()).hexdigest()
        path = folder / f"sentences-{digest[:12]}.npy"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            np.save(path, embedder.embed(sentences))
        self._real = np.load(path)
        parts = islice(corpus.parts(), count)
        self._parts = np.fromiter(((part[0], part[-1]) for part in parts), np.dtype((np.int32, 2)))

    def __getitem__(self, numbers: "range | list[int]") -> Vectors:
        """The vectors of these of `corpus.texts`."""
        first, second = self._parts[numbers].T
        vectors = self._real[first] + self._real[second]
        noise = np.random.default_rng(numbers[0]).standard_normal(vectors.shape, np.float32)
        vectors += noise * (first != second)[:, None] * np.float32(_NOISE / vectors.shape[1] ** 0.5)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
