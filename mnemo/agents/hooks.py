"""`mnemo hook HOST`: one event of a coding agent in, and what that host accepts out.

The deadline is kept by the command's entry point, which can end the process.
"""

import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mnemo import background, dates
from mnemo.agents.attention import Injector
from mnemo.agents.lines import clipped
from mnemo.agents.payload import Event, answer, parse
from mnemo.capture import queue
from mnemo.engine import Mnemo
from mnemo.errors import MnemoError, NotFound
from mnemo.hosts import HOSTS
from mnemo.records import Turn, derived_id
from mnemo.redact import redact
from mnemo.storage.conversations import Marks
from mnemo.storage.home import Home
from mnemo.text import frame
from mnemo.workspace import Workspace

_SPEAKERS = {"prompt": "user", "reply": "assistant"}
_STORING_SECONDS = 1.5


def run(host: str, payload: bytes, env: Mapping[str, str], folder: Path) -> str:
    """What to print. It never raises: a failure is recorded for `doctor` and the next start-up context."""
    if not (known := HOSTS.get(host.lower())):
        return ""
    event = None
    with suppress(Exception):
        event = None if env.get(queue.CURATING) else parse(known, payload, folder)
        if event:
            return answer(known, event, _respond(event, env))
    return answer(known, event)


def _respond(event: Event, env: Mapping[str, str]) -> str:
    memory = Mnemo(project=event.folder, env=env, via=event.host.name)
    try:
        return memory.run(_handle, event)
    except NotFound:  # The conversation has outlived its folder.
        return ""
    except Exception as error:
        message = str(error) if isinstance(error, MnemoError) else f"{type(error).__name__}: {error}"
        _home_of(memory).record_failure(_task(event), message)
        # It is told once, by the first hook of the conversation that can inject.
        opening = next(hook for hook in event.host.hooks if hook.output)
        if event.hook != opening or (
            opening.moment != "start" and not Marks(_home_of(memory), event.session).claim(["trouble"])
        ):
            return ""
        return frame.framed(
            [f"Trouble: mnemo could not load its memories. {clipped(redact(message)[0], 500)}"]
        )


def _handle(ws: Workspace, event: Event) -> str:
    ws = _as_opened(ws, event)
    ws.home.clear_failure(_task(event))
    # What was said is queued first, so that it is safe even if the search runs into the deadline.
    _capture(ws, event)
    if not ws.config.agents.enabled:
        return ""
    if event.hook.moment in ("start", "end") and ws.config.sync.auto:
        background.start(ws, "sync")
    if event.hook.moment == "start" and queue.backlog(ws).count:
        _store_queued(ws)
    if event.edited and event.files:
        _refresh_code(ws)
    return _inject(ws, event)


def _as_opened(ws: Workspace, event: Event) -> Workspace:
    """A conversation stays in its project when the agent steps into a subfolder or a submodule."""
    named = ws.env.get(event.host.project_variable or "")
    if not named or Path(named) == ws.checkout.root or not ws.folder.is_relative_to(named):
        return ws
    opened = ws.elsewhere(Path(named))
    is_folder_of_repositories = ws.checkout.is_git and not opened.checkout.is_git
    return ws if opened.project.id == ws.project.id or is_folder_of_repositories else opened


def _store_queued(ws: Workspace) -> None:
    """A conversation may start, as after /clear, before the worker has stored the last one."""

    def store() -> None:
        with suppress(MnemoError, OSError):  # The worker meets the same error, and records it.
            queue.drain(ws.elsewhere(ws.folder), curate=False)

    storing = threading.Thread(target=store, daemon=True)
    storing.start()
    storing.join(_STORING_SECONDS)
    background.start(ws, "capture", "--background")


def _inject(ws: Workspace, event: Event) -> str:
    # A subagent's context is its own, and without a session nothing says that two events belong together.
    injector = Injector(ws, event.host.name, event.session or dates.stamp(dates.now()), event.subagent)
    moment = event.hook.moment
    if moment == "start":
        injector.start(resumed=event.resumed, hold=not event.hook.output)
    elif moment == "compact" and not event.host.starts_after_compaction:
        injector.start(hold=True)
    elif event.hook.output:
        injector.catch_up()
    if moment == "prompt":
        injector.prompt(event.said, hold=not event.hook.output)
    injector.files(event.files)
    return injector.text


def _capture(ws: Workspace, event: Event) -> None:
    moment, turns = event.hook.moment, []
    if not event.session or event.subagent:
        return
    if event.said and moment in _SPEAKERS and not (event.transcript and event.host.transcripts):
        id = derived_id(moment, event.turn, event.said)
        turns = [Turn(f"hook-{id}", _SPEAKERS[moment], event.said, dates.now())]
    if moment in ("start", "prompt", "tool"):
        prompt = None if moment == "tool" else event.said
        with suppress(OSError):  # Where nothing can be written, nothing is stored, and recall still works.
            queue.watch(ws, event.host.name, event.session, event.transcript, prompt)
    if turns or moment in ("reply", "compact", "end"):
        final = moment in ("compact", "end")
        queue.enqueue(ws, event.host.name, event.session, event.transcript, final=final, turns=turns)


def _refresh_code(ws: Workspace) -> None:
    from mnemo.storage.code.checkouts import find_index

    if find_index(ws.home, ws.checkout.root):
        background.start(ws, "learn", "--refresh")


def _home_of(memory: Mnemo) -> Home:
    try:
        return memory.workspace().home
    except (MnemoError, OSError):  # The settings that could move it cannot be read.
        return Home(memory.home)


def _task(event: Event) -> str:
    return f"{event.hook.moment}-hook"
