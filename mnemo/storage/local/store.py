"""One level's memories and episodes as files. Every write goes to the files first, then the catalog."""

import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from mnemo import dates
from mnemo.config.keys import Config
from mnemo.errors import Busy, CacheDamaged, InvalidInput
from mnemo.records import Change, Episode, Filter, Memory, new_id, slug
from mnemo.storage import intake
from mnemo.storage.backend import STORED, Collection, Judged, Keys, Order, Pair, SearchIndex
from mnemo.storage.deletions import Erased
from mnemo.storage.durable import link_files, move_files, remove_files, write_file, write_files
from mnemo.storage.formats import episode_file, memory_file, rewriting
from mnemo.storage.home import LOCK_SECONDS, Home
from mnemo.storage.local import erasing
from mnemo.storage.local.catalog import Catalog, decode_memory
from mnemo.storage.local.folder import (
    EPISODES,
    LISTING,
    LISTING_HEADER_LINES,
    PLACES,
    Folder,
    listing_of,
    written_by_hand,
)
from mnemo.storage.local.history import LocalHistory
from mnemo.storage.local.mirror import Mirror

Record = TypeVar("Record", Memory, Episode)

_PROBLEMS_NAMED = 5
_VERSION_TIME = "%Y%m%dT%H%M%S.%f"
_CONSOLIDATION_SECONDS = 3600


class LocalStore(LocalHistory):
    """Implements `Store`, where each method's contract is stated."""

    def __init__(self, home: Home, scope: str, path: Path, config: Config) -> None:
        super().__init__(path)
        self.scope = scope
        self.folder = Folder(path, scope)
        self.catalog = Catalog(home.cache / "stores" / f"{scope}.db", self.folder)
        self._home = home
        self._mirror = Mirror(self.folder, self.catalog)
        self._config = config
        self._held = threading.local()
        self._mirror.personal = config.redaction.personal
        for index in self.catalog.indexes.values():
            index.layer.quantization = config.quantization

    def stop_watching(self) -> None:
        self._mirror.close()

    def close(self) -> None:
        self.stop_watching()
        self.catalog.db.close()

    def refresh(self, *, thorough: bool = False) -> list[str]:
        if self._mirror.is_behind(thorough=thorough):
            self._catch_up()
        elif not self._mirror.is_sealed and self.catalog.db.on_disk:
            # If the lock is free, the writer was killed.
            with suppress(Busy):
                self._catch_up(wait=0)
        problems = [*self.catalog.problems(), *(self.folder.unread_files() if thorough else ())]
        named = [
            f"{self.folder.absolute(file)} was left out. {why}" for file, why in problems[:_PROBLEMS_NAMED]
        ]
        more = len(problems) - len(named)
        return [*named, f"{more} more files in {self.folder.path} were left out."] if more else named

    def sweep_is_due(self) -> bool:
        return self._mirror.sweep_is_due()

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self._is_locked:
            yield
            return
        with self.locked():
            if not self.state("created") or not (self.folder.path / EPISODES).is_dir():
                self.folder.create()
                self.set_state("created", self.state("created") or {"at": dates.stamp(dates.now())})
            self._recover()
            yield

    def consolidating(self) -> AbstractContextManager[None]:
        return self._home.lock(f"{self.scope}.consolidate", _CONSOLIDATION_SECONDS)

    def index(self, collection: Collection) -> SearchIndex:
        return self.catalog.indexes[collection]

    def select(self, collection: Collection, where: Filter) -> Keys:
        return self.catalog.select(collection, where)

    def get(self, ids: Iterable[str]) -> list[Memory]:
        return self._verified("memories", ids, decode_memory)

    def named(self, name: str, *, partly: bool = False) -> list[Memory]:
        return self.get(memory.id for memory in self.catalog.named(name, partly))

    def with_text(self, digest: str) -> list[Memory]:
        return self.catalog.with_text(digest)

    def referring_to(self, kind: str, targets: Sequence[str] | None = None) -> list[Memory]:
        return self.catalog.referring_to(kind, targets)

    def ref_targets(self, kind: str) -> list[str]:
        return self.catalog.ref_targets(kind)

    def memories(
        self, where: Filter, order: Order = "newest", limit: int | None = None, offset: int = 0
    ) -> list[Memory]:
        found = self.catalog.memories(where, order, limit, offset)
        # What a writer reads it may write back, over an edit that the catalog has not seen.
        return self.get(memory.id for memory in found) if self._is_locked else found

    def count(self, where: Filter) -> int:
        return self.catalog.count(where)

    def stored_bytes(self) -> int:
        return self.catalog.stored_bytes()

    def changed_since(self, mark: str | None, limit: int | None = None) -> tuple[list[str], str]:
        return self.catalog.changed_since(mark, limit)

    def pairs(self, earlier: Sequence[str] | None = None) -> list[Pair]:
        return self.catalog.pairs(earlier)

    def keep_pairs(self, judged: Judged, progress: Mapping[str, Any]) -> None:
        self.catalog.keep_pairs(judged, progress)

    def pairs_progress(self) -> Mapping[str, Any]:
        return self.catalog.pairs_progress()

    def put(self, memories: Sequence[Memory], action: str, actor: str) -> list[Memory]:
        if not memories:
            return []
        personal = self._config.redaction.personal
        wanted = {m.id: intake.redacted_memory(replace(m, scope=self.scope), personal) for m in memories}
        with self.writing():
            earlier = {memory.id: memory for memory in self.get(wanted)}
            stored = self._place(wanted, earlier)
            contents: dict[Path, bytes] = {}
            moves, rendered, read = {}, {}, {}
            for file, memory in stored.items():
                before, path = earlier.get(memory.id), self.folder / file
                # Rewritten where it lies and then renamed, so that a crash never leaves two or none.
                current = Path(before.path) if before and before.path else path
                if before:
                    read[current] = current.read_bytes()
                    contents |= self._rewritten(current, read[current], before, memory, personal)
                else:
                    contents[current] = memory_file.render(memory)
                rendered[file] = contents.get(current, b"")
                if current != path:
                    moves[current] = path
            changed = [m.id for m in stored.values() if intake.is_journalled(earlier.get(m.id), m)]

            def once_staged() -> None:
                self.record_changes(actor, action, changed)
                if edited := [path for path, content in read.items() if path.read_bytes() != content]:
                    raise Busy(
                        f"{edited[0]} was saved while mnemo was changing it.", "Run the command again."
                    )

            with self._changing():
                write_files(contents, once_staged=once_staged)
                move_files(moves)
                self._enter(stored, rendered)
        by_id = {memory.id: memory for memory in stored.values()}
        return [by_id[memory.id] for memory in memories]

    def versions(self, id: str) -> list[Memory]:
        def read(path: Path) -> Memory:
            """A version that is a person's own file may lack any key."""
            written = dates.now()
            with suppress(ValueError):
                written = datetime.strptime(path.name.partition("-")[0], _VERSION_TIME).replace(tzinfo=UTC)
            content = path.read_bytes()
            kept = memory_file.parse(content, scope=self.scope, status="archived", stem=id, modified=written)
            return replace(kept, id=id)

        kept = map(read, sorted(self._versions(id).glob("*.md")))
        return [intake.redacted_memory(memory, self._config.redaction.personal) for memory in kept]

    def versioned(self) -> list[str]:
        return sorted({path.parent.name for path in self.folder.path.glob("versions/*/*.md")})

    def add_history(self, versions: Sequence[Memory], changes: Sequence[Change]) -> None:
        clean = (intake.redacted_memory(version, self._config.redaction.personal) for version in versions)
        with self.writing():
            files = {self._version_file(version): memory_file.render(version) for version in clean}
            write_files({path: content for path, content in files.items() if not path.exists()})
            known = set(self.journal())
            self.add_to_journal([change for change in changes if change not in known])

    def purge(self, ids: Sequence[str], actor: str, *, scrub: bool = True) -> None:
        if not ids:
            return
        with self.writing():
            files = {id: file for id in ids for table in STORED if (file := self.catalog.file_of(table, id))}
            # An id may come from a remote, so only one that is known here names a folder.
            remains = set(ids).difference(files)
            remains = remains and remains.intersection(self.versioned())
            with self._changing(scrub=scrub):
                self.record_changes(actor, "purge", [*files, *remains])
                for id in (*files, *remains):
                    with suppress(FileNotFoundError):
                        shutil.rmtree(self._versions(id))
                remove_files([self.folder / file for file in files.values()])
                with self.catalog.db.transaction():
                    for file in files.values():
                        self.catalog.remove(file)

    def hand_over(self, target: object, ids: Mapping[str, str]) -> None:
        assert isinstance(target, LocalStore)
        personal = self._config.redaction.personal
        with target.writing():
            taken = {it.id: it for it in target.get(ids.values())}
            contents, links = dict[Path, bytes](), dict[Path, Path]()
            versioned = set(target.versioned())
            for id in (id for id in ids if ids[id] in versioned):
                for version in self._versions(id).glob("*.md"):
                    contents[target._versions(ids[id]) / version.name] = version.read_bytes()
            for before in self.get(id for id in ids if ids[id] in taken):
                after = taken[ids[before.id]]
                old, new = Path(before.path or ""), Path(after.path or "")
                content = old.read_bytes()
                if content == memory_file.render(before) and not old.is_symlink():
                    continue
                edited, is_whole = rewriting.memory_rewritten(content, before, after, personal)
                is_plain = new.read_bytes() == memory_file.render(after)
                if not is_whole or not (is_plain or new.read_bytes() == edited):
                    contents[target._version_file(replace(before, id=after.id))] = content
                if is_plain:
                    contents[new] = edited
                    if old.is_symlink() and before.id == after.id and not _is_read_only(old):
                        contents[old], links[new] = edited, old.resolve()
            for listed in self.episode_headers(ids):
                if (episode := target.episode(listed.id)) and episode.path and listed.path:
                    content = Path(listed.path).read_bytes()
                    contents[Path(episode.path)] = rewriting.episode_rewritten(content, episode, personal)
            changed = {at: it for at, it in contents.items() if not at.exists() or at.read_bytes() != it}
            if changed or links:
                with target._changing():
                    write_files(changed)
                    link_files(links)
                    target._mirror.catch_up(thorough=True)

    def erase(self, erased: Erased, actor: str, *, dry_run: bool = False) -> dict[str, str]:
        if dry_run or not self.folder.path.is_dir():
            return {edit.id: edit.kind for edit in erasing.edits(self.folder.path, self.scope, erased)}
        with self.writing(), self._changing(scrub=True):
            edits = list(erasing.edits(self.folder.path, self.scope, erased))
            ids = list(dict.fromkeys(edit.id for edit in edits if edit.kind != "file"))
            write_files(
                {edit.path: edit.content for edit in edits},
                once_staged=lambda: self.record_changes(actor, "erase", ids),
            )
            move_files({edit.path: edit.moved_to for edit in edits if edit.path != edit.moved_to})
            self._mirror.catch_up(thorough=True)
        return {edit.id: edit.kind for edit in edits}

    def put_episodes(self, episodes: Sequence[Episode], actor: str, *, scrub: bool = False) -> None:
        if not episodes:
            return
        personal = self._config.redaction.personal
        clean = [intake.redacted_episode(replace(e, scope=self.scope), personal) for e in episodes]
        with self.writing():
            stored = {self._episode_file(episode): episode for episode in clean}
            rendered = {
                file: self._episode_content(file, episode, personal) for file, episode in stored.items()
            }
            with self._changing(listed=False, scrub=scrub):
                write_files(
                    {self.folder / file: content for file, content in rendered.items()},
                    once_staged=lambda: self.record_changes(actor, "episode", [e.id for e in clean]),
                )
                self._enter(stored, rendered)

    def episode(self, id: str) -> Episode | None:
        file = self.catalog.file_of("episodes", id)
        if file is None or self.folder.stamp(file) is None:
            return None
        episode = self.folder.read(file)
        assert isinstance(episode, Episode)
        episode = replace(episode, path=self.folder.absolute(file))
        return intake.redacted_episode(episode, self._config.redaction.personal)

    def episodes(self, where: Filter, limit: int | None = None, offset: int = 0) -> list[Episode]:
        return self.catalog.episodes(where, limit, offset)

    def episode_headers(self, ids: Iterable[str]) -> list[Episode]:
        return self._verified("episodes", ids, intake.decode_listed_episode)

    def _verified(self, table: Collection, ids: Iterable[str], decode: Callable[..., Record]) -> list[Record]:
        """Checked against their files, which a very large store does not do before every command."""
        ids = list(ids)
        rows = self.catalog.by_id(table, ids) if ids else []
        if edited := [file for _, file, stamp in rows if self.folder.stamp(file) != stamp]:
            self._mirror.suspect(edited)
            self._catch_up()
            rows = self.catalog.by_id(table, ids)
        records = (decode(encoded, path=self.folder.absolute(file)) for encoded, file, _ in rows)
        found = {record.id: record for record in records}
        return [found[id] for id in ids if id in found]

    @property
    def _is_locked(self) -> bool:
        return getattr(self._held, "lock", False)

    @contextmanager
    def locked(self, wait: float = LOCK_SECONDS) -> Iterator[None]:
        """The lock alone, without the recovery that `writing` does. Not re-entrant."""
        with self._home.lock(self.scope, wait):
            self._held.lock = True
            try:
                yield
            finally:
                self._held.lock = False

    def _catch_up(self, wait: float = LOCK_SECONDS) -> None:
        # A catalog in this process's memory is nobody else's concern, and its home may be read-only.
        if self._is_locked or not self.catalog.db.on_disk:
            self._mirror.catch_up()
        else:
            with self.locked(wait):
                self._recover()

    def _recover(self) -> None:
        """Under the lock: take in hand edits, and finish what a writer that was stopped left undone."""
        self._mirror.catch_up()
        if not self._mirror.is_sealed:
            with suppress(OSError):
                remove_files(self.folder.leftovers())
            self._finish(listed=True, scrub=bool(self.catalog.mark("scrub")))

    @contextmanager
    def _changing(self, *, listed: bool = True, scrub: bool = False) -> Iterator[None]:
        """Around a change to files and then to the catalog. Once the files are changed, the write stands."""
        with self.catalog.db.transaction():
            self._mirror.unseal()
            if scrub:
                self.catalog.set_mark("scrub", True)
        try:
            yield
            self._finish(listed=listed, scrub=scrub)
        except CacheDamaged:
            # The first failure may move the catalog into memory, and the second may find that copy damaged.
            with suppress(CacheDamaged):
                self._mirror.catch_up()
                self._finish(listed=True, scrub=scrub)
                return
            self._mirror.catch_up()
            self._finish(listed=True, scrub=scrub)

    def _finish(self, *, listed: bool, scrub: bool) -> None:
        is_listed = not listed or self._write_listing()
        if scrub:
            self._home.remove_leftovers("queue")
            self.catalog.scrub()
            self.catalog.set_mark("scrub", None)
        if is_listed:
            self._mirror.seal()

    def _enter(self, records: dict[str, Memory] | dict[str, Episode], rendered: dict[str, bytes]) -> None:
        stamps = {file: self.folder.stamp_if_holding(file, rendered[file]) for file in records}
        with self.catalog.db.transaction():
            for file, record in records.items():
                self.catalog.enter(file, stamps[file] or "", record)
        self._mirror.suspect(file for file, stamp in stamps.items() if not stamp)

    def _place(self, wanted: dict[str, Memory], earlier: dict[str, Memory]) -> dict[str, Memory]:
        """Each memory under its file, which it keeps for as long as its name and status stay."""
        placed: dict[str, Memory] = {}

        def is_taken(stem: str) -> bool:
            file = f"{stem}.md"
            return file == LISTING.lower() or file in placed or self.folder.stamp(file) is not None

        for id, memory in intake.with_free_names(wanted, earlier, self.catalog.holders_of).items():
            before = earlier.get(id)
            if before and (before.name, before.status) == (memory.name, memory.status):
                file = self.folder.relative(before.path or "")
            else:
                file = intake.free_name(PLACES[memory.status] + slug(wanted[id].name), id, is_taken) + ".md"
            placed[file] = replace(memory, path=self.folder.absolute(file))
        return placed

    def _episode_file(self, episode: Episode) -> str:
        if file := self.catalog.file_of("episodes", episode.id):
            return file
        file = f"{EPISODES}{episode.started_at:%Y-%m-%d}-{slug(episode.session)[:40]}-{episode.id[:8]}.md"
        if self.folder.stamp(file) is not None:
            raise InvalidInput(f"{self.folder.absolute(file)} cannot be read.", "Correct it, or delete it.")
        return file

    def _versions(self, id: str) -> Path:
        return self.folder.path / "versions" / id

    def _version_file(self, memory: Memory) -> Path:
        written, digest = intake.version_identity(memory)
        return self._versions(memory.id) / f"{written:{_VERSION_TIME}}-{digest}.md"

    def _rewritten(
        self, path: Path, content: bytes, before: Memory, after: Memory, personal: bool
    ) -> dict[Path, bytes]:
        """The files to write for a change to the memory that `path` holds: itself, and its earlier version."""
        if _is_read_only(path) and not intake.is_journalled(before, after):
            return {}  # Its strength is not worth failing a consolidation for.
        edited, is_whole = rewriting.memory_rewritten(content, before, after, personal)
        if not is_whole:
            return {self._version_file(before): content, path: edited}
        if intake.is_new_version(before, after):
            return {self._version_file(before): memory_file.render(before), path: edited}
        return {path: edited}

    def _episode_content(self, file: str, episode: Episode, personal: bool) -> bytes:
        with suppress(FileNotFoundError):
            return rewriting.episode_rewritten((self.folder / file).read_bytes(), episode, personal)
        return episode_file.render(episode)

    def _write_listing(self) -> bool:
        """Whether it could be written. If not, it is removed, so that it never shows what was purged."""
        room = max(0, self._config.index.max_lines - LISTING_HEADER_LINES)
        strongest = self.catalog.memories(Filter(statuses=("active",)), "strongest", room + 1, 0)
        content = listing_of(strongest[:room], more=len(strongest) > room)
        path = self.folder.path / LISTING
        try:
            if (old := path.read_bytes() if path.is_file() else b"") != content:
                if own := written_by_hand(old):
                    write_file(path.with_name(f"MEMORY-{new_id()[:6]}.txt"), own)
                write_file(path, content, sync=False)
        except OSError:
            with suppress(OSError):
                remove_files([path])
            return False
        return True


def _is_read_only(path: Path) -> bool:
    return path.is_symlink() and not os.access(path.resolve().parent, os.W_OK)
