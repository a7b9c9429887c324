"""The map: long-term memories on a plane, with their topics and the refs between them."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from mnemo.records import Filter, Memory, derived_id
from mnemo.workspace import Workspace

MAX_POINTS = 20_000
LABEL_CHARACTERS = 140
_KEPT = 4

Drawing = tuple[list[str], dict[str, tuple[int, float, float]]]
"""The topics' names, and each memory's topic and place."""

_drawings: dict[str, Drawing] = {}
_drawing = threading.Lock()


@dataclass(frozen=True, slots=True)
class Atlas:
    topics: list[str]
    points: list[tuple[str, str, int, float, float, float]]
    """Id, opening words, topic's position, x, y and strength. Rows, since there are thousands."""
    edges: list[tuple[int, int]]
    """Positions in `points`."""
    total: int


def atlas(ws: Workspace) -> Atlas:
    """The strongest 20,000 memories of both levels, placed so that like lies beside like."""
    active = Filter(statuses=("active",))
    found = [memory for store in ws.stores() for memory in store.memories(active, "strongest", MAX_POINTS)]
    strongest = sorted(found, key=lambda memory: -memory.strength)[:MAX_POINTS]
    memories = sorted(strongest, key=lambda memory: memory.id)
    topics, places = _drawn(ws, memories)
    positions = {memory.id: position for position, memory in enumerate(memories)}
    pairs = (
        (positions[m.id], positions[r.target]) for m in memories for r in m.refs if r.target in positions
    )
    return Atlas(
        topics,
        [(m.id, m.text[:LABEL_CHARACTERS], *places[m.id], m.strength) for m in memories],
        sorted({(min(pair), max(pair)) for pair in pairs}),
        sum(store.count(active) for store in ws.stores()),
    )


def _drawn(ws: Workspace, memories: Sequence[Memory]) -> Drawing:
    """Kept under a hash of the very texts, so a caller is only ever given a drawing of what they can read."""
    from mnemo.cognition.topics import layout, topics

    key = derived_id(str(ws.config.embedding), *(part for m in memories for part in (m.id, m.text)))
    with _drawing:
        if key not in _drawings:
            themes = topics(ws, memories)
            theme_of = {id: position for position, theme in enumerate(themes) for id in theme.ids}
            placed = zip(memories, layout(ws, memories), strict=True)
            _drawings[key] = (
                [it.name for it in themes],
                {m.id: (theme_of[m.id], x, y) for m, (x, y) in placed},
            )
            if len(_drawings) > _KEPT:
                del _drawings[next(iter(_drawings))]
        return _drawings[key]
