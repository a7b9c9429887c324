"""Which parts of a checkout were learned. It is kept outside the cache, so a lost index can be rebuilt."""

from mnemo.storage.code.checkouts import find_index
from mnemo.workspace import Workspace

MAX_CHECKOUTS = 100
_STATE = "learned"


def is_learned(ws: Workspace) -> bool:
    return not ws.remote and (find_index(ws.home, ws.checkout.root) is not None or bool(learned_tops(ws)))


def learned_tops(ws: Workspace) -> list[str]:
    """The files and folders that `learn` was given, from the root, which is ``""``."""
    return list(ws.store(ws.project.id).state(_STATE).get(str(ws.checkout.root), ()))


def record_top(ws: Workspace, top: str) -> None:
    from mnemo.code.walk import is_under

    if is_under(top, set(learned_tops(ws))):
        return
    store = ws.store_to_write("project")
    with store.writing():
        checkouts = dict(store.state(_STATE))
        others = [path for path in checkouts.pop(str(ws.checkout.root), ()) if not is_under(path, {top})]
        checkouts[str(ws.checkout.root)] = [*others, top]
        store.set_state(_STATE, dict(list(checkouts.items())[-MAX_CHECKOUTS:]))
