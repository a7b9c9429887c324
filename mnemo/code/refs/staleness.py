"""Memories whose code has changed or gone: what happened to it, and setting them right again."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

from mnemo.code.excerpts import safe_lines
from mnemo.code.refs.anchors import as_code_ref, fingerprinted
from mnemo.code.refs.fingerprint import Fingerprint
from mnemo.code.refs.tracking import Location, commits_touching, file_at, files_naming, track, within
from mnemo.errors import InvalidInput
from mnemo.records import Memory, Ref
from mnemo.results import CodeRef
from mnemo.storage.backend import Store
from mnemo.workspace import Workspace

MAX_DIFF_LINES = 30
MAX_LINE = 200
LATER_COMMITS = 5


@dataclass(frozen=True, slots=True)
class RefChange:
    ref: CodeRef
    was: str
    """The ref as it is stored."""
    summary: str
    diff: str | None = None
    """From the code that the memory was written about, where git still has it."""


def anchored(stores: Iterable[Store]) -> Iterator[Memory]:
    """The memories that can go stale. What `learn` has only offered lapses by itself."""
    return (memory for store in stores for memory in store.referring_to("code") if not memory.is_offered)


def changes(ws: Workspace, memory: Memory) -> list[RefChange]:
    """Each of the memory's refs that is `changed` or `missing`. Empty while it is fresh."""
    places = ((ref, track(ws, ref)) for ref in memory.refs if ref.kind == "code")
    return [_change(ws, ref, place) for ref, place in places if place.state in ("changed", "missing")]


def reanchor(ws: Workspace, memory: Memory) -> Memory:
    """The memory with its refs set on today's code. Those whose code is gone are dropped, with a warning."""
    ws.require_local()
    if not any(ref.kind == "code" for ref in memory.refs):
        raise InvalidInput(
            f"{memory.name} refers to no code.", "Add a ref with `mnemo revise NAME --ref PATH`."
        )
    refs = []
    for ref in memory.refs:
        place = track(ws, ref) if ref.kind == "code" else None
        if place and place.state == "missing":
            ws.warn(f"{_spelled(ref)} is gone, so the memory no longer refers to it.")
        else:
            refs.append(
                replace(fingerprinted(ws, place), relation=ref.relation) if place and place.source else ref
            )
    return replace(memory, refs=tuple({ref.identity: ref for ref in refs}.values()))


def _spelled(ref: Ref) -> str:
    if ref.symbol:
        return f"{ref.target}::{ref.symbol}"
    return f"{ref.target}:{ref.start_line}:{ref.end_line}" if ref.start_line else ref.target


def _change(ws: Workspace, ref: Ref, place: Location) -> RefChange:
    said = ["is gone" if place.state == "missing" else "has changed"]
    if place.path != ref.target:
        said.append(f"is now in {place.path}")
    if place.symbol != ref.symbol:
        said.append(f"is now called {place.symbol}")
    original = _original(ws, ref)
    diff = _diff(lines_at(ws, original), lines_at(ws, place)) if original else None
    return RefChange(as_code_ref(place), _spelled(ref), f"{_spelled(ref)} {' and '.join(said)}.", diff)


def _original(ws: Workspace, ref: Ref) -> Location | None:
    """The very code that the ref remembers: at its commit, or soon after if it was uncommitted then."""
    known = Fingerprint.parse(ref.digest)
    if known is None or ref.commit is None:
        return None
    later = commits_touching(ws, ref.target, ref.commit)[:LATER_COMMITS]
    former_homes = ((ref.commit, path) for path in files_naming(ws, ref.commit, ref.symbol, ref.target))
    for commit, path in chain(((it, ref.target) for it in [ref.commit, *later]), former_homes):
        source = file_at(ws, commit, path)
        place = source and within(source, ref, known)
        if place and place.state != "changed":
            return place
    return None


def lines_at(ws: Workspace, place: Location) -> list[str]:
    if place.source is None or place.source.is_binary:
        return []
    return safe_lines(ws, place.source)[(place.start or 1) - 1 : place.end]


def _diff(before: list[str], after: list[str]) -> str | None:
    lines = list(difflib.unified_diff(before, after, n=1, lineterm=""))[2:]
    shown = ["@@" if line.startswith("@@") else line[:MAX_LINE] for line in lines[:MAX_DIFF_LINES]]
    rest = [f"… {len(lines) - MAX_DIFF_LINES} more lines"] if len(lines) > MAX_DIFF_LINES else []
    return "\n".join([*shown[1:], *rest]) or None
