"""Works off the queue: jobs become episodes and notes, and finished conversations go to the curator."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import Path

from mnemo.capture import queue
from mnemo.capture.conversation import Reading
from mnemo.capture.notes import capture, index_captured
from mnemo.capture.off_record import OffRecord, capturing, is_paused, off_periods
from mnemo.capture.queue import Backlog, Origin
from mnemo.capture.transcripts import extent_of
from mnemo.dates import now, parse_date, stamp
from mnemo.errors import CacheDamaged, MnemoError, NotFound
from mnemo.workspace import Workspace

SECOND_LOOK_SECONDS = 2
"""How long after a hook the background worker looks again, as a transcript may trail its turn."""
IDLE = timedelta(minutes=30)
"""Some hosts never announce a conversation's end. After this long without a turn it counts as ended."""
FIRST_RETRY = timedelta(minutes=5)
LONGEST_RETRY = timedelta(hours=12)
WATCHED = timedelta(days=31)
"""How long a bookmark outlasts its transcript's last growth: as long as hosts keep transcripts."""
_MAX_ERROR_CHARS = 400


@dataclass(frozen=True, slots=True)
class Drained:
    turns: int
    notes: int
    """Rules, corrections and the curator's findings that went to an inbox."""
    curated: int
    """Conversations that the curator finished."""
    waiting: Backlog


def drain(ws: Workspace, *, background: bool = False, curate: bool = True) -> Drained:
    """One conversation's failure is recorded and warned of, and holds up no other.

    In the `background`, the curator takes only conversations that have ended, and backs off after failing.
    Without `curate`, no model of any kind is used.
    """
    worker = _Worker(ws)
    newest = worker.store_all()
    while background and newest is not None:
        worker.index()
        time.sleep(min(SECOND_LOOK_SECONDS, max(0, newest + SECOND_LOOK_SECONDS - time.time())))
        newest = worker.store_all()
    if curate:
        for key in worker.files.curations.names():
            if worker.curate(key, patient=background):
                worker.store_all()  # A model can take minutes, and hooks start no second worker meanwhile.
        worker.index()
    return Drained(worker.turns, worker.notes, worker.curated, queue.backlog(ws))


@contextmanager
def switching(workspace: Callable[[], Workspace]) -> Iterator[None]:
    """Around a change of settings: what has been said so far is dealt with under the old ones.

    Settings that cannot be read, or a store that cannot be reached, must not stand in the way of the change.
    """
    paused = []
    with suppress(MnemoError, OSError):
        ws = workspace()
        off_periods(ws)
        worker = _Worker(ws)
        worker.catch_up()
        paused = worker.paused()
        if worker.files.jobs.names():
            ws.ask_for("capture", "--background")
    yield
    with suppress(MnemoError, OSError):
        ws = workspace()
        off_periods(ws)
        for origin in filter(_Worker(ws).capturing, paused):
            record = OffRecord(ws, origin.session)
            record.resume()
            record.save()


def _joined(readings: Iterable[Reading]) -> list[Reading]:
    """Those that go on where the last one stopped become one, so that their episode is written once."""
    runs: list[list[Reading]] = []
    for reading in readings:
        if not runs or reading.again or runs[-1][0].again:
            runs.append([])
        runs[-1].append(reading)
    joined = []
    for run in runs:
        named = max(reversed(run), key=lambda it: (it.renamed, bool(it.title)))
        turns = [turn for reading in run for turn in reading.turns]
        joined.append(replace(run[-1], turns=turns, title=named.title, renamed=named.renamed))
    return joined


class _Worker:
    def __init__(self, ws: Workspace) -> None:
        self.files = ws.home.queue
        self.turns = self.notes = self.curated = 0
        self._ws = ws
        self._failed: set[str] = set()
        self._written: dict[str, Workspace] = {}

    def store_all(self) -> float | None:
        """Returns when the newest job that it stored was queued."""
        if not (self.files.jobs.names() or self.files.bookmarks.names()) or not self.files.writable():
            return None
        with self.files.exclusive("store"):
            self.catch_up()
            jobs = defaultdict(list)
            for name in self.files.jobs.names():
                jobs[queue.job_key(name)].append(name)
            stored = []
            for key in (key for key in jobs if key not in self._failed):
                with self._attempt("store", key):
                    self._store(jobs[key])
                    stored += jobs[key]
            self.files.failures.remove(
                name
                for name in self.files.failures.names()
                if name.startswith("store-") and name[6:] not in jobs
            )
        return queue.job_time(max(stored)).timestamp() if stored else None

    def catch_up(self) -> None:
        """Queue what transcripts have gained since a hook read them."""
        for key in self.files.bookmarks.names():
            with self._attempt("read", key):
                bookmark = self.files.bookmarks.get(key)
                path = queue.locate(Origin.of(bookmark)) if bookmark else None
                if path and extent_of(path) != bookmark["version"]:
                    self._read(Origin.of(bookmark))
                elif time.time() - self.files.bookmarks.written_at(key) > WATCHED.total_seconds():
                    self.files.bookmarks.remove([key])

    def _read(self, origin: Origin) -> None:
        """Only a hook, or `switching`, can tell where capture resumed in a conversation."""
        paused = is_paused(self._ws, origin.session)
        if paused and not Path(origin.folder).is_dir():
            return
        ws = self._workspace(origin)
        if not (paused and capturing(ws)):
            queue.add_job(ws, origin, OffRecord(ws, origin.session))

    def paused(self) -> list[Origin]:
        """The watched conversations for which capture is off."""
        origins = (
            Origin.of(mark) for mark in map(self.files.bookmarks.get, self.files.bookmarks.names()) if mark
        )
        return [origin for origin in origins if self.capturing(origin) is False]

    def capturing(self, origin: Origin) -> bool | None:
        with suppress(MnemoError):
            return capturing(self._workspace(origin))
        return None

    def _store(self, names: list[str]) -> None:
        jobs = [self.files.jobs.require(name) for name in names]
        origin = Origin.of(jobs[-1])
        ws = self._workspace(origin)
        readings = _joined(map(queue.reading_in, jobs))
        captured = [capture(ws, origin.host, origin.session, reading) for reading in readings]
        turns, notes = sum(it.turns for it in captured), sum(len(it.notes) for it in captured)
        waiting = self.files.curations.get(origin.key)
        if ws.config.curator.provider != "none" and (any(it.turns for it in readings) or waiting):
            ended = any(job["final"] for job in jobs) or waiting.get("ended", False)
            self.files.curations.put(origin.key, {**asdict(origin), "ended": ended, "at": stamp(now())})
        self.files.jobs.remove(names)
        if turns or notes:
            self._written[ws.project.id] = ws
        self.turns += turns
        self.notes += notes

    def index(self) -> None:
        while self._written:
            index_captured(self._written.popitem()[1])

    def curate(self, key: str, *, patient: bool) -> bool:
        """Returns whether it was tried."""
        from mnemo.capture.curator import curate, may_curate

        with self.files.exclusive("curate"):
            if key not in self.files.curations.names() or (patient and not self._due(key)):
                return False
            if self._held_elsewhere(key, patient):
                return False
            with self._attempt("curate", key):
                waiting = self.files.curations.require(key)
                origin = Origin.of(waiting)
                ws = self._workspace(origin)
                if may_curate(ws):
                    self.notes += curate(ws, origin)
                    self.curated += 1
                    self._written[ws.project.id] = ws
                with self.files.exclusive("store"):
                    if self.files.curations.get(key) == waiting:
                        self.files.curations.remove([key])
        return True

    def _held_elsewhere(self, key: str, patient: bool) -> bool:
        """A worker has the variables of the hook that started it, which may be another project's."""
        waiting = self.files.curations.get(key)
        if waiting.get("gateway") is None or not (waiting["gateway"] or patient):
            return False
        origin = Origin.of(waiting)
        with suppress(MnemoError):
            if queue.needs_other_gateway(self._ws, origin, self._workspace(origin).config.curator.provider):
                self._ws.warn(
                    "A conversation held through another gateway is curated when that is next used."
                )
                return True
        return False

    def _due(self, key: str) -> bool:
        waiting, failure = self.files.curations.get(key), self.files.failures.get(f"curate-{key}")
        if failure:
            pause = min(LONGEST_RETRY, FIRST_RETRY * 2 ** min(failure["attempts"] - 1, 16))
            return now() >= parse_date(failure["at"]) + pause
        return bool(not waiting or waiting["ended"] or now() >= parse_date(waiting["at"]) + IDLE)

    def _workspace(self, origin: Origin) -> Workspace:
        """By the project's id, since a worktree is often gone by the time its conversation is stored."""
        known = self._ws.backend.projects()
        if any(origin.project in it.known_as("split") for it in known) and Path(origin.folder).is_dir():
            # The folder may have left that project since the conversation began.
            current = self._ws.elsewhere(Path(origin.folder))
            if origin.project in current.project.known_as("split"):
                return current
        for project in known:
            if project.id == origin.project:
                return self._ws.elsewhere(Path(origin.folder), project)
        if Path(origin.folder).is_dir():
            return self._ws.elsewhere(Path(origin.folder))
        raise NotFound(f"The project of {origin.folder} is no longer known.", "Make that folder again.")

    @contextmanager
    def _attempt(self, step: str, key: str) -> Iterator[None]:
        name = f"{step}-{key}"
        try:
            yield
        except CacheDamaged:
            raise  # The engine runs the verb again, which rebuilds the index.
        # This is the background process's boundary: whatever went wrong, the work stays queued.
        except Exception as error:
            cause = str(error) if isinstance(error, MnemoError | OSError) else repr(error)
            cause = self._ws.redact(cause)[:_MAX_ERROR_CHARS]
            self._ws.warn(f"A conversation stays queued. {cause}")
            if step == "store":
                self._failed.add(key)
            earlier = self.files.failures.get(name)
            tried = {"since": earlier.get("since", stamp(now())), "attempts": earlier.get("attempts", 0) + 1}
            with suppress(OSError):
                self.files.failures.put(name, {"key": key, "at": stamp(now()), "error": cause, **tried})
        else:
            self.files.failures.remove([name])
