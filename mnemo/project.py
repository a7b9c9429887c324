"""Which project a folder belongs to.

A project goes by aliases, each `kind:value`:

- `origin:` the normalised URL of its `origin` remote;
- `root:` its root commit, looked up only where there is no origin, since that walks the whole history;
- `clone:` one `.git` folder on this machine, through renames and changes of remote;
- `path:` a folder where it has been.

`spec/exchange.md` has these, and the aliases that record what became of a project.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mnemo.checkout import Checkout, git_folder_of
from mnemo.folders import user_folder
from mnemo.records import derived_id

PORTABLE = ("origin:", "root:")
"""The aliases that mean the same on every machine."""

_MOVE = re.compile(r"(left|back):(\d{1,9}):(.+)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Project:
    id: str
    name: str
    aliases: tuple[str, ...] = ()

    def known_as(self, kind: str) -> list[str]:
        """The values of its aliases of one kind."""
        return [alias[len(kind) + 1 :] for alias in self.aliases if alias.startswith(f"{kind}:")]

    def with_aliases(self, aliases: Iterable[str]) -> "Project":
        """The union, less what has left. Any order of unions gives the same, so a stale copy undoes nothing."""
        united = dict.fromkeys([*self.aliases, *aliases])
        gone = {alias for alias, (_, way) in _moves(united).items() if way == "left"}
        return replace(self, aliases=tuple(alias for alias in united if alias not in gone))

    def saved_over(self, known: Iterable["Project"]) -> "Project":
        """As a backend registers it: with this name, and with the aliases that it already has there."""
        earlier = next((it for it in known if it.id == self.id), self)
        return replace(earlier.with_aliases(self.aliases), name=self.name)

    def without(self, aliases: Iterable[str]) -> "Project":
        moves = _moves(self.aliases)
        leaving = (alias for alias in aliases if alias in self.aliases)
        return self.with_aliases(f"left:{moves.get(it, (0,))[0] + 1}:{it}" for it in leaving)

    def claiming(self, aliases: Sequence[str]) -> "Project":
        """With these aliases, even those that have left."""
        left = {alias: count for alias, (count, way) in _moves(self.aliases).items() if way == "left"}
        return self.with_aliases([*(f"back:{left[it] + 1}:{it}" for it in aliases if it in left), *aliases])

    def merged_with(self, other: "Project") -> "Project":
        """Answering for all that either does."""
        standing = [alias for alias in (*self.aliases, *other.aliases) if not _MOVE.match(alias)]
        return self.with_aliases([f"id:{other.id}", *other.aliases]).claiming(standing)

    def once_named(self, name: str) -> "Project":
        """With a name that it no longer has. Each is numbered, so that sync can tell a renaming from a backup."""
        return self.with_aliases([f"named:{len(self.former_names) + 1}:{name}"])

    @property
    def former_names(self) -> list[str]:
        return [it.partition(":")[2] for it in self.known_as("named")]

    @property
    def moves(self) -> list[str]:
        """The aliases that say which of its portable ones have left, or have come back."""
        return [it for it in self.aliases if (move := _MOVE.match(it)) and move[3].startswith(PORTABLE)]

    @property
    def former_origins(self) -> list[str]:
        return [it[7:] for it in _moves(self.moves) if it.startswith("origin:") and it not in self.aliases]

    @property
    def repositories(self) -> set[str]:
        return set(map(repository_of, self.known_as("origin")))

    @property
    def acquired(self) -> set[str]:
        """Its repositories other than the one that it began with, and those that a person merged into it."""
        hashes = {id[-10:] for id in (self.id, *self.known_as("id"))}
        founding = (it for it in self.known_as("origin") if derived_id(f"origin:{it}")[:10] in hashes)
        return self.repositories - set(map(repository_of, [*founding, *self.known_as("merged")]))


def find_checkout(folder: Path, known: Sequence[Project], env: Mapping[str, str]) -> Checkout:
    """The work tree around a folder; else the nearest enclosing project; else the folder itself.

    The user's own folder and those above it enclose nothing, even under version control.
    """
    start = os.path.realpath(folder)
    inside_user = os.path.join(os.path.realpath(user_folder(env)), "")
    above = (place for place in _above(start) if not inside_user.startswith(os.path.join(place, "")))
    places = [start, *above]
    for place in places:
        if git_folder := git_folder_of(place):
            return Checkout(Path(place), git_folder, env.get("PATH", os.defpath))
    aliases = {alias for project in known for alias in project.aliases}
    return Checkout(Path(next((place for place in places if f"path:{place}" in aliases), start)))


def identify(checkout: Checkout, known: Sequence[Project]) -> Project:
    """The known project that a checkout belongs to, with any new aliases, or else a new project."""
    if not checkout.is_git:
        path = f"path:{checkout.root}"
        holders = sorted(_holding(path, known), key=lambda project: bool(project.known_as("clone")))
        return holders[0] if holders else new_project(checkout.root.name, [path], known)

    (clones, origin), place = checkout.lineage, checkout.place
    portable = [f"origin:{origin}"] if origin else []
    found = next((project for alias in [*clones, *portable] for project in _holding(alias, known)), None)
    if found and not _fits(found, checkout):
        portable = []  # What becomes of a changed origin depends on the other checkouts: see `strays`.
    elif not origin and not (found and _has_history(found)):
        portable = [f"root:{root}"] if (root := checkout.first_commit) else []
    found = found or on_other_host(checkout, known) or _by_history(checkout, portable, known)
    found = found or _by_path(f"path:{place}", portable, known)
    if not found:
        return new_project(checkout.name, [*portable, f"path:{place}", *clones[:1]], known)
    free = [alias for alias in portable if not _holding(alias, known)]
    return found.claiming([*free, f"path:{place}", *clones[:1]])


def named(name: str, known: Sequence[Project]) -> list[Project]:
    """The one with this id, or else those with this name."""
    return [it for it in known if it.id == name] or [
        it for it in known if it.name.casefold() == name.casefold()
    ]


def with_first_commit(project: Project, checkout: Checkout) -> Project:
    """As it is registered: with what tells its repository from a namesake on another host."""
    if project.known_as("first") or checkout.origin not in project.known_as("origin"):
        return project
    return project.with_aliases([f"first:{first}"] if (first := checkout.first_commit) else [])


def checkouts_of(project: Project, here: Checkout) -> list[Checkout]:
    """Its repositories that can be found on this machine, the oldest first."""
    folders = ((path, git_folder_of(path)) for path in project.known_as("path") if path != here.place)
    others = (Checkout(Path(path), folder, here.search_path) for path, folder in folders if folder)
    found = {it.clone: it for it in (*others, here) if it.clone in project.aliases}
    return sorted(found.values(), key=lambda it: made_at(it.clone or ""))


def strays(project: Project, checkouts: Sequence[Checkout], known: Sequence[Project]) -> list[Checkout]:
    """Those of its checkouts that have become another repository's, or whose repository has moved."""
    split_off = [it for it in known if it.id != project.id and project.id in it.known_as("split")]
    if changed := [it for it in checkouts if not _fits(project, it) or _holding(it.clone or "", split_off)]:
        return changed
    if len(project.repositories) < 2:
        return []
    # Two checkouts that each took another origin than their common one are two projects.
    acquired = project.acquired
    moved = [it for it in checkouts if repository_of(it.origin) in acquired]
    first = repository_of(moved[0].origin) if moved else None
    if rivals := [it for it in moved if repository_of(it.origin) != first]:
        return rivals
    is_only_here = len(checkouts) == len(project.known_as("clone")) and not project.known_as("id")
    return moved if is_only_here and len(moved) == len(checkouts) else []


def relatives(project: Project, known: Sequence[Project]) -> list[Project]:
    """Those that it was split from, and then those that were split from it."""
    others = [it for it in known if it.id != project.id]
    parents = [it for it in others if was_split_from(project, it)]
    return parents + [it for it in others if was_split_from(it, project) and it not in parents]


def was_split_from(project: Project, parent: Project) -> bool:
    return not {parent.id, *parent.known_as("id")}.isdisjoint(project.known_as("split"))


def repository_of(origin: str | None) -> str:
    """`owner/name`, which is the same through any alias or mirror of the host."""
    host, _, path = (origin or "").partition("/")
    return path if host and "/" in path else origin or ""


def made_at(clone: str) -> float:
    """When the repository with this `clone:` alias was made."""
    return int(found[1], 16) / 1e9 if (found := re.search(r"-([0-9a-f]+)$", clone)) else 0.0


def _holding(alias: str, known: Sequence[Project]) -> list[Project]:
    return [project for project in known if alias in project.aliases]


def new_project(name: str, aliases: list[str], known: Sequence[Project]) -> Project:
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "project"
    id = f"{slug}-{derived_id(aliases[0])[:10]}"
    taken = {it for project in known for it in (project.id, *project.known_as("id"))}
    while id in taken:  # Another repository once stood at this path, or had this origin.
        id = f"{slug}-{derived_id(id, *aliases)[:10]}"
    return Project(id, name or slug, tuple(aliases))


def _moves(aliases: Iterable[str]) -> dict[str, tuple[int, str]]:
    """The last move of each alias that has left or come back: its number, and which of the two."""
    moves = sorted((int(move[2]), move[1], move[3]) for move in map(_MOVE.match, aliases) if move)
    return {alias: (count, way) for count, way, alias in moves}


def _has_history(project: Project) -> bool:
    return any(alias.startswith((*PORTABLE, "first:")) for alias in project.aliases)


def _fits(project: Project, checkout: Checkout) -> bool:
    """Whether a checkout's origin, or its lack of one, is still the project's."""
    if checkout.origin != "":
        return checkout.origin is None or repository_of(checkout.origin) in project.repositories
    if project.known_as("root") or not project.repositories:
        return True
    return any(url in project.known_as("origin") for url in checkout.remotes)  # It was only renamed.


def on_other_host(checkout: Checkout, known: Sequence[Project]) -> Project | None:
    """A project with the same owner, name and first commit, as when a host goes by an alias in SSH."""
    for project in known if checkout.origin else ():
        if repository_of(checkout.origin) in project.repositories and (first := checkout.first_commit):
            recorded = first in (*project.known_as("first"), *project.known_as("root"))
            if recorded or any(it.first_commit == first for it in checkouts_of(project, checkout)):
                return project
    return None


def _by_history(checkout: Checkout, portable: list[str], known: Sequence[Project]) -> Project | None:
    """A project with the same root commit, unless both have origins: that is a fork."""
    if not portable or portable[0].startswith("root:"):
        return next((project for alias in portable for project in _holding(alias, known)), None)
    roots = {root: it for it in known if not it.known_as("origin") for root in it.known_as("root")}
    if not roots or not checkout.commit:
        return None
    present = checkout.commits("--no-walk", "--ignore-missing", *roots)
    return next((roots[root] for root in present.split() if root in roots), None)


def _by_path(path: str, portable: list[str], known: Sequence[Project]) -> Project | None:
    """A plain folder that has since become a repository, or a repository that is still empty."""
    for project in _holding(path, known):
        if not _has_history(project) and not (portable and project.known_as("clone")):
            return project
    return None


def _above(place: str) -> Iterator[str]:
    """The enclosing folders, nearest first, short of the file system's root."""
    while (place := os.path.dirname(place)) != os.path.dirname(place):
        yield place
