"""How likely a memory is to matter at one moment of a conversation, or in a conversation yet to begin.

Each is a logistic model over named features, none of which depends on the size of the store.
`benches/relevance.py` fits the weights, and counts the words that are common in programming at large.
"""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.pending import embed_backlog
from mnemo.recall.calibration import can_read, standing_out
from mnemo.recall.cue import READ_CHARACTERS
from mnemo.recall.scoring import IMAGINED_PASSAGES, Keywords
from mnemo.records import WRITTEN, Memory, MemoryType
from mnemo.storage.backend import Store
from mnemo.text import bm25
from mnemo.text.passages import PASSAGE_BYTES
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

Features = dict[str, float]
Kind = Literal["prompt", "failure", "command", "read", "edit"]

RULE_TYPES: tuple[MemoryType, ...] = ("feedback", "user")
"""The types that say how to work, whatever the subject."""
TRACED = ("earlier meaning", "earlier words", "words of the work", "files of the work")
"""The features that a conversation carries from one moment to the next."""

_CANDIDATES = 12
"""From each store, by words and again by meaning."""
_RUNNER_UP = 5
_MOST_TRACED = 200
_ANSWER_CHARACTERS = 1500
_JARGON = (0.6, 0.8)
"""The range of English text. Another language is far outside it, which says nothing about the memory."""
_USUAL_BYTES = 250
BRIEF_BYTES = 160
_ORDER = re.compile(r"(?:always|never|do not|don['’]t|before|only ever)\b", re.IGNORECASE)
_THAI = re.compile("[\u0e01-\u0e5b]+")
_THAI_WORD = 4
_COMMAND = re.compile(r"`[a-z]+ [-a-z]")


@dataclass(frozen=True, slots=True)
class Activity:
    """Something that was just said or done."""

    kind: Kind
    text: str
    """The prompt, the error, the command, or a file's path and the part of it that was read or written."""
    answer: str = ""
    """What the agent said last."""
    anchored: Sequence[Memory] = ()
    """The memories with a ref to the file."""

    @property
    def is_said(self) -> bool:
        """Only these are embedded."""
        return self.kind in ("prompt", "failure")


@dataclass(slots=True)
class Trail:
    """The best evidence that memories have had in a conversation so far. It holds no text."""

    prompts: int = 0
    actions: int = 0
    best: dict[str, list[float]] = field(default_factory=dict)
    """By id, in the order of `TRACED`. The memory that came up last is last."""

    def follow(self, activity: Activity, weighed: Iterable["Weighed"]) -> None:
        self.prompts += activity.kind == "prompt"
        self.actions += activity.kind != "prompt"
        for it in weighed:
            self.best.pop(it.memory.id, None)
            self.best[it.memory.id] = [round(it.features[name], 2) for name in TRACED]
        self.best = dict(list(self.best.items())[-_MOST_TRACED:])


@dataclass(frozen=True, slots=True)
class Weighed:
    memory: Memory
    passage: str
    """The part of it that fits the moment best."""
    model: str
    features: Features

    @property
    def chance(self) -> float:
        """That it bears on what the conversation is doing."""
        return probability(self.model, self.features)


@dataclass(frozen=True, slots=True)
class _Candidate:
    memory: Memory
    passage: str
    terms: frozenset[str]
    rarities: Mapping[str, float]
    """Of the moment's terms, in its store."""
    vector: "Vectors | None"


@cache
def weights() -> dict[str, Features]:
    """By model, and then by feature."""
    fitted: dict[str, Features] = json.loads(files(__package__).joinpath("relevance.json").read_bytes())
    return fitted


@cache
def common_words() -> dict[str, float]:
    """The rarity, below 1, of the terms that programmers use whatever their project."""
    lines = files(__package__).joinpath("common_words.txt").read_text(encoding="utf-8").splitlines()
    return {term: float(rarity) for rarity, *listed in map(str.split, lines) for term in listed}


def probability(model: str, features: Features) -> float:
    fitted = weights()[model]
    logit = fitted["bias"] + sum(weight * features.get(name, 0) for name, weight in fitted.items())
    return 1 / (1 + math.exp(-logit))


def is_rule(memory: Memory) -> bool:
    """By its type, or by its first words, since many people give no type."""
    return memory.type in RULE_TYPES or bool(_ORDER.match(memory.text))


def prior(memory: Memory) -> float:
    """The chance that a conversation needs it, before anything has been said."""
    return probability("start", traits(memory, memory.text))


def traits(memory: Memory, text: str) -> Features:
    """The features that a memory has at any moment."""
    opening = text[:PASSAGE_BYTES]
    return {
        "rule": is_rule(memory),
        "reference": memory.type == "reference",
        "about code": any(ref.kind == "code" for ref in memory.refs),
        "names a command": bool(_COMMAND.search(opening)),
        "length": math.log(max(len(opening), BRIEF_BYTES) / _USUAL_BYTES),
        "brevity": math.log(BRIEF_BYTES / min(max(len(opening), BRIEF_BYTES / 2), BRIEF_BYTES)),
    }


def weigh(ws: Workspace, activity: Activity, trail: Trail) -> list[Weighed]:
    """The memories and notes that could bear on a moment, the likeliest first."""
    stores = [store for store in ws.stores() if store.index("memories").size().passages]
    if not stores:
        return []
    text = ws.redact(activity.text[: 4 * READ_CHARACTERS].encode(errors="replace").decode())[:READ_CHARACTERS]
    said, answered = _words(text), _words(activity.answer[:_ANSWER_CHARACTERS])
    if embeds := activity.is_said and bool(ws.embedder):
        embed_backlog(ws, [store.index("memories") for store in stores], hurried=True)
    vector = ws.embed_cue(text) if embeds and can_read(ws, text) else None
    found = [it for store in stores for it in _candidates(store, activity, said, answered, vector)]
    meanings = _meanings(ws, text, vector, found)
    runner_up = max(0, sorted([*meanings.values(), *[0.0] * _RUNNER_UP])[-_RUNNER_UP])
    anchored = {memory.id for memory in activity.anchored}

    weighed = []
    for place, it in enumerate(found):
        features = traits(it.memory, it.passage) | _shared_words(said, it)
        features |= {
            "jargon": float(np.clip(_power(it.terms, 1) / (len(it.terms) or 1), *_JARGON)),
            "answer": _shared_words(answered, it)["word cosine"],
            "file": (it.memory.id in anchored) / math.sqrt(len(anchored) or 1),
            "opening": not trail.prompts,
            "work so far": math.log1p(trail.actions),
            activity.kind: 1,
        }
        if place in meanings:
            features |= {"meaning": meanings[place], "margin": meanings[place] - runner_up}
            features["meaning, if brief"] = meanings[place] * features["brevity"]
        features |= _with_trail(features, activity, trail, it.memory.id)
        model = ("said" if place in meanings else "said, by words") if activity.is_said else "done"
        if not (activity.is_said or ws.embedder):
            model = "done, by words"
        weighed.append(Weighed(it.memory, it.passage, model, features))
    best: dict[str, Weighed] = {}
    for one in sorted(weighed, key=lambda one: -one.chance):
        best.setdefault(one.memory.id, one)
    return list(best.values())


def _candidates(
    store: Store, activity: Activity, said: frozenset[str], answered: frozenset[str], vector: "Vectors | None"
) -> list[_Candidate]:
    index = store.index("memories")
    size = index.size()
    asked = sorted(said | answered)
    frequencies = {term: count for term, count in zip(asked, index.frequencies(asked), strict=True) if count}
    passages = size.passages + IMAGINED_PASSAGES
    rarities = {
        term: bm25.idf(count, passages) / bm25.idf(1, passages) for term, count in frequencies.items()
    }
    telling = sorted(said & rarities.keys(), key=lambda term: (-rarities[term] * _rarity(term) ** 2, term))
    keys = [Keywords(index, size, telling[: 2 * _CANDIDATES]).best(_CANDIDATES, None)]
    if vector is not None:
        keys.append(index.nearest(vector, _CANDIDATES)[0])
    if anchored := [memory.id for memory in activity.anchored if memory.scope == store.scope]:
        keys.append(index.keys_of(anchored))
    found = index.passages(np.unique(np.concatenate(keys)))
    memories = {it.id: it for it in store.get({passage.owner for passage in found}) if WRITTEN.passes(it)}
    found = [passage for passage in found if passage.owner in memories]
    vectors = index.vectors(np.array([it.key for it in found], np.int64)) if vector is not None else None
    candidates = []
    for row, passage in enumerate(found):
        memory = memories[passage.owner]
        words = _terms(passage.text) | _terms(" ".join([*memory.tags, *memory.triggers]))
        own = vectors[row] if vectors is not None and vectors[row].any() else None
        candidates.append(_Candidate(memory, passage.text, words, rarities, own))
    return candidates


def _meanings(
    ws: Workspace, text: str, vector: "Vectors | None", found: Sequence[_Candidate]
) -> dict[int, float]:
    """By place in `found`, for those that have a vector."""
    embedded = {place: it.vector for place, it in enumerate(found) if it.vector is not None}
    if vector is None or not embedded:
        return {}
    meanings = standing_out(ws, text, vector, np.array(list(embedded.values())))
    return {} if meanings is None else dict(zip(embedded, meanings.tolist(), strict=True))


def _shared_words(said: frozenset[str], candidate: _Candidate) -> Features:
    """A word counts as far as it is rare both in programming at large and in this store."""
    shared = {term: candidate.rarities.get(term, 1.0) for term in candidate.terms if term in said}
    weight = sum(_rarity(term) ** 2 * rarity for term, rarity in shared.items())
    lengths = (1 + _power(candidate.terms, 4)) * (1 + _power(said, 4))
    return {
        "shared words": math.log1p(weight),
        "word cosine": weight / math.sqrt(lengths),
        "coverage": sum(_rarity(term) ** 2 for term in shared) / (0.5 + _power(said, 2)),
        "rare here": sum(_rarity(term) * r**2 for term, r in shared.items()) / math.sqrt(len(said) + 4),
        "wordiness": math.log1p(len(said)),
    }


def _with_trail(now: Features, activity: Activity, trail: Trail, id: str) -> Features:
    """Each traced feature is the best that the memory has had, this moment included."""
    words = "earlier words" if activity.kind == "prompt" else "words of the work"
    present = {words: now["word cosine"], "files of the work": now["file"]}
    present["earlier meaning"] = now.get("meaning", 0) * (activity.kind == "prompt")
    earlier = dict(zip(TRACED, trail.best.get(id, ()), strict=False))
    return {name: max(present.get(name, 0), earlier.get(name, 0)) for name in TRACED}


def _rarity(term: str) -> float:
    """Other languages have no table. Their short words, and the pieces of unspaced ones, are mostly common."""
    if term.isascii():
        return common_words().get(term, 1.0)
    if _THAI.match(term):
        return 0.5 if len(term) == _THAI_WORD else 0.01
    return {1: 0.1, 2: 0.7, 3: 0.7}.get(len(term), 1.0)


@lru_cache(maxsize=4096)
def _power(words: frozenset[str], exponent: int) -> float:
    return sum(_rarity(term) ** exponent for term in words)


@lru_cache(maxsize=2048)
def _terms(text: str) -> frozenset[str]:
    """The same memories come up at one moment after another."""
    return _words(text)


def _words(text: str) -> frozenset[str]:
    """Thai has few letters, so any two texts share pairs of them. Longer runs stand in for its words."""
    runs = (
        run[at : at + _THAI_WORD] for run in _THAI.findall(text) for at in range(len(run) - _THAI_WORD + 1)
    )
    return frozenset([*terms(text), *runs])
