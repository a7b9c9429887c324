"""`injections`: what the hooks added to conversations, when, why and at what size."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from mnemo.agents.injections import logs_of
from mnemo.errors import NotFound
from mnemo.records import GLOBAL, Memory, one_line
from mnemo.requests import ListInjections
from mnemo.storage.conversations import Log, LoggedEntry, LoggedInjection
from mnemo.workspace import Workspace

LATEST = 5
_SHOWN = 200


@dataclass(frozen=True, slots=True)
class InjectedMemory:
    id: str
    name: str | None
    """As it is today. Only a memory has one, until it is purged."""
    text: str | None
    """Its opening words."""
    reason: str
    probability: float
    bytes: int
    whole: bool
    kind: str
    """`memory`, `conversation` or `commit`."""


@dataclass(frozen=True, slots=True)
class Injection:
    at: str
    moment: str
    """`start`, `subagent`, `prompt`, `command`, `failure` or `file`."""
    bytes: int
    """With the frame, headings and notices."""
    memories: list[InjectedMemory]


@dataclass(frozen=True, slots=True)
class Account:
    """One conversation, or one of its subagents."""

    session: str
    host: str
    subagent: str | None
    bytes: int
    bytes_by_moment: dict[str, int]
    spent: int
    """The bytes that count against the budget: those since the last compaction."""
    injections: list[Injection]


@dataclass(frozen=True, slots=True)
class Injections:
    conversations: list[Account]
    budget: int


def injections(ws: Workspace, asked: ListInjections) -> Injections:
    logs: Iterable[Log] = (log for log in logs_of(ws).latest() if _is_visible(ws, log, asked))
    if asked.session:
        logs = [log for log in logs if log.session.startswith(asked.session)]
        logs = [log for log in logs if log.session == asked.session] or logs
        if not logs:
            raise NotFound(
                f"Nothing is on record as injected into the session {asked.session!r}.",
                "`mnemo injections` lists the latest conversations of this project.",
            )
    limit = (0 if asked.session else LATEST) if asked.limit is None else asked.limit
    return Injections([_account(ws, log) for log in islice(logs, limit or None)], ws.config.agents.budget)


def _is_visible(ws: Workspace, log: Log, asked: ListInjections) -> bool:
    """On this machine, a session that is named is found from any folder."""
    anywhere = bool(asked.session) and not ws.remote
    return any(anywhere or ws.project.id in _projects(injection) for injection in log.injections)


def _projects(injection: LoggedInjection) -> set[str]:
    return {injection.project, *(entry.scope for entry in injection.entries)}


def _account(ws: Workspace, log: Log) -> Account:
    entries = [entry for injection in log.injections for entry in injection.entries]
    others = () if ws.remote else (project.id for project in ws.backend.projects())
    checkouts = ws.home.checkouts() if ws.is_on_this_machine else []
    known = {
        memory.id: memory
        for scope in {entry.scope for entry in entries} & {ws.project.id, GLOBAL, *others, *checkouts}
        for memory in ws.store(scope).get({entry.id for entry in entries if entry.scope == scope})
    }
    sizes: Counter[str] = Counter()
    listed = []
    for injection in log.injections:
        sizes[injection.moment] += injection.bytes
        memories = [_injected(it, known.get(it.id)) for it in injection.entries]
        listed.append(Injection(injection.at, injection.moment, injection.bytes, memories))
    return Account(log.session, log.host, log.subagent or None, sizes.total(), dict(sizes), log.spent, listed)


def _injected(it: LoggedEntry, memory: Memory | None) -> InjectedMemory:
    name, text = (memory.name, one_line(memory.text, _SHOWN)) if memory else (None, None)
    return InjectedMemory(it.id, name, text, it.reason, it.probability, it.bytes, it.whole, it.kind)
