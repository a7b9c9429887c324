"""What happens in a conversation, what it has been shown so far, and the lines that are chosen for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from mnemo.capture.conversation import spoken
from mnemo.records import Memory

if TYPE_CHECKING:
    from mnemo.recall.precedents import Precedent

OPENINGS = ("start", "subagent")
_SAID_CHARACTERS = 20_000

MomentKind = Literal["start", "subagent", "prompt", "command", "failure", "file"]


@dataclass(frozen=True, slots=True)
class FileUse:
    path: str
    """From the root of the workspace's checkout. The file may not exist."""
    lines: tuple[tuple[int, int], ...] = ()
    """First and last, counted from 1. Without any, it is the whole file."""
    edited: bool = False
    written: str = ""
    """What an edit put there, if the host says."""


@dataclass(frozen=True)
class Moment:
    kind: MomentKind
    text: str = ""
    """The prompt, the shell command or the error."""
    command: str = ""
    """The shell command that failed."""
    files: tuple[FileUse, ...] = ()
    transcript: str | None = None
    host: str = ""
    session: str = ""

    @cached_property
    def said(self) -> str:
        """The words of a prompt or an error. Only these are compared by meaning."""
        return spoken(self.text[:_SAID_CHARACTERS]) if self.kind in ("prompt", "failure") else ""


@dataclass(frozen=True, slots=True)
class SoFar:
    """What a conversation has had since it started or was last compacted."""

    shown: Mapping[str, str]
    """The ids that were printed whole, each with the kind of moment at which it last was."""
    room: int
    """Bytes for the chosen lines, with one for each line's break. The frame is already taken off."""
    state: dict[str, Any] = field(default_factory=dict)
    """`choose` may replace its values, and it is kept as JSON. It must stay small and quote nothing that was said."""
    cut: frozenset[str] = frozenset()
    """The ids that were printed only in part."""


@dataclass(frozen=True, slots=True)
class Choice:
    memory: Memory | None
    """None for a precedent, and for a heading or a notice, which is printed only at an opening or beside an entry."""
    line: str
    reason: str = ""
    """In plain words. It is logged, so it quotes no prompt, command, error or memory."""
    probability: float = 1.0
    whole: bool = True
    """A cut entry or a pointer does not count as shown, though the same line is never printed twice."""
    promised: bool = False
    """A pin or an explicit scope, which arrives even when the budget is spent."""
    precedent: "Precedent | None" = None

    @classmethod
    def of(
        cls,
        memory: Memory | None,
        line: str,
        reason: str = "",
        probability: float = 1.0,
        *,
        promised: bool = False,
    ) -> "Choice":
        """For a memory's entry, which ends in "…" if it is not whole."""
        return cls(memory, line, reason if memory else "", probability, not line.endswith("…"), promised)

    @property
    def id(self) -> str:
        """Empty for a heading or a notice."""
        shown = self.memory or self.precedent
        return shown.id if shown else ""
