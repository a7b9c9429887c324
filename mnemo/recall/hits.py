"""What a search finds, and how well each find matches the cue.

A hit's score says only that. Its rank is its position in a list, which `order.py` decides.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from mnemo.embedding.protocol import Vectors
from mnemo.records import Memory
from mnemo.requests import Remember
from mnemo.results import CodeResult, Kind
from mnemo.storage.backend import Found, Store

if TYPE_CHECKING:
    from mnemo.storage.code.history import Commit

FLOOR = 0.35
"""By default, a hit that scores less is not returned."""
_KNEE = 0.7


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class _Hit:
    signals: Mapping[str, float]
    """What each signal adds to the evidence, in units of the default model's cosine."""
    via: str | None = None
    """The id of the hit that brought this one along."""

    @property
    def evidence(self) -> float:
        return sum(self.signals.values())

    @property
    def score(self) -> float:
        return as_score(self.evidence)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class MemoryHit(_Hit):
    """A memory or a note."""

    memory: Memory
    text: str
    """The passage that matches best."""
    vector: "Vectors | None" = None
    """That passage's."""
    relevance: float
    """The evidence before ties were broken. Floors apply to this."""
    later: tuple[str, ...] = ()
    """The ids of the newer memories that probably replace it."""

    @property
    def id(self) -> str:
        return self.memory.id

    @property
    def kind(self) -> Kind:
        return "note" if self.memory.status == "inbox" else "memory"


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class TurnHit(_Hit):
    store: Store
    passage: Found

    @property
    def id(self) -> str:
        return f"{self.passage.owner}:{self.passage.turn}"

    @property
    def text(self) -> str:
        return self.passage.text


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class CodeHit(_Hit):
    code: CodeResult

    @property
    def id(self) -> str:
        return self.code.id

    @property
    def text(self) -> str:
        return self.code.text


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class CommitHit(_Hit):
    commit: "Commit"
    path: str | None = None
    """What the file that was asked about was called in this commit."""

    @property
    def id(self) -> str:
        return self.commit.hash

    @property
    def text(self) -> str:
        return self.commit.text


Hit: TypeAlias = MemoryHit | TurnHit | CodeHit | CommitHit
SomeHit = TypeVar("SomeHit", bound=_Hit)


def best_first(hits: Iterable[SomeHit]) -> list[SomeHit]:
    return sorted(hits, key=attrgetter("evidence"), reverse=True)


def later_of(hit: Hit) -> tuple[str, ...]:
    return hit.later if isinstance(hit, MemoryHit) else ()


def as_score(evidence: float) -> float:
    """Evidence as a score in 0..1: unchanged up to the knee, and then ever closer to 1."""
    if evidence > _KNEE:
        over = evidence - _KNEE
        evidence = _KNEE + (1 - _KNEE) * over / (over + 1 - _KNEE)
    return round(max(0.0, evidence), 4)


def as_evidence(score: float) -> float:
    """The least evidence that has this score."""
    if score <= _KNEE:
        return score if score > 0 else -math.inf
    return _KNEE + (1 - _KNEE) * (score - _KNEE) / (1 - score) if score < 1 else math.inf


FIRST_HITS = 10
"""Every page is cut from a list of at least this many, so a small limit changes no order."""
DEEP_TURNS = 24
"""How many turns `deep` reorders."""
MAX_RESULTS = 100_000
RELATIVE_FLOOR = 0.5
"""By default, a hit needs this share of the best score from the same source."""


def end_of(request: Remember) -> int:
    """The position at which the page ends."""
    return min(request.offset + request.limit, MAX_RESULTS)


def count_of(request: Remember) -> int:
    return max(end_of(request), DEEP_TURNS if request.deep else FIRST_HITS)


def floor_of(request: Remember) -> float:
    """The least score."""
    return FLOOR if has_default_floor(request) else request.min_score or 0


def has_default_floor(request: Remember) -> bool:
    return request.min_score is None and request.file is None


def evidence_needed(request: Remember, best: float = 0.0, bonus: float = 0.0) -> float:
    """The default floor rises with the best hit, since beside a clear answer a faint match is noise.

    `bonus` is evidence that every hit was given alike. Only the best hit may pass on all of it.
    """
    if not has_default_floor(request):
        return as_evidence(floor_of(request))
    return max(FLOOR, min(best, FLOOR + bonus / 2), RELATIVE_FLOOR * as_score(best))
