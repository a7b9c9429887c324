"""`mnemo hook HOST`: one event of a coding agent in, and what that host accepts out.

The deadline is kept by the command's entry point, which can end the process.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mnemo import background, dates
from mnemo.agents import frame, queue
from mnemo.agents.hosts import HOSTS
from mnemo.agents.injection import Injector
from mnemo.agents.lines import clipped
from mnemo.engine import Mnemo
from mnemo.errors import MnemoError, NotFound
from mnemo.hooks.payload import Event, answer, parse
from mnemo.records import Turn, derived_id
from mnemo.redact import redact
from mnemo.storage.home import Home
from mnemo.workspace import Workspace

_SPEAKERS = {"prompt": "user", "reply": "assistant"}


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
        return memory._run(_handle, event)
    except NotFound:  # The conversation has outlived its folder.
        return ""
    except Exception as error:
        message = str(error) if isinstance(error, MnemoError) else f"{type(error).__name__}: {error}"
        with suppress(MnemoError):
            Home(memory.home).record_failure(_task(event), message)
        if event.hook.moment != "start":
            return ""
        return frame.framed(
            [f"Trouble: mnemo could not load its memories. {clipped(redact(message)[0], 500)}"]
        )


def _handle(ws: Workspace, event: Event) -> str:
    if not ws.config.agents.enabled:
        return ""
    Home(ws.home.path).clear_failure(_task(event))
    # What was said is queued first, so that it is safe even if the search runs into the deadline.
    _capture(ws, event)
    if event.hook.moment in ("start", "end") and ws.config.sync.auto:
        background.start(ws, "sync")
    if event.hook.moment == "start" and queue.backlog(ws).count:
        background.start(ws, "capture", "--background")
    if event.edited and event.files:
        _refresh_code(ws)
    return _inject(ws, event)


def _inject(ws: Workspace, event: Event) -> str:
    # A subagent's context is its own, and without a session nothing says that two events belong together.
    injector = Injector(ws, event.host.name, event.session or dates.stamp(dates.now()), event.subagent)
    moment = event.hook.moment
    if moment == "start":
        injector.start(resumed=event.resumed)
    elif moment == "compact" and not event.host.starts_after_compaction:
        injector.compacted()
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
    if turns or moment in ("reply", "compact", "end"):
        final = moment in ("compact", "end")
        queue.enqueue(ws, event.host.name, event.session, event.transcript, final=final, turns=turns)


def _refresh_code(ws: Workspace) -> None:
    from mnemo.storage.code.checkouts import find_index

    if find_index(ws.home, ws.checkout.root):
        background.start(ws, "learn", "--refresh")


def _task(event: Event) -> str:
    return f"{event.hook.moment}-hook"
