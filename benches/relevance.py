"""Fit the weights that decide what is injected, and measure them on teams that they were not fitted on.

    python -m benches.relevance --team LABELS.json CLONE --team ... --keep FOLDER [--write]

Features come from mnemo's own code and real stores, and are kept in FOLDER. The hooks' choice among them is
simulated, so that a curve takes seconds. docs/benchmarks/attention.md describes the labels and the figures.
"""

import argparse
import json
import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression

from benches.recall_common import print_table
from benches.relevance_teams import Played, Recording, common_words, kept, read_team, record, record_tidy
from mnemo.agents import attention, context
from mnemo.recall import relevance
from mnemo.recall.relevance import Features, probability
from mnemo.text import frame

Weights = dict[str, Features]
Example = tuple[Features, bool, float]
"""Features, whether the memory was wanted, and the example's weight."""

_TRAITS = ["rule", "reference", "about code", "length", "brevity"]
_WORDS = ["shared words", "rare here", "wordiness", "answer", "jargon", "work so far"]
_TRAIL = ["earlier words", "words of the work", "files of the work"]
FEATURES = {
    "start": ["rule", "reference", "about code", "names a command", "length"],
    "said": [
        *_TRAITS,
        *_WORDS,
        *_TRAIL,
        "opening",
        "earlier meaning",
        "meaning",
        "margin",
        "meaning, if brief",
    ],
    "said, by words": [*_TRAITS, *_WORDS, *_TRAIL, "opening", "coverage"],
    "done": [*_TRAITS, *_WORDS, *_TRAIL, "read", "earlier meaning"],
    "done, by words": [*_TRAITS, *_WORDS, *_TRAIL, "read"],
}
NEEDED = 4
"""A memory that was needed counts this many times as much as one that was only on the subject."""
FOREIGN = 0.4
TIDY = 3
SMALL_TEAM = 2
"""The weight of a team with fewer than a hundred memories, so that the largest does not decide alone."""
PENALTY = 0.01
_CLOSING_BYTES = 550
"""The headings, the count of what was left out and the last conversation, as a replay measures them."""
_BUDGET = 16000
_DATA = Path(__file__).parent / "data"


def fit(teams: Sequence[Recording], tidy: Sequence[Recording], without: Sequence[str] = ()) -> Weights:
    examples: dict[str, list[Example]] = {"start": []}
    for team in teams:
        weight = SMALL_TEAM if len(team.memories) < 100 else 1
        examples["start"] += _at_the_start(team, weight)
        _gather(examples, team.own, weight)
        _gather(examples, team.foreign, FOREIGN)
    for store in tidy:
        _gather(examples, store.own, TIDY)
    return {
        model: _logistic(own, [name for name in FEATURES[model] if name not in without])
        for model, own in examples.items()
        # Where there is a model, only the odd prompt in a script that it cannot read is judged by words.
        if not (model == "said, by words" and "said" in examples)
    }


def _gather(examples: dict[str, list[Example]], conversations: list[list[Played]], weight: float) -> None:
    """A memory that comes up at a hundred tool calls is not a hundred examples."""
    for steps in conversations:
        times = Counter((key, model) for played in steps for key, model, _ in played.weighed)
        for played in steps:
            for key, model, features in played.weighed:
                own = weight * (NEEDED if key in played.needs else 1) / math.sqrt(times[key, model])
                examples.setdefault(model, []).append((features, key in played.wanted, own))


def _at_the_start(team: Recording, weight: float) -> Iterator[Example]:
    """Needs are few, so being on a conversation's subject counts for a little too."""
    needed = Counter(key for steps in team.own for key in set().union(*(it.needs for it in steps)))
    wanted = Counter(key for steps in team.own for key in set().union(*(it.wanted for it in steps)))
    for key, traits in team.traits.items():
        times = needed[key] + 0.15 * wanted[key] * needed.total() / wanted.total()
        yield from ((traits, True, weight * times), (traits, False, weight * (len(team.own) - times)))


def _logistic(examples: Sequence[Example], names: Sequence[str]) -> Features:
    table = np.array([[features.get(name, 0) for name in names] for features, _, _ in examples], float)
    mean, deviation = table.mean(axis=0), table.std(axis=0) + 1e-6
    model = LogisticRegression(C=PENALTY, solver="newton-cholesky")
    model.fit((table - mean) / deviation, [it[1] for it in examples], [it[2] for it in examples])
    slopes = model.coef_[0] / deviation
    values = np.round([model.intercept_[0] - slopes @ mean, *slopes], 3).tolist()
    return dict(zip(["bias", *names], values, strict=True))


class Simulation:
    """One store's conversations under one set of weights."""

    def __init__(self, store: Recording, weights: Weights) -> None:
        self._store = store
        self._sizes = {key: frame.size(f"- (00000000): {it.text}\n") for key, it in store.memories.items()}
        with patch.object(relevance, "weights", lambda: weights):
            self._priors = {key: probability("start", traits) for key, traits in store.traits.items()}
            self._own, self._foreign = (
                [[(played, self._chances(played)) for played in steps] for steps in conversations]
                for conversations in (store.own, store.foreign)
            )

    def counts(self, start_bytes: int, likely: float) -> Counter[str]:
        opening, n = self._opening(start_bytes), Counter[str]()
        for steps in self._own:
            n += self._play(steps, opening, likely)
        for steps in self._foreign:
            asked = self._play(steps, opening, likely)
            n.update({"foreign": asked["prompts"], "foreign answered": asked["answered"]})
        return n

    def _chances(self, played: Played) -> list[tuple[float, str]]:
        activity = played.step.activity
        due = {
            it.id for it in activity.anchored if attention.comes_with_its_file(it, played.step.path, activity)
        }
        chances = [
            (1.0 if self._store.memories[key].id in due else probability(model, features), key)
            for key, model, features in played.weighed
            if model in relevance.weights()
        ]
        return sorted((it for it in chances if it[0] > 0.1), reverse=True)

    def _opening(self, start_bytes: int) -> set[str]:
        def rank(key: str) -> tuple[bool, float]:
            return relevance.is_rule(self._store.memories[key]), self._priors[key] / max(
                relevance.BRIEF_BYTES, self._sizes[key]
            )

        shown, room = set[str](), start_bytes - _CLOSING_BYTES
        for key in sorted(self._sizes, key=rank, reverse=True):
            later = self._store.later[key]
            group = (set(later) if later and not rank(key)[0] else {key, *later}) - shown
            if (cost := sum(map(self._sizes.__getitem__, group))) <= room:
                shown, room = shown | group, room - cost
        return shown

    def _play(
        self, steps: list[tuple[Played, list[tuple[float, str]]]], opening: set[str], likely: float
    ) -> Counter[str]:
        on_topic = set().union(*(played.wanted for played, _ in steps))
        shown, needed = set(opening), set[str]()
        n = Counter(conversations=1, bytes=sum(map(self._sizes.__getitem__, shown)) + _CLOSING_BYTES)
        for _, exchange in groupby(steps, lambda it: it[0].step.prompt):
            for played, chances in exchange:
                is_prompt, new = played.step.activity.kind == "prompt", set[str]()
                least = attention.least_chance(played.step.activity, likely)
                fresh = [(chance, key) for chance, key in chances if chance >= least and key not in shown]
                for chance, key in fresh[: attention.PER_PROMPT if is_prompt else attention.PER_ACTION]:
                    later = self._store.later[key]
                    new |= {*later, key} if not later or chance * attention.OUTDATED >= likely else set(later)
                new -= shown
                cost = sum(map(self._sizes.__getitem__, new)) + frame.BYTES
                if new and n["bytes"] + cost <= _BUDGET:
                    shown |= new
                    n.update(bytes=cost, entries=len(new), on_topic=len(new & on_topic), answered=is_prompt)
                n.update(prompts=is_prompt, idle=is_prompt and not played.wanted)
                n.update(idle_answered=is_prompt and not played.wanted and bool(new))
            n.update(needed=len(played.needs - needed), delivered=len((played.needs - needed) & shown))
            needed |= played.needs
        return n


def _figures(n: Counter[str]) -> list[str]:
    return [
        f"{n['delivered'] / n['needed']:.2f}",
        f"{n['on_topic'] / max(1, n['entries']):.2f}",
        f"{n['bytes'] / n['conversations']:,.0f}",
        f"{n['foreign answered'] / max(1, n['foreign']):.3f}",
    ]


def held_out(
    teams: Mapping[str, Recording], tidy: Sequence[Recording], without: Sequence[str] = ()
) -> dict[str, Simulation]:
    """Each team under weights that were fitted on the others."""
    return {
        name: Simulation(team, fit([it for it in teams.values() if it is not team], tidy, without))
        for name, team in teams.items()
    }


def pooled(
    simulations: Mapping[str, Simulation], start: int = context.BUDGET, likely: float = attention.LIKELY
) -> Counter[str]:
    return sum((simulation.counts(start, likely) for simulation in simulations.values()), Counter[str]())


def _report(teams: Mapping[str, Recording], tidy: Sequence[Recording], *, ablate: bool) -> None:
    header, simulations = ["delivered", "on_topic", "bytes", "foreign answered"], held_out(teams, tidy)
    rows = [[name, *_figures(pooled({name: simulation}))] for name, simulation in simulations.items()]
    print_table(["Held out", *header], [*rows, ["Pooled", *_figures(pooled(simulations))]])
    curve = [
        (start, likely)
        for start in (3000, 5000, context.BUDGET, 8000)
        for likely in (0.15, 0.25, attention.LIKELY, 0.45)
    ]
    rows = [[f"{point[0]:,}", str(point[1]), *_figures(pooled(simulations, *point))] for point in curve]
    print_table(["Start-up bytes", "Threshold", *header], rows)
    if ablate:
        groups = [["answer"], [*_TRAIL, "earlier meaning"], _TRAITS, ["jargon"]]
        rows = [[", ".join(it), *_figures(pooled(held_out(teams, tidy, it)))] for it in groups]
        print_table(["Without", *header], rows)


def _report_tidy(stores: Sequence[Recording], weights: Weights) -> None:
    rows = []
    for name, small in (("Up to 12 memories", True), ("More", False)):
        own = {
            str(at): Simulation(it, weights)
            for at, it in enumerate(stores)
            if (len(it.memories) <= 12) == small
        }
        n = pooled(own, start=0)
        rows.append([name, f"{n['delivered'] / n['needed']:.2f}", f"{n['idle_answered'] / n['idle']:.2f}"])
    print_table(["Invented cues, held out", "delivered", "unrelated answered"], rows)


def _write(weights: Weights, words: Mapping[str, float]) -> None:
    folder = Path(relevance.__file__).parent
    (folder / "relevance.json").write_text(json.dumps(dict(sorted(weights.items())), indent=2) + "\n")
    lines = [
        f"{rarity} {line}\n"
        for rarity, own in groupby(sorted(words, key=lambda word: (words[word], word)), words.__getitem__)
        for line in textwrap.wrap(" ".join(own), 105)
    ]
    (folder / "common_words.txt").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--team", nargs=2, type=Path, action="append", required=True, metavar=("LABELS", "CLONE")
    )
    parser.add_argument("--keep", type=Path, required=True, help="empty it after changing a feature")
    parser.add_argument("--ablate", action="store_true", help="also fit without some of the features")
    parser.add_argument("--write", action="store_true", help="replace mnemo's weights and common words")
    args = parser.parse_args()
    place = args.keep.resolve()
    place.mkdir(parents=True, exist_ok=True)
    teams = [kept(place / f"{it.stem}.pickle", partial(read_team, it, clone)) for it, clone in args.team]
    words, weights = common_words(teams), Weights()
    for provider in ("onnx", "none"):
        recordings = {
            team.name: kept(
                place / f"{team.name}-{provider}.pickle",
                partial(record, team, [it for it in teams if it is not team], place, provider),
            )
            for team in teams
        }
        tuning, unseen = (
            kept(
                place / f"{it}-{provider}.pickle",
                partial(record_tidy, _DATA / f"{it}.json", words, place, provider),
            )
            for it in ("facts-streaming", "facts-firmware")
        )
        print(f"\n## embedding.provider = {provider}")
        _report(recordings, tuning, ablate=args.ablate)
        weights |= fit(list(recordings.values()), tuning)
        _report_tidy(unseen, weights)
    if args.write:
        _write(weights, words)


if __name__ == "__main__":
    main()
