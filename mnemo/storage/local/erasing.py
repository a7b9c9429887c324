"""Taking erased strings out of a store's files themselves, which hold more than their records show:
comments, unredacted secrets, earlier versions, and files that cannot be read.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from mnemo.errors import InvalidInput
from mnemo.records import Episode, Memory, new_id, slug
from mnemo.storage.deletions import Erased
from mnemo.storage.formats import episode_file, frontmatter, memory_file
from mnemo.storage.local.folder import EPISODES, LISTING, PLACES


@dataclass(frozen=True, slots=True)
class Edit:
    """A file that holds an erased string, with the content and the place that it must have instead."""

    path: Path
    content: bytes
    moved_to: Path
    id: str
    kind: str


def edits(folder: Path, scope: str, erased: Erased) -> Iterator[Edit]:
    earlier = defaultdict[str, list[Memory]](list)
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    # Versions come first, since a memory's name may have been made from the text of one.
    for file in sorted(files, key=lambda file: (not file.startswith("versions/"), file)):
        if file == LISTING or file.startswith("state/") or "/." in f"/{file}":
            continue
        path, place = files[file], file[: file.rfind("/") + 1]
        content = path.read_bytes()
        edit = _of_any_file(path, content, erased)
        with suppress(InvalidInput):
            if path.suffix.lower() == ".md" and place == EPISODES:
                edit = _of_episode(edit, content, scope, erased)
            elif path.suffix.lower() == ".md" and (place in PLACES.values() or place.startswith("versions/")):
                edit = _of_memory(edit, content, scope, erased, earlier)
        if (edit.content, edit.moved_to) != (content, path):
            yield edit


def _of_any_file(path: Path, content: bytes, erased: Erased) -> Edit:
    if b"\0" not in content:
        content = erased.text(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    moved_to = _renamed(path, erased.name(path.stem))
    return Edit(path, content, moved_to, str(moved_to), "file")


def _of_episode(plain: Edit, content: bytes, scope: str, erased: Erased) -> Edit:
    modified = _modified(plain.path)

    def read(content: bytes, path: Path) -> Episode:
        return episode_file.parse(content, scope=scope, stem=path.stem, modified=modified)

    wanted = erased.episode(read(content, plain.path))
    content = _first_that_reads_as(wanted, lambda it: read(it, plain.moved_to), plain.content)
    return replace(plain, content=content or episode_file.render(wanted), id=wanted.id, kind="conversation")


def _of_memory(
    plain: Edit, content: bytes, scope: str, erased: Erased, earlier: defaultdict[str, list[Memory]]
) -> Edit:
    path, modified = plain.path, _modified(plain.path)

    def read(content: bytes, path: Path) -> Memory:
        # As an archived file, so that no key is passed over.
        return memory_file.parse(content, scope=scope, status="archived", stem=path.stem, modified=modified)

    memory, is_version = read(content, path), path.parent.parent.name == "versions"
    id = path.parent.name if is_version else memory.id
    wanted = erased.memory(memory, earlier[id])
    if is_version:
        earlier[id].append(memory)
        moved_to = path
    else:
        moved_to = plain.moved_to if wanted.name == memory.name else _renamed(path, slug(wanted.name))
    candidates = [plain.content]
    with suppress(InvalidInput):
        if (written := read(plain.content, moved_to)) != wanted:
            (header, body), keys = frontmatter.split(plain.content), memory_file.keys(written)
            changes = {key: it for key, it in memory_file.keys(wanted).items() if keys.get(key) != it}
            edited = frontmatter.edit(header, changes, removed=keys.keys() - memory_file.keys(wanted).keys())
            candidates.append(frontmatter.rejoined(content, edited, body))
    content = _first_that_reads_as(wanted, lambda it: read(it, moved_to), *candidates)
    return Edit(path, content or memory_file.render(wanted), moved_to, id, "memory")


def _first_that_reads_as(wanted: object, read: Callable[[bytes], object], *candidates: bytes) -> bytes:
    """Plain replacement keeps a person's layout, but misses an escaped string and may hit an id or a date."""
    for content in candidates:
        with suppress(InvalidInput):
            if read(content) == wanted:
                return content
    return b""


def _renamed(path: Path, stem: str) -> Path:
    """With a random ending, since other files may lose their strings for the same name."""
    return path if stem == path.stem else path.with_stem(f"{stem}-{new_id()[:6]}")


def _modified(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_ctime, UTC)
