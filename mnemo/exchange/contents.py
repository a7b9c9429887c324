"""All that one store holds, as an archive or a project merge carries it, and writing that in batches."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from mnemo import dates
from mnemo.errors import UsageError
from mnemo.exchange.merging import merged_episode
from mnemo.memory import erase
from mnemo.memory.merge import merge_duplicates
from mnemo.pending import embed_pending
from mnemo.recall import corrections
from mnemo.records import EVERYTHING, GLOBAL, Change, Deletion, Episode, Memory, Use
from mnemo.storage.backend import STORED, Store
from mnemo.storage.deletions import Deletions, Erased
from mnemo.workspace import BATCH, Workspace

SYNC_STATE = "sync"
"""It describes one home's agreement with its remote, so it is never taken in."""


@dataclass(slots=True)
class Contents:
    memories: list[Memory] = field(default_factory=list)
    versions: list[Memory] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    deletions: list[Deletion] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    journal: list[Change] = field(default_factory=list)
    states: dict[str, Mapping[str, Any]] = field(default_factory=dict)


def contents_of(ws: Workspace, store: Store) -> Contents:
    ws.warn(*store.refresh(thorough=True))
    return Contents(
        memories=store.memories(EVERYTHING)[::-1],
        versions=[version for id in store.versioned() for version in store.versions(id)],
        episodes=[episode for listed in store.episodes(EVERYTHING) if (episode := store.episode(listed.id))],
        deletions=store.deletions(),
        uses=store.uses(),
        journal=store.journal(),
        states={name: store.state(name) for name in store.states()},
    )


def add_contents(
    ws: Workspace,
    store: Store,
    contents: Contents,
    action: str,
    *,
    dry_run: bool = False,
    moving: bool = False,
) -> dict[str, str]:
    """Add what a store lacks, and return why any memory or episode was left out, by its id.

    The store's own memory stands where both have one; a different text joins its earlier versions.
    """
    purged = Deletions.of(store)
    if not dry_run and (erased := Erased(set(contents.deletions) - purged.records)):
        erase.everywhere(ws, erased)
    contents = _without(Erased([*ws.store(GLOBAL).deletions(), *contents.deletions]), contents)
    present = {memory.id: memory for memory in store.get(memory.id for memory in contents.memories)}
    left, new, outvoted = {}, [], []
    for memory in contents.memories:
        if known := present.get(memory.id):
            left[memory.id] = f"It is already stored as {known.name}."
            if known.text != memory.text:
                left[memory.id] = f"{known.name} now says something else; this is kept as an earlier version."
                outvoted.append(memory)
        elif admitted := _admitted(memory, purged, moving):
            new.append(admitted)
        else:
            left[memory.id] = "It was purged."
    if dry_run:
        return left | _add_episodes(ws, store, contents.episodes, purged, dry_run)

    had_any = store.count(EVERYTHING) > 0
    ids = {*present, *(memory.id for memory in new)}
    with store.writing():
        store.record_deletions([it for it in contents.deletions if it not in purged.records])
        store.add_history([it for it in [*contents.versions, *outvoted] if it.id in ids], contents.journal)
        for name, state in () if had_any else contents.states.items():
            if name != SYNC_STATE:
                store.set_state(name, state)
    put_all(ws, store, new, action)
    arrived = {memory.id for memory in new}
    for use in contents.uses:
        if used := tuple(id for id in use.ids if id in arrived):
            store.record_use(replace(use, ids=used))
    if had_any:
        # With those that were present, which a run that was cut short may have left unmerged.
        merge_duplicates(store, [*new, *present.values()], action, ws.actor)
    return left | _add_episodes(ws, store, contents.episodes, purged, dry_run)


def _admitted(memory: Memory, purged: Deletions, moving: bool) -> Memory | None:
    """One that is `moving` from another project is no old copy, so a purge of the same text here spares it."""
    if not purged.reaches(memory):
        return memory
    is_spared = moving and not (purged.names(memory) or purged.took_source_of(memory))
    return replace(memory, arrived_at=dates.now()) if is_spared else None


def _without(erased: Erased, contents: Contents) -> Contents:
    earlier = defaultdict[str, list[Memory]](list)
    for version in contents.versions:
        earlier[version.id].append(version)
    return replace(
        contents,
        memories=[erased.memory(it, earlier[it.id]) for it in contents.memories],
        versions=[erased.memory(it, earlier[it.id]) for it in contents.versions],
        episodes=list(map(erased.episode, contents.episodes)),
    )


def _add_episodes(
    ws: Workspace, store: Store, episodes: list[Episode], purged: Deletions, dry_run: bool
) -> dict[str, str]:
    left = {episode.id: "It was purged." for episode in episodes if episode.id in purged.ids}
    for batch in ws.batches("Storing conversations", [it for it in episodes if it.id not in left], 50):
        with nullcontext() if dry_run else store.writing():
            grown = []
            for episode in batch:
                known = store.episode(episode.id)
                merged = merged_episode(
                    None, known, replace(purged.without_purged_report(episode), scope=store.scope), purged
                )
                if merged == known:
                    left[episode.id] = "The conversation is already stored."
                else:
                    grown.append(merged)
            store.put_episodes([] if dry_run else grown, ws.actor)
    return left


def local_path(ws: Workspace, path: str | PathLike[str] | None) -> Path:
    ws.require_local()
    if not path or str(path) == "-":
        raise UsageError("This needs the path of a file or folder.", "Give PATH.")
    return ws.path(path)


def put_all(ws: Workspace, store: Store, memories: Sequence[Memory], action: str) -> None:
    """Store new memories. One whose id another process has stored meanwhile is left as that one made it."""
    for batch in ws.batches("Storing", memories):
        with store.writing():
            present = {memory.id for memory in store.get(memory.id for memory in batch)}
            store.put([ws.erased.memory(it) for it in batch if it.id not in present], action, ws.actor)


def put_and_embed(ws: Workspace, store: Store, memories: Sequence[Memory], action: str) -> None:
    """Like `put_all`, with the model reading each batch while the next is written. The last stays pending."""
    with ThreadPoolExecutor(1) as writer:
        for batch in ws.batches("Storing", memories, BATCH // 2):
            written = writer.submit(put_all, ws, store, batch, action)
            embed_pending(ws, [store.index("memories")], BATCH, compact=False)
            written.result()


def within(ws: Workspace, scope: str) -> Workspace:
    """For work on any store of the home: with that project's own settings, read afresh."""
    project = next((it for it in ws.backend.projects() if it.id == scope), None)
    if scope == ws.project.id or not project:
        return ws.elsewhere(ws.folder, ws.project)
    other = ws.elsewhere(ws.home.path, project)
    other.follows = False  # It has none of that project's checkouts, in which its sources lie.
    return other


def make_searchable(ws: Workspace, scopes: Iterable[str]) -> None:
    for scope in scopes:
        its = within(ws, scope)
        embed_pending(its, [its.store(scope).index(collection) for collection in STORED])
        corrections.judge_changes(its, its.store(scope), corrections.AT_ONCE)
