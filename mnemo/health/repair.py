"""`doctor --repair`: derive everything again for this project and the global store."""

from collections.abc import Iterator

from mnemo.code import index as indexing
from mnemo.code.index import learned_tops
from mnemo.health.checks import is_exposed
from mnemo.pending import embed_pending
from mnemo.storage.code.checkouts import rebuilding
from mnemo.storage.local.rebuild import rebuild
from mnemo.storage.local.store import LocalStore
from mnemo.workspace import Workspace


def repairs(ws: Workspace) -> Iterator[str]:
    """Makes each repair, and then names it. Vectors come last, since only they need the model."""
    if is_exposed(ws.home):
        ws.home.root.chmod(0o700)
        yield "Made the home private."
    for failure in ws.home.failures():
        ws.home.clear_failure(failure.task)
        yield f"Cleared the record of a failure of `{failure.task}`, which returns if it fails again."
    ws.home.remove_leftovers()
    computed = 0
    for level in ("project", "global"):
        store = ws.stores(level)[0]
        if isinstance(store, LocalStore) and store.folder.path.is_dir():
            rebuild(store, ws.settings(store.scope).redaction.personal)
            store.refresh()
            yield f"Rebuilt the {level} store's index."
    if code := indexing.open_index(ws):
        with rebuilding(ws.home, code) as fresh:
            indexing.apply(ws, fresh, indexing.compare(ws, fresh, learned_tops(ws)))
            computed = indexing.fill_vectors(ws, fresh)
        code.layer.fold()
        yield "Rebuilt the code index."
    indexes = [store.index(collection) for store in ws.stores() for collection in ("memories", "episodes")]
    if computed := computed + embed_pending(ws, indexes):
        yield f"Computed the missing vectors: {computed:,}."
    for index in indexes:
        index.fold()
