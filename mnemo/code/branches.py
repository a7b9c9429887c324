"""Whether a memory was written on a git branch whose work has not reached this checkout."""

import re
from functools import lru_cache
from itertools import pairwise

from mnemo.checkout import Checkout
from mnemo.records import Memory
from mnemo.workspace import Workspace

_TRUNKS = ("main", "master", "trunk", "develop")
_ENOUGH = 0.8
"""Of a branch's changed lines, the share that a squashed or rebased copy holds. Review changes some."""
_MAX_FILES = 50
_MAX_COMMITS = 2000
_PATCH = ("-U0", "--no-color", "--no-ext-diff", "--no-textconv", "--no-renames")


def unmerged_branch(ws: Workspace, memory: Memory) -> str | None:
    """The branch that it was written on, unless that is this one or git shows that it was merged."""
    checkout, branch = ws.checkout, memory.branch
    if not branch or branch in _TRUNKS or memory.scope != ws.project.id:
        return None
    if branch == checkout.branch or not checkout.commit:
        return None
    return None if _has_arrived(checkout, checkout.commit, ws.once(_refs), branch) else branch


def _refs(ws: Workspace) -> str:
    return ws.checkout.git(
        "for-each-ref", "--format=%(objectname) %(refname) %(symref)", "refs/heads", "refs/remotes"
    )


@lru_cache(maxsize=256)
def _has_arrived(checkout: Checkout, commit: str, refs: str, branch: str) -> bool:
    """Git is not asked again until the checkout or a branch has moved."""
    name, moves = re.escape(branch), _moves(checkout, commit, refs)
    said = "\n".join(message for _, _, message in moves)
    if re.search(rf"(?m)/HEAD refs/remotes/[^/]+/{name}$", refs):
        return True
    if renamed := re.search(rf"(?m)^Branch: renamed refs/heads/{name} to refs/heads/(\S+)", said):
        if renamed[1] in (checkout.branch, *_TRUNKS):
            return True
        name = re.escape(renamed[1])
    tips = re.findall(rf"(?m)^(\w+) refs/(?:heads|remotes/[^/]+)/{name}(?: |$)", refs)
    tips += [
        before for before, _, message in moves if re.match(rf"checkout: moving from {name} to ", message)
    ]
    if not tips:
        merges = checkout.git("log", "--merges", f"-{_MAX_COMMITS}", "--format=%s", commit, "--")
        return bool(re.search(rf"(?mi)^(?:merge|pull)(?: .*?)?[ '/]{name}(?:[':\s]|$)", f"{said}\n{merges}"))
    entered = [move for move in moves if re.fullmatch(rf"checkout: moving from \S+ to {name}", move[2])]
    if entered and entered[-1][:2] == (tips[0], tips[0]):  # Nothing was ever committed on it.
        return False
    return _holds(checkout, commit, tips[0])


@lru_cache(maxsize=8)
def _moves(checkout: Checkout, _commit: str, _refs: str) -> list[tuple[str, str, str]]:
    """The reflog, latest first, as the commits before and after, and a message. It outlives a branch."""
    moves = []
    for head in ("HEAD", "main-worktree/HEAD")[: 1 + (checkout.git_folder != checkout.common_folder)]:
        lines = checkout.git("log", "-g", "--format=%H %gs", head, "--").splitlines()
        entries = [line.partition(" ") for line in lines]
        moves += [(earlier[0], later[0], later[2]) for later, earlier in pairwise(entries)]
    return moves


def _holds(checkout: Checkout, commit: str, tip: str) -> bool:
    """Whether the commit descends from the tip, or its history has made the same changes."""
    base = checkout.git("merge-base", commit, tip)
    if base in ("", tip):
        return bool(base)
    files = checkout.git("diff", "--name-only", "--no-renames", "-z", base, tip, "--").split("\0")
    paths = list(filter(None, files))[:_MAX_FILES]
    own = _changes(checkout.git("diff", *_PATCH, base, tip, "--", *paths))
    since = checkout.git("log", "--format=", f"-{_MAX_COMMITS}", *_PATCH, f"{base}..{commit}", "--", *paths)
    return bool(own) and len(own & _changes(since)) >= _ENOUGH * len(own)


def _changes(patch: str) -> set[str]:
    return set(re.findall(r"(?m)^(?:[+-](?!\+\+ |-- )|Binary files ).*", patch))
