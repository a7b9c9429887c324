"""The backend that the settings name, opened once in a process."""

import getpass
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from mnemo.config.keys import Config
from mnemo.errors import MissingExtra
from mnemo.storage.backend import Backend
from mnemo.storage.home import Home

_opening = threading.Lock()


def user_of(config: Config, env: Mapping[str, str]) -> str:
    """The name that the caller goes by on this machine."""
    # A container may run under a user id that has no name.
    with suppress(KeyError, OSError):
        return config.storage.user or env.get("LOGNAME") or env.get("USER") or getpass.getuser()
    return "user"


def user_in_store(config: Config, env: Mapping[str, str], warn: Callable[[str], None]) -> str:
    """Who the caller is, in the journal and in a shared database, where a login name may be someone else's too."""
    name = user_of(config, env)
    if config.storage.backend != "postgres":
        return name
    with _postgres_extra():
        from mnemo.storage.postgres.backend import open_server
        from mnemo.storage.postgres.users import user_in_database
    return user_in_database(open_server(config.storage, env), name, warn, chosen=bool(config.storage.user))


def open_backend(home: Home, config: Config, env: Mapping[str, str], user: str) -> Backend:
    if config.storage.backend == "postgres":
        with _postgres_extra():
            from mnemo.storage.postgres.backend import open_postgres
        return open_postgres(config.storage, env, user)
    return open_local(home)


def open_local(home: Home) -> Backend:
    with _opening:
        return _local(home.root)


@contextmanager
def _postgres_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtra.named("postgres") from error


@lru_cache(maxsize=8)
def _local(root: Path) -> Backend:
    from mnemo.storage.local.backend import LocalBackend

    return LocalBackend(Home(root))
