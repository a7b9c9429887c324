"""Ask every store, and the code, for its hits."""

from collections.abc import Sequence
from dataclasses import replace

from mnemo.code.learned import is_learned
from mnemo.recall import weights
from mnemo.recall.cue import Cue
from mnemo.recall.hits import Hit, Search
from mnemo.recall.later import attach_later
from mnemo.recall.memories import break_ties, rank_memories
from mnemo.recall.scale import as_evidence
from mnemo.recall.shelf import Shelf, measure_crowding
from mnemo.recall.turns import rank_turns
from mnemo.records import Filter
from mnemo.storage.backend import Keys
from mnemo.workspace import Workspace

EMBEDDED_AT_ONCE = 2500
"""A backlog up to this size is embedded before the search. A larger one is left to the background."""
_EMBEDDED_OF_BACKLOG = 16


def catch_up(ws: Workspace, shelves: Sequence[Shelf], *, hurried: bool) -> None:
    """Give vectors to the passages that lack them, or say that some still do."""
    if not ws.embedder:
        return
    indexes = [shelf.index for shelf in shelves]
    for shelf in shelves:
        shelf.index.use_model(ws.embedder.model)
        shelf.size = shelf.index.size()
    pending = sum(shelf.size.pending for shelf in shelves)
    if pending > (2 * _EMBEDDED_OF_BACKLOG if hurried else EMBEDDED_AT_ONCE):
        pending -= ws.embed_pending(indexes, _EMBEDDED_OF_BACKLOG)
        if ws.embedder:
            from mnemo import background

            background.start(ws, "consolidate", "--index-only")
            ws.warn(
                f"{pending:,} passages have vectors pending and are found by keyword only. "
                "`mnemo consolidate --index-only` computes them."
            )
    elif pending:
        ws.embed_pending(indexes, pending)
    for shelf in shelves:
        shelf.size = shelf.index.size() if pending else shelf.size
    measure_crowding(ws, shelves)


def memories_of(ws: Workspace, shelf: Shelf, cue: Cue, search: Search) -> list[Hit]:
    search = replace(search, within=_within(shelf, search))
    hits, pool = rank_memories(shelf, cue, search)
    break_ties(hits, ws.config.recall)
    return attach_later(ws, shelf.store, hits, pool, cue, search) if hits else []


def turns_of(ws: Workspace, shelf: Shelf, cue: Cue, search: Search) -> list[Hit]:
    search = replace(search, where=replace(search.where, statuses=("active",), confirmed=None))
    return rank_turns(ws, shelf, cue, replace(search, within=_within(shelf, search)))


def code_of(
    ws: Workspace,
    cue: Cue,
    search: Search,
    paths: Sequence[str],
    languages: Sequence[str],
    *,
    explain: bool,
    only: bool,
) -> list[Hit]:
    if not is_learned(ws):
        if only:
            ws.warn("This checkout has not been learned. Run `mnemo learn`.")
        if not languages:  # The search would refuse an unknown one.
            return []
    from mnemo.code.search import search as search_code

    found = search_code(
        ws, cue.text, cue.vector, limit=search.count, paths=paths, languages=languages, explain=explain
    )
    damping = weights.SMALL_TALK if cue.is_small_talk and len(cue.terms) != 1 else 1
    hits = (
        Hit({"code": as_evidence(min(max(code.score * damping, 1e-4), 0.9999))}, code=code) for code in found
    )
    return [hit for hit in hits if hit.evidence >= search.floor]


def about_file(ws: Workspace, shelf: Shelf, path: str, cue: Cue | None, search: Search) -> list[Hit]:
    """The memories with a ref to a file: by the cue if there is one, else the closest refs first."""
    from mnemo.code.anchors import about

    known = [m for m in about(ws, shelf.store, path) if m.source != "learn" and search.where.passes(m)]
    if cue and known:
        within = shelf.index.keys_of([memory.id for memory in known])
        return memories_of(ws, shelf, cue, replace(search, within=within, trims=False))
    return [Hit({"file": as_evidence(0.9)}, shelf.store, memory=memory, is_answer=True) for memory in known]


def _within(shelf: Shelf, search: Search) -> "Keys | None":
    """None where nearly everything passes: listing every key would cost more than the search."""
    where = search.where
    if search.within is not None:
        return search.within
    conditions = replace(where, statuses=Filter().statuses, confirmed=None)
    if conditions == Filter() and "active" in where.statuses:
        others = replace(where, confirmed=not where.confirmed)
        if where.confirmed is None or (where.confirmed and not shelf.store.count(others)):
            return None
    return shelf.store.select(shelf.name, where)
