"""Changing a memory that exists: `revise`, `confirm` and `settle`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mnemo import dates
from mnemo.cognition import drafting
from mnemo.cognition.merge import merge_duplicates
from mnemo.cognition.naming import resolve
from mnemo.cognition.writing import index_text, retired, succeeding
from mnemo.errors import NotFound, UsageError
from mnemo.records import Memory, Ref
from mnemo.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Changed:
    id: str
    name: str
    status: str


def change(ws: Workspace, memory: Memory, action: str, edit: Callable[[Memory], Memory]) -> Memory:
    """Apply `edit` to the memory as it is now, with other writers excluded.

    If it thereby comes to repeat another, the two are merged, and the one that is kept is returned.
    """
    store = ws.store(memory.scope)
    with store.writing():
        current = next(iter(store.get([memory.id])), None)
        if current is None:
            raise NotFound(f"{memory.name!r} has just been destroyed.", "See `mnemo reflect --all`.")
        edited = edit(current)
        if edited == current:
            return current
        written = store.put([replace(edited, updated_at=dates.now())], action, ws.actor)[0]
        if (written.text, written.status) == (current.text, current.status):
            return written
        kept = merge_duplicates(store, [written], action, ws.actor).get(written.id)
    if kept:
        ws.warn(f"Another memory had the same text, so the two are now one, named {kept.name!r}.")
    return kept or written


def changed(memory: Memory) -> Changed:
    return Changed(memory.id, memory.name, memory.status)


def revise(
    ws: Workspace,
    name: str,
    text: str | None = None,
    *,
    append: str | None = None,
    type: str | None = None,
    tags: Sequence[str] | None = None,
    refs: Sequence[str] = (),
) -> Changed:
    """`tags` replace the memory's, and `refs` are added. The earlier version is kept."""
    if (text, append, type, tags) == (None, None, None, None) and not refs:
        raise UsageError("There is nothing to revise.", "Give new text, --append, --type, --tag or --ref.")
    added_refs = drafting.parse_refs(ws, refs)
    _ = ws.embedder  # A wrong setting fails here, before anything is written.

    def edit(memory: Memory) -> Memory:
        new_text = memory.text if text is None else text
        if append is not None:
            new_text = f"{new_text}\n\n{drafting.checked_text(ws, append)}"
        # Links that mnemo drew from the old text do not hold for a new one.
        kept = [ref for ref in memory.refs if text is None or ref.relation in (None, "associated")]
        revised = replace(
            memory,
            text=drafting.checked_text(ws, new_text),
            type=memory.type if type is None else drafting.checked_type(type, memory.level),
            tags=memory.tags if tags is None else drafting.checked_labels(ws, tags, "tag"),
            refs=drafting.distinct([*kept, *added_refs]),
            source=memory.source if memory.is_deliberate else "memorize",
            confirmed=True,
        )
        return drafting.with_named_code(ws, revised)

    memory = change(ws, resolve(ws, name, archived=False), "revise", edit)
    index_text(ws, ws.store(memory.scope), memory.text)
    return changed(memory)


def confirm(ws: Workspace, name: str) -> Changed:
    """Declare a memory true of the code as it is today."""
    from mnemo.code.refs.staleness import reanchor

    return changed(change(ws, resolve(ws, name, archived=False), "confirm", lambda m: reanchor(ws, m)))


def supersede(ws: Workspace, memory: Memory, outdated: Memory) -> Memory:
    """Retire `outdated` in favour of `memory`, which is returned."""

    def record(current: Memory) -> Memory:
        refs = tuple(ref for ref in current.refs if (ref.target, ref.relation) != (outdated.id, "conflicts"))
        return succeeding(replace(current, refs=refs), [outdated])

    memory = change(ws, memory, "supersede", record)
    change(ws, outdated, "supersede", lambda current: retired(current, memory))
    return memory


def settle(ws: Workspace, keep: str, other: str, *, both: bool) -> Changed:
    """End a conflict: `keep` supersedes `other`, or `both` stand and are never flagged again."""
    first, second = resolve(ws, keep, archived=False), resolve(ws, other, archived=False)
    if first.id == second.id:
        raise UsageError("Both names are of the same memory.", "Name the two memories that conflict.")
    if not both:
        return changed(supersede(ws, first, second))

    def pair(memory: Memory, sibling: Memory) -> Memory:
        def edit(current: Memory) -> Memory:
            refs = (ref for ref in current.refs if ref.target != sibling.id)
            return replace(current, refs=(*refs, Ref("memory", sibling.id, "siblings")))

        return change(ws, memory, "settle", edit)

    pair(second, first)
    return changed(pair(first, second))
