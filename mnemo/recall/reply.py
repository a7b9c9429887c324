"""Hits as the results of a reply."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from mnemo import dates
from mnemo.recall.budget import fit
from mnemo.recall.hits import Hit
from mnemo.recall.refs import describe, is_about_this_checkout
from mnemo.recall.scale import as_score
from mnemo.records import Episode
from mnemo.redact import redact
from mnemo.results import AnyResult, EpisodeResult, MemoryResult
from mnemo.text.passages import PASSAGE_BYTES, REPORT
from mnemo.workspace import Workspace


def texts_of(hits: list[Hit], budget: int, asked: Collection[str]) -> dict[Hit, str]:
    """What is shown of each hit that fits. Without a budget, memories are whole."""
    if not budget:
        return {hit: hit.memory.text if hit.memory else hit.text for hit in hits}
    return fit({hit: _matched(hit) for hit in hits}, budget, asked)


def results_of(
    ws: Workspace, texts: dict[Hit, str], floor: float, *, explain: bool, whole: bool
) -> list[AnyResult]:
    """One result a hit, in order."""
    turns = [hit for hit in texts if hit.kind == "episode"]
    episodes, split = _episodes(turns), _split_turns(turns)
    results: list[AnyResult] = []
    for (hit, text), score in zip(texts.items(), _scores(list(texts), floor), strict=True):
        shared: dict[str, Any] = {
            "score": score,
            "via": hit.via.id if hit.via else None,
            "explain": _shares(hit, score) if explain else None,
        }
        if hit.code:
            excerpt = hit.code.excerpt or text != hit.text or None
            shared["explain"] = (hit.code.explain if not hit.via else None) or shared["explain"]
            results.append(replace(hit.code, text=text, excerpt=excerpt, **shared))
        elif hit.memory:
            results.append(_memory(ws, hit, text, shared))
        elif hit.passage and (episode := episodes.get(hit.passage.owner)):
            is_part = hit in split or text != hit.text
            if whole and is_part and (said := _whole_turn(hit)):
                text, is_part = said, False
            results.append(_turn(ws, hit, episode, text, {**shared, "excerpt": is_part or None}))
    return _masked(ws, results)


def _scores(hits: list[Hit], floor: float) -> list[float]:
    """A hit that was brought along has no score of its own, and takes the lowest that keeps the order."""
    scores, lowest = [], floor
    for hit in reversed(hits):
        lowest = max(lowest, 0 if hit.via else as_score(hit.evidence))
        scores.append(lowest)
    return scores[::-1]


def _matched(hit: Hit) -> str:
    """A memory that was brought along has no passage that matched, so its opening stands for it."""
    if hit.memory and (not hit.passage or hit.passage.text not in hit.memory.text):
        return hit.memory.text[:PASSAGE_BYTES]
    return hit.text


def _memory(ws: Workspace, hit: Hit, text: str, shared: dict[str, Any]) -> MemoryResult:
    memory = hit.memory
    assert memory
    return MemoryResult(
        id=memory.id,
        kind=hit.kind,
        text=text,
        excerpt=text.strip() != memory.text.strip() or None,
        name=memory.name,
        level=memory.level,
        type=memory.type,
        created_at=dates.stamp(memory.created_at),
        refs=describe(ws, memory, briefly=True),
        later=[later.id for later in hit.later],
        unconfirmed=not memory.confirmed or None,
        author=memory.author,
        project=None if is_about_this_checkout(ws, memory) else _project(ws, memory.scope),
        **shared,
    )


def _turn(ws: Workspace, hit: Hit, episode: Episode, text: str, shared: dict[str, Any]) -> EpisodeResult:
    passage = hit.passage
    assert passage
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


def _masked(ws: Workspace, results: list[AnyResult]) -> list[AnyResult]:
    """Stored text was redacted on its way in, but the rules and settings may have changed since."""
    together = "\n".join(result.text for result in results)
    if not redact(together, personal=ws.config.redaction.personal)[1]:
        return results
    return [replace(result, text=ws.redact(result.text)) for result in results]


def _project(ws: Workspace, scope: str) -> str:
    return next((project.name for project in ws.backend.projects() if project.id == scope), scope)


def _shares(hit: Hit, score: float) -> dict[str, float]:
    """Each signal's part of the score. They add up to it."""
    if hit.via or hit.evidence <= 0:
        return {"via" if hit.via else "meaning": score}
    shares = ((name, round(value * score / hit.evidence, 4)) for name, value in hit.signals.items())
    return {name: share for name, share in shares if share}


def _episodes(turns: list[Hit]) -> dict[str, Episode]:
    found: dict[str, Episode] = {}
    for store in {hit.store for hit in turns if hit.store}:
        owners = {hit.passage.owner for hit in turns if hit.passage and hit.store is store}
        found |= {episode.id: episode for episode in store.episode_headers(owners)}
    return found


def _split_turns(turns: list[Hit]) -> set[Hit]:
    """The hits whose turn has more passages than the one that matched."""
    split = set()
    for store in {hit.store for hit in turns if hit.store}:
        own = {hit.passage.key: hit for hit in turns if hit.passage and hit.store is store}
        beside = store.index("episodes").passages(np.add.outer(list(own), (-1, 1)).ravel())
        for found in beside:
            for hit in filter(None, (own.get(found.key - 1), own.get(found.key + 1))):
                if hit.passage and hit.passage.turn == found.turn:
                    split.add(hit)
    return split


def _whole_turn(hit: Hit) -> str | None:
    assert hit.store and hit.passage
    episode = hit.store.episode(hit.passage.owner)
    if not episode:
        return None
    said = (turn.text for turn in episode.turns if turn.id == hit.passage.turn)
    return next(said, episode.report if hit.passage.turn == REPORT else None)
