"""What each conversation has been shown, and when hooks were called. It holds ids, reasons and sizes, and no text.

It lies in the cache whichever backend is in use, since losing it only risks a repeat.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from mnemo.records import derived_id
from mnemo.storage.durable import write_file
from mnemo.storage.home import Home

KEPT_SECONDS = 30 * 86400
"""The hosts delete a conversation after 30 days."""


@dataclass(frozen=True, slots=True)
class LoggedEntry:
    id: str
    scope: str
    reason: str
    probability: float
    bytes: int
    whole: bool
    digest: str
    """Tells whether the same line has been printed before."""
    kind: str = "memory"
    """Or that of a precedent."""


@dataclass(frozen=True, slots=True)
class LoggedInjection:
    at: str
    moment: str
    project: str
    bytes: int
    entries: list[LoggedEntry]


@dataclass(slots=True)
class Log:
    host: str
    session: str
    subagent: str
    injections: list[LoggedInjection] = field(default_factory=list)
    forgotten: int = 0
    """This many of the first injections came before a compaction, so the agent no longer has them."""
    inherited: list[LoggedInjection] = field(default_factory=list)
    """What it has from the conversation that it was forked from."""
    guessed: bool = False
    """Its transcript has yet to say what it inherited."""
    waiting: bool = False
    """Its opening is due, and no hook has been able to inject it yet."""
    held: list[LoggedInjection] = field(default_factory=list)
    """What was chosen at events that cannot inject."""
    lost: list[int] = field(default_factory=list)
    """The places of later injections that the agent no longer has."""
    state: dict[str, Any] = field(default_factory=dict)

    @property
    def remembered(self) -> list[LoggedInjection]:
        own = enumerate(self.injections[self.forgotten :], self.forgotten)
        return [*self.inherited, *(it for place, it in own if place not in self.lost)]

    def forget_start(self) -> None:
        self.inherited = [it for it in self.inherited if it.moment != "start"]
        self.lost = [place for place, it in enumerate(self.injections) if it.moment == "start"]

    @property
    def spent(self) -> int:
        return sum(injection.bytes for injection in self.remembered)


class Logs:
    """One user's logs, a file for each conversation and each of its subagents."""

    def __init__(self, home: Home, user: str) -> None:
        self._home = home
        self._all = home.cache / "conversations"
        self._prefix = derived_id(user)[:12]

    def read(self, host: str, session: str, subagent: str) -> Log:
        return _read(self._path(host, session, subagent)) or Log(host, session, subagent)

    @contextmanager
    def editing(self, host: str, session: str, subagent: str) -> Iterator[Log]:
        """Hooks that run in parallel take turns here. Where nothing can be written, the change is lost."""
        with ExitStack() as stack:
            with suppress(OSError):
                stack.enter_context(self._home.lock("injections"))
            log = self.read(host, session, subagent)
            yield log
            with suppress(OSError):
                write_file(self._path(host, session, subagent), orjson.dumps(log), sync=False)

    def latest(self) -> Iterator[Log]:
        """The one that was last written comes first."""
        files = [(at, path) for at, path in self._files() if path.name.startswith(self._prefix)]
        recent = (path for at, path in sorted(files, reverse=True) if at >= time.time() - KEPT_SECONDS)
        return filter(None, map(_read, recent))

    def drop_old(self) -> None:
        for at, path in self._files():
            if at < time.time() - KEPT_SECONDS:
                with suppress(OSError):
                    path.unlink()

    def _path(self, *conversation: str) -> Path:
        return self._all / f"{self._prefix}-{derived_id(*conversation)}.json"

    def _files(self) -> Iterator[tuple[float, Path]]:
        with suppress(OSError):
            for entry in list(os.scandir(self._all)):
                with suppress(OSError):
                    yield entry.stat().st_mtime, Path(entry)


class Calls:
    """When each host's hooks were last called, which tells `doctor` that they work."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = home.cache / "hooks"

    def record(self, name: str) -> None:
        with suppress(OSError):
            try:
                os.utime(self._folder / name)
            except FileNotFoundError:
                self._home.create()
                write_file(self._folder / name, b"", sync=False)

    def last(self, name: str) -> datetime | None:
        with suppress(OSError):
            return datetime.fromtimestamp((self._folder / name).stat().st_mtime, UTC)
        return None

    def forget(self, name: str) -> None:
        with suppress(OSError):
            (self._folder / name).unlink()


def _read(path: Path) -> Log | None:
    try:
        fields = orjson.loads(path.read_bytes())
        for name in ("injections", "inherited", "held"):
            fields[name] = [
                LoggedInjection(**it | {"entries": [LoggedEntry(**entry) for entry in it["entries"]]})
                for it in fields[name]
            ]
        return Log(**fields)
    except (OSError, ValueError, TypeError, KeyError):
        return None
