"""Fit and measure the weights that tell whether a newer memory corrects an older one.

python -m benches.recall_corrections TEAM.json... [--tidy SET.json...] [--held-out SET.json...] [--write]

A set has `memories`, each with `key`, `text`, `type`, `created_at` and perhaps `refs`. The pairs are named by a
memory's `replaces`, or by the `want` and `stale` of a question. `data/changes.txt` is always fitted to.
"""

import argparse
import json
import os
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression

from benches import recall_common as common
from mnemo import Mnemo
from mnemo.formulas import Features
from mnemo.recall import comparing, relation
from mnemo.records import Filter

Line = dict[str, Any]
Pair = tuple[str, str]
Weights = dict[str, Features]

FEATURES = {
    "brief": "bias, same frame, overlap, same opening, other opening, other subject, numbered subject, "
    "other verb, one value differs, same slot, one name extends another, several places differ, "
    "one pattern, other setting, one has an amount, only adds, announces a change, rules it out",
    "long": "bias, rank, same type, same file, lost words, earlier is passing, later is a special case",
}
CLOSENESS = {
    "by meaning": "closeness, closeness around the earlier, closeness around the later, first sentence, "
    "all sentences",
    "by words": "words, words around the earlier, words around the later",
}
PENALTY = {"brief": 1.0, "long": 0.1}
"""scikit-learn's C. There are few real pairs, so their weights are held closer to 0."""
SHARE = {"team": 1.0, "tidy": 0.5, "plain": 1.0}
"""What a pair counts for, by the kind of its set."""
FOLDS = 5


@dataclass(frozen=True)
class Labelled:
    name: str
    kind: str
    stores: list[list[Line]]
    true: set[Pair]
    judged: set[Pair] | None = None
    """The pairs that have a label, where not all do."""


@dataclass(frozen=True)
class Example:
    pair: Pair
    model: relation.Model
    features: Features


def read_set(path: Path, kind: str) -> Labelled:
    data = json.loads(path.read_text("utf-8"))
    lines = data["memories"]
    true = {(old, line["key"]) for line in lines for old in line.get("replaces", ())}
    true |= {(old, q["want"][0]) for q in data.get("questions", ()) for old in q.get("stale", ())}
    return Labelled(path.stem, kind, [lines], true)


def read_plain() -> list[Labelled]:
    """In folds. A pair is stored alone or among a few others."""
    rows = (Path(__file__).parent / "data/changes.txt").read_text("utf-8").splitlines()
    pairs = [(row[0] == "+", *row[2:].split(" | ", 1)) for row in rows if row[0] in "+-"]
    chance = random.Random(0)
    chance.shuffle(pairs)
    folds = []
    for fold in range(FOLDS):
        own, stores = pairs[fold::FOLDS], []
        left = list(own)
        while group := [left.pop() for _ in range(min(len(left), chance.choice([1, 1, 3, 12])))]:
            types = [chance.choice(["project", "project", "feedback"]) for _ in group]
            lines = [
                {"key": pair[side], "text": pair[side], "type": type if chance.random() < 0.9 else "project"}
                for side in (1, 2)
                for pair, type in zip(group, types, strict=True)
            ]
            stores.append([it | {"created_at": f"2025-01-{day:02}"} for day, it in enumerate(lines, 1)])
        true, judged = ({(old, new) for is_true, old, new in own if is_true or every} for every in (0, 1))
        folds.append(Labelled(f"plain-{fold}", "plain", stores, true, judged))
    return folds


@contextmanager
def _models(model: relation.Model) -> Iterator[None]:
    with patch.dict(os.environ, {"MNEMO_EMBEDDING_PROVIDER": "none"} if model == "by words" else {}):
        yield


def _import(lines: list[Line], memory: Mnemo, _folder: Path) -> None:
    common.load(
        memory, ({k: v for k, v in it.items() if k in ("text", "type", "created_at", "refs")} for it in lines)
    )


def examples(labelled: Labelled, place: Path, model: relation.Model) -> list[Example]:
    """The pairs that mnemo compares, with the features that it gives them."""
    found = []
    for number, lines in enumerate(labelled.stores):
        name = f"{labelled.name}-{number}-{model}"
        with _models(model), common.project(place, name, partial(_import, lines)) as memory:
            ws = memory.workspace()
            store, keys = ws.stores("project")[0], _keys(memory, lines)
            with patch.object(comparing, "_deserves_reading", lambda _: True):
                for it in comparing.compared(ws, store, list(keys)):
                    pair = keys[it.earlier.owner], keys[it.later.owner]
                    if it.model == model and pair in (labelled.judged or {pair}):
                        found.append(Example(pair, model, it.features))
    return found


def _keys(memory: Mnemo, lines: list[Line]) -> dict[str, str]:
    by_text = {line["text"]: line["key"] for line in lines}
    return {it.id: by_text.get(it.text, it.id) for it in memory.workspace().stores()[0].memories(Filter())}


def fit(sets: Sequence[tuple[Labelled, list[Example]]]) -> Weights:
    weights: Weights = {}
    for model, closeness in CLOSENESS.items():
        rows = [(labelled, it) for labelled, own in sets for it in own if it.model == model]
        columns = [
            (length, n) for length, names in FEATURES.items() for n in f"{names}, {closeness}".split(", ")
        ]
        values = np.array([[it.features[name] for _, name in columns] for _, it in rows], float)
        shares = np.array([[relation.shares(it.features)[length] for length, _ in columns] for _, it in rows])
        counts = np.array([SHARE[labelled.kind] for labelled, _ in rows])
        # Each kind's features are standardised over its own pairs, so that the penalty treats them alike.
        is_bias = np.array([name == "bias" for _, name in columns])
        mean = np.average(values, axis=0, weights=shares) * ~is_bias
        spread = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=shares)).clip(0.1)
        stretch = np.where(is_bias, 10, np.sqrt([PENALTY[length] for length, _ in columns]) / spread)
        fitted = LogisticRegression(fit_intercept=False, solver="newton-cholesky")
        fitted.fit((values - mean) * stretch * shares, [it.pair in own.true for own, it in rows], counts)
        for (length, name), weight, centre in zip(columns, fitted.coef_[0] * stretch, mean, strict=True):
            own = weights.setdefault(f"{model}, {length}", {"bias": 0.0})
            own[name] = weight
            own["bias"] -= weight * centre
    return {model: {name: round(float(it), 3) for name, it in own.items()} for model, own in weights.items()}


@dataclass(frozen=True)
class Named:
    later: set[Pair]
    conflicts: set[Pair]
    similar: set[Pair]


def through_the_product(labelled: Labelled, weights: Weights) -> Named:
    """Memorize one by one, ask with each memory's own text, and consolidate."""
    named = Named(set(), set(), set())
    for lines in labelled.stores:
        with (
            patch.object(relation, "weights", lambda: weights),
            common.workplace(None) as place,
            common.project(place, "project", lambda *_: None) as memory,
        ):
            keys, similar = {}, []
            for line in lines:
                for file in (place / "project/project" / ref for ref in line.get("refs", ())):
                    file.parent.mkdir(parents=True, exist_ok=True)
                    if file.suffix and not file.exists():
                        file.write_text(f"{file.name}\n")
                refs = [ref for ref in line.get("refs", ()) if Path(ref).suffix]
                saved = memory.memorize(line["text"], type=line["type"], at=line["created_at"], refs=refs)
                keys[saved.id] = line["key"]
                similar += [(it.id, saved.id) for it in saved.similar]
            asked = (memory.remember(it["text"], budget=0, reinforce=False, kinds="memory") for it in lines)
            later = [(it.id, new) for found in asked for it in found.results for new in it.later]
            conflicts = [(it.other, it.id) for it in memory.consolidate().conflicts]
        for own, pairs in ((named.later, later), (named.conflicts, conflicts), (named.similar, similar)):
            own |= {
                pair for old, new in pairs if (pair := (keys[old], keys[new])) in (labelled.judged or {pair})
            }
    return named


def row(name: str, measured: Sequence[tuple[Labelled, Named]]) -> list[str]:
    true = sum(len(labelled.true) for labelled, _ in measured)
    cells = [name, str(true)]
    for field in ("later", "conflicts", "similar"):
        right = sum(len(getattr(named, field) & labelled.true) for labelled, named in measured)
        listed = sum(len(getattr(named, field)) for _, named in measured)
        cells.append(
            f"{right} of {listed}" + (f": {right / (listed or 1):.2f} at {right / true:.2f}" if true else "")
        )
    writes = sum(len(lines) for labelled, _ in measured for lines in labelled.stores)
    return [*cells, f"{sum(len({new for _, new in named.similar}) for _, named in measured) / writes:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teams", type=Path, nargs="+")
    parser.add_argument("--tidy", type=Path, nargs="*", default=[], help="invented sets")
    parser.add_argument("--held-out", type=Path, nargs="*", default=[], help="measured, and never fitted to")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the stores for the next run")
    parser.add_argument("--write", action="store_true", help="replace mnemo/recall/relation.json")
    options = parser.parse_args()
    teams = [read_set(path, "team") for path in options.teams]
    tidy, plain = [read_set(path, "tidy") for path in options.tidy], read_plain()
    with common.workplace(options.keep) as place:
        sets = [
            (it, [example for model in CLOSENESS for example in examples(it, place, model)])
            for it in (*teams, *tidy, *plain)
        ]
    if options.write:
        Path(relation.__file__).with_suffix(".json").write_text(json.dumps(fit(sets), indent=2) + "\n")

    def left_out(own: Sequence[Labelled]) -> list[tuple[Labelled, Named]]:
        return [(it, through_the_product(it, fit([s for s in sets if s[0].name != it.name]))) for it in own]

    def rows() -> Iterator[list[str]]:
        measured = left_out(teams)
        yield from (row(it[0].name, [it]) for it in measured)
        yield row("All teams", measured)
        bare = [replace(it, stores=[[line | {"refs": ()} for line in it.stores[0]]]) for it in teams]
        yield row("All teams, without refs", left_out(bare))
        with _models("by words"):
            yield row("All teams, with no model", left_out(teams))
        yield from (
            row(it[0].name, [it]) for it in left_out([*tidy, *(read_set(p, "") for p in options.held_out)])
        )
        yield row("Plain pairs", left_out(plain))

    header = ["Left out of the fit", "True pairs", "Right in `later`", "In `conflicts`", "In `similar`"]
    common.print_table([*header, "Writes with `similar`"], rows())


if __name__ == "__main__":
    main()
