"""A whole home as one file, whichever backend it comes from or goes to. `spec/exchange.md` has the layout."""

import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import orjson

from mnemo import dates
from mnemo.config.edit import split_for_import
from mnemo.config.load import FILE_NAME
from mnemo.errors import InvalidInput, NewerFormat
from mnemo.exchange import fields
from mnemo.exchange.contents import Contents, add_contents, contents_of, make_searchable
from mnemo.exchange.projects import checked_project, counterparts
from mnemo.exchange.sources import tarball
from mnemo.exchange.sources.entries import UNREADABLE, Fields, Position, Skipped, skip, unreadable
from mnemo.project import Project, new_project, relatives, repository_of
from mnemo.records import GLOBAL, Change, Episode, Memory, Turn, Use, episode_id
from mnemo.redact import redact
from mnemo.storage import home_files
from mnemo.storage.deletions import deletion_of
from mnemo.workspace import Workspace

VERSION = 1
_MANIFEST = "mnemo-archive.json"
_PART_BYTES = 8 << 20
_PART = re.compile(r"stores/([^/]+)/([a-z]+)-\d+\.jsonl")


def pack(ws: Workspace) -> tuple[bytes, int]:
    """The archive, and the number of memories and episodes in it."""
    projects = ws.backend.projects()
    count = 0

    def files() -> Iterator[tuple[str, bytes]]:
        nonlocal count
        yield _MANIFEST, orjson.dumps({"version": VERSION, "projects": list(map(asdict, projects))})
        for scope in [GLOBAL, *(project.id for project in projects)]:
            contents = contents_of(ws, ws.store(scope))
            count += len(contents.memories) + len(contents.episodes)
            for kind, records in _records(contents).items():
                for number, part in enumerate(_parts(records), 1):
                    yield f"stores/{scope}/{kind}-{number}.jsonl", part
        for name, content in home_files.to_archive(ws.home).items():
            yield f"files/{name}", redact(content.decode(errors="replace"))[0].encode()

    return tarball.packed(files()), count


def restore(ws: Workspace, path: Path, *, dry_run: bool) -> tuple[int, list[Skipped]]:
    """Add an archive to this home. All of it is read, and found sound, before anything is written."""
    members = tarball.members(path)
    projects = _manifest(path, *next(members, ("", b"")))
    stores = {scope: Contents() for scope in [GLOBAL, *projects]}
    places: dict[tuple[str, str], Position] = {}
    files, skipped = {}, list[Skipped]()
    for name, content in members:
        if (part := _PART.fullmatch(name)) and part[1] in stores and part[2] in _READERS:
            for number, line in enumerate(content.splitlines(), 1):
                place = Position(f"{path}:{name}", number)
                try:
                    if id := _take(ws, stores[part[1]], part[1], part[2], orjson.loads(line)):
                        places[part[1], id] = place
                except UNREADABLE as error:
                    skipped.append(unreadable(place, error))
        elif name.startswith("files/") and home_files.is_exported(name.removeprefix("files/")):
            files[name.removeprefix("files/")] = redact(content.decode(errors="replace"))[0].encode()
        else:
            skipped.append(skip(Position(f"{path}:{name[:200]!a}"), "It is no part of a mnemo archive."))

    imported, written = len(places), []
    for scope, contents in stores.items():
        project = None if scope == GLOBAL else _registered(ws, projects[scope], dry_run)
        store = ws.store(project.id if project else GLOBAL)
        left = _without_split_off(ws, project, contents) if project else {}
        left |= add_contents(ws, store, contents, "import", dry_run=dry_run)
        skipped += [skip(places[scope, id], reason) for id, reason in left.items()]
        imported -= len(left)
        written.append(store.scope)
    if not dry_run:
        _restore_files(ws, files)
        make_searchable(ws, written)
    return imported, skipped


def _records(contents: Contents) -> dict[str, Iterator[Any]]:
    return {
        "memories": map(fields.from_memory, contents.memories),
        "versions": map(fields.from_memory, contents.versions),
        "episodes": (replace(episode, path=None) for episode in contents.episodes),
        "deletions": iter(contents.deletions),
        "uses": iter(contents.uses),
        "journal": iter(contents.journal),
        "states": ({"name": name, "value": value} for name, value in contents.states.items()),
    }


def _parts(records: Iterator[Any]) -> Iterator[bytes]:
    part = bytearray()
    for record in records:
        part += orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
        if len(part) >= _PART_BYTES:
            yield bytes(part)
            part.clear()
    if part:
        yield bytes(part)


def _manifest(path: Path, name: str, content: bytes) -> dict[str, Project]:
    hint = "Import what `mnemo export` writes, or name another format with --from."
    try:
        manifest = orjson.loads(content if name == _MANIFEST else b"")
        if manifest["version"] > VERSION:
            raise NewerFormat(f"{path} was written by a newer mnemo.", "Upgrade mnemo.")
        return {it["id"]: checked_project(it["id"], it) for it in manifest["projects"]}
    except (ValueError, TypeError, KeyError):
        raise InvalidInput(f"{path} is not a mnemo archive.", hint) from None


def _take(ws: Workspace, contents: Contents, scope: str, kind: str, record: Fields) -> str | None:
    """Add one line to a store's contents, and return its id if it is a memory or an episode."""
    if kind == "states":
        contents.states[_word(record["name"])] = dict(record["value"])
        return None
    read = _READERS[kind](ws, scope, record)
    getattr(contents, kind).append(read)
    return str(read.id) if kind in ("memories", "episodes") else None


def _memory(ws: Workspace, scope: str, record: Fields) -> Memory:
    memory = fields.to_memory(ws, record, "global" if scope == GLOBAL else "project")
    return replace(memory, id=_word(memory.id), scope=scope)


def _episode(_ws: Workspace, scope: str, record: Fields) -> Episode:
    turns = tuple(
        Turn(str(it["id"]), str(it["speaker"]), str(it["text"]), dates.parse_date(it["time"])).with_files(
            fields.edited_files(it)
        )
        for it in record["turns"]
    )
    labels = {key: str(record[key]) for key in ("title", "branch", "host", "report") if record.get(key)}
    started_at, ended_at = dates.parse_date(record["started_at"]), dates.parse_date(record["ended_at"])
    session = str(record["session"])
    episode = Episode(episode_id(session), session, scope, started_at, ended_at, turns, len(turns))
    return replace(episode, archived=bool(record.get("archived")), **labels)  # type: ignore[arg-type]


def _word(name: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise ValueError(name)
    return name


_READERS: dict[str, Callable[[Workspace, str, Fields], Any]] = {
    "memories": _memory,
    "versions": _memory,
    "episodes": _episode,
    "deletions": lambda _ws, _scope, it: deletion_of(it),
    "uses": lambda _ws, _scope, it: Use(
        dates.parse_date(it["at"]),
        tuple(map(_word, it["ids"])),
        "matched" if it["kind"] == "matched" else "recalled",
    ),
    "journal": lambda ws, _scope, it: Change(
        dates.parse_date(it["at"]),
        fields.label(ws, it["actor"]),
        fields.label(ws, it["action"]),
        _word(it["id"]),
    ),
    "states": lambda _ws, _scope, it: it,
}


def _registered(ws: Workspace, project: Project, dry_run: bool) -> Project:
    """The project that an archived one is in this home: a known one with the same identity, or itself."""
    known = ws.backend.projects()
    namesakes = counterparts(project, known)
    found = next((it for it in namesakes if not _is_another_repository(project, it)), None)
    if found:
        found = found.with_aliases(project.aliases)
    elif namesakes:
        found = new_project(project.name, [it for it in project.aliases if not it.startswith("id:")], known)
    if not dry_run:
        ws.backend.save_project(found or project)
    return found or project


def _is_another_repository(archived: Project, known: Project) -> bool:
    """Two homes' clones of one starter have one id, whatever became of them afterwards."""
    ever = known.repositories | set(map(repository_of, known.former_origins))
    return bool(known.repositories and archived.repositories and not archived.repositories & ever)


def _without_split_off(ws: Workspace, project: Project, contents: Contents) -> dict[str, str]:
    """Take out what a split has moved to another project since the archive was made, and say so by id."""
    left: dict[str, str] = {}
    for other in relatives(project, ws.backend.projects()):
        store = ws.store(other.id)
        ids = [it.id for it in store.get(it.id for it in contents.memories)]
        ids += [it.id for it in store.episode_headers(it.id for it in contents.episodes)]
        left |= dict.fromkeys(ids, f"It now belongs to {other.name}.")
    contents.memories = [it for it in contents.memories if it.id not in left]
    contents.episodes = [it for it in contents.episodes if it.id not in left]
    return left


def _restore_files(ws: Workspace, files: dict[str, bytes]) -> None:
    if settings := files.pop(FILE_NAME, None):
        harmless, withheld = split_for_import(settings)
        if home_files.add_from_archive(ws.home, {FILE_NAME: harmless}) and not withheld:
            settings = None
    if settings and settings != home_files.to_archive(ws.home).get(FILE_NAME):
        kept = home_files.set_aside(ws.home, settings)
        ws.warn(
            f"The archive's settings are in {kept}. They never replace this home's own, nor choose "
            "where data is stored or sent: copy over those that you want."
        )
    ws.reread_erased()
    if home_files.add_from_archive(ws.home, files) and ws.erased:
        home_files.rewrite_queue(ws.home, ws.erased.text)
