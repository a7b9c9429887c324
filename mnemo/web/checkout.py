"""The only verbs that read code for an HTTP caller, and only for the owner of a server on loopback.

They follow a ref only if it has a fingerprint, which only a command on this machine can give it. A path
that came over HTTP, as a ref or in a text, therefore opens nothing that `learn` has not indexed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from mnemo.code.excerpts import safe_lines
from mnemo.code.files import open_source
from mnemo.code.index import has_history, open_index
from mnemo.code.refs import staleness
from mnemo.code.refs.tracking import as_code_ref, last_known
from mnemo.errors import NotFound
from mnemo.memory import browse, edit
from mnemo.memory.browse import Record
from mnemo.memory.names import resolve
from mnemo.recall.reply import Remembered
from mnemo.recall.search import remember
from mnemo.records import Filter, Memory, Ref
from mnemo.requests import Remember
from mnemo.results import Changed, CodeRef
from mnemo.workspace import Workspace

MAX_LINES = 40
MAX_LINE = 300
CODE_RESULTS, COMMIT_RESULTS = 5, 3
_LINES_BEFORE, _LINES_AROUND = 10, 300


@dataclass(frozen=True, slots=True)
class Excerpt:
    ref: CodeRef
    lines: list[str]
    more: int
    """How many further lines the ref covers."""


@dataclass(frozen=True, slots=True)
class LinkedCode:
    code: list[Excerpt]
    changes: list[staleness.RefChange]


@dataclass(frozen=True, slots=True)
class Stale:
    memories: list[Record]


@dataclass(frozen=True, slots=True)
class Lines:
    first: int
    lines: list[str]
    more: int


def linked_code(ws: Workspace, name: str) -> LinkedCode:
    """The code that a memory's refs lead to today, and what has happened to it."""
    memory = resolve(ws, name)
    return LinkedCode(
        [_excerpt(ws, ref, memory.text) for ref in memory.refs if ref.kind == "code"],
        staleness.changes(ws, _with_fingerprints(memory)),
    )


def stale(ws: Workspace) -> Stale:
    """Memories that a change of their code has put in doubt, the likeliest first."""
    return Stale(browse.stale(ws, map(_with_fingerprints, staleness.anchored(ws.stores())), Filter()))


def confirm(ws: Workspace, name: str) -> Changed:
    """Declare a memory true of the code as it is today."""
    return edit.changed(_set_refs(ws, resolve(ws, name, archived=False), edit.confirmed))


def search_code(ws: Workspace, cue: str) -> Remembered:
    """Search the code and the commits that `mnemo learn` has indexed."""
    asked = Remember(cue, kinds=["code"], limit=CODE_RESULTS, explain=True, reinforce=False)
    code = remember(ws, asked)
    if not has_history(ws):
        return code
    commits = remember(ws, replace(asked, kinds=["commit"], limit=COMMIT_RESULTS))
    return Remembered([*code.results, *commits.results])


def learned_lines(ws: Workspace, path: str, start_line: int) -> Lines:
    """The lines of a learned file around one that a search has found."""
    index = open_index(ws)
    if not (index and path in index.files() and (source := open_source(ws, path))):
        raise NotFound("That file is not among those that were learned.", "Search again.")
    lines, first = safe_lines(ws, source), max(1, start_line - _LINES_BEFORE)
    shown = [line[:MAX_LINE] for line in lines[first - 1 :][:_LINES_AROUND]]
    return Lines(first, shown, max(0, len(lines) - (first - 1) - len(shown)))


def as_of_today(ws: Workspace, name: str) -> None:
    """What `revise` does to the refs of a new text, which it cannot do for a caller that reads no code."""
    memory = resolve(ws, name, archived=False)
    if any(ref.kind == "code" and ref.digest for ref in memory.refs):
        _set_refs(ws, memory, edit.reanchored)


def _set_refs(ws: Workspace, memory: Memory, anew: Callable[[Workspace, Memory], Memory]) -> Memory:
    """Those without a fingerprint are left as they are."""

    def changed(current: Memory) -> Memory:
        others = (ref for ref in current.refs if not ref.digest)
        return replace(current, refs=(*anew(ws, _with_fingerprints(current)).refs, *others))

    return edit.change(ws, memory, "confirm", changed)


def _with_fingerprints(memory: Memory) -> Memory:
    return replace(memory, refs=tuple(ref for ref in memory.refs if ref.digest))


def _excerpt(ws: Workspace, ref: Ref, text: str) -> Excerpt:
    if not ref.digest:
        return Excerpt(as_code_ref(last_known(ref, "unchecked")), [], 0)
    place = staleness.judge(ws, ref, text).place
    lines = staleness.lines_at(ws, place)
    shown = [line[:MAX_LINE] for line in lines[:MAX_LINES]]
    return Excerpt(as_code_ref(place), shown, len(lines) - len(shown))
