"""The remote's files, as one attempt to sync sees them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

from mnemo import dates
from mnemo.errors import InvalidInput
from mnemo.records import Episode, Memory, Status
from mnemo.storage.clone import SyncRepository
from mnemo.storage.formats import episode_file, memory_file
from mnemo.workspace import Workspace

_FILE = re.compile(r"(global|projects/[a-z0-9-]+)/(memories|archive|episodes)/([\w-]{1,64})\.md", re.ASCII)
Record = TypeVar("Record", Memory, Episode)


class File(NamedTuple):
    folder: str
    place: str
    id: str
    blob: str

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.place}/{self.id}.md"

    @property
    def version(self) -> tuple[str, str]:
        return self.place, self.blob


@dataclass
class Round:
    """One attempt to sync: the agreed files and the remote's, by path, and what has come of them."""

    ws: Workspace
    clone: SyncRepository
    base: dict[str, str]
    theirs: dict[str, str]
    changes: dict[str, bytes | None] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)
    blob_ids: dict[str, str] = field(default_factory=dict)
    pulled: int = 0
    pushed: int = 0
    purged: int = 0
    has_new_deletions: bool = False

    def __post_init__(self) -> None:
        self.remembered_blob_ids = self.clone.remembered_blob_ids()
        self.base_files, self.their_files = _by_folder(self.base), _by_folder(self.theirs)
        self._now = dates.now()
        stamp = self.clone.state().get("synced_at")
        self.synced_at = dates.parse_date(stamp) if stamp else None
        self._blobs: dict[str, bytes] = {}

    def send(self, theirs: File | None, ours: File | None, content: bytes) -> None:
        """Replace, move or remove a record's file in the next commit."""
        if theirs:
            self.changes[theirs.path] = None
        if ours:
            self.changes[ours.path] = content
        self.pushed += 1

    def common_file(self, folders: Sequence[str], name: str) -> list[bytes]:
        """The contents of a file that all homes add to, from each of a store's folders."""
        paths = (f"{folder}/{name}" for folder in folders)
        return list(self.clone.blobs(self.theirs[path] for path in paths if path in self.theirs).values())

    def send_common_file(self, folders: Sequence[str], name: str, content: bytes) -> None:
        self.changes |= {path: None for folder in folders if (path := f"{folder}/{name}") in self.theirs}
        self.changes[f"{folders[0]}/{name}"] = content

    def is_scattered(self, folders: Sequence[str], name: str) -> bool:
        """Whether the folder of a project that was merged away still has the file."""
        return any(f"{folder}/{name}" in self.theirs for folder in folders[1:])

    def load(self, files: Iterable[File | None]) -> None:
        """Read, in one call of git, the files that `memory` and `episode` will be asked for next."""
        self._blobs = self.clone.blobs(file.blob for file in files if file)

    def memory(self, scope: str, file: File | None) -> Memory | None:
        if not file:
            return None
        status: Status = "archived" if file.place == "archive" else "active"
        memory = self._parsed(file, partial(memory_file.parse, scope=scope, status=status))
        return memory and self.ws.erased.memory(replace(memory, id=file.id))

    def episode(self, scope: str, file: File | None) -> Episode | None:
        episode = self._parsed(file, partial(episode_file.parse, scope=scope)) if file else None
        return episode and self.ws.erased.episode(episode)

    def _parsed(self, file: File, parse: Callable[..., Record]) -> Record | None:
        try:
            return parse(self._blobs[file.blob], stem=file.id, modified=self._now)
        except InvalidInput as error:
            if self.theirs.get(file.path) == file.blob:
                self.ws.warn(f"The remote's {file.path} was left out. {error}")
            return None


def _by_folder(tree: dict[str, str]) -> defaultdict[str, list[File]]:
    files = defaultdict[str, list[File]](list)
    for path, blob in tree.items():
        if found := _FILE.fullmatch(path):
            files[found[1]].append(File(found[1], found[2], found[3], blob))
    return files


def by_id(files: list[File]) -> tuple[dict[str, File], dict[str, File]]:
    """The memories and the episodes. Of two files for one record, the first counts."""
    memories = {file.id: file for file in reversed(files) if file.place != "episodes"}
    return memories, {file.id: file for file in reversed(files) if file.place == "episodes"}
