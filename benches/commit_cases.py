"""Prompts made from real histories, each with the earlier commit that it should bring, or with none.

The labels follow from the commits themselves. docs/benchmarks/history.md describes the set.
"""

import random
import re
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

MOST_LINKED = 100
UNRELATED = 20
"""From each repository, so that none decides alone."""
LEAST_WORDS = 10
_MOST_FILES = 20
_LEAST_HISTORY = 100
_LEAST_TITLE = 4
_FEW = 30
_LATER = 300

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
    set: str
    text: str
    history: Sequence[str]
    """The hashes of the commits that mnemo is to see, newest first."""
    linked: Collection[str] = ()
    failed: bool = False
    session: str = ""
    """Cases with the same one are played as one conversation."""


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
    """Each account as it is, as its first line, in a short history, and long afterwards. Oldest first in each."""
    commits, chance = _log(clone), random.Random(0)
    order, found = list(commits), []
    for later, text, named in _accounts(commits):
        before = _ancestors(commits, later.parents[0])
        # A change with no precedent is made by leaving out every commit that touched one of its files.
        history = [it for it in before if named or not commits[it].paths & later.paths]
        case = Case("account", text, history, named)
        few = {*named, *chance.sample(history, min(_FEW, len(history)))}
        found += [case, replace(case, set="short history", history=[it for it in history if it in few])]
        if len((title := text.partition("\n")[0]).split()) >= _LEAST_TITLE:
            found.append(replace(case, set="first line", text=title))
        place = order.index(later.hash)
        since = (it for it in order[max(0, place - _LATER) : place] if not commits[it].paths & later.paths)
        found.append(replace(case, set="long after", history=[*since, *history]))
    return sorted(found, key=lambda case: case.set.replace("first line", "account"))


def _accounts(commits: Mapping[str, _Commit]) -> list[tuple[_Commit, str, list[str]]]:
    """Fixes and reverts, oldest first, each with its account of the problem and the commits that it names."""
    changes = [it for it in commits.values() if len(it.parents) == 1 and "[bot]" not in it.author]
    names = {it.hash[:7]: it for it in changes}
    names |= {f"#{n[1]}": it for it in changes if (n := re.match(r".*\(#(\d+)\) *$", it.message, re.M))}
    random.Random(0).shuffle(changes)
    linked: dict[str, tuple[_Commit, str, list[str]]] = {}
    unrelated = linked.copy()
    for later in (it for it in changes if _REPAIRS.search(it.message)):
        blamed = [it for it in _named_in(later, names) if it is not later and it.paths & later.paths]
        if len(re.findall(r"\w+", text := _account(later, blamed))) < LEAST_WORDS:
            continue
        if blamed and len(linked) < MOST_LINKED:
            before = _ancestors(commits, later.parents[0])
            if named := [it.hash for it in blamed if it.hash in before]:
                linked[later.hash] = later, text, named
        elif not blamed and len(unrelated) < UNRELATED and 0 < len(later.paths) <= _MOST_FILES:
            before = _ancestors(commits, later.parents[0])
            if sum(not commits[it].paths & later.paths for it in before) >= _LEAST_HISTORY:
                unrelated[later.hash] = later, text, []
    found = linked | unrelated
    return [found[hash] for hash in reversed(commits) if hash in found]


def _named_in(later: _Commit, names: Mapping[str, _Commit]) -> Iterator[_Commit]:
    for found in _REFERENCE.finditer(later.message):
        if named := names.get(found["hash"][:7] if found["hash"] else f"#{found['number']}"):
            yield named


def _account(later: _Commit, blamed: Sequence[_Commit]) -> str:
    """Its message without hashes, numbers of pull requests, links, or the subject of a commit that it names."""
    text = _GIVEAWAYS.sub("", later.message)
    for it in blamed:
        text = re.sub(r"\s+".join(map(re.escape, it.subject.split())), "", text, flags=re.IGNORECASE)
    return re.sub(r"\s*\n\s*\n\s*", "\n\n", text).strip()


def _ancestors(commits: Mapping[str, _Commit], head: str) -> list[str]:
    found = {head}
    for it in commits.values():
        if it.hash in found:
            found.update(it.parents)
    return [hash for hash in commits if hash in found]


def _log(clone: Path) -> dict[str, _Commit]:
    """By hash, children before their parents."""
    options = ["--date-order", "-z", "--name-only", "--no-renames", "--format=%x01%H%x00%P%x00%an%x00%B"]
    log = subprocess.run(["git", "-C", clone, "log", *options], check=True, capture_output=True).stdout
    records = (record.split("\0") for record in log.decode(errors="replace").split("\x01")[1:])
    return {
        hash: _Commit(hash, parents.split(), author, message, frozenset(filter(None, map(str.strip, paths))))
        for hash, parents, author, message, *paths in records
    }
