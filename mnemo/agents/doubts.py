"""Telling an agent, once, that its own edit has put a memory in doubt."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mnemo.agents.moments import Choice, FileUse, Moment, SoFar
from mnemo.records import SHORT_ID, Memory, derived_id
from mnemo.text.frame import clipped
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from mnemo.code.refs.staleness import RefChange

PER_EDIT = 3
_TEXT_BYTES = 200
_CHANGE_BYTES = 300
_MOST_KEPT = 200
_REASON = "the agent's edit put it in doubt"
_ADVICE = "mnemo's `upkeep` tool revises a memory that is false now, and confirms one that still holds."


def doubts(ws: Workspace, moment: Moment, so_far: SoFar) -> list[Choice]:
    """The likeliest few. A memory is told of again only after it has been confirmed or revised."""
    edited = [file for file in moment.files if file.edited] if moment.kind == "file" else []
    if not edited:
        return []
    from mnemo.code.refs.staleness import doubted_by_edit

    told, found = so_far.state.get("doubts", []), {}
    for file in edited:
        for memory in _about(ws, file):
            is_new = _mark(memory) not in told and memory.id not in found and not memory.is_learned
            change = doubted_by_edit(ws, memory, file.path, file.lines) if is_new else None
            if change and _bears_on(change, memory):
                found[memory.id] = memory, change
    worst = sorted(found.values(), key=lambda pair: -pair[1].chance)
    if not worst:
        return []
    so_far.state["doubts"] = [*told, *(_mark(memory) for memory, _ in worst)][-_MOST_KEPT:]
    choices = []
    for memory, change in worst[:PER_EDIT]:
        lines = _changed_lines(change)
        what = clipped(ws.redact(" ".join([change.summary, *lines * (len(lines) <= 4)])), _CHANGE_BYTES)
        said = clipped(ws.redact(" ".join(memory.text[: 4 * _TEXT_BYTES].split())), _TEXT_BYTES)
        line = f"- ({memory.id[:SHORT_ID]}, in doubt after your edit): {said}\n  {what}"
        choices.append(Choice(memory, line, _REASON, change.chance, whole=not said.endswith("…")))
    others = ", ".join(memory.id[:SHORT_ID] for memory, _ in worst[PER_EDIT:][:20])
    return [*choices, Choice(None, f"So are {others}. {_ADVICE}" if others else _ADVICE)]


def _changed_lines(change: "RefChange") -> list[str]:
    return [" ".join(line.split()) for line in (change.diff or "").splitlines() if line[:1] in ("-", "+")]


def _bears_on(change: "RefChange", memory: Memory) -> bool:
    """A memory about a whole file is not worth an interruption for lines that have no word in common with it."""
    lines = [] if change.ref.start_line else _changed_lines(change)
    return not lines or not set(terms(memory.text)).isdisjoint(terms(" ".join(lines)))


def _about(ws: Workspace, file: FileUse) -> Iterator[Memory]:
    from mnemo.code.refs.anchors import about
    from mnemo.code.refs.staleness import readers_of

    store = ws.stores("project")[0]
    yield from about(ws, store, file.path)
    yield from store.referring_to("code", [file.path])  # Its code may have left the file.
    yield from readers_of(ws, store, file.path, file.lines)


def _mark(memory: Memory) -> str:
    return derived_id(memory.id, *(ref.digest or "" for ref in memory.refs))[:8]
