"""A checkout: its files, its branch and commit, and what its git folder says of where it came from."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import ClassVar

from mnemo.errors import InvalidInput
from mnemo.git import ask

_MAX_CLONE_CHAIN = 4
_REFTABLE_HEAD = "ref: refs/heads/.invalid"


@dataclass(frozen=True)
class Checkout:
    """A git work tree, or a plain folder. Git's files are read when first needed."""

    root: Path
    git_folder: str | None = None
    search_path: str = field(default=os.defpath, compare=False, repr=False)
    """Where to look for git, on the rare paths that run it."""

    has_files: ClassVar[bool] = True

    def resolve(self, path: str) -> str | None:
        """The real location of a path from the root, or None where that is outside the checkout or in `.git`."""
        if "\0" in path:
            return None
        top = os.path.join(self.root, "")
        real = top + path if _is_direct(top, path) else os.path.realpath(os.path.join(top, path))
        inside = (real + os.sep).startswith(top) and ".git" not in real[len(top) :].lower().split(os.sep)
        return real if inside else None

    def exists(self, path: str | Path) -> bool:
        """Whether anything is at a path, which counts from the root."""
        return self.has_files and os.path.exists(os.path.join(self.root, path))

    def path_from_root(self, given: str, folder: Path) -> str:
        """A path as a user gives it, from their working folder or from the root."""
        real = self._located(given.replace("\\", "/"), folder)
        if real is None:
            raise InvalidInput(
                f"{given} is outside the checkout's working files.", "Give a path from the checkout's root."
            )
        return "/".join(Path(real).relative_to(self.root).parts)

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
        return found if len(found) in (40, 64) and is_commit(found) else None

    @cached_property
    def common_folder(self) -> str:
        """The git folder that all of the repository's worktrees share."""
        shared = _read(f"{self.git_folder}/commondir")
        return (
            os.path.realpath(os.path.join(self.git_folder or "", shared)) if shared else str(self.git_folder)
        )

    @cached_property
    def clone(self) -> str | None:
        """Its `clone:` alias, which its worktrees share."""
        return next(iter(_clone_alias(self.common_folder)), None) if self.is_git else None

    @cached_property
    def lineage(self) -> tuple[list[str], str | None]:
        """The `clone:` aliases of this repository and of the local ones it was cloned from, and their origin.

        The origin is empty where there is none, and None where it is a folder that is gone.
        """
        return _lineage(self) if self.is_git else ([], None)

    @property
    def origin(self) -> str | None:
        return self.lineage[1]

    @property
    def remotes(self) -> list[str]:
        """The normalised URLs of all its remotes."""
        urls = re.findall(r"(?im)^\s*url\s*=(.*)$", _read(f"{self.common_folder}/config"))
        return list(map(normalise_url, urls))

    @property
    def place(self) -> str:
        """The folder of the main work tree."""
        common = self.common_folder
        return os.path.dirname(common) if os.path.basename(common) == ".git" else str(self.root)

    @property
    def name(self) -> str:
        """What a new project of its own is called."""
        return (self.origin or self.place).replace("\\", "/").rpartition("/")[2]

    @property
    def first_commit(self) -> str | None:
        """This walks the whole history."""
        if not self.commit:
            return None
        return self.commits("--max-parents=0", "--first-parent", self.commit) or None

    def commits(self, *arguments: str) -> str:
        """What `git rev-list` prints. It is not asked again while the checkout is at the same commit."""
        return _ask_once(self, self.commit, *arguments)

    def git(self, *arguments: str) -> str:
        """What a git command prints here, as text; empty if it fails."""
        return os.fsdecode(self.ask(*arguments) or b"").strip()

    def ask(self, *arguments: str, input: bytes = b"") -> bytes | None:
        """What a git command prints here, or None if it fails. The caller's own git settings do not apply."""
        env = {"PATH": self.search_path, "GIT_FLUSH": "0"}
        return ask(self.root, env, f"--git-dir={self.git_folder}", *arguments, input=input)

    def _located(self, path: str, folder: Path) -> str | None:
        options = (self.resolve(os.path.join(base, path)) for base in (folder, self.root))
        return min(filter(None, options), key=lambda real: not os.path.exists(real), default=None)

    @cached_property
    def _head(self) -> str:
        return _read(f"{self.git_folder}/HEAD") if self.is_git else ""

    def _packed(self, ref: str) -> str:
        before, found, _ = f"{_read(f'{self.common_folder}/packed-refs')}\n".partition(f" {ref}\n")
        return before.rpartition("\n")[2] if found else ""


class NoCheckout(Checkout):
    """What a caller on another machine gets: no files, no branch and no commit. `root` is only a name."""

    has_files = False

    def resolve(self, path: str) -> None:
        return None

    def _located(self, path: str, folder: Path) -> str | None:
        path = posixpath.normpath(path)
        return None if path.startswith("/") or path.split("/")[0] == ".." else str(self.root / path)


def normalise_url(url: str) -> str:
    """`host/owner/name`, the same for every protocol, port, user and letter case."""
    scheme, separator, rest = url.strip().partition("://")
    address = (rest if separator else scheme).rpartition("@")[2]
    address = re.sub(r"[?#].*", "", address)
    address = re.sub(r"^([^/]*?):\d*(?=/)", r"\1", address) if separator else address.replace(":", "/", 1)
    return "/".join(filter(None, address.lower().split("/"))).removesuffix(".git")


def is_url(remote: str) -> bool:
    """As git tells one from a path."""
    return bool(re.match(r"[^/\\]{2,}:", remote))


def is_commit(commit: str | None) -> bool:
    """A ref can be written by hand or arrive by sync, so its commit must not pass for an option."""
    return bool(commit and 7 <= len(commit) <= 64 and not commit.strip("0123456789abcdef"))


def git_folder_of(place: str) -> str | None:
    found = os.path.join(place, ".git")
    if link := _read(found).partition("gitdir: ")[2]:
        found = os.path.realpath(os.path.join(place, link.replace("\0", "")))
    return found if os.path.isfile(f"{found}/HEAD") else None


def _is_direct(top: str, path: str) -> bool:
    """Whether it passes no link. The root is real already, and `realpath` would look at all of it again."""
    parts = path.split("/")
    if os.name == "nt" or not {"", ".", ".."}.isdisjoint(parts):
        return False
    return not any(os.path.islink(top + step) for step in accumulate(parts, "{}/{}".format))


@lru_cache(maxsize=256)
def _ask_once(checkout: Checkout, _at_commit: str | None, *arguments: str) -> str:
    # `--missing` keeps a partial clone from fetching what it lacks.
    return checkout.git("rev-list", "--missing=allow-any", *arguments, "--")


def _lineage(checkout: Checkout) -> tuple[list[str], str | None]:
    clones = []
    for _ in range(_MAX_CLONE_CHAIN):
        clones += _clone_alias(checkout.common_folder)
        url = _origin_url(_read(f"{checkout.common_folder}/config")).removeprefix("file://")
        if not url or is_url(url):
            return clones, normalise_url(url)
        source = os.path.realpath(checkout.root / url).removesuffix(f"{os.sep}.git")
        if not (git_folder := git_folder_of(source)):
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


def _read(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""
