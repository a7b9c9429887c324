"""The map: long-term memories on a plane, with their topics and the refs between them."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from mnemo.memory.topics import layout, topics
from mnemo.records import Filter, Memory
from mnemo.storage.caches import Recent
from mnemo.workspace import Workspace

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
