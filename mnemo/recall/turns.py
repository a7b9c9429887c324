"""Rank one store's turns against a cue, each in the light of its neighbours and its conversation."""

import math
import re
from functools import reduce

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.recall import weights
from mnemo.recall.candidates import candidates, identifiers_of, meaning_of
from mnemo.recall.cue import Cue
from mnemo.recall.hits import Hit, Search, ranked, signals_at
from mnemo.recall.keywords import Keywords, among, highest
from mnemo.recall.shelf import Shelf
from mnemo.storage.backend import POSITION_BITS, Found, Keys, SearchIndex
from mnemo.text.passages import speaker_terms

_SEEDS = 14
_READ = 30
"""Beyond those asked for: passages that bring in their neighbours, and passages whose text is read."""
_USUAL_CHARACTERS = 160
_SAYS_WHEN = re.compile(
    r"\b(?:yesterday|today|tomorrow|tonight|ago|recently|since|(?:19|20)\d\d|(?:year|month|week|weekend)s?"
    r"|(?:last|next|this|past|on) (?:\w+day|night|morning|spring|summer|autumn|fall|winter))\b"
)


def rank_turns(shelf: Shelf, cue: Cue, search: Search) -> list[Hit]:
    """Each turn once, by its best passage, if that reaches the floor."""
    store, index, size = shelf.store, shelf.index, shelf.size
    speakers = _named_speakers(index, cue)
    subject = [term for term in cue.terms if f"@{term}" not in speakers] or cue.terms
    keywords = Keywords(index, size, subject, cue.optional, thorough=search.within is not None)

    seeds = candidates(shelf, cue, keywords, search.count + _SEEDS, search)
    keys = np.unique(seeds[:, None] + np.arange(-1, 3))
    if search.within is not None:
        keys = keys[among(keys, search.within)]
    if not len(keys):
        return []
    signals, asked = _signals(cue, keywords, keys, index.vectors(keys), shelf.crowding)
    evidence = reduce(np.add, signals.values())
    if not cue.period and (evidence + asked).max() < search.floor:
        return []

    places = highest(evidence + asked / 2, (search.count + _READ) * (3 if cue.period else 1))
    near = np.concatenate([keys[places], keys[places][asked[places] > 0] - 1])
    passages = {passage.key: passage for passage in index.passages(near)}
    hits = []
    for key, own, gain in zip(
        keys[places].tolist(), signals_at(signals, places), asked[places].tolist(), strict=True
    ):
        if passage := passages.get(key):
            before = passages.get(key - 1) if gain else None
            if before and "?" in before.text and before.turn != passage.turn:
                own["answer"] = gain
            hits.append(Hit(own, store, passage))
    if not hits:
        return []
    _reorder(hits, cue, speakers)
    hits = ranked(hits)
    floor = search.floor_below(hits[0].evidence)
    best: dict[str, Hit] = {}
    for hit in hits:
        if hit.evidence >= floor and len(best) < search.count:
            best.setdefault(hit.id, hit)
    return list(best.values())


def _named_speakers(index: SearchIndex, cue: Cue) -> list[str]:
    marks = [f"@{term}" for term in cue.terms]
    return [mark for mark, frequency in zip(marks, index.frequencies(marks), strict=True) if frequency]


def _signals(
    cue: Cue, keywords: Keywords, keys: Keys, vectors: Vectors, crowding: float
) -> tuple[dict[str, Vectors], Vectors]:
    """The evidence for each key, and what it would gain as the answer to the passage before it."""
    offsets, shares = (np.array(column) for column in zip(*weights.WINDOW.items(), strict=True))
    around = keywords.table(keys[:, None] + offsets)
    own = around[:, :, list(weights.WINDOW).index(0)]
    coverage = keywords.coverage(own)
    meaning = meaning_of(cue, vectors, coverage, crowding)

    _, starts, conversations = np.unique(keys >> POSITION_BITS, return_index=True, return_inverse=True)
    before = np.where(np.diff(keys, prepend=-2) == 1, np.roll(meaning, 1), 0)
    # Between the root and the whole of the cue's weight: more shared words say more, but not without end.
    length = max(1.0, keywords.wanted**0.5, keywords.wanted / 2)
    worth = weights.TURN_WORDS / length * (weights.SMALL_TALK if cue.is_small_talk else 1)
    words = worth * (keywords.rarities @ own)
    signals = {
        "meaning": (1 - weights.CONVERSATION) * meaning + (cue.leaning - weights.TURN_DISCOUNT),
        "conversation": weights.CONVERSATION * np.maximum.reduceat(meaning, starts)[conversations],
        "words": words,
        "neighbours": worth * (keywords.rarities @ (around * shares).max(axis=2)) - words,
        "identifiers": identifiers_of(cue, keywords, own),
    }
    answering = (1 - weights.CONVERSATION) * weights.ANSWER * np.maximum(0, before - meaning)
    return signals, answering.astype(np.float32)


def _reorder(hits: list[Hit], cue: Cue, speakers: list[str]) -> None:
    """Prefer the right speaker, time and form. That is no evidence, so the best score stays as it was."""
    best = max(hit.evidence for hit in hits)
    wanted = speakers[0] if len(speakers) == 1 else None
    role, asks_when, period_alone = None if speakers else cue.role, cue.asks_when, cue.is_period_alone
    voices = {hit.passage.speaker or "" for hit in hits if hit.passage}
    named = {voice for voice in voices if voice.lower() == role or wanted in speaker_terms(voice)}
    for hit in hits:
        passage = hit.passage
        assert passage
        if cue.period:
            gain = weights.TURN_IN_PERIOD * max(0.0, hit.evidence) + weights.FLOOR * period_alone
            hit.add("time", gain * cue.period.nearness(passage.time))
            if period_alone and cue.period.holds(passage.time):
                best = max(best, hit.evidence, weights.FLOOR * 2)
        if passage.speaker in named:
            hit.add("speaker", weights.SPEAKER * (0.5 if role else 1))
        hit.add("form", _form(passage, asks_when))
    excess = max(hit.evidence for hit in hits) - best
    for hit in hits:
        hit.add("form", -excess)


def _form(passage: Found, asks_when: bool) -> float:
    text = passage.text
    return (
        weights.SUBSTANCE * math.log(min(len(text) + 12, 2 * _USUAL_CHARACTERS) / _USUAL_CHARACTERS)
        - weights.ASKING * text.endswith("?")
        + weights.DATED * (asks_when and bool(_SAYS_WHEN.search(text.lower())))
    )
