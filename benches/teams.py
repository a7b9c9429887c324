"""A team's public work with Claude Code: its checkout, its transcripts, and the events that a hook would get."""

import json
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)
    return done.stdout.decode(errors="replace")


def check_out(clone: Path, commit: str, checkout: Path) -> None:
    if not checkout.exists():
        git(checkout.parent, "clone", "-q", "--shared", "--no-checkout", str(clone.resolve()), checkout.name)
        git(checkout, "reset", "-q", commit)
        # A copy of a repository may lack its largest files, which git reports as a failure.
        subprocess.run(["git", "-C", checkout, "checkout-index", "-aqf"], capture_output=True, check=False)


def saved_transcripts(clone: Path, commit: str) -> Iterator[str]:
    """Each conversation's longest."""
    listing = (line.split(None, 4) for line in git(clone, "ls-tree", "-r", "-l", commit).splitlines())
    files = {path: (int(size), blob) for _, _, blob, size, path in listing if size.isdigit()}
    longest: dict[str, tuple[int, str]] = {}
    for path, file in files.items():
        header = files.get(path.replace("full.jsonl", "metadata.json"))
        if header and path.endswith("/full.jsonl"):
            session = json.loads(git(clone, "cat-file", "blob", header[1])).get("session_id", "")[-36:]
            longest[session] = max(longest.get(session, file), file)
    return (git(clone, "cat-file", "blob", blob) for _, blob in longest.values())


def conversations(clone: Path, commit: str) -> list[list[Row]]:
    """Oldest first."""
    found = map(_rows, saved_transcripts(clone, commit))
    return sorted(filter(None, found), key=lambda rows: rows[0]["timestamp"])


def _rows(transcript: str) -> list[Row]:
    rows: dict[str, Row] = {}
    for line in transcript.split("\n"):
        try:
            row = json.loads(line)
        except ValueError:
            continue
        if (
            isinstance(row, dict)
            and {"uuid", "timestamp", "cwd"} <= row.keys()
            and not row.get("isSidechain")
        ):
            rows.setdefault(row["uuid"], row)
    return list(rows.values())


def moved(rows: list[Row], folder: str) -> list[Row]:
    """The conversation as though it had been held there."""
    return list(json.loads(json.dumps(rows).replace(json.dumps(rows[0]["cwd"])[1:-1], folder)))


def events(rows: list[Row], prompts: Collection[str], transcript: Path) -> Iterator[tuple[str, Row]]:
    """The latest prompt's id and a hook's payload, from the first of these prompts on, as the transcript grows."""
    prompt, calls = "", {}
    with transcript.open("w") as file:
        for row in rows:
            if row["uuid"][:8] in prompts:
                prompt = row["uuid"][:8]
                yield prompt, {"hook_event_name": "UserPromptSubmit", "prompt": text_of(row)}
            print(json.dumps(row), file=file, flush=True)
            for block in blocks(row) if prompt else ():
                if block.get("type") == "tool_use":
                    call = calls[block["id"]] = {"tool_name": block["name"], "tool_input": block["input"]}
                    yield prompt, {"hook_event_name": "PreToolUse", **call}
                elif call := calls.get(block.get("tool_use_id")):
                    said = text_of({"message": block})
                    if block.get("is_error"):
                        yield prompt, {"hook_event_name": "PostToolUseFailure", **call, "error": said}
                    else:
                        response = row.get("toolUseResult", said)
                        yield prompt, {"hook_event_name": "PostToolUse", **call, "tool_response": response}


def blocks(row: Row) -> list[Row]:
    content = row.get("message", {}).get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(row: Row) -> str:
    return "\n".join(block["text"] for block in blocks(row) if block.get("type") == "text")
