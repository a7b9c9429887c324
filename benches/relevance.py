"""Fit the weights of `remember` and of the hooks, and measure them on what they were not fitted on.

    python -m benches.relevance --team LABELS.json CLONE --team ... --facts FACTS.json --keep FOLDER [--write]

Features come from mnemo's own code and real stores, and are kept in FOLDER. The hooks' own code then chooses
among them, so that a curve takes a minute. docs/benchmarks/attention.md describes the labels and the figures.
"""

import argparse
import json
import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression

from benches.recall_common import mean, print_table
from benches.relevance_questions import (
    MADE_UP,
    FactStore,
    Question,
    answers,
    fit_questions,
    is_right,
    record_facts,
    record_prompts,
    using,
)
from benches.relevance_teams import Played, Recording, common_words, kept, read_team, record
from mnemo.agents import attention, context
from mnemo.agents.moments import SoFar
from mnemo.config.keys import Agents
from mnemo.formulas import Features
from mnemo.recall import relevance
from mnemo.recall.relevance import probability
from mnemo.records import WRITTEN
from mnemo.text import frame

Weights = dict[str, Features]
Example = tuple[Features, bool, float]
"""Features, whether the memory was wanted, and the example's weight."""

_TRAITS = ["rule", "about code", "length", "brevity"]
_WORDS = ["shared words", "rare here", "wordiness", "answer", "work so far"]
_TRAIL = ["earlier words", "words of the work", "files of the work"]
_CUE = ["coverage", "agreement", "question", "failure"]
_MEANING = [
    "meaning",
    "margin",
    "margin, if asked",
    "behind, if asked",
    "meaning, if brief",
    "earlier meaning",
]
FEATURES = {
    "start": ["rule", "reference", "about code", "length"],
    "said": [*_TRAITS, *_WORDS, *_TRAIL, *_CUE, "opening", *_MEANING],
    "said, by words": [*_TRAITS, *_WORDS, *_TRAIL, *_CUE, "opening", "words alone"],
    "done": [*_TRAITS, *_WORDS, *_TRAIL, "read", "earlier meaning"],
    "done, by words": [*_TRAITS, *_WORDS, *_TRAIL, "read"],
}
NEEDED = 4
"""A memory that was needed counts this many times as much as one that was only on the subject."""
FOREIGN = 0.4
INVENTED = 2
SMALL_TEAM = 2
"""The weight of a team with fewer than a hundred memories, so that the largest does not decide alone."""
PENALTY = 0.01
HELD_OUT = "facts-firmware"
"""The set of facts that the shipped weights are not fitted on."""
_LAST_CONVERSATION = 330
"""The bytes that say where work stopped, as a replay measures them. No conversation is stored here."""
_DATA = Path(__file__).parent / "data"


def fit(teams: Sequence[Recording], facts: Sequence[FactStore], without: Sequence[str] = ()) -> Weights:
    """The hooks' weights."""
    examples: dict[str, list[Example]] = {"start": []}
    for team in teams:
        memories = team.ws.store(team.ws.project.id).memories(WRITTEN)
        weight = SMALL_TEAM if len(memories) < 100 else 1
        traits = {memory.id: relevance.traits(memory, memory.text) for memory in memories}
        examples["start"] += _at_the_start(team, traits, weight)
        _gather(examples, team.own, weight)
        _gather(examples, team.foreign, FOREIGN)
    for store in facts:
        _gather(examples, store.prompts.own, INVENTED)
    return {
        model: logistic(own, [name for name in FEATURES[model] if name not in without])
        for model, own in examples.items()
        # Where there is a model, only the odd prompt in a script that it cannot read is judged by words.
        if not (model == "said, by words" and "said" in examples)
    }


def _gather(examples: dict[str, list[Example]], conversations: list[list[Played]], weight: float) -> None:
    """A memory that comes up at a hundred tool calls is not a hundred examples."""
    for steps in conversations:
        found = [(played, it) for played in steps for _, _, weighed in played.weighings for it in weighed]
        times = Counter((it.memory.id, it.model) for _, it in found)
        for played, it in found:
            own = (NEEDED if it.memory.id in played.needs else 1) / math.sqrt(times[it.memory.id, it.model])
            examples.setdefault(it.model, []).append(
                (it.features, it.memory.id in played.wanted, weight * own)
            )


def _at_the_start(team: Recording, traits: Mapping[str, Features], weight: float) -> Iterator[Example]:
    """Needs are few, so being on a conversation's subject counts for a little too."""
    needed = Counter(id for steps in team.own for id in set().union(*(it.needs for it in steps)))
    wanted = Counter(id for steps in team.own for id in set().union(*(it.wanted for it in steps)))
    for id, own in traits.items():
        times = needed[id] + 0.15 * wanted[id] * needed.total() / wanted.total()
        yield from ((own, True, weight * times), (own, False, weight * (len(team.own) - times)))


def logistic(examples: Sequence[Example], names: Sequence[str]) -> Features:
    table = np.array([[features.get(name, 0) for name in names] for features, _, _ in examples], float)
    mean, deviation = table.mean(axis=0), table.std(axis=0) + 1e-6
    model = LogisticRegression(C=PENALTY, solver="newton-cholesky")
    model.fit((table - mean) / deviation, [it[1] for it in examples], [it[2] for it in examples])
    slopes = model.coef_[0] / deviation
    values = np.round([model.intercept_[0] - slopes @ mean, *slopes], 3).tolist()
    return dict(zip(["bias", *names], values, strict=True))


class Replay:
    """One store's conversations under one set of weights."""

    def __init__(self, recording: Recording, weights: Weights) -> None:
        self._ws, self._weights = recording.ws, weights
        with using(weights):
            self._own, self._foreign = (
                [[_weighed_again(played) for played in steps] for steps in conversations]
                for conversations in (recording.own, recording.foreign)
            )

    def counts(self, start_bytes: int, likely: float) -> Counter[str]:
        n = Counter[str]()
        with using(self._weights), patch.object(attention, "LIKELY", likely):
            room = start_bytes - frame.BYTES - _LAST_CONVERSATION
            opening = context.opening(self._ws, room) if start_bytes else []
            for steps in self._own:
                n += self._play(steps, opening)
            for steps in self._foreign:
                asked = self._play(steps, opening)
                n.update({"foreign": asked["prompts"], "foreign answered": asked["answered"]})
        return n

    def _play(self, steps: list[Played], opening: Sequence[context.Line]) -> Counter[str]:
        on_topic = set().union(*(played.wanted for played in steps))
        shown = {memory.id: "start" for memory, line in opening if memory and not line.endswith("…")}
        printed, needed = set[str](), set[str]()
        n = Counter(conversations=1, bytes=frame.size(frame.framed(line for _, line in opening)))
        n["bytes"] += _LAST_CONVERSATION
        for _, exchange in groupby(steps, lambda played: played.prompt):
            for played in exchange:
                so_far = SoFar(shown, Agents().budget - n["bytes"])
                wanted = attention.wanted_at(self._ws, played.weighings)
                choices = attention.lines_for(self._ws, played.moment, so_far, *wanted) if any(wanted) else []
                choices = [it for it in choices if it.line not in printed]
                cost = frame.size(frame.framed(it.line for it in choices))
                new = [it for it in choices if it.memory] if cost <= so_far.room else []
                n["bytes"] += cost * bool(new)
                for it in new:
                    is_first, is_on_topic = it.memory.id not in shown, it.memory.id in on_topic
                    n.update(entries=is_first, on_topic=is_first and is_on_topic)
                    n.update({it.reason: 1, f"{it.reason}, on topic": is_on_topic})
                    printed.add(it.line)
                shown = shown | {it.memory.id: played.moment.kind for it in new if it.whole}
                if played.moment.kind == "prompt":
                    n.update(prompts=1, answered=bool(new))
                    n.update(idle=not played.wanted, idle_answered=bool(new) and not played.wanted)
            n.update(needed=len(played.needs - needed), delivered=len((played.needs - needed) & shown.keys()))
            needed |= played.needs
        return n


def _weighed_again(played: Played) -> Played:
    weighings = []
    for activity, file, weighed in played.weighings:
        chances = sorted(((probability(it.model, it.features), it) for it in weighed), key=lambda it: -it[0])
        weighings.append((activity, file, [replace(it, chance=chance) for chance, it in chances]))
    return replace(played, weighings=weighings)


def _figures(n: Counter[str]) -> list[str]:
    return [
        f"{n['delivered'] / n['needed']:.2f}",
        f"{n['on_topic'] / max(1, n['entries']):.2f}",
        f"{n['bytes'] / n['conversations']:,.0f}",
        f"{n['foreign answered'] / max(1, n['foreign']):.3f}",
    ]


def held_out(
    teams: Mapping[str, Recording], facts: Sequence[FactStore], without: Sequence[str] = ()
) -> dict[str, Replay]:
    """Each team under weights that were fitted on the others."""
    return {
        name: Replay(team, fit([it for it in teams.values() if it is not team], facts, without))
        for name, team in teams.items()
    }


def pooled(
    replays: Mapping[str, Replay], start: int = context.BUDGET, likely: float = attention.LIKELY
) -> Counter[str]:
    return sum((replay.counts(start, likely) for replay in replays.values()), Counter[str]())


def _report(teams: Mapping[str, Recording], facts: Sequence[FactStore], *, in_full: bool) -> None:
    header, replays = ["delivered", "on_topic", "bytes", "foreign answered"], held_out(teams, facts)
    counts = {name: pooled({name: replay}) for name, replay in replays.items()}
    counts["Pooled"] = sum(counts.values(), Counter[str]())
    print_table(["Held out", *header], [[name, *_figures(n)] for name, n in counts.items()])
    if in_full:
        curve = [
            (start, likely) for start in (4000, 5000, 5500, 6000, 6500) for likely in (0.25, 0.35, 0.45, 0.55)
        ]
        rows = ([f"{point[0]:,}", str(point[1]), *_figures(pooled(replays, *point))] for point in curve)
        print_table(["Start-up bytes", "Threshold", *header], rows)
        groups = [["answer"], [*_TRAIL, "earlier meaning"], _TRAITS, _MEANING]
        rows = ([", ".join(it), *_figures(pooled(held_out(teams, facts, it)))] for it in groups)
        print_table(["Without", *header], rows)


def _report_cues(teams: Sequence[Recording], facts: Sequence[FactStore]) -> None:
    """Each set's cues as prompts, under weights that were fitted without that set."""
    rows = []
    for name, own in groupby(facts, lambda store: store.name):
        weights, row = fit(teams, [it for it in facts if it.name != name]), [name]
        for _, stores in groupby(own, lambda store: store.size <= 12):
            n = pooled({str(at): Replay(it.prompts, weights) for at, it in enumerate(stores)}, start=0)
            row += [f"{n['delivered'] / n['needed']:.2f}", f"{n['idle_answered'] / n['idle']:.2f}"]
        rows.append(row)
    print_table(
        ["Held out", "Up to 12: delivered", "unrelated answered", "More: delivered", "answered"], rows
    )


def _report_questions(facts: Sequence[FactStore], questions: Sequence[Question]) -> None:
    """`remember` under weights that were fitted without the set: its score on all of it, and every result's."""
    rows, scored = [], []
    for name, own in groupby(facts, lambda store: store.name):
        weights, row = fit_questions([it for it in questions if name not in it.sets]), [name]
        for provider, stores in groupby(own, lambda store: store.prompts.provider):
            found = [answers(store, weights) for store in stores]
            row.append(mean([is_right(*it) for it in found[-1] if it[0].kind not in MADE_UP]))
            scored += [
                (score, id in question.wanted, provider)
                for question, results in chain.from_iterable(found)
                for id, score in results
                if id not in question.outdated
            ]
        rows.append(row)
    print_table(["Held out", "Cues answered right", "with no model"], rows)
    rows = []
    for low, high in pairwise((0, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1.01)):
        rows.append([f"{low} to {min(high, 1)}"])
        for provider in ("onnx", "none"):
            own = [(score, right) for score, right, by in scored if low <= score < high and by == provider]
            rows[-1] += [str(len(own)), *(mean([it[column] for it in own], 2) for column in (0, 1))]
    print_table(["Score", "Results", "Mean score", "Right", "No model: results", "Mean score", "Right"], rows)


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
    parser.add_argument("--facts", type=Path, nargs="*", default=[], help="sets beside those in benches/data")
    parser.add_argument("--keep", type=Path, required=True, help="empty it after changing a feature")
    parser.add_argument("--full", action="store_true", help="also the curve, and fits without some features")
    parser.add_argument("--write", action="store_true", help="replace mnemo's weights and common words")
    args = parser.parse_args()
    place = args.keep.resolve()
    place.mkdir(parents=True, exist_ok=True)
    teams = [kept(place / f"{it.stem}.pickle", partial(read_team, it, clone)) for it, clone in args.team]
    sets = [*args.facts, *sorted(_DATA.glob("facts-*.json"))]
    words, weights, all_facts, questions = common_words(teams), Weights(), [], []
    for provider in ("onnx", "none"):
        recordings, facts = {}, []
        for team in teams:
            recording = partial(record, team, [it for it in teams if it is not team], place, provider)
            recordings[team.name] = kept(place / f"{team.name}-{provider}.pickle", recording)
            asked = partial(record_prompts, team, recordings[team.name])
            questions += kept(place / f"{team.name}-{provider}-asked.pickle", asked)
        for path in sets:
            recording = partial(record_facts, path, [it for it in sets if it != path], words, place, provider)
            facts += kept(place / f"{path.stem}-{provider}.pickle", recording)
        tuning = [it for it in facts if it.name != HELD_OUT]
        print(f"\n## Hooks, with embedding.provider = {provider}")
        _report(recordings, tuning, in_full=args.full and provider == "onnx")
        _report_cues(list(recordings.values()), facts)
        weights |= fit(list(recordings.values()), tuning)
        all_facts += facts
    questions += [question for store in all_facts for question in store.questions]
    print("\n## remember")
    _report_questions(sorted(all_facts, key=lambda store: store.name), questions)
    weights |= fit_questions([it for it in questions if HELD_OUT not in it.sets])
    if args.write:
        _write(weights, words)


if __name__ == "__main__":
    main()
