"""Rank one store's turns against a cue, each in the light of its neighbours and its conversation.

What orders turns well, such as any shared word or the right speaker, does not prove that one is relevant.
So the order is found first, and then scaled to the best score that a memory's stricter signals would give.
"""

import math
import re
from functools import reduce

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.recall import weights
from mnemo.recall.candidates import candidates, identifiers_of, meaning_of, period_gain, words_of
from mnemo.recall.cue import Cue, names_no_subject, without_names
from mnemo.recall.hits import Hit, Search, ranked, signals_at
from mnemo.recall.keywords import Keywords, among, highest
from mnemo.recall.shelf import Shelf
from mnemo.storage.backend import POSITION_BITS, Found, Keys, SearchIndex
from mnemo.text.passages import speaker_terms
from mnemo.workspace import Workspace

_SEEDS = 14
_READ = 30
"""Beyond those asked for: passages that bring in their neighbours, and passages whose text is read."""
_PROVING = 3
"""The proof is the best among this many of the first turns, and the turns before them."""
_USUAL_CHARACTERS = 160
_SAYS_WHEN = re.compile(
    r"\b(?:yesterday|today|tomorrow|tonight|ago|recently|since|(?:19|20)\d\d|(?:year|month|week|weekend)s?"
    r"|(?:last|next|this|past|on) (?:\w+day|night|morning|spring|summer|autumn|fall|winter))\b"
)


def rank_turns(ws: Workspace, shelf: Shelf, cue: Cue, search: Search) -> list[Hit]:
    """Each turn once, by its best passage, if that reaches the floor."""
    speakers = _named_speakers(shelf.index, cue)
    if speakers:
        cue = without_names(ws, cue, [mark.removeprefix("@") for mark in speakers])
    keywords = Keywords(shelf.index, shelf.size, cue.terms, cue.optional, thorough=search.within is not None)
    seeds = candidates(shelf, cue, keywords, search.count + _SEEDS, search)
    keys = np.unique(seeds[:, None] + np.arange(-1, 3))
    if search.within is not None:
        keys = keys[among(keys, search.within)]
    if not len(keys):
        return []

    signals, answering, proofs = _signals(cue, keywords, keys, shelf.index.vectors(keys), shelf.crowding)
    proofs += cue.leaning - weights.TURN_DISCOUNT + weights.KNOWN_SPEAKER * bool(speakers)
    if proofs.max() < search.floor and not cue.period:
        return []
    promise = reduce(np.add, signals.values()) + answering / 2
    places = highest(promise, (search.count + _READ) * (3 if cue.period else 1))
    hits = _read(shelf, keys[places], signals_at(signals, places), answering[places])
    if not hits:
        return []
    _prefer(hits, cue, speakers)
    hits = ranked(hits)
    leading = [hit.passage.key for hit in hits[:_PROVING] if hit.passage]
    proof = float(proofs[among(keys, np.sort(np.add.outer(leading, (-1, 0)), axis=None))].max())
    _scale(hits, _with_period(proof, hits[0], cue))

    floor = search.floor_below(hits[0].evidence)
    best: dict[str, Hit] = {}
    for hit in hits:
        if (
            hit.evidence >= floor
            and not (search.floor > 0 and _is_bystander(hit))
            and len(best) < search.count
        ):
            best.setdefault(hit.id, hit)
    return list(best.values())


def _named_speakers(index: SearchIndex, cue: Cue) -> list[str]:
    marks = [f"@{term}" for term in cue.terms]
    return [mark for mark, frequency in zip(marks, index.frequencies(marks), strict=True) if frequency]


def _signals(
    cue: Cue, keywords: Keywords, keys: Keys, vectors: Vectors, crowding: float
) -> tuple[dict[str, Vectors], Vectors, Vectors]:
    """What speaks for each key, what it would gain as an answer to the passage before, and what is proved."""
    offsets, shares = (np.array(column) for column in zip(*weights.WINDOW.items(), strict=True))
    around = keywords.table(keys[:, None] + offsets)
    own = around[:, :, list(weights.WINDOW).index(0)]
    meaning = meaning_of(cue, vectors, keywords.coverage(own), crowding)
    identifiers = identifiers_of(cue, keywords, own)
    shared = words_of(cue, keywords, own) * (weights.SMALL_TALK if cue.is_small_talk else 1)

    _, starts, conversations = np.unique(keys >> POSITION_BITS, return_index=True, return_inverse=True)
    before = np.where(np.diff(keys, prepend=-2) == 1, np.roll(meaning, 1), 0)
    # Between the root and the whole of the cue's weight: more shared words say more, but not without end.
    worth = weights.TURN_WORDS / max(1.0, keywords.wanted**0.5, keywords.wanted / 2)
    words = worth * (keywords.rarities @ own)
    signals = {
        "meaning": (1 - weights.CONVERSATION) * meaning,
        "conversation": weights.CONVERSATION * np.maximum.reduceat(meaning, starts)[conversations],
        "words": words,
        "neighbours": worth * (keywords.rarities @ (around * shares).max(axis=2)) - words,
        "identifiers": identifiers,
    }
    answering = (1 - weights.CONVERSATION) * weights.ANSWER * np.maximum(0, before - meaning)
    return signals, answering.astype(np.float32), meaning + shared + identifiers


def _read(shelf: Shelf, keys: Keys, signals: list[dict[str, float]], answering: Vectors) -> list[Hit]:
    passages = {found.key: found for found in shelf.index.passages(np.append(keys, keys[answering > 0] - 1))}
    hits = []
    for key, own, gain in zip(keys.tolist(), signals, answering.tolist(), strict=True):
        if passage := passages.get(key):
            before = passages.get(key - 1) if gain else None
            if before and before.turn != passage.turn and _invites_answer(before):
                own["answer"] = gain
            hits.append(Hit(own, shelf.store, passage))
    return hits


def _invites_answer(passage: Found) -> bool:
    return "?" in passage.text or "？" in passage.text


def _prefer(hits: list[Hit], cue: Cue, speakers: list[str]) -> None:
    """Add what the right time, speaker and form are worth."""
    wanted = speakers[0] if len(speakers) == 1 else None
    role = None if speakers else cue.role
    voices = {hit.passage.speaker or "" for hit in hits if hit.passage}
    named = {voice for voice in voices if voice.lower() == role or wanted in speaker_terms(voice)}
    for hit in hits:
        passage = hit.passage
        assert passage
        if cue.period:
            gain = weights.TURN_IN_PERIOD * max(0.0, hit.evidence - weights.ORDINARY) + cue.is_period_alone
            hit.add("time", gain * cue.period.nearness(passage.time))
        if passage.speaker in named:
            hit.add("speaker", weights.SPEAKER * (0.5 if role else 1))
        hit.add("form", _form(passage, cue.asks_when))


def _is_bystander(hit: Hit) -> bool:
    """Whether a turn has nothing of its own to do with the cue, as "thanks" after the one that does."""
    own = sum(
        hit.signals.get(name, 0) for name in ("meaning", "words", "identifiers", "answer", "time", "speaker")
    )
    if own < weights.OWN_PART:
        return True
    return not (hit.signals["words"] or "answer" in hit.signals) and names_no_subject(hit.text[:200])


def _with_period(proof: float, best: Hit, cue: Cue) -> float:
    if not (cue.period and best.passage and cue.period.holds(best.passage.time)):
        return proof
    return proof + period_gain(cue, proof)


def _scale(hits: list[Hit], proof: float) -> None:
    """Give the first hit this much evidence, and the others their share of it."""
    top = hits[0].evidence
    for hit in hits:
        share = hit.evidence / top if top > 0 and proof > 0 else None
        hit.move_to(hit.evidence + proof - top if share is None else proof * share, "proof")


def _form(passage: Found, asks_when: bool) -> float:
    text = passage.text
    return (
        weights.SUBSTANCE * math.log(min(len(text) + 12, 2 * _USUAL_CHARACTERS) / _USUAL_CHARACTERS)
        - weights.ASKING * text.endswith("?")
        + weights.DATED * (asks_when and bool(_SAYS_WHEN.search(text.lower())))
    )
