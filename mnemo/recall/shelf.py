"""One store's memories or turns, as one call searches them."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mnemo.recall import weights
from mnemo.recall.everyday import TRIVIA
from mnemo.recall.scale import scale_for
from mnemo.storage.backend import Collection, IndexSize, SearchIndex, Store
from mnemo.storage.derived import derived
from mnemo.workspace import Workspace

_SPARSEST = 20
_USUAL_SIZE = 150
_CROWDED_FROM = 300
_REMEASURED_AT = 1.3
"""The growth at which a collection's crowding is measured again."""
_USUAL_CHANCE = 0.11
"""The best chance match, above the everyday level, among the few hundred texts that the floor is set for."""
_MOST_A_TENFOLD = 0.06


@dataclass(slots=True, eq=False)
class Shelf:
    store: Store
    name: Collection
    index: SearchIndex
    size: IndexSize
    crowding: float = 0.0
    """Taken off every meaning: the best of many chance matches is a better one."""


def shelf_of(store: Store, name: Collection) -> Shelf:
    index = store.index(name)
    return Shelf(store, name, index, index.size())


def measure_crowding(ws: Workspace, shelves: Sequence[Shelf]) -> None:
    """Among a few texts a chance match is weaker than the floor assumes, and among very many stronger."""
    total = sum(shelf.size.passages for shelf in shelves)
    for shelf in shelves:
        if total < _USUAL_SIZE:
            shelf.crowding = -weights.SPARSENESS * math.log10(_USUAL_SIZE / max(total, _SPARSEST))
        else:
            _ask_trivia(ws, shelf)


def _ask_trivia(ws: Workspace, shelf: Shelf) -> None:
    """Ask the shelf some trivia, to see how well it matches by chance.

    Its size alone would not tell: texts on few subjects hold fewer accidents than as many on all kinds.
    """
    embedded = shelf.size.passages - shelf.size.pending
    if embedded <= _CROWDED_FROM or not ws.embedder:
        return
    step = round(math.log(embedded, _REMEASURED_AT))
    key = (ws.embedder.model, shelf.store.scope, shelf.name, str(step), *TRIVIA)
    if kept := derived(ws.home, key, lambda: _best_by_chance(ws, shelf.index)):
        most = _MOST_A_TENFOLD * math.log10(embedded / _CROWDED_FROM)
        shelf.crowding = min(most, max(0.0, weights.CROWDING * (struct.unpack("d", kept)[0] - _USUAL_CHANCE)))


def _best_by_chance(ws: Workspace, index: SearchIndex) -> bytes | None:
    vectors = [vector for prompt in TRIVIA if (vector := ws.embed_cue(prompt)) is not None]
    if len(vectors) < len(TRIVIA):
        return None
    best = [scale_for(ws, "", vector).meaning(index.nearest(vector, 1)[1]) for vector in vectors]
    found = np.concatenate(best)
    return struct.pack("d", np.median(found) - weights.ORDINARY) if len(found) else None
