"""From a host's payload to one plain event, and from injected text to the answer that the host accepts."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mnemo.hosts import HOSTS, Hook, Host

MAX_FILES = 20
_COMMAND_CHARS = 4000
_PATH_FIELDS = ("file_path", "notebook_path", "absolute_path", "target_file", "path")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+?)\r?$", re.MULTILINE)
_SHELL_WORD = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|([^\s'"|&;<>()]+)""")
_NOT_TYPED = ("system", "loop_wakeup", "schedule_wakeup", "poll_event")


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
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


def parse(host: Host, payload: bytes, folder: Path) -> Event | None:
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
    return Event(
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


def answer(host: Host, event: Event | None = None, text: str = "") -> str:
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
