"""In which of a project's checkouts each of its records was written.

The journal says so. For what is older than that, or was written by hand, the record itself gives clues.
"""

import os
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from mnemo.checkout import Checkout, is_commit
from mnemo.project import Project, find_checkout, made_at
from mnemo.records import SYNCED, Change, Episode, Memory
from mnemo.workspace import Workspace, checkout_mark

Side = Literal["ours", "theirs", "both"]
Record = Memory | Episode

_CREATING = ("memorize", "note", "import", "learn", "episode")
_REWRITING = ("revise", "repeat")
_ELSEWHERE = "It was written by another user, or on another machine."
_GONE = "It was written in a checkout that is gone."


@dataclass(frozen=True, slots=True)
class Placement:
    side: Side
    reason: str
    certain: bool = True

    @property
    def is_from_elsewhere(self) -> bool:
        return self.reason == _ELSEWHERE

    @property
    def is_from_gone_checkout(self) -> bool:
        return self.reason == _GONE


class Whereabouts:
    """Tells what was written in `ours` from the rest. `theirs` are the other checkouts on this machine."""

    def __init__(
        self,
        ws: Workspace,
        project: Project,
        ours: Sequence[Checkout],
        theirs: Sequence[Checkout],
        *,
        suspect_gone: bool,
    ) -> None:
        """With `suspect_gone`, a record that the journal does not place may be a vanished checkout's."""
        self._ws, self._project = ws, project
        self._sides: dict[Side, Sequence[Checkout]] = {"ours": ours, "theirs": theirs}
        self._side_of = {checkout_mark(it.clone): side for side, all in self._sides.items() for it in all}
        clones = [f"clone:{value}" for value in project.known_as("clone")]
        self._gone = [it for it in clones if checkout_mark(it) not in self._side_of]
        self._suspect_gone = suspect_gone
        self._journal = defaultdict[str, list[Change]](list)
        for change in ws.store(project.id).journal():
            self._journal[change.id].append(change)
        self._verdicts: dict[str, Placement] = {}
        self._has = cache(_has_object)
        self._names = self._telling_names()
        self._folders = dict(self._conversation_folders())

    def of(self, episodes: Sequence[Episode], memories: Sequence[Memory]) -> dict[str, Placement]:
        """By id. Conversations go first, since what was captured from one follows it."""
        records: list[Record] = [*episodes, *memories]
        # In a shared database, the checkouts that cannot be found are other people's.
        is_shared = any(it.author not in (None, self._ws.user) for it in memories)
        gone = self._gone if self._suspect_gone and not is_shared else []
        has_rivals = bool(self._sides["theirs"] or gone)
        for record in records:
            if verdict := self._recorded(record) or (has_rivals and self._by_clues(record)):
                self._verdicts[record.id] = verdict
        activity = sorted(self._activity(gone))
        for record in records:
            if record.id not in self._verdicts:
                only = Placement("ours", "No other checkout is known to have written here.")
                self._verdicts[record.id] = self._by_time(record, activity) if has_rivals else only
        return self._verdicts

    def _recorded(self, record: Record) -> Placement | None:
        journal = self._journal[record.id]
        writes = [
            it for it in journal if it.action in _REWRITING or (it is journal[0] and it.action in _CREATING)
        ]
        marks = {it.checkout for it in writes if it.checkout not in ("", SYNCED)}
        sides = {self._side_of.get(mark, "theirs") for mark in marks}
        is_synced = bool(journal) and (journal[0].action == "sync" or journal[0].checkout == SYNCED)
        is_foreign = is_synced or (isinstance(record, Memory) and record.author not in (None, self._ws.user))
        if "ours" in sides:
            if len(sides) > 1 or is_foreign:
                return Placement("both", "It was written in this checkout and in another.")
            if journal[0].checkout or not self._sides["theirs"]:
                return Placement("ours", "It was written in this checkout.")
            return Placement("both", "It was edited in this checkout, and may come from another.", False)
        if marks & self._side_of.keys():
            return Placement("theirs", "It was written in another checkout.")
        if is_foreign:
            return Placement("theirs", _ELSEWHERE)
        return Placement("theirs", _GONE) if marks else None

    def _by_clues(self, record: Record) -> Placement | None:
        for reason, sides in self._clues(record):
            if len(sides) == 1:
                return Placement(sides.pop(), reason)
        text = record.text if isinstance(record, Memory) else " ".join(it.text for it in record.turns)
        words = f" {_words(text)} "
        named = {side: name for name, side in self._names.items() if f" {name} " in words}
        if len(named) == 1:
            side, name = named.popitem()
            return Placement(side, f"It speaks of {name}.", certain=False)
        return None

    def _clues(self, record: Record) -> Iterator[tuple[str, set[Side]]]:
        """Each with the sides that it fits, the strongest first."""
        refs = record.refs if isinstance(record, Memory) else ()
        if isinstance(record, Episode) and (side := self._folders.get(record.session)):
            yield "The conversation took place in that checkout.", {side}
        for ref in refs:
            if ref.kind == "episode" and (source := self._verdicts.get(ref.target)) and source.certain:
                yield "It comes from a conversation in that checkout.", {source.side}
        for commit in (ref.commit for ref in refs if ref.commit and is_commit(ref.commit)):
            yield f"Only that checkout has the commit {commit[:8]}.", self._where(self._has, commit)
        for path in (ref.target for ref in refs if ref.kind == "code"):
            yield f"Only that checkout has {path}.", self._where(_has_file, path)
        if record.branch:
            branch = f"refs/heads/{record.branch}"
            yield f"Only that checkout has the branch {record.branch}.", self._where(self._has, branch)

    def _where(self, has: Callable[[Checkout, str], bool], name: str) -> set[Side]:
        found = {side for side, checkouts in self._sides.items() if any(has(it, name) for it in checkouts)}
        if self._sides["theirs"]:
            return found
        return set() if found else {"theirs"}  # A checkout that cannot be asked may have it as well.

    def _by_time(self, record: Record, activity: Sequence[tuple[float, Side]]) -> Placement:
        before = activity[: bisect(activity, (self._written_at(record),))]
        if not before:
            return Placement("theirs", "It is older than every checkout.", certain=False)
        side = before[-1][1]
        if all(it == side for _, it in before):
            return Placement(side, "No other checkout existed when it was written.")
        return Placement(side, "That checkout was the last one in use before it was written.", certain=False)

    def _activity(self, gone: Iterable[str]) -> Iterator[tuple[float, Side]]:
        """When each side is known to have been in use."""
        yield from ((made_at(clone), "theirs") for clone in gone)
        for side, checkouts in self._sides.items():
            for checkout in checkouts:
                made = made_at(checkout.clone or "")
                yield from ((at, side) for at in (made, *_git_times(checkout)) if at >= made)
        for id, verdict in self._verdicts.items():
            if self._journal[id] and verdict.side != "both" and not verdict.is_from_elsewhere:
                yield self._journal[id][0].at.timestamp(), verdict.side

    def _written_at(self, record: Record) -> float:
        if journal := self._journal[record.id]:
            return journal[0].at.timestamp()
        return (record.created_at if isinstance(record, Memory) else record.started_at).timestamp()

    def _telling_names(self) -> dict[str, Side]:
        """The folders, owners and repositories that only one side goes by."""
        acquired, sides = self._project.acquired, defaultdict[str, set[Side]](set)
        origins = {it.origin for it in self._sides["ours"]}
        for side, checkouts in self._sides.items():
            for checkout in checkouts:
                for name in (os.path.basename(checkout.place), *(checkout.origin or "").split("/")[-2:]):
                    sides[_words(name)].add(side)
        for origin in set(self._project.known_as("origin")) - origins:
            is_common = not any(origin.endswith(it) for it in acquired)
            for name in origin.split("/")[-2:]:
                sides[_words(name)] |= {"ours", "theirs"} if is_common else {"theirs"}
        return {name: found.pop() for name, found in sides.items() if len(found) == 1 and len(name) > 2}

    def _conversation_folders(self) -> Iterator[tuple[str, Side]]:
        bookmarks = self._ws.home.queue.bookmarks
        for bookmark in map(bookmarks.get, bookmarks.names()):
            if bookmark.get("project") == self._project.id and os.path.isdir(bookmark.get("folder", "")):
                clone = find_checkout(Path(bookmark["folder"]), [], self._ws.env).clone
                if side := self._side_of.get(checkout_mark(clone)):
                    yield bookmark["session"], side


def _has_object(checkout: Checkout, name: str) -> bool:
    return bool(checkout.git("cat-file", "-t", name))


def _has_file(checkout: Checkout, path: str) -> bool:
    return os.path.lexists(checkout.root / path)


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def _git_times(checkout: Checkout) -> Iterator[float]:
    """When its remotes last changed, and each time that its head has moved since it was cloned."""
    folder = Path(checkout.common_folder)
    with suppress(OSError):
        yield (folder / "config").stat().st_mtime
        log = folder / "logs/HEAD"
        yield log.stat().st_mtime
        # The log's own times are whole seconds, and its last one is known better from the file.
        yield from map(float, re.findall(rb"> (\d+) [+-]\d{4}", log.read_bytes())[1:-1])
