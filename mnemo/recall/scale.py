"""One scale for every model and every cue, so that a score and the floor keep their meaning.

A cosine is first taken relative to its vector's mean cosine with everyday prompts, since some texts are near
everything. It is then stretched so that unrelated texts have the default model's mean and spread.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.recall import weights
from mnemo.recall.everyday import LATIN, QUESTIONS, STATEMENTS, prompts_like
from mnemo.storage.derived import derived
from mnemo.workspace import Workspace

_CHATTER = LATIN[::4]
_FROM_CHATTER = (-0.0846, 0.0699)
_FROM_QUESTIONS = (0.0667, 0.1105)
_FROM_TEXTS = (0.1022, 0.0935)
"""The mean and deviation of unrelated statements' relative cosines, under the default model."""
_USUAL_CHANCE = 0.04
_KNEE = 0.7


@dataclass(frozen=True, slots=True)
class Scale:
    """How to read the cosines of one vector."""

    chance: float
    """Its mean cosine with everyday prompts."""
    stretches: Sequence[float] = (1.0, 0.0, 1.0, 0.0)
    """The model's gain and offset for a cue's cosines, and then for a stored text's."""

    def meaning(self, cosines: Vectors) -> Vectors:
        """What a cue's cosines add to a score."""
        gain, offset = self.stretches[:2]
        return _line(cosines, gain, offset + weights.ORDINARY - weights.BACKGROUND * self.chance * gain)

    def closeness(self, cosines: Vectors) -> Vectors:
        """A stored text's cosines as the default model would give them."""
        gain, offset = self.stretches[2:]
        return _line(cosines, gain, offset + _USUAL_CHANCE - self.chance * gain)


def scale_for(ws: Workspace, text: str, vector: Vectors) -> Scale:
    return scales_for(ws, [text], vector[None])[0]


def scales_for(ws: Workspace, texts: Sequence[str], vectors: Vectors) -> list[Scale]:
    """What a model makes of the prompts is measured once, and kept in the home's cache."""
    usual = _kept(ws, LATIN)
    if usual is None or len(usual) != vectors.shape[1] + 4:
        return [Scale(_USUAL_CHANCE)] * len(texts)
    chances, stretches = (vectors @ usual[:-4]).tolist(), usual[-4:].tolist()
    for row, prompts in enumerate(map(prompts_like, texts)):
        if prompts is not LATIN and (own := _kept(ws, prompts)) is not None:
            chances[row] = float(own @ vectors[row])
    return [Scale(chance, stretches) for chance in chances]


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


def _line(cosines: Vectors, gain: float, offset: float) -> Vectors:
    return cosines * np.float32(gain) + np.float32(offset)


def _kept(ws: Workspace, prompts: list[str]) -> "Vectors | None":
    if not ws.embedder:
        return None
    key = (ws.embedder.model, *prompts, *QUESTIONS, *STATEMENTS)
    kept = derived(ws.home, key, lambda: _measure(ws, prompts))
    return None if kept is None else np.frombuffer(kept, np.float32)


def _measure(ws: Workspace, prompts: list[str]) -> bytes | None:
    """The prompts' mean vector. For the Latin ones, the model's stretches follow it."""
    vectors = ws.embed(prompts + STATEMENTS * (prompts is LATIN), lambda *_: None)
    if vectors is None:
        return None
    mean, statements = vectors[: len(prompts)].mean(axis=0), vectors[len(prompts) :]
    if prompts is not LATIN:
        return bytes(mean.astype(np.float32).tobytes())
    asked = QUESTIONS + _CHATTER
    cues = [vector for cue in asked if (vector := ws.embed_cue(cue)) is not None]
    if len(cues) < len(asked):
        return None
    on_topic, chatter = np.split(np.array(cues) @ (statements - mean).T, [len(QUESTIONS)])
    # Junk comes from both kinds of cue. Either alone sets other models' floors too high or too low.
    unanswered = on_topic[~np.eye(len(QUESTIONS), len(STATEMENTS), dtype=np.bool_)]
    from_cues = np.add(_stretch(unanswered, *_FROM_QUESTIONS), _stretch(chatter, *_FROM_CHATTER)) / 2
    from_texts = (statements @ (statements - mean).T)[~np.eye(len(statements), dtype=bool)]
    stretches = [*from_cues, *_stretch(from_texts, *_FROM_TEXTS)]
    return np.append(mean, stretches).astype(np.float32).tobytes()


def _stretch(unrelated: Vectors, mean: float, deviation: float) -> tuple[float, float]:
    gain = float(np.clip(deviation / max(float(unrelated.std()), 1e-6), 0.7, 6))
    return gain, mean - gain * float(unrelated.mean())
