"""Deliberate questions: the features that mnemo finds for them, and the weights of `remember`."""

import json
import math
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression

from benches.relevance_teams import Recording, Step, Team, counting, opened, play, stored
from benches.teams import Row
from mnemo.capture.conversation import spoken
from mnemo.formulas import Features
from mnemo.recall import relevance
from mnemo.recall.calibration import sparseness_of
from mnemo.recall.cue import read_cue
from mnemo.recall.hits import FLOOR
from mnemo.recall.scoring import SIGNALS, Keywords, features_of
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

FEATURES = [*(name for names in SIGNALS.values() for name in names), "feedback for a task"]
WEIGHT_OF_KIND = {"unrelated": 1.6, "another project's": 0.3, "word": 0.3, "prompt": 0.02}
"""Another project's question is sometimes answered after all, and most real prompts ask for nothing."""
MADE_UP = ("word", "another project's")
SMALL_STORE = 0.5
NO_MODEL = 0.2
RIVALS = 5
"""The wanted memory is compared with this many of the best others, which together count twice."""

_SIZES = (1, 2, 3, 5, 5, 8, 12, 20, 40, 1000)
_SINGLE_WORDS = 15
_DRAWN = 0.4
_CANDIDATES = 16


@dataclass
class Question:
    cue: str
    kind: str
    sets: set[str]
    """The names of the sets that its cue and its store come from."""
    weight: float
    wanted: set[str]
    outdated: set[str]
    """Neither right nor wrong: they bring their correction along."""
    ids: list[str]
    table: np.ndarray
    """A row of `FEATURES` for each of `ids`."""


@dataclass
class FactStore:
    name: str
    size: int
    questions: list[Question]
    prompts: Recording
    """The set's own cues as prompts, three to a conversation."""


def record_facts(
    path: Path, others: Sequence[Path], words: dict[str, float], place: Path, provider: str
) -> list[FactStore]:
    """Stores of one set of invented memories, from a single memory up to all of them."""
    data, chance, recorded = json.loads(path.read_text("utf-8")), random.Random(0), []
    for number, count in enumerate(_SIZES):
        folder = place / f"{path.stem}-{provider}-{number}"
        folder.mkdir(exist_ok=True)
        chosen = chance.sample(data["memories"], min(count, len(data["memories"])))
        with opened(folder / "home", folder, provider) as memory, counting(words):
            ws, ids = stored(memory, chosen)
            own = [it for it in data["questions"] if ids.keys() & it["want"]]
            unrelated = [it for it in data["questions"] if not it["want"]]
            own += chance.sample(unrelated, min(len(unrelated), 2 + len(own)))
            chance.shuffle(own)
            made = [*_single_words(chosen, chance), *_of_other_projects(others, len(own) // 4 + 1, chance)]
            weight = 1 if count > len(chosen) else SMALL_STORE
            # In a small store, cues that have no answer were drawn more often than the set has them.
            questions = [
                _asked(ws, it, ids, path.stem, weight * (1 if it["want"] or weight == 1 else _DRAWN))
                for it in (*own, *made)
            ]
            labels = {it.cue: (it.wanted, it.outdated) for it in questions}
            steps = [Step("prompt", {"prompt": it["cue"]}, it["cue"]) for it in own]
            played = [play(ws, steps[at : at + 3], labels) for at in range(0, len(steps), 3)]
            prompts = Recording(folder / "home", folder, provider, played, [])
            recorded.append(FactStore(path.stem, len(chosen), questions, prompts))
    return recorded


def record_prompts(team: Team, recording: Recording) -> list[Question]:
    """A team's prompts, each as though it had been given to `remember`."""
    prompts = (it for steps in recording.own for it in steps if it.moment.kind == "prompt")
    asked = [{"cue": spoken(it.moment.text), "kind": "prompt", "want": it.wanted} for it in prompts]
    ids = {id: id for it in asked for id in it["want"]}
    return [_asked(recording.ws, it, ids, team.name, 1) for it in asked if it["cue"].strip()]


def _single_words(memories: Sequence[Row], chance: random.Random) -> Iterator[Row]:
    for memory in chance.sample(memories, min(len(memories), _SINGLE_WORDS)):
        if words := [word for word in re.findall("[A-Za-z]{5,}", memory["text"]) if terms(word)]:
            word = chance.choice(words)
            holding = [it["key"] for it in memories if terms(word)[0] in terms(it["text"])]
            yield {"cue": word, "kind": "word", "want": holding}


def _of_other_projects(paths: Sequence[Path], count: int, chance: random.Random) -> Iterator[Row]:
    for path in paths:
        answerable = [it for it in json.loads(path.read_text("utf-8"))["questions"] if it["want"]]
        for question in chance.sample(answerable, count):
            yield {"cue": question["cue"], "kind": "another project's", "want": [], "from": path.stem}


def _asked(ws: Workspace, question: Row, ids: Mapping[str, str], name: str, weight: float) -> Question:
    store, cue = ws.store(ws.project.id), read_cue(ws, question["cue"])
    index = store.index("memories")
    keywords = Keywords(index, index.size(), cue.terms, cue.optional)
    keys = keywords.best(_CANDIDATES, None)
    if cue.vector is not None:
        keys = np.union1d(keys, index.nearest(cue.vector, _CANDIDATES)[0])
    sparseness = sparseness_of(index.size().passages)
    features = features_of(cue, keywords, keywords.table(keys), index.vectors(keys), 0, sparseness)
    memories = [store.get([passage.owner])[0] for passage in index.passages(keys)]
    features["feedback for a task"] = np.array([cue.is_task and it.type == "feedback" for it in memories])
    return Question(
        question["cue"],
        question["kind"],
        {name, question.get("from", name)},
        weight * WEIGHT_OF_KIND.get(question["kind"], 1) * (1 if ws.embedder else NO_MODEL),
        {ids[key] for key in question["want"] if key in ids},
        {ids[key] for key in question.get("stale", []) if key in ids},
        [memory.id for memory in memories],
        np.array([features[name] for name in FEATURES], float).T,
    )


def fit_questions(questions: Sequence[Question]) -> dict[str, Features]:
    """`asked` orders hits and decides on silence, and `right` turns its evidence into a probability."""
    questions = [it for it in questions if it.ids]
    deviation = np.concatenate([it.table for it in questions]).std(axis=0)
    deviation[FEATURES.index("bias")] = 0.1
    slopes = np.array([name in ("meaning", "words alone") for name in FEATURES], float)
    for _ in range(4):  # Which hits are the rivals depends on the weights.
        rows, weights = zip(*(row for it in questions for row in _comparisons(it, slopes)), strict=True)
        table = np.array(rows) / deviation
        model = LogisticRegression(fit_intercept=False, solver="newton-cholesky")
        model.fit(np.vstack([table, -table]), np.repeat([1, 0], len(table)), weights * 2)
        slopes = model.coef_[0] / deviation
    slopes /= slopes[FEATURES.index("meaning")]
    slopes[FEATURES.index("bias")] += FLOOR
    return {
        "asked": dict(zip(FEATURES, slopes.round(3).tolist(), strict=True)),
        "right": _calibrated([it for it in questions if it.kind != "prompt"], slopes),
    }


def _comparisons(question: Question, slopes: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Differences that should be positive. Silence is a row of zeros, and beats every hit where none is wanted."""
    ranked = [(question.ids[at], question.table[at]) for at in np.argsort(-(question.table @ slopes))]
    if not question.wanted:
        yield -ranked[0][1], question.weight
    elif (best := next((row for id, row in ranked if id in question.wanted), None)) is not None:
        yield best, question.weight
        rivals = [row for id, row in ranked if id not in question.wanted | question.outdated]
        yield from ((best - row, 2 * question.weight / RIVALS) for row in rivals[:RIVALS])


def _calibrated(questions: Sequence[Question], slopes: np.ndarray) -> Features:
    rows, right = [], []
    for question in questions:
        found = question.table @ slopes
        for id, evidence in zip(question.ids, found, strict=True):
            if id not in question.outdated and evidence >= FLOOR:
                rows.append((evidence, found.max() - evidence))
                right.append(id in question.wanted)
    model = LogisticRegression(C=math.inf).fit(rows, right)
    values = np.round([*model.intercept_, *model.coef_[0]], 3).tolist()
    return dict(zip(("bias", "evidence", "behind"), values, strict=True))


def answers(store: FactStore, weights: dict[str, Features]) -> list[tuple[Question, list[tuple[str, float]]]]:
    """What `remember` itself returns for each question, as ids and scores."""
    recording = store.prompts
    with opened(recording.home, recording.project, recording.provider) as memory, using(weights):
        replies = [memory.remember(it.cue, reinforce=False).results for it in store.questions]
    return [
        (question, [(it.id, it.score) for it in results])
        for question, results in zip(store.questions, replies, strict=True)
    ]


def is_right(question: Question, found: Sequence[tuple[str, float]]) -> bool:
    first = {id for id, _ in found[: 1 if question.kind in ("keyword", "sibling") else 3]}
    return bool(first & question.wanted) if question.wanted else not found


def using(weights: dict[str, Features]) -> Any:
    relevance._prior.cache_clear()
    return patch.dict(relevance.weights(), weights)
