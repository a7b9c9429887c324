"""Which project a folder belongs to.

A project goes by aliases, each `kind:value`:

- `origin:` the normalised URL of its `origin` remote;
- `root:` its root commit, looked up only where there is no origin, since that walks the whole history;
- `clone:` one `.git` folder on this machine, through renames and changes of remote;
- `path:` a folder where it has been.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

from mnemo.records import derived_id

PORTABLE = ("origin:", "root:")
"""The aliases that mean the same on every machine."""

_MAX_CLONE_CHAIN = 4
_REFTABLE_HEAD = "ref: refs/heads/.invalid"


@dataclass(frozen=True, slots=True)
class Project:
    id: str
    name: str
    aliases: tuple[str, ...] = ()

    def known_as(self, kind: str) -> list[str]:
        """The values of its aliases of one kind."""
        return [alias[len(kind) + 1 :] for alias in self.aliases if alias.startswith(f"{kind}:")]

    def with_aliases(self, aliases: Sequence[str]) -> "Project":
        return replace(self, aliases=tuple(dict.fromkeys([*self.aliases, *aliases])))


@dataclass(frozen=True)
class Checkout:
    """A git work tree, or a plain folder. Git's files are read when first needed."""

    root: Path
    git_folder: str | None = None
    search_path: str = field(default=os.defpath, compare=False, repr=False)
    """Where to look for git, on the rare paths that run it."""

    @property
    def is_git(self) -> bool:
        return self.git_folder is not None

    @cached_property
    def branch(self) -> str | None:
        """None outside git, and on a detached head."""
        if self._head == _REFTABLE_HEAD:
            return self.git("symbolic-ref", "--short", "-q", "HEAD") or None
        return self._head.partition("ref: refs/heads/")[2] or None

    @cached_property
    def commit(self) -> str | None:
        """None outside git, and before the first commit."""
        found = self._head
        if found == _REFTABLE_HEAD:
            found = self.git("rev-parse", "-q", "--verify", "HEAD")
        elif found.startswith("ref: "):
            found = _read(f"{self.common_folder}/{found[5:]}") or self._packed(found[5:])
        return found if len(found) in (40, 64) and not found.strip("0123456789abcdef") else None

    @cached_property
    def common_folder(self) -> str:
        """The git folder that all of the repository's worktrees share."""
        shared = _read(f"{self.git_folder}/commondir")
        return (
            os.path.realpath(os.path.join(self.git_folder or "", shared)) if shared else str(self.git_folder)
        )

    def git(self, *arguments: str) -> str:
        """What a git command prints here; empty if it fails."""
        return _git(str(self.git_folder), self.search_path, *arguments)

    @cached_property
    def _head(self) -> str:
        return _read(f"{self.git_folder}/HEAD") if self.is_git else ""

    def _packed(self, ref: str) -> str:
        before, found, _ = f"{_read(f'{self.common_folder}/packed-refs')}\n".partition(f" {ref}\n")
        return before.rpartition("\n")[2] if found else ""


def find_checkout(folder: Path, known: Sequence[Project], env: Mapping[str, str]) -> Checkout:
    """The work tree around a folder; else the nearest enclosing project; else the folder itself.

    The user's own folder and those above it enclose nothing, even under version control.
    """
    start = os.path.realpath(folder)
    user = env.get("HOME") or env.get("USERPROFILE")
    inside_user = os.path.join(os.path.realpath(user), "") if user else ""
    above = (place for place in _above(start) if not inside_user.startswith(os.path.join(place, "")))
    places = [start, *above]
    for place in places:
        if git_folder := _git_folder(place):
            return Checkout(Path(place), git_folder, env.get("PATH", os.defpath))
    aliases = {alias for project in known for alias in project.aliases}
    return Checkout(Path(next((place for place in places if f"path:{place}" in aliases), start)))


def identify(checkout: Checkout, known: Sequence[Project]) -> Project:
    """The known project that a checkout belongs to, with any new aliases, or else a new project."""
    if not checkout.is_git:
        path = f"path:{checkout.root}"
        holders = sorted(_holding(path, known), key=lambda project: bool(project.known_as("clone")))
        return holders[0] if holders else _new_project(checkout.root.name, [path], known)

    clones, origin = _lineage(checkout)
    common = checkout.common_folder
    place = os.path.dirname(common) if os.path.basename(common) == ".git" else str(checkout.root)
    portable = [f"origin:{origin}"] if origin else []
    found = next((project for alias in [*clones, *portable] for project in _holding(alias, known)), None)
    if not origin and not (found and any(alias.startswith(PORTABLE) for alias in found.aliases)):
        portable = _root_alias(checkout)
    found = found or _by_history(checkout, portable, known) or _by_path(f"path:{place}", portable, known)
    if not found:
        name = (origin or place).replace("\\", "/").rpartition("/")[2]
        return _new_project(name, [*portable, f"path:{place}", *clones[:1]], known)
    free = [alias for alias in portable if not _holding(alias, known)]
    return found.with_aliases([*free, f"path:{place}", *clones[:1]])


def normalise_url(url: str) -> str:
    """`host/owner/name`, the same for every protocol, port, user and letter case."""
    scheme, separator, rest = url.strip().partition("://")
    address = (rest if separator else scheme).rpartition("@")[2]
    address = re.sub(r"[?#].*", "", address)
    address = re.sub(r"^([^/]*?):\d*(?=/)", r"\1", address) if separator else address.replace(":", "/", 1)
    return "/".join(filter(None, address.lower().split("/"))).removesuffix(".git")


def _holding(alias: str, known: Sequence[Project]) -> list[Project]:
    return [project for project in known if alias in project.aliases]


def _new_project(name: str, aliases: list[str], known: Sequence[Project]) -> Project:
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "project"
    id = f"{slug}-{derived_id(aliases[0])[:10]}"
    if any(project.id == id for project in known):  # Another repository once stood at this path.
        id = f"{slug}-{derived_id(*aliases)[:10]}"
    return Project(id, name or slug, tuple(aliases))


def _by_history(checkout: Checkout, portable: list[str], known: Sequence[Project]) -> Project | None:
    """A project with the same root commit, unless both have origins: that is a fork."""
    if not portable or portable[0].startswith("root:"):
        return next((project for alias in portable for project in _holding(alias, known)), None)
    roots = {root: it for it in known if not it.known_as("origin") for root in it.known_as("root")}
    if not roots or not checkout.commit:
        return None
    present = _ask_once(checkout, checkout.commit, "--no-walk", "--ignore-missing", *roots)
    return next((roots[root] for root in present.split() if root in roots), None)


def _by_path(path: str, portable: list[str], known: Sequence[Project]) -> Project | None:
    """A plain folder that has since become a repository, or a repository that is still empty."""
    for project in _holding(path, known):
        has_history = any(alias.startswith(PORTABLE) for alias in project.aliases)
        if not has_history and not (portable and project.known_as("clone")):
            return project
    return None


def _root_alias(checkout: Checkout) -> list[str]:
    if not checkout.commit:
        return []
    root = _ask_once(checkout, checkout.commit, "--max-parents=0", "--first-parent", checkout.commit)
    return [f"root:{root}"] if root else []


@lru_cache(maxsize=256)
def _ask_once(checkout: Checkout, _at_commit: str, *arguments: str) -> str:
    # `--missing` keeps a partial clone from fetching what it lacks.
    return checkout.git("rev-list", "--missing=allow-any", *arguments, "--")


def _lineage(checkout: Checkout) -> tuple[list[str], str | None]:
    """The `clone:` aliases of a repository and of the local ones it was cloned from, and their origin."""
    clones = []
    for _ in range(_MAX_CLONE_CHAIN):
        clones += _clone_alias(checkout.common_folder)
        url = _origin_url(_read(f"{checkout.common_folder}/config")).removeprefix("file://")
        if not url or re.match(r"[^/\\]{2,}:", url):
            return clones, normalise_url(url) or None
        source = os.path.realpath(checkout.root / url).removesuffix(f"{os.sep}.git")
        if not (git_folder := _git_folder(source)):
            is_bare = os.path.isfile(f"{source}/HEAD") or os.path.isfile(f"{source}.git/HEAD")
            return clones, source.removesuffix(".git") if is_bare else None
        checkout = Checkout(Path(source), git_folder)
    return clones, None


def _clone_alias(common_folder: str) -> list[str]:
    # Git writes `description` once, when it makes the folder. An inode alone would be reused.
    for name in ("description", "objects/info"):
        try:
            made = os.stat(f"{common_folder}/{name}")
        except OSError:
            continue
        return [f"clone:{made.st_ino:x}-{made.st_mtime_ns:x}"]
    return []


def _origin_url(config: str) -> str:
    in_origin = False
    for line in map(str.strip, config.splitlines()):
        if line.startswith("["):
            in_origin = line.lower().startswith('[remote "origin"]')
        elif in_origin and line.partition("=")[0].strip().lower() == "url":
            return line.partition("=")[2].strip().strip('"').replace("\\\\", "\\").replace("\0", "")
    return ""


def _git_folder(place: str) -> str | None:
    found = os.path.join(place, ".git")
    if link := _read(found).partition("gitdir: ")[2]:
        found = os.path.realpath(os.path.join(place, link.replace("\0", "")))
    return found if os.path.isfile(f"{found}/HEAD") else None


def _above(place: str) -> Iterator[str]:
    """The enclosing folders, nearest first, short of the file system's root."""
    while (place := os.path.dirname(place)) != os.path.dirname(place):
        yield place


def _read(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""


def _git(git_folder: str, search_path: str, *arguments: str) -> str:
    import subprocess

    command = ["git", f"--git-dir={git_folder}", *arguments]
    try:
        done = subprocess.run(
            command, env={"PATH": search_path}, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError:
        return ""
    return "" if done.returncode else os.fsdecode(done.stdout).strip()
