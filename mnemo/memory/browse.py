"""Looking at what is stored: `show`, `reflect` and `episodes`. Nothing here writes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from mnemo import dates
from mnemo.code.refs.evidence import DOUBTFUL
from mnemo.code.refs.staleness import RefChange, anchored, changes
from mnemo.memory import episodes, inbox, sharing
from mnemo.memory.names import resolve
from mnemo.memory.strength import with_uses
from mnemo.memory.topics import Topic
from mnemo.memory.topics import topics as find_topics
from mnemo.recall.reply import describe_refs
from mnemo.records import Episode, Filter, Level, Memory, MemoryType, SourceKind, Status
from mnemo.requests import ListEpisodes, Reflect, Show
from mnemo.results import CodeRef, RecordRef
from mnemo.storage.formats.memory_file import summary
from mnemo.workspace import Workspace

PAGE = 50


@dataclass(frozen=True, slots=True)
class Version:
    written_at: str
    text: str
    type: MemoryType
    tags: list[str]


@dataclass(frozen=True, slots=True)
class Event:
    at: str
    actor: str
    action: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    id: str
    name: str
    text: str
    type: MemoryType
    level: Level
    status: Status
    source: SourceKind
    tags: list[str]
    branch: str | None
    created_at: str
    strength: float
    access_count: int
    last_accessed: str | None
    path: str | None
    version: str
    """For `revise --if-version`."""
    attention: float | None = None
    unconfirmed: bool | None = None
    shared: bool | None = None
    imported_from: str | None = None
    pinned: bool | None = None
    for_paths: list[str] | None = None
    for_commands: list[str] | None = None
    author: str | None = None
    archived_for: str | None = None
    superseded_by: str | None = None
    supersedes: list[str] | None = None
    consolidated_from: list[str] | None = None
    description: str | None = None
    refs: list[CodeRef | RecordRef] | None = None
    changes: list[RefChange] | None = None
    """With `--stale`: what happened to its code."""
    versions: list[Version] | None = None
    journal: list[Event] | None = None


@dataclass(frozen=True, slots=True)
class Said:
    id: str
    speaker: str
    time: str
    text: str
    files: list[str] | None = None
    """What the agent edited after it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Conversation:
    id: str
    session: str
    title: str | None
    branch: str | None
    host: str | None
    started_at: str
    ended_at: str
    turn_count: int
    path: str | None
    archived: bool | None = None
    report: str | None = None
    turns: list[Said] | None = None
    memories: list[RecordRef] | None = None
    """The memories that came from it."""


@dataclass(frozen=True, slots=True)
class Conversations:
    episodes: list[Conversation]


@dataclass(frozen=True, slots=True)
class Reflected:
    inbox: list[Record]
    memories: list[Record]
    total: int
    topics: list[Topic] | None = None


def show(ws: Workspace, asked: Show) -> Record | Conversation:
    if episode := episodes.find(ws, asked.name):
        return _whole_conversation(ws, episode)
    memory = resolve(ws, asked.name)
    store = ws.store(memory.scope)
    [memory] = with_uses([memory], store.uses())
    shown = replace(
        record(memory), description=memory.description or summary(memory.text), refs=describe_refs(ws, memory)
    )
    shown = replace(shown, path=sharing.path_of(ws, memory))
    if not asked.history:
        return shown
    versions = [
        Version(dates.stamp(old.edited_at), old.text, old.type, list(old.tags))
        for old in store.versions(memory.id)
    ]
    journal = [Event(dates.stamp(entry.at), entry.who, entry.action) for entry in store.journal(memory.id)]
    return replace(shown, versions=versions, journal=journal)


def reflect(ws: Workspace, asked: Reflect) -> Reflected:
    """The inbox by attention, and long-term memories newest first. Of the archive, the last to arrive is first."""
    stores = ws.stores("both" if asked.all else asked.level)
    limit = asked.limit
    if limit is None and not (asked.all or asked.stale or asked.topics):
        limit = PAGE
    end = asked.offset + limit if limit else None
    kept = replace(asked.where, statuses=("archived",) if asked.archived else ("active",))
    if asked.stale:
        found = stale(ws, anchored(stores), kept, least=0 if asked.all else DOUBTFUL)
        return Reflected([], found[asked.offset : end], len(found))

    now = dates.now()
    noted, memories = [], []
    for store in stores:
        uses = store.uses()
        noted += with_uses(store.memories(replace(asked.where, statuses=("inbox",))), uses)
        memories += with_uses(store.memories(kept, "newest", None if asked.archived else end), uses)
    page = sorted(memories, key=lambda it: it.edited_at if asked.archived else it.created_at, reverse=True)[
        asked.offset : end
    ]
    return Reflected(
        inbox=[] if asked.archived else [record(item, now) for item in inbox.by_attention(noted, now)],
        memories=[record(memory) for memory in page],
        total=sum(store.count(kept) for store in stores),
        topics=find_topics(ws, page) if asked.topics else None,
    )


def page_size(limit: int | None) -> int | None:
    """None for a limit of 0, which asks for all."""
    return PAGE if limit is None else limit or None


def list_episodes(ws: Workspace, asked: ListEpisodes) -> Conversations:
    where = replace(asked.where, statuses=("archived",) if asked.archived else ("active",))
    found = ws.stores("project")[0].episodes(where, page_size(asked.limit), asked.offset)
    return Conversations([_conversation(ws, episode) for episode in found])


def record(memory: Memory, now: datetime | None = None) -> Record:
    return Record(
        id=memory.id,
        name=memory.name,
        text=memory.text,
        type=memory.type,
        level=memory.level,
        status=memory.status,
        source=memory.source,
        tags=list(memory.tags),
        branch=memory.branch,
        created_at=dates.stamp(memory.created_at),
        strength=memory.strength,
        access_count=memory.access_count,
        last_accessed=dates.stamp(memory.last_accessed) if memory.last_accessed else None,
        path=memory.imported_from if memory.is_shared else memory.path,
        version=memory.version,
        attention=inbox.attention(memory, now or dates.now()) if memory.status == "inbox" else None,
        unconfirmed=not memory.confirmed or None,
        shared=memory.is_shared or None,
        imported_from=None if memory.is_shared else memory.imported_from or None,
        pinned=memory.pinned or None,
        for_paths=list(memory.for_paths) or None,
        for_commands=list(memory.for_commands) or None,
        author=memory.author,
        archived_for=memory.archived_for,
        superseded_by=memory.superseded_by,
        supersedes=list(memory.supersedes) or None,
        consolidated_from=list(memory.consolidated_from) or None,
    )


def stale(ws: Workspace, memories: Iterable[Memory], where: Filter, least: float = DOUBTFUL) -> list[Record]:
    """Those whose code has changed with at least this chance of making them false, the likeliest first."""
    passing = filter(replace(where, statuses=("inbox", "active")).passes, memories)
    found = [(memory, what) for memory in passing if (what := changes(ws, memory, least))]
    found.sort(key=lambda pair: -pair[1][0].chance)
    return [replace(record(memory), refs=describe_refs(ws, memory), changes=what) for memory, what in found]


def _conversation(ws: Workspace, episode: Episode) -> Conversation:
    return Conversation(
        id=episode.id,
        session=episode.session,
        title=episodes.title_of(ws.store(episode.scope), episode),
        branch=episode.branch,
        host=episode.host,
        started_at=dates.stamp(episode.started_at),
        ended_at=dates.stamp(episode.ended_at),
        turn_count=episode.turn_count,
        path=episode.path,
        archived=episode.archived or None,
    )


def _whole_conversation(ws: Workspace, episode: Episode) -> Conversation:
    born = (memory for store in ws.stores() for memory in store.referring_to("episode", [episode.id]))
    return replace(
        _conversation(ws, episode),
        report=episode.report,
        turns=[
            Said(turn.id, turn.speaker, dates.stamp(turn.time), turn.text, list(turn.files) or None)
            for turn in episode.turns
        ],
        memories=[RecordRef(kind="memory", id=memory.id, name=memory.name) for memory in born],
    )
