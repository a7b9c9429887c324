"""`projects`: list, rename and merge them, and tell which ones are the same in two homes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mnemo.config.edit import edited, moves_data
from mnemo.config.load import FILE_NAME, tables_of
from mnemo.errors import InvalidInput, UsageError
from mnemo.exchange.contents import add_contents, contents_of, make_searchable
from mnemo.exchange.fields import label
from mnemo.project import PORTABLE, Project
from mnemo.records import GLOBAL, Filter
from mnemo.storage.deletions import Deletions
from mnemo.storage.durable import rewrite_settings
from mnemo.storage.sources import SourceRecords
from mnemo.workspace import Workspace


@dataclass(frozen=True, slots=True)
class ProjectSummary:
    id: str
    name: str
    current: bool
    memories: int
    episodes: int
    origins: list[str]
    paths: list[str]


@dataclass(frozen=True, slots=True)
class Projects:
    projects: list[ProjectSummary]


@dataclass(frozen=True, slots=True)
class Merged:
    project: ProjectSummary
    moved: int
    """Memories, notes and episodes."""


def projects(ws: Workspace) -> Projects:
    known = sorted(ws.backend.projects(), key=lambda project: (project.name.casefold(), project.id))
    return Projects([summary(ws, project) for project in known])


def rename(ws: Workspace, project: str, name: str) -> ProjectSummary:
    """Only the name changes: the id, and so the folder, stay."""
    if not name.strip():
        raise InvalidInput("The new name is empty.", "Give a name.")
    old = ws.project_named(project)
    renamed = replace(old.once_named(old.name), name=label(ws, name))
    ws.backend.save_project(renamed)
    return summary(ws, renamed)


def merge(ws: Workspace, source: str, target: str) -> Merged:
    """Move all of one project into another, which from then on answers for both."""
    ws.require_local()
    leaving, staying = ws.project_named(source), ws.project_named(target)
    if leaving.id == staying.id:
        raise UsageError(
            "A project cannot be merged into itself.", "Name two projects from `mnemo projects`."
        )
    ws.check_model()
    origins = (*staying.known_as("origin"), *leaving.known_as("origin"))
    staying, moved = move_into(ws, leaving, staying.with_aliases(f"merged:{it}" for it in origins))
    make_searchable(ws, [staying.id])
    return Merged(summary(ws, staying), moved)


def move_into(ws: Workspace, leaving: Project, staying: Project) -> tuple[Project, int]:
    """Nothing is removed until all is copied, so a merge that was cut short can be run again."""
    staying = staying.merged_with(leaving)
    if leaving.name not in (staying.name, *staying.former_names):
        staying = staying.once_named(leaving.name)
    source, target = ws.store(leaving.id), ws.store(staying.id)
    with source.writing():
        if problems := source.refresh(thorough=True):
            raise InvalidInput(f"{leaving.name} has files that would be left behind.", problems[0])
        ws.backend.save_project(staying)
        contents = contents_of(ws, source)
        add_contents(ws, target, contents, "merge", moving=True)
        ids = [*(it.id for it in contents.memories), *(it.id for it in contents.episodes)]
        # The versions of a file that was deleted by hand go along, to where a purge can still find them.
        remains = set(source.versioned()).difference(ids, Deletions.of(target).ids)
        target.add_history([it for it in contents.versions if it.id in remains], [])
        gone = list(dict.fromkeys([*ids, *source.versioned()]))
        source.hand_over(target, {id: id for id in gone})
        for batch in ws.batches("Clearing", gone):
            source.purge(batch, ws.actor, scrub=batch[-1] == gone[-1])
        sources = SourceRecords(ws.home, leaving.id)
        for id in sources.all():
            sources.copy_to(SourceRecords(ws.home, staying.id), id)
            sources.remove(id)
        ws.backend.drop_project(leaving.id)
    return staying, len(ids)


def copy_settings(ws: Workspace, source: Project, target: Project) -> None:
    """Keep a checkout that leaves under the settings that it had, above all where they keep capture off."""
    _copy_switches(ws, source, target)
    had, has = (
        {key: value for table in tables_of(ws.home.path, it, ws.env) for key, value in table.values.items()}
        for it in (replace(source, aliases=tuple(a for a in source.aliases if a[:5] != "path:")), target)
    )
    is_new = all(it.id != target.id for it in ws.backend.projects())
    # A project that is in use must not begin to send its records where another one's went.
    lost = {key: it for key, it in had.items() if key not in has and (is_new or not moves_data(key, it))}
    if not lost:
        return
    file = ws.home.path / FILE_NAME

    def change(content: bytes) -> bytes:
        for key, value in lost.items():
            content = edited(file, content, ["projects", target.id, *key.split(".")], value)
        return content

    rewrite_settings(file, change, private=True)
    ws.warn(f"{target.name} keeps {', '.join(lost)} from {source.name}, in a table of its own in {file}.")


def _copy_switches(ws: Workspace, source: Project, target: Project) -> None:
    """The times at which capture was off, which an import of those days still needs."""
    logged, tables = list(ws.home.queue.switches), ws.home.queue.switch_tables(source)
    copies = ({**it, "where": f"{target.id}/{it['where']}"} for it in logged if it["where"] in tables)
    if new := [it for it in copies if it not in logged]:
        ws.home.queue.switches.append(new)


def travelling(project: Project) -> list[str]:
    """The aliases that mean something in another home. None names a folder of this machine."""
    history = (it for it in project.aliases if it.startswith(("first:", "split:", "merged:", "named:")))
    return sorted({*_identities(project), *history, *project.moves})


def counterparts(project: Project, known: Sequence[Project]) -> list[Project]:
    """The same project among those of another home."""
    names, firsts = _identities(project), set(project.known_as("first"))
    return [
        other
        for other in known
        if names & _identities(other)
        or (firsts.intersection(other.known_as("first")) and project.repositories & other.repositories)
    ]


def _identities(project: Project) -> set[str]:
    return {f"id:{project.id}", *(it for it in project.aliases if it.startswith((*PORTABLE, "id:")))}


def checked_project(id: str, record: Mapping[str, Any]) -> Project:
    """A project from another home. Its id will name a folder. Raises ValueError if it is unfit."""
    if id == GLOBAL or not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,63}", id):
        raise ValueError(id)
    return Project(id, str(record["name"])[:200], tuple(map(str, record["aliases"])))


def summary(ws: Workspace, project: Project) -> ProjectSummary:
    store = ws.store(project.id)
    return ProjectSummary(
        id=project.id,
        name=project.name,
        current=project.id == ws.project.id,
        memories=store.count(Filter()),
        episodes=len(store.episodes(Filter())),
        origins=project.known_as("origin"),
        paths=[] if ws.remote else project.known_as("path"),
    )
