"""One scale for every model and every cue, so that a score and the floor keep their meaning."""

import math
from dataclasses import dataclass

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.recall import weights
from mnemo.recall.everyday import LATIN, prompts_like
from mnemo.storage.derived import derived
from mnemo.workspace import Workspace

_REFERENCE_MEAN = 0.04
_REFERENCE_SPREAD = 0.08
"""Of the cosines between everyday prompts, under the default model."""
_KNEE = 0.7

_backgrounds: dict[tuple[str, str], Vectors] = {}


@dataclass(frozen=True, slots=True)
class Scale:
    """How to read the cosines of one vector."""

    chance: float
    """Its mean cosine with everyday prompts."""
    gain: float

    def meaning(self, cosines: Vectors, passages: int) -> Vectors:
        """What closeness adds to a score, in a collection of this many passages."""
        crowd = weights.CROWD * math.log10(max(1, passages / weights.CROWD_FROM))
        return (cosines - weights.BACKGROUND * self.chance) * self.gain + (weights.ORDINARY - crowd)

    def closeness(self, cosines: Vectors) -> Vectors:
        """The cosines as the default model would give them."""
        return (cosines - self.chance) * self.gain + _REFERENCE_MEAN


def scale_for(ws: Workspace, text: str, vector: Vectors) -> Scale:
    usual, own = _background(ws, LATIN), _background(ws, prompts_like(text))
    if usual is None or own is None or len(own) != len(vector) + 1:
        return Scale(_REFERENCE_MEAN, 1.0)
    return Scale(float(own[:-1] @ vector), float(usual[-1]))


def as_score(evidence: float) -> float:
    """Evidence as a score in 0..1: unchanged up to the knee, and then ever closer to 1."""
    if evidence > _KNEE:
        over = evidence - _KNEE
        evidence = _KNEE + (1 - _KNEE) * over / (over + 1 - _KNEE)
    return round(max(0.0, evidence), 4)


def as_evidence(score: float) -> float:
    """The least evidence that has this score."""
    if score <= _KNEE:
        return score if score > 0 else -math.inf
    return _KNEE + (1 - _KNEE) * (score - _KNEE) / (1 - score) if score < 1 else math.inf


def _background(ws: Workspace, prompts: list[str]) -> "Vectors | None":
    """The prompts' mean vector, followed by the model's gain."""
    if not ws.embedder:
        return None
    key = ws.embedder.model, prompts[0]
    if key not in _backgrounds:
        kept = derived(ws.home, "\n".join([key[0], *prompts]), lambda: _measure(ws, prompts))
        if kept is None:
            return None
        _backgrounds[key] = np.frombuffer(kept, np.float32)
    return _backgrounds[key]


def _measure(ws: Workspace, prompts: list[str]) -> bytes | None:
    vectors = ws.embed(prompts, lambda *_: None)
    if vectors is None:
        return None
    cosines = (vectors @ vectors.T)[np.triu_indices(len(prompts), 1)]
    gain = np.clip(_REFERENCE_SPREAD / max(float(cosines.std()), 1e-6), 0.7, 6)
    return np.append(vectors.mean(axis=0), gain).astype(np.float32).tobytes()
