"""Which memories bear on one moment of a conversation. None is strengthened by being chosen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from mnemo import dates
from mnemo.agents.context import BUDGET, ENTRY_BYTES, entry, opening
from mnemo.capture.conversation import spoken
from mnemo.recall.hits import MemoryHit
from mnemo.records import WRITTEN, Filter, Memory, Use
from mnemo.storage.backend import Store
from mnemo.text.frame import size
from mnemo.workspace import Workspace

PER_PROMPT = 5
PER_FILE = 8
_PROMPT_CHARACTERS = 20_000

MomentKind = Literal["start", "subagent", "prompt", "command", "failure", "file"]


@dataclass(frozen=True, slots=True)
class FileUse:
    path: str
    """From the root of the workspace's checkout. The file may not exist."""
    lines: tuple[tuple[int, int], ...] = ()
    """First and last, counted from 1. Without any, it is the whole file."""
    edited: bool = False


@dataclass(frozen=True, slots=True)
class Moment:
    kind: MomentKind
    text: str = ""
    """The prompt, the shell command or the error."""
    command: str = ""
    """The shell command that failed."""
    files: tuple[FileUse, ...] = ()
    transcript: str | None = None
    host: str = ""


@dataclass(frozen=True, slots=True)
class SoFar:
    """What a conversation has had since it started or was last compacted."""

    shown: Mapping[str, str]
    """The ids that were printed whole, each with the kind of moment at which it last was."""
    room: int
    """Bytes for the chosen lines, with one for each line's break. The frame is already taken off."""
    state: dict[str, Any] = field(default_factory=dict)
    """`choose` may change it, and it is kept as JSON. It must stay small and quote nothing that was said."""
    cut: frozenset[str] = frozenset()
    """The ids that were printed only in part."""


@dataclass(frozen=True, slots=True)
class Choice:
    memory: Memory | None
    """None for a heading or a notice, which is printed only at an opening or beside a memory."""
    line: str
    reason: str = ""
    """In plain words. It is logged, so it quotes no prompt, command, error or memory."""
    probability: float = 1.0
    whole: bool = True
    """A cut entry or a pointer does not count as shown, though the same line is never printed twice."""
    promised: bool = False
    """A pin or an explicit scope, which arrives even when the budget is spent."""


def choose(ws: Workspace, moment: Moment, so_far: SoFar) -> list[Choice]:
    """In the order of printing. From the first that does not fit the room, only the promised are printed."""
    if moment.kind in ("start", "subagent"):
        lines = opening(ws, min(BUDGET, so_far.room))
        return [_choice(memory, line, "it opens every conversation") for memory, line in lines]
    if moment.kind in ("prompt", "file") and any(map(_holds_any, ws.stores())):
        found = _for_prompt(ws, moment.text) if moment.kind == "prompt" else _for_files(ws, moment, so_far)
        return [choice for choice in found if not choice.memory or choice.memory.id not in so_far.shown]
    return []


def _choice(memory: Memory | None, line: str, reason: str, probability: float = 1.0) -> Choice:
    return Choice(memory, line, reason if memory else "", probability, whole=not line.endswith("…"))


def _for_prompt(ws: Workspace, prompt: str) -> list[Choice]:
    """The direct hits and their later memories. What only a ref would bring has not cleared the floor."""
    if not (cue := spoken(prompt[:_PROMPT_CHARACTERS])):
        return []
    from mnemo.recall.search import search
    from mnemo.requests import Remember

    request = Remember(cue, limit=PER_PROMPT, kinds=["memory", "note"])
    found = search(ws, request, hurried=True, follow_refs=False)
    hits = [hit for hit in found if isinstance(hit, MemoryHit) and WRITTEN.passes(hit.memory)]
    _record_matches(ws, (hit.memory for hit in hits if not hit.via))
    lines = [entry(ws, hit.memory, later=hit.later, text=_excerpt(hit)) for hit in hits]
    return [_choice(hit.memory, line, "it matches the prompt") for hit, line in zip(hits, lines, strict=True)]


def _for_files(ws: Workspace, moment: Moment, so_far: SoFar) -> list[Choice]:
    from mnemo.code.refs.anchors import about

    found = {
        memory.id: memory
        for file in moment.files
        for lines in file.lines or [None]
        for store in ws.stores()
        for memory in about(ws, store, file.path, lines)
    }
    _record_matches(ws, list(found.values())[:PER_FILE])
    new = [memory for id, memory in found.items() if id not in so_far.shown and id not in so_far.cut]
    if not (closest := new[:PER_FILE]):
        return []
    from mnemo.recall.corrections import later_memories

    later: Mapping[str, Sequence[Memory]] = later_memories(ws, closest)
    # A later memory goes first, so that running out of room never leaves the outdated one alone.
    ordered = {it.id: it for memory in closest for it in (*later[memory.id], memory)}
    more = f"{len(new) - PER_FILE} more refer to this code; `remember` with `file` lists them."
    return [
        _choice(memory, entry(ws, memory, later=[it.id for it in later.get(id, ())]), "it refers to the file")
        for id, memory in ordered.items()
    ] + [Choice(None, more)] * (len(new) > PER_FILE)


def _record_matches(ws: Workspace, memories: Iterable[Memory]) -> None:
    by_scope: dict[str, list[str]] = {}
    for memory in memories:
        by_scope.setdefault(memory.scope, []).append(memory.id)
    for scope, ids in by_scope.items():
        ws.store(scope).record_use(Use(dates.now(), tuple(ids), "matched"))


def _excerpt(hit: MemoryHit) -> str:
    """The whole memory if it fits an entry, and otherwise the passage that matched."""
    return hit.memory.text if size(hit.memory.text) <= ENTRY_BYTES else hit.text


def _holds_any(store: Store) -> bool:
    """Counting would walk the whole store."""
    return any(store.memories(Filter(statuses=(status,)), limit=1) for status in Filter().statuses)
