"""`forget` archives, `restore` undoes it, and only a purge destroys."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mnemo import dates
from mnemo.cognition import episodes
from mnemo.cognition.editing import Changed, change, changed
from mnemo.cognition.naming import resolve
from mnemo.cognition.writing import brief, index_text
from mnemo.errors import UsageError
from mnemo.records import Deletion, Filter, Memory, text_digest
from mnemo.results import Brief
from mnemo.storage.backend import Store
from mnemo.workspace import Workspace

BATCH = 500
PREVIEWED = 20


@dataclass(frozen=True, slots=True)
class ForgottenMany:
    matched: int
    forgotten: int
    """0 for a preview."""
    sample: list[Brief]


def forget(ws: Workspace, name: str, *, purge: bool = False, level: str = "both") -> Changed:
    if level != "global" and (episode := episodes.find(ws, name)):
        if not purge:
            return episodes.set_archived(ws, episode, True)
        _warn_of_sync(ws, [episode.id])
        return episodes.purge(ws, episode)
    if not purge:
        return changed(change(ws, resolve(ws, name, archived=False, level=level), "forget", _forgotten))
    memory = resolve(ws, name, exact=True, level=level)
    _purge(ws, ws.store(memory.scope), memory)
    return Changed(memory.id, memory.name, "purged")


def forget_many(
    ws: Workspace, where: Filter, *, level: str, project: str | None, apply: bool
) -> ForgottenMany:
    """Archive all that passes the filter, or only preview it."""
    if project is None and where == Filter():
        raise UsageError(
            "An empty filter would forget everything.",
            "Name a memory, or give --tag, --type, --branch, --since, --until or --project.",
        )
    stores = ws.stores(level) if project is None else [ws.store(ws.project_named(project).id)]
    matched, forgotten, sample = 0, 0, list[Brief]()
    for store in stores:
        found = store.memories(where)
        matched += len(found)
        sample += map(brief, found[: PREVIEWED - len(sample)])
        for start in range(0, len(found) if apply else 0, BATCH):
            ws.progress("Forgetting", start, len(found))
            with store.writing():
                batch = store.get(memory.id for memory in found[start : start + BATCH])
                forgotten += len(store.put(list(map(_forgotten, batch)), "forget", ws.actor))
    return ForgottenMany(matched, forgotten, sample)


def restore(ws: Workspace, name: str) -> Changed:
    if episode := episodes.find(ws, name):
        return episodes.set_archived(ws, episode, False)

    def restored(memory: Memory) -> Memory:
        return replace(memory, status="active", archived_for=None, superseded_by=None, arrived_at=dates.now())

    _ = ws.embedder  # A wrong setting fails here, before anything is written.
    memory = change(ws, resolve(ws, name, archived=True), "restore", restored)
    index_text(ws, ws.store(memory.scope), memory.text)
    return changed(memory)


def _forgotten(memory: Memory) -> Memory:
    return replace(memory, status="archived", archived_for="forgotten", updated_at=dates.now())


def _purge(ws: Workspace, store: Store, memory: Memory) -> None:
    """Destroy it with its archived copies, and take its text out of the conversations that hold it."""
    copies = [*store.with_text(text_digest(memory.text)), *store.get(memory.consolidated_from)]
    doomed = {m.id: m for m in [*(copy for copy in copies if copy.status == "archived"), memory]}
    now = dates.now()
    deletions, erased = [], []
    for one in doomed.values():
        texts = {version.text for version in [one, *store.versions(one.id)]}
        deletions.append(Deletion(one.id, now, tuple(sorted(map(text_digest, texts)))))
        erased.append((texts, [ref for ref in one.refs if ref.kind == "episode"]))
    # The memory goes last: until then, a purge that was cut short can be asked for again.
    everywhere = memory.level == "global" and not ws.remote
    for scope in {ws.project.id, *(project.id for project in ws.backend.projects() if everywhere)}:
        for texts, sources in erased:
            episodes.erase(ws, texts, sources, scope)
    with store.writing():
        store.record_deletions(deletions)
        store.purge(list(doomed), ws.actor)
    _warn_of_sync(ws, list(doomed))
    _warn_of_holders(ws, store, memory)


def _warn_of_holders(ws: Workspace, store: Store, purged: Memory) -> None:
    """Only what was named is destroyed, so say which other memories have the same words."""
    holders = [same for level in ws.stores() for same in level.with_text(text_digest(purged.text))]
    if purged.archived_for == "merged" and purged.superseded_by:
        holders += store.get([purged.superseded_by])
    for holder in holders:
        ws.warn(f"Another memory still holds the text. To destroy it too: mnemo forget --purge {holder.id}")


def _warn_of_sync(ws: Workspace, ids: Sequence[str]) -> None:
    from mnemo.storage.clone import Clone

    if Clone(ws.home, ws.env).holds(ids):
        ws.warn(
            "It was synced: the git history of the sync repository, here and on the remote, still holds it."
        )
