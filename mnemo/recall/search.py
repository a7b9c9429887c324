"""From a request to its hits, in order. `search` reads top to bottom; `remember` also renders them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mnemo.code.index import has_history, is_learned
from mnemo.pending import embed_backlog
from mnemo.recall import order
from mnemo.recall.calibration import crowding_of, sparseness_of
from mnemo.recall.corrections import chains_from, corrections_of
from mnemo.recall.cue import Cue, read_cue
from mnemo.recall.hits import (
    FLOOR,
    CodeHit,
    CommitHit,
    Hit,
    MemoryHit,
    SomeHit,
    best_first,
    count_of,
    end_of,
    floor_of,
    has_default_floor,
    passing,
)
from mnemo.recall.memories import MemoryRanking
from mnemo.recall.outcomes import by_outcome
from mnemo.recall.reply import WRITERS_OWN, Remembered, reply
from mnemo.recall.scoring import SMALL_TALK, Corpus, meaning_by_words
from mnemo.recall.turns import rank_turns, reread
from mnemo.records import GLOBAL, Memory
from mnemo.requests import Remember
from mnemo.storage.backend import Collection, Store
from mnemo.workspace import Workspace

_NOT_LEARNED = "This checkout has not been learned. Run `mnemo learn`."
_ROUNDING = 0.001

Rankings = Mapping[str, MemoryRanking]
"""By the scope of their store."""


def remember(ws: Workspace, request: Remember) -> Remembered:
    """What is known about a cue, best first, and nothing where nothing matches well."""
    hits = search(ws, request)
    remembered = reply(ws, request, hits)
    if request.reinforce:
        shown = {result.id for result in remembered.results}
        ws.record_use(it.memory for it in hits if isinstance(it, MemoryHit) and it.id in shown and not it.via)
    return remembered


def search(ws: Workspace, request: Remember) -> list[Hit]:
    """The page of hits that was asked for, in order. No use is recorded, and no budget applies."""
    cue = read_cue(ws, request.cue)
    corpora = _corpora(ws, request)
    rankings = {c.store.scope: MemoryRanking(ws, c, cue, request) for c in corpora if c.name == "memories"}

    code = _rank_code(ws, cue, request)  # It has the most to do before it needs the cue's vector.
    memories = passing(request, [hit for ranking in rankings.values() for hit in ranking.best()])
    turns = [hit for c in corpora if c.name == "episodes" for hit in rank_turns(ws, c, cue, request)]
    turns = by_outcome(passing(request, turns), cue, request.where)
    commits = _rank_commits(ws, cue, request)
    rivals, extras = (commits, []) if request.kinds and request.file is None else ([], commits)

    # Corrections are looked up only for the memories that can reach the page.
    first = [hit.memory for hit in memories[: count_of(request)]]
    newer = corrections_of(ws, first, request.memory_filter)
    memories = _with_later(memories, newer)
    along = _as_hits(order.corrections_to_bring(memories, newer), memories, rankings)

    hits: list[Hit] = best_first([*memories, *turns, *code, *rivals])
    hits = order.turns_as(hits, reread(ws, best_first(turns), cue) if request.deep and turns else turns)
    hits = order.own_first(order.project_first(hits, cue))
    hits = order.corrections_first(hits, newer, along, cue)
    hits = order.memories_first(hits, few_code=has_default_floor(request))
    hits = order.with_commits(hits, extras) if request.file is None else [*hits, *extras]

    # Corrections have corrections too. All are followed, so that every page is cut from the same list.
    unjudged = {it.id: it.memory for own in along.values() for it in own if it.id not in newer}
    further = chains_from(ws, list(unjudged.values()), request.memory_filter)
    further = {id: own for id, own in further.items() if id not in newer}
    newer |= further
    along = {**along, **_as_hits(order.corrections_to_bring([], further), memories, rankings)}

    settings = ws.config.recall
    hits = order.with_companions(
        hits[: count_of(request)],
        along,
        lambda hit: _referred_to(ws, request, cue, rankings, hit),
        most_refs=settings.max_ref_expansions if settings.expand_refs and cue.text else 0,
        count=count_of(request),
    )
    brought = [hit.memory for hit in hits if isinstance(hit, MemoryHit) and hit.id not in newer]
    hits = _with_later(hits, newer | corrections_of(ws, brought, request.memory_filter))
    hits = order.page(hits, request.offset, end_of(request))
    best = memories[0].evidence if memories else 0
    return [replace(hit, best=best) if isinstance(hit, MemoryHit) else hit for hit in hits]


def _corpora(ws: Workspace, request: Remember) -> list[Corpus]:
    """The collections that are asked for and hold anything, with their vectors brought up to date."""
    stores = ws.stores(request.level)
    if request.all_projects and request.level != "global" and request.file is None:
        stores += [ws.store(project.id) for project in ws.backend.projects() if project.id != ws.project.id]
    names: list[Collection] = ["memories"] if request.wanted & {"memory", "note"} else []
    names += ["episodes"] if "episode" in request.wanted and request.file is None else []
    places = [
        (store, name) for store in stores for name in names if (store.scope, name) != (GLOBAL, "episodes")
    ]
    places = [(store, name) for store, name in places if store.index(name).size().passages]
    by_meaning = bool(request.cue.strip() and ws.embedder)
    if by_meaning:
        embed_backlog(ws, [store.index(name) for store, name in places], hurried=False)
    sizes = [store.index(name).size() for store, name in places]
    sparseness = sparseness_of(sum(size.passages for size in sizes))
    return [
        Corpus.of(
            store, name, size, request, crowding_of(ws, store, name, size) if by_meaning else 0, sparseness
        )
        for (store, name), size in zip(places, sizes, strict=True)
    ]


def _wants_code(ws: Workspace, request: Remember) -> bool:
    return (
        "code" in request.wanted
        and ws.checkout.has_files
        and request.level != "global"
        and request.file is None
    )


def _rank_code(ws: Workspace, cue: Cue, request: Remember) -> list[CodeHit]:
    """Code has a ranking of its own, and arrives with a score."""
    if not _wants_code(ws, request):
        return []
    if not is_learned(ws):
        if request.wanted == {"code"} or request.languages:
            ws.warn(_NOT_LEARNED)
        if not request.languages:  # The search would refuse an unknown one.
            return []
    from mnemo.code.search import search as search_code

    damping = SMALL_TALK if cue.is_idle else 1
    floor = FLOOR if has_default_floor(request) else floor_of(request)
    found = search_code(
        ws,
        cue.text,
        limit=count_of(request),
        least=floor / damping - _ROUNDING,
        paths=request.paths,
        languages=request.languages,
        explain=request.explain,
    )
    hits = (CodeHit.scoring(code, code.score * damping) for code in found)
    return [hit for hit in hits if hit.score >= floor]


def _rank_commits(ws: Workspace, cue: Cue, request: Remember) -> list[CommitHit]:
    if "commit" not in request.wanted or request.level == "global":
        return []
    if has_history(ws):
        from mnemo.recall.commits import rank_commits

        return rank_commits(ws, cue, request)
    if request.wanted == {"commit"}:
        ws.require_local()
        ws.warn(_NOT_LEARNED if ws.checkout.is_git else "This folder is not a git checkout.")
    return []


def _with_later(hits: Sequence[SomeHit], newer: order.Newer) -> list[SomeHit]:
    return [
        replace(hit, later=tuple(it.later.id for it in newer[hit.id] if it.is_likely))
        if isinstance(hit, MemoryHit) and newer.get(hit.id)
        else hit
        for hit in hits
    ]


def _as_hits(wanted: order.Newer, found: Sequence[MemoryHit], rankings: Rankings) -> order.Along:
    hits = {hit.id: hit for hit in found}
    others = {it.later.id: it.later for own in wanted.values() for it in own if it.later.id not in hits}
    hits |= {hit.id: hit for hit in _scored(rankings, list(others.values()))}
    return {id: [hits[it.later.id] for it in own if it.later.id in hits] for id, own in wanted.items()}


def _scored(rankings: Rankings, memories: Sequence[Memory]) -> list[MemoryHit]:
    """Memories that the search did not find, each with the score that it has for the cue all the same."""
    return [
        hit
        for scope, ranking in rankings.items()
        for hit in ranking.score([memory for memory in memories if memory.scope == scope])
    ]


def _referred_to(ws: Workspace, request: Remember, cue: Cue, rankings: Rankings, hit: Hit) -> Iterator[Hit]:
    """What a hit's refs lead to, for two hops, or the memories about its code. Each is read on demand."""
    stores: list[Store] = [ranking.corpus.store for ranking in rankings.values()]

    def wanted(memories: Sequence[Memory]) -> list[MemoryHit]:
        return _scored(rankings, [memory for memory in memories if request.memory_filter.passes(memory)])

    def neighbours(memory: Memory) -> list[MemoryHit]:
        ids = [ref.target for ref in memory.refs if ref.kind == "memory" and ref.relation in WRITERS_OWN]
        return wanted([found for store in stores for found in store.get(ids)]) if ids else []

    if isinstance(hit, CodeHit):
        from mnemo.code.refs.anchors import about

        for store in (it for it in stores if it.scope != GLOBAL and ws.is_here(it.scope)):
            yield from wanted(about(ws, store, hit.code.path, (hit.code.start_line, hit.code.end_line)))
    elif isinstance(hit, MemoryHit):
        refs = [ref for ref in hit.memory.refs if ref.kind == "code"]
        if refs and _wants_code(ws, request) and ws.is_here(hit.memory.scope):
            from mnemo.code.refs.anchors import excerpt

            for ref in sorted(refs, key=lambda ref: ref.relation is not None):
                if code := excerpt(ws, ref):
                    yield CodeHit(signals={"words": meaning_by_words(cue, code.text)}, code=code)
        first = neighbours(hit.memory)
        yield from first
        for near in first:
            yield from neighbours(near.memory)
