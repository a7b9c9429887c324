"""A stand-in for the model."""

import zlib
from collections.abc import Sequence

import numpy as np

from mnemo.text.terms import terms


class WordVectors:
    """An embedder that costs nothing, for trials in which the model is not the point."""

    model = "word-vectors"
    is_loaded = True

    def embed(self, texts: Sequence[str], progress: object = None, **_: object) -> np.ndarray:
        vectors = np.full((len(texts), 64), 0.01, np.float32)
        for row, text in enumerate(texts):
            for term in terms(text):
                vectors[row, zlib.crc32(term.encode()) % 64] += 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def embed_cue(self, cue: str, progress: object = None) -> np.ndarray:
        return self.embed([cue])[0]
