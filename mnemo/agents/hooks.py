"""`mnemo hook HOST`: one event of a coding agent in, and what that host accepts out.

The deadline is kept by the command's entry point, which can end the process.
"""

import json
import os
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mnemo import dates
from mnemo.agents.attention import FileUse, Moment
from mnemo.agents.injections import Injector
from mnemo.capture import queue
from mnemo.capture.off_record import off_by_variable
from mnemo.engine import Mnemo
from mnemo.errors import InvalidInput, MnemoError, NotFound
from mnemo.hosts import HOSTS, Hook, Host
from mnemo.records import Turn, derived_id
from mnemo.redact import redact
from mnemo.storage.conversations import Logs
from mnemo.storage.home import Home
from mnemo.text import frame
from mnemo.text.frame import clipped
from mnemo.workspace import Workspace

_SPEAKERS = {"prompt": "user", "reply": "assistant"}
_STORING_SECONDS = 1.5
MAX_FILES = 20
_COMMAND_CHARS = 4000
_PATH_FIELDS = ("file_path", "notebook_path", "absolute_path", "target_file", "path")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+?)\r?$", re.MULTILINE)
_SHELL_WORD = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|([^\s'"|&;<>()]+)""")
_NOT_TYPED = ("system", "loop_wakeup", "schedule_wakeup", "poll_event")


@dataclass(frozen=True, slots=True, kw_only=True)
class _Event:
    host: Host
    hook: Hook
    session: str
    subagent: str
    folder: Path
    transcript: str | None
    resumed: bool
    said: str
    """The person's prompt or the agent's reply."""
    turn: str
    """Tells this turn from an earlier one with the same words, where the host allows."""
    files: list[Path]
    edited: bool
    transformed_prompt: str


def run(host: str, payload: bytes, env: Mapping[str, str], folder: Path) -> str:
    """What to print. It never raises: a failure is recorded for `doctor` and the next start-up context."""
    if not (known := HOSTS.get(host.lower())):
        return ""
    event = None
    with suppress(Exception):
        event = None if env.get(queue.CURATING) else _parse(known, payload, folder)
        if event:
            return _answer(known, event, _respond(event, env))
    return _answer(known, event)


def _respond(event: _Event, env: Mapping[str, str]) -> str:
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
        if event.hook != opening or (opening.moment != "start" and _was_told(_home_of(memory), event)):
            return ""
        return frame.framed(
            [f"Trouble: mnemo could not load its memories. {clipped(redact(message)[0], 500)}"]
        )


def _was_told(home: Home, event: _Event) -> bool:
    """Who the user is may be what could not be read, so this is kept under nobody's name."""
    with Logs(home, "").editing(event.host.name, event.session, "") as log:
        told, log.state = bool(log.state), {"trouble": True}
    return told


def _handle(ws: Workspace, event: _Event) -> str:
    ws = _as_opened(ws, event)
    ws.home.clear_failure(_task(event))
    # What was said is queued first, so that it is safe even if the search runs into the deadline.
    _capture(ws, event)
    if not ws.config.agents.enabled:
        return ""
    if event.hook.moment in ("start", "end") and ws.config.sync.auto:
        ws.ask_for("sync")
    if event.hook.moment == "start" and not off_by_variable(ws) and queue.backlog(ws).count:
        _store_queued(ws)
    if event.edited and event.files:
        _refresh_code(ws)
    return _inject(ws, event)


def _as_opened(ws: Workspace, event: _Event) -> Workspace:
    """A conversation stays in its project when the agent steps into a subfolder or a submodule."""
    named = ws.env.get(event.host.project_variable or "")
    if not named or Path(named) == ws.checkout.root or not ws.folder.is_relative_to(named):
        return ws
    opened = ws.elsewhere(Path(named))
    is_folder_of_repositories = ws.checkout.is_git and not opened.checkout.is_git
    return ws if opened.project.id == ws.project.id or is_folder_of_repositories else opened


def _store_queued(ws: Workspace) -> None:
    """A conversation may start, as after /clear, before the worker has stored the last one."""
    from mnemo.capture.worker import drain

    def store() -> None:
        with suppress(MnemoError, OSError):  # The worker meets the same error, and records it.
            drain(ws.elsewhere(ws.folder), curate=False)

    storing = threading.Thread(target=store, daemon=True)
    storing.start()
    storing.join(_STORING_SECONDS)
    ws.ask_for("capture", "--background")


def _inject(ws: Workspace, event: _Event) -> str:
    # A subagent's context is its own, and without a session nothing says that two events belong together.
    injector = Injector(ws, event.host.name, event.session or dates.stamp(dates.now()), event.subagent)
    moment = event.hook.moment
    opening = Moment("start", transcript=event.transcript, host=event.host.name)
    if moment == "start" or (moment == "compact" and not event.host.starts_after_compaction):
        injector.open(opening, afresh=not event.resumed)
    if event.hook.output:
        injector.catch_up(opening)
    if moment == "prompt":
        (injector.add if event.hook.output else injector.hold)(
            replace(opening, kind="prompt", text=event.said)
        )
    files = []
    for path in event.files:
        with suppress(InvalidInput):  # Outside the checkout.
            files.append(FileUse(ws.checkout.path_from_root(str(path), ws.folder), edited=event.edited))
    if files:
        injector.add(replace(opening, kind="file", files=tuple(files)))
    return injector.deliver()


def _capture(ws: Workspace, event: _Event) -> None:
    moment, turns = event.hook.moment, []
    if not event.session or event.subagent:
        return
    if event.said and moment in _SPEAKERS and not (event.transcript and event.host.reliable_transcripts):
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

    if find_index(ws.home, ws.checkout):
        ws.ask_for("learn", "--refresh")


def _home_of(memory: Mnemo) -> Home:
    try:
        return memory.workspace().home
    except (MnemoError, OSError):  # The settings that could move it cannot be read.
        return Home(memory.home)


def _task(event: _Event) -> str:
    return f"{event.hook.moment}-hook"


def _parse(host: Host, payload: bytes, folder: Path) -> _Event | None:
    """None for what is no event of this host's, or none that mnemo acts on."""
    fields = _object(payload)
    hook = _hook(host, fields)
    if not hook or any(other.signature in fields for other in HOSTS.values() if other is not host):
        return None
    roots = fields.get("workspace_roots")
    cwd = _text(fields, "cwd")
    # Cursor's `cwd` is a tool's, and is absent from other events: the workspace says which project it is.
    project = folder / (roots[0] if isinstance(roots, list) and roots and isinstance(roots[0], str) else cwd)
    tool = _text(fields, "tool_name", "toolName")
    said = _text(fields, "last_assistant_message", "prompt_response", "text")
    if hook.moment == "prompt":
        said = "" if fields.get("source") in _NOT_TYPED else _text(fields, "prompt")
    return _Event(
        host=host,
        hook=hook,
        session=_text(fields, "conversation_id", "session_id", "sessionId"),
        subagent=_text(fields, "agent_id", "agentId"),
        folder=project,
        transcript=_text(fields, "transcript_path", "transcriptPath") or None,
        resumed=fields.get("source") in ("resume", "fork"),
        said=said,
        turn=str(fields.get("generation_id") or fields.get("turn_id") or fields.get("timestamp") or ""),
        files=_files(
            host, tool, fields.get("tool_input", fields.get("toolArgs")), folder / cwd if cwd else project
        ),
        edited=tool in host.edits,
        transformed_prompt=_text(fields, "transformedPrompt"),
    )


def _answer(host: Host, event: _Event | None = None, text: str = "") -> str:
    """What to print."""
    if not (event and text and event.hook.output):
        quiet = (event and event.hook.quiet) or host.quiet
        return "" if quiet is None else json.dumps(quiet)
    values = {
        "hookSpecificOutput": {"hookEventName": event.hook.event, "additionalContext": text},
        "modifiedTransformedPrompt": f"{event.transformed_prompt or event.said}\n\n{text}",
    }
    return json.dumps({event.hook.output: values.get(event.hook.output, text)})


def _hook(host: Host, fields: Mapping[str, Any]) -> Hook | None:
    name = _text(fields, "hook_event_name", "hookEventName")
    named = (hook for hook in host.hooks if hook.event == name)
    signed = (hook for hook in host.hooks if hook.sign in fields)
    return next(named, None) or next(signed, None)


def _files(host: Host, tool: str, arguments: Any, folder: Path) -> list[Path]:
    """The files that a tool call read or changed."""
    if tool not in (*host.reads, *host.edits, *host.shells):
        return []
    fields = _object(arguments) if isinstance(arguments, str) else arguments
    fields = fields if isinstance(fields, dict) else {}
    command = _text(fields, "command", "cmd", "input", "patch") or (
        arguments if isinstance(arguments, str) else ""
    )
    if tool in host.shells:
        words = ("".join(word) for word in _SHELL_WORD.findall(command[:_COMMAND_CHARS]))
        names = [word for word in words if os.path.isfile(folder / word)]
    else:
        names = [name] if (name := _text(fields, *_PATH_FIELDS)) else _PATCHED.findall(command)
    return [folder / name for name in dict.fromkeys(names)][:MAX_FILES]


def _object(source: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(source)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _text(fields: Mapping[str, Any], *names: str) -> str:
    """The first of the fields that holds text, without the lone surrogates that JSON can carry."""
    text = next((value for name in names if isinstance(value := fields.get(name), str) and value), "")
    return text.encode(errors="replace").decode()
