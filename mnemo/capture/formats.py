"""Each host's rows. The shapes are the hosts' own business, so whatever is unknown is passed over."""

from collections.abc import Callable
from dataclasses import dataclass

from mnemo.capture.conversation import Conversation, Row, label, mapping, mappings, string, text_of
from mnemo.capture.spoken import ASSISTANT, USER

_CLAUDE_NOT_SAID = (
    "isMeta",
    "isSidechain",
    "isCompactSummary",
    "isVisibleInTranscriptOnly",
    "isApiErrorMessage",
    "toolUseResult",
)
_CLAUDE_NOTICES = ("[Request interrupted", "[This turn ended", "This session is being continued from")


def _claude(row: Row, into: Conversation) -> None:
    kind = row.get("type")
    if kind not in (USER, ASSISTANT, "attachment"):
        return
    if "message" in row or "attachment" in row:
        into.held(row.get("sessionId"), row.get("cwd"), row.get("gitBranch"))
        # A forked conversation opens with its parent's rows, so the last id is the file's own.
        into.session = label(row.get("sessionId")) or into.session
    if any(row.get(flag) for flag in _CLAUDE_NOT_SAID):
        return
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


def _codex(row: Row, into: Conversation) -> None:
    """Only events are read: `response_item` rows repeat them, and pass injected context off as the user's."""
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


_GEMINI_SPEAKERS = {"user": USER, "gemini": ASSISTANT}
_GEMINI_ATTACHED = "--- Content from referenced files ---"


def _gemini(row: Row, into: Conversation) -> None:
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


def _gemini_message(message: Row, into: Conversation) -> None:
    into.order[string(message.get("id"))] = None
    speaker = _GEMINI_SPEAKERS.get(string(message.get("type")))
    content = message.get("displayContent") or message.get("content")
    if speaker and not any("functionResponse" in part for part in mappings(content)):
        text = text_of(content).partition(_GEMINI_ATTACHED)[0]
        into.say(speaker, text, message.get("timestamp"), message.get("id"))


def _cursor(row: Row, into: Conversation) -> None:
    if row.get("role") in (USER, ASSISTANT):
        text = text_of(mapping(row.get("message")).get("content"))
        if row["role"] == USER and "<user_query>" in text:
            text = text.partition("<user_query>")[2].partition("</user_query>")[0]
        into.say(row["role"], text)


def _copilot(row: Row, into: Conversation) -> None:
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


@dataclass(frozen=True, slots=True)
class Format:
    take: Callable[[Row, Conversation], None]
    root: str
    """The host's folder, under the user's."""
    root_variable: str
    """The environment variable that moves it."""
    patterns: tuple[str, ...]
    """Where transcripts lie under that folder."""
    bulk: bytes | None = None
    """Marks a row that needs no parsing. Its bare quotes cannot occur inside a JSON string."""


FORMATS = {
    "claude": Format(
        _claude, ".claude", "CLAUDE_CONFIG_DIR", ("projects/*/*.jsonl",), b'"type":"tool_result"'
    ),
    "codex": Format(
        _codex,
        ".codex",
        "CODEX_HOME",
        ("sessions/**/rollout-*.jsonl*", "archived_sessions/**/rollout-*.jsonl*"),
        b'"type":"response_item"',
    ),
    "gemini": Format(
        _gemini,
        ".gemini",
        "",
        ("tmp/*/chats/session-*.json*", "../.cache/.gemini/tmp/*/chats/session-*.json*"),
    ),
    "cursor": Format(
        _cursor,
        ".cursor",
        "",
        ("projects/*/agent-transcripts/*.jsonl", "projects/*/agent-transcripts/*/*.jsonl"),
    ),
    "copilot": Format(_copilot, ".copilot", "COPILOT_HOME", ("session-state/*/events.jsonl",)),
}
