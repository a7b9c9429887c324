"""What was said in one transcript, apart from what its host wrapped around it."""

import json
import os
import posixpath
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from mnemo.checkout import Checkout, git_folder_of
from mnemo.dates import parse_date
from mnemo.errors import UsageError
from mnemo.records import ASSISTANT, MAX_TEXT_BYTES, USER, Turn, is_edited_path
from mnemo.text import frame

DISTINCTIVE_CHARS = 20
"""A shorter turn, such as "yes", recurs by chance, and is no copy unless its neighbour is one too."""

_PRIVATE = re.compile(r"<(/?)private\b[^<>]{0,200}>", re.IGNORECASE)
_HOST_TAG = re.compile(
    r"<(/?)(system[-_](?:reminder|notification|instruction)|task-notification|teammate-message|[a-z-]{1,30}-hook"
    r"|(?:local-)?command-[a-z]{1,12}|bash-(?:input|stdout|stderr)|ide_[a-z_]{1,20}|hook_prompt"
    r"|(?:hook|session|environment)_context|user_instructions|user_shell_command|turn_aborted"
    r"|subagent_notification|state_snapshot|attached_files|additional_data|user_info|current_datetime"
    r"|tool_result|function_results)(?: [^<>]{0,500})?>"
)


_PASTED = re.compile(r"\n?<(/?)pasted_content(?: [^<>]{0,200})?>\n?")
_ID_FROM_LINE = re.compile(r"\d+-[0-9a-f]{4}")


def spoken(text: str) -> str:
    """The text without `<private>` spans, mnemo's own frames and the host's tagged blocks."""
    text = _with_pastes_fenced(_without_host_blocks(frame.strip(_without_private(text.replace("\0", "")))))
    # Hosts written in JavaScript cut strings in the middle of surrogate pairs.
    return text.encode(errors="replace").decode().strip()


def _with_pastes_fenced(text: str) -> str:
    """What the person pasted is part of the request, but not their own words."""
    if "</pasted_content" not in text:
        return text
    fence = "~~~" if "```" in text else "```"
    return _PASTED.sub(f"\n{fence}\n", text)


def _without_private(text: str) -> str:
    """Spans nest, and one that never closes runs to the end."""
    kept, start, depth = [], 0, 0
    for tag in _PRIVATE.finditer(text):
        if not depth:
            kept.append(text[start : tag.start()])
        depth = max(0, depth + (-1 if tag[1] else 1))
        start = tag.end()
    return "".join(kept) + ("" if depth else text[start:])


def _without_host_blocks(text: str) -> str:
    """A tag that never closes is someone talking about the tag, unless it opens a line."""
    tags = list(_HOST_TAG.finditer(text))
    last_closed = {tag[2]: tag.start() for tag in tags if tag[1]}
    kept, start, inside = [], 0, None
    for tag in tags:
        if inside and tag[1] and tag[2] == inside:
            start, inside = tag.end(), None
        elif not inside and not tag[1]:
            opens_line = tag.start() == 0 or text[tag.start() - 1] == "\n"
            if opens_line or last_closed.get(tag[2], -1) > tag.start():
                kept.append(text[start : tag.start()])
                inside = tag[2]
    return "".join(kept) + ("" if inside else text[start:])


Row = Mapping[str, Any]
MAX_PROBLEMS = 100
_MAX_LABEL = 200
_MAX_PATH = 4096


@dataclass(frozen=True, slots=True)
class Reading:
    """What may be stored from one reading of a transcript, redacted."""

    turns: Sequence[Turn]
    branch: str | None = None
    title: str | None = None
    renamed: bool = False
    """The person gave the title."""
    forked: bool = False
    """The transcript says that it opens with another conversation's turns."""
    again: bool = False
    """It went over the transcript from its start, which may have been stored before under other ids."""


@dataclass(slots=True)
class ParsedTranscript:
    time: datetime
    """Stands in where a row has no time of its own."""
    dated: bool = False
    """Whether any turn had a time of its own."""
    from_start: bool = True
    """Whether this reading began at the first turn, which may have been read before."""
    line: int = 1
    session: str | None = None
    folder: str | None = None
    branch: str | None = None
    provider: str | None = None
    """Codex's name for the service with which it was held."""
    delegated: bool = False
    """A subagent's transcript: its "user" is another agent."""
    title: str | None = None
    renamed: bool = False
    forked: bool = False
    withheld: bool = False
    """Something was private or off the record, and a title that the host wrote may give it away."""
    recognised: bool = False
    """Whether any row had this host's shape."""
    turns: dict[str, Turn] = field(default_factory=dict)
    interjections: set[str] = field(default_factory=set)
    order: dict[str, None] = field(default_factory=dict)
    """The id of every message, spoken or not, for a log that can rewind to one."""
    problems: list[tuple[int, str]] = field(default_factory=list)
    checkout: Checkout | None = None
    """Without it, edits are not noted."""
    working_folder: str = ""
    """The folder that the agent was last in."""
    earlier: Turn | None = None
    """The last turn of the previous reading, without its text, with the files edited since."""
    calls: dict[str, tuple[str, set[str]]] = field(default_factory=dict)
    """For each editing call, the turn before it and the files that it added to that turn."""
    carried: dict[str, Any] = field(default_factory=dict)
    """What a reader keeps from one row for a later one."""

    def held(self, session: object, folder: object = None, branch: object = None) -> None:
        """Note which conversation this is, and where. The first session and folder stand."""
        self.recognised = True
        self.session = self.session or label(session)
        self.folder = self.folder or label(folder, _MAX_PATH)
        self.working_folder = label(folder, _MAX_PATH) or self.working_folder
        self.branch = label(branch) or self.branch

    def say(self, speaker: str, text: str, time: object = None, id: object = None) -> None:
        """Add a turn, or replace the one with this id. Without an id, its line and text give it one."""
        self.recognised = True
        self.withheld |= bool(_PRIVATE.search(text))
        if self.delegated or not (text := spoken(text)):
            return
        encoded = text.encode()
        if len(encoded) > MAX_TEXT_BYTES:
            self.problem(f"the message is over {MAX_TEXT_BYTES >> 20} MiB")
            return
        # Sixteen bits tell a rewritten line from the old one, and give nothing of the text away.
        name = label(id) or f"{self.line}-{zlib.crc32(encoded) & 0xFFFF:04x}"
        files = self.turns[name].files if name in self.turns else ()
        self.turns[name] = Turn(name, speaker, text, self._moment(time), files)

    def answered(self, answers: Iterable[tuple[Row, Sequence[object]]], time: object, id: object) -> None:
        """Add the questions that the agent put through a tool, and the person's answers, as two turns.

        An option is the agent's wording, so one that was picked stands in quotation marks.
        """
        questions, replies = [], []
        for question, given in answers:
            options = question.get("options") or question.get("choices")
            labels = (
                [string(mapping(it).get("label", it)) for it in options] if isinstance(options, list) else []
            )
            texts = list(dict.fromkeys(filter(None, map(string, given))))
            if texts and not (question.get("isSecret") or question.get("is_secret")):
                questions.append(string(question.get("question")))
                replies += [
                    f'Chose "{it}".' if it in labels or {*it.split(", ")} <= {*labels} else it for it in texts
                ]
        self.say(ASSISTANT, "\n\n".join(questions), time, label(id) and f"{id}-asked")
        self.interject("\n\n".join(replies), time, id)

    def interject(self, text: str, time: object, id: object) -> None:
        """Add what the person said to a tool call. The agent's answer to their last prompt goes on after it."""
        before = self.last
        self.say(USER, text, time, id)
        if self.last and self.last is not before:
            self.interjections.add(self.last.id)

    def titled(self, title: object, *, by_person: bool = False) -> None:
        if (text := " ".join(spoken(string(title)).split())) and (by_person or not self.renamed):
            self.title, self.renamed = text, by_person

    def reading(self, turns: Iterable[Turn], redact: Callable[[str], str], *, again: bool) -> Reading:
        """With the `turns` that may be stored."""
        clean = [replace(it, text=redact(it.text), files=tuple(map(redact, it.files))) for it in turns]
        title = (
            redact(self.title)[:_MAX_LABEL] if self.title and (self.renamed or not self.withheld) else None
        )
        return Reading(clean, self.branch, title, self.renamed, self.forked, again)

    @property
    def last(self) -> Turn | None:
        return next(reversed(self.turns.values()), self.earlier)

    def edited(self, paths: Iterable[object], call: object = None) -> None:
        """Note the files that a tool call changes, on the turn before it. Those outside the checkout are left."""
        if not (self.checkout and (turn := self.last)) or self.delegated:
            return
        folders = (self.working_folder, self.folder or self.working_folder)
        files = [it for path in paths if (it := _from_root(self.checkout, string(path), *folders))]
        self._put(turn.with_files(files))
        if added := set(files).difference(turn.files):
            self.calls[string(call)] = (turn.id, added)

    def failed(self, call: object) -> None:
        """A tool call was refused or went wrong, and so changed nothing."""
        id, added = self.calls.pop(string(call), ("", set()))
        if added and string(call) and (turn := self.turns.get(id, self.earlier)):
            self._put(replace(turn, files=tuple(it for it in turn.files if it not in added)))

    def edits_since(self) -> list[Turn]:
        """What this reading adds to a turn of the previous one."""
        return [self.earlier] if self.earlier and self.earlier.files else []

    def _put(self, turn: Turn) -> None:
        if turn.id in self.turns:
            self.turns[turn.id] = turn
        else:
            self.earlier = turn

    def problem(self, reason: str) -> None:
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append((self.line, reason))
        elif len(self.problems) == MAX_PROBLEMS:
            self.problems.append((self.line, "more lines were skipped, and are not listed"))

    def _moment(self, time: object) -> datetime:
        if isinstance(time, str):
            with suppress(UsageError):
                self.time, self.dated = parse_date(time), True
        return self.time


def has_own_id(turn: Turn) -> bool:
    """Whether its host gave it the id."""
    return not _ID_FROM_LINE.fullmatch(turn.id)


def _from_root(checkout: Checkout, path: str, folder: str, first_folder: str) -> str | None:
    """An edited file's path from the root, also if it was in another worktree, or in one that is gone."""
    path, folder, first_folder = (it.replace("\\", "/") for it in (path, folder, first_folder))
    if not label(path, _MAX_PATH):
        return None
    file = PurePosixPath(posixpath.normpath(path if path[1:3] == ":/" else posixpath.join(folder, path)))
    if os.path.isdir(folder):
        found = _in_worktree(checkout, file)
    else:
        # The root was that folder or one above it: the one from which the path leads somewhere here.
        paths = [
            str(file.relative_to(it)) for it in reversed(file.parents) if f"{folder}/".startswith(f"{it}/")
        ]
        roots = (folder,) if os.path.isdir(first_folder) else (first_folder, folder)
        found = next(
            chain(
                filter(checkout.exists, paths),
                (it for it in paths if "/" in it and checkout.exists(posixpath.dirname(it))),
                (str(file.relative_to(it)) for it in roots if file.is_relative_to(it)),
            ),
            None,
        )
    return found if found and is_edited_path(found) else None


def _in_worktree(checkout: Checkout, file: PurePosixPath) -> str | None:
    real = Path(os.path.realpath(file.parent), file.name)
    for root in real.parents:
        git_folder = git_folder_of(str(root)) if checkout.is_git and root != checkout.root else None
        if root == checkout.root or (
            git_folder and Checkout(root, git_folder).common_folder == checkout.common_folder
        ):
            return real.relative_to(root).as_posix()
    return None


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def label(value: object, limit: int = _MAX_LABEL) -> str | None:
    """An id, a branch or a path, if it is fit to be stored as one."""
    text = string(value)
    return text if 0 < len(text) <= limit and text.isprintable() else None


def mapping(value: object) -> Row:
    return value if isinstance(value, dict) else {}


def as_object(value: object) -> Row:
    """An object, which may come as JSON text; empty for anything else."""
    return mapping(json_value(value) if isinstance(value, str | bytes) else value)


def json_value(text: str | bytes) -> object:
    """None for what is not JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def mappings(value: object) -> list[Row]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(content: object) -> str:
    """A message's text, given as a string or as parts. Thoughts, tool calls and images are left out."""
    if isinstance(content, str):
        return content
    parts = content if isinstance(content, list) else [content]
    return "\n".join(text for part in parts if (text := _text_of_part(part)))


def _text_of_part(part: object) -> str:
    fields = mapping(part)
    if fields.get("type", "text") in ("text", "Text") and not fields.get("thought"):
        return string(fields.get("text")) or string(part)
    return ""
