"""What a host's tool call ran, which lines it read or changed, and whether it failed."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from mnemo.capture.conversation import as_object
from mnemo.capture.readers import PATCHED, PATH_FIELDS
from mnemo.folders import expanded
from mnemo.hosts import Host
from mnemo.text.shell import commands_in

Lines = tuple[tuple[int, int], ...]

MAX_FILES = 20
_PROMPT_CHARACTERS = 4000
_MAX_RANGES = 20
_MAX_FILE_BYTES = 2 << 20
_ERROR_CHARACTERS = 4000
_TO_THE_END = 1 << 30
_OUTPUT_FIELDS = ("llmContent", "textResultForLlm", "output", "stdout", "stderr")
_READERS = ("cat", "bat", "nl", "less", "more", "head", "tail", "sed", "awk")

_REDIRECTED = re.compile(r"""(?<=\s)>>? *(?:'([^'\n]+)'|"([^"\n$]+)"|([\w./-]+)(?![^\s;&|<)]))""")
_SED_RANGE = re.compile(r"(?:^|;) *(\d{1,9})(?:,(\+?)(\d{1,9}|\$))? *p")
_COUNT = re.compile(r"(?:^| )(?:-n ?|--lines[= ]|-)(\+?)(\d{1,9})\b")
_EXIT_STATUS = re.compile(
    r"^(?:exit code:? |process exited with code |<.*\bwith exit code )(-?\d+)", re.IGNORECASE | re.MULTILINE
)
_SOUNDS_FAILED = re.compile(
    r"(?:Error|Exception)\b[:\[ ]|\b(?:ERR|FAIL|FATAL|E[A-Z]{4,}:)"
    r"|\b(?:error|fatal|panic)[:\[]|(?<!\b0 )\bfailed\b|not found|No such file|denied|refused"
)


@dataclass(frozen=True, slots=True)
class Touched:
    path: Path
    edited: bool = False
    lines: Lines = ()
    """A negative first line counts from the end."""
    passages: tuple[tuple[str, ...], ...] = ()
    """For each edit, its new text and its old: the first that the file holds says where it is."""

    def located(self) -> Lines:
        """Empty for the whole file, which is also the answer when the lines cannot be told."""
        if not self.passages and all(first > 0 for first, _ in self.lines):
            return self.lines
        if not os.path.isfile(self.path) or os.path.getsize(self.path) > _MAX_FILE_BYTES:
            return ()
        text = self.path.read_text(encoding="utf-8", errors="replace")
        length = text.rstrip("\n").count("\n") + 1
        found = [(first if first > 0 else max(1, length + first + 1), last) for first, last in self.lines]
        for versions in self.passages[:_MAX_RANGES]:
            wanted = (version.replace("\r\n", "\n").strip("\n") for version in versions)
            if not (held := next((it for it in wanted if it.strip() and it in text), None)):
                return ()
            for _, match in zip(range(_MAX_RANGES), re.finditer(re.escape(held), text), strict=False):
                first = text.count("\n", 0, match.start()) + 1
                found.append((first, first + held.count("\n")))
        return tuple(dict.fromkeys(found))


@dataclass(frozen=True, slots=True)
class ToolCall:
    folder: Path
    """Where it ran, after any `cd`."""
    command: str = ""
    files: Sequence[Touched] = ()
    error: str = ""


def read_call(host: Host, fields: Mapping[str, Any], folder: Path, env: Mapping[str, str]) -> ToolCall:
    tool = text_in(fields, "tool_name", "toolName")
    given = fields.get("tool_input", fields.get("toolArgs"))
    arguments = as_object(given)
    script = text_in(arguments, "command", "cmd", "input", "patch") or text_in({"": given}, "")
    files: list[Touched] = []
    if tool in host.shells:
        folder /= text_in(arguments, "workdir", "dir_path", "working_directory", "cwd")
        folder, files = _in_shell(script, folder, env)
    elif tool in (*host.reads, *host.edits) and (name := text_in(arguments, *PATH_FIELDS)):
        files = [Touched(folder / name, tool in host.edits, _lines_read(arguments), _edits(arguments))]
    elif tool in host.edits:
        files = list(_patched(script, folder))
    elif not tool:
        files = _mentioned(text_in(fields, "prompt"), folder)
    command = script if tool in host.shells else ""
    # What a command has printed from a file says nothing of how it ended.
    by_sound = bool(command) and not host.tells_exit_status and all(file.edited for file in files)
    return ToolCall(folder, command, files[:MAX_FILES], _error(fields, bool(command), by_sound))


def _mentioned(prompt: str, folder: Path) -> list[Touched]:
    """Hosts attach a file that a prompt names as `@path`, with no tool call."""
    names = dict.fromkeys(re.findall(r"(?<!\S)@([\w./-]*\w)", prompt[:_PROMPT_CHARACTERS]))
    return [Touched(folder / name) for name in [*names][:MAX_FILES] if os.path.isfile(folder / name)]


def _lines_read(arguments: Mapping[str, Any]) -> Lines:
    view = arguments.get("view_range")
    start, end = view if isinstance(view, list) and len(view) == 2 else (None, None)
    first = _number(start, arguments.get("start_line"), arguments.get("offset"))
    count = _number(arguments.get("limit"))
    last = _number(end, arguments.get("end_line")) or (count and (first or 1) + count - 1)
    return ((first or 1, last or _TO_THE_END),) if first or last else ()


def _number(*values: Any) -> int:
    return next((int(it) for it in values if re.fullmatch(r"[0-9]{1,9}", str(it))), 0)


def _edits(arguments: Mapping[str, Any]) -> tuple[tuple[str, ...], ...]:
    several = arguments.get("edits")
    edits = map(as_object, several) if isinstance(several, list) else [arguments]
    pairs = ((text_in(it, "new_string", "new_str"), text_in(it, "old_string", "old_str")) for it in edits)
    return tuple(filter(any, pairs))


def _patched(patch: str, folder: Path) -> Iterator[Touched]:
    _, *parts = PATCHED.split(patch)
    for name, body in zip(parts[::2], parts[1::2], strict=True):
        hunks = [hunk.splitlines() for hunk in re.split(r"(?m)^@@.*$", body.partition("\n*** End")[0])]
        versions = (
            tuple("\n".join(line[1:] for line in hunk if line[:1] != other) for other in "-+")
            for hunk in hunks
        )
        yield Touched(folder / name, edited=True, passages=tuple(filter(any, versions)))


def _in_shell(script: str, start: Path, env: Mapping[str, str]) -> tuple[Path, list[Touched]]:
    """The folder in which a command line ends, and the files that it prints or writes."""
    folder, last = start, False
    files: list[Touched] = []

    def find(name: str) -> Path | None:
        # After the call, a host may give the folder that `cd` has already led to.
        paths = (base / expanded(name, env) for base in (folder, start) if "\0" not in name)
        return next(filter(os.path.isfile, paths), None)

    for program, *given in commands_in(script):
        program = os.path.basename(program)
        words = list(takewhile(lambda word: not word.startswith(">"), given))
        if program == "cd" and words and "\0" not in words[-1]:
            there = Path(os.path.normpath(folder / expanded(words[-1], env)))
            folder = there if os.path.isdir(there) else folder
        named = list(filter(None, map(find, words[:100]))) if program in (*_READERS, "tee") else []
        lines = _lines_printed(program, words)
        if last and lines and not named:  # As in `nl x | sed -n 5,9p`.
            files[-1] = replace(files[-1], lines=lines)
        edited = program == "tee" or (program == "sed" and any(re.match("-i|--in-place", it) for it in words))
        files += [Touched(path, edited, lines) for path in named]
        last = len(named) == 1 and not lines
    written = (find("".join(name)) for name in _REDIRECTED.findall(script.partition("\n")[0])[:MAX_FILES])
    return folder, [*_patched(script, folder), *(Touched(it, edited=True) for it in written if it), *files]


def _lines_printed(program: str, words: Sequence[str]) -> Lines:
    if program == "sed":
        found = (match for word in words for match in _SED_RANGE.findall(word))
        return tuple(
            (max(1, int(first)), _TO_THE_END if last == "$" else int(last or first) + int(first) * bool(more))
            for first, more, last in found
        )[:_MAX_RANGES]
    if program not in ("head", "tail") or any(word.startswith("-c") for word in words):
        return ()
    given = _COUNT.search(" ".join(words))
    count = max(1, int(given[2])) if given else 10
    return ((1, count),) if program == "head" else ((count if given and given[1] else -count, _TO_THE_END),)


def _error(fields: Mapping[str, Any], is_shell: bool, by_sound: bool) -> str:
    """What a failed call said, or nothing. A person who stops or refuses a call has not made it fail."""
    if fields.get("is_interrupt") or fields.get("failure_type") == "permission_denied":
        return ""
    given = fields.get("tool_response", fields.get("toolResult", fields.get("tool_output")))
    result = as_object(given)
    said = text_in(fields, "error", "error_message") or text_in(as_object(result.get("error")), "message")
    if is_shell and not said:
        output = "\n".join(filter(None, (text_in(result, name) for name in _OUTPUT_FIELDS)))
        output = _ends(output if result else text_in({"": given}, ""))
        stated = _EXIT_STATUS.findall(output)
        status = result.get("exit_code", result.get("exitCode", stated[-1] if stated else None))
        failed = by_sound and _SOUNDS_FAILED.search(output) if status is None else str(status) != "0"
        said = output if failed else ""
    return _ends(said)


def _ends(text: str) -> str:
    """Programs put their error first or last."""
    half = _ERROR_CHARACTERS // 2
    return text if len(text) <= _ERROR_CHARACTERS else f"{text[:half]}\n{text[-half:]}"


def text_in(fields: Mapping[str, Any], *names: str) -> str:
    """The first of the fields that holds text, without the lone surrogates that JSON can carry."""
    text = next((value for name in names if isinstance(value := fields.get(name), str) and value), "")
    return text.encode(errors="replace").decode()
