"""The few questions that are put to git. Each has an answer where git has none."""

import re
from collections.abc import Iterator, Sequence

from mnemo.code.memo import per_call
from mnemo.code.source import MAX_FILE_BYTES, Source
from mnemo.git import ask
from mnemo.workspace import Workspace

_COMMIT = re.compile(r"[0-9a-f]{7,64}")


def ignored(ws: Workspace, paths: Sequence[str]) -> set[str] | None:
    """The untracked files and folders that git ignores, under these paths. None where git cannot say."""
    options = ["--others", "--ignored", "--exclude-standard", "--directory"]
    output = _run(ws, "ls-files", "-z", *options, "--", *paths)
    return None if output is None else {name.rstrip("/") for name in _names(output)}


def file_at(ws: Workspace, commit: str | None, path: str) -> Source | None:
    content = _git(ws, "cat-file", "blob", f"{commit}:{path}") if _is_commit(commit) else None
    return None if content is None else Source(path, content[: MAX_FILE_BYTES + 1])


def untouched_since(ws: Workspace, commit: str) -> set[str]:
    """The files of a commit that are still as they were in it."""
    if not _is_commit(commit):
        return set()
    files = _names(_git(ws, "ls-tree", "-r", "-z", "--name-only", commit))
    return set(files).difference(_names(_git(ws, "diff-index", "-z", "--name-only", commit, "--")))


def files_naming(ws: Workspace, commit: str, symbol: str | None, path: str) -> Iterator[str]:
    """A few files of a commit that have since gone or changed, and hold the symbol's name if there is one."""
    if _is_commit(commit):
        changed = _names(
            _git(
                ws,
                "diff-index",
                "-z",
                "--name-only",
                f"--diff-filter={'DM' if symbol else 'D'}",
                commit,
                "--",
            )
        )
        alike = [name for name in changed if name.rpartition(".")[2] == path.rpartition(".")[2]][:500]
        if alike and symbol:
            holders = _git(ws, "grep", "-lzwF", "-e", symbol.rpartition(".")[2], commit, "--", *alike)
            alike = [name.partition(":")[2] for name in _names(holders)]
        yield from alike[:20]


def commits_touching(ws: Workspace, path: str, since: str | None) -> list[str]:
    """Oldest first."""
    if not _is_commit(since):
        return []
    return (_git(ws, "rev-list", "--reverse", f"{since}..HEAD", "--", path) or b"").decode().split()


def _is_commit(commit: str | None) -> bool:
    """A ref can be written by hand or arrive by sync, so its commit must not pass for an option."""
    return bool(commit and _COMMIT.fullmatch(commit))


def _names(output: bytes | None) -> list[str]:
    return (output or b"").decode(errors="surrogateescape").split("\0")[:-1]


def _run(ws: Workspace, *arguments: str) -> bytes | None:
    return ask(ws.checkout.root, ws.env, *arguments) if ws.checkout.is_git else None


_git = per_call(_run)
