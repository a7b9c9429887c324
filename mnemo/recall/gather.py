"""Ask every store, and the code, for its hits."""

from collections.abc import Sequence
from dataclasses import replace

from mnemo.recall import weights
from mnemo.recall.cue import Cue
from mnemo.recall.hits import Hit, Search
from mnemo.recall.later import attach_later
from mnemo.recall.memories import break_ties, rank_memories
from mnemo.recall.scale import as_evidence, as_score
from mnemo.recall.turns import rank_turns
from mnemo.records import Filter
from mnemo.storage.backend import Collection, Keys, Store
from mnemo.storage.code.checkouts import find_index
from mnemo.workspace import Workspace

EMBEDDED_AT_ONCE = 2500
"""A backlog up to this size is embedded before the search. A larger one is left to the background."""
_EMBEDDED_OF_BACKLOG = 16


def catch_up(ws: Workspace, collections: Sequence[tuple[Store, Collection]], *, hurried: bool) -> None:
    """Give vectors to the passages that lack them, or say that some still do."""
    if not ws.embedder:
        return
    indexes = [store.index(collection) for store, collection in collections]
    for index in indexes:
        index.use_model(ws.embedder.model)
    pending = sum(index.size().pending for index in indexes)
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


def memories_of(ws: Workspace, store: Store, cue: Cue, search: Search, *, trim: bool) -> list[Hit]:
    search = replace(search, within=_within(store, "memories", search))
    hits, pool = rank_memories(store, cue, search)
    if not hits:
        return []
    for hit in hits:
        break_ties(hit, ws.config.recall)
    return attach_later(ws, store, trimmed(hits) if trim else hits, pool, cue, search)


def turns_of(store: Store, cue: Cue, search: Search, *, trim: bool) -> list[Hit]:
    search = replace(search, where=replace(search.where, statuses=("active",), confirmed=None))
    hits = rank_turns(store, cue, replace(search, within=_within(store, "episodes", search)))
    return trimmed(hits) if trim else hits


def code_of(
    ws: Workspace, cue: Cue, search: Search, paths: Sequence[str], languages: Sequence[str], *, explain: bool
) -> list[Hit]:
    if not (paths or languages or is_learned(ws)):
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


def is_learned(ws: Workspace) -> bool:
    return find_index(ws.home, ws.checkout.root) is not None


def about_file(ws: Workspace, store: Store, path: str, cue: Cue | None, search: Search) -> list[Hit]:
    """The memories with a ref to a file: by the cue if there is one, else the closest refs first."""
    from mnemo.code.anchors import about

    known = [m for m in about(ws, store, path) if m.source != "learn" and search.where.passes(m)]
    if cue and known:
        within = store.index("memories").keys_of([memory.id for memory in known])
        return memories_of(ws, store, cue, replace(search, within=within), trim=False)
    return [Hit({"file": as_evidence(0.9)}, store, memory=memory, is_answer=True) for memory in known]


def trimmed(hits: list[Hit]) -> list[Hit]:
    """Without those far below the best: beside a clear answer, a faint match is noise."""
    best = max((as_score(hit.evidence) for hit in hits), default=0)
    return [hit for hit in hits if hit.evidence >= weights.RELATIVE_FLOOR * best]


def _within(store: Store, collection: Collection, search: Search) -> "Keys | None":
    """None where nearly everything passes: listing every key would cost more than the search."""
    where = search.where
    if search.within is not None:
        return search.within
    if replace(where, statuses=Filter().statuses) == Filter() and "active" in where.statuses:
        return None
    if replace(where, statuses=Filter().statuses) == Filter(confirmed=True) and not store.count(
        replace(where, confirmed=False)
    ):
        return None
    return store.select(collection, where)
