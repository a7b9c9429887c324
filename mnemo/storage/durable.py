"""The only ways in which mnemo changes a file that it cannot rebuild. Everything is owner-only."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

import orjson

from mnemo.errors import StorageError

TEMPORARY_SUFFIX = ".mnemo-tmp"
Document = Mapping[str, Any]
Entry = TypeVar("Entry")

_PARALLEL_FROM = 16
_CREATE = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync_folders([folder.parent])


def write_files(
    contents: Mapping[Path, bytes],
    *,
    mode: int = 0o600,
    sync: bool = True,
    once_staged: Callable[[], None] = lambda: None,
) -> None:
    """Replace each file whole. None is replaced until all are on disk, so a full disk changes nothing.

    A symbolic link stays one: the file that it leads to is replaced, and keeps its mode.
    """
    targets = {path: path.resolve() for path in contents if os.path.islink(path)}
    modes = {target: target.stat().st_mode & 0o777 for target in targets.values() if target.exists()}
    contents = {targets.get(path, path): content for path, content in contents.items()}
    folders = {path.parent for path in contents}
    for folder in folders:
        make_folder(folder)
    staged = {path: path.with_name(f".{os.urandom(6).hex()}{TEMPORARY_SUFFIX}") for path in contents}

    def stage(path: Path) -> None:
        with open(os.open(staged[path], _CREATE | os.O_EXCL, modes.get(path, mode)), "wb") as file:
            file.write(contents[path])
            file.flush()
            if sync:
                os.fsync(file.fileno())

    try:
        if len(contents) < _PARALLEL_FROM:
            for path in contents:
                stage(path)
        else:
            from concurrent.futures import ThreadPoolExecutor

            # Concurrent fsyncs share the file system's journal commits.
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(stage, contents))
        once_staged()
        for path in contents:
            os.replace(staged[path], path)
            del staged[path]
    finally:
        for temporary in staged.values():
            with suppress(OSError):
                temporary.unlink()
    if sync:
        _sync_folders(folders)


def write_file(path: Path, content: bytes, *, mode: int = 0o600, sync: bool = True) -> None:
    write_files({path: content}, mode=mode, sync=sync)


def link_files(links: Mapping[Path, Path]) -> None:
    """Replace each file by a symbolic link."""
    for path, target in links.items():
        staged = path.with_name(f".{os.urandom(6).hex()}{TEMPORARY_SUFFIX}")
        staged.symlink_to(target)
        os.replace(staged, path)
    _sync_folders({path.parent for path in links})


def move_files(moves: Mapping[Path, Path]) -> None:
    for source, target in moves.items():
        make_folder(target.parent)
        if os.path.islink(source) and not os.path.isabs(os.readlink(source)):
            # A relative link would lead nowhere from another folder.
            link_files({source: source.resolve()})
        os.replace(source, target)
    _sync_folders({path.parent for move in moves.items() for path in move})


def remove_files(paths: Iterable[Path]) -> None:
    folders = set()
    for path in paths:
        with suppress(FileNotFoundError):
            path.unlink()
            folders.add(path.parent)
    _sync_folders(folders)


def append_lines(path: Path, lines: Iterable[bytes], *, sync: bool = True) -> None:
    """Append in one write. It opens with a line break, which closes any line that a crash left torn."""
    make_folder(path.parent)
    with open(os.open(path, _CREATE | os.O_APPEND, 0o600), "ab") as file:
        is_new = file.tell() == 0
        file.write(b"".join(b"\n" + line for line in lines))
        file.flush()
        if sync:
            os.fsync(file.fileno())
    if sync and is_new:
        _sync_folders([path.parent])


def _sync_folders(folders: Iterable[Path]) -> None:
    if os.name == "nt":  # Windows cannot open a folder, and journals renames by itself.
        return
    for folder in folders:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def rewrite_settings(file: Path, change: Callable[[bytes], bytes], *, private: bool) -> None:
    """Replace a file, or the one that it links to, by a function of its content.

    A `private` file is the home's. Any other is in a repository, where no lock file may be left.
    """
    from filelock import FileLock

    try:
        make_folder(file.parent)
        with FileLock(file.with_name(".settings.lock"), mode=0o600) if private else nullcontext():
            content = file.read_bytes() if file.exists() else b""
            write_file(file, change(content), mode=0o600 if private else 0o644)
    except OSError as error:
        raise StorageError.of(error) from error


class Documents:
    """A folder of small JSON documents, each replaced whole."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        try:
            files = os.listdir(self._folder)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(name.removesuffix(".json") for name in files if name.endswith(".json"))

    def require(self, name: str) -> Document:
        path = self._path(name)
        try:
            document = json.loads(path.read_bytes())
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise StorageError(f"{path} is damaged.", "Repair or delete that file.")
        return document

    def get(self, name: str) -> Document:
        """Empty where the document is missing or damaged."""
        try:
            return self.require(name)
        except (OSError, StorageError):
            return {}

    def put(self, name: str, document: Document) -> None:
        write_file(self._path(name), _encoded(document))

    def jot(self, name: str, document: Document) -> None:
        """Like `put`, without waiting for the disk: for what a power cut may take."""
        write_file(self._path(name), _encoded(document), sync=False)

    def remove(self, names: Iterable[str]) -> None:
        remove_files(map(self._path, names))

    def written_at(self, name: str) -> float:
        return self._path(name).stat().st_mtime

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.json"


class JsonLines:
    """A file of JSON lines that only grows."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def append(self, documents: Iterable[Document]) -> None:
        append_lines(self._path, map(_encoded, documents))

    def __iter__(self) -> Iterator[Document]:
        """Oldest first, without any line that a crash left torn."""
        with suppress(FileNotFoundError, NotADirectoryError), self._path.open("rb") as file:
            yield from json_lines(file, dict)


def json_lines(lines: Iterable[bytes], make: Callable[[Any], Entry]) -> Iterator[Entry]:
    """`make` of each. A line that a crash cut short was never acknowledged, and is passed over."""
    for line in lines:
        try:
            entry = make(orjson.loads(line))
        except (ValueError, TypeError, KeyError, OverflowError):
            continue
        yield entry


def _encoded(document: Document) -> bytes:
    return json.dumps(document, ensure_ascii=False).encode(errors="replace")
