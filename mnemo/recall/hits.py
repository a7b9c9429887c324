"""What a search finds, and how well each find matches the cue.

A hit's score is the chance that it answers the cue. Its rank is its position in a list, which `order.py` decides.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from mnemo.embedding.protocol import Vectors
from mnemo.recall.relevance import probability, weights
from mnemo.records import Memory
from mnemo.requests import Remember
from mnemo.results import CodeResult, Kind
from mnemo.storage.backend import Found, Store

if TYPE_CHECKING:
    from mnemo.storage.code.history import Commit

FLOOR = 0.35
"""The evidence that a hit needs by default. The weights of a question are fitted to this mark."""
FAINT = 0.003
"""The score that it needs as well, since beside a clear answer a faint match is noise."""
_KNEE = 0.7


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class _Hit:
    signals: Mapping[str, float]
    """What each signal adds to the evidence, in units of the default model's cosine."""
    via: str | None = None
    """The id of the hit that brought this one along."""
    best: float = -math.inf
    """The evidence of the best hit of its kind."""

    @property
    def evidence(self) -> float:
        return sum(self.signals.values())

    @property
    def score(self) -> float:
        return as_score(self.evidence, self.best)

    def reaches(self, needed: float) -> bool:
        return self.evidence >= needed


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

    def reaches(self, needed: float) -> bool:
        return self.relevance >= needed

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
    """Code has a ranking and a score of its own. High scores are stretched to serve as evidence."""

    code: CodeResult

    @classmethod
    def scoring(cls, code: CodeResult, score: float) -> "CodeHit":
        over = max(0.0, min(score, 0.9999) - _KNEE)
        evidence = min(max(score, 1e-4), _KNEE) + (1 - _KNEE) * over / (1 - _KNEE - over)
        return cls(signals={"code": evidence}, code=code)

    @property
    def score(self) -> float:
        over = max(0.0, self.evidence - _KNEE)
        return round(self.evidence - over + (1 - _KNEE) * over / (over + 1 - _KNEE), 4)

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


def as_score(evidence: float, best: float = -math.inf) -> float:
    """The chance that a hit answers the cue, beside a best hit with the evidence `best`."""
    return round(probability("right", {"evidence": evidence, "behind": max(0, best - evidence)}), 4)


def as_evidence(score: float, best: float = -math.inf) -> float:
    """The least evidence that has this score."""
    if not 0 < score < 1:
        return math.inf if score > 0 else -math.inf
    fitted = weights()["right"]
    alone = (math.log(score / (1 - score)) - fitted["bias"]) / fitted["evidence"]
    return alone + max(0, best - alone) * fitted["behind"] / (fitted["behind"] - fitted["evidence"])


FIRST_HITS = 10
"""Every page is cut from a list of at least this many, so a small limit changes no order."""
DEEP_TURNS = 24
"""How many turns `deep` reorders."""
MAX_RESULTS = 100_000


def end_of(request: Remember) -> int:
    """The position at which the page ends."""
    return min(request.offset + request.limit, MAX_RESULTS)


def count_of(request: Remember) -> int:
    return max(end_of(request), DEEP_TURNS if request.deep else FIRST_HITS)


def floor_of(request: Remember) -> float:
    """The least score."""
    return FAINT if has_default_floor(request) else request.min_score or 0


def has_default_floor(request: Remember) -> bool:
    return request.min_score is None and request.file is None


def evidence_needed(request: Remember, best: float = -math.inf) -> float:
    needed = as_evidence(floor_of(request), best)
    return max(FLOOR, needed) if has_default_floor(request) else needed


def passing(request: Remember, hits: Sequence[SomeHit]) -> list[SomeHit]:
    """Those hits of one kind that reach the floor beside the best of them, which they are told. Best first."""
    best = max((hit.evidence for hit in hits), default=0)
    needed = evidence_needed(request, best)
    return best_first(replace(hit, best=best) for hit in hits if hit.reaches(needed))
