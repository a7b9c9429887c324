"""Earlier work that may bear on a task: the outcome of a request in a conversation, or a commit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol


@dataclass(frozen=True, slots=True)
class Precedent:
    kind: Literal["conversation", "commit"]
    id: str
    """What `show` takes."""
    request: str
    """What was asked for, or a commit's subject."""
    conclusion: str
    """What the agent said in the end, or a commit's body."""
    paths: tuple[str, ...]
    """The files that were edited, from the checkout's root."""
    time: datetime


class Precedents(Protocol):
    """All those of one kind, by the terms of their requests, conclusions and paths."""

    def count(self) -> int: ...

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        """How many precedents hold each term."""

    def best(self, terms: Sequence[str], count: int) -> list[Precedent]:
        """Those with the highest BM25, in any order."""
