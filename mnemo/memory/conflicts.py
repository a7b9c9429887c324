"""`conflicts` and `settle`: the pairs of which the newer probably replaces the older, and a person's word on them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile

from mnemo.errors import NotFound, UsageError
from mnemo.memory.edit import change, changed, restore, supersede
from mnemo.memory.names import resolve
from mnemo.recall.corrections import Correction, all_corrections, corrections_of
from mnemo.records import Memory, Ref, one_line, pair_digest
from mnemo.requests import ListConflicts, Settle
from mnemo.results import Changed
from mnemo.workspace import Workspace

SHOWN_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class Conflict:
    id: str
    name: str
    text: str
    other: str
    """The id of the older memory."""
    other_name: str
    other_text: str
    likelihood: float
    """That the newer one makes it false."""


@dataclass(frozen=True, slots=True)
class OpenConflicts:
    conflicts: list[Conflict]
    """The likeliest first."""
    total: int


def conflicts(ws: Workspace, asked: ListConflicts) -> OpenConflicts:
    found = open_pairs(ws, asked.level)
    return OpenConflicts(listed(found[asked.offset :][: asked.limit or None]), len(found))


def open_pairs(ws: Workspace, level: str = "both") -> list[Correction]:
    found = (it for store in ws.stores(level) for it in all_corrections(ws, store))
    return sorted(found, key=lambda it: -it.likelihood)


def listed(pairs: Iterable[Correction]) -> list[Conflict]:
    def conflict(later: Memory, earlier: Memory, likelihood: float) -> Conflict:
        # Two long texts that open alike are shown from shortly before they part.
        same = sum(takewhile(bool, map(str.__eq__, later.text, earlier.text)))
        start = later.text.rfind(" ", 0, same - 60) + 1 if same > SHOWN_CHARACTERS / 2 else 0
        new, old = (
            one_line("…" * bool(start) + it.text[start:], SHOWN_CHARACTERS) for it in (later, earlier)
        )
        return Conflict(later.id, later.name, new, earlier.id, earlier.name, old, likelihood)

    return [conflict(it.later, it.earlier, it.likelihood) for it in pairs]


def settle(ws: Workspace, asked: Settle) -> Changed:
    """`keep` supersedes the others, or all stand for as long as their texts do. Every name is found first."""
    keep = resolve(ws, asked.keep, archived=False)
    named = (resolve(ws, name, archived=None if asked.undo else False) for name in asked.other)
    others = {memory.id: memory for memory in named}
    if keep.id in others:
        raise UsageError("Two names are of the same memory.", "Name the memories that conflict.")
    if asked.undo:
        return changed(_reopen(ws, keep, list(others.values())))
    if not asked.both:
        for other in others.values():
            keep = supersede(ws, keep, other)
        return changed(keep)
    among = (it for own in corrections_of(ws, list(others.values())).values() for it in own if it.is_likely)
    pairs = [(it.earlier, it.later) for it in among if it.later.id in others]
    for one, other in [*pairs, *((it, keep) for it in others.values())]:
        let_both_stand(ws, one, other)
    return changed(keep)


def let_both_stand(ws: Workspace, one: Memory, other: Memory) -> None:
    for memory, sibling in ((one, other), (other, one)):
        _mark(ws, memory, sibling, Ref("memory", sibling.id, "siblings", digest=pair_digest(one, other)))


def _reopen(ws: Workspace, keep: Memory, others: list[Memory]) -> Memory:
    for other in others:
        stood = any((ref.target, ref.relation) == (keep.id, "siblings") for ref in other.refs)
        if not stood and (other.superseded_by, other.archived_for) != (keep.id, "superseded"):
            raise NotFound(
                f"{other.name!r} was not settled with {keep.name!r}.", "Give the names as `settle` had them."
            )
    for other in others:
        if other.superseded_by == keep.id:
            restore(ws, other.id)
        _mark(ws, other, keep)
        keep = _mark(ws, keep, other)
    return keep


def _mark(ws: Workspace, memory: Memory, other: Memory, *marks: Ref) -> Memory:
    """Replace whatever mnemo has noted on a memory about another. A ref that its writer gave stays."""

    def edit(current: Memory) -> Memory:
        refs = (ref for ref in current.refs if ref.target != other.id or ref.relation is None)
        supersedes = tuple(id for id in current.supersedes if id != other.id)
        return replace(current, refs=(*refs, *marks), supersedes=supersedes)

    return change(ws, memory, "settle", edit)
