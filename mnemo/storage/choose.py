"""The backend that the settings name, opened once in a process."""

import getpass
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from mnemo.config.keys import Config
from mnemo.errors import MissingExtra
from mnemo.storage.backend import Backend
from mnemo.storage.home import Home

_opening = threading.Lock()


def user_of(config: Config, env: Mapping[str, str]) -> str:
    """Who the caller is, in the journal and in a shared database."""
    # A container may run under a user id that has no name.
    with suppress(KeyError, OSError):
        return config.storage.user or env.get("LOGNAME") or env.get("USER") or getpass.getuser()
    return "user"


def open_backend(home: Home, config: Config, env: Mapping[str, str], user: str) -> Backend:
    if config.storage.backend == "postgres":
        try:
            from mnemo.storage.postgres.backend import open_postgres
        except ImportError as error:
            raise MissingExtra.named("postgres") from error
        return open_postgres(config.storage, env, user)
    with _opening:
        return _local(home.root)


@lru_cache(maxsize=8)
def _local(root: Path) -> Backend:
    from mnemo.storage.local.backend import LocalBackend

    return LocalBackend(Home(root))
