"""The one place that runs git."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subprocess import CompletedProcess

ANSWER_SECONDS = 60

# A git hook that runs mnemo has these set for its own repository.
_LOCATING = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_NAMESPACE", "GIT_PREFIX"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
)
# Git before 2.39.4 knows only the second.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
_READING = ("--literal-pathspecs", "--no-optional-locks", "-c", "core.fsmonitor=false")


def run(
    folder: Path,
    env: Mapping[str, str],
    *arguments: str,
    input: bytes = b"",
    timeout: float | None = None,
    umask: int = -1,
) -> "CompletedProcess[bytes]":
    """Git never prompts here. Raises what `subprocess.run` does, but not for a failing status."""
    import subprocess

    own = {name: value for name, value in env.items() if name not in _LOCATING}
    return subprocess.run(
        ["git", *arguments],
        cwd=folder,
        env=own | {"GIT_TERMINAL_PROMPT": "0"},
        input=input,
        capture_output=True,
        timeout=timeout,
        umask=umask,
    )


def ask(folder: Path, env: Mapping[str, str], *arguments: str, input: bytes = b"") -> bytes | None:
    """What a question about a user's repository prints, or None. It writes nothing, and fetches nothing."""
    from subprocess import SubprocessError

    try:
        done = run(folder, {**env, **_OFFLINE}, *_READING, *arguments, input=input, timeout=ANSWER_SECONDS)
    except (OSError, ValueError, SubprocessError):
        return None
    return None if done.returncode else done.stdout
