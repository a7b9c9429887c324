"""The home's files that belong to no store: settings, queued work, usage and what `install` made.

An archive carries them, and purged or erased text must not stay in them.
"""

import re
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mnemo.config.load import FILE_NAME
from mnemo.records import Memory, derived_id
from mnemo.storage.deletions import Erased
from mnemo.storage.durable import Documents, write_file, write_files
from mnemo.storage.home import Home
from mnemo.storage.local.folder import Folder

_SINGLE = (FILE_NAME, "usage.jsonl", "off-record/switches.jsonl", "off-record/fingerprints.jsonl")


def is_exported(name: str) -> bool:
    queued = re.fullmatch(r"(queue|off-record)/[a-z]{1,20}/[\w-][\w.-]{0,150}\.json", name, re.ASCII)
    return name in _SINGLE or queued is not None


def to_archive(home: Home) -> dict[str, bytes]:
    queued = sorted([*home.root.glob("queue/*/*.json"), *home.root.glob("off-record/*/*.json")])
    names = filter(is_exported, [*_SINGLE, *(path.relative_to(home.root).as_posix() for path in queued)])
    return {name: _path(home, name).read_bytes() for name in names if _path(home, name).is_file()}


def add_from_archive(home: Home, files: Mapping[str, bytes]) -> bool:
    """Write those that the home lacks, and say whether there were any."""
    new = {
        _path(home, name): it
        for name, it in files.items()
        if is_exported(name) and not _path(home, name).exists()
    }
    home.create()
    write_files(new)
    return bool(new)


def set_aside(home: Home, settings: bytes) -> Path:
    path = home.path / f"{FILE_NAME}.imported"
    write_file(path, settings)
    return path


def _path(home: Home, name: str) -> Path:
    return (home.path if name == FILE_NAME else home.root) / name


_WORDS = ("turns", "title", "branch", "error", "message")
"""The keys of jobs and failures that hold text. The others say where a conversation is, and must stay."""


def is_queued(home: Home, project: str, session: str) -> bool:
    return any(name.endswith(derived_id(project, session)) for name in home.queue.jobs.names())


def unqueue(home: Home, project: str, session: str) -> None:
    """Drop a conversation's jobs, curation and failures. Its bookmark holds no text, and stays."""
    files, key = home.queue, derived_id(project, session)
    for documents in (files.jobs, files.curations, files.curated, files.failures):
        if names := [name for name in documents.names() if name.endswith(key)]:
            with files.exclusive("store"):
                documents.remove(names)


def rewrite_queue(home: Home, change: Callable[[str], str]) -> None:
    """Change the text of the jobs that could not be stored yet, and of recorded failures."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [[*turn[:2], change(turn[2]), turn[3], *map(change, turn[4:])] for turn in value]
        return change(value) if isinstance(value, str) else value

    files = home.queue
    with files.exclusive("store") if files.jobs.names() else nullcontext():
        for documents in (files.jobs, files.failures, home.failure_files):
            for name in documents.names():
                old = documents.get(name)
                if (new := {**old, **{key: changed(old[key]) for key in _WORDS if key in old}}) != old:
                    documents.put(name, new)


def drop_code_indexes(home: Home) -> None:
    """They hold words of the checkouts, and vectors of those words. Both are made again from the files."""
    if (folder := home.cache / "code").exists():
        shutil.rmtree(folder)


def files_holding(home: Home, erased: Erased) -> list[Path]:
    """Outside the cache, whose databases must not be opened as plain files."""
    tops = {*home.root.glob("*"), *home.path.glob("*.toml")} - {home.cache}
    files = (
        path for top in tops for path in (top, *top.rglob("*")) if path.is_file() and path.stat().st_size
    )
    return sorted(
        path for path in files if erased.text(text := path.read_bytes().decode(errors="replace")) != text
    )


def linked_files(memories: Iterable[Memory]) -> list[Path]:
    """Where their links lead. Those files are a person's own, and a purge removes only the link."""
    return [Path(it.path).resolve() for it in memories if it.path and Path(it.path).is_symlink()]


def unread_files_holding(home: Home, scope: str, texts: Collection[str]) -> list[Path]:
    """What lies in a store's folder without being a record, such as an editor's backup."""
    folder = Folder(home.store_folder(scope), scope)
    strays = (folder / file for file, _ in folder.unread_files())
    paths = [*folder.path.rglob("*~"), *(it for stray in strays for it in (stray, *stray.rglob("*")))]
    contents = ((path, path.read_bytes()) for path in sorted(set(paths)) if path.is_file())
    return [path for path, content in contents if any(text.encode() in content for text in texts)]


@dataclass(slots=True)
class Receipts:
    files: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """By settings file: which of its containers were missing or empty. Never its contents."""
    folders: list[str] = field(default_factory=list)
    """Folders that `install` made."""


def load_receipts(home: Home) -> Receipts:
    document = Documents(home.path).get("installed")
    return Receipts(document.get("files", {}), document.get("folders", []))


def save_receipts(home: Home, receipts: Receipts) -> None:
    home.create()
    Documents(home.path).put("installed", asdict(receipts))
