"""What a home holds beside its stores, where purged or erased text must not stay either."""

import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mnemo.records import Memory, derived_id
from mnemo.storage.erased import Erased
from mnemo.storage.home import Home
from mnemo.storage.local.folder import Folder
from mnemo.storage.queue import Documents, QueueFiles

_WORDS = ("turns", "title", "branch", "error", "message")
"""The keys of jobs and failures that hold text. The others say where a conversation is, and must stay."""


def is_queued(home: Home, project: str, session: str) -> bool:
    return any(name.endswith(derived_id(project, session)) for name in QueueFiles(home.root).jobs.names())


def unqueue(home: Home, project: str, session: str) -> None:
    """Drop a conversation's jobs, curation and failures. Its bookmark holds no text, and stays."""
    files, key = QueueFiles(home.root), derived_id(project, session)
    for shelf in (files.jobs, files.curations, files.curated, files.failures):
        if names := [name for name in shelf.names() if name.endswith(key)]:
            with files.exclusive("store"):
                shelf.remove(names)


def rewrite_queue(home: Home, change: Callable[[str], str]) -> None:
    """Change the text of the jobs that could not be stored yet, and of recorded failures."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [[*turn[:2], change(turn[2]), *turn[3:]] for turn in value]
        return change(value) if isinstance(value, str) else value

    files = QueueFiles(home.root)
    with files.exclusive("store") if files.jobs.names() else nullcontext():
        for shelf in (files.jobs, files.failures, Documents(home.root / "failures")):
            for name in shelf.names():
                old = shelf.get(name)
                if (new := {**old, **{key: changed(old[key]) for key in _WORDS if key in old}}) != old:
                    shelf.put(name, new)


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
    strays = (folder / file for file, _ in folder.strays())
    paths = [*folder.path.rglob("*~"), *(it for stray in strays for it in (stray, *stray.rglob("*")))]
    contents = ((path, path.read_bytes()) for path in sorted(set(paths)) if path.is_file())
    return [path for path, content in contents if any(text.encode() in content for text in texts)]
