"""Rewriting a `mnemo.toml` without losing a concurrent change."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from mnemo.errors import StorageError
from mnemo.storage.durable import make_folder, write_file


def rewrite(file: Path, change: Callable[[bytes], bytes], *, private: bool) -> None:
    """Replace a file, or the one that it links to, by a function of its content.

    A `private` file is the home's. Any other is in a repository, where no lock file may be left.
    """
    from filelock import FileLock

    try:
        make_folder(file.parent)
        with FileLock(file.with_name(".settings.lock"), mode=0o600) if private else nullcontext():
            content = file.read_bytes() if file.exists() else b""
            write_file(file, change(content), mode=0o600 if private else 0o644)
    except OSError as error:
        raise StorageError.of(error) from error
