"""Brings the cosines of any model, cue and size of store near to one scale, for which the weights are fitted.

A cosine is first taken relative to its vector's mean cosine with sample prompts, since some texts are near
everything. It is then stretched so that unrelated texts have the default model's mean and spread.
"""

import math
import struct
from dataclasses import dataclass

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.recall.relevance import is_foreign
from mnemo.storage.backend import Collection, IndexSize, SearchIndex, Store
from mnemo.storage.caches import derived
from mnemo.text.samples import FOREIGN, LATIN, QUESTIONS, STATEMENTS, TRIVIA, WORK, prompts_like
from mnemo.workspace import Workspace

ORDINARY = 0.125
"""The score of a text that is as close to the cue as the sample prompts are."""
CROWDING = 0.8
"""How much is discounted of what a large collection matches by chance, beyond what a small one does."""

_CHATTER = LATIN[::4]
_FROM_CHATTER = (-0.0846, 0.0699)
_FROM_QUESTIONS = (0.0667, 0.1105)
"""The mean and deviation of unrelated statements' relative cosines, under the default model."""
_USUAL_CHANCE = 0.04

_READABLE = 0.6
"""Of the Latin prompts' spread. Multilingual models give other scripts 0.8 of it, and English ones 0.1 to 0.45."""

_SPARSEST = 20
_USUAL_SIZE = 150
_CROWDED_FROM = 300
_REMEASURED_AT = 1.3
"""The growth at which a collection's crowding is measured again."""
_USUAL_BEST_BY_CHANCE = 0.11
"""The best chance match, above the ordinary level, among the few hundred texts that the floor is set for."""
_MOST_A_TENFOLD = 0.06


@dataclass(frozen=True, slots=True)
class Scale:
    """How to read the cosines of one vector."""

    chance: float
    """Its mean cosine with the sample prompts."""
    gain: float = 1.0
    offset: float = 0.0
    """What stretches this model's cosines to the default model's."""

    def meaning(self, cosines: Vectors) -> Vectors:
        """What a cue's cosines add to a score."""
        return cosines * np.float32(self.gain) + np.float32(self.offset + ORDINARY - self.chance * self.gain)


def scale_for(ws: Workspace, text: str, vector: Vectors) -> Scale:
    """What a model makes of the prompts is measured once, and kept in the home's cache."""
    usual = _kept(ws, LATIN)
    if usual is None or len(usual) != len(vector) + 2:
        return Scale(_USUAL_CHANCE)
    own = None if (prompts := prompts_like(text)) is LATIN else _kept(ws, prompts)
    return Scale(float(vector @ (usual[:-2] if own is None else own)), *usual[-2:].tolist())


def can_read(ws: Workspace, text: str) -> bool:
    """Whether the model tells texts in this script or language apart. One that does not finds them all alike."""
    if (prompts := prompts_like(text)) is LATIN:
        if not is_foreign(text):
            return True
        prompts = FOREIGN
    own, latin = _kept(ws, prompts), _kept(ws, LATIN)
    # The mean of unit vectors is the longer, the more alike they are.
    return own is None or latin is None or bool(1 - own @ own >= _READABLE * (1 - latin[:-2] @ latin[:-2]))


def centred(ws: Workspace, text: str, vectors: Vectors) -> Vectors:
    """Unit vectors without what all texts in this one's script share, so that any model's cosines read alike."""
    if (usual := _kept(ws, prompts_like(text))) is not None and len(usual) >= vectors.shape[1]:
        vectors = vectors - usual[: vectors.shape[1]]
    return directions(vectors)


def directions(vectors: Vectors) -> Vectors:
    """Each row at unit length. One of zeros stays so."""
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9), np.float32)


def standing_out(ws: Workspace, text: str, vector: Vectors, stored: Vectors) -> "Vectors | None":
    """How close stored vectors are to that of `text`, in standard deviations above unrelated ones.

    What the everyday talk of a working conversation has in common is taken out of both first.
    """
    assert ws.embedder
    key = (ws.embedder.model, *WORK, *QUESTIONS, *STATEMENTS)
    usual = np.frombuffer(derived(ws.home, key, lambda: _measure_work(ws)) or b"", np.float32)
    if len(usual) != len(vector) + 2:
        return None
    centre, (mean, deviation) = usual[:-2], usual[-2:]
    if (prompts := prompts_like(text)) is not LATIN and (own := _kept(ws, prompts)) is not None:
        centre = own
    return np.asarray(((stored - centre) @ (vector - centre) - mean) / deviation, np.float32)


def _measure_work(ws: Workspace) -> bytes | None:
    """The mean vector of everyday talk, and then the mean and deviation of unrelated pairs around it."""
    vectors = ws.embed(WORK + STATEMENTS, lambda *_: None)
    cues = [vector for cue in QUESTIONS if (vector := ws.embed_cue(cue)) is not None]
    if vectors is None or len(cues) < len(QUESTIONS):
        return None
    centre = vectors[: len(WORK)].mean(axis=0)
    pairs = (np.array(cues) - centre) @ (vectors[len(WORK) :] - centre).T
    unrelated = pairs[~np.eye(len(QUESTIONS), len(STATEMENTS), dtype=np.bool_)]
    return np.append(centre, [unrelated.mean(), max(unrelated.std(), 1e-6)]).astype(np.float32).tobytes()


def sparseness_of(passages: int) -> float:
    """The tenfolds by which so few passages fall short of the usual number."""
    return max(0.0, math.log10(_USUAL_SIZE / max(passages, _SPARSEST)))


def crowding_of(ws: Workspace, store: Store, name: Collection, size: IndexSize) -> float:
    """What is taken off every meaning in one collection.

    Among very many texts a chance match is stronger than the floor assumes. Size alone would not tell by how
    much: texts on few subjects hold fewer accidents than as many on all kinds. So it is asked some trivia.
    """
    embedded = size.vectors
    if embedded <= _CROWDED_FROM or not ws.embedder:
        return 0.0
    step = round(math.log(embedded, _REMEASURED_AT))
    key = (ws.embedder.model, store.scope, name, str(step), *TRIVIA)
    if not (kept := derived(ws.home, key, lambda: _best_by_chance(ws, store.index(name)))):
        return 0.0
    excess: float = struct.unpack("d", kept)[0] - _USUAL_BEST_BY_CHANCE
    return min(_MOST_A_TENFOLD * math.log10(embedded / _CROWDED_FROM), max(0.0, CROWDING * excess))


def _best_by_chance(ws: Workspace, index: SearchIndex) -> bytes | None:
    vectors = [vector for prompt in TRIVIA if (vector := ws.embed_cue(prompt)) is not None]
    if len(vectors) < len(TRIVIA):
        return None
    best = [scale_for(ws, "", vector).meaning(index.nearest(vector, 1)[1]) for vector in vectors]
    found = np.concatenate(best)
    return struct.pack("d", np.median(found) - ORDINARY) if len(found) else None


def _kept(ws: Workspace, prompts: list[str]) -> "Vectors | None":
    if not ws.embedder:
        return None
    key = (ws.embedder.model, "mean, gain, offset", *prompts, *QUESTIONS, *STATEMENTS)
    kept = derived(ws.home, key, lambda: _measure(ws, prompts))
    return None if kept is None else np.frombuffer(kept, np.float32)


def _measure(ws: Workspace, prompts: list[str]) -> bytes | None:
    """The prompts' mean vector. For the Latin ones, the model's gain and offset follow it."""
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
    return np.append(mean, from_cues).astype(np.float32).tobytes()


def _stretch(unrelated: Vectors, mean: float, deviation: float) -> tuple[float, float]:
    gain = float(np.clip(deviation / max(float(unrelated.std()), 1e-6), 0.7, 6))
    return gain, mean - gain * float(unrelated.mean())
