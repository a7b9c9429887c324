"""The durable queue between a hook, which must return at once, and the worker that stores conversations.

A job holds the turns themselves, already redacted, so it outlives its transcript. A bookmark says how far
a transcript has gone into jobs. Jobs are never changed and storing one twice is harmless, so hooks take
no lock.
"""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, fields, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mnemo.capture.conversation import ParsedTranscript, Reading, spoken
from mnemo.capture.off_record import OffRecord, capturing, off_by_variable
from mnemo.capture.transcripts import START, ReadPosition, appendable, extent_of, read
from mnemo.dates import now, parse_date, stamp
from mnemo.errors import InvalidInput
from mnemo.hosts import HOSTS
from mnemo.project import find_checkout
from mnemo.records import Turn, derived_id
from mnemo.storage.durable import Document
from mnemo.storage.sqlite.opencode import is_session
from mnemo.workspace import Workspace

FROM_PAYLOAD = "hook-"
"""Opens the id of a turn that a hook took from its payload. The transcript may hold the same turn."""
CURATING = "MNEMO_CURATING"
"""Set for the curator's own agent, whose conversation must not be captured in its turn."""
HOOK_BYTES = 1 << 20
"""The most of a transcript that a hook reads itself. The worker reads the rest."""
OVERDUE = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Origin:
    """Which conversation a piece of work belongs to."""

    host: str
    session: str
    project: str
    folder: str
    transcript: str | None
    gateway: str | None = None

    @property
    def key(self) -> str:
        return derived_id(self.project, self.session)

    @classmethod
    def of(cls, document: Document) -> "Origin":
        return cls(**{field.name: document[field.name] for field in fields(cls) if field.name in document})


@dataclass(frozen=True, slots=True)
class Backlog:
    count: int
    """Conversations that wait to be stored, or that the curator has failed on."""
    oldest: str | None = None
    last_error: str | None = None

    def notice(self) -> str | None:
        """One sentence for a person, when the work is failing or overdue."""
        if not self.oldest or not (self.last_error or now() - parse_date(self.oldest) > OVERDUE):
            return None
        waiting = "1 conversation has" if self.count == 1 else f"{self.count} conversations have"
        cause = f" Last error: {self.last_error}" if self.last_error else ""
        return f"{waiting} been queued for capture since {self.oldest[:10]}; `mnemo capture` retries.{cause}"


def enqueue(
    ws: Workspace,
    host: str,
    session: str,
    transcript_path: Path | str | None,
    *,
    final: bool,
    turns: Sequence[Turn] = (),
) -> None:
    """Queue what is new in a conversation and start the worker. `turns` come from the hook's payload."""
    origin, record = _origin(ws, host, session, transcript_path), OffRecord(ws, session)
    record.hook("")
    record.save()
    if capturing(ws):
        ws.register_project()
    said = [Turn(turn.id, turn.speaker, text, turn.time) for turn in turns if (text := spoken(turn.text))]
    # All that was said off the record is read before capture resumes. No worker can be left to do it where a
    # variable is the switch: it would inherit the variable, and apply it to every other conversation.
    whole = off_by_variable(ws) or (record.off and capturing(ws))
    budget = sys.maxsize if whole else HOOK_BYTES
    done = add_job(ws, origin, record, final=final, turns=said, budget=budget, just_said=True)
    if capturing(ws) or not done:
        ws.ask_for("capture", "--background")


def watch(ws: Workspace, host: str, session: str, transcript_path: str | None, prompt: str | None) -> None:
    """For a hook that ends no turn: note whether capture is on. `prompt` is None in the middle of a turn."""
    origin, record = _origin(ws, host, session, transcript_path), OffRecord(ws, session)
    if prompt is None and (record.off or capturing(ws)):
        return
    record.hook(spoken(prompt or ""))
    if capturing(ws):
        note_worktree(ws)
    if record.off and capturing(ws):
        ws.register_project()
        add_job(ws, origin, record)
        return
    record.save()
    bookmarks = ws.home.queue.bookmarks
    if record.off and origin.transcript and not bookmarks.get(origin.key):
        bookmarks.jot(origin.key, {**asdict(origin), "place": astuple(START), "version": None})


def _origin(ws: Workspace, host: str, session: str, transcript: Path | str | None) -> Origin:
    path = str(ws.folder / transcript) if transcript else None
    return Origin(host, session, ws.project.id, str(ws.folder), path, gateway(ws, host))


def gateway(ws: Workspace, host: str) -> str:
    """A hash of the variables that choose where this host sends a conversation. Empty if none is set."""
    values = [ws.env.get(name, "") for name in HOSTS[host].gateway_variables]
    return derived_id(*values) if any(values) else ""


def needs_other_gateway(ws: Workspace, origin: Origin, provider: str) -> bool:
    """Whether a curator would send a conversation, through its own host, elsewhere than it was held."""
    return provider == origin.host and origin.gateway not in (None, gateway(ws, origin.host))


def add_job(
    ws: Workspace,
    origin: Origin,
    record: OffRecord,
    *,
    final: bool = False,
    turns: Sequence[Turn] = (),
    budget: int = sys.maxsize,
    just_said: bool = False,
) -> bool:
    """Move the unread part of the transcript into a job, and say whether its end was reached.

    With a budget, a transcript that cannot be read is left. Where capture is off no job is written.
    """
    files, on = ws.home.queue, capturing(ws)
    bookmark = files.bookmarks.get(origin.key)
    origin = replace(origin, transcript=origin.transcript or bookmark.get("transcript"))
    position = (
        ReadPosition(*bookmark["place"])
        if bookmark.get("transcript") == origin.transcript and bookmark
        else START
    )
    path, hurried = locate(origin), budget != sys.maxsize
    conversation, version = ParsedTranscript(now(), from_start=not position.offset), None
    if path and (appendable(path) or not hurried):
        with suppress(*((OSError, InvalidInput) if hurried else ())):
            before = extent_of(path)
            conversation, position = read(origin.host, path, position, budget, ws)
            version = None if hurried and before and position.offset < before[0] else before

    if not on:
        record.pause()
    told = record.allowed_from_hook(turns)
    copies = conversation.from_start or bookmark.get("copies", False)
    allowed = record.allowed(conversation, copies=copies, just_said=just_said and on and bool(version))
    turns = [*([] if record.off else conversation.edits_since()), *allowed, *told]
    if on:
        record.resume()
    record.save()

    # A rewritten transcript repeats stored turns up to its end, however many readings that takes.
    rewritten = bookmark.get("rewritten") or (conversation.from_start and any(bookmark.get("place", ())[:1]))
    reading = conversation.reading(turns, ws.redact, again=bool(conversation.from_start or rewritten))
    if on and (turns or just_said or reading.title):
        said = [[it.id, it.speaker, it.text, stamp(it.time), *it.files] for it in reading.turns]
        about = asdict(replace(reading, turns=(), branch=reading.branch or ws.checkout.branch))
        job = {**asdict(origin), **about, "final": final, "turns": said}
        files.jobs.put(f"{time.time_ns():020}-{os.urandom(2).hex()}-{origin.key}", job)
    if origin.transcript:
        place = astuple(replace(position, withheld=conversation.withheld))
        marked = {"place": place, "version": version, "copies": copies and not version}
        marked["rewritten"] = bool(rewritten and not version)
        files.bookmarks.jot(origin.key, {**asdict(origin), **marked})
    return bool(version or not path)


def reading_in(job: Document) -> Reading:
    turns = [Turn(id, who, text, parse_date(at), tuple(files)) for id, who, text, at, *files in job["turns"]]
    return replace(
        Reading(**{it.name: job[it.name] for it in fields(Reading) if it.name in job}), turns=turns
    )


def note_worktree(ws: Workspace) -> None:
    """Git keeps no trace of a worktree that has been removed, so note whose it is while it stands."""
    root, worktrees = str(ws.checkout.root), ws.home.queue.worktrees
    main = ws.checkout.place if ws.checkout.is_git else root
    if main != root and worktrees.get(derived_id(root)).get("main") != main:
        ws.home.create()
        worktrees.jot(derived_id(root), {"main": main})


def heir(ws: Workspace, gone: Path) -> Path | None:
    """For a folder that is gone: the checkout whose worktree it was, or else the root of the project that held it."""
    worktrees = ws.home.queue.worktrees
    gone = Path(os.path.realpath(gone))
    for place in (gone, *gone.parents):
        if os.path.isdir(main := worktrees.get(derived_id(str(place))).get("main", "")):
            return Path(main)
    known = ws.backend.projects()
    root = find_checkout(gone, known, ws.env).root
    return root if os.path.isdir(root) or any(str(root) in it.known_as("path") for it in known) else None


def locate(origin: Origin) -> Path | None:
    """The transcript, also after Codex has compressed it. None once the host has deleted it."""
    names = (origin.transcript, f"{origin.transcript}.zst") if origin.transcript else ()
    return next((path for path in map(Path, names) if os.path.isfile(path) or is_session(path)), None)


def job_key(name: str) -> str:
    return name.rpartition("-")[2]


def job_time(name: str) -> datetime:
    nanoseconds = name.partition("-")[0]
    return datetime.fromtimestamp(int(nanoseconds) / 1e9, UTC) if nanoseconds.isdecimal() else now()


def backlog(ws: Workspace) -> Backlog:
    """What waits in this home, whatever its project."""
    files = ws.home.queue
    since = {job_key(name): job_time(name) for name in reversed(files.jobs.names())}
    failures = [failure for name in files.failures.names() if (failure := files.failures.get(name))]
    for failure in failures:
        since[failure["key"]] = min(since.get(failure["key"], now()), parse_date(failure["since"]))
    last = max(failures, key=lambda failure: parse_date(failure["at"]), default={})
    return Backlog(len(since), stamp(min(since.values())) if since else None, last.get("error"))
