"""Hits as a reply: their texts cut to the budget, and their fields filled in."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mnemo import dates
from mnemo.code.branches import unmerged_branch
from mnemo.recall.hits import (
    CodeHit,
    CommitHit,
    Hit,
    MemoryHit,
    TurnHit,
    as_score,
    floor_of,
    later_of,
)
from mnemo.records import Episode, Memory, Ref, one_line
from mnemo.requests import READS_ONLY, Remember
from mnemo.results import AnyResult, CodeRef, CommitResult, EpisodeResult, MemoryResult, RecordRef
from mnemo.text.passages import PASSAGE_BYTES, REPORT, sentences
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

WRITERS_OWN = (None, "named")
"""The relations of refs that the writer made. mnemo draws the others by likeness or by use."""

_SHORTEST_EXCERPT = 160
_SHOWN_WHOLE = 2 * PASSAGE_BYTES
"""Under a budget, a memory longer than this is shown by the passage that matched."""
_OF_A_COMMIT = 500
"""Under a budget, the characters of a commit's message that are shown."""
_LISTED_PATHS = 10
_CUT = "…"


@dataclass(frozen=True, slots=True)
class Remembered:
    results: list[AnyResult]
    over_budget: int | None = None
    """How many more results a larger budget would have shown."""
    hint: str | None = None


def reply(ws: Workspace, request: Remember, hits: Sequence[Hit]) -> Remembered:
    """One result for each hit that fits the budget, in the same order."""
    from mnemo.recall.order import by_claim

    budget = ws.config.recall.budget if request.budget is None else request.budget
    if budget:
        texts = _fit(by_claim(hits), budget, request.cue)
    else:
        texts = {hit: hit.memory.text if isinstance(hit, MemoryHit) else hit.text for hit in hits}
    turns = [hit for hit in texts if isinstance(hit, TurnHit)]
    episodes, split, concluded = _episodes(turns), _split_turns(turns), _concluded(ws, turns)

    results: list[AnyResult] = []
    for hit, text in ((hit, texts[hit]) for hit in hits if hit in texts):
        score = _score(hit, floor_of(request))
        shared: dict[str, Any] = {"score": score, "via": hit.via}
        shared["explain"] = _shares(hit, score) if request.explain else None
        if isinstance(hit, CodeHit):
            shared["explain"] = hit.code.explain or shared["explain"]
            excerpt = hit.code.excerpt or text != hit.text or None
            results.append(replace(hit.code, text=text, excerpt=excerpt, **shared))
        elif isinstance(hit, MemoryHit):
            results.append(_memory(ws, hit, text, shared))
        elif isinstance(hit, CommitHit):
            results.append(_commit(ws, hit, text, shared))
        elif episode := episodes.get(hit.passage.owner):
            is_part = hit in split or text != hit.text
            whole = _whole_turn(hit) if is_part and not budget else None
            shared["excerpt"] = (is_part and not whole) or None
            shared |= concluded.get(hit, {})
            results.append(_turn(ws, hit, episode, whole or text, shared))
    return Remembered(
        _masked(ws, results), len(hits) - len(texts) or None, None if results else _hint(request)
    )


def describe_refs(ws: Workspace, memory: Memory, *, briefly: bool = False) -> list[CodeRef | RecordRef]:
    """Code refs with where their code is today, and memory refs with their names, in the order stored.

    `briefly` looks up only the names of deliberate refs.
    """
    if not memory.refs:
        return []
    wanted = [
        r.target for r in memory.refs if r.kind == "memory" and (not briefly or r.relation in WRITERS_OWN)
    ]
    names: dict[str, str] = {}
    for scope in dict.fromkeys((memory.scope, *(store.scope for store in ws.stores()))):
        if missing := [id for id in wanted if id not in names]:
            names |= {found.id: found.name for found in ws.store(scope).get(missing)}
    return [
        _code_ref(ws, memory, ref)
        if ref.kind == "code"
        else RecordRef(
            kind=ref.kind, id=ref.target, name=names.get(ref.target), relation=ref.relation, turn=ref.turn
        )
        for ref in memory.refs
    ]


def _fit(hits: list[Hit], budget: int, cue: str) -> dict[Hit, str]:
    """The texts of as many hits as fit, from the first on. The first always does, if only as an excerpt.

    A memory is never kept where there is no room for its corrections.
    """
    kept: dict[Hit, str] = {}
    room, waiting = budget, {hit.id: hit for hit in hits}
    for hit in hits:
        del waiting[hit.id]
        corrections = [waiting[id] for id in later_of(hit) if id in waiting]
        share = room - sum(min(len(later.text), _SHORTEST_EXCERPT) for later in corrections)
        if share < min(len(hit.text), _SHORTEST_EXCERPT):
            is_owed = not kept or any(hit.id in later_of(earlier) for earlier in kept)
            if not is_owed or not room:
                break
            share = max(share, room // (2 if corrections else 1), 1)
        asked = "" if isinstance(hit, CodeHit) else cue[: 4 * PASSAGE_BYTES]
        if isinstance(hit, CommitHit):  # It is read from its subject on.
            share, asked = min(share, _OF_A_COMMIT), ""
        kept[hit] = hit.text if len(hit.text) <= share else _excerpt(hit.text, share, terms(asked))
        room -= len(kept[hit])
    for hit, text in kept.items():
        whole = hit.memory.text if isinstance(hit, MemoryHit) else text
        if len(whole) <= min(_SHOWN_WHOLE, room + len(text)):
            room -= len(whole) - len(text)
            kept[hit] = whole
    return kept


def _excerpt(text: str, size: int, asked: Collection[str]) -> str:
    """At most `size` characters, from the sentence that holds the most of the cue, with the cuts marked."""
    if size < 8:
        return text[:size]
    parts = sentences(text[: 4 * PASSAGE_BYTES]) or [""]
    best = max(range(len(parts)), key=lambda at: len(set(terms(parts[at])).intersection(asked)))
    start = sum(map(len, parts[:best]))
    start = start if start + len(parts[best]) >= size else 0
    rest = _CUT + text[start:] if start else text
    if len(rest) <= size:
        return rest
    head = rest[: size - len(_CUT)]
    space = max(head.rfind(" "), head.rfind("\n"))
    return (head[:space] if space > size * 0.7 else head).rstrip() + _CUT


def _score(hit: Hit, floor: float) -> float:
    """Breaking a tie never takes a score under the floor that it passed."""
    has_passed = isinstance(hit, MemoryHit) and as_score(hit.relevance, hit.best) >= floor
    return max(hit.score, floor) if has_passed else hit.score


def _shares(hit: Hit, score: float) -> dict[str, float]:
    """Each signal's part of the score. They add up to it."""
    if hit.evidence <= 0:
        return {"meaning": score}
    shares = ((name, round(value * score / hit.evidence, 4)) for name, value in hit.signals.items())
    return {name: share for name, share in shares if share}


def _hint(request: Remember) -> str:
    if request.offset:
        return "There are no more results."
    if request.file is not None:
        return f"No memory or commit refers to that file. {READS_ONLY}"
    weak = " well enough (--min-score 0 shows weak matches)" if floor_of(request) else ""
    return f"Nothing matches{weak}. {READS_ONLY}"


def _memory(ws: Workspace, hit: MemoryHit, text: str, shared: dict[str, Any]) -> MemoryResult:
    memory = hit.memory
    return MemoryResult(
        id=memory.id,
        kind=hit.kind,
        text=text,
        excerpt=text.strip() != memory.text.strip() or None,
        name=memory.name,
        level=memory.level,
        type=memory.type,
        created_at=dates.stamp(memory.created_at),
        refs=describe_refs(ws, memory, briefly=True),
        later=list(hit.later),
        unconfirmed=not memory.confirmed or None,
        shared=memory.is_shared or None,
        pinned=memory.pinned or None,
        for_paths=list(memory.for_paths) or None,
        for_commands=list(memory.for_commands) or None,
        unmerged_branch=unmerged_branch(ws, memory),
        author=memory.author,
        project=None if ws.is_here(memory.scope) else _project(ws, memory.scope),
        **shared,
    )


def _turn(ws: Workspace, hit: TurnHit, episode: Episode, text: str, shared: dict[str, Any]) -> EpisodeResult:
    passage = hit.passage
    return EpisodeResult(
        id=hit.id,
        kind="episode",
        text=text,
        episode=episode.id,
        session=episode.session,
        turn=passage.turn or "",
        speaker=passage.speaker or "",
        time=dates.stamp(passage.time),
        project=None if episode.scope == ws.project.id else _project(ws, episode.scope),
        **shared,
    )


def _concluded(ws: Workspace, turns: list[TurnHit]) -> dict[TurnHit, dict[str, Any]]:
    """The further fields of those that are an agent's conclusion."""
    from mnemo.recall.outcomes import QUOTED_REQUEST, outcomes_of
    from mnemo.recall.precedents import changed_files

    outcomes = ((hit, it.precedent) for hit, it in outcomes_of(turns).items())
    listed = {hit: replace(it, paths=it.paths[:_LISTED_PATHS]) for hit, it in outcomes if it.id == hit.id}
    here = [hit for hit in listed if hit.store.scope == ws.project.id]
    changed = dict(zip(here, changed_files(ws, [listed[hit] for hit in here]), strict=True))
    return {
        hit: {
            "request": one_line(ws.redact(it.request), QUOTED_REQUEST) or None,
            "files": [*map(ws.redact, it.paths)] or None,
            "changed_since": [*map(ws.redact, changed.get(hit, ()))] or None,
        }
        for hit, it in listed.items()
    }


def _commit(ws: Workspace, hit: CommitHit, text: str, shared: dict[str, Any]) -> CommitResult:
    commit = hit.commit
    paths = sorted(commit.changes, key=lambda path: path != hit.path)
    return CommitResult(
        id=hit.id,
        kind="commit",
        text=text,
        excerpt=text != hit.text or commit.is_cut or None,
        commit=commit.hash,
        time=dates.stamp(commit.time),
        author=commit.author,
        paths=[ws.redact(path) for path in paths[:_LISTED_PATHS]],
        more_paths=len(paths[_LISTED_PATHS:]) or None,
        **shared,
    )


def _masked(ws: Workspace, results: list[AnyResult]) -> list[AnyResult]:
    """Stored text was redacted on its way in, but the rules and settings may have changed since."""
    together = "\n".join(result.text for result in results)
    if ws.redact(together, quietly=True) == together:
        return results
    return [replace(result, text=ws.redact(result.text)) for result in results]


def _project(ws: Workspace, scope: str) -> str:
    return next((project.name for project in ws.backend.projects() if project.id == scope), scope)


def _code_ref(ws: Workspace, memory: Memory, ref: Ref) -> CodeRef:
    from mnemo.code.refs.anchors import locate
    from mnemo.code.refs.tracking import as_code_ref, last_known

    is_here = ws.is_here(memory.scope)
    return locate(ws, ref, memory.text) if is_here else as_code_ref(last_known(ref, "unchecked"))


def _episodes(turns: list[TurnHit]) -> dict[str, Episode]:
    found: dict[str, Episode] = {}
    for store in {hit.store for hit in turns}:
        owners = {hit.passage.owner for hit in turns if hit.store is store}
        found |= {episode.id: episode for episode in store.episode_headers(owners)}
    return found


def _split_turns(turns: list[TurnHit]) -> set[TurnHit]:
    """The hits whose turn has more passages than the one that matched."""
    import numpy as np

    split = set()
    for store in {hit.store for hit in turns}:
        own = {hit.passage.key: hit for hit in turns if hit.store is store}
        for found in store.index("episodes").passages(np.add.outer(list(own), (-1, 1)).ravel()):
            beside = (own.get(found.key - 1), own.get(found.key + 1))
            split |= {hit for hit in beside if hit and hit.passage.turn == found.turn}
    return split


def _whole_turn(hit: TurnHit) -> str | None:
    episode = hit.store.episode(hit.passage.owner)
    if not episode:
        return None
    said = (turn.text for turn in episode.turns if turn.id == hit.passage.turn)
    return next(said, episode.report if hit.passage.turn == REPORT else None)
