"""Writing many records: in batches, so that other writers get their turn, and searchable at the end."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeVar, get_args

from mnemo import dates
from mnemo.cognition.drafting import distinct, distinct_labels
from mnemo.errors import Forbidden, UsageError
from mnemo.records import Memory, text_digest
from mnemo.storage.backend import Collection, Store
from mnemo.workspace import Workspace

BATCH = 1000
T = TypeVar("T")


def require_local(ws: Workspace) -> None:
    if ws.remote:
        raise Forbidden("This reads or writes the server's own disk.", "Run it on the server.")


def local_path(ws: Workspace, path: str | PathLike[str] | None) -> Path:
    require_local(ws)
    if not path or str(path) == "-":
        raise UsageError("This needs the path of a file or folder.", "Give PATH.")
    if str(path).startswith("~/") and "HOME" in ws.env:
        return Path(ws.env["HOME"], str(path)[2:])
    return Path(os.path.normpath(ws.folder / path))


def batches(ws: Workspace, task: str, items: Sequence[T], size: int = BATCH) -> Iterator[Sequence[T]]:
    for start in range(0, len(items), size):
        yield items[start : start + size]
        if len(items) > size:
            ws.progress(task, min(start + size, len(items)), len(items))


def put_all(ws: Workspace, store: Store, memories: Sequence[Memory], action: str) -> None:
    """Store new memories. One whose id another process has stored meanwhile is left as that one made it."""
    for batch in batches(ws, "Storing", memories):
        with store.writing():
            present = {memory.id for memory in store.get(memory.id for memory in batch)}
            store.put([memory for memory in batch if memory.id not in present], action, ws.actor)


def put_and_embed(ws: Workspace, store: Store, memories: Sequence[Memory], action: str) -> None:
    """Like `put_all`, with the model reading each batch while the next is written. The last stays pending."""
    with ThreadPoolExecutor(1) as writer:
        for batch in batches(ws, "Storing", memories, BATCH // 2):
            written = writer.submit(put_all, ws, store, batch, action)
            ws.embed_pending([store.index("memories")], BATCH, fold=False)
            written.result()


def within(ws: Workspace, scope: str) -> Workspace:
    """For work on any store of the home: with that project's own settings, read afresh."""
    project = next((it for it in ws.backend.projects() if it.id == scope), None)
    if scope == ws.project.id or not project:
        return ws.elsewhere(ws.folder, ws.project)
    return ws.elsewhere(ws.home.path, project)


def fold_duplicates(ws: Workspace, store: Store, arrivals: Iterable[Memory], action: str) -> list[str]:
    """Where an arrival repeats an active memory, keep the older with the tags and refs of both.

    Every machine picks the same one. Returns the ids that changed.
    """
    changed: list[str] = []
    for digest in {text_digest(memory.text) for memory in arrivals if memory.status == "active"}:
        if len(store.with_text(digest)) < 2:
            continue
        with store.writing():
            same = [memory for memory in store.with_text(digest) if memory.status == "active"]
            if len(same) < 2:
                continue
            kept, *others = sorted(same, key=lambda it: (not it.is_deliberate, it.created_at, it.id))
            kept = replace(
                kept,
                tags=distinct_labels(tag for it in (kept, *others) for tag in it.tags),
                refs=distinct(ref for it in (kept, *others) for ref in it.refs if ref.target != kept.id),
                consolidated_from=tuple(dict.fromkeys([*kept.consolidated_from, *(it.id for it in others)])),
            )
            folded = (
                replace(it, status="archived", archived_for="merged", updated_at=dates.now()) for it in others
            )
            changed += [memory.id for memory in store.put([kept, *folded], action, ws.actor)]
    return changed


def make_searchable(ws: Workspace, scopes: Iterable[str]) -> None:
    for scope in scopes:
        its = within(ws, scope)
        its.embed_pending([its.store(scope).index(collection) for collection in get_args(Collection)])
