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
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from mnemo import background
from mnemo.agents.transcripts.formats import FORMATS
from mnemo.agents.transcripts.read import START, Place, appendable, read
from mnemo.agents.transcripts.spoken import spoken
from mnemo.dates import now, parse_date, stamp
from mnemo.errors import InvalidInput
from mnemo.records import Turn, derived_id
from mnemo.storage.queue import Document, QueueFiles
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from mnemo.agents.worker import Drained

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

    @property
    def key(self) -> str:
        return derived_id(self.project, self.session)

    @classmethod
    def of(cls, document: Document) -> "Origin":
        return cls(*(document[field.name] for field in fields(cls)))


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


def capturing(ws: Workspace) -> bool:
    return ws.config.agents.enabled and ws.config.agents.capture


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
    if ws.env.get(CURATING):
        return
    transcript = str(ws.folder / transcript_path) if transcript_path and host in FORMATS else None
    origin = Origin(host, session, ws.project.id, str(ws.folder), transcript)
    if not capturing(ws):
        if QueueFiles(ws.home.root).bookmarks.get(origin.key):
            add_job(ws, origin)
        return
    ws.register_project()
    said = [Turn(turn.id, turn.speaker, text, turn.time) for turn in turns if (text := spoken(turn.text))]
    add_job(ws, origin, final=final, turns=said, budget=HOOK_BYTES)
    background.start(ws, "capture", "--background")


def add_job(
    ws: Workspace,
    origin: Origin,
    *,
    final: bool = False,
    turns: Sequence[Turn] = (),
    budget: int = sys.maxsize,
) -> None:
    """Move the unread part of the transcript into a job. With a budget, one that cannot be read is left.

    Where capture is off only the bookmark moves, so what is said meanwhile is not recorded later either.
    """
    files = QueueFiles(ws.home.root)
    bookmark = files.bookmarks.get(origin.key)
    place = (
        Place(*bookmark["place"]) if bookmark.get("transcript") == origin.transcript and bookmark else START
    )
    path, hurried = locate(origin), budget != sys.maxsize
    branch, version = ws.checkout.branch, None
    if path and (appendable(path) or not hurried):
        with suppress(*((OSError, InvalidInput) if hurried else ())):
            before = version_of(path)
            conversation, place = read(origin.host, path, place, budget)
            turns = [*conversation.turns.values(), *turns]
            branch = conversation.branch or branch
            version = None if hurried and place.offset < before[0] else before
    if capturing(ws) and (turns or hurried):
        said = [[turn.id, turn.speaker, ws.redact(turn.text), stamp(turn.time)] for turn in turns]
        job = {**asdict(origin), "branch": branch, "final": final, "turns": said}
        files.jobs.put(f"{time.time_ns():020}-{os.urandom(2).hex()}-{origin.key}", job)
    if origin.transcript:
        marked = [place.offset, place.line, place.seal, place.delegated]
        files.bookmarks.jot(origin.key, {**asdict(origin), "place": marked, "version": version})


def locate(origin: Origin) -> Path | None:
    """The transcript, also after Codex has compressed it. None once the host has deleted it."""
    names = (origin.transcript, f"{origin.transcript}.zst") if origin.transcript else ()
    return next((Path(name) for name in names if os.path.isfile(name)), None)


def version_of(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def job_key(name: str) -> str:
    return name.rpartition("-")[2]


def job_time(name: str) -> datetime:
    nanoseconds = name.partition("-")[0]
    return datetime.fromtimestamp(int(nanoseconds) / 1e9, UTC) if nanoseconds.isdecimal() else now()


def backlog(ws: Workspace) -> Backlog:
    """What waits in this home, whatever its project."""
    files = QueueFiles(ws.home.root)
    since = {job_key(name): job_time(name) for name in reversed(files.jobs.names())}
    failures = [failure for name in files.failures.names() if (failure := files.failures.get(name))]
    for failure in failures:
        since[failure["key"]] = min(since.get(failure["key"], now()), parse_date(failure["since"]))
    last = max(failures, key=lambda failure: parse_date(failure["at"]), default={})
    return Backlog(len(since), stamp(min(since.values())) if since else None, last.get("error"))


def drain(ws: Workspace, *, background: bool = False, curate: bool = True) -> "Drained":
    """Work off the queue. See `mnemo.agents.worker`, which hooks never import."""
    from mnemo.agents.worker import work

    return work(ws, background=background, curate=curate)
