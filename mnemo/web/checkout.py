"""The only verbs that read code for an HTTP caller, and only for the owner of a server on loopback.

They follow a ref only if it has a fingerprint, which only a command on this machine can give it. A path
that came over HTTP, as a ref or in a text, therefore opens nothing.
"""

from dataclasses import dataclass, replace

from mnemo.code.refs import staleness
from mnemo.code.refs.tracking import as_code_ref, last_known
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
CODE_RESULTS = 5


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

    def reanchored(memory: Memory) -> Memory:
        others = (ref for ref in memory.refs if not ref.digest)
        return replace(memory, refs=(*edit.confirmed(ws, _with_fingerprints(memory)).refs, *others))

    return edit.changed(edit.change(ws, resolve(ws, name, archived=False), "confirm", reanchored))


def search_code(ws: Workspace, cue: str) -> Remembered:
    """Search the code that `mnemo learn` has indexed."""
    return remember(ws, Remember(cue, kinds=["code"], limit=CODE_RESULTS, explain=True, reinforce=False))


def _with_fingerprints(memory: Memory) -> Memory:
    return replace(memory, refs=tuple(ref for ref in memory.refs if ref.digest))


def _excerpt(ws: Workspace, ref: Ref, text: str) -> Excerpt:
    if not ref.digest:
        return Excerpt(as_code_ref(last_known(ref, "unchecked")), [], 0)
    place = staleness.judge(ws, ref, text).place
    lines = staleness.lines_at(ws, place)
    shown = [line[:MAX_LINE] for line in lines[:MAX_LINES]]
    return Excerpt(as_code_ref(place), shown, len(lines) - len(shown))
