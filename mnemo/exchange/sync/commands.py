"""`sync`: fetch, merge each store with the remote's record by record, and push the result on top.

Git only carries files and remembers what both sides last agreed on. `spec/exchange.md` has the layout.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from mnemo import dates
from mnemo.checkout import is_url
from mnemo.errors import InvalidInput, NewerFormat, NotFound
from mnemo.exchange.contents import make_searchable, within
from mnemo.exchange.sync.projects import line_up
from mnemo.exchange.sync.remote import Round
from mnemo.exchange.sync.store import Reconciler
from mnemo.records import GLOBAL
from mnemo.redact import redact
from mnemo.storage.clone import SyncFailed, SyncRepository
from mnemo.workspace import Workspace

VERSION = 1
ATTEMPTS = 8
_MARKER = "mnemo-sync.json"
_STARTER_FILE = re.compile(r"(?i)(readme|licen[cs]e)(\.\w+)?|\.git\w+")


@dataclass(frozen=True, slots=True)
class Synced:
    url: str
    pulled: int
    pushed: int
    purged: int
    conflicts: list[str]
    """The names of memories that both sides rewrote. Each text is now a memory of its own."""


@dataclass(frozen=True, slots=True)
class SyncStatus:
    url: str | None
    synced_at: str | None
    pending: int
    """Records that have changed here since the last sync."""


def init(ws: Workspace, url: str) -> SyncStatus:
    """Choose the remote, once it has answered and is seen to be empty or mnemo's."""
    ws.require_local()
    url = _checked_url(ws, url.strip())
    clone = SyncRepository(ws.home, ws.env)
    with ws.home.lock("sync"), clone.prepared():
        _check_remote(clone, clone.tree(clone.fetch(url)))
        if clone.state().get("url") != url:
            clone.set_state(url=url)
    return status(ws)


def status(ws: Workspace) -> SyncStatus:
    """Without asking the remote."""
    ws.require_local()
    clone = SyncRepository(ws.home, ws.env)
    if not (state := clone.state()):
        return SyncStatus(None, None, 0)
    agreed = clone.tree(clone.base())
    round = Round(ws, clone, agreed, agreed)
    stores = [Reconciler(ws, GLOBAL, [], round)]
    stores += [Reconciler(within(ws, it.id), it.id, [], round) for it in ws.backend.projects()]
    return SyncStatus(state["url"], state.get("synced_at"), sum(store.pending() for store in stores))


def sync(ws: Workspace) -> Synced:
    """It may stop at any point: what has been merged stays merged, and the rest waits for the next run."""
    ws.require_local()
    clone = SyncRepository(ws.home, ws.env)
    if not (url := clone.state().get("url")):
        raise NotFound("This home has no remote.", "Choose one with `mnemo sync init URL`.")
    ws.check_model()
    if any(project.id == ws.project.id for project in ws.backend.projects()):
        ws.register_project()
    ws.stores()  # What the followed sources have gained goes along.
    with ws.home.lock("sync", timeout=600), clone.prepared():
        rounds = list(_rounds(ws, clone, url))
        clone.set_state(url=url, synced_at=dates.stamp(dates.now()))
        clone.tidy(after_purge=any(round.has_new_deletions for round in rounds))
    make_searchable(ws, [GLOBAL, *(project.id for project in ws.backend.projects())])
    conflicts = [name for round in rounds for name in round.conflicts]
    if conflicts:
        ws.warn(
            "Some memories were rewritten on both sides. Both texts are kept: choose with `mnemo settle`."
        )
    pulled, purged = sum(round.pulled for round in rounds), sum(round.purged for round in rounds)
    if purged:
        ws.warn("What was purged is still in the git history of the remote.")
    return Synced(url, pulled, rounds[-1].pushed, purged, conflicts)


def _rounds(ws: Workspace, clone: SyncRepository, url: str) -> Iterator[Round]:
    """Merge and push, again whenever another home has pushed in between."""
    head = clone.fetch(url)
    for attempt in range(1, ATTEMPTS + 1):
        round = Round(ws, clone, clone.tree(clone.base()), clone.tree(head))
        _check_remote(clone, round.theirs)
        Reconciler(ws, GLOBAL, [GLOBAL], round).run()
        for project, folders in line_up(ws, round):
            Reconciler(within(ws, project.id), project.id, folders, round).run()
        if round.changes and _MARKER not in round.theirs:
            round.changes[_MARKER] = json.dumps({"version": VERSION}).encode() + b"\n"
        clone.commit(head, round.changes)
        clone.remember_blob_ids(round.blob_ids)
        yield round
        try:
            return clone.push(url) if round.changes else None
        except SyncFailed:
            before, head = head, clone.fetch(url)
            if head == before or attempt == ATTEMPTS:
                raise


def _check_remote(clone: SyncRepository, tree: dict[str, str]) -> None:
    if _MARKER not in tree:
        if not all(map(_STARTER_FILE.fullmatch, tree)):
            raise InvalidInput(
                "That repository holds something else.", "Make an empty, private one for mnemo."
            )
        return
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        if json.loads(clone.blobs([tree[_MARKER]])[tree[_MARKER]])["version"] <= VERSION:
            return
    raise NewerFormat("The remote was written by a newer mnemo.", "Upgrade mnemo. Nothing was changed.")


def _checked_url(ws: Workspace, url: str) -> str:
    if not url or url.startswith("-") or not url.isprintable():
        raise InvalidInput("That is not a git URL.", "Give a URL or a path that `git clone` would take.")
    if redact(url)[1]:
        hint = "Leave it out, and let an SSH key or a git credential helper sign in."
        raise InvalidInput("That URL holds a password or a token, which mnemo would have to store.", hint)
    return url if is_url(url) else str(ws.path(url))
