"""What this home has imported, and what it follows. None of it is synced or exported: a path is one machine's."""

import os
from collections.abc import Container, Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from mnemo.folders import version_of
from mnemo.records import Level, derived_id
from mnemo.storage.durable import Documents
from mnemo.storage.home import Home

SHARED = "shared"
"""The id and the format of the source that a checkout's `.mnemo/` is."""
_LIST = "list"


@dataclass(slots=True)
class Source:
    id: str
    path: str
    """From the checkout's root if it lies there, and else absolute."""
    root: str
    """The checkout in which it was imported."""
    format: str
    level: Level = "project"
    of: str | None = None
    host: str | None = None
    """The host whose own memory it is."""
    followed: bool = False
    dropped: bool = False
    read_at: str = ""
    stamps: dict[str, str] = field(default_factory=dict)
    """Of every file and folder that a change to it would show in, as they were before it was last read."""
    absent_since: float = 0
    """When a followed source was first found missing or empty, until what it brought is withdrawn."""
    problems: list[str] = field(default_factory=list)

    @property
    def location(self) -> Path:
        return Path(self.root, self.path)

    @property
    def is_unchanged(self) -> bool:
        return bool(self.stamps) and all(file_stamp(path) == known for path, known in self.stamps.items())


@dataclass(slots=True)
class Item:
    """A record as its source last had it, in hashes. A change to the source is what differs from this."""

    id: str
    scope: str
    digest: str
    origin: str
    """The memory's `source` for as long as it is this source's to change. Empty if it never was."""
    file: str = ""
    included_by: str = ""
    identity: str = ""
    fields: dict[str, str] | None = None
    """A hash of each other field that the source gave. None where that is not known."""
    gone: bool = False


class SourceRecords:
    """Those of one scope."""

    def __init__(self, home: Home, scope: str) -> None:
        self._scope = scope
        self._documents = Documents(home.store_folder(scope) / "state" / "sources")

    def all(self) -> dict[str, Source]:
        return {id: Source(**it) for id, it in self._documents.get(_LIST).items()}

    def save(self, source: Source) -> None:
        self._documents.put(_LIST, {**self._documents.get(_LIST), source.id: asdict(source)})

    def items(self, id: str) -> list[Item] | None:
        rows = self._documents.get(id).get("items")
        return None if rows is None else [Item(*row) for row in rows]

    def episodes(self, id: str) -> list[str]:
        """The ids of the conversations that it has started."""
        return list(self._documents.get(id).get("episodes", ()))

    def set_brought(self, id: str, items: Iterable[Item], episodes: Iterable[str]) -> None:
        self._documents.put(
            id,
            {
                "items": [[getattr(it, key) for key in Item.__slots__] for it in items],
                "episodes": sorted(episodes),
            },
        )

    def forget_reading(self, id: str) -> None:
        """Have it compared afresh with what is stored."""
        self._documents.remove([id])
        if source := self.all().get(id):
            source.stamps = {}
            self.save(source)

    def copy_to(self, target: "SourceRecords", id: str, without: Container[str] = ()) -> None:
        """To a project that has taken its memories but for these. That project's own record of it stands."""
        if id not in target.all():
            items = (it for it in self.items(id) or [] if it.id not in without)
            moved = (replace(it, scope=target._scope) if it.scope == self._scope else it for it in items)
            target.set_brought(id, moved, self.episodes(id))
            target.save(replace(self.all()[id], stamps={}))

    def leave_out(self, id: str, memories: Container[str]) -> None:
        """As though it had never brought these, so that the next reading brings them."""
        self.set_brought(id, (it for it in self.items(id) or [] if it.id not in memories), self.episodes(id))
        self.save(replace(self.all()[id], stamps={}))

    def remove(self, id: str) -> None:
        self._documents.put(
            _LIST, {other: it for other, it in self._documents.get(_LIST).items() if other != id}
        )
        self._documents.remove([id])


def source_id(path: str, level: Level = "project", of: str | None = None) -> str:
    return derived_id(path, level, of or "")


def file_stamp(path: str | Path) -> str:
    """Differs whenever a file, or the list of a folder's files, may have changed. Empty if there is none."""
    try:
        found = os.stat(path)
    except OSError:
        return ""
    return ":".join(map(str, version_of(found)))
