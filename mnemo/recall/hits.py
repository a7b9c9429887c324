"""What the steps of the pipeline hand to each other."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mnemo.records import Filter, Memory
from mnemo.results import CodeResult, Kind
from mnemo.storage.backend import Found, Keys, Store

if TYPE_CHECKING:
    from mnemo.embedding.protocol import Vectors


@dataclass(frozen=True, slots=True)
class Search:
    """What is asked of one collection."""

    count: int
    floor: float
    where: Filter
    within: "Keys | None" = None
    """The keys that pass `where`; None for all of them."""


@dataclass(slots=True, eq=False)
class Hit:
    """A result in the making. One of `memory`, `code` and a turn's `passage` says what it is."""

    signals: dict[str, float]
    """What each signal adds to the evidence."""
    store: Store | None = None
    passage: Found | None = None
    memory: Memory | None = None
    code: CodeResult | None = None
    vector: "Vectors | None" = None
    is_answer: bool = False
    """It reached the default floor, whichever floor was asked for."""
    via: "Hit | None" = None
    later: "list[Hit]" = field(default_factory=list)

    @property
    def evidence(self) -> float:
        return sum(self.signals.values())

    def move_to(self, evidence: float, reason: str) -> None:
        self.signals[reason] = self.signals.get(reason, 0.0) + evidence - self.evidence

    @property
    def id(self) -> str:
        if record := self.memory or self.code:
            return record.id
        assert self.passage
        return f"{self.passage.owner}:{self.passage.turn}"

    @property
    def kind(self) -> Kind:
        if self.memory:
            return "note" if self.memory.status == "inbox" else "memory"
        return "code" if self.code else "episode"

    @property
    def text(self) -> str:
        """The part that matched."""
        source = self.passage or self.memory or self.code
        assert source
        return source.text


def ranked(hits: list[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: -hit.evidence)
