"""Changing a memory that exists: `revise`, `confirm`, `forget` and `restore`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mnemo import dates
from mnemo.errors import InvalidInput, NotFound, Outdated, UsageError
from mnemo.memory import draft, episodes, sharing
from mnemo.memory.merge import merge_duplicates
from mnemo.memory.names import resolve
from mnemo.memory.write import brief, index_text, retired, succeeding, warn_of_unshared
from mnemo.records import Filter, Memory
from mnemo.requests import ForgetMany, Revise
from mnemo.results import Brief, Changed
from mnemo.workspace import Workspace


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
        if _pinned_length(edited) > _pinned_length(current):
            draft.check_pins(ws, edited)
        if edited.source == "import" and edited.text != current.text:
            edited = replace(edited, source="memorize")  # Its source no longer speaks for it.
        edited = sharing.written_out(ws, current, replace(edited, updated_at=dates.now()))
        written = store.put([edited], action, ws.actor)[0]
        if (written.text, written.status) == (current.text, current.status):
            return written
        kept = merge_duplicates(store, [written], action, ws.actor).get(written.id)
    if kept:
        ws.warn(f"Another memory had the same text, so the two are now one, named {kept.name!r}.")
    return kept or written


def _pinned_length(memory: Memory) -> int:
    return len(memory.text) if memory.pinned and memory.status != "archived" and not memory.is_shared else 0


def changed(memory: Memory) -> Changed:
    return Changed(memory.id, memory.name, memory.status)


def revise(ws: Workspace, asked: Revise) -> Changed:
    """`tags` replace the memory's, and `refs` are added. The earlier version is kept.

    A new text speaks of the code as it is today, so the memory is no longer stale.
    """
    added_refs = draft.parse_refs(ws, asked.refs)
    ws.check_model()

    def edit(memory: Memory) -> Memory:
        require_version(memory, asked.if_version, asked.text)
        memory = draft.without_refs(ws, memory, asked.remove_refs)
        new_text = memory.text if asked.text is None else asked.text
        if asked.append is not None:
            new_text = f"{new_text}\n\n{draft.checked_text(ws, asked.append)}"
        # Links that mnemo drew from the old text do not hold for a new one.
        kept = [ref for ref in memory.refs if asked.text is None or ref.relation in (None, "associated")]
        revised = replace(
            memory,
            text=draft.checked_text(ws, new_text),
            type=memory.type if asked.type is None else draft.checked_type(asked.type, memory.level),
            tags=memory.tags if asked.tags is None else draft.checked_labels(ws, asked.tags, "tag"),
            refs=draft.distinct([*kept, *added_refs]),
            source=memory.source if memory.is_deliberate else "memorize",
            confirmed=True,
        )
        if revised.text != memory.text:
            revised = reanchored(ws, revised)
        return draft.with_named_code(ws, draft.with_moments(ws, revised, asked))

    memory = change(ws, resolve(ws, asked.name, archived=False), "revise", edit)
    index_text(ws, ws.store(memory.scope), memory.text)
    return changed(memory)


def reanchored(ws: Workspace, memory: Memory) -> Memory:
    """For a new text. Code that is yet to be written is not gone, nor is that of a global memory's other project."""
    from mnemo.code.refs.anchors import reanchor

    return reanchor(ws, memory, keep=lambda ref: not ref.digest or memory.level == "global")


def require_version(memory: Memory, version: str | None, text: str | None) -> None:
    if version not in (None, memory.version):
        raise Outdated(
            f"It was changed after you read it, and is now at version {memory.version}: {memory.text}",
            "Nothing was saved." + (f" Your text was: {text}" if text else ""),
        )


@dataclass(frozen=True, slots=True)
class Confirmed(Changed):
    """`id`, `name` and `status` are those of the first."""

    confirmed: list[Brief]


def confirm(ws: Workspace, names: Sequence[str]) -> Confirmed:
    """Declare memories true of the code as it is today. If one of the names is wrong, none is changed."""
    named = {memory.id: memory for memory in (resolve(ws, name, archived=False) for name in names)}
    for memory in named.values():
        _require_code(ws, memory)
    done = [change(ws, memory, "confirm", lambda it: confirmed(ws, it)) for memory in named.values()]
    return Confirmed(done[0].id, done[0].name, done[0].status, list(map(brief, done)))


def confirmed(ws: Workspace, memory: Memory) -> Memory:
    from mnemo.code.refs.anchors import reanchor

    _require_code(ws, memory)
    return reanchor(ws, memory)


def _require_code(ws: Workspace, memory: Memory) -> None:
    ws.require_local()
    if not any(ref.kind == "code" for ref in memory.refs):
        raise InvalidInput(
            f"{memory.name} refers to no code.", "Add a ref with `mnemo revise NAME --ref PATH`."
        )


def supersede(ws: Workspace, memory: Memory, outdated: Memory) -> Memory:
    """Retire `outdated` in favour of `memory`, which is returned."""

    def record(current: Memory) -> Memory:
        refs = tuple(ref for ref in current.refs if (ref.target, ref.relation) != (outdated.id, "conflicts"))
        return succeeding(replace(current, refs=refs), [outdated])

    memory = change(ws, memory, "supersede", record)
    change(ws, outdated, "supersede", lambda current: retired(current, memory))
    warn_of_unshared(ws, memory, [outdated])
    return memory


PREVIEWED = 20


@dataclass(frozen=True, slots=True)
class ForgottenMany:
    matched: int
    forgotten: int
    """0 for a preview."""
    sample: list[Brief]


def forget(ws: Workspace, name: str, *, level: str = "both") -> Changed:
    if level != "global" and (episode := episodes.find(ws, name)):
        return episodes.archive(ws, episode, True)
    return changed(change(ws, resolve(ws, name, archived=False, level=level), "forget", _forgotten))


def forget_many(ws: Workspace, asked: ForgetMany) -> ForgottenMany:
    """Archive all that passes the filter, or only preview it."""
    if asked.project is None and asked.where == Filter():
        raise UsageError(
            "An empty filter would forget everything.",
            "Name a memory, or give --tag, --type, --branch, --since, --until or --project.",
        )
    stores = (
        ws.stores(asked.level) if asked.project is None else [ws.store(ws.project_named(asked.project).id)]
    )
    matched, forgotten, sample = 0, 0, list[Brief]()
    for store in stores:
        found = store.memories(asked.where)
        matched += len(found)
        sample += map(brief, found[: PREVIEWED - len(sample)])
        for listed in ws.batches("Forgetting", found if asked.yes else []):
            with store.writing():
                batch = store.get(memory.id for memory in listed)
                archived = [sharing.written_out(ws, memory, _forgotten(memory)) for memory in batch]
                forgotten += len(store.put(archived, "forget", ws.actor))
    return ForgottenMany(matched, forgotten, sample)


def restore(ws: Workspace, name: str) -> Changed:
    if episode := episodes.find(ws, name):
        return episodes.archive(ws, episode, False)

    ws.check_model()
    memory = change(ws, resolve(ws, name, archived=True), "restore", lambda it: it.restored(dates.now()))
    index_text(ws, ws.store(memory.scope), memory.text)
    return changed(memory)


def _forgotten(memory: Memory) -> Memory:
    return memory.archived("forgotten", dates.now())
