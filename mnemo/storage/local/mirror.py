"""Keeping the catalog in step with the files, whoever changed them and however they stopped."""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from mnemo.errors import InvalidInput
from mnemo.records import Episode, Memory, derived_id, is_utf8, slug
from mnemo.redact import redact
from mnemo.storage import intake
from mnemo.storage.local.catalog import Catalog
from mnemo.storage.local.folder import Folder, Unreadable, Watcher

ORDINARY_FILES = 20_000
"""Up to here every file is compared on every command. Past it, only after a file came or went."""

_WATCH_FROM = 3
"""A process that refreshes this often is long-lived. Closing a watcher takes some 10 ms."""

_SWEEP_SECONDS = 600
_BATCH = 1000


class Mirror:
    """The catalog's `seal` is the folder's as of the last moment at which the two agreed."""

    def __init__(self, folder: Folder, catalog: Catalog) -> None:
        self.personal = False
        self._folder = folder
        self._catalog = catalog
        self._guard = threading.RLock()
        self._watcher: Watcher | None = None
        self._generation = -1
        """The catalog's when it was last compared with the files."""
        self._suspects: set[str] = set()
        self._refreshes = 0
        self._unswept_at = 0.0

    def is_behind(self, *, thorough: bool = False) -> bool:
        """Look for changes, without the store's lock. If there are any, take it and `catch_up`."""
        self._catalog.db.revalidate()
        with self._guard:
            watched, generation = self._listen(), self._catalog.db.generation
            self._generation = -1  # Should this stop halfway, the next look sweeps.
            if not watched:
                self._refreshes += 1
                if self._refreshes >= _WATCH_FROM:
                    self._watcher = self._folder.watch()
                    thorough = thorough or self._watcher is not None  # It tells only of what is to come.
            large = (thorough or not watched) and self._catalog.has_more_files_than(ORDINARY_FILES)
            if thorough or not (watched or large):
                if large and self._catalog.db.on_disk:
                    self._catalog.set_mark("swept", time.time())
                self._sweep()
            elif not watched:
                self._unswept_at = time.time()
                if self._catalog.mark("seal") != self._folder.seal():
                    # A writer may be between its files and the catalog, so the sweep waits for the lock.
                    self.close()
                    self._generation = generation
                    return True
            self._generation = generation
            self._suspects = self._stale(self._suspects)
            return bool(self._suspects)

    def catch_up(self, *, thorough: bool = False) -> bool:
        """Under the store's lock: mirror every known change, and say whether there was one."""
        self._catalog.db.revalidate()
        seal = self._folder.seal()
        with self._guard:
            sealed, generation = self._catalog.mark("seal"), self._catalog.db.generation
            if (not self._listen() and (sealed != seal or self._generation != generation)) or thorough:
                self._sweep()
            self._generation = generation
            stale = sorted(self._stale(self._suspects))
            # In the order of writing, so that a rebuilt index breaks ties as the lost one did. A file
            # that is gone comes last, so that a record that only moved keeps its vectors.
            stale.sort(key=self._folder.written_at)
            for start in range(0, len(stale), _BATCH):
                with self._catalog.db.transaction():
                    self.unseal()
                    for file in stale[start : start + _BATCH]:
                        self._take_in(file)
            self._suspects = self._stale(set(stale) & {file for file, _ in self._catalog.problems()})
            if not stale and sealed not in (None, seal) and self._catalog.db.on_disk:
                self._catalog.set_mark("seal", seal)
        return bool(stale)

    @property
    def is_sealed(self) -> bool:
        """False from the start of a change until all that follows from it is done, whoever does that."""
        return self._catalog.mark("seal") is not None

    def unseal(self) -> None:
        self._catalog.set_mark("seal", None)

    def seal(self) -> None:
        self._catalog.set_mark("seal", self._folder.seal())

    def sweep_is_due(self) -> bool:
        """Whether a file may have been edited in place, unseen, and no sweep has looked for a while."""
        swept = (self._catalog.mark("swept") or 0.0) if self._unswept_at else time.time()
        return bool(swept < self._unswept_at and time.time() - swept > _SWEEP_SECONDS)

    def suspect(self, files: Iterable[str]) -> None:
        with self._guard:
            self._suspects.update(files)

    def close(self) -> None:
        with self._guard:
            if self._watcher:
                self._watcher.close()
                self._watcher = None

    def _listen(self) -> bool:
        """Whether a watcher has seen every change since the catalog was last known to be right."""
        same_catalog = self._generation == self._catalog.db.generation
        changes = self._watcher.changes() if self._watcher and same_catalog else None
        if changes is None:
            self.close()
            return False
        self._suspects |= changes
        return True

    def _sweep(self) -> None:
        differing = self._folder.stamps().items() ^ self._catalog.stamps().items()
        self._suspects.update(file for file, _ in differing if is_utf8(file))

    def _stale(self, files: set[str]) -> set[str]:
        files = set(filter(is_utf8, files))
        known = self._catalog.stamps(files) if files else {}
        return {file for file in files if self._folder.stamp(file) != known.get(file)}

    def _take_in(self, file: str) -> None:
        stamp = self._folder.stamp(file)
        if stamp is None:
            self._catalog.remove(file)
            return
        try:
            record = self._distinct(file, self._folder.read(file))
        except InvalidInput as error:
            why = redact(str(error))[0]  # It may quote the file.
            self._catalog.remove(file, ("" if isinstance(error, Unreadable) else stamp, why))
        else:
            self._catalog.enter(file, stamp, record, by_hand=True)

    def _distinct(self, file: str, record: Memory | Episode) -> Memory | Episode:
        """Redacted, and told apart from the file that it is a copy of."""
        other = self._catalog.file_of("memories" if isinstance(record, Memory) else "episodes", record.id)
        copied = other is not None and other != file and self._holds(other, record.id)
        if isinstance(record, Episode):
            if copied:
                raise InvalidInput(f"It holds the same session as {other}.", "Delete one of the two.")
            return intake.redacted_episode(record, self.personal)
        if other and copied:
            # The file that bears the memory's name is the original, whichever is read first.
            if _stem(file) == slug(record.name) != _stem(other):
                self._catalog.remove(other)
                self._catalog.enter(file, "", intake.redacted_memory(record, self.personal))
                self._take_in(other)
            else:
                record = replace(record, id=derived_id(record.scope, file), name=_stem(file))
        return intake.redacted_memory(record, self.personal)

    def _holds(self, file: str, id: str) -> bool:
        """Asked of the file itself, which may have changed places with another."""
        with suppress(InvalidInput):
            return self._folder.read(file).id == id
        return False


def _stem(file: str) -> str:
    return file.rpartition("/")[2][: -len(".md")]
