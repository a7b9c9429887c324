"""`erase` takes one string out of everything that mnemo holds, and keeps it from coming back."""

import re
from dataclasses import dataclass

from mnemo.code import history
from mnemo.errors import Busy, InvalidInput
from mnemo.memory.merge import merge_duplicates
from mnemo.records import EVERYTHING, GLOBAL
from mnemo.storage import home_files
from mnemo.storage.backend import Store
from mnemo.storage.deletions import ERASED, MIN_CHARACTERS, PURGED, Erased, erasure
from mnemo.text.english import FILLERS, INTERJECTIONS, STOP_WORDS
from mnemo.workspace import Workspace

MAX_CHARACTERS = 100_000
_NAMED = 5
_COMMON_RECORDS = 20
_COMMON_SHARE = 0.1
"""Plain words that more records hold than both of these are the project's vocabulary."""
_TRADE_WORDS = """
account always before branch change client commit config database default deploy example function import memory
message number password passwords private production project public redacted release request return secret
secrets server service staging string system testing update username version
"""
_EVERYDAY = STOP_WORDS | FILLERS | INTERJECTIONS | frozenset(_TRADE_WORDS.split())
_LONGER = "Give the whole value, or add the characters that stand around it. Nothing was changed."


@dataclass(frozen=True, slots=True)
class Holder:
    id: str
    kind: str
    """`memory` or `conversation`, or `file` for one that cannot be read, whose id is then its path."""
    project: str | None
    """The project's id, or None at the global level."""


@dataclass(frozen=True, slots=True)
class ErasedFrom:
    holders: list[Holder]
    """What held the string, now or in an earlier version."""
    dry_run: bool


def erase(ws: Workspace, text: str, *, dry_run: bool = False) -> ErasedFrom:
    ws.require_local()
    text = _checked(text.strip())
    record = erasure(text)
    erased = Erased([record])
    if re.fullmatch(r"[^\W\d_]+(\s+[^\W\d_]+)*", text):
        _refuse_if_common(ws, erased)
    if commits := history.holding(ws, erased):
        named = ", ".join(hash[:10] for hash in commits[:_NAMED]) + " and others" * (len(commits) > _NAMED)
        ws.warn(f"Git itself keeps it, in the message of {named}. mnemo leaves the repository as it is.")
    if dry_run:
        return ErasedFrom(_holders(ws, erased, dry_run=True), True)
    # Recorded first, so that what is captured meanwhile arrives without it.
    if ws.erased.text(text) != ERASED:
        store = ws.store_to_write("global")
        with store.writing():
            store.record_deletions([record])
        ws.reread_erased()
    holders = everywhere(ws, erased)
    for store in _stores(ws):
        merge_duplicates(store, store.get(it.id for it in holders if it.kind == "memory"), "erase", ws.actor)
    drop_sync_history(ws)
    for file in sorted(
        {it.imported_from for store in _stores(ws) for it in store.get(one.id for one in holders)} - {""}
    ):
        ws.warn(f"{file} is a file of yours, and may still hold it. Edit or delete it by hand.")
    for path in home_files.files_holding(ws.home, erased):
        ws.warn(f"{path} still holds it, as a setting or an identifier. Edit or delete that by hand.")
    return ErasedFrom(holders, False)


def everywhere(ws: Workspace, erased: Erased) -> list[Holder]:
    """Take strings out of every store, and out of what the home keeps beside them."""
    home_files.rewrite_queue(ws.home, erased.text)
    holders = _holders(ws, erased, dry_run=False)
    home_files.drop_code_indexes(ws.home)
    return holders


def drop_sync_history(ws: Workspace) -> None:
    """After a purge or an erasure, since this home's copy of the git history holds the text too."""
    from mnemo.storage.clone import SyncRepository

    clone = SyncRepository(ws.home, ws.env)
    if not clone.state():
        return
    try:
        with ws.home.lock("sync", timeout=0):
            clone.drop()
    except Busy:
        ws.warn("A sync is running, so `sync/history.git` may hold the text until the next one.")
    ws.warn("Other homes follow when they sync. What was synced stays in the git history of the remote.")


def _checked(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise InvalidInput(f"The string is over {MAX_CHARACTERS:,} characters.", "Erase it in parts.")
    if len(text) < MIN_CHARACTERS:
        raise InvalidInput(
            f"A string of under {MIN_CHARACTERS} characters occurs in unrelated text.", _LONGER
        )
    folded = text.lower()
    is_plain = len(folded) < 20 and _EVERYDAY.issuperset(folded.split())
    if is_plain or len(set(re.findall(r"[^\W_]", folded))) < 3 or folded in f"{ERASED} {PURGED} [redacted:":
        raise InvalidInput("That string is so common that erasing it would damage unrelated text.", _LONGER)
    return text


def _refuse_if_common(ws: Workspace, erased: Erased) -> None:
    held = len(_holders(ws, erased, dry_run=True))
    records = sum(store.count(EVERYTHING) + len(store.episodes(EVERYTHING)) for store in _stores(ws))
    if held > max(_COMMON_RECORDS, _COMMON_SHARE * records):
        raise InvalidInput(f"Those are plain words, and {held:,} of {records:,} records hold them.", _LONGER)


def _holders(ws: Workspace, erased: Erased, *, dry_run: bool) -> list[Holder]:
    return [
        Holder(id, kind, None if store.scope == GLOBAL else store.scope)
        for store in _stores(ws)
        for id, kind in store.erase(erased, ws.actor, dry_run=dry_run).items()
    ]


def _stores(ws: Workspace) -> list[Store]:
    scopes = [GLOBAL, ws.project.id, *(project.id for project in ws.backend.projects()), *ws.home.checkouts()]
    return [ws.store(scope) for scope in dict.fromkeys(scopes)]
