"""Writing many records: in batches, so that other writers get their turn, and searchable at the end."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import TypeVar, get_args

from mnemo.errors import UsageError
from mnemo.pending import embed_pending
from mnemo.records import Memory
from mnemo.storage.backend import Collection, Store
from mnemo.workspace import Workspace

BATCH = 1000
T = TypeVar("T")


def local_path(ws: Workspace, path: str | PathLike[str] | None) -> Path:
    ws.require_local()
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
            store.put([ws.erased.memory(it) for it in batch if it.id not in present], action, ws.actor)


def put_and_embed(ws: Workspace, store: Store, memories: Sequence[Memory], action: str) -> None:
    """Like `put_all`, with the model reading each batch while the next is written. The last stays pending."""
    with ThreadPoolExecutor(1) as writer:
        for batch in batches(ws, "Storing", memories, BATCH // 2):
            written = writer.submit(put_all, ws, store, batch, action)
            embed_pending(ws, [store.index("memories")], BATCH, fold=False)
            written.result()


def within(ws: Workspace, scope: str) -> Workspace:
    """For work on any store of the home: with that project's own settings, read afresh."""
    project = next((it for it in ws.backend.projects() if it.id == scope), None)
    if scope == ws.project.id or not project:
        return ws.elsewhere(ws.folder, ws.project)
    return ws.elsewhere(ws.home.path, project)


def make_searchable(ws: Workspace, scopes: Iterable[str]) -> None:
    for scope in scopes:
        its = within(ws, scope)
        embed_pending(its, [its.store(scope).index(collection) for collection in get_args(Collection)])
