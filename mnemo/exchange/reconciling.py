"""One store against its files on the remote: take in their changes, and note ours for the next commit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import orjson

from mnemo import __version__, dates
from mnemo.cognition import purge
from mnemo.cognition.merge import merge_duplicates
from mnemo.exchange.bulk import batches
from mnemo.exchange.contents import EVERYTHING, SYNC_STATE
from mnemo.exchange.merging import merged_episode, merged_memory, set_apart
from mnemo.exchange.remote import File, Round, by_id, deletions_in
from mnemo.records import Deletion, Episode, Memory
from mnemo.redact import MARK
from mnemo.storage import episode_file, keeping, memory_file
from mnemo.storage.clone import blob_id
from mnemo.storage.deletions import Deletions
from mnemo.workspace import Workspace

_DELETIONS = "deletions.jsonl"


class Reconciler:
    def __init__(self, ws: Workspace, scope: str, folders: list[str], round: Round) -> None:
        self._ws, self._round, self._store = ws, round, ws.store(scope)
        self._config = ws.settings(scope)
        self._has_unreadable = bool(self._store.refresh(thorough=True))
        # What was agreed binds only the store that agreed: to a new one, nothing has been deleted.
        self._agreed: list[str] = self._store.state(SYNC_STATE).get("folders", [])
        self._folders = folders or self._agreed or [""]
        base = [it for folder in self._folders if folder in self._agreed for it in round.base_files[folder]]
        theirs = [it for folder in self._folders for it in round.their_files[folder]]
        self._base, self._base_episodes = by_id(base)
        self._theirs, self._their_episodes = by_id(theirs)
        self._left_alone: set[str] = set()
        self._deletions: set[Deletion] = set()

    def pending(self) -> int:
        ours = {id: self._file(memory).version for id, memory in self._ours().items()}
        agreed = {id: file.version for id, file in self._base.items()}
        for episode in self._our_episodes():
            ours[episode.id] = "episodes", blob_id(episode_file.render(episode))
            agreed |= {file.id: file.version for file in [self._base_episodes.get(episode.id)] if file}
        return len({id for id, _ in ours.items() ^ agreed.items()})

    def run(self) -> None:
        unsent = self._exchange_deletions()
        ours = self._ours()
        if ids := [id for id in self._base | self._theirs if self._needs_merging(id, ours.get(id), unsent)]:
            for batch in batches(self._ws, "Merging", sorted(ids, key=lambda id: id not in ours)):
                self._merge(batch, unsent)
            ours = self._ours()
        for id in (ours.keys() | self._theirs.keys()) - self._left_alone:
            file = self._file(ours[id]) if id in ours else None
            if file != self._theirs.get(id):
                content = self._render(ours[id]) if file else b""
                self._round.send(self._theirs.get(id), file, content)
                if MARK.encode() in content and ours[id].source == "hand":
                    self._ws.warn(f"{ours[id].name} was sent without its secrets. Check its file here.")
        self._exchange_episodes()
        if self._agreed != self._folders and (ours or self._store.state("created")):
            self._store.set_state(SYNC_STATE, {"folders": self._folders})

    def _ours(self) -> dict[str, Memory]:
        """A note stays on its machine until it is consolidated."""
        return {it.id: it for it in map(self._travelling, self._store.memories(EVERYTHING)) if it}

    def _travelling(self, memory: Memory) -> Memory | None:
        if memory.status != "inbox":
            return memory
        return replace(memory, status="active") if memory.id in self._theirs else None

    def _render(self, memory: Memory) -> bytes:
        """Redacted once more: the index may hold what an older rule let through."""
        return memory_file.render(keeping.redacted_memory(memory, self._config.redaction.personal))

    def _file(self, memory: Memory) -> File:
        settings = f"{__version__} {self._config.redaction.personal}".encode()
        key = blob_id(keeping.encode(memory) + settings)
        blob = self._round.blob_ids.get(key) or self._round.remembered_blob_ids.get(key)
        self._round.blob_ids[key] = blob = blob or blob_id(self._render(memory))
        return File(
            self._folders[0], "archive" if memory.status == "archived" else "memories", memory.id, blob
        )

    def _needs_merging(self, id: str, ours: Memory | None, unsent: Deletions) -> bool:
        base, theirs = self._base.get(id), self._theirs.get(id)
        if not ours or not theirs:
            return bool(ours or theirs)
        return id in unsent.ids or theirs.version not in (self._file(ours).version, base and base.version)

    def _merge(self, ids: Sequence[str], unsent: Deletions) -> None:
        self._round.load(files.get(id) for id in ids for files in (self._base, self._theirs))
        sides = {
            id: [self._round.memory(self._store.scope, it.get(id)) for it in (self._base, self._theirs)]
            for id in ids
        }
        with self._store.writing():
            stored = {memory.id: self._travelling(memory) for memory in self._store.get(ids)}
            # What was purged here since this sync began is missing, but must not be fetched back.
            just_purged = {it.id for it in self._store.deletions() if it not in self._deletions}
            self._left_alone |= just_purged
            sides = {id: pair for id, pair in sides.items() if id not in just_purged}
            rivals, merged = [], []
            for id, (base, theirs) in sides.items():
                memory, rival = self._merged(id, base, stored.get(id), theirs, unsent)
                rivals += [rival] if rival and not self._store.get([rival.id]) else []
                merged += [memory] if memory and memory != stored.get(id) else []
            # A text is set apart before it is replaced, and a name is given up before it is taken.
            for group in (
                rivals,
                [it for it in merged if it.id in stored],
                [it for it in merged if it.id not in stored],
            ):
                self._store.put(group, "sync", self._ws.actor)
        merge_duplicates(self._store, [*merged, *rivals], "sync", self._ws.actor)
        self._round.pulled += len(merged)

    def _merged(
        self, id: str, base: Memory | None, ours: Memory | None, theirs: Memory | None, unsent: Deletions
    ) -> tuple[Memory | None, Memory | None]:
        if id in self._theirs and not theirs:
            self._left_alone.add(id)
            return None, None
        if theirs and unsent.reaches(theirs, is_new=not base and not ours):
            return None, set_apart(theirs) if unsent.spares(theirs, base) else None
        if not ours and theirs == base and self._has_unreadable:
            self._left_alone.add(id)
            return None, None
        if not ours or not theirs:
            # A file that was deleted by hand counts as forgotten, unless the other side changed it.
            left = ours or theirs
            if left and base and left.text == base.text and left.status != "archived":
                return replace(
                    left, status="archived", archived_for="forgotten", updated_at=dates.now()
                ), None
            return left, None
        earlier = [] if base else [version.text for version in self._store.versions(id)]
        memory, rival = merged_memory(base, ours, theirs, earlier)
        self._round.conflicts += [memory.name] if rival else []
        return memory, rival

    def _exchange_deletions(self) -> Deletions:
        """Apply the purges that are new here, and return those that are new to the remote.

        Each is applied once on each side, so a text that is memorized again afterwards stays.
        """
        paths = [path for it in self._folders if (path := f"{it}/{_DELETIONS}") in self._round.theirs]
        blobs = self._round.clone.blobs(self._round.theirs[path] for path in paths)
        theirs = {it for content in blobs.values() for it in deletions_in(content)}
        ours = set(self._store.deletions())
        if theirs - ours:
            self._purge(Deletions(theirs - ours))
            ours = set(self._store.deletions())
        if ours - theirs or paths not in ([], [f"{self._folders[0]}/{_DELETIONS}"]):
            self._round.changes |= dict.fromkeys(paths)
            lines = sorted(orjson.dumps(it, option=orjson.OPT_APPEND_NEWLINE) for it in ours)
            self._round.changes[f"{self._folders[0]}/{_DELETIONS}"] = b"".join(lines)
        self._deletions = ours
        self._round.has_new_deletions |= ours != theirs
        return Deletions(ours - theirs)

    def _purge(self, arrived: Deletions) -> None:
        known = self._base.keys() | self._theirs.keys()
        doomed = purge.reached(self._store, arrived, known)
        self._round.load(self._base.get(memory.id) for memory in doomed)
        for memory in doomed:
            if arrived.spares(memory, self._round.memory(self._store.scope, self._base.get(memory.id))):
                self._store.put([set_apart(memory)], "sync", self._ws.actor)
                self._ws.warn(f"{memory.name} was purged elsewhere, but its new text from here is kept.")
        self._round.purged += purge.take_in(self._ws, self._store, arrived, doomed)
        for id in arrived.ids:
            self._base.pop(id, None)

    def _our_episodes(self) -> Iterable[Episode]:
        listed = self._store.episodes(EVERYTHING) if self._config.sync.episodes else []
        return filter(None, (self._store.episode(episode.id) for episode in listed))

    def _exchange_episodes(self) -> None:
        purged = Deletions.of(*self._ws.stores())
        for id in self._their_episodes.keys() & purged.ids:
            self._round.send(self._their_episodes.pop(id), None, b"")
        if not self._config.sync.episodes:
            return
        ours = {episode.id: episode_file.render(episode) for episode in self._our_episodes()}
        differing = [it for id, it in self._their_episodes.items() if it.blob != blob_id(ours.get(id, b""))]
        for batch in batches(self._ws, "Merging conversations", differing, 50):
            self._round.load(file for it in batch for file in (it, self._base_episodes.get(it.id)))
            with self._store.writing():
                for file in batch:
                    if episode := self._merge_episode(file, purged):
                        ours[file.id] = episode_file.render(episode)
                    else:
                        ours.pop(file.id, None)
        for id, content in ours.items():
            file = File(self._folders[0], "episodes", id, blob_id(content))
            if file != self._their_episodes.get(id):
                self._round.send(self._their_episodes.get(id), file, content)

    def _merge_episode(self, file: File, purged: Deletions) -> Episode | None:
        theirs, ours = self._round.episode(self._store.scope, file), self._store.episode(file.id)
        if not theirs or theirs.id != file.id:
            return None
        merged = merged_episode(
            self._round.episode(self._store.scope, self._base_episodes.get(file.id)) if ours else None,
            ours,
            theirs,
            purged,
        )
        if merged != ours:
            self._store.put_episodes([merged], self._ws.actor, scrub=bool(purged.records))
            self._round.pulled += 1
        return self._store.episode(file.id)
