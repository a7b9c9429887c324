"""Stale code: write memories on an old commit, move on, and compare the stale list with which became false.

python -m benches.stale CLONES [--teams FOLDER] [--fit] [--held-out] [--misses]

CLONES holds each repository of `data/stale.json` as OWNER+NAME. FOLDER holds the teams' memories, of which this
project keeps only labels. `--fit` prints the weights for `mnemo/code/refs/evidence.py`, and the figures of each
repository under weights fitted on the others. The repositories that are held out are never fitted on.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression

from benches.code import check_out, git
from benches.recall_common import print_table
from mnemo import Mnemo
from mnemo.code.refs import evidence, staleness
from mnemo.code.refs.evidence import DOUBTFUL
from mnemo.code.refs.staleness import Judgement
from mnemo.code.refs.tracking import track
from mnemo.formulas import Features

LABELS = Path(__file__).parent / "data/stale.json"
PENALTY = 3


@dataclass(frozen=True)
class Case:
    text: str
    is_false: bool
    is_edited: bool
    """Any of its code has changed or gone."""
    is_listed: bool
    verdicts: list[Judgement]

    def chance(self) -> float:
        """Under the weights now in place."""
        own = (it.difference.chance() if it.difference and it.chance else it.chance for it in self.verdicts)
        return max(own, default=0)


def memories(labels: dict, teams: Path | None) -> list[tuple[str, list[str], bool]]:
    if "team" not in labels:
        return [(it["text"], [it["ref"]], it["false"]) for it in labels["memories"]]
    written = json.loads((teams / f"{labels['team']}.json").read_bytes())["memories"] if teams else []
    false, true = labels["false"].split(), labels["true"].split()
    return [(it["text"], it["refs"], it["key"] in false) for it in written if it["key"] in false + true]


def play(labels: dict, written: list[tuple[str, list[str], bool]], clones: Path) -> tuple[list[Case], float]:
    """With the CPU seconds that the stale list took."""
    with tempfile.TemporaryDirectory() as scratch:
        clone = clones / labels["repository"].replace("/", "+")
        root = check_out(clone, labels["before"], Path(scratch) / "checkout")
        env = {**os.environ, "MNEMO_EMBEDDING_PROVIDER": "none", "MNEMO_CONSOLIDATION_AUTO": "false"}
        with Mnemo(home=Path(scratch) / "home", project=root, env=env) as memory:
            memory.learn(capacity=0)
            false = {memory.memorize(text, refs=refs).id: is_false for text, refs, is_false in written}
            git(root, "checkout", "-q", labels["after"])
            started = time.process_time()
            listed = {it.id for it in memory.reflect(stale=True).memories}
            seconds, ws, cases = time.process_time() - started, memory.workspace(), []
            for it in ws.stores("project")[0].get(false):
                refs = [ref for ref in it.refs if ref.kind == "code"]
                is_edited = any(track(ws, ref).state in ("changed", "missing") for ref in refs)
                verdicts = [staleness.judge(ws, ref, it.text) for ref in refs]
                cases.append(Case(it.text, false[it.id], is_edited, it.id in listed, verdicts))
    return cases, seconds


def fit(cases: Sequence[Case]) -> Features:
    """A label belongs to a memory, so each counts by its worst ref under the weights of the round before."""
    names = [name for name in evidence.WEIGHTS if name != "bias"]
    bags, labels = [], []
    for case in cases:
        changed = [it.difference.features() for it in case.verdicts if it.difference and it.chance]
        if changed and not any(it.place.state == "missing" for it in case.verdicts):
            bags.append(np.array([[features[name] for name in names] for features in changed], float))
            labels.append(case.is_false)
    slopes = np.ones(len(names))
    for _ in range(3):
        model = LogisticRegression(C=PENALTY).fit([bag[np.argmax(bag @ slopes)] for bag in bags], labels)
        slopes = model.coef_[0]
    return dict(zip(["bias", *names], np.round([model.intercept_[0], *slopes], 2).tolist(), strict=True))


def figures(flagged: Sequence[bool], cases: Sequence[Case]) -> list[str]:
    right = sum(flag and case.is_false for flag, case in zip(flagged, cases, strict=True))
    return [f"{right / max(sum(flagged), 1):.2f}", f"{right / sum(case.is_false for case in cases):.2f}"]


def report(played: dict[str, list[Case]], flagged: dict[str, list[bool]]) -> None:
    played = played | {"Pooled": [case for cases in played.values() for case in cases]}
    flagged = flagged | {"Pooled": [flag for flags in flagged.values() for flag in flags]}
    rows = [
        [
            name,
            str(len(cases)),
            str(sum(it.is_false for it in cases)),
            *figures(flagged[name], cases),
            *figures([it.is_edited for it in cases], cases),
        ]
        for name, cases in played.items()
    ]
    print_table(
        ["Repository", "Memories", "False", "Precision", "Recall", "Any edit: precision", "Recall"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    parser.add_argument("--teams", type=Path)
    for flag in ("--fit", "--held-out", "--misses"):
        parser.add_argument(flag, action="store_true")
    arguments = parser.parse_args()
    played, seconds = {}, 0.0
    for labels in json.loads(LABELS.read_bytes()):
        if labels["held_out"] == arguments.held_out and (written := memories(labels, arguments.teams)):
            played[labels["repository"]], took = play(labels, written, arguments.clones)
            seconds += took
    flagged = {name: [it.is_listed for it in cases] for name, cases in played.items()}
    if arguments.fit and not arguments.held_out:
        print(json.dumps(fit([case for cases in played.values() for case in cases]), indent=4))
        for name, cases in played.items():
            others = [case for other, theirs in played.items() if other != name for case in theirs]
            with patch.object(evidence, "WEIGHTS", fit(others)):
                flagged[name] = [it.chance() >= DOUBTFUL for it in cases]
    report(played, flagged)
    print(f"\nThe stale list took {1000 * seconds / sum(map(len, played.values())):.0f} ms of CPU a memory.")
    for name, cases in played.items() if arguments.misses else ():
        for flag, case in zip(flagged[name], cases, strict=True):
            if flag != case.is_false:
                print(f"{'Still true' if flag else 'Missed'}, {case.chance():.2f}: {case.text[:120]}")


if __name__ == "__main__":
    main()
