"""The files of a checkout that are worth reading, found as git finds them."""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mnemo.code import git, skipping
from mnemo.code.languages import is_in, languages_named
from mnemo.code.memo import per_call
from mnemo.code.source import read, stamp
from mnemo.errors import ConfigError, UsageError
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILES = (".gitignore", ".mnemoignore")
MAX_PATHSPECS = 50
TICK_NS = 12_000_000

Rules = tuple[tuple[str, "GitIgnoreSpec"], ...]
"""Ignore files from the outermost inwards, each with the folder that it lies in."""


@dataclass(slots=True)
class Walked:
    """Paths from the checkout's root. Files and folders come with their `stamp`; the root is ``""``."""

    files: dict[str, int] = field(default_factory=dict)
    folders: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def _settled_stamp(status: os.stat_result) -> int:
    """File times move in ticks, so what was written in this very tick gets a stamp that will not match."""
    now = time.time_ns()
    return now if 0 <= now - status.st_ctime_ns < TICK_NS else stamp(status)


def is_under(path: str, tops: "set[str] | frozenset[str]") -> bool:
    """Whether the path is one of `tops` or lies below one."""
    while path not in tops:
        if not path:
            return False
        path = path.rpartition("/")[0]
    return True


def globs(patterns: Iterable[str]) -> "GitIgnoreSpec":
    """Patterns as in `.gitignore`. As in git, one that is malformed matches nothing."""
    from pathspec import GitIgnoreSpec

    valid: list[Any] = []
    for pattern in patterns:
        try:
            valid.extend(GitIgnoreSpec.from_lines([pattern], backend="simple").patterns)
        except ValueError:
            continue
    return GitIgnoreSpec(valid, backend="simple")


def patterns_from(ws: Workspace, paths: Sequence[str]) -> list[str]:
    """Patterns count from the root, and also from the working folder."""
    root = ws.checkout.root
    patterns = []
    for given in paths:
        located = os.path.relpath(os.path.join(os.path.realpath(ws.folder), given), root).replace(os.sep, "/")
        patterns += [given] if given.startswith("!") else [given, "*" if located == "." else f"/{located}"]
    return ["*", *patterns] if all(pattern.startswith("!") for pattern in patterns) and patterns else patterns


def walk(ws: Workspace, tops: Sequence[str] = ("",)) -> Walked:
    """Everything at or under these paths. Links are never followed."""
    return _Walker(ws, tops).run()


walk_once = per_call(walk)
"""For the search for lost refs, of which one call may have many."""


class _Walker:
    def __init__(self, ws: Workspace, tops: Sequence[str]) -> None:
        self.ws = ws
        self.tops = frozenset(tops)
        self.on_the_way = {top.rsplit("/", cut)[0] for top in tops for cut in range(1, top.count("/") + 1)}
        self.ignored = git.ignored(ws, [] if "" in tops or len(tops) > MAX_PATHSPECS else tops)
        self.ignore_files = IGNORE_FILES if self.ignored is None else IGNORE_FILES[1:]
        self.excluded = globs(ws.config.code.exclude) if ws.config.code.exclude else None
        self.own = os.path.realpath(ws.home.cache.parent)
        try:
            self.languages = languages_named(ws.config.code.languages)
        except UsageError as error:
            raise ConfigError(f"code.languages: {error.message}", error.hint) from error
        self.found = Walked()

    def run(self) -> Walked:
        stack: list[tuple[str, Rules, bool]] = [("", (), "" in self.tops)]
        while stack:
            folder, rules, wanted = stack.pop()
            location = os.path.join(self.ws.checkout.root, folder)
            try:
                before = _settled_stamp(os.stat(location))
                entries = {entry.name: entry for entry in os.scandir(location)}
            except OSError:
                self.found.skipped[f"{folder}/"] = "unreadable"
                continue
            if folder and (reason := self._foreign(entries)):
                self.found.skipped[f"{folder}/"] = reason
                continue
            if wanted:
                self.found.folders[folder] = before
            prefix = f"{folder}/" if folder else ""
            rules += self._rules_in(prefix, entries)
            for name, entry in entries.items():
                path = prefix + name
                inside = wanted or path in self.tops
                if (inside or path in self.on_the_way) and self._visit(path, entry, rules):
                    stack.append((path, rules, inside))
        return self.found

    def _visit(self, path: str, entry: os.DirEntry[str], rules: Rules) -> bool:
        """Record a file or a skip. True for a folder to go into."""
        if entry.name in (".git", ".hg", ".svn", ".jj"):
            return False
        is_folder = entry.is_dir(follow_symlinks=False)
        shown = f"{path}/" if is_folder else path
        reason = self._ignored(path, shown, rules) or self._unwanted(path, entry, is_folder)
        if not reason and not is_folder:
            try:
                self.found.files[path] = _settled_stamp(entry.stat(follow_symlinks=False))
            except OSError:
                reason = "unreadable"
        if reason:
            self.found.skipped[shown.encode(errors="replace").decode()] = reason
        return is_folder and not reason

    def _foreign(self, entries: dict[str, os.DirEntry[str]]) -> str | None:
        # A plain folder of repositories is learned whole; a worktree in it would repeat one of them.
        if ".git" in entries and (self.ws.checkout.is_git or entries[".git"].is_file()):
            return "another checkout"
        return "dependencies" if "pyvenv.cfg" in entries or "conda-meta" in entries else None

    def _rules_in(self, prefix: str, entries: dict[str, os.DirEntry[str]]) -> Rules:
        files = (read(self.ws.checkout.root, prefix + name) for name in self.ignore_files if name in entries)
        return tuple((prefix, globs(file.lines)) for file in files if file)

    def _ignored(self, path: str, shown: str, rules: Rules) -> str | None:
        if self.excluded and self.excluded.match_file(shown):
            return "code.exclude"
        for prefix, spec in reversed(rules):
            if (verdict := spec.check_file(shown[len(prefix) :]).include) is not None:
                return "ignored" if verdict else None
        return "ignored" if self.ignored and path in self.ignored else None

    def _unwanted(self, path: str, entry: os.DirEntry[str], is_folder: bool) -> str | None:
        if not entry.name.isprintable():
            return "unprintable name"
        if entry.is_symlink():
            return "link"
        if is_folder:
            if entry.name in (".ssh", ".aws", ".gnupg"):
                return skipping.SECRET
            if entry.path == self.own:
                return "mnemo's home"
            return "dependencies" if entry.name in skipping.DEPENDENCY_FOLDERS else None
        if not entry.is_file(follow_symlinks=False):
            return "not a plain file"
        return skipping.by_name(path) or (None if is_in(path, self.languages) else "code.languages")
