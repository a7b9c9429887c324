"""What the web view shows beyond the commands' replies: counts, a strength curve, conflicts, the map and more."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from mnemo import __version__, dates
from mnemo.agents.context import context, standing_rules
from mnemo.health.status import HomeStatus
from mnemo.memory import strength
from mnemo.memory.browse import Conversation, Record, list_episodes, page_size, record
from mnemo.memory.conflicts import open_pairs
from mnemo.memory.episodes import turn_openings
from mnemo.memory.names import resolve
from mnemo.memory.topics import layout, topics
from mnemo.project import Project
from mnemo.records import WRITTEN, Filter, Memory, Status
from mnemo.requests import ListEpisodes
from mnemo.storage.caches import Recent
from mnemo.text.frame import size
from mnemo.web.access import Visit
from mnemo.workspace import Workspace

CURVE_DAYS = 365
CURVE_POINTS = 60
_QUARTER_SECONDS = 900


@dataclass(frozen=True, slots=True)
class ProjectOption:
    id: str
    name: str
    place: str
    """Its origin or its folder, which tells it from others of that name."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Overview:
    version: str
    user: str
    read_only: bool
    sees_checkout: bool
    project: ProjectOption
    projects: list[ProjectOption]
    capacity: int
    inbox: int
    memories: int
    archived: int
    episodes: int
    unconfirmed: int
    conflicts: int
    last_consolidation: str | None


@dataclass(frozen=True, slots=True)
class Sample:
    at: str
    strength: float


@dataclass(frozen=True, slots=True)
class Curve:
    past: list[Sample]
    """From its arrival or its last recall, to now."""
    unused: list[Sample]
    recalled: list[Sample]
    """The year ahead if it is recalled once, now."""


@dataclass(frozen=True, slots=True)
class ConflictingPair:
    later: Record
    earlier: Record
    likelihood: float


@dataclass(frozen=True, slots=True)
class Conflicts:
    conflicts: list[ConflictingPair]


@dataclass(frozen=True, slots=True)
class Sittings:
    conversation: Conversation
    times: list[str]
    """When it ended, and the last turn of each earlier quarter of an hour if it spans more than one."""


@dataclass(frozen=True, slots=True)
class Timeline:
    conversations: list[Sittings]


@dataclass(frozen=True, slots=True)
class StartUp:
    text: str
    bytes: int
    shown: list[Record]
    left_out: list[Record]
    """Rules first."""
    left_out_total: int


def overview(visit: Visit) -> Overview:
    """Who is calling, the projects that they reach, and the counts of this one."""

    def option(project: Project) -> ProjectOption:
        folders = project.known_as("path") if visit.caller.projects is None else []
        return ProjectOption(project.id, project.name, [*project.known_as("origin"), *folders, project.id][0])

    def counted(ws: Workspace) -> Overview:
        stores = ws.stores()
        projects = {it.id: option(it) for it in [*ws.backend.projects(), ws.project]}

        def count(status: Status) -> int:
            return sum(store.count(Filter(statuses=(status,))) for store in stores)

        return Overview(
            version=__version__,
            user=ws.user,
            read_only=visit.caller.read_only,
            sees_checkout=visit.sees_checkout,
            project=projects[ws.project.id],
            projects=sorted(projects.values(), key=lambda it: (it.name.casefold(), it.id)),
            capacity=ws.config.inbox.capacity,
            inbox=count("inbox"),
            memories=count("active"),
            archived=count("archived"),
            episodes=stores[0].index("episodes").size().owners,
            unconfirmed=sum(store.count(Filter(confirmed=False)) for store in stores),
            conflicts=len(open_pairs(ws)),
            last_consolidation=stores[0].state("consolidation").get("ran_at"),
        )

    return visit.run(counted)


def status(visit: Visit) -> HomeStatus:
    """Counts, the model and the last consolidation. Only the server's owner is told about its disk."""
    found = visit.status()
    if visit.caller.projects is None:
        return found
    return replace(found, home="", root="", cache_bytes=0, failures=[])


def curve(ws: Workspace, name: str) -> Curve:
    """A memory's strength since it was last in mind, and over the year ahead."""
    memory = resolve(ws, name)
    [memory] = strength.with_uses([memory], ws.store(memory.scope).uses())
    now = dates.now()
    start = min(now, strength.last_used(replace(memory, last_matched=None)))
    end = now + timedelta(days=CURVE_DAYS)
    return Curve(
        _samples(memory, start, now),
        _samples(memory, now, end),
        _samples(strength.recalled(memory, now), now, end),
    )


def conflicts(ws: Workspace) -> Conflicts:
    """Pairs of which the later probably replaces the earlier, the likeliest first, until they are settled."""
    return Conflicts(
        [ConflictingPair(record(it.later), record(it.earlier), it.likelihood) for it in open_pairs(ws)]
    )


def timeline(ws: Workspace, archived: bool = False, limit: int | None = None) -> Timeline:
    """The latest conversations with the times at which they went on, so that each is listed under all its days."""

    store = ws.stores("project")[0]

    def times(conversation: Conversation) -> list[str]:
        turns = (turn for it in store.episode_headers([conversation.id]) for turn in turn_openings(store, it))
        # Every time zone's midnight falls on a quarter of an hour.
        last = {it.time.timestamp() // _QUARTER_SECONDS: it.time for it in turns}
        return sorted({conversation.ended_at, *map(dates.stamp, last.values())}, reverse=True)

    listed = list_episodes(ws, ListEpisodes(archived=archived, limit=limit)).episodes
    return Timeline([Sittings(it, times(it)) for it in listed])


def start_up(ws: Workspace, limit: int | None = None) -> StartUp:
    """What the next conversation is told when it starts, and the memories that it is not."""
    told = context(ws)
    found = {memory.id: memory for store in ws.stores() for memory in store.get(told.ids)}
    most = (page := page_size(limit)) and len(found) + page
    strongest = [it for store in ws.stores() for it in store.memories(WRITTEN, "strongest", most)]
    others = {it.id: it for it in [*standing_rules(ws), *strongest] if it.id not in found}
    shown, left_out = (
        [record(found[id]) for id in told.ids],
        [*map(record, [*others.values()][:page])],
    )
    return StartUp(told.text, size(told.text), shown, left_out, told.left_out)


def _samples(memory: Memory, start: datetime, end: datetime) -> list[Sample]:
    moments = (start + (end - start) * step / CURVE_POINTS for step in range(CURVE_POINTS + 1))
    return [Sample(dates.stamp(at), round(strength.strength_at(memory, at), 4)) for at in moments]


MAX_POINTS = 20_000
LABEL_CHARACTERS = 140
DRIFT = 0.01
"""The share of texts that may be edited or forgotten before the map is laid out anew."""
_KEPT = 16


@dataclass(frozen=True, slots=True)
class _Drawing:
    topics: list[str]
    places: dict[str, tuple[int, float, float]]
    texts: set[int]


_drawings = Recent[object, _Drawing](_KEPT)
_drawing = threading.Lock()


@dataclass(frozen=True, slots=True)
class Map:
    topics: list[str]
    points: list[tuple[str, str, int, float, float, float]]
    """Id, opening words, topic's position, x, y and strength. Rows, since there are thousands."""
    edges: list[tuple[int, int]]
    """Positions in `points`."""
    total: int


def draw_map(ws: Workspace) -> Map:
    """The strongest 20,000 memories of both levels, placed so that like lies beside like."""
    active = Filter(statuses=("active",))
    found = [memory for store in ws.stores() for memory in store.memories(active, "strongest", MAX_POINTS)]
    strongest = sorted(found, key=lambda memory: -memory.strength)[:MAX_POINTS]
    memories = sorted(strongest, key=lambda memory: memory.id)
    drawing = _drawn(ws, memories)
    positions = {memory.id: position for position, memory in enumerate(memories)}
    pairs = (
        (positions[m.id], positions[r.target]) for m in memories for r in m.refs if r.target in positions
    )
    return Map(
        drawing.topics,
        [(m.id, m.text[:LABEL_CHARACTERS], *drawing.places[m.id], m.strength) for m in memories],
        sorted({(min(pair), max(pair)) for pair in pairs}),
        sum(store.count(active) for store in ws.stores()),
    )


def _drawn(ws: Workspace, memories: Sequence[Memory]) -> _Drawing:
    """The last drawing for this user and project while it still fits, so an edit does not shuffle the map."""
    key = (ws.home.root, ws.user, ws.project.id)
    texts = {hash(memory.text) for memory in memories}
    with _drawing:
        last = _drawings.get(key)
        is_placed = last and all(memory.id in last.places for memory in memories)
        if not (last and is_placed and len(last.texts ^ texts) <= DRIFT * len(memories)):
            last = _draw(ws, memories, texts)
        _drawings.put(key, last)
        return last


def _draw(ws: Workspace, memories: Sequence[Memory], texts: set[int]) -> _Drawing:
    themes, points = topics(ws, memories), layout(ws, memories)
    theme_of = {id: position for position, theme in enumerate(themes) for id in theme.ids}
    places = {m.id: (theme_of[m.id], x, y) for m, (x, y) in zip(memories, points, strict=True)}
    return _Drawing([theme.name for theme in themes], places, texts)
