"""One store's folder: which file is which record, how a change to one is noticed, and its `MEMORY.md`."""

import math
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from mnemo.errors import InvalidInput
from mnemo.records import Episode, Memory, Status, is_utf8
from mnemo.storage.durable import TEMPORARY_SUFFIX, make_folder
from mnemo.storage.formats import episode_file, memory_file
from mnemo.storage.formats.memory_file import summary

LISTING = "MEMORY.md"
EPISODES = "episodes/"
PLACES: dict[Status, str] = {"active": "", "inbox": "inbox/", "archived": "archive/"}
MAX_MEMORY_FILE_BYTES = 4 << 20
_WATCHED = (*PLACES.values(), EPISODES)
_STATUSES = {place: status for status, place in PLACES.items()}
_OWN_FOLDERS = (*_WATCHED, "versions/", "state/")
_A_FOLDER = "Subfolders are not read. Move its files up into the folder above."
_NOT_MARKDOWN = "Only Markdown files are read. Give it the ending .md."
_NOT_TEXT = "Its name is not UTF-8 text. Rename it."
_BROKEN_LINK = "It is a link that leads nowhere. Mend it, or delete it."


class Unreadable(InvalidInput):
    """The disk failed to give a file, and may give it next time."""


class Folder:
    """Files are named by their path from the folder, with forward slashes. Names are UTF-8 in any locale."""

    def __init__(self, path: Path, scope: str) -> None:
        self.path = path
        self._prefix = f"{path}{os.sep}"
        self._scope = scope

    def absolute(self, file: str) -> str:
        return self._prefix + (file if file.isascii() else os.fsdecode(file.encode(errors="surrogateescape")))

    def relative(self, path: str) -> str:
        return _name(path.removeprefix(self._prefix))

    def __truediv__(self, file: str) -> Path:
        return Path(self.absolute(file))

    def create(self) -> None:
        for place in _WATCHED:
            make_folder(self.path / place)

    def stamp(self, file: str) -> str | None:
        """Differs whenever the file may have changed. None if it is gone."""
        try:
            return _stamp(os.stat(self.absolute(file)))
        except OSError:
            return None

    def written_at(self, file: str) -> float:
        """Infinite if it is gone."""
        try:
            return os.stat(self.absolute(file)).st_mtime
        except OSError:
            return math.inf

    def stamp_if_holding(self, file: str, content: bytes) -> str | None:
        """The stamp of a file that mnemo has just written, unless someone has changed it since."""
        stamp = self.stamp(file)
        with suppress(OSError), open(self.absolute(file), "rb") as written:
            return stamp if written.read() == content else None
        return None

    def stamps(self) -> dict[str, str]:
        found = {}
        for place in _WATCHED:
            with suppress(FileNotFoundError), os.scandir(self._prefix + place) as entries:
                for entry in entries:
                    if _is_record(place, entry.name):
                        try:
                            found[place + _name(entry.name)] = _stamp(entry.stat())
                        except OSError:
                            continue
        return found

    def seal(self) -> str:
        """Differs whenever a file has been added, renamed or removed, at the cost of four `stat` calls."""
        return " ".join(self.stamp(place) or "" for place in _WATCHED)

    def read(self, file: str) -> Memory | Episode:
        place, name = file[: file.rfind("/") + 1], file[file.rfind("/") + 1 :]
        path = self / file
        try:
            stat = path.stat()
            if not path.is_file() or (place != EPISODES and stat.st_size > MAX_MEMORY_FILE_BYTES):
                raise InvalidInput("It is not a plain file of at most 4 MiB.", "Split it, or move it away.")
            content = path.read_bytes()
        except OSError as error:
            kind = InvalidInput if isinstance(error, PermissionError) else Unreadable
            raise kind(
                f"It cannot be read: {error.strerror}.", "Check its permissions and the disk."
            ) from None
        # A copy may keep an old modification time, but a file that has just arrived is not old.
        modified = datetime.fromtimestamp(stat.st_ctime, UTC)
        stem = name[: -len(".md")]
        if place == EPISODES:
            return episode_file.parse(content, scope=self._scope, stem=stem, modified=modified)
        status = _STATUSES[place]
        return memory_file.parse(content, scope=self._scope, status=status, stem=stem, modified=modified)

    def unread_files(self) -> list[tuple[str, str]]:
        """What a person may have put here as a memory, and why it is not read as one."""
        found = []
        for place in _WATCHED:
            with suppress(FileNotFoundError), os.scandir(self._prefix + place) as entries:
                for entry in entries:
                    file = place + _name(entry.name)
                    if (
                        entry.name[0] == "."
                        or file[-1] == "~"
                        or file == LISTING
                        or f"{file}/" in _OWN_FOLDERS
                    ):
                        continue
                    if not is_utf8(file):
                        found.append((file.encode(errors="replace").decode(), _NOT_TEXT))
                    elif not _is_record(place, entry.name):
                        found.append((file, _A_FOLDER if entry.is_dir() else _NOT_MARKDOWN))
                    elif not os.path.exists(entry):
                        found.append((file, _BROKEN_LINK))
        return sorted(found)

    def leftovers(self) -> list[Path]:
        """Temporary files of writers that were killed. Only meaningful under the store's lock."""
        places = (*_WATCHED, "versions/*/")
        return [path for place in places for path in self.path.glob(f"{place}.*{TEMPORARY_SUFFIX}")]

    def watch(self) -> "Watcher | None":
        """None where the system cannot tell of changes without delay, or there is nothing to watch yet."""
        if sys.platform == "linux" and all(map(self.stamp, _WATCHED)):
            with suppress(OSError):
                return Watcher(self)
        return None


class Watcher:
    """The kernel queues an event within the write that causes it, so asking is exact, and near free."""

    def __init__(self, folder: Folder) -> None:
        from inotify_simple import INotify, flags

        self._folder = folder
        self._watched = self._identities()
        self._events = INotify()
        self._lost = flags.Q_OVERFLOW | flags.IGNORED | flags.MOVE_SELF | flags.DELETE_SELF | flags.UNMOUNT
        changes = (
            flags.MODIFY | flags.ATTRIB | flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        )
        mask = changes | flags.MOVE_SELF | flags.DELETE_SELF
        try:
            self._places = {self._events.add_watch(folder.absolute(place), mask): place for place in _WATCHED}
            self._links = {file for place in _WATCHED for file in self._links_in(place)}
            """The kernel reports no change to a file that a link leads to, so these are always looked at."""
        except OSError:
            self.close()
            raise

    def changes(self) -> set[str] | None:
        """The files touched since the last call, or None once the watcher has lost track."""
        events = self._events.read(timeout=0)
        if any(event.mask & self._lost for event in events) or self._identities() != self._watched:
            return None
        touched = ((self._places[event.wd], _name(event.name)) for event in events)
        files = self._links | {place + name for place, name in touched if _is_record(place, name)}
        self._links = {file for file in files if os.path.islink(self._folder.absolute(file))}
        return files

    def _identities(self) -> list[tuple[int, int]] | None:
        """A watch stays on its folder, and is told nothing when one above it moves or a link is changed."""
        try:
            stats = [os.stat(self._folder.absolute(place)) for place in _WATCHED]
        except OSError:
            return None
        return [(stat.st_dev, stat.st_ino) for stat in stats]

    def _links_in(self, place: str) -> list[str]:
        with os.scandir(self._folder.absolute(place)) as entries:
            return [
                place + _name(it.name) for it in entries if it.is_symlink() and _is_record(place, it.name)
            ]

    def close(self) -> None:
        self._events.close()


def _name(listed: str) -> str:
    return listed if listed.isascii() else os.fsencode(listed).decode(errors="surrogateescape")


def _is_record(place: str, name: str) -> bool:
    return name[-3:].lower() == ".md" and name[0] != "." and place + name != LISTING


def _stamp(stat: os.stat_result) -> str:
    return f"{stat.st_ctime_ns}:{stat.st_mtime_ns}:{stat.st_size}"


_MARKUP = re.compile(r"[\\\[\]<>]")
_LINE = re.compile(rb"- \[.*\]\(\S+\) \(\w+\): ")
_SMALL_TEXT = 4096
_NOTICE = "(generated: edit the linked files, not this one)"
LISTING_HEADER_LINES = 2


def listing_of(strongest: Sequence[Memory], more: bool) -> bytes:
    """`MEMORY.md`: the strongest memories, for people to browse. Nothing reads it back."""
    extent = f"The {len(strongest)} strongest memories here" if more else "The memories here"
    lines = [f"# {extent} {_NOTICE}", ""]
    return "\n".join([*lines, *map(_line, strongest), ""]).encode()


def written_by_hand(content: bytes) -> bytes:
    """A file that is a person's, or the lines that they added. A crash can leave zeros, or part of a line."""
    if _NOTICE.encode() not in content[:200]:
        return content if content.strip(b"\0") else b""
    *lines, last = content.replace(b"\0", b"").splitlines(keepends=True)
    is_torn = last.startswith(b"- [") and not last.endswith(b"\n")
    added = (it for it in (lines if is_torn else [*lines, last]) if it.strip())
    return b"".join(it for it in added if _NOTICE.encode() not in it and not _LINE.match(it))


def _line(memory: Memory) -> str:
    line = _small_line if len(memory.text) < _SMALL_TEXT else _small_line.__wrapped__
    return line(memory.path or "", memory.name, memory.type, memory.description, memory.text)


@lru_cache(maxsize=1024)
def _small_line(path: str, name: str, type: str, description: str, text: str) -> str:
    file = quote(os.fsencode(os.path.basename(path)))
    return " ".join(
        f"- [{_plain(name)}]({file}) ({type}): {_plain(description or summary(text))}".splitlines()
    )


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
