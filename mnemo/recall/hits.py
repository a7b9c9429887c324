"""What the steps of the pipeline hand to each other."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING

from mnemo.recall import weights
from mnemo.recall.scale import as_score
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
    trims: bool = False
    """Whether the floor rises with the best hit: beside a clear answer, a faint match is noise."""

    def floor_below(self, best: float, benefit: float = 0.0) -> float:
        """`benefit` is what every hit gained by the doubt. All but the best have to earn half of it back."""
        if not self.trims:
            return self.floor
        return max(self.floor, min(best, self.floor + benefit / 2), weights.RELATIVE_FLOOR * as_score(best))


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
    evidence: float = field(init=False)
    """The sum of the signals. Change them with `add` and `move_to`."""

    def __post_init__(self) -> None:
        self.evidence = sum(self.signals.values())

    def add(self, signal: str, amount: float) -> None:
        self.signals[signal] = self.signals.get(signal, 0.0) + amount
        self.evidence += amount

    def move_to(self, evidence: float, reason: str) -> None:
        self.add(reason, evidence - self.evidence)
        self.evidence = evidence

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


def signals_at(signals: "dict[str, Vectors]", places: Keys) -> list[dict[str, float]]:
    """One dictionary for each of these places in the signals' arrays."""
    columns = [values[places].tolist() for values in signals.values()]
    return [dict(zip(signals, row, strict=True)) for row in zip(*columns, strict=True)]


def ranked(hits: list[Hit]) -> list[Hit]:
    return sorted(hits, key=attrgetter("evidence"), reverse=True)
