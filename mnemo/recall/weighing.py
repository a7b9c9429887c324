"""How likely each memory is to matter at one moment of a conversation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mnemo.formulas import Features
from mnemo.pending import embed_backlog
from mnemo.recall.calibration import crowding_of, standing_out
from mnemo.recall.cue import GIST_CHARACTERS, Cue, analysed, cleaned
from mnemo.recall.relevance import (
    TRACED,
    Activity,
    Trail,
    Weighed,
    probability,
    rarity,
    traits,
    words_in,
)
from mnemo.recall.scoring import Keywords, features_of, rarities
from mnemo.records import WRITTEN, Memory
from mnemo.storage.backend import Keys, Store
from mnemo.workspace import Workspace

_CANDIDATES = 12
"""From each store, by words and again by meaning."""
_RUNNER_UP = 5
_ANSWER_CHARACTERS = 1500


@dataclass(frozen=True, slots=True)
class _Candidate:
    memory: Memory
    passage: str
    features: Features


def weigh(ws: Workspace, activity: Activity, answer: str, trail: Trail) -> list[Weighed]:
    """The memories and notes that could bear on a moment, the likeliest first. `answer` is the agent's last."""
    stores = [store for store in ws.stores() if store.index("memories").size().passages]
    if not stores:
        return []
    text, cue = cleaned(ws, activity.text), None
    if activity.is_said:
        if ws.embedder:
            embed_backlog(ws, [store.index("memories") for store in stores], hurried=True)
        cue = analysed(ws, text, embedded=GIST_CHARACTERS)
    said, answered = words_in(text), words_in(answer[:_ANSWER_CHARACTERS])
    found = [it for store in stores for it in _candidates(ws, store, activity, cue, said, answered)]
    meanings = sorted([0.0] * _RUNNER_UP + [it.features.get("standing out", 0) for it in found])
    anchored = {memory.id for memory in activity.anchored}
    moment = {
        "opening": not trail.prompts,
        "work so far": math.log1p(trail.actions),
        "wordiness": math.log1p(len(said)),
        "question": bool(cue and cue.is_question),
        "read": activity.kind == "read",
        "failure": activity.kind == "failure",
    }

    weighed = []
    for it in found:
        features = traits(it.memory, it.passage) | it.features | moment
        features["file"] = (it.memory.id in anchored) / math.sqrt(len(anchored) or 1)
        if by_meaning := "standing out" in features:
            features["margin"] = features["standing out"] - meanings[-_RUNNER_UP]
            features["behind, if asked"] = (meanings[-1] - features["standing out"]) * moment["question"]
            features["margin, if asked"] = features["margin"] * moment["question"]
            features["meaning, if brief"] = features["standing out"] * features["brevity"]
        features |= _with_trail(features, activity, trail, it.memory.id)
        model = ("said" if cue else "done") + ("" if (by_meaning if cue else ws.embedder) else ", by words")
        weighed.append(Weighed(it.memory, it.passage, model, features, probability(model, features)))
    best: dict[str, Weighed] = {}
    for one in sorted(weighed, key=lambda one: -one.chance):
        best.setdefault(one.memory.id, one)
    return list(best.values())


def _candidates(
    ws: Workspace,
    store: Store,
    activity: Activity,
    cue: Cue | None,
    said: frozenset[str],
    answered: frozenset[str],
) -> list[_Candidate]:
    index = store.index("memories")
    size = index.size()
    here = rarities(index, size, sorted(said | answered))
    telling = sorted(said & here.keys(), key=lambda term: (-here[term] * rarity(term) ** 2, term))
    keys = [Keywords(index, size, telling[: 2 * _CANDIDATES]).best(_CANDIDATES, None)]
    vector = cue.vector if cue and cue.scale else None
    if vector is not None:
        keys.append(index.nearest(vector, _CANDIDATES)[0])
    if anchored := [memory.id for memory in activity.anchored if memory.scope == store.scope]:
        keys.append(index.keys_of(anchored))
    passages = index.passages(np.array(sorted({key for own in keys for key in own.tolist()}), np.int64))
    memories = {it.id: it for it in store.get({it.owner for it in passages}) if WRITTEN.passes(it)}
    passages = [passage for passage in passages if passage.owner in memories]
    found = []
    for passage in passages:
        memory = memories[passage.owner]
        own = words_in(passage.text) | words_in(" ".join([*memory.tags, *memory.triggers]))
        features = _shared_words(said, own, here)
        features["answer"] = _shared_words(answered, own, here)["word cosine"]
        found.append(_Candidate(memory, passage.text, features))
    if cue and found:
        _add_cue(ws, store, cue, np.array([passage.key for passage in passages], np.int64), found)
    return found


def _add_cue(ws: Workspace, store: Store, cue: Cue, keys: Keys, found: Sequence[_Candidate]) -> None:
    """What `remember` would weigh, and the meaning again, apart from the everyday talk of a conversation."""
    index = store.index("memories")
    size, vectors = index.size(), index.vectors(keys)
    keywords = Keywords(index, size, cue.terms, cue.optional)
    crowding = crowding_of(ws, store, "memories", size) if cue.scale else 0
    for name, values in features_of(cue, keywords, keywords.table(keys), vectors, crowding).items():
        for it, value in zip(found, values.tolist(), strict=True):
            it.features[name] = value
    if cue.scale and cue.vector is not None and vectors.shape[1] == len(cue.vector):
        standing = standing_out(ws, cue.text, cue.vector, vectors)
        for it, vector, value in zip(
            found, vectors, [] if standing is None else standing.tolist(), strict=False
        ):
            if vector.any():
                it.features["standing out"] = value


def _shared_words(said: frozenset[str], held: frozenset[str], here: Mapping[str, float]) -> Features:
    """A word counts as far as it is rare both in programming at large and in this store."""
    shared = [(rarity(term), here.get(term, 1.0)) for term in said & held]
    weight = sum(general**2 * local for general, local in shared)
    return {
        "shared words": math.log1p(weight),
        "word cosine": weight / math.sqrt((1 + _power(held)) * (1 + _power(said))),
        "rare here": sum(general * local**2 for general, local in shared) / math.sqrt(len(said) + 4),
    }


def _with_trail(now: Features, activity: Activity, trail: Trail, id: str) -> Features:
    """Each traced feature is the best that the memory has had, this moment included."""
    words = "earlier words" if activity.kind == "prompt" else "words of the work"
    present = {words: now["word cosine"], "files of the work": now["file"]}
    present["earlier meaning"] = now.get("standing out", 0) * (activity.kind == "prompt")
    earlier = dict(zip(TRACED, trail.best.get(id, ()), strict=False))
    return {name: max(present.get(name, 0), earlier.get(name, 0)) for name in TRACED}


@lru_cache(maxsize=4096)
def _power(words: frozenset[str]) -> float:
    return sum(rarity(term) ** 4 for term in words)
