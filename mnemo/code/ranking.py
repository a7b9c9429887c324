"""From evidence to an order, and to scores that mean the same from cue to cue.

`docs/benchmarks/code.md` has what each rule is worth.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from mnemo.code.evidence import Evidence
from mnemo.code.layout import Layout, Scores
from mnemo.code.roles import ASKED_FOR, Role

WEIGHTS = {
    "keywords": 3.5,
    "file_keywords": 2.8,
    "path": 1.2,
    "meaning": 4.5,
    "file_meaning": 3.5,
    "definition": 1.0,
    "quoted": 7.0,
    "cited": 2.0,
    "size": 0.4,
    "role": 7.0,
    "repeat": 5.0,
}
"""Rounded from a softmax regression over all the labelled sets together."""
DECAY = 0.05
"""How fast scores fall with the distance from the best hit."""
DOUBTFUL = 0.1
USUAL_COSINE = 0.22
"""Stands in where there are no vectors."""
SHORT_CUE = 12
"""A longer cue that mentions tests or examples is a report, and does not ask for them."""

_ROLE_COST: dict[Role, float] = {"test": 1.0, "vendored": 1.0, "example": 0.8, "text": 0.7}
_ASKED_BONUS: dict[Role, float] = {"test": 0.5, "example": 0.3}


@dataclass(frozen=True, slots=True)
class Ranked:
    chunk: int
    score: float
    parts: dict[str, float]


def rank(layout: Layout, evidence: Evidence, cue: str, limit: int) -> list[Ranked]:
    if not len(evidence.chunks):
        return []
    files = layout.file_of[evidence.chunks]
    signals = {**evidence.signals, "role": _role(layout, cue)[files]}
    signals["repeat"] = _repeats(files.tolist(), _total(signals))
    total = _total(signals)
    best, confidence = int(total.argmax()), _confidence(evidence)
    # The order decides the scores, but a hit that is doubtful on its own cannot ride on a good one.
    gate = np.minimum(1, confidence / min(DOUBTFUL, confidence[best]))
    scores = confidence[best] * np.exp(DECAY * (total - total[best])) * gate
    order = np.argsort(-scores, kind="stable")[:limit]
    return [
        Ranked(
            int(evidence.chunks[row]),
            float(scores[row]),
            {name: round(WEIGHTS[name] * float(it[row]), 3) for name, it in signals.items() if it[row]},
        )
        for row in order
    ]


def _total(signals: dict[str, Scores]) -> Scores:
    return np.asarray(np.dot([WEIGHTS[name] for name in signals], list(signals.values())))


def _role(layout: Layout, cue: str) -> Scores:
    """Source comes first, unless the cue asks for something else."""
    costs = np.zeros(len(layout.files))
    for role, cost in _ROLE_COST.items():
        is_asked = role in ASKED_FOR and len(cue.split()) <= SHORT_CUE and ASKED_FOR[role].search(cue)
        costs[layout.roles == role] = _ASKED_BONUS.get(role, 0) if is_asked else -cost
    return costs


def _repeats(files: list[int], total: Scores) -> Scores:
    """Each further hit in a file counts for less, so that the list shows several places."""
    seen: Counter[int] = Counter()
    costs = np.zeros(len(files))
    for row in np.argsort(-total, kind="stable").tolist():
        costs[row] = -(seen[files[row]] ** 0.5)
        seen[files[row]] += 1
    return costs


def _confidence(evidence: Evidence) -> Scores:
    """How likely it is that the cue is about each chunk at all, from measures that no other hit affects.

    A logistic regression of labelled cues against unrelated prompts, with a term for holding every word.
    """
    signals = evidence.signals
    odds = (
        -4.4
        + 7.0 * (signals["meaning"] if signals["meaning"].any() else USUAL_COSINE)
        + 1.0 * evidence.coverage
        + 2.0 * evidence.coverage**4
        + 2.0 * np.log1p(evidence.rare_words)
        + 3.0 * np.minimum(signals["definition"], 1)
        + 4.0 * signals["quoted"]
        + 1.5 * signals["cited"]
    )
    return np.asarray(1 / (1 + np.exp(-odds)))
