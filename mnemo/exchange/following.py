"""Keeping followed sources current, and `sources`. Every command comes by here: what is unchanged costs a `stat`."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mnemo import dates
from mnemo.errors import CacheDamaged, InvalidInput, MnemoError, NotFound, UsageError
from mnemo.hosts import HOSTS
from mnemo.project import find_checkout, identify
from mnemo.records import GLOBAL, SHARED_FOLDER, Level
from mnemo.storage.sources import SHARED, Item, Source, SourceRecords, file_stamp, source_id
from mnemo.workspace import Workspace

PATIENCE_SECONDS = 3600
"""For so long, a source that is missing or empty is taken to be in the middle of a save, a checkout or a mount."""
_KEPT_DAYS = 90


@dataclass(frozen=True, slots=True)
class ListedSource:
    id: str
    path: str
    format: str
    level: Level
    followed: bool
    memories: int
    """The active ones that it brought."""
    conversations: int
    read_at: str
    host: str | None = None
    problems: list[str] | None = None


@dataclass(frozen=True, slots=True)
class ListedSources:
    sources: list[ListedSource]


@dataclass(frozen=True, slots=True)
class Dropped:
    path: str
    archived: int
    """Memories and conversations."""
    kept: int
    """Memories that stay: with `keep` all, and else those that a person or another source has made theirs."""


def catch_up(ws: Workspace) -> None:
    """Take in what has changed. A source that cannot be read stays as it was, and is named in the warnings."""
    for scope, source in _followed(ws):
        try:
            if source.absent_since and time.time() - source.absent_since > PATIENCE_SECONDS:
                _read(ws, scope, source, is_patient=False)
            elif not source.is_unchanged or not _is_in_place(ws, source):
                _read(ws, scope, source, is_patient=True)
        except CacheDamaged:
            raise
        except (MnemoError, OSError) as error:  # Reading works even where the home cannot be written.
            ws.warn(f"{source.location} has changed, which could not be taken in. {error}")
        ws.warn(*source.problems)
        if scope == ws.shared_scope and source.read_at:
            ws.store(scope)


def sources(ws: Workspace) -> ListedSources:
    ws.stores()
    listed = []
    for scope, source in _all(ws):
        recorded = SourceRecords(ws.home, scope)
        episodes = ws.store(ws.project.id).episode_headers(recorded.episodes(source.id))
        memories = _active(ws, recorded.items(source.id) or [])
        if source.format != SHARED or memories or source.problems:
            listed.append(
                ListedSource(
                    *(source.id, source.path, source.format, source.level, source.followed, memories),
                    *(
                        sum(not it.archived for it in episodes),
                        source.read_at,
                        source.host,
                        source.problems or None,
                    ),
                )
            )
    return ListedSources(listed)


def drop(ws: Workspace, name: str, *, keep: bool = False) -> Dropped:
    """Stop following a source, and unless `keep`, archive what it brought. Importing it again restores that."""
    from mnemo.exchange.importing import known_as
    from mnemo.exchange.updating import Update
    from mnemo.memory.episodes import set_archived

    ws.require_local()
    ws.follows = False
    paths = (known_as(ws, ws.path(name)), name)
    found = [(scope, it) for scope, it in _all(ws) if it.id == name or it.path in paths]
    if not found:
        raise NotFound(f"Nothing was imported from {ws.redact(name)[:200]!r}.", "See `mnemo sources`.")
    if found[0][1].format == SHARED:
        raise UsageError(
            f"{SHARED_FOLDER}/ is part of the checkout.",
            "Ignore it with `mnemo config set sources.shared false`.",
        )
    archived = kept = 0
    for scope, source in found:
        recorded = SourceRecords(ws.home, scope)
        with ws.home.lock(f"{scope}.sources"):
            items, episodes = recorded.items(source.id) or [], recorded.episodes(source.id)
            source.followed, source.dropped, source.stamps, source.problems = False, not keep, {}, []
            update = Update(ws, source, items, asked=True)
            update.withdraw([] if keep else items)
            update.write()
            archived += update.archived + (0 if keep else set_archived(ws, set(episodes), True))
            kept += _active(ws, items)
            recorded.set_brought(source.id, items, episodes)
            recorded.save(source)
    return Dropped(found[0][1].path, archived, kept)


def _active(ws: Workspace, items: list[Item]) -> int:
    """How many of the memories that a source brought are not archived."""
    ids = {
        scope: {it.id for it in items if it.scope == scope and it.origin}
        for scope in {it.scope for it in items}
    }
    return sum(memory.status != "archived" for scope in ids for memory in ws.store(scope).get(ids[scope]))


def _all(ws: Workspace) -> list[tuple[str, Source]]:
    """A server tells nothing of its own disk."""
    scopes = [ws.shared_scope, ws.project.id, GLOBAL] if ws.is_on_this_machine else []
    found = [
        (scope, it) for scope in filter(None, scopes) for it in SourceRecords(ws.home, scope).all().values()
    ]
    return [(scope, source) for scope, source in found if not source.dropped]


def _followed(ws: Workspace) -> Iterator[tuple[str, Source]]:
    root = str(ws.checkout.root)
    if scope := ws.shared_scope:
        if known := SourceRecords(ws.home, scope).all().get(SHARED):
            yield scope, known
        elif os.path.lexists(ws.checkout.root / SHARED_FOLDER) or ws.home.store_folder(scope).exists():
            yield scope, Source(SHARED, SHARED_FOLDER, root, SHARED, followed=True)
    # What a host has learned comes from conversations, so it is kept only where they are.
    follows_hosts = ws.config.sources.hosts and ws.config.agents.is_capturing
    known_here = SourceRecords(ws.home, ws.project.id).all()
    for scope, known_there in ((ws.project.id, known_here), (GLOBAL, SourceRecords(ws.home, GLOBAL).all())):
        yield from (
            (scope, it) for it in known_there.values() if it.followed and (follows_hosts or not it.host)
        )
    for host in HOSTS.values() if follows_hosts else ():
        if (found := host.memory_of(ws.checkout.place, ws.env)) and os.path.exists(found):
            path = (found.parent.resolve() / found.name).as_posix()
            if (id := source_id(path)) not in known_here:
                yield ws.project.id, Source(id, path, root, host.memory_format, host=host.name, followed=True)


def _is_in_place(ws: Workspace, source: Source) -> bool:
    return source.format != SHARED or source.root == str(ws.checkout.root)


def _read(ws: Workspace, scope: str, source: Source, *, is_patient: bool) -> None:
    from mnemo.exchange.importing import SourceImport

    if source.format == SHARED or (scope != GLOBAL and not _is_of_project(ws, Path(source.root))):
        source.root = str(ws.checkout.root)
    if source.format == SHARED and not source.read_at:
        _drop_abandoned(ws)
    reading = SourceImport(ws, source, scope)
    source.stamps = {str(source.location): file_stamp(source.location)}
    is_absent = source.format != SHARED and _is_absent(source.location)
    warnings = list(ws.warnings)
    try:
        found = [] if is_absent else reading.read()
    except (InvalidInput, NotFound) as error:
        source.problems, source.absent_since = [f"{source.location} was not read. {error}"], 0
    else:
        if not (is_absent and is_patient):
            reading.take_in(found)
            ws.warnings[:] = warnings  # They are about a text that this caller did not write.
            return
        source.absent_since = source.absent_since or time.time()
        source.problems = [
            f"{source.location} is missing or empty. What it brought is archived if it stays so."
        ]
    with ws.home.lock(f"{scope}.sources"):
        SourceRecords(ws.home, scope).save(source)


def _drop_abandoned(ws: Workspace) -> None:
    """Worktrees come and go. The store of one that is long gone holds only copies, and how they were used."""
    for scope in set(ws.home.checkouts()) - {ws.shared_scope}:
        source = SourceRecords(ws.home, scope).all().get(SHARED)
        is_gone = source and source.read_at and not os.path.isdir(source.root)
        if (
            source
            and is_gone
            and dates.days_between(dates.parse_date(source.read_at), dates.now()) > _KEPT_DAYS
        ):
            ws.home.drop_checkout(scope)


def _is_absent(path: Path) -> bool:
    try:
        return (
            not path.is_dir()
            and path.stat().st_size < 1024
            and not (path.is_file() and path.read_bytes().strip())
        )
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError:
        return False


def _is_of_project(ws: Workspace, root: Path) -> bool:
    """The checkout in which a source was followed may have been moved, removed or given to another project."""
    if root == ws.checkout.root:
        return True
    known = ws.backend.projects()
    return root.is_dir() and identify(find_checkout(root, known, ws.env), known).id == ws.project.id
