"""Which of the remote's projects is which here, through renames, merges and splits in any home."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mnemo.exchange.projects import checked_project, counterparts, move_into, travelling
from mnemo.exchange.split import Parting, move_records
from mnemo.exchange.sync.remote import File, Round
from mnemo.project import Project, checkouts_of, repository_of, was_split_from
from mnemo.records import EVERYTHING
from mnemo.redact import redact
from mnemo.storage.clone import SyncRepository, blob_id
from mnemo.workspace import Workspace

_PROJECT_FILE = re.compile(r"projects/([^/]+)/project\.json")


def line_up(ws: Workspace, round: Round) -> list[tuple[Project, list[str]]]:
    """Each project with its folders on the remote, the first of which takes over from the rest."""
    lined_up = list(_matched(ws, round))
    _follow_moves(ws, round, lined_up)
    return lined_up


def _matched(ws: Workspace, round: Round) -> Iterator[tuple[Project, list[str]]]:
    """Projects that are new here are registered, and those that were merged elsewhere are merged here."""
    remote, before = _projects_in(ws, round.clone, round.theirs), _projects_in(ws, round.clone, round.base)
    remote = _keep_apart(ws, round, remote)
    for theirs in remote.values():
        ours, *others = counterparts(theirs, ws.backend.projects()) or [replace(theirs, aliases=())]
        for other in others:
            ours, _ = move_into(ws, other, ours)
        # The remote's name holds, unless the project was renamed here since the last sync.
        base = before.get(theirs.id)
        ours_holds = (
            base and base.name != ours.name and set(ours.known_as("named")) - set(base.known_as("named"))
        )
        ours = replace(ours, name=ours.name if ours_holds else theirs.name).with_aliases(travelling(theirs))
        if ours not in ws.backend.projects():
            ws.backend.save_project(ours)
    claimed: set[str] = set()
    for project in ws.backend.projects():
        matches = sorted(it.id for it in counterparts(project, list(remote.values())) if it.id not in claimed)
        claimed.update(matches)
        first, *rest = matches or [project.id]
        record = {"name": project.name, "aliases": [redact(alias)[0] for alias in travelling(project)]}
        content = json.dumps(record, indent=1, ensure_ascii=False).encode(errors="replace") + b"\n"
        if round.theirs.get(path := f"projects/{first}/project.json") != blob_id(content):
            round.changes[path] = content
        round.changes |= {f"projects/{id}/project.json": None for id in rest}
        yield project, [f"projects/{id}" for id in (first, *rest)]


def _projects_in(ws: Workspace, clone: SyncRepository, tree: dict[str, str]) -> dict[str, Project]:
    files = {found[1]: blob for path, blob in tree.items() if (found := _PROJECT_FILE.fullmatch(path))}
    blobs, projects = clone.blobs(files.values()), {}
    for id, blob in files.items():
        try:
            projects[id] = checked_project(id, json.loads(blobs[blob]))
        except (ValueError, TypeError, KeyError, RecursionError):
            ws.warn(
                f"The remote's projects/{id[:80]}/project.json cannot be read, so that project is left out."
            )
    return projects


def _keep_apart(ws: Workspace, round: Round, remote: Mapping[str, Project]) -> dict[str, Project]:
    """Before projects are lined up: part what would otherwise be merged into another repository's project.

    Returns the remote's projects without the aliases that have left them here.
    """
    current = dict(remote)
    for id, theirs in remote.items():
        ids = {id, *theirs.known_as("id")}
        for ours in [it for it in ws.backend.projects() if ids & {it.id, *it.known_as("id")}]:
            ours = _parted(ws, round, ours, theirs).with_aliases(theirs.moves)
            if ours not in ws.backend.projects():
                ws.backend.save_project(ours)
            current[id] = current[id].with_aliases(ours.moves)
    return current


def _parted(ws: Workspace, round: Round, ours: Project, theirs: Project) -> Project:
    here, there = ours.with_aliases(theirs.moves), theirs.with_aliases(ours.moves)
    merged = set(map(repository_of, [*ours.known_as("merged"), *theirs.known_as("merged")]))
    only_here, only_there = here.repositories - there.repositories, there.repositories - here.repositories
    # The origin changed here before this home knew what another had written under the old one.
    is_early = not there.repositories and not there.known_as("root") and _has_news(ws, round, ours, theirs)
    leaving = ours.repositories - here.repositories
    if only_there - merged or is_early:
        leaving |= only_here - merged
    if ours.known_as("root") and not here.known_as("root"):
        leaving.add("")
    if is_early and not here.repositories:
        leaving.add("")
    for repository in sorted(leaving):
        checkouts = checkouts_of(ours, ws.checkout)
        if group := [
            it for it in checkouts if it.origin is not None and repository_of(it.origin) == repository
        ]:
            with ws.home.lock("split"):
                Parting(ws, ours, group).announce()
            ours = ws.project_named(ours.id)
    if is_early and not ours.repositories:
        return ours.claiming([it for it in theirs.aliases if it.startswith(("origin:", "root:"))])
    return ours


def _has_news(ws: Workspace, round: Round, ours: Project, theirs: Project) -> bool:
    folder = f"projects/{theirs.id}"
    ids = {it.id for it in round.their_files[folder]} - {it.id for it in round.base_files[folder]}
    return bool(ids and ids - _ids(ws, ours))


def _follow_moves(ws: Workspace, round: Round, lined_up: Sequence[tuple[Project, list[str]]]) -> None:
    """A record that a split has moved, here or elsewhere, leaves the project that both sides last had it in."""

    def ids(files: Mapping[str, Sequence[File]], folders: list[str]) -> set[str]:
        return {file.id for folder in folders for file in files[folder]}

    for child, its_folders in lined_up:
        for parent, folders in lined_up:
            if parent.id == child.id or not was_split_from(child, parent):
                continue
            in_child, in_parent = _ids(ws, child), _ids(ws, parent)
            twice = (in_child | ids(round.their_files, its_folders)) & (
                in_parent | ids(round.their_files, folders)
            )
            was_in_child = ids(round.base_files, its_folders)
            twice -= (in_child & in_parent) | (was_in_child & ids(round.base_files, folders))
            _leave(ws, round, (parent, folders), child, twice - was_in_child)
            _leave(ws, round, (child, its_folders), parent, twice & was_in_child)


def _leave(
    ws: Workspace, round: Round, source: tuple[Project, list[str]], target: Project, ids: set[str]
) -> None:
    project, folders = source
    if not ids:
        return
    if here := ids & _ids(ws, project):
        move_records(ws, ws.store(project.id), ws.store(target.id), here)
    for folder in folders:
        round.changes |= {file.path: None for file in round.their_files[folder] if file.id in ids}
        for files in (round.their_files, round.base_files):
            files[folder] = [file for file in files[folder] if file.id not in ids]


def _ids(ws: Workspace, project: Project) -> set[str]:
    store = ws.store(project.id)
    return {it.id for it in store.memories(EVERYTHING)} | {it.id for it in store.episodes(EVERYTHING)}
