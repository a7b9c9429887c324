"""Prompts made from real histories, each with the earlier commit that it should bring, or with none.

The labels follow from the commits themselves. docs/benchmarks/history.md describes the set.
"""

import random
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

MOST_LINKED = 100
UNRELATED = 50
"""From each repository, so that none decides alone."""
LEAST_WORDS = 10
_MOST_FILES = 20
_LEAST_HISTORY = 100

_REFERENCE = re.compile(
    r"(?:https?://\S+/commits?/)?\b(?P<hash>[0-9a-f]{7,40})\b|(?:https?://\S+/pull/|(?<![\w/])#)(?P<number>\d+)"
)
_REPAIRS = re.compile(r"(?i)\b(?:fix|revert|regress|bug|broke|restor)")
_GIVEAWAYS = re.compile(
    r"(?ims)<!--.*?-->|https?://\S+|\(?#\d+\)?|\b(?=[a-f]*\d)[0-9a-f]{6,40}\b"
    r'|^[* ]*revert:? "[^\n]*|^this reverts commit[^\n]*|^changes made to[^\n]*|^[\w-]+-(?:by|id|checkpoint):[^\n]*'
)


@dataclass(frozen=True)
class Case:
    clone: str
    head: str
    """The history is this commit and its ancestors, less those that are `hidden`."""
    prompt: str
    linked: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Commit:
    hash: str
    parents: list[str]
    author: str
    message: str
    paths: frozenset[str]

    @property
    def subject(self) -> str:
        return re.sub(r"\s*\(#\d+\)\s*$", "", self.message.partition("\n")[0])


def cases(clone: Path) -> list[Case]:
    """Oldest first."""
    commits = _log(clone)
    changes = [it for it in commits.values() if len(it.parents) == 1 and "[bot]" not in it.author]
    names = {it.hash[:7]: it for it in changes}
    names |= {f"#{n[1]}": it for it in changes if (n := re.match(r".*\(#(\d+)\) *$", it.message, re.M))}
    random.Random(0).shuffle(changes)
    linked: dict[str, Case] = {}
    unrelated: dict[str, Case] = {}
    for later in changes:
        blamed = [it for it in _blamed(later, names) if it is not later and it.paths & later.paths]
        prompt, head = _account(later, blamed), later.parents[0]
        if len(re.findall(r"\w+", prompt)) < LEAST_WORDS:
            continue
        if blamed and len(linked) < MOST_LINKED:
            history = _ancestors(commits, head)
            if named := tuple(it.hash for it in blamed if it.hash in history):
                linked[later.hash] = Case(str(clone), head, prompt, named)
        elif not blamed and len(unrelated) < UNRELATED and 0 < len(later.paths) <= _MOST_FILES:
            history = _ancestors(commits, head)
            hidden = tuple(sorted(hash for hash in history if commits[hash].paths & later.paths))
            if len(history) - len(hidden) >= _LEAST_HISTORY and _REPAIRS.search(later.message):
                unrelated[later.hash] = Case(str(clone), head, prompt, hidden=hidden)
    found = linked | unrelated
    return [found[hash] for hash in reversed(commits) if hash in found]


def _blamed(later: _Commit, names: Mapping[str, _Commit]) -> Iterator[_Commit]:
    """The commits that a fix or a revert names."""
    for found in _REFERENCE.finditer(later.message) if _REPAIRS.search(later.message) else ():
        if named := names.get(found["hash"][:7] if found["hash"] else f"#{found['number']}"):
            yield named


def _account(later: _Commit, blamed: Sequence[_Commit]) -> str:
    """Its message without hashes, numbers of pull requests, links, or the subject of a commit that it names."""
    text = _GIVEAWAYS.sub("", later.message)
    for it in blamed:
        text = re.sub(r"\s+".join(map(re.escape, it.subject.split())), "", text, flags=re.IGNORECASE)
    return re.sub(r"\s*\n\s*\n\s*", "\n\n", text).strip()


def _ancestors(commits: Mapping[str, _Commit], head: str) -> set[str]:
    found = {head}
    for it in commits.values():
        if it.hash in found:
            found.update(it.parents)
    return found


def _log(clone: Path) -> dict[str, _Commit]:
    """By hash, children before their parents."""
    options = ["--date-order", "-z", "--name-only", "--no-renames", "--format=%x01%H%x00%P%x00%an%x00%B"]
    log = subprocess.run(["git", "-C", clone, "log", *options], check=True, capture_output=True).stdout
    records = (record.split("\0") for record in log.decode(errors="replace").split("\x01")[1:])
    return {
        hash: _Commit(hash, parents.split(), author, message, frozenset(filter(None, map(str.strip, paths))))
        for hash, parents, author, message, *paths in records
    }
