"""`forget --purge` destroys a memory or a conversation, with what else holds its words."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import orjson

from mnemo import dates
from mnemo.cognition import episodes
from mnemo.cognition.editing import Changed
from mnemo.cognition.naming import resolve
from mnemo.records import Deletion, Episode, Filter, Memory, Ref, text_digest
from mnemo.storage.backend import Store
from mnemo.storage.deletions import PURGED, Deletions
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

_DISTINCTIVE_WORDS = 3
"""A shorter text turns up in conversations by chance, and is erased only where it came from."""


def purge(ws: Workspace, name: str, *, level: str = "both") -> Changed:
    if level != "global" and (episode := episodes.find(ws, name)):
        _warn_of_sync(ws, [episode.id])
        store = ws.store(episode.scope)
        with store.writing():
            store.record_deletions([Deletion(episode.id, dates.now())])
            store.purge([episode.id], ws.actor)
        return Changed(episode.id, episode.session, "purged")
    memory = resolve(ws, name, exact=True, level=level)
    _purge(ws, ws.store(memory.scope), memory)
    return Changed(memory.id, memory.name, "purged")


def reached(store: Store, arrived: Deletions, known: Collection[str]) -> list[Memory]:
    """The memories that another home's purges reach. That home has seen those whose ids are `known`."""
    same_text = (memory for digest in arrived.memory_digests for memory in store.with_text(digest))
    found = {memory.id: memory for memory in [*store.get(arrived.ids), *same_text]}
    return [memory for id, memory in found.items() if arrived.reaches(memory, is_new=id not in known)]


def take_in(ws: Workspace, store: Store, arrived: Deletions, doomed: Sequence[Memory]) -> int:
    """Carry out another home's purges and keep their records. Returns how many records were destroyed."""
    for memory in doomed:
        if memory.level == "project" and text_digest(memory.text) in arrived.memory_digests:
            _blank(ws, [memory.text], [ref for ref in memory.refs if ref.kind == "episode"])
    ids = [*(memory.id for memory in doomed), *(it.id for it in store.episode_headers(arrived.ids))]
    with store.writing():
        store.purge(ids, ws.actor)
        store.record_deletions(sorted(arrived.records, key=orjson.dumps))
    return len(ids)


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
            _blank(ws, texts, sources, scope)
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


def _blank(ws: Workspace, texts: Collection[str], sources: Sequence[Ref], scope: str | None = None) -> None:
    """Take a purged memory's texts out of a project's conversations, and blank the turns it came from."""
    store = ws.store(scope or ws.project.id)
    texts = sorted((text.strip() for text in texts), key=len, reverse=True)
    ids = {ref.target for ref in sources} | {id for text in texts for id in _holding(store, text)}
    source_turns = {(ref.target, ref.turn) for ref in sources}

    def without(text: str) -> str:
        for erased in texts:
            text = text.replace(erased, PURGED)
        return text

    def erased(episode: Episode) -> Episode:
        turns = tuple(
            replace(turn, text=PURGED if (episode.id, turn.id) in source_turns else without(turn.text))
            for turn in episode.turns
        )
        title = episode.title and without(episode.title)
        return replace(episode, turns=turns, report=without(episode.report), title=title)

    if not ids:
        return
    with store.writing():
        pairs = [(old, new) for old in filter(None, map(store.episode, ids)) if (new := erased(old)) != old]
        gone = (a.text for old, new in pairs for a, b in zip(old.turns, new.turns, strict=True) if a != b)
        if digests := tuple(sorted(set(map(text_digest, gone)))):
            store.record_deletions([Deletion(digests[0], dates.now(), digests)])
        store.put_episodes([new for _, new in pairs], ws.actor, scrub=True)


def _holding(store: Store, text: str) -> set[str]:
    """The conversations that may hold a text: those with its rarest word, and the archived ones."""
    index, words = store.index("episodes"), list(set(terms(text)))
    if len(text.split()) < _DISTINCTIVE_WORDS and len(text) < 20:
        return set()
    archived = {episode.id for episode in store.episodes(Filter(statuses=("archived",)))}
    if not words or not index.size().passages:
        return archived
    _, rarest = min(zip(index.frequencies(words), words, strict=True))
    return archived | {found.owner for found in index.passages(index.postings(rarest).keys)}
