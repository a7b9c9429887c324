"""What the rows of each host's transcripts mean. A new host needs one function here, and an entry in `READERS`.

The rows are each host's own business, so whatever is unknown is passed over.
"""

import json
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from mnemo.capture.conversation import (
    ParsedTranscript,
    Row,
    as_object,
    label,
    mapping,
    mappings,
    spoken,
    string,
    text_of,
)
from mnemo.hosts import HOSTS
from mnemo.records import ASSISTANT, USER, derived_id

PATH_FIELDS = ("file_path", "notebook_path", "absolute_path", "target_file", "filePath", "path")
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
    "isCompactSummary",
    "isVisibleInTranscriptOnly",
    "isApiErrorMessage",
    "toolUseResult",
)
_CLAUDE_NOTICES = (
    "[Request interrupted",
    "[This turn ended",
    "This session is being continued from",
    "Operation stopped by hook",
    "<task-notification>",
)
_CLAUDE_REFUSAL = re.compile(
    r"(?:The user doesn't want to proceed|Permission for this tool use was denied)[^\n]{0,300}[Tt]he user said:\n"
)
_CLAUDE_CLARIFY = "The user wants to clarify these questions."
_CLAUDE_AFTER_REFUSAL = "\n\nNote: The user's next message"
_CLAUDE_PLAN = "Implement the following plan:"
_CLAUDE_AFTER_PLAN = "If you need specific details from before exiting plan mode"
_CLAUDE_FEEDBACK = "\nUser feedback on this plan: "


def _claude(row: Row, into: ParsedTranscript) -> None:
    kind = row.get("type")
    if kind == "ai-title" or (kind == "summary" and string(row.get("leafUuid")) in into.turns):
        into.titled(row.get("aiTitle") or row.get("summary"))
    elif kind == "custom-title":
        into.titled(row.get("customTitle"), by_person=True)
    elif kind == "queue-operation":
        _claude_queue(row, into)
    elif kind == "progress":  # A subagent's edits are made on the agent's behalf.
        _claude_calls(mapping(mapping(row.get("data")).get("message")), into)
    elif kind in (USER, ASSISTANT, "attachment"):
        if "message" in row or "attachment" in row:
            into.held(row.get("sessionId"), row.get("cwd"), row.get("gitBranch"))
            # A forked conversation opens with its parent's rows, so the last id is the file's own.
            session = label(row.get("sessionId")) or into.session
            into.forked |= "forkedFrom" in row or session != into.session
            into.session = session
        if not row.get("isSidechain"):
            _claude_message(row, into)
        _claude_calls(row, into)


def _claude_calls(row: Row, into: ParsedTranscript) -> None:
    for part in mappings(mapping(row.get("message")).get("content")):
        if part.get("type") == "tool_use":
            _called("claude", into, part.get("name"), part.get("input"), part.get("id"))
        elif part.get("is_error"):
            into.failed(part.get("tool_use_id"))


def _claude_message(row: Row, into: ParsedTranscript) -> None:
    message, time, id = mapping(row.get("message")), row.get("timestamp"), row.get("uuid")
    content = message.get("content")
    if results := [part for part in mappings(content) if part.get("type") == "tool_result"]:
        _claude_reply_to_tool(row, results, into)
    elif any(row.get(flag) for flag in _CLAUDE_NOT_SAID) or message.get("model") == "<synthetic>":
        return
    elif row.get("type") == "attachment":
        # What the person types while the agent is working is recorded as an attachment.
        queued = mapping(row.get("attachment"))
        typed = queued.get("type") == "queued_command" and queued.get("commandMode", "prompt") == "prompt"
        if typed and _from_a_person(queued):
            _claude_prompt(text_of(queued.get("prompt")), time, queued.get("source_uuid") or id, into)
    elif row.get("type") == ASSISTANT:
        into.say(ASSISTANT, text_of(content), time, id)
    elif plan := _claude_plan(row, text := text_of(content)):
        into.say(ASSISTANT, plan, time, id)
        into.titled(into.title or spoken(plan).partition("\n")[0].lstrip("# "))
        into.say(USER, text.rpartition(plan)[2].partition(_CLAUDE_FEEDBACK)[2], time, id and f"{id}-feedback")
    elif _from_a_person(row):
        _claude_prompt(text, time, id, into)


def _claude_plan(row: Row, text: str) -> str:
    """An approved plan opens a new conversation in the person's name. Older releases do not mark the row."""
    plan, after, _ = text.removeprefix(_CLAUDE_PLAN).partition(_CLAUDE_AFTER_PLAN)
    return (
        string(row.get("planContent")) or (plan if after and text.startswith(_CLAUDE_PLAN) else "")
    ).strip()


def _claude_prompt(text: str, time: object, id: object, into: ParsedTranscript) -> None:
    if text.lstrip().startswith(("<command-name>", "<command-message>")):
        name = text.partition("<command-name>")[2].partition("</command-name>")[0]
        arguments = text.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
        text = f"{name} {arguments}" if arguments else ""
    if not text.lstrip().startswith(_CLAUDE_NOTICES):
        # Only while it is the last turn: later, the same words are a new request.
        if (last := into.last) and last.id == into.carried.pop(f"typed {text}", None) and not last.files:
            del into.turns[last.id]
        into.say(USER, text, time, id)


def _claude_queue(row: Row, into: ParsedTranscript) -> None:
    """Older releases record what is typed while the agent works only as entering their queue and leaving it.

    Where a row with the same words follows, that one stands.
    """
    waiting, operation = into.carried.setdefault("queue", deque()), row.get("operation")
    if operation == "enqueue":
        waiting.append(row)
    elif operation == "popAll":
        waiting.clear()
    elif waiting:
        entered = waiting.popleft()
        text, time = text_of(entered.get("content")), entered.get("timestamp")
        lately = (turn.text for turn in islice(reversed(into.turns.values()), 3))
        # The queue also carries commands, and notices in tags or JSON.
        if operation == "remove" and "content" not in row and text[:1] not in "</{!" and text not in lately:
            into.say(USER, text, time, id := f"typed-{derived_id(string(time))[:12]}")
            into.carried[f"typed {text}"] = id


def _claude_reply_to_tool(row: Row, results: list[Row], into: ParsedTranscript) -> None:
    """A tool's result is the person's where they refused the call with a reason, or answered its questions."""
    time, id, asked = row.get("timestamp"), row.get("uuid"), mapping(row.get("toolUseResult"))
    if answers := mapping(asked.get("answers")):
        questions = {string(it.get("question")): it for it in mappings(asked.get("questions"))}
        notes = mapping(asked.get("annotations"))
        given = (
            (questions.get(it, {"question": it}), [answer, mapping(notes.get(it)).get("notes")])
            for it, answer in answers.items()
        )
        into.answered(given, time, id)
    errors = (text_of(result.get("content")) for result in results if result.get("is_error"))
    reasons = (text[lead.end() :] for text in errors if (lead := _CLAUDE_REFUSAL.match(text)))
    typed = (it.partition(_CLAUDE_AFTER_REFUSAL)[0] for it in reasons if not it.startswith(_CLAUDE_CLARIFY))
    into.interject("\n\n".join(dict.fromkeys(typed)), time, id)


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
        # A fork with a `history_base` points into its parent's file, and copies nothing.
        copies = payload.get("forked_from_id") and not payload.get("history_base")
        into.forked |= bool(copies) or label(payload.get("id")) != into.session
        into.provider = into.provider or label(payload.get("model_provider"))
        into.delegated |= "subagent" in mapping(payload.get("source"))
    elif row.get("type") == "event_msg":
        item = mapping(payload.get("item")) if payload.get("type") == "item_completed" else payload
        if speaker := _CODEX_SPEAKERS.get(string(item.get("type"))):
            text = text_of(item.get("message") or item.get("content"))
            # The editor extensions put open files and selections before the request.
            text = text.rpartition(_CODEX_REQUEST)[2] if speaker == USER else text
            last = next(reversed(into.turns.values()), None)
            if not (last and last.speaker == speaker and last.text == spoken(text)):
                into.say(speaker, text, row.get("timestamp"))
        elif item.get("type") == "thread_name_updated":
            into.titled(item.get("thread_name"))
        elif item.get("success") is False or item.get("status") in ("failed", "declined"):
            into.failed(item.get("call_id") or item.get("id"))
        elif item.get("type") in ("FileChange", "patch_apply_end"):
            changes = mapping(item.get("changes"))
            into.edited([*changes, *(mapping(change).get("move_path") for change in changes.values())])
    elif payload.get("type") == "custom_tool_call":
        _called("codex", into, payload.get("name"), payload.get("input"), payload.get("call_id"))
    elif string(payload.get("output")).startswith(("apply_patch verification failed", "patch rejected")):
        into.failed(payload.get("call_id"))
    elif payload.get("name") == "request_user_input":
        into.carried[string(payload.get("call_id"))] = as_object(payload.get("arguments")).get("questions")
    elif questions := mappings(into.carried.pop(string(payload.get("call_id")), None)):
        answers = mapping(as_object(payload.get("output")).get("answers"))
        given = ((it, _codex_answers(answers.get(string(it.get("id"))))) for it in questions)
        into.answered(given, row.get("timestamp"), payload.get("call_id"))


def _codex_answers(answer: object) -> list[str]:
    given = mapping(answer).get("answers")
    return [string(it).removeprefix("user_note: ") for it in given] if isinstance(given, list) else []


_GEMINI_SPEAKERS = {"user": USER, "gemini": ASSISTANT}
_GEMINI_ATTACHED = "--- Content from referenced files ---"
_GEMINI_NOTICES = re.compile(
    r"System: Please continue\.$|I ran the following shell command:\n```|User has manually exited Plan Mode"
    r"|Here is (?:a summary of changes in )?the user's editor context|- \*\*Workspace Directories:"
)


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
        into.titled(header.get("summary"))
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
        if speaker == ASSISTANT or not _GEMINI_NOTICES.match(text.strip()):
            into.say(speaker, text, message.get("timestamp"), message.get("id"))
    for call in mappings(message.get("toolCalls")):
        if call.get("status", "success") == "success":
            _called("gemini", into, call.get("name"), call.get("args"))
        for part in mappings(call.get("result")) if call.get("name") == "ask_user" else ():
            output = mapping(mapping(part.get("functionResponse")).get("response")).get("output")
            answers = mapping(as_object(output).get("answers"))
            questions = enumerate(mappings(mapping(call.get("args")).get("questions")))
            given = ((question, [answers.get(str(n))]) for n, question in questions)
            into.answered(given, call.get("timestamp"), call.get("id"))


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


_COPILOT_REFUSAL = "The user rejected this tool call. User feedback: "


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
        if data.get("toolName") == "ask_user":
            into.carried[string(data.get("toolCallId"))] = mapping(data.get("arguments"))
    elif row.get("type") == "tool.execution_complete" and data.get("success") is False:
        into.failed(data.get("toolCallId"))
        if (error := string(mapping(data.get("error")).get("message"))).startswith(_COPILOT_REFUSAL):
            into.interject(error.removeprefix(_COPILOT_REFUSAL), row.get("timestamp"), row.get("id"))
    elif row.get("type") == "tool.execution_complete":
        question = into.carried.pop(string(data.get("toolCallId")), None)
        lead, _, answer = string(mapping(data.get("result")).get("content")).partition(": ")
        if question and lead in ("User responded", "User selected"):
            into.answered([(question, [answer])], row.get("timestamp"), row.get("id"))
    elif row.get("type") == "session.title_changed":
        into.titled(data.get("title"))


def _qwen(row: Row, into: ParsedTranscript) -> None:
    kind, parts = row.get("type"), mappings(mapping(row.get("message")).get("parts"))
    if "sessionId" in row and "uuid" in row:
        into.held(row.get("sessionId"), row.get("cwd"), row.get("gitBranch"))
        into.forked |= "forkedFrom" in row
    extra = mapping(row.get("systemPayload"))
    if row.get("subtype") == "custom_title":
        into.titled(extra.get("customTitle"), by_person=extra.get("titleSource") != "auto")
    elif row.get("isSidechain"):
        return
    elif kind == USER and row.get("provenance", "real_user") == "real_user":
        text = string(extra.get("displayText")) or text_of(parts).partition(_GEMINI_ATTACHED)[0]
        into.say(USER, text.partition("<qwen:")[0], row.get("timestamp"), row.get("uuid"))
    elif kind == ASSISTANT:
        into.say(ASSISTANT, text_of(parts), row.get("timestamp"), row.get("uuid"))
        for call in (mapping(part.get("functionCall")) for part in parts):
            _called("qwen", into, call.get("name"), call.get("args"), call.get("id"))
    elif (result := mapping(row.get("toolCallResult"))).get("status", "success") != "success":
        into.failed(result.get("callId"))


_OPENCODE_REFUSAL = "with the following feedback: "


def _opencode(row: Row, into: ParsedTranscript) -> None:
    """Takes what `opencode export` prints, whole or in pieces."""
    if "directory" in (session := mapping(row.get("info"))):
        into.held(session.get("id"), session.get("directory"))
        into.delegated |= bool(session.get("parentID"))
        into.forked |= "(fork #" in (title := string(session.get("title")))
        into.titled("" if title.startswith("New session - ") else title)
    for message in mappings(row.get("messages")):
        info, parts = mapping(message.get("info")), mappings(message.get("parts"))
        created = mapping(info.get("time")).get("created")
        # A fork gives its messages new ids, and keeps their times.
        id, time = f"{info.get('role')}-{created}", _from_milliseconds(created)
        if info.get("role") == USER:
            text = text_of([it for it in parts if not (it.get("synthetic") or it.get("ignored"))])
            # `opencode run` puts an argument with a space into quotes.
            is_quoted = (
                " " in text and text[0] == text[-1] == '"' and '"' not in text[1:-1].replace('\\"', "")
            )
            into.say(USER, text[1:-1].replace('\\"', '"') if is_quoted else text, time, id)
        elif info.get("role") == ASSISTANT and not info.get("summary"):
            for place, part in enumerate(parts):
                into.say(ASSISTANT, text_of(part), time, f"{id}-{place}")
                _opencode_call(part, into, time, f"{id}-{place}")


def _opencode_call(part: Row, into: ParsedTranscript, time: object, id: str) -> None:
    state = mapping(part.get("state"))
    if state.get("status") == "completed":
        _called("opencode", into, part.get("tool"), state.get("input"))
        answers = mapping(state.get("metadata")).get("answers")
        if part.get("tool") == "question" and isinstance(answers, list):
            questions = mappings(mapping(state.get("input")).get("questions"))
            lists = (it if isinstance(it, list) else [it] for it in answers)
            into.answered(zip(questions, lists, strict=False), time, id)
    elif (error := string(state.get("error"))).startswith("The user rejected"):
        into.interject(error.partition(_OPENCODE_REFUSAL)[2], time, id)


_CLINE_TYPED = re.compile(r"<user_input[^<>]*>(.*)</user_input>", re.DOTALL)


def _cline(row: Row, into: ParsedTranscript) -> None:
    """The one row is the whole conversation."""
    if "messages" in row:
        into.held(row.get("sessionId"))
        into.delegated |= row.get("agent", "lead") != "lead"
    for message in mappings(row.get("messages")):
        parts, text = mappings(message.get("content")), text_of(message.get("content"))
        time, id = _from_milliseconds(message.get("ts")), message.get("id")
        if message.get("role") == ASSISTANT:
            ends = (mapping(it.get("input")) for it in parts if it.get("name") == "submit_and_exit")
            into.say(ASSISTANT, "\n\n".join([text, *(string(it.get("summary")) for it in ends)]), time, id)
        elif typed := _CLINE_TYPED.match(text):
            into.say(USER, typed[1], time, id)
        for part in parts:
            if part.get("type") == "tool_use":
                _called("cline", into, part.get("name"), part.get("input"), part.get("id"))
            elif part.get("is_error") or as_object(part.get("content")).get("error"):
                into.failed(part.get("tool_use_id"))


def _cline_folder(file: Path) -> str | None:
    with suppress(FileNotFoundError, ValueError):
        about = file.with_name(file.name.replace(".messages", ""))
        return string(mapping(json.loads(about.read_bytes())).get("cwd")) or None
    return None


def _from_milliseconds(time: object) -> str | None:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(time / 1000, UTC).isoformat() if isinstance(time, int) else None
    return None


READERS = {
    "claude": Reader(_claude, b'"type":"tool_result"', (b'"is_error":true', b'"answers":')),
    "codex": Reader(
        _codex,
        b'"type":"response_item"',
        (b"apply_patch", b"patch rejected", b"request_user_input", b"answers"),
    ),
    "gemini": Reader(_gemini, names=("*.jsonl", "*.jsonl.zst", "session*.json"), folder=_gemini_folder),
    "cursor": Reader(_cursor),
    "copilot": Reader(_copilot),
    "opencode": Reader(_opencode, names=("*.db", "*.json")),
    "qwen": Reader(_qwen),
    "cline": Reader(_cline, names=("*.messages.json",), folder=_cline_folder),
}
