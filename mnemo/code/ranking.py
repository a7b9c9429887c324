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
    "keywords": 0.6,
    "file_keywords": 1.0,
    "file_symbols": 0.3,
    "path": 0.3,
    "file_name": 0.3,
    "meaning": 2.0,
    "definition": 0.6,
    "cited": 0.6,
    "size": 0.05,
    "role": 0.8,
    "repeat": 0.8,
}
SHORT_CUE = 12
"""A longer cue that mentions tests or examples is a report, and does not ask for them."""

_ROLE_COST: dict[Role, float] = {"test": 1.0, "vendored": 1.0, "example": 0.8, "text": 0.7}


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
    order = np.argsort(-total, kind="stable")[:limit]
    scores = _confidence(evidence, int(order[0])) * np.exp((total - total[order[0]]) * 0.5)
    return [
        Ranked(
            int(evidence.chunks[row]),
            float(scores[row]),
            {name: round(WEIGHTS[name] * float(it[row]), 3) for name, it in signals.items() if it[row]},
        )
        for row in order
    ]


def _total(signals: dict[str, Scores]) -> Scores:
    return np.sum([WEIGHTS[name] * signal for name, signal in signals.items()], axis=0)


def _role(layout: Layout, cue: str) -> Scores:
    """Source comes first, unless the cue asks for something else."""
    costs = np.zeros(len(layout.files))
    for role, cost in _ROLE_COST.items():
        is_asked = role in ASKED_FOR and len(cue.split()) <= SHORT_CUE and ASKED_FOR[role].search(cue)
        costs[layout.roles == role] = 0.3 if is_asked else -cost
    return costs


def _repeats(files: list[int], total: Scores) -> Scores:
    """Each further hit in a file counts for less, so that the list shows several places."""
    seen: Counter[int] = Counter()
    costs = np.zeros(len(files))
    for row in np.argsort(-total, kind="stable").tolist():
        costs[row] = -(seen[files[row]] ** 0.5)
        seen[files[row]] += 1
    return costs


def _confidence(evidence: Evidence, row: int) -> float:
    signals = evidence.signals
    meaning = signals["meaning"][row] if signals["meaning"].any() else 0.3
    odds = (
        -4.5 + 6 * meaning + 4 * evidence.coverage[row] + signals["definition"][row] + signals["cited"][row]
    )
    return float(1 / (1 + np.exp(-odds)))
