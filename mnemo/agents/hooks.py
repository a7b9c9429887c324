"""`mnemo hook HOST`: one event of a coding agent in, and what that host accepts out.

The deadline is kept by the command's entry point, which can end the process.
"""

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemo import dates
from mnemo.agents.tool_calls import ToolCall, read_call, text_in
from mnemo.capture import queue
from mnemo.capture.conversation import as_object
from mnemo.capture.off_record import capturing, off_by_variable
from mnemo.engine import Mnemo
from mnemo.errors import InvalidInput, MnemoError, NotFound
from mnemo.hosts import HOSTS, Hook, Host
from mnemo.project import find_checkout
from mnemo.records import Turn, derived_id
from mnemo.redact import redact
from mnemo.storage.conversations import Calls, Logs
from mnemo.storage.home import Home
from mnemo.text import frame
from mnemo.text.frame import clipped
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from mnemo.agents.injections import Injector
    from mnemo.agents.moments import Moment

_SPEAKERS = {"prompt": "user", "reply": "assistant"}
_STORING_SECONDS = 1.5
_NOT_TYPED = ("system", "loop_wakeup", "schedule_wakeup", "poll_event")


@dataclass(frozen=True, slots=True, kw_only=True)
class _Event:
    host: Host
    shared: str
    """`project` or `plugin`, unless the hook is the user's own."""
    hook: Hook
    session: str
    subagent: str
    folder: Path
    started_in: Path
    """The hook's own working folder."""
    transcript: str | None
    source: str
    """Why a conversation starts, such as `resume` or `clear`."""
    said: str
    """The person's prompt or the agent's reply."""
    turn: str
    """Tells this turn from an earlier one with the same words, where the host allows."""
    call: ToolCall
    transformed_prompt: str


def run(
    host: str,
    payload: bytes,
    env: Mapping[str, str],
    folder: Path,
    check_caller: Callable[[], None] = lambda: None,
) -> str:
    """What to print. A failure is not raised, but recorded for `doctor` and the next start-up context.

    `host` ends in `:project` or `:plugin` for the entries that are the same on every machine.
    `check_caller` interrupts if nobody waits for the answer any more, so that it does not count as shown.
    """
    name, _, shared = host.lower().partition(":")
    if not (known := HOSTS.get(name)):
        return ""
    event = None
    with suppress(Exception):
        event = None if env.get(queue.CURATING) else _parse(known, shared, payload, folder, env)
        if event and not _is_idle(event):
            return _answer(known, event, _respond(event, env, check_caller))
    return _answer(known, event)


def _is_idle(event: _Event) -> bool:
    """After most commands there is nothing to add to what the hook before them did."""
    call = event.call
    is_after_command = event.hook.stage == "tool" and bool(call.command) and _announces_commands(event.host)
    return is_after_command and not (call.files or call.error)


def _respond(event: _Event, env: Mapping[str, str], check_caller: Callable[[], None]) -> str:
    standing = next(filter(os.path.isdir, (event.folder, *event.folder.parents)), event.folder)
    memory = Mnemo(project=standing, env=env, via=event.host.name)
    try:
        return memory.run(_handle, event, check_caller)
    except NotFound:  # The folder went while the hook ran.
        return ""
    except Exception as error:
        message = str(error) if isinstance(error, MnemoError) else f"{type(error).__name__}: {error}"
        _home_of(memory).record_failure(_task(event), message)
        # It is told once, by the first hook of the conversation that can inject.
        opening = next(hook for hook in event.host.hooks if hook.output)
        if event.hook != opening or (opening.stage != "start" and _was_told(_home_of(memory), event)):
            return ""
        return frame.framed(
            [f"Trouble: mnemo could not load its memories. {clipped(redact(message)[0], 500)}"]
        )


def _was_told(home: Home, event: _Event) -> bool:
    """Who the user is may be what could not be read, so this is kept under nobody's name."""
    with Logs(home, "").editing(event.host.name, event.session, "") as log:
        told, log.state["trouble"] = "trouble" in log.state, True
    return told


def _handle(ws: Workspace, event: _Event, check_caller: Callable[[], None]) -> str:
    ws = _as_opened(ws, event) if os.path.isdir(event.folder) else _outliving(ws, event)
    Calls(ws.home).record(event.host.call_name(event.shared, ws.checkout.root))
    if event.shared and event.host.is_covered(event.shared, ws.env, ws.checkout.root):
        return ""
    ws.home.clear_failure(_task(event))
    # What was said is queued first, so that it is safe even if the search runs into the deadline.
    _capture(ws, event)
    if not ws.config.agents.enabled:
        return ""
    if event.hook.stage in ("start", "end") and ws.config.sync.auto:
        ws.ask_for("sync")
    if event.hook.stage == "start" and not off_by_variable(ws) and queue.backlog(ws).count:
        _store_queued(ws)
    if event.hook.stage == "start":
        from mnemo.code.index import learn_unasked

        learn_unasked(ws)
    if event.hook.stage == "reply":
        _refresh_code(ws)
    if event.hook.stage in ("reply", "end"):  # Nothing is injected there, so nothing more is imported.
        return ""
    return _inject(ws, event).deliver(check_caller)


def _as_opened(ws: Workspace, event: _Event) -> Workspace:
    """A conversation stays in its project when the agent steps into a subfolder or a submodule."""
    named = ws.env.get(event.host.project_variable or "")
    if not named or Path(named) == ws.checkout.root or not ws.folder.is_relative_to(named):
        return ws
    opened = ws.elsewhere(Path(named))
    is_folder_of_repositories = ws.checkout.is_git and not opened.checkout.is_git
    return ws if opened.project.id == ws.project.id or is_folder_of_repositories else opened


def _outliving(ws: Workspace, event: _Event) -> Workspace:
    """For a conversation whose folder is gone, as when the agent has removed its own worktree."""
    named = ws.env.get(event.host.project_variable or "", "")
    # A hook whose own folder is gone too stands in the top one.
    current = event.started_in if event.started_in.name else event.folder
    return ws.elsewhere(queue.heir(ws, event.folder) or (Path(named) if os.path.isdir(named) else current))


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


def _inject(ws: Workspace, event: _Event) -> "Injector":
    from mnemo.agents.injections import Injector
    from mnemo.agents.moments import Moment

    # A subagent's context is its own, and without a session nothing says that two events belong together.
    session = event.session or dates.stamp(dates.now())
    stage = event.hook.stage
    about = Moment("start", transcript=event.transcript, host=event.host.name, session=session)
    injector = Injector(ws, about, session, event.subagent or ("unnamed" if stage == "subagent" else ""))
    if stage in ("start", "subagent"):
        # A subagent that is sent more work starts again, with the context that it had.
        injector.open(event.source or ("resume" if event.subagent else "startup"))
    elif stage == "compact" and (event.subagent or not event.host.starts_after_compaction):
        injector.open("compact")
    if event.hook.output:
        injector.catch_up()
    for where, moment in _moments(ws, event, about):
        if where.config.agents.enabled:
            (injector.add if event.hook.output else injector.hold)(where, moment)
    return injector


def _moments(ws: Workspace, event: _Event, about: "Moment") -> "Iterator[tuple[Workspace, Moment]]":
    """What has happened, with the project that it concerns, and what is most pressing first."""
    from mnemo.agents.moments import FileUse

    call, stage = event.call, event.hook.stage
    if stage == "prompt":
        yield ws, replace(about, kind="prompt", text=event.said)
    for where in _projects_at(ws, call.folder) if call.command or call.error else ():
        if stage == "command" or (call.command and not _announces_commands(event.host)):
            yield where, replace(about, kind="command", text=call.command)
        if call.error:
            yield where, replace(about, kind="failure", text=call.error, command=call.command)
    files: dict[Workspace, list[FileUse]] = {}
    for file in call.files if stage == "tool" or event.said else ():
        for where in _projects_at(ws, file.path.parent):
            with suppress(InvalidInput, OSError):  # Outside the checkout, or unreadable.
                path = where.checkout.path_from_root(str(file.path), where.folder)
                written = "\n".join(versions[0] for versions in file.passages)
                files.setdefault(where, []).append(FileUse(path, file.located(), file.edited, written))
    for where, used in files.items():
        yield where, replace(about, kind="file", files=tuple(used))


def _announces_commands(host: Host) -> bool:
    return any(hook.stage == "command" for hook in host.hooks)


def _projects_at(ws: Workspace, folder: Path) -> list[Workspace]:
    """The conversation's own, after that of another repository in which the folder lies."""
    if folder == ws.folder or "\0" in str(folder):
        return [ws]
    checkout = find_checkout(folder, (), ws.env)
    is_another = checkout.is_git and checkout.root != ws.checkout.root
    return [ws.once(Workspace.elsewhere, checkout.root), ws] if is_another else [ws]


def _capture(ws: Workspace, event: _Event) -> None:
    stage, turns = event.hook.stage, []
    if not event.session or event.subagent:
        return
    if event.said and stage in _SPEAKERS and not (event.transcript and event.host.reliable_transcripts):
        id = derived_id(stage, event.turn, event.said)
        turns = [Turn(queue.FROM_PAYLOAD + id, _SPEAKERS[stage], event.said, dates.now())]
    if stage in ("start", "prompt") or (stage in ("command", "tool") and not capturing(ws)):
        prompt = event.said if stage in ("start", "prompt") else None
        with suppress(OSError):  # Where nothing can be written, nothing is stored, and recall still works.
            queue.watch(ws, event.host.name, event.session, event.transcript, prompt)
    if turns or stage in ("reply", "compact", "end"):
        final = stage in ("compact", "end")
        queue.enqueue(ws, event.host.name, event.session, event.transcript, final=final, turns=turns)


def _refresh_code(ws: Workspace) -> None:
    """Once for all of a turn's edits and commits. A search that comes sooner catches up by itself."""
    from mnemo.storage.code.checkouts import find_index

    if find_index(ws.home, ws.checkout):
        ws.ask_for("learn", "--refresh")


def _home_of(memory: Mnemo) -> Home:
    try:
        return memory.workspace().home
    except (MnemoError, OSError):  # The settings that could move it cannot be read.
        return Home(memory.home)


def _task(event: _Event) -> str:
    return f"{event.hook.stage}-hook"


def _parse(host: Host, shared: str, payload: bytes, folder: Path, env: Mapping[str, str]) -> _Event | None:
    """None for what is no event of this host's, or none that mnemo acts on."""
    fields = as_object(payload)
    hook = _hook(host, fields)
    if not hook or any(other.signature in fields for other in HOSTS.values() if other is not host):
        return None
    if hook.needs and not fields.get(hook.needs):
        return None
    roots = fields.get("workspace_roots")
    cwd = text_in(fields, "cwd")
    # Cursor's `cwd` is a tool's, and is absent from other events: the workspace says which project it is.
    project = folder / (roots[0] if isinstance(roots, list) and roots and isinstance(roots[0], str) else cwd)
    if "\0" in str(project):
        return None
    said = text_in(fields, "last_assistant_message", "prompt_response", "text")
    if hook.stage == "prompt":
        said = "" if fields.get("source") in _NOT_TYPED else text_in(fields, "prompt")
    return _Event(
        host=host,
        shared=shared,
        hook=hook,
        session=text_in(fields, "parentAgentId", "conversation_id", "session_id", "sessionId"),
        subagent=text_in(fields, "agent_id", "agentId"),
        folder=project,
        started_in=folder,
        transcript=text_in(fields, "transcript_path", "transcriptPath") or None,
        source=text_in(fields, "source"),
        said=said,
        turn=str(fields.get("generation_id") or fields.get("turn_id") or fields.get("timestamp") or ""),
        call=read_call(host, fields, folder / cwd if cwd else project, env),
        transformed_prompt=text_in(fields, "transformedPrompt"),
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
    name = text_in(fields, "hook_event_name", "hookEventName")
    named = (hook for hook in host.hooks if hook.event == name)
    signed = (hook for hook in host.hooks if hook.sign in fields)
    return next(named, None) or next(signed, None)
