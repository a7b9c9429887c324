"""`remember`: read the cue, rank each store, merge, bring companions along, fit the budget, reinforce."""

from collections.abc import Sequence
from dataclasses import dataclass

from mnemo import dates
from mnemo.errors import InvalidInput
from mnemo.recall import arrange, gather, reply, request, weights
from mnemo.recall.cue import READ_CHARACTERS, Cue, read_cue
from mnemo.recall.edges import Edges
from mnemo.recall.events import period_by_event
from mnemo.recall.hits import Hit, Search
from mnemo.recall.period import period_of
from mnemo.recall.scale import as_evidence
from mnemo.recall.shelf import Shelf, shelf_of
from mnemo.records import GLOBAL, Filter, Use
from mnemo.results import AnyResult, Kind
from mnemo.storage.backend import Collection, Store
from mnemo.workspace import Workspace

DEFAULT_LIMIT = 10
_DEEP_COUNT = 24
_NO_FILTER = Filter()
_READS_ONLY = "`remember` only reads; to store something, use `memorize`."


@dataclass(frozen=True, slots=True)
class Remembered:
    results: list[AnyResult]
    over_budget: int | None = None
    """How many more results a larger budget would have shown."""
    hint: str | None = None


def remember(
    ws: Workspace,
    cue: str = "",
    *,
    limit: int = DEFAULT_LIMIT,
    offset: int = 0,
    budget: int | None = None,
    level: str = "both",
    kinds: Sequence[str] | None = None,
    min_score: float | None = None,
    where: Filter = _NO_FILTER,
    paths: Sequence[str] = (),
    languages: Sequence[str] = (),
    file: str | None = None,
    all_projects: bool = False,
    explain: bool = False,
    deep: bool = False,
    reinforce: bool = True,
    hurried: bool = False,
) -> Remembered:
    """What is known about a cue, best first, and nothing where nothing matches well.

    A `budget` or `min_score` of 0 lifts that limit. With `file`, only memories about that file are
    searched, and the cue may be empty. A `hurried` caller has a deadline, and waits for few pending vectors.
    """
    budget = ws.config.recall.budget if budget is None else budget
    request.check(cue, limit, offset, budget, level, min_score)
    if not cue.strip() and file is None:
        raise InvalidInput("The cue is empty.", f"Say what to look for, or give --file. {_READS_ONLY}")
    wanted = request.kinds_of(kinds, where, code_filters=bool(paths or languages))
    if ws.remote or level == "global" or file is not None:
        wanted -= {"code"}
    stores = _stores(ws, level, all_projects)
    shelves = _shelves(stores, wanted if file is None else wanted - {"episode"})

    floor = min_score if min_score is not None else weights.FLOOR if file is None else 0
    end = min(offset + limit, request.MAX_RESULTS)
    count = max(end, _DEEP_COUNT if deep else DEFAULT_LIMIT)
    search = Search(count, as_evidence(floor), request.for_kinds(where, wanted), trims=min_score is None)
    asked = _read(ws, cue, stores) if cue.strip() else None
    if asked:
        gather.catch_up(ws, shelves, hurried=hurried)

    hits = _gather(ws, shelves, asked, search, file, deep=deep)
    if asked and "code" in wanted:
        hits += gather.code_of(ws, asked, search, paths, languages, explain=explain, only=wanted == {"code"})
    if asked:
        expansions = ws.config.recall.max_ref_expansions * ws.config.recall.expand_refs
        edges = Edges(ws, asked, stores, wanted, search.where)
        hits = arrange.with_companions(
            arrange.merge(hits, asked, trims=search.trims), edges, expansions, count
        )

    page = _page(arrange.by_claim(hits), offset, end)
    texts = reply.texts_of(page, budget, asked.terms if asked else ())
    shown = {hit: texts[hit] for hit in hits if hit in texts}
    results = reply.results_of(ws, shown, floor, explain=explain, whole=not budget)
    if reinforce:
        _reinforce(list(shown))
    return Remembered(
        results, len(page) - len(shown) or None, None if results else _hint(file, offset, floor)
    )


def _stores(ws: Workspace, level: str, all_projects: bool) -> list[Store]:
    stores = ws.stores(level)
    if all_projects and level != "global":
        stores += [ws.store(project.id) for project in ws.backend.projects() if project.id != ws.project.id]
    return stores


def _shelves(stores: Sequence[Store], kinds: frozenset[Kind]) -> list[Shelf]:
    """Those that are asked for and hold anything."""
    named: list[Collection] = ["memories"] if kinds & {"memory", "note"} else []
    named += ["episodes"] if "episode" in kinds else []
    shelves = (shelf_of(s, name) for s in stores for name in named if (s.scope, name) != (GLOBAL, "episodes"))
    return [shelf for shelf in shelves if shelf.size.passages]


def _read(ws: Workspace, text: str, stores: list[Store]) -> Cue:
    # A remote model is sent the cue, and bytes that were not UTF-8 stop any tokenizer.
    text = ws.redact(text.strip()[: 4 * READ_CHARACTERS].encode(errors="replace").decode())[:READ_CHARACTERS]
    return read_cue(ws, text, period_of(text, dates.now()) or period_by_event(text, stores))


def _gather(
    ws: Workspace,
    shelves: list[Shelf],
    cue: Cue | None,
    search: Search,
    file: str | None,
    *,
    deep: bool,
) -> list[Hit]:
    if file is not None:
        from mnemo.code.anchors import checkout_path

        path = checkout_path(ws, file)
        own = (shelf for shelf in shelves if shelf.store.scope in (ws.project.id, GLOBAL))
        return [hit for shelf in own for hit in gather.about_file(ws, shelf, path, cue, search)]
    assert cue
    hits, turns = [], []
    for shelf in shelves:
        if shelf.name == "memories":
            hits += gather.memories_of(ws, shelf, cue, search)
        else:
            turns += gather.turns_of(ws, shelf, cue, search)
    if deep and turns:
        from mnemo.recall.deep import reread

        reread(ws, turns, cue)
    return hits + turns


def _page(claims: list[Hit], offset: int, end: int) -> list[Hit]:
    """Where a page ends between a memory and its later one, they swap, so the earlier is never alone."""
    for edge in (offset, end):
        if 1 < edge < len(claims) and claims[edge] in claims[edge - 1].later:
            claims[edge - 1], claims[edge] = claims[edge], claims[edge - 1]
            claims[edge - 1].via = None
            claims[edge - 1].move_to(claims[edge].evidence, "later")
    return claims[offset:end]


def _reinforce(shown: list[Hit]) -> None:
    direct = [hit for hit in shown if hit.memory and not hit.via]
    for store in {hit.store for hit in direct if hit.store}:
        store.record_use(Use(dates.now(), tuple(hit.id for hit in direct if hit.store is store)))


def _hint(file: str | None, offset: int, floor: float) -> str:
    if offset:
        return "There are no more results."
    if file is not None:
        return f"No memory refers to that file. {_READS_ONLY}"
    return (
        f"Nothing matches{' well enough (--min-score 0 shows weak matches)' if floor else ''}. {_READS_ONLY}"
    )
