"""What sync does so that projects which were split, here or in another home, stay apart."""

from collections.abc import Mapping, Sequence

from mnemo.exchange.contents import EVERYTHING
from mnemo.exchange.remote import File, Round
from mnemo.exchange.splitting import Parting, move_records, was_split_from
from mnemo.project import Project, checkouts_of, repository_of
from mnemo.workspace import Workspace


def keep_apart(ws: Workspace, round: Round, remote: Mapping[str, Project]) -> dict[str, Project]:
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


def follow_moves(ws: Workspace, round: Round, lined_up: Sequence[tuple[Project, list[str]]]) -> None:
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
