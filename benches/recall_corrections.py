"""Fit and measure the weights that tell whether a newer memory corrects an older one.

python -m benches.recall_corrections SET.json... [--held-out SET.json...]

A set has `memories`, each with `key`, `text`, `type` and `created_at`. The pairs are named by a memory's
`replaces`, or by the `want` and `stale` of a question of the kind `correction`.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benches import recall_common as common
from mnemo.recall import corrections
from mnemo.records import Filter

_NAMES = list(corrections.WEIGHTS)
_SPREAD = np.array([{"bias": 10, "earlier length": 1, "same type": 1}.get(name, 5) for name in _NAMES])
"""Features are stretched by this for the fit, so that the penalty on weights treats them alike."""


@dataclass(frozen=True)
class Pairs:
    name: str
    true: set[tuple[str, str]]
    features: np.ndarray
    labels: np.ndarray
    later: set[tuple[str, str]]
    conflicts: set[tuple[str, str]]


def pairs_of(path: Path, place: Path) -> Pairs:
    data = json.loads(path.read_text("utf-8"))
    lines = data["memories"]
    true = {(old, line["key"]) for line in lines for old in line.get("replaces", ())}
    true |= {(old, q["want"][0]) for q in data.get("questions", ()) for old in q.get("stale", ())}
    stored = ({name: line[name] for name in ("text", "type", "created_at")} for line in lines)
    with common.project(place, path.stem, lambda memory, _: common.load(memory, stored)) as memory:
        ws = memory.workspace()
        store = ws.stores("project")[0]
        memories, by_text = store.memories(Filter()), {line["text"]: line["key"] for line in lines}
        keys = {it.id: by_text.get(it.text, "") for it in memories}
        asked = ((it.id, memory.remember(it.text, budget=0, reinforce=False).results) for it in memories)
        later = {(keys[id], keys[new]) for id, found in asked for r in found if r.id == id for new in r.later}
        conflicts = {(keys[it.other], keys[it.id]) for it in memory.consolidate(dry_run=True).conflicts}
        compared = [
            (earlier, newer, closeness)
            for earlier, near in zip(memories, corrections.nearest_newer(ws, store, memories), strict=True)
            for newer, closeness in near
            if corrections.is_comparable(earlier, newer, closeness)
        ]
    features = [[corrections.features(*pair)[name] for name in _NAMES] for pair in compared]
    labels = [(keys[earlier.id], keys[newer.id]) in true for earlier, newer, _ in compared]
    return Pairs(path.stem, true, np.array(features, float), np.array(labels), later, conflicts)


def fit(sets: list[Pairs]) -> np.ndarray:
    model = LogisticRegression(C=3, fit_intercept=False, max_iter=1000)
    model.fit(np.vstack([it.features for it in sets]) * _SPREAD, np.concatenate([it.labels for it in sets]))
    return model.coef_[0] * _SPREAD


def row(pairs: Pairs, others: list[Pairs]) -> list[str]:
    flagged = 1 / (1 + np.exp(-pairs.features @ fit(others))) >= corrections.LIKELY
    listed = (f"{len(found & pairs.true)} of {len(found)}" for found in (pairs.later, pairs.conflicts))
    unseen = f"{pairs.labels[flagged].sum()} of {flagged.sum()}"
    return [pairs.name, str(len(pairs.true)), *listed, str(len(pairs.later & pairs.conflicts)), unseen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--held-out", type=Path, nargs="*", default=[], help="measured, and never fitted to")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the stores for the next run")
    options = parser.parse_args()
    with common.workplace(options.keep) as place:
        fitted, held_out = (
            [pairs_of(it, place) for it in paths] for paths in (options.sets, options.held_out)
        )
    common.print_table(
        [
            "Set",
            "True pairs",
            "Right in `later`",
            "Right in `conflicts`",
            "In both",
            "Right if left out of the fit",
        ],
        (row(pairs, [it for it in fitted if it is not pairs]) for pairs in fitted + held_out),
    )
    print("\nWEIGHTS =", dict(zip(_NAMES, fit(fitted).round(1).tolist(), strict=True)))


if __name__ == "__main__":
    main()
