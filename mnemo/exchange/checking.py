"""`check`: which shared memories a change has made doubtful. It reads only the checkout, so it runs in CI."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mnemo.checkout import Checkout
from mnemo.code.refs.staleness import RefChange, made_doubtful
from mnemo.errors import InvalidInput, UsageError
from mnemo.project import find_checkout
from mnemo.records import CHECKOUT, Memory, text_digest
from mnemo.redact import redact
from mnemo.storage import intake
from mnemo.storage.formats import shared_file

_TARGET_VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
_USUAL_BASES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


@dataclass(frozen=True, slots=True)
class Doubtful:
    id: str
    name: str
    path: str
    text: str
    changes: list[RefChange]


@dataclass(frozen=True, slots=True)
class FileProblem:
    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class CheckedChange:
    base: str
    """The commit at which the change began."""
    checked: int
    doubtful: list[Doubtful]
    problems: list[FileProblem]
    """Files that reach nobody as they are, or that hold a secret."""

    @property
    def exit_status(self) -> int:
        return int(bool(self.doubtful or self.problems))


def check(folder: Path, env: Mapping[str, str], base: str | None) -> CheckedChange:
    checkout = find_checkout(folder, (), env)
    start = _start(checkout, env, base)
    found = shared_file.listing(checkout.root)
    memories, problems = [], dict(found.refused)
    for path in found.files:
        try:
            written = shared_file.read(checkout.root, path, CHECKOUT)
        except InvalidInput as error:
            problems[path] = str(error)
            continue
        memories.append(intake.redacted_memory(written, personal=False))
        if memories[-1] != written:
            problems[path] = "It holds a secret. Take that out, and replace it if it was pushed."
    retired = {
        name for memory in memories for name in memory.supersedes if name not in (memory.id, memory.name)
    }
    standing = [memory for memory in memories if retired.isdisjoint((memory.id, memory.name))]
    doubtful = [
        Doubtful(memory.id, memory.name, memory.imported_from, memory.text, changes)
        for memory, changes in made_doubtful(checkout, standing, start)
        if not _is_written_for_it(checkout, start, memory)
    ]
    listed = [FileProblem(path, redact(reason)[0]) for path, reason in sorted(problems.items())]
    return CheckedChange(start, len(standing), doubtful, listed)


def _start(checkout: Checkout, env: Mapping[str, str], base: str | None) -> str:
    """Where the change left its base, so that what the base has gained since is not blamed on it."""
    if not checkout.is_git:
        raise UsageError(f"{checkout.root} is not a git checkout.", "Run it in the repository.")
    targets = [f"origin/{env[name]}" for name in _TARGET_VARIABLES if env.get(name)]
    names = [base, f"origin/{base}"] if base else targets or _USUAL_BASES
    for name in names:
        if start := checkout.git("merge-base", "--end-of-options", "HEAD", name):
            return start
    raise UsageError(
        f"Git finds no commit that this checkout shares with {redact(names[0])[0][:80]}.",
        "Name the base, as in `mnemo check origin/main`. In CI, fetch the whole history.",
    )


def _is_written_for_it(checkout: Checkout, start: str, memory: Memory) -> bool:
    """Whether the change itself gave it its text. A new one that remembers its code may be outdated already."""
    before = checkout.git("cat-file", "blob", f"{start}:{memory.imported_from}")
    if not before:
        return not any(ref.digest for ref in memory.refs)
    try:
        earlier = shared_file.parse(before.encode(errors="replace"), "", CHECKOUT, memory.created_at)
    except InvalidInput:
        return False
    return text_digest(intake.redacted_memory(earlier, personal=False).text) != text_digest(memory.text)
