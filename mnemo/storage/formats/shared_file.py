"""A checkout's `.mnemo/`: one Markdown file for each shared memory. Whoever can commit can write one."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mnemo import dates
from mnemo.errors import InvalidInput
from mnemo.records import SHARED_FOLDER, Memory, Ref, derived_id, is_edited_path, is_utf8, slug
from mnemo.storage.formats import frontmatter, memory_file

MAX_FILES = 500
MAX_FILE_BYTES = 16 << 10
MAX_TOTAL_BYTES = 1 << 20
MAX_LISTED = 16
"""Of a file's tags, triggers, refs, globs or commands."""
_MAX_FOLDERS = 50
_MAX_LABEL = 200
_KEYS = (
    *("id", "name", "description", "type", "tags", "triggers", "created_at"),
    *("pinned", "for_paths", "for_commands", "refs", "supersedes"),
)
"""All that a file can say. Strength, use, level and the rest are each person's own."""
_LISTS = ("tags", "triggers", "for_paths", "for_commands", "refs")


@dataclass(slots=True)
class Listing:
    """Paths are from the checkout's root."""

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    """What is not read, and why."""
    size: int = 0


def listing(root: Path) -> Listing:
    """What `.mnemo/` holds, within the limits. No link is followed."""
    found = Listing(folders=[SHARED_FOLDER])
    if os.path.islink(root / SHARED_FOLDER):
        found.refused[SHARED_FOLDER] = "It is a link."
        return found
    for path, entry in _markdown(root, found):
        size = entry.stat(follow_symlinks=False).st_size
        if not entry.is_file(follow_symlinks=False):
            found.refused[path] = "It is a link, or no plain file."
        elif size > MAX_FILE_BYTES:
            found.refused[path] = f"It is over the limit of {MAX_FILE_BYTES >> 10} KiB."
        else:
            found.files.append(path)
            found.size += size
        if len(found.files) + len(found.refused) > MAX_FILES or found.size > MAX_TOTAL_BYTES:
            found.files = [it for it in found.files if it != path]
            found.refused[path] = (
                f"It and all after it are past the limit of {MAX_FILES} files, or 1 MiB in all."
            )
            break
    return found


def _markdown(root: Path, found: Listing) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for folder in found.folders:
        try:
            with os.scandir(root / folder) as scanned:
                entries = sorted(scanned, key=lambda it: it.name)
        except (FileNotFoundError, NotADirectoryError):
            continue
        for entry in entries:
            path, name = f"{folder}/{entry.name}", entry.name.lower()
            if name[0] == "." or name == "readme.md" or not (is_utf8(name) and name.isprintable()):
                continue
            if entry.is_dir(follow_symlinks=False) and len(found.folders) < _MAX_FOLDERS:
                found.folders.append(path)
            elif name.endswith(".md"):
                yield path, entry


def read(root: Path, path: str, scope: str) -> Memory:
    """The memory in one of a listing's files, not yet redacted."""
    try:
        with open(os.open(root / path, os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0)), "rb") as file:
            status = os.fstat(file.fileno())
            content = file.read(MAX_FILE_BYTES) if stat.S_ISREG(status.st_mode) else b""
    except OSError as error:
        raise InvalidInput(f"It cannot be read: {error.strerror}.", "Check its permissions.") from None
    return parse(content, path, scope, datetime.fromtimestamp(status.st_mtime, UTC))


def parse(content: bytes, path: str, scope: str, modified: datetime) -> Memory:
    header, body = frontmatter.split(frontmatter.without_conflicts(content))
    written = frontmatter.load(frontmatter.mended(header))
    values = memory_file.read_keys({key.lower(): it for key, it in written.items() if key.lower() in _KEYS})
    if not body.strip() or "\0" in body:
        raise InvalidInput("It has no text.", "Write the memory below the frontmatter, or delete the file.")
    if not re.fullmatch("[0-9a-f]{16}", values.get("id", "")):
        values["id"] = id_by_place(path)
    values["name"] = (values.get("name") or path.rpartition("/")[2][: -len(".md")])[:_MAX_LABEL]
    values["created_at"] = min(values.get("created_at", modified), dates.now())
    values["refs"] = tuple(filter(_may_travel, values.get("refs", ())))
    if reason := _beyond_limits(values):
        raise InvalidInput(reason, "Shorten the list, or split the memory.")
    text = body.strip("\n").rstrip()
    values.setdefault("type", "project")
    return Memory(**values, text=text, scope=scope, extra={"imported_from": path})


def id_by_place(path: str) -> str:
    return derived_id("shared", path)


def path_for(memory: Memory) -> str:
    """With its id, so that two people who add memories never make the same file."""
    return f"{SHARED_FOLDER}/{slug(memory.name)}-{slug(memory.id)[:8]}.md"


def render(memory: Memory) -> bytes:
    return frontmatter.join(_keys(memory), memory.text.strip("\n").rstrip())


def edited(content: bytes, before: Memory, after: Memory) -> bytes:
    """A file with only the keys or the text that changed replaced, so that its comments and layout stay."""
    header, body = frontmatter.split(frontmatter.without_conflicts(content))
    old, new = _keys(before), _keys(after)
    changes = {key: value for key, value in new.items() if old.get(key) != value}
    if changes or old.keys() != new.keys():
        header = frontmatter.edit(frontmatter.mended(header), changes, old.keys() - new.keys())
    elif before.text == after.text:
        return content
    body = body if before.text == after.text else f"\n{after.text.rstrip()}\n"
    return frontmatter.rejoined(content, header, body)


def _keys(memory: Memory) -> dict[str, Any]:
    """What mnemo supersedes loses its file, so only a person writes `supersedes`."""
    memory = replace(memory, refs=tuple(filter(_may_travel, memory.refs)), supersedes=())
    return {key: memory_file.plain(value) for key in _KEYS if (value := getattr(memory, key))}


def _may_travel(ref: Ref) -> bool:
    """A ref to code in the checkout, or one to a memory that a person drew. The others tell of one home."""
    if ref.kind == "code":
        return is_edited_path(ref.target.rstrip("/")) and ref.relation in (None, "named")
    return ref.kind == "memory" and ref.relation in (None, "siblings")


def _beyond_limits(values: dict[str, Any]) -> str | None:
    for key in _LISTS:
        if len(values.get(key, ())) > MAX_LISTED:
            return f"Its `{key}` has more than {MAX_LISTED} entries."
    # Matching costs the product of a glob's stars, and of its alternatives.
    for glob in values.get("for_paths", ()):
        if len(glob) > _MAX_LABEL or len(re.findall(r"\*+", glob)) > 4 or glob.count(",") > 7:
            return "Its `for_paths` has a glob with more than 4 wildcards, 8 alternatives or 200 characters."
    return None
