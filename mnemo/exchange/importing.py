"""`import`: read a source, leave out what is known already, store the rest, and make it searchable."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TypeVar, get_args

from mnemo.checkout import normalise_url
from mnemo.errors import InvalidInput, UsageError
from mnemo.exchange import archive, fields
from mnemo.exchange.contents import local_path, make_searchable, put_and_embed
from mnemo.exchange.sources import entries, markdown, peers, tarball
from mnemo.exchange.sources.entries import (
    UNREADABLE,
    Malformed,
    Read,
    Skipped,
    SourceEntry,
    is_markdown,
    read_time,
    skip,
    unreadable,
)
from mnemo.memory.draft import checked_text, distinct
from mnemo.memory.episodes import add_turns
from mnemo.records import GLOBAL, Episode, Level, Memory, Ref, Turn, derived_id, episode_id, text_digest
from mnemo.requests import Import
from mnemo.storage.backend import Store
from mnemo.storage.deletions import Deletions
from mnemo.workspace import Workspace

READERS: dict[str, Callable[[Path], Read]] = {
    "memories": entries.memories,
    "turns": entries.turns,
    "markdown": markdown.files,
    "rules": markdown.rules,
    "claude-memory": markdown.files,
    "mnemonist": peers.mnemonist,
    "claudemem": peers.claudemem,
    "remem": peers.remem,
    "subcog": peers.subcog,
}
_PURGED = "It was purged, so it stays out. Memorize it again to have it back."
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Imported:
    imported: int
    skipped: list[Skipped]
    format: str
    dry_run: bool = False


def import_(ws: Workspace, asked: Import) -> Imported:
    """Safe to run again."""
    source, format, dry_run = local_path(ws, asked.path), asked.format, asked.dry_run
    if format == "memories" and tarball.is_gzip(source):
        format = "archive"
    elif format == "memories" and (source.is_dir() or is_markdown(source.name)):
        format = "markdown"
    ws.check_model()
    if format == "archive":
        return Imported(*archive.restore(ws, source, dry_run=dry_run), format, dry_run)

    run = _Run(ws, asked.level, dry_run)
    entries = run.of_this_project(list(READERS[format](source)), asked.of)
    run.memories([entry for entry in entries if entry.kind == "memory"])
    run.turns([entry for entry in entries if entry.kind == "turn"])
    run.reports([entry for entry in entries if entry.kind == "report"])
    skipped = sorted(run.skipped, key=lambda it: (it.file, it.line))
    if skipped and not run.imported and all(isinstance(it, Malformed) for it in skipped):
        first = skipped[0]
        raise InvalidInput(
            f"Nothing in {source} can be read as {format}.",
            f"{first.file}, line {first.line}: {first.reason}",
        )
    if not skipped and not run.imported:
        ws.warn(f"{source} holds nothing to import as {format}.")
    if not dry_run:
        make_searchable(ws, [ws.project.id, GLOBAL])
    return Imported(run.imported, skipped, format, dry_run)


@dataclass
class _Run:
    ws: Workspace
    level: Level
    dry_run: bool
    imported: int = 0
    skipped: list[Skipped] = field(default_factory=list)

    def of_this_project(self, read: list[SourceEntry | Skipped], of: str | None) -> list[SourceEntry]:
        """A source's only project is taken to be this one. Of several, those that go by its names are."""
        self.skipped += [it for it in read if isinstance(it, Skipped)]
        entries = [it for it in read if isinstance(it, SourceEntry)]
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

    def memories(self, entries: list[SourceEntry]) -> None:
        drafts = list(self._valid(entries, self._draft))
        # Of an archived and a current record with one text, the current one is taken.
        drafts.sort(key=lambda pair: pair[1].status == "archived")
        ids: dict[str, str] = {}
        known = {store.scope: _Known(store) for store in self.ws.stores()}
        new = []
        for entry, drafted in drafts:
            id, reason = known[drafted.scope].admit(drafted)
            ids |= {key: id for key in entry.keys if id and key not in ids}
            if reason:
                self._skip(entry, reason)
            else:
                new.append((replace(drafted, id=id), entry.links))
        self.imported += len(new)
        for level in () if self.dry_run else get_args(Level):
            if memories := [_linked(memory, links, ids) for memory, links in new if memory.level == level]:
                put_and_embed(self.ws, self.ws.store_to_write(level), memories, "import")

    def turns(self, entries: list[SourceEntry]) -> None:
        read = list(self._valid(entries, lambda entry: fields.to_turn(self.ws, entry.fields)))
        conversations = defaultdict[str, list[Turn]](list)
        for _, (session, turn) in read:
            conversations[session].append(turn)
        added = add_turns(self.ws, conversations, dry_run=self.dry_run) if read else {}
        waiting = {(session, turn.id): turn.text for session, turns in added.items() for turn in turns}
        self.imported += len(waiting)
        for entry, (session, turn) in read:
            if waiting.get((session, turn.id)) == turn.text:
                del waiting[session, turn.id]
            else:
                self._skip(entry, f"The conversation already has a turn {turn.id}, or it was purged.")

    def reports(self, entries: list[SourceEntry]) -> None:
        store = self.ws.stores("project")[0]
        seen = Deletions.of(store).ids
        new = []
        for entry, episode in self._valid(entries, self._report):
            if episode.id in seen or store.episode(episode.id):
                self._skip(entry, "The conversation is already stored, or it was purged.")
            else:
                seen.add(episode.id)
                new.append(episode)
        self.imported += len(new)
        if new and not self.dry_run:
            self.ws.store_to_write("project").put_episodes(new, self.ws.actor)

    def _draft(self, entry: SourceEntry) -> Memory:
        stated = str(entry.fields.get("level", "project")).lower()
        memory = fields.to_memory(self.ws, entry.fields, "global" if stated == "global" else self.level)
        return memory if memory.level == stated else replace(memory, id="")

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


class _Known:
    """What a store holds or has purged, and what this run has admitted to it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._purged = Deletions.of(store)
        self._by_text: dict[str, str] = {}
        self._ids: set[str] = set()

    def admit(self, memory: Memory) -> tuple[str, str | None]:
        """The id that stands for a memory, and the reason if it is not to be stored."""
        digest = text_digest(memory.text)
        if self._purged.bars(memory.id, memory.text):
            return "", _PURGED
        is_history = memory.id and memory.status == "archived"
        if digest in self._by_text and not is_history:
            return self._by_text[digest], "It repeats another record."
        for same in sorted(self._store.with_text(digest), key=lambda it: it.status == "archived"):
            if same.id == memory.id or not is_history:
                state = "archived" if same.status == "archived" else "already stored"
                return same.id, f"It is {state} as {same.name}."
        # An id made from the text lets a rerun recognise a memory that has been revised since.
        derived = derived_id("import", memory.scope, digest)
        for id in filter(None, (memory.id, derived)):
            if id not in self._ids and not self._store.get([id]):
                self._by_text.setdefault(digest, id)
                self._ids.add(id)
                return id, None
            if any(text_digest(version.text) == digest for version in self._store.versions(id)):
                break
        return id, "It is already stored, and has been revised."


def _naming_this_project(ws: Workspace, labels: set[str]) -> set[str]:
    places = {*ws.project.known_as("origin"), *ws.project.known_as("path")}
    names = {ws.project.name.casefold(), ws.checkout.root.name.casefold()}
    exact = {label for label in labels if label in places or normalise_url(label) in places}
    alike = {label for label in labels if PurePosixPath(label).name.casefold() in names}
    return exact or (alike if len(alike) == 1 else set())


def _linked(memory: Memory, links: tuple[str, ...], ids: dict[str, str]) -> Memory:
    """With the source's names for other records replaced by ids. A link that leads nowhere is no ref."""
    if not memory.refs and not links:
        return memory
    refs = [
        replace(it, target=ids.get(it.target, it.target)) if it.kind == "memory" else it for it in memory.refs
    ]
    refs += [Ref("memory", ids[link]) for link in links if link in ids]
    return replace(memory, refs=distinct(ref for ref in refs if ref.target != memory.id))
