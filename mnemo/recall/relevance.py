"""The fitted weights, and the features that a memory or a word has whatever is asked.

Each set of weights is a logistic model over named features: those here, those of a cue in `scoring.py`, and
those of a conversation in `weighing.py`. `benches/relevance.py` fits them, and counts the common words.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from mnemo import formulas
from mnemo.formulas import Features
from mnemo.records import Memory, MemoryType
from mnemo.text.english import FOREIGN_WORDS, STOP_WORDS
from mnemo.text.passages import PASSAGE_BYTES
from mnemo.text.terms import terms

RULE_TYPES: tuple[MemoryType, ...] = ("feedback", "user")
"""The types that say how to work, whatever the subject."""
BRIEF_BYTES = 160
TRACED = ("earlier meaning", "earlier words", "words of the work", "files of the work")
"""The features that a conversation carries from one moment to the next."""

_MOST_TRACED = 200
_USUAL_BYTES = 250
_ORDER = re.compile(r"(?:always|never|do not|don['’]t|before|only ever)\b", re.IGNORECASE)
_THAI = re.compile("[\u0e01-\u0e5b]+")
_THAI_WORD = 4
_PLAIN_WORD = re.compile(r"(?<![^\s¿¡(])[a-z\u00df-\u024f]+(?=[\s,;:?!)]|\.(?!\S)|$)")
_OPENING = 300


@dataclass(frozen=True, slots=True)
class Activity:
    """Something that was just said or done."""

    kind: Literal["prompt", "failure", "command", "read", "edit"]
    text: str
    """The prompt, the error, the command, or a file's path and the part of it that was read or written."""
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
        new = {it.memory.id: [round(it.features[name], 2) for name in TRACED] for it in weighed}
        self.best = dict(
            [*(it for it in self.best.items() if it[0] not in new), *new.items()][-_MOST_TRACED:]
        )

    def as_state(self) -> dict[str, object]:
        return {"prompts": self.prompts, "actions": self.actions, "best": self.best}


@dataclass(frozen=True, slots=True)
class Weighed:
    memory: Memory
    passage: str
    """The part of it that fits the moment best."""
    model: str
    features: Features
    chance: float
    """That it bears on what the conversation is doing."""


def weights() -> dict[str, Features]:
    return formulas.weights_beside(__file__)


@cache
def common_words() -> dict[str, float]:
    """The rarity, below 1, of the terms that programmers use whatever their project."""
    lines = Path(__file__).with_name("common_words.txt").read_text(encoding="utf-8").splitlines()
    return {term: float(rarity) for rarity, *listed in map(str.split, lines) for term in listed}


def probability(model: str, features: Features) -> float:
    return formulas.chance(formulas.logit(weights()[model], features))


def is_rule(memory: Memory) -> bool:
    """By its type, or by its first words, since many people give no type."""
    return memory.type in RULE_TYPES or bool(_ORDER.match(memory.text))


def prior(memory: Memory) -> float:
    """The chance that a conversation needs it, before anything has been said."""
    return _prior(*_form(memory, memory.text))


@lru_cache(maxsize=4096)
def _prior(*form: int) -> float:
    return probability("start", _traits(*form))


def traits(memory: Memory, text: str) -> Features:
    """The features that a memory has at any moment. `text` is all of it, or a passage."""
    return _traits(*_form(memory, text))


def _form(memory: Memory, text: str) -> tuple[int, int, int, int]:
    about_code = any(ref.kind == "code" for ref in memory.refs)
    return is_rule(memory), memory.type == "reference", about_code, min(len(text), PASSAGE_BYTES)


def _traits(rule: int, reference: int, about_code: int, length: int) -> Features:
    return {
        "rule": rule,
        "reference": reference,
        "about code": about_code,
        "length": math.log(max(length, BRIEF_BYTES) / _USUAL_BYTES),
        "brevity": math.log(BRIEF_BYTES / min(max(length, BRIEF_BYTES / 2), BRIEF_BYTES)),
    }


def rarity(term: str) -> float:
    """In programming at large. Other scripts have no table: their short words and pieces are mostly common."""
    if term.isascii():
        return common_words().get(term, 1.0)
    if _THAI.match(term):
        return 0.5 if len(term) == _THAI_WORD else 0.01
    return {1: 0.1, 2: 0.7, 3: 0.7}.get(len(term), 1.0)


def word_counts(text: str) -> Counter[str]:
    """In the order of the text.

    Thai has few letters, so any two texts share pairs of them. Longer runs stand in for its words.
    """
    counts = Counter(terms(text))
    for run in () if text.isascii() else _THAI.findall(text):
        dict.update(counts, {run[at : at + _THAI_WORD]: 1 for at in range(len(run) - _THAI_WORD + 1)})
    for word in function_words(text):
        del counts[word]
    return counts


@lru_cache(maxsize=2048)
def words_in(text: str) -> frozenset[str]:
    """The same memories and the same answer come up at one moment after another."""
    return frozenset(word_counts(text))


def is_foreign(text: str) -> bool:
    """Whether it is prose in Latin letters, and not English."""
    words = _PLAIN_WORD.findall(text[:_OPENING].lower())
    listed, stops = (len(it.intersection(words)) for it in (FOREIGN_WORDS, STOP_WORDS))
    if listed > max(1, stops):
        return True
    if 8 * stops > len(words) or (len(words) < 4 and not listed):
        return False
    english = sum(word in STOP_WORDS or terms(word)[0] in common_words() for word in words if word.isascii())
    return 4 * english <= len(words)


def function_words(text: str) -> frozenset[str]:
    """The terms that say nothing in a foreign text. The index leaves out only those of English."""
    words = _PLAIN_WORD.findall(text) + text.lower().split()[:1] if is_foreign(text) else ()
    return frozenset(terms(" ".join(word for word in words if len(word) < 3 or word in FOREIGN_WORDS)))
