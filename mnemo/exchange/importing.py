"""`import`: read a source, and bring the stores in step with it. Following one does the same when it changes."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import TypeVar

from mnemo import dates
from mnemo.checkout import normalise_url
from mnemo.errors import InvalidInput, UsageError
from mnemo.exchange import archive, fields
from mnemo.exchange.contents import local_path, make_searchable
from mnemo.exchange.sources import entries, markdown, peers, rules, tarball
from mnemo.exchange.sources.entries import (
    UNREADABLE,
    Malformed,
    Position,
    Read,
    Skipped,
    SourceEntry,
    is_markdown,
    read_time,
    skip,
    unreadable,
)
from mnemo.exchange.updating import Draft, Update
from mnemo.folders import user_folder
from mnemo.memory.draft import checked_text
from mnemo.memory.episodes import add_turns, set_archived
from mnemo.recall.pins import warn_of_excess
from mnemo.records import EVERYTHING, GLOBAL, Episode, Memory, Turn, derived_id, episode_id, text_digest
from mnemo.requests import Import
from mnemo.storage import intake
from mnemo.storage.deletions import Deletions
from mnemo.storage.formats import shared_file
from mnemo.storage.sources import SHARED, Item, Source, SourceRecords, file_stamp, source_id
from mnemo.workspace import Workspace

_DOCUMENTS: dict[str, Callable[[Path, Path], Read]] = {
    "markdown": markdown.files,
    "rules": rules.rules,
    "claude-memory": markdown.files,
    "codex-memory": markdown.codex,
}
"""What people and hosts edit in place. These readers are also given the checkout's root."""
READERS: dict[str, Callable[..., Read]] = {
    "memories": entries.memories,
    "turns": entries.turns,
    **_DOCUMENTS,
    "mnemonist": peers.mnemonist,
    "claudemem": peers.claudemem,
    "remem": peers.remem,
    "subcog": peers.subcog,
}
MAX_FOLLOWED_PATHS = 2000
"""Each costs a `stat` in every command."""
MAX_FOLLOWED_BYTES = 4 << 20
"""A followed source is read again within a hook's deadline."""
_PROBLEMS_KEPT = 5
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Imported:
    imported: int
    skipped: list[Skipped]
    format: str
    dry_run: bool = False
    revised: int = 0
    archived: int = 0
    """Memories that an earlier import brought, and that the source no longer has."""
    followed: bool = False


def import_(ws: Workspace, asked: Import) -> Imported:
    """Safe to run again."""
    path, format, dry_run = local_path(ws, asked.path), asked.format, asked.dry_run
    if format == "memories" and tarball.is_gzip(path):
        format = "archive"
    elif format == "memories" and (path.is_dir() or is_markdown(path.name) or rules.is_rule_file(path)):
        format = "markdown"
    ws.check_model()
    if format == "archive":
        if asked.follow:
            raise UsageError("An archive cannot be followed.", "Use `mnemo sync` to keep two homes alike.")
        imported = Imported(*archive.restore(ws, path, dry_run=dry_run), format, dry_run)
        warn_of_excess(ws)
        return imported

    ws.follows = False  # Or a change to this very source would be taken in unreported.
    scope, where = GLOBAL if asked.level == "global" else ws.project.id, known_as(ws, path)
    source = Source(source_id(where, asked.level, asked.of), where, str(ws.checkout.root), format)
    source = SourceRecords(ws.home, scope).all().get(source.id, source)
    source = replace(source, root=str(ws.checkout.root), level=asked.level, of=asked.of)
    if asked.format != "memories" or not source.followed:
        source.format = format
    source.followed |= asked.follow
    run = SourceImport(ws, source, scope, asked=True, dry_run=dry_run)
    found = run.read()
    run.take_in(found)
    skipped = sorted(run.skipped, key=lambda it: (it.file, it.line))
    if not found and not run.archived:
        ws.warn(f"{path} holds nothing to import as {format}.")
    if not dry_run:
        make_searchable(ws, [ws.project.id, GLOBAL])
        warn_of_excess(ws)
    return Imported(run.imported, skipped, source.format, dry_run, run.revised, run.archived, source.followed)


def known_as(ws: Workspace, path: Path) -> str:
    """From the checkout's root if it lies there, so that it is the same source in every checkout."""
    real = path.parent.resolve() / path.name
    is_inside = real.is_relative_to(ws.checkout.root) and ws.checkout.root != Path(user_folder(ws.env))
    return (real.relative_to(ws.checkout.root) if is_inside else real).as_posix()


@dataclass
class SourceImport:
    """One reading of a source. `scope` is that of the store which keeps the record of it."""

    ws: Workspace
    source: Source
    scope: str
    asked: bool = False
    dry_run: bool = False
    imported: int = 0
    revised: int = 0
    archived: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    _shared: dict[str, Memory] = field(default_factory=dict)
    _started: set[str] = field(default_factory=set)

    def read(self) -> list[SourceEntry | Skipped]:
        """The stamps are taken first, so that a change while it is read is seen the next time."""
        source, root = self.source, Path(self.source.root)
        if source.format == SHARED:
            return list(self._read_shared(root))
        path = source.location
        is_in_repository = not os.path.isabs(source.path) and (root / ".git").exists()
        self._stamp([path])
        if is_in_repository and not path.resolve().is_relative_to(root):
            raise InvalidInput(
                f"{source.path} is a link that leaves the checkout.",
                "If you trust it, import the file it leads to.",
            )
        if source.followed:
            self._stamp(self._watched(path))
        found = list(READERS[source.format](path, *[root] * (source.format in _DOCUMENTS)))
        included = {it.file if isinstance(it, Skipped) else it.place.file for it in found}
        source.stamps = {it: file_stamp(it) for it in included if source.followed} | source.stamps
        return found

    def take_in(self, found: list[SourceEntry | Skipped]) -> None:
        read = self._of_this_project(found, self.source.of)
        drafts = [it for _, it in self._valid([it for it in read if it.kind == "memory"], self._draft)]
        turns = list(self._valid([it for it in read if it.kind == "turn"], self._turn))
        reports = list(self._valid([it for it in read if it.kind == "report"], self._report))
        faults = sorted(
            (it for it in self.skipped if isinstance(it, Malformed)), key=lambda it: (it.file, it.line)
        )
        if self.asked and faults and len(faults) == len(found):
            raise InvalidInput(
                f"Nothing in {self.source.location} can be read as {self.source.format}.",
                f"{faults[0].file}, line {faults[0].line}: {faults[0].reason}",
            )
        if self.scope == self.ws.project.id and (read or self.asked) and not self.dry_run:
            self.ws.register_project()
        sources = SourceRecords(self.ws.home, self.scope)
        with nullcontext() if self.dry_run else self.ws.home.lock(f"{self.scope}.sources"):
            self._started = set(sources.episodes(self.source.id))
            self._restore_conversations()
            self._add_turns(turns)
            self._add_reports(reports)
            items = sources.items(self.source.id)
            items = self._items_in_store(drafts) if items is None else self._items_of_this_file(items, drafts)
            update = Update(self.ws, self.source, items, asked=self.asked, dry_run=self.dry_run)
            unread = {self._shown(it.file) for it in faults}
            update.run(drafts, lambda item: self._is_unread(item, unread))
            self.imported += update.added
            self.revised, self.archived = update.revised, update.archived
            self.skipped += update.skipped
            if not self.dry_run:
                self.source.dropped, self.source.absent_since = False, 0
                self.source.read_at = dates.stamp(dates.now())
                self.source.problems = _problems([f"{it.file} was not read. {it.reason}" for it in faults])
                sources.set_brought(self.source.id, update.items, self._started)
                sources.save(self.source)

    def _watched(self, path: Path) -> list[Path]:
        paths = list(islice(entries.walked(path, rules.HIDDEN), MAX_FOLLOWED_PATHS + 1))
        paths = [path / "MEMORY.md"] if self.source.format == "codex-memory" and path.is_dir() else paths
        size = sum(os.path.getsize(it) for it in paths if os.path.isfile(it))
        if len(paths) > MAX_FOLLOWED_PATHS or size > MAX_FOLLOWED_BYTES:
            raise InvalidInput(
                f"{path} is too large to follow: the limits are {MAX_FOLLOWED_PATHS:,} files and folders, "
                f"and {MAX_FOLLOWED_BYTES >> 20} MiB.",
                "Follow a part of it, or import it without --follow.",
            )
        return paths

    def _stamp(self, paths: list[Path]) -> None:
        self.source.stamps = {str(it): file_stamp(it) for it in paths if self.source.followed}

    def _read_shared(self, root: Path) -> Read:
        self._stamp([self.source.location])
        first = self.source.stamps
        found = shared_file.listing(root)
        self._stamp([root / it for it in (*found.folders, *found.files, *found.refused)])
        self.source.stamps |= first
        yield from (Malformed(str(root / path), 1, reason) for path, reason in found.refused.items())
        for path in found.files:
            yield from entries.guarded(Position(str(root / path)), self._read_shared_file, root, path)

    def _read_shared_file(self, place: Position, root: Path, path: str) -> Read:
        """Its refs and `supersedes` reach only other shared memories, and it cannot take another's id."""
        memory = shared_file.read(root, path, self.scope)
        own = (it for store in self.ws.stores(shared=False) for it in store.get([memory.id]))
        is_taken = memory.id in self._shared or any(it.status != "archived" for it in own)
        id = shared_file.id_by_place(path) if is_taken else memory.id
        self._shared[id] = replace(memory, id=id, supersedes=(), arrived_at=dates.now())
        yield SourceEntry(place, {}, identity=id, keys=(memory.id, memory.name), supersedes=memory.supersedes)

    def _draft(self, entry: SourceEntry) -> Draft:
        file, included_by = self._shown(entry.place.file), self._shown(entry.included_by or "")
        if self.source.format == SHARED:
            memory = self.ws.erased.memory(self._shared[entry.identity or ""])
            refs = tuple(it for it in memory.refs if it.kind == "code" or it.target in self._shared)
            memory = intake.redacted_memory(replace(memory, refs=refs), self.ws.config.redaction.personal)
            identity: str | None = memory.id
        else:
            stated = str(entry.fields.get("level", "project")).lower()
            memory = fields.to_memory(
                self.ws, entry.fields, "global" if stated == "global" else self.source.level
            )
            memory = memory if memory.level == stated else replace(memory, id="")
            identity = entry.identity and derived_id(
                file if entry.identity == entry.place.file else entry.identity
            )
        if self.source.format in _DOCUMENTS:
            marks = {"imported_from": file} | ({} if entry.identity else {"position": 0})
            memory = replace(
                memory,
                extra={**memory.extra, **marks} | ({"included_by": included_by} if included_by else {}),
            )
        if self.source.host and self.ws.config.storage.backend == "postgres":
            memory = replace(memory, confirmed=False)  # So that it is private until its person approves it.
        return Draft(
            entry,
            memory,
            Item("", memory.scope, text_digest(memory.text), "", file, included_by, identity or ""),
        )

    def _shown(self, file: str) -> str:
        """The same on each of a person's machines."""
        for start, folder in (("", self.source.root), ("~/", user_folder(self.ws.env))):
            if file.startswith(os.path.join(folder, "")) and (start or not os.path.isabs(self.source.path)):
                return start + file[len(os.path.join(folder, "")) :].replace(os.sep, "/")
        return file

    def _is_unread(self, item: Item, unread: set[str]) -> bool:
        try:
            os.stat(self.ws.path(item.file) if item.file[:1] == "~" else Path(self.source.root, item.file))
        except OSError as error:
            return isinstance(error, PermissionError)
        return bool(unread & {item.file, item.included_by})

    def _items_of_this_file(self, items: list[Item], drafts: list[Draft]) -> list[Item]:
        """An export, or a list that shares no record with the last one, is another file under the same name."""
        if self.source.format in _DOCUMENTS or self.source.followed:
            return items
        digests = {draft.item.digest for draft in drafts if not entries.is_export(draft.entry.fields)}
        is_same = any(item.digest in digests for item in items if not item.gone)
        return items if is_same else [replace(item, gone=True, identity="") for item in items]

    def _items_in_store(self, drafts: list[Draft]) -> list[Item]:
        """Where this home has no record of reading it: what the memories say of where they came from."""
        if self.source.format == SHARED:
            stored = self.ws.store(self.scope).memories(EVERYTHING)
            return [
                Item(
                    it.id,
                    it.scope,
                    text_digest(it.text),
                    it.source,
                    it.imported_from,
                    "",
                    it.id,
                    None,
                    it.status == "archived",
                )
                for it in stored
            ]
        if not self.asked or self.source.format not in _DOCUMENTS or all(it.entry.identity for it in drafts):
            return []
        store, digests = self.ws.store(self.scope), {draft.item.digest for draft in drafts}
        files = {os.path.basename(draft.item.file): draft.item.file for draft in drafts}
        imports = defaultdict[object, list[Item]](list)
        for it in store.memories(replace(EVERYTHING, types=("feedback", "project"))):
            # The first release kept only the file's name, and gave all of its rules one date.
            is_old = "position" not in it.extra
            file = files.get(it.imported_from, "") if is_old else it.imported_from
            if (
                file in files.values()
                and it.author in (None, self.ws.user)
                and (is_old or not self.source.followed)
            ):
                digest = text_digest([*(store.versions(it.id) if is_old else ()), it][0].text)
                item = Item(it.id, it.scope, digest, "import", file, gone=it.archived_for == "withdrawn")
                imports[file, is_old and it.created_at].append(item)
        return [
            item for items in imports.values() if any(it.digest in digests for it in items) for item in items
        ]

    def _restore_conversations(self) -> None:
        if self.source.dropped and self._started and not self.dry_run:
            self.imported += set_archived(self.ws, self._started, False)

    def _of_this_project(self, read: list[SourceEntry | Skipped], of: str | None) -> list[SourceEntry]:
        """A source's only project is taken to be this one. Of several, those that go by its names are."""
        self.skipped += [it for it in read if isinstance(it, Skipped)]
        entries = [it for it in read if isinstance(it, SourceEntry) and self._applies_here(it)]
        labels = {str(entry.project) for entry in entries if entry.project}
        if of is not None and of not in labels:
            raise UsageError(
                f"The source has no project {of!r}.", f"It has: {', '.join(sorted(labels)) or 'none'}."
            )
        wanted = {of} if of else _naming_this_project(self.ws, labels)
        if not wanted and len(labels) == 1:
            wanted = labels
            self.ws.warn(f"The source's only project, {min(labels)}, is taken to be {self.ws.project.name}.")
        kept = []
        for entry in entries:
            if not entry.project or str(entry.project) in wanted:
                kept.append(entry)
            else:
                self._skip(
                    entry, f"It belongs to {entry.project}. Import it in that project, or name it with --of."
                )
        return kept

    def _applies_here(self, entry: SourceEntry) -> bool:
        places = self.ws.checkout.root, self.ws.checkout.place
        return entry.folders is None or any(
            Path(it).is_relative_to(at) for it in entry.folders for at in places
        )

    def _add_turns(self, read: list[tuple[SourceEntry, tuple[str, Turn]]]) -> None:
        conversations = defaultdict[str, list[Turn]](list)
        for _, (session, turn) in read:
            conversations[session].append(turn)
        ids = set(map(episode_id, conversations))
        self._started |= ids - {it.id for it in self.ws.store(self.ws.project.id).episode_headers(ids)}
        added = add_turns(self.ws, conversations, dry_run=self.dry_run) if read else {}
        waiting = {(session, turn.id): turn.text for session, turns in added.items() for turn in turns}
        self.imported += len(waiting)
        for entry, (session, turn) in read:
            if waiting.get((session, turn.id)) == turn.text:
                del waiting[session, turn.id]
            else:
                self._skip(entry, f"The conversation already has a turn {turn.id}, or it was purged.")

    def _add_reports(self, read: list[tuple[SourceEntry, Episode]]) -> None:
        store = self.ws.stores("project")[0]
        seen = Deletions.of(store).ids
        new = []
        for entry, episode in read:
            if episode.id in seen or store.episode(episode.id):
                self._skip(entry, "The conversation is already stored, or it was purged.")
            else:
                seen.add(episode.id)
                new.append(episode)
        self.imported += len(new)
        self._started |= {episode.id for episode in new}
        if new and not self.dry_run:
            self.ws.store_to_write("project").put_episodes(new, self.ws.actor)

    def _turn(self, entry: SourceEntry) -> tuple[str, Turn]:
        return fields.to_turn(self.ws, entry.fields)

    def _report(self, entry: SourceEntry) -> Episode:
        session, at = fields.label(self.ws, entry.fields["session"]), read_time(entry.fields["time"])
        labels = {
            key: fields.label(self.ws, entry.fields[key])
            for key in ("title", "branch")
            if key in entry.fields
        }
        text = checked_text(self.ws, entry.fields.get("text") or labels["title"])
        episode = Episode(episode_id(session), session, self.ws.project.id, at, at, report=text)
        return replace(episode, title=labels.get("title"), branch=labels.get("branch"))

    def _valid(
        self, entries: list[SourceEntry], convert: Callable[[SourceEntry], T]
    ) -> Iterator[tuple[SourceEntry, T]]:
        for done, entry in enumerate(entries):
            if done % 1000 == 999:
                self.ws.progress("Reading", done, len(entries))
            try:
                yield entry, convert(entry)
            except UNREADABLE as error:
                self.skipped.append(unreadable(entry.place, error))

    def _skip(self, entry: SourceEntry, reason: str) -> None:
        self.skipped.append(skip(entry.place, reason))


def _problems(all: list[str]) -> list[str]:
    more = len(all) - _PROBLEMS_KEPT
    return [*all[:_PROBLEMS_KEPT], *([f"Nor were {more:,} more."] if more > 0 else [])]


def _naming_this_project(ws: Workspace, labels: set[str]) -> set[str]:
    places = {*ws.project.known_as("origin"), *ws.project.known_as("path")}
    names = {ws.project.name.casefold(), ws.checkout.root.name.casefold()}
    exact = {label for label in labels if label in places or normalise_url(label) in places}
    alike = {label for label in labels if PurePosixPath(label).name.casefold() in names}
    return exact or (alike if len(alike) == 1 else set())
