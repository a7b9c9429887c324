"""One store against its files on the remote: take in their changes, and note ours for the next commit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property

import orjson

from mnemo import __version__, dates
from mnemo.exchange.contents import SYNC_STATE
from mnemo.exchange.merging import merged_episode, merged_memory, set_apart
from mnemo.exchange.sync.ancestry import (
    Replaced,
    earlier_states,
    episode_ancestor,
    memory_ancestor,
    state_of,
)
from mnemo.exchange.sync.remote import File, Round, by_id
from mnemo.memory import purge, strength
from mnemo.memory.merge import merge_duplicates
from mnemo.records import EVERYTHING, SYNCED, Episode, Memory, Use, new_id
from mnemo.redact import MARK
from mnemo.storage import intake
from mnemo.storage.clone import blob_id
from mnemo.storage.deletions import Deletions, deletion_of
from mnemo.storage.formats import episode_file, memory_file
from mnemo.storage.local.history import parse_lines
from mnemo.workspace import Workspace

_DELETIONS = "deletions.jsonl"
_REPLACED = "replaced.jsonl"
_REVISING = ("revise", "memorize", "note")


class Reconciler:
    def __init__(self, ws: Workspace, scope: str, folders: list[str], round: Round) -> None:
        self._ws, self._round, self._store = ws, round, ws.store(scope)
        self._config = ws.settings(scope)
        self._has_unreadable = bool(self._store.refresh(thorough=True))
        # What was agreed binds only the store that agreed: to a new one, nothing has been deleted.
        self._state = state = self._store.state(SYNC_STATE)
        self._agreed: list[str] = state.get("folders", [])
        self._mark: str | None = state.get("mark")
        self._is_restored = self._mark != round.clone.store_mark(scope)
        self._folders = folders or self._agreed or [""]
        base = [it for folder in self._folders if folder in self._agreed for it in round.base_files[folder]]
        theirs = [it for folder in self._folders for it in round.their_files[folder]]
        self._base, self._base_episodes = by_id(base)
        self._theirs, self._their_episodes = by_id(theirs)
        self._left_alone: set[str] = set()
        self._deletions = Deletions([])
        self._replaced = Replaced([])
        self._outdated: list[str] = []
        self._late_uses = Counter[str]()

    def pending(self) -> int:
        ours = {
            id: self._file(memory).version
            for id, memory in self._ours(self._store.memories(EVERYTHING)).items()
        }
        agreed = {id: file.version for id, file in self._base.items()}
        for episode in self._our_episodes():
            ours[episode.id] = "episodes", blob_id(episode_file.render(episode))
            agreed |= {file.id: file.version for file in [self._base_episodes.get(episode.id)] if file}
        return len({id for id, _ in ours.items() ^ agreed.items()})

    def run(self) -> None:
        before = self._round.pulled, self._round.purged, len(self._round.changes)
        self._replaced = Replaced(self._round.common_file(self._folders, _REPLACED))
        self._erase_again()
        self._exchange_memories(self._exchange_deletions())
        self._exchange_episodes()
        if self._replaced.has_grown or self._round.is_scattered(self._folders, _REPLACED):
            self._round.send_common_file(self._folders, _REPLACED, self._replaced.render())
        if self._outdated:
            self._ws.warn(
                f"Older copies, as from a backup, were brought up to date: {', '.join(self._outdated[:5])}"
                f"{' and more' * (len(self._outdated) > 5)}. `mnemo show NAME --history` has their texts."
            )
        is_idle = before == (self._round.pulled, self._round.purged, len(self._round.changes))
        state = {"folders": self._folders, "mark": self._mark}
        is_settled = is_idle and not self._is_restored and state == self._state
        if not is_settled and (self._store.state("created") or self._store.count(EVERYTHING)):
            # In this order, a sync that stops in between leaves a store that counts as restored.
            self._round.clone.set_store_mark(self._store.scope, mark := new_id())
            self._store.set_state(SYNC_STATE, state | {"mark": mark})

    def _erase_again(self) -> None:
        """An erased string that a backup or an edit by hand has brought back is not sent."""
        erased = self._ws.erased
        if erased and (
            self._is_restored or any(erased.memory(it) != it for it in self._store.memories(EVERYTHING))
        ):
            self._store.erase(erased, self._ws.actor)

    def _exchange_memories(self, unsent: Deletions) -> None:
        ours = self._ours(self._without_leftovers(self._store.memories(EVERYTHING)))
        if ids := [id for id in self._base | self._theirs if self._needs_merging(id, ours.get(id), unsent)]:
            for batch in self._ws.batches("Merging", sorted(ids, key=lambda id: id not in ours)):
                self._merge(batch, unsent)
            self._add_late_uses()
            ours = self._ours(self._store.memories(EVERYTHING))
        for id in ours.keys() & self._store.versioned():
            if not self._replaced.of(id):
                self._replaced.add(ours[id], earlier_states(self._store.versions(id)))
        for id in (ours.keys() | self._theirs.keys()) - self._left_alone:
            file = self._file(ours[id]) if id in ours else None
            if file != self._theirs.get(id):
                content = self._render(ours[id]) if file else b""
                self._round.send(self._theirs.get(id), file, content)
                if MARK.encode() in content and ours[id].source == "hand":
                    self._ws.warn(f"{ours[id].name} was sent without its secrets. Check its file here.")

    @cached_property
    def _actions(self) -> dict[str, set[str]]:
        """For each record in the journal, what commands have done to it since the last sync."""
        actions, since = defaultdict[str, set[str]](set), self._round.synced_at
        for change in self._store.journal():
            actions[change.id].update([change.action] if not since or change.at > since else [])
        return dict(actions)

    @cached_property
    def _uses(self) -> list[Use]:
        return self._store.uses()

    def _without_leftovers(self, memories: list[Memory]) -> list[Memory]:
        """A backup copied over the home leaves a second file of each memory whose status has changed since.

        The store reads that as a new memory, which would bring back what was forgotten or superseded.
        """
        shared = {it.created_at: it for it in memories if it.id in self._theirs}
        pairs = [
            (copy, original)
            for copy in memories
            if copy.id not in self._theirs and (original := shared.get(copy.created_at))
            if copy.status != original.status and copy.id not in self._actions
        ]
        self._round.load(self._theirs[original.id] for _, original in pairs)
        dropped = set()
        for copy, original in pairs:
            theirs = self._round.memory(self._store.scope, self._theirs[original.id])
            version = replace(copy, id=original.id, name=original.name)
            texts = (it.text for it in (original, theirs, *self._store.versions(original.id)) if it)
            if copy.text in texts or version in self._replaced:
                with self._store.writing():
                    self._store.add_history([version], [])
                    self._store.purge([copy.id], self._ws.actor, scrub=False)
                self._outdated.append(original.name)
                dropped.add(copy.id)
        return [memory for memory in memories if memory.id not in dropped]

    def _ours(self, memories: list[Memory]) -> dict[str, Memory]:
        """A note stays on its machine until it is consolidated."""
        return {it.id: it for it in map(self._travelling, memories) if it}

    def _travelling(self, memory: Memory) -> Memory | None:
        if memory.status != "inbox":
            return memory
        return replace(memory, status="active") if memory.id in self._theirs else None

    def _render(self, memory: Memory) -> bytes:
        """Redacted once more: the index may hold what an older rule let through."""
        return memory_file.render(intake.redacted_memory(memory, self._config.redaction.personal))

    def _file(self, memory: Memory) -> File:
        settings = f"{__version__} {self._config.redaction.personal}".encode()
        key = blob_id(intake.encode(memory) + settings)
        blob = self._round.blob_ids.get(key) or self._round.remembered_blob_ids.get(key)
        self._round.blob_ids[key] = blob = blob or blob_id(self._render(memory))
        return File(
            self._folders[0], "archive" if memory.status == "archived" else "memories", memory.id, blob
        )

    def _needs_merging(self, id: str, ours: Memory | None, unsent: Deletions) -> bool:
        theirs = self._theirs.get(id)
        if not ours or not theirs:
            return bool(ours or theirs)
        return id in unsent.ids or theirs.version != self._file(ours).version

    def _merge(self, ids: Sequence[str], unsent: Deletions) -> None:
        self._round.load(files.get(id) for id in ids for files in (self._base, self._theirs))
        sides = {
            id: [self._round.memory(self._store.scope, it.get(id)) for it in (self._base, self._theirs)]
            for id in ids
        }
        with self._store.writing():
            stored = {memory.id: self._travelling(memory) for memory in self._store.get(ids)}
            # What was purged here since this sync began is missing, but must not be fetched back.
            just_purged = {it.id for it in self._store.deletions() if it not in self._deletions.records}
            self._left_alone |= just_purged
            sides = {id: pair for id, pair in sides.items() if id not in just_purged}
            rivals, merged = [], []
            for id, (base, theirs) in sides.items():
                memory, rival = self._merged(id, base, stored.get(id), theirs, unsent)
                rivals += [rival] if rival and not self._store.get([rival.id]) else []
                if memory and memory != stored.get(id):
                    merged.append(memory)
                    self._round.pulled += not _is_only_dated(stored.get(id), memory)
            # A text is set apart before it is replaced, and a name is given up before it is taken.
            for group in (
                rivals,
                [it for it in merged if it.id in stored],
                [it for it in merged if it.id not in stored],
            ):
                self._store.put(group, "sync", self._ws.actor)
        merge_duplicates(self._store, [*merged, *rivals], "sync", self._ws.actor)

    def _merged(
        self, id: str, base: Memory | None, ours: Memory | None, theirs: Memory | None, unsent: Deletions
    ) -> tuple[Memory | None, Memory | None]:
        if id in self._theirs and not theirs:
            self._left_alone.add(id)
            return None, None
        if theirs and unsent.reaches(theirs, is_new=not base and not ours):
            return None, set_apart(theirs) if unsent.spares(theirs, base) else None
        if theirs and not ours and self._was_purged(theirs):
            return None, None
        if not ours and theirs == base and self._has_unreadable:
            self._left_alone.add(id)
            return None, None
        if ours and theirs:
            return self._merged_sides(base, ours, theirs)
        # A file that was deleted by hand counts as forgotten, unless the other side changed it.
        left = ours or theirs
        is_unchanged = left and base and left.text == base.text and left.status != "archived"
        if left and is_unchanged and (ours or self._held(id)):
            forgotten = left.archived("forgotten", dates.now())
            self._replaced.add(forgotten, [left])
            return forgotten, None
        return left, None

    def _held(self, id: str) -> bool:
        """Whether this very store had the memory at the last sync, so that a missing file was deleted."""
        return not self._is_restored and not self._outdated and bool(self._mark or id in self._actions)

    def _merged_sides(
        self, base: Memory | None, ours: Memory, theirs: Memory
    ) -> tuple[Memory, Memory | None]:
        earlier = earlier_states(self._store.versions(ours.id))
        ancestor = memory_ancestor(
            base,
            ours,
            theirs,
            earlier=earlier,
            replaced=self._replaced,
            synced_at=self._round.synced_at,
            was_revised=bool(earlier) and not self._actions.get(ours.id, set()).isdisjoint(_REVISING),
        )
        memory, rival = merged_memory(ancestor, ours, theirs, [it.text for it in earlier])
        self._round.conflicts += [memory.name] if rival else []
        # Without a base, an older state is no surprise.
        self._outdated += [memory.name] if base and ancestor is ours else []
        # An edit by hand is dated here, so that undoing it later makes a new state and not an old one.
        is_undated = state_of(memory) != state_of(theirs) and memory.edited_at <= theirs.edited_at
        if is_undated and (memory.source != "hand" or memory.updated_at):
            memory = replace(
                memory, updated_at=max(dates.now(), theirs.edited_at + timedelta(microseconds=1))
            )
        self._replaced.add(memory, [base, ours, theirs, *earlier])
        return self._with_uses_passed_on(base, ours, theirs, memory), rival

    def _with_uses_passed_on(
        self, base: Memory | None, ours: Memory, theirs: Memory, memory: Memory
    ) -> Memory:
        """Where another home has merged it with a duplicate, the sum lacks the uses that only this home saw."""
        gave = ours.status != "archived" and memory.archived_for == "merged" and memory.superseded_by
        took = base and not set(theirs.consolidated_from) <= set(ours.consolidated_from)
        if not gave and not took:
            return memory
        (used,) = strength.with_uses([ours], self._uses)
        counted = base if took and base else theirs
        self._late_uses[gave or memory.id] += max(0, used.access_count - counted.access_count)
        last = max(filter(None, (used.last_accessed, memory.last_accessed)), default=None)
        return replace(
            memory, access_count=theirs.access_count if took else used.access_count, last_accessed=last
        )

    def _add_late_uses(self) -> None:
        if late := +self._late_uses:
            with self._store.writing():
                keepers = [
                    replace(it, access_count=it.access_count + late[it.id]) for it in self._store.get(late)
                ]
                self._store.put(keepers, "sync", self._ws.actor)

    def _exchange_deletions(self) -> Deletions:
        """Apply the purges that are new here, and return those that are new to the remote.

        Each is applied once on each side, so a text that is memorized again afterwards stays.
        """
        theirs = {
            it
            for file in self._round.common_file(self._folders, _DELETIONS)
            for it in parse_lines(file.splitlines(), deletion_of)
        }
        ours = set(self._store.deletions())
        if theirs - ours:
            self._purge(Deletions(theirs - ours))
            ours = set(self._store.deletions())
        if ours - theirs or self._round.is_scattered(self._folders, _DELETIONS):
            lines = sorted(orjson.dumps(it, option=orjson.OPT_APPEND_NEWLINE) for it in ours)
            self._round.send_common_file(self._folders, _DELETIONS, b"".join(lines))
        self._deletions = Deletions(ours)
        self._purge_again()
        self._round.has_new_deletions |= ours != theirs
        return Deletions(ours - theirs)

    def _purge(self, arrived: Deletions) -> None:
        known = self._base.keys() | self._theirs.keys()
        doomed = purge.reached(self._store, arrived, known)
        self._round.load(self._base.get(memory.id) for memory in doomed)
        for memory in doomed:
            base = self._round.memory(self._store.scope, self._base.get(memory.id))
            if memory not in self._replaced and arrived.spares(memory, base):
                self._store.put([set_apart(memory)], "sync", self._ws.actor)
                self._replaced.add_purged([memory, *earlier_states(self._store.versions(memory.id))])
                self._ws.warn(f"{memory.name} was purged elsewhere, but its new text from here is kept.")
        self._round.purged += purge.take_in(self._ws, self._store, arrived, doomed)
        for id in arrived.ids:
            self._base.pop(id, None)

    def _purge_again(self) -> None:
        """Destroy what a backup has brought back of earlier purges."""
        purged = self._deletions.ids
        present = {memory.id: memory for memory in self._store.get(purged)}
        ids = [id for id, memory in present.items() if self._was_purged(memory)]
        ids += [episode.id for episode in self._store.episode_headers(purged)]
        self._store.purge(
            [*ids, *(purged - present.keys()).intersection(self._store.versioned())], self._ws.actor
        )
        self._round.purged += len(ids)

    def _was_purged(self, memory: Memory) -> bool:
        return self._deletions.names(memory) or (
            memory.id in self._deletions.ids and memory in self._replaced
        )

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
        for batch in self._ws.batches("Merging conversations", differing, 50):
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
        base = self._round.episode(self._store.scope, self._base_episodes.get(file.id))
        ancestor = ours and episode_ancestor(
            base,
            ours,
            replaced=self._replaced,
            is_restored=self._is_restored or not self._mark,
            was_written=bool(self._actions.get(ours.id)),
        )
        merged = merged_episode(ancestor, ours, theirs, purged)
        self._replaced.add(merged, [base, ours, theirs])
        if merged != ours:
            self._store.put_episodes([merged], self._ws.actor_in(SYNCED), scrub=bool(purged.records))
            self._round.pulled += 1
        return self._store.episode(file.id)


def _is_only_dated(ours: Memory | None, merged: Memory) -> bool:
    return ours is not None and replace(ours, updated_at=merged.updated_at) == merged
