"""`import --from HOST`: conversations from before mnemo was installed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from mnemo.capture.conversation import ParsedTranscript
from mnemo.capture.notes import capture, once
from mnemo.capture.off_record import OffRecord, capturing
from mnemo.capture.queue import HOOK_BYTES, heir
from mnemo.capture.readers import READERS
from mnemo.capture.transcripts import extent_of, read
from mnemo.dates import now
from mnemo.errors import ConfigError, InvalidInput, NotFound
from mnemo.hosts import HOSTS
from mnemo.memory import episodes
from mnemo.pending import embed_pending
from mnemo.requests import Import
from mnemo.storage.sqlite import opencode
from mnemo.workspace import Workspace

_EMBEDDED_AT_ONCE = 32


@dataclass(frozen=True, slots=True)
class SkippedTranscript:
    path: str
    reason: str
    line: int | None = None


@dataclass(frozen=True, slots=True)
class Backfilled:
    imported: int
    """Turns that were not there before."""
    conversations: int
    projects: list[str]
    skipped: list[SkippedTranscript]
    notes: int | None = None
    """Not counted in a dry run."""


def backfill(ws: Workspace, asked: Import) -> Backfilled:
    """Import one transcript, a folder of them, or all that the host has kept. Safe to rerun.

    Each conversation goes to the project in which it was held, also if its folder is gone. Where no project
    can be told, it goes to this one if `path` was given, and is otherwise left.
    """
    ws.require_local()
    host, source = asked.format, ws.path(asked.path) if asked.path else None
    heads = {file: _head(host, file) for file in transcripts(ws, host, source)}
    # A fork comes after its parent, so that the turns which they share stay with the parent.
    files = sorted(heads, key=lambda file: (heads[file].forked, heads[file].time, file))
    places = {folder: _place(ws, folder) for folder in {head.folder for head in heads.values()}}
    adopt = source is not None and not _holds_every_project(ws, host, source, places.values())
    run = _Backfill(ws, host, asked.dry_run)
    for done, file in enumerate(files):
        ws.progress("Importing", done, len(files))
        folder = heads[file].folder
        if place := places[folder]:
            try:
                run.take(file, run.workspace(place), named=file == source)
            except ConfigError as error:  # Another project's settings must not stop the rest.
                run.skipped.append(SkippedTranscript(str(file), error.message))
        elif adopt:
            run.take(file, ws, named=file == source)
        else:
            where = f"its folder {folder} is gone" if folder else "it names no folder"
            reason = f"{where}; give this file or its folder as PATH to import it here"
            run.skipped.append(SkippedTranscript(str(file), reason))
    ws.progress("Importing", len(files), len(files))
    return run.finish()


class _Backfill:
    def __init__(self, ws: Workspace, host: str, dry_run: bool) -> None:
        self.skipped: list[SkippedTranscript] = []
        self._ws, self._host, self._dry_run = ws, host, dry_run
        self._by_folder: dict[Path, Workspace] = {}
        self._used: dict[str, Workspace] = {}
        self._turns = self._conversations = self._notes = 0

    def workspace(self, folder: Path) -> Workspace:
        if folder not in self._by_folder:
            self._by_folder[folder] = self._ws.elsewhere(folder)
        return self._by_folder[folder]

    def take(self, file: Path, ws: Workspace, *, named: bool) -> None:
        """A file that the person `named` is taken even where capture is off, and must be a transcript."""
        if not (named or capturing(ws)):
            self.skipped.append(SkippedTranscript(str(file), f"capture is off for {ws.project.name}"))
            return
        try:
            conversation, _ = read(self._host, file, ws=ws)
        except OSError as error:
            self.skipped.append(SkippedTranscript(str(file), error.strerror or str(error)))
            return
        if not conversation.recognised and named and any((extent_of(file) or ())[:1]):
            raise InvalidInput(
                f"{file} holds no conversation in {self._host}'s format.",
                f"It must be UTF-8 with one JSON object a line, and --from one of {', '.join(HOSTS)}.",
            )
        self.skipped += [SkippedTranscript(str(file), reason, line) for line, reason in conversation.problems]
        if conversation.turns:
            self._store(ws, file, conversation)
        elif not conversation.recognised and not conversation.problems:
            self.skipped.append(SkippedTranscript(str(file), f"no conversation in {self._host}'s format"))

    def _store(self, ws: Workspace, file: Path, conversation: ParsedTranscript) -> None:
        session = conversation.session or file.name.partition(".")[0]
        allowed = OffRecord(ws, session, dry_run=self._dry_run).allowed(conversation, copies=True)
        reading = conversation.reading(allowed, ws.redact, again=True)
        if hidden := len(conversation.turns) - len(allowed):
            self.skipped.append(SkippedTranscript(str(file), f"capture was off for {hidden} of its turns"))
        if self._dry_run:
            unstored = episodes.add_turns(
                ws, {session: once(ws, session, reading)}, dry_run=True, redacted=True
            )
            new = len(unstored.get(session, ()))
        else:
            captured = capture(ws, self._host, session, reading)
            new = captured.turns
            self._notes += len(captured.notes)
        self._turns += new
        self._conversations += bool(new)
        self._used[ws.project.id] = ws

    def finish(self) -> Backfilled:
        for ws in self._used.values():
            if not self._dry_run:
                _embed_soon(ws)
        projects = sorted(ws.project.name for ws in self._used.values())
        notes = None if self._dry_run else self._notes
        return Backfilled(self._turns, self._conversations, projects, self.skipped, notes)


def _embed_soon(ws: Workspace) -> None:
    """Nobody waits for vectors, unless they are so few that starting a process would cost more."""
    store = ws.stores("project")[0]
    indexes = [store.index("episodes"), store.index("memories")]
    if sum(index.size().pending for index in indexes) <= _EMBEDDED_AT_ONCE:
        embed_pending(ws, indexes)
    elif ws.embedder:
        ws.ask_for("consolidate", "--index-only")


def transcripts(ws: Workspace, host: str, source: Path | None) -> list[Path]:
    if source and source.is_file():
        return _conversations_in(source)
    root = source or HOSTS[host].path(HOSTS[host].transcripts_folder, ws.env, ws.folder)
    # A folder may be the host's own, which also holds histories and settings, or any folder of transcripts.
    found = list(_matching(root, host, HOSTS[host].transcripts))
    if source and not found:
        found = list(_matching(root, host, ("**/*",)))
    if not found:
        raise NotFound(
            f"There is no {host} transcript at {root}.", "Give a transcript file, or a folder of them."
        )
    return found


def _matching(root: Path, host: str, patterns: tuple[str, ...]) -> Iterator[Path]:
    for file in (file for pattern in patterns for file in root.glob(pattern)):
        named = any(fnmatch(file.name.lower(), name) for name in READERS[host].names)
        if named and file.parent.name != "subagents" and file.is_file():
            yield from _conversations_in(file)


def _conversations_in(file: Path) -> list[Path]:
    try:
        return opencode.sessions(file) if opencode.is_database(file) else [file]
    except OSError as error:
        raise InvalidInput(
            f"{file}: {error.strerror}.", "Give a transcript file, or a folder of them."
        ) from None


def _head(host: str, file: Path) -> ParsedTranscript:
    """As little of the file as will tell where the conversation was held."""
    head, beside = ParsedTranscript(now()), READERS[host].folder
    with suppress(OSError):
        if beside:
            return replace(head, folder=beside(file))
        for budget in (HOOK_BYTES >> 4, HOOK_BYTES << 6):
            head = read(host, file, budget=budget)[0]
            if head.folder:
                break
    return ParsedTranscript(head.time, folder=head.folder, forked=head.forked)


def _place(ws: Workspace, folder: str | None) -> Path | None:
    if not (folder and os.path.isabs(folder)):
        return None
    return Path(folder) if os.path.isdir(folder) else heir(ws, Path(folder))


def _holds_every_project(ws: Workspace, host: str, source: Path, places: Iterable[Path | None]) -> bool:
    """Whether it is the host's whole store, of which this project is only a part."""
    own = HOSTS[host].path("{folder}", ws.env, ws.folder)
    elsewhere = (it for it in places if it and not it.is_relative_to(ws.checkout.root))
    return source.is_dir() and own in (source, source.parent) and any(elsewhere)
