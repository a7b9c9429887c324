"""`forget` archives, and `restore` undoes it."""

from dataclasses import dataclass, replace

from mnemo import dates
from mnemo.cognition import episodes
from mnemo.cognition.editing import Changed, change, changed
from mnemo.cognition.naming import resolve
from mnemo.cognition.writing import brief, index_text
from mnemo.errors import UsageError
from mnemo.records import Filter, Memory
from mnemo.requests import ForgetMany
from mnemo.results import Brief
from mnemo.workspace import Workspace

BATCH = 500
PREVIEWED = 20


@dataclass(frozen=True, slots=True)
class ForgottenMany:
    matched: int
    forgotten: int
    """0 for a preview."""
    sample: list[Brief]


def forget(ws: Workspace, name: str, *, level: str = "both") -> Changed:
    if level != "global" and (episode := episodes.find(ws, name)):
        return episodes.set_archived(ws, episode, True)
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
        for start in range(0, len(found) if asked.yes else 0, BATCH):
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
