"""What the rows of each host's transcripts mean. A new host needs one function here, and an entry in `READERS`.

The rows are each host's own business, so whatever is unknown is passed over.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mnemo.capture.conversation import (
    ASSISTANT,
    USER,
    ParsedTranscript,
    Row,
    label,
    mapping,
    mappings,
    string,
    text_of,
)
from mnemo.hosts import HOSTS

PATH_FIELDS = ("file_path", "notebook_path", "absolute_path", "target_file", "path")
"""Where the hosts' tools name their file."""
PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+?)\r?$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Reader:
    take: Callable[[Row, ParsedTranscript], None]
    """Tells the transcript where it was `held`, what each side had to `say`, and what was `edited`."""
    bulk: bytes | None = None
    """Marks a row that needs no parsing. Its bare quotes cannot occur inside a JSON string."""
    unless: tuple[bytes, ...] = ()
    """Any of these marks such a row as worth parsing after all."""
    names: tuple[str, ...] = ("*.jsonl", "*.jsonl.zst")
    """What its transcripts are called, in lower case."""
    folder: Callable[[Path], str | None] | None = None
    """Finds where a conversation was held, if its rows do not say."""

    def passes_over(self, line: bytes) -> bool:
        return bool(self.bulk and self.bulk in line) and not any(mark in line for mark in self.unless)


def _called(host: str, into: ParsedTranscript, tool: object, arguments: object, id: object = None) -> None:
    """Note what a tool call edits: the file that it names, or those of its patch."""
    if tool in HOSTS[host].edits:
        given = mapping(arguments)
        named = [given[name] for name in PATH_FIELDS if name in given]
        patches = map(string, (arguments, *given.values()))
        into.edited(named[:1] or [path for patch in patches for path in PATCHED.findall(patch)], id)


_CLAUDE_NOT_SAID = (
    "isMeta",
    "isSidechain",
    "isCompactSummary",
    "isVisibleInTranscriptOnly",
    "isApiErrorMessage",
    "toolUseResult",
)
_CLAUDE_NOTICES = ("[Request interrupted", "[This turn ended", "This session is being continued from")


def _claude(row: Row, into: ParsedTranscript) -> None:
    kind = row.get("type")
    if kind not in (USER, ASSISTANT, "attachment"):
        return
    if "message" in row or "attachment" in row:
        into.held(row.get("sessionId"), row.get("cwd"), row.get("gitBranch"))
        # A forked conversation opens with its parent's rows, so the last id is the file's own.
        into.session = label(row.get("sessionId")) or into.session
    if not any(row.get(flag) for flag in _CLAUDE_NOT_SAID):
        _claude_message(row, into)
    for part in mappings(mapping(row.get("message")).get("content")):
        if part.get("type") == "tool_use":
            _called("claude", into, part.get("name"), part.get("input"), part.get("id"))
        elif part.get("is_error"):
            into.failed(part.get("tool_use_id"))


def _claude_message(row: Row, into: ParsedTranscript) -> None:
    kind = row.get("type")
    if kind == "attachment":
        # What the person types while the agent is working is recorded only as an attachment.
        queued = mapping(row.get("attachment"))
        typed = queued.get("type") == "queued_command" and queued.get("commandMode", "prompt") == "prompt"
        if typed and _from_a_person(queued):
            said = text_of(queued.get("prompt"))
            into.say(USER, said, row.get("timestamp"), queued.get("source_uuid") or row.get("uuid"))
        return
    message = mapping(row.get("message"))
    content = message.get("content")
    if message.get("model") == "<synthetic>" or any(
        p.get("type") == "tool_result" for p in mappings(content)
    ):
        return
    text = text_of(content)
    if text and _from_a_person(row) and not text.startswith(_CLAUDE_NOTICES):
        into.say(string(kind), text, row.get("timestamp"), row.get("uuid"))


def _from_a_person(row: Row) -> bool:
    return not row.get("isMeta") and mapping(row.get("origin")).get("kind", "human") == "human"


_CODEX_SPEAKERS = {
    "user_message": USER,
    "UserMessage": USER,
    "agent_message": ASSISTANT,
    "AgentMessage": ASSISTANT,
}
_CODEX_REQUEST = "## My request for Codex:"


def _codex(row: Row, into: ParsedTranscript) -> None:
    """Words come from events: `response_item` rows repeat them, and pass injected context off as the user's."""
    payload = mapping(row.get("payload"))
    if row.get("type") == "session_meta":
        into.held(payload.get("id"), payload.get("cwd"), mapping(payload.get("git")).get("branch"))
        into.provider = into.provider or label(payload.get("model_provider"))
        into.delegated |= "subagent" in mapping(payload.get("source"))
    elif row.get("type") == "event_msg":
        item = mapping(payload.get("item")) if payload.get("type") == "item_completed" else payload
        if speaker := _CODEX_SPEAKERS.get(string(item.get("type"))):
            text = text_of(item.get("message") or item.get("content"))
            # The editor extensions put open files and selections before the request.
            text = text.rpartition(_CODEX_REQUEST)[2] if speaker == USER else text
            last = next(reversed(into.turns.values()), None)
            if not (last and last.speaker == speaker and last.text == text.strip()):
                into.say(speaker, text, row.get("timestamp"))
        elif item.get("success") is False or item.get("status") in ("failed", "declined"):
            into.failed(item.get("call_id") or item.get("id"))
        elif item.get("type") in ("FileChange", "patch_apply_end"):
            changes = mapping(item.get("changes"))
            into.edited([*changes, *(mapping(change).get("move_path") for change in changes.values())])
    elif payload.get("type") == "custom_tool_call":
        _called("codex", into, payload.get("name"), payload.get("input"), payload.get("call_id"))
    elif string(payload.get("output")).startswith(("apply_patch verification failed", "patch rejected")):
        into.failed(payload.get("call_id"))


_GEMINI_SPEAKERS = {"user": USER, "gemini": ASSISTANT}
_GEMINI_ATTACHED = "--- Content from referenced files ---"


def _gemini(row: Row, into: ParsedTranscript) -> None:
    """Replays the log. A rewind reaches only as far back as this reading does."""
    if "$rewindTo" in row:
        target = string(row["$rewindTo"])
        while target in into.order:
            into.turns.pop(into.order.popitem()[0], None)
    elif "id" in row:
        _gemini_message(row, into)
    else:
        header = mapping(row.get("$set")) or row
        if "projectHash" in header or "messages" in header or "startTime" in header:
            into.held(header.get("sessionId"))
        into.delegated |= header.get("kind") == "subagent"
        messages = mappings(header.get("messages"))
        into.from_start |= bool(messages)
        # Compression also replaces the history, by a summary; what it sums up was still said.
        if messages and not any("<state_snapshot>" in text_of(m.get("content")) for m in messages[:3]):
            into.turns.clear()
        for message in messages:
            _gemini_message(message, into)


def _gemini_message(message: Row, into: ParsedTranscript) -> None:
    into.order[string(message.get("id"))] = None
    speaker = _GEMINI_SPEAKERS.get(string(message.get("type")))
    content = message.get("displayContent") or message.get("content")
    if speaker and not any("functionResponse" in part for part in mappings(content)):
        text = text_of(content).partition(_GEMINI_ATTACHED)[0]
        into.say(speaker, text, message.get("timestamp"), message.get("id"))
    for call in mappings(message.get("toolCalls")):
        if call.get("status", "success") == "success":
            _called("gemini", into, call.get("name"), call.get("args"))


def _gemini_folder(file: Path) -> str | None:
    """Transcripts lie in `tmp/<project>/chats`. A marker beside `chats` names the folder, or a registry."""
    project = file.parent.parent
    with suppress(FileNotFoundError):
        return (project / ".project_root").read_text(encoding="utf-8-sig", errors="replace").strip()
    with suppress(ValueError):
        registry = mapping(json.loads((project.parent.parent / "projects.json").read_bytes()))
        return next(
            (root for root, id in mapping(registry.get("projects")).items() if id == project.name), None
        )
    return None


def _cursor(row: Row, into: ParsedTranscript) -> None:
    if row.get("role") in (USER, ASSISTANT):
        content = mapping(row.get("message")).get("content")
        text = text_of(content)
        if row["role"] == USER and "<user_query>" in text:
            text = text.partition("<user_query>")[2].partition("</user_query>")[0]
        into.say(row["role"], text)
        for part in mappings(content):
            _called("cursor", into, part.get("name"), part.get("input"))


def _copilot(row: Row, into: ParsedTranscript) -> None:
    data = mapping(row.get("data"))
    if row.get("type") == "session.start":
        context = mapping(data.get("context"))
        into.held(data.get("sessionId"), context.get("cwd"), context.get("branch"))
    elif row.get("type") in ("user.message", "assistant.message"):
        indirect = row.get("agentId") or row.get("checkpoint") or data.get("parentToolCallId")
        injected = data.get("isAutopilotContinuation") or data.get("source") not in (None, "user")
        if not indirect and not injected:
            speaker = row["type"].partition(".")[0]
            into.say(speaker, text_of(data.get("content")), row.get("timestamp"), row.get("id"))
        for call in mappings(data.get("toolRequests")):
            _called("copilot", into, call.get("name"), call.get("arguments"), call.get("toolCallId"))
    elif row.get("type") == "tool.execution_start":
        _called("copilot", into, data.get("toolName"), data.get("arguments"), data.get("toolCallId"))
    elif row.get("type") == "tool.execution_complete" and data.get("success") is False:
        into.failed(data.get("toolCallId"))


READERS = {
    "claude": Reader(_claude, b'"type":"tool_result"', (b'"is_error":true',)),
    "codex": Reader(_codex, b'"type":"response_item"', (b"apply_patch", b"patch rejected")),
    "gemini": Reader(_gemini, names=("*.jsonl", "*.jsonl.zst", "session*.json"), folder=_gemini_folder),
    "cursor": Reader(_cursor),
    "copilot": Reader(_copilot),
}
