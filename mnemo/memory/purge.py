"""`forget --purge` destroys a memory or a conversation with what came of it, and names what may be left."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import orjson

from mnemo import dates
from mnemo.errors import NotFound
from mnemo.memory import episodes, erase, sharing
from mnemo.memory.names import as_typed, resolve
from mnemo.project import relatives
from mnemo.records import EVERYTHING, GLOBAL, Deletion, Episode, Filter, Memory, episode_id, slug, text_digest
from mnemo.results import Changed
from mnemo.storage import home_files
from mnemo.storage.backend import STORED, Store, holding_rarest
from mnemo.storage.deletions import PURGED, Deletions, Erased
from mnemo.text.english import FILLERS
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

_RARE_PASSAGES = 10
"""A plain word that more passages hold is part of the project's vocabulary, and no secret."""
_MOST_WORDS = 200
_MOST_NAMED = 10


@dataclass(frozen=True, slots=True)
class _PurgedText:
    """What memories have said, in any version, and the turns that they came from."""

    texts: list[str]
    """The longest first."""
    sources: set[tuple[str, str | None]]

    @classmethod
    def of(cls, versions: Collection[Memory]) -> "_PurgedText":
        texts = sorted({version.text.strip() for version in versions}, key=len, reverse=True)
        return cls(
            texts, {(ref.target, ref.turn) for it in versions for ref in it.refs if ref.kind == "episode"}
        )

    def without(self, text: str) -> str:
        for purged in self.texts:
            text = text.replace(purged, PURGED)
        return text

    def distinctive(self) -> "_PurgedText":
        """A short text turns up in conversations by chance, so it is taken out only where it came from."""
        return replace(self, texts=[it for it in self.texts if len(it.split()) >= 3 or len(it) >= 20])


def purge(ws: Workspace, name: str, *, level: str = "both") -> Changed:
    if level != "global" and (episode := episodes.find(ws, name)):
        return _purge_conversation(ws, episode.id, episode.session)
    try:
        memory = resolve(ws, name, exact=True, level=level)
    except NotFound:
        if purged := _purge_remains(ws, name, level):
            return purged
        raise
    store = ws.store_to_write("project") if memory.is_shared else ws.store(memory.scope)
    return _purge_memory(ws, store, memory.id, memory.name, typed=name)


def reached(store: Store, arrived: Deletions, known: Collection[str]) -> list[Memory]:
    """The memories that another home's purges reach. That home has seen those whose ids are `known`."""
    same_text = (memory for digest in arrived.memory_digests for memory in store.with_text(digest))
    captured = store.memories(replace(EVERYTHING, confirmed=False))
    found = {memory.id: memory for memory in [*store.get(arrived.ids), *same_text, *captured]}
    return [memory for id, memory in found.items() if arrived.reaches(memory, is_new=id not in known)]


def take_in(ws: Workspace, store: Store, arrived: Deletions, doomed: Sequence[Memory]) -> int:
    """Carry out another home's purges and keep their records. Returns how many records were destroyed."""
    remains = arrived.ids.intersection(store.versioned())
    versions = [*doomed, *(it for id in remains | {it.id for it in doomed} for it in store.versions(id))]
    wording = _PurgedText.of([it for it in versions if text_digest(it.text) in arrived.memory_digests])
    for project in _projects_under(ws, store) if arrived.digests else ():
        _blank(ws, project, wording, arrived)
    gone = [*(memory.id for memory in doomed), *(it.id for it in store.episode_headers(arrived.ids))]
    _revive_merged(ws, store, [memory for memory in doomed if arrived.took_source_of(memory)], gone)
    if erased := Erased(arrived.records):
        erase.everywhere(ws, erased)
    for checkout in _checkouts(ws) if arrived.ids else ():
        checkout.purge([it.id for it in checkout.get(arrived.ids)], ws.actor)
    with store.writing():
        store.purge([*gone, *remains], ws.actor)
        store.record_deletions(sorted(arrived.records, key=orjson.dumps))
    ws.reread_erased()
    return len(gone)


def _purge_remains(ws: Workspace, name: str, level: str) -> Changed | None:
    """Of a record whose file was deleted by hand, or a conversation that is still queued."""
    typed = as_typed(name)
    for store in ws.stores(level):
        versioned = store.versioned()
        for id in set(versioned) - {memory.id for memory in store.get(versioned)}:
            names = [version.name for version in store.versions(id)]
            if typed.casefold() in map(str.casefold, (id, *names)):
                return _purge_memory(ws, store, id, names[-1], typed=name)
        for id in (episode_id(name), typed):
            actions = [change.action for change in store.journal(id)] if id else []
            if "episode" in actions and actions[-1] != "purge":
                return _purge_conversation(ws, id, name)
            if actions and actions[-1] != "purge":
                return _purge_memory(ws, store, id, id, typed=name)
    is_queued = level != "global" and home_files.is_queued(ws.home, ws.project.id, name)
    return _purge_conversation(ws, episode_id(name), name) if is_queued else None


def _purge_conversation(ws: Workspace, id: str, session: str) -> Changed:
    deletion = Deletion(id, dates.now())
    own, purged = ws.store_to_write("project"), Deletions([deletion])
    # From here on nothing more is captured from it. It goes last, so that this can be asked for again.
    with own.writing():
        own.record_deletions([deletion])
    home_files.unqueue(ws.home, ws.project.id, session)
    for store in reversed(ws.stores()):
        linked = [
            it for it in store.memories(EVERYTHING) if any(ref.target == deletion.id for ref in it.refs)
        ]
        doomed = list(filter(purged.took_source_of, linked))
        ids = [memory.id for memory in doomed]
        if doomed or store is own:
            with store.writing():
                _revive_merged(ws, store, doomed, ids)
                # Their texts are not barred: the same rule may be stated again in another conversation.
                store.record_deletions([Deletion(id, deletion.at) for id in ids])
                store.purge([*ids, deletion.id] if store is own else ids, ws.actor)
        for memory in linked:
            if memory.confirmed:
                ws.warn(
                    f"{memory.name} came from this conversation, and stays because a person approved or wrote "
                    f"it. To destroy it too: mnemo forget --purge {memory.id}"
                )
    erase.drop_sync_history(ws)
    return Changed(deletion.id, session, "purged")


def _revive_merged(ws: Workspace, store: Store, doomed: Sequence[Memory], gone: Collection[str]) -> None:
    """What came from elsewhere, and was merged into a purged conversation's memory, stands by itself again."""
    merged = store.get(id for memory in doomed for id in memory.consolidated_from if id not in gone)
    revived = [
        it.restored(dates.now())
        for it in merged
        if it.archived_for == "merged" and it.superseded_by in (None, *gone)
    ]
    store.put(revived, "restore", ws.actor)


def _purge_memory(ws: Workspace, store: Store, id: str, name: str, *, typed: str) -> Changed:
    """Destroy it with its archived copies, and take its text out of the conversations that hold it."""
    checkouts = [it for it in _checkouts(ws) if it.get([id])]
    named = [version for it in (*checkouts, store) for version in (*it.versions(id), *it.get([id]))]
    doomed = {id: named} | {
        copy.id: [*store.versions(copy.id), copy]
        for copy in _copies(store, named[-1:])
        if copy.status == "archived"
    }
    now = dates.now()
    deletions = [
        Deletion(one, now, tuple(sorted({text_digest(it.text) for it in versions})))
        for one, versions in doomed.items()
    ]
    wording = _PurgedText.of([version for versions in doomed.values() for version in versions])
    # The memory goes last: until then, a purge that was cut short can be asked for again.
    projects = _projects_under(ws, store)
    parted = [] if ws.remote or store.scope == GLOBAL else relatives(ws.project, ws.backend.projects())
    # A split may have left its conversation on the other side.
    for project in [*projects, *(ws.store(it.id) for it in parted if _has_source(ws.store(it.id), wording))]:
        _blank(ws, project, wording)
    for theirs in ws.backend.views_of_others(store):
        if shared := theirs.get([id]):
            _blank(ws, theirs, wording)
            private = [it for it in _copies(theirs, shared) if not store.get([it.id])]
            unwanted = [it.id for it in private if it.status == "archived" or not it.confirmed]
            with theirs.writing():
                theirs.record_deletions(deletions)
                theirs.purge(unwanted, ws.actor)
    home_files.rewrite_queue(ws.home, wording.distinctive().without)
    linked = [] if ws.remote else home_files.linked_files(store.get(doomed))
    with store.writing():
        store.record_deletions(deletions)
        for checkout in checkouts:
            if checkout.scope == ws.shared_scope:
                sharing.remove_file(ws, checkout.get([id])[0])
            checkout.purge([id], ws.actor)
        store.purge(list(doomed), ws.actor)
    erase.drop_sync_history(ws)
    _warn_of_holders(ws, list(dict.fromkeys([*projects, *ws.stores()])), named, wording)
    if checkouts:
        ws.warn(
            "It was shared. Where its file was committed, git's history and other branches still hold it."
        )
    elif named and named[-1].imported_from:
        linked += [] if ws.remote else [Path(named[-1].imported_from)]
    for other in parted:
        for copy in _copies(ws.store(other.id), named[-1:]):
            ws.warn(
                f"{other.name} was one project with this, and has a copy. To destroy it too, run there: "
                f"mnemo forget --purge {copy.id}"
            )
    unread = (
        []
        if ws.remote
        else home_files.unread_files_holding(ws.home, store.scope, wording.distinctive().texts)
    )
    for path in (*linked, *unread):
        ws.warn(f"{path} is a file of yours, and still holds the text. Edit or delete it by hand.")
    # A name that was made from the text repeats it, perhaps to someone who took care to give the id.
    is_telling = as_typed(typed).casefold() == id and any(name.startswith(slug(it.text)) for it in named)
    return Changed(id, id if is_telling else name, "purged")


def _checkouts(ws: Workspace) -> list[Store]:
    """The store of each checkout's shared memories."""
    return [ws.store(scope) for scope in ws.home.checkouts()] if ws.is_on_this_machine else []


def _has_source(store: Store, wording: _PurgedText) -> bool:
    return bool(store.episode_headers({id for id, _ in wording.sources}))


def _copies(store: Store, memories: Iterable[Memory]) -> list[Memory]:
    """Those with the same text, and those that were merged into them."""
    return [
        copy
        for memory in memories
        for copy in [*store.with_text(text_digest(memory.text)), *store.get(memory.consolidated_from)]
    ]


def _projects_under(ws: Workspace, store: Store) -> list[Store]:
    """The stores whose conversations may hold a memory of this one."""
    if store.scope != GLOBAL:
        return [store]
    others = [] if ws.remote else [project.id for project in ws.backend.projects()]
    return [ws.store(scope) for scope in dict.fromkeys([ws.project.id, *others])]


def _blank(ws: Workspace, store: Store, wording: _PurgedText, arrived: Deletions | None = None) -> None:
    """Take a wording out of a project's conversations, and blank its sources and the turns that `arrived`."""
    if arrived:
        ids = {episode.id for episode in store.episodes(EVERYTHING)}
    else:
        ids = {id for id, _ in wording.sources} | _may_hold(store, wording.distinctive().texts)
    sources = {id for id, _ in wording.sources}

    def blanked(episode: Episode) -> Episode:
        without = (wording if episode.id in sources else wording.distinctive()).without
        turns = (
            replace(turn, text=PURGED if (episode.id, turn.id) in wording.sources else without(turn.text))
            for turn in episode.turns
        )
        title = episode.title and without(episode.title)
        episode = replace(episode, turns=tuple(turns), report=without(episode.report), title=title)
        return replace(episode, turns=tuple(map(arrived.blanked, episode.turns))) if arrived else episode

    holding = [it.id for it in filter(None, map(store.episode, ids)) if blanked(it) != it]
    if not holding:
        return
    with store.writing():
        pairs = [(old, blanked(old)) for old in filter(None, map(store.episode, holding))]
        gone = (a for old, new in pairs for a, b in zip(_said(old), _said(new), strict=True) if a != b)
        if digests := tuple(sorted(set(map(text_digest, gone)))):
            store.record_deletions([Deletion(digests[0], dates.now(), digests)])
        store.put_episodes([new for _, new in pairs], ws.actor, scrub=True)


def _said(episode: Episode) -> list[str]:
    return [episode.title or "", episode.report, *(turn.text for turn in episode.turns)]


def _may_hold(store: Store, texts: Collection[str]) -> set[str]:
    """The conversations with the rarest word of any of the texts, and the archived ones, which have no index."""
    index = store.index("episodes")
    ids = {episode.id for episode in store.episodes(Filter(statuses=("archived",)))} if texts else set()
    return ids | {found.owner for text in texts for found in holding_rarest(index, terms(text))}


def _warn_of_holders(
    ws: Workspace, stores: Sequence[Store], named: Sequence[Memory], wording: _PurgedText
) -> None:
    """Only what was named is destroyed, so say what else has its words: by id, as a name may repeat them."""
    whole: dict[str, Memory] = {}
    for purged in named[-1:]:
        for store in stores:
            merged_into = [purged.superseded_by or ""] if purged.archived_for == "merged" else []
            whole |= {
                it.id: it for it in [*store.with_text(text_digest(purged.text)), *store.get(merged_into)]
            }
    for id in whole:
        ws.warn(f"Another memory still holds the text. To destroy it too: mnemo forget --purge {id}")
    words = _distinctive_words(stores, " ".join(wording.texts))
    shared = {label: it for store in stores for label, it in _sharing(store, words, whole).items()}
    if shared:
        first = sorted(shared, key=lambda label: (-shared[label], label))[:_MOST_NAMED]
        more = f" and {len(shared) - len(first)} more" if len(shared) > len(first) else ""
        ws.warn(
            f"These share distinctive words with it, and may still hold part of it: {', '.join(first)}{more}. "
            "To erase a string everywhere, give it on standard input to: mnemo erase -"
        )


def _distinctive_words(stores: Sequence[Store], text: str) -> dict[str, int]:
    """Values, such as `Winter25!` or `4821`, and rare long words, each with a weight that puts values first."""
    indexes = [store.index(it) for store in stores for it in STORED]
    weights = {}
    for word in dict.fromkeys(re.findall(r"[^\W_](?:[^\s\"'`=:,;()]*[^\W_])?", text)):
        if len(word) >= 4 and re.search(r"\d|[^\w./-]|[a-z][A-Z]", word):
            weights[word.lower()] = 100
        elif len(word) >= 6 and word.lower() not in FILLERS:
            weights[word.lower()] = 1
    heaviest = sorted(weights, key=lambda word: (-weights[word], -len(word)))[:_MOST_WORDS]

    def is_rare(word: str) -> bool:
        whole = terms(word)[:1]
        return bool(whole) and sum(index.frequencies(whole)[0] for index in indexes) <= _RARE_PASSAGES

    return {word: weights[word] for word in heaviest if weights[word] > 1 or is_rare(word)}


def _sharing(store: Store, words: dict[str, int], left_out: Collection[str]) -> dict[str, int]:
    """The weight of the words that each memory or conversation shares, by what the reply calls it."""
    if not words:
        return {}
    pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, words))})(?![^\W_])")
    said: dict[str, list[str]] = {}
    for memory in [
        *store.memories(EVERYTHING),
        *(it for id in store.versioned() for it in store.versions(id)),
    ]:
        if memory.id not in left_out:
            parts = said.setdefault(f"memory {memory.id}", [])
            parts += [memory.text, memory.name, memory.description, *memory.tags, *memory.triggers]
    for episode in filter(None, map(store.episode, _may_hold(store, words))):
        said[f"conversation {episode.session}"] = _said(episode)
    found = {label: set(pattern.findall("\n".join(parts).lower())) for label, parts in said.items()}
    return {label: sum(words[word] for word in shared) for label, shared in found.items() if shared}
