"""Rank one store's turns against a cue, each in the light of its neighbours and its conversation.

What orders turns well, such as any shared word or the right speaker, does not prove that one is relevant.
So the order is found first, and then scaled to the best score that a memory's stricter signals would give.
"""

import math
import re
from functools import reduce

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.errors import ModelUnavailable
from mnemo.formulas import top
from mnemo.recall.calibration import ORDINARY
from mnemo.recall.cue import Cue, without_names
from mnemo.recall.hits import (
    DEEP_TURNS,
    TurnHit,
    count_of,
    evidence_needed,
    floor_of,
)
from mnemo.recall.scoring import (
    Corpus,
    Keywords,
    among,
    candidates,
    features_of,
    period_gain,
    signals_at,
    signals_of,
)
from mnemo.requests import Remember
from mnemo.storage.backend import POSITION_BITS, Found, Keys, SearchIndex
from mnemo.text.passages import ends_by_asking, speaker_terms
from mnemo.text.terms import names_no_subject
from mnemo.workspace import Workspace

TURN_MEANING = 0.7
TURN_WORDS = 0.45
WINDOW = {-2: 0.6, -1: 0.8, 0: 1.0, 1: 0.5, 2: 0.4}
"""How much a word counts for a turn, by how many turns away it was said."""
ANSWER = 0.8
"""How much of a question's closeness passes to the turn that answers it."""
CONVERSATION = 0.45
"""How much a turn gains of the meaning and words of its conversation's best passage."""
TURN_DISCOUNT = 0.06
"""Talk matches by chance more often than a memory does."""
OWN_PART = 0.26
"""What a turn needs apart from its neighbours, its conversation and its form, to pass any floor."""
KNOWN_SPEAKER = 0.2
"""The cue names someone who speaks in these conversations."""
SPEAKER = 0.18
TURN_IN_PERIOD = 1.2
DATED = 0.25
"""The cue asks when, and the turn says when."""
SUBSTANCE = 0.04
"""Times the logarithm of the turn's length."""
ASKING = 0.08
"""Taken off a turn that ends by asking."""
DEEP = 0.015
"""For each unit of the cross-encoder's logit, under `--deep`."""

_CONTEXT_CHARACTERS = 160
_SEEDS = 30
_READ = 60
"""Beyond those asked for: passages that bring in their neighbours, and passages whose text is read."""
_TURNS_AN_OUTCOME = 2
"""A request and its conclusion may become one result, so more turns are kept than are asked for."""
_PROVING = 3
"""The proof is the best among this many of the first turns, and the turns before them."""
_USUAL_CHARACTERS = 160
_SAYS_WHEN = re.compile(
    r"\b(?:yesterday|today|tomorrow|tonight|ago|recently|since|(?:19|20)\d\d|(?:year|month|week|weekend)s?"
    r"|(?:last|next|this|past|on) (?:\w+day|night|morning|spring|summer|autumn|fall|winter))\b"
)


_Weighed = tuple[Found, dict[str, float]]
"""A passage and its signals."""


def rank_turns(ws: Workspace, corpus: Corpus, cue: Cue, request: Remember) -> list[TurnHit]:
    """Each turn once, by its best passage, if that reaches the floor. Best first."""
    speakers = _named_speakers(corpus.index, cue)
    if speakers:
        cue = without_names(ws, cue, [mark.removeprefix("@") for mark in speakers])
    keywords = corpus.keywords(cue)
    seeds = candidates(corpus, cue, keywords, count_of(request) + _SEEDS)
    keys = np.unique(seeds[:, None] + np.arange(-1, 3))
    if corpus.within is not None:
        keys = keys[among(keys, corpus.within)]
    if not len(keys):
        return []

    signals, answering, proofs = _signals(corpus, cue, keywords, keys)
    proofs += KNOWN_SPEAKER * bool(speakers) - TURN_DISCOUNT
    if proofs.max() < evidence_needed(request) and not cue.period:
        return []
    promise = reduce(np.add, signals.values()) + answering / 2
    places = top(promise, (count_of(request) + _READ) * (3 if cue.period else 1))
    read = _read(corpus.index, keys[places], signals_at(signals, places), answering[places])
    if not read:
        return []
    turns = sorted(_preferred(read, cue, speakers), key=lambda turn: sum(turn[1].values()), reverse=True)

    leading = [passage.key for passage, _ in turns[:_PROVING]]
    proof = float(proofs[among(keys, np.sort(np.add.outer(leading, (-1, 0)), axis=None))].max())
    if cue.period and cue.period.holds(turns[0][0].time):
        proof += period_gain(cue, proof)
    highest, floor = sum(turns[0][1].values()), evidence_needed(request, proof)
    best: dict[str, TurnHit] = {}
    for passage, own in turns:
        total = sum(own.values())
        evidence = proof * (total / highest) if highest > 0 and proof > 0 else total + proof - highest
        if evidence < floor or len(best) == _TURNS_AN_OUTCOME * count_of(request):
            break
        if not (floor_of(request) and _is_bystander(passage, own)):
            hit = TurnHit(signals={**own, "proof": evidence - total}, store=corpus.store, passage=passage)
            best.setdefault(hit.id, hit)
    return list(best.values())


def reread(ws: Workspace, turns: list[TurnHit], cue: Cue) -> list[TurnHit]:
    """The turns in a new order, after a cross-encoder has read the cue beside each of the first ones."""
    from mnemo.embedding.rerank import rerank

    read = turns[:DEEP_TURNS]
    try:
        logits = rerank(cue.text, [_in_context(hit) for hit in read], ws.env, ws.progress)
    except ModelUnavailable as error:
        ws.warn(f"--deep had no effect. {error}")
        return turns
    merit = {hit: hit.evidence + DEEP * logit for hit, logit in zip(read, logits, strict=True)}
    return [*sorted(read, key=lambda hit: -merit[hit]), *turns[DEEP_TURNS:]]


def _named_speakers(index: SearchIndex, cue: Cue) -> list[str]:
    marks = [f"@{term}" for term in cue.terms]
    return [mark for mark, frequency in zip(marks, index.frequencies(marks), strict=True) if frequency]


def _signals(
    corpus: Corpus, cue: Cue, keywords: Keywords, keys: Keys
) -> tuple[dict[str, Vectors], Vectors, Vectors]:
    """What speaks for each key, what it would gain as an answer to the passage before, and what is proved."""
    offsets, shares = (np.array(column) for column in zip(*WINDOW.items(), strict=True))
    around = keywords.table(keys[:, None] + offsets)
    own = around[:, :, list(WINDOW).index(0)]
    features = features_of(cue, keywords, own, corpus.index.vectors(keys), corpus.crowding, corpus.sparseness)
    # What is said in a conversation is as often a task as a question.
    proved = signals_of(features | {"task": 0 * features["task"]})
    meaning, identifiers = proved["meaning"], proved["identifiers"]

    _, starts, conversations = np.unique(keys >> POSITION_BITS, return_index=True, return_inverse=True)
    before = np.where(np.diff(keys, prepend=-2) == 1, np.roll(meaning, 1), 0)
    # Between the root and the whole of the cue's weight: more shared words say more, but not without end.
    worth = TURN_WORDS / max(1.0, keywords.wanted**0.5, keywords.wanted / 2)
    words = worth * (keywords.rarities @ own)
    signals = {
        "meaning": TURN_MEANING * meaning,
        "conversation": CONVERSATION * np.maximum.reduceat(meaning + words, starts)[conversations],
        "words": words,
        "neighbours": worth * (keywords.rarities @ (around * shares).max(axis=2)) - words,
        "identifiers": identifiers,
    }
    answering = TURN_MEANING * ANSWER * np.maximum(0, before - meaning)
    return signals, answering.astype(np.float32), reduce(np.add, proved.values())


def _read(
    index: SearchIndex, keys: Keys, signals: list[dict[str, float]], answering: Vectors
) -> list[_Weighed]:
    passages = {found.key: found for found in index.passages(np.append(keys, keys[answering > 0] - 1))}
    turns = []
    for key, own, gain in zip(keys.tolist(), signals, answering.tolist(), strict=True):
        if passage := passages.get(key):
            before = passages.get(key - 1) if gain else None
            is_answer = before and before.turn != passage.turn and ("?" in before.text or "？" in before.text)
            turns.append((passage, {**own, "answer": gain} if is_answer else own))
    return turns


def _preferred(turns: list[_Weighed], cue: Cue, speakers: list[str]) -> list[_Weighed]:
    """With what the right time, speaker and form are worth."""
    wanted = speakers[0] if len(speakers) == 1 else None
    role = None if speakers else cue.role
    voices = {passage.speaker or "" for passage, _ in turns}
    named = {voice for voice in voices if voice.lower() == role or wanted in speaker_terms(voice)}

    def extras(passage: Found, evidence: float) -> dict[str, float]:
        gain = TURN_IN_PERIOD * max(0.0, evidence - ORDINARY) + cue.is_period_alone if cue.period else 0
        return {
            "time": gain * cue.period.nearness(passage.time) if cue.period else 0,
            "speaker": SPEAKER * (0.5 if role else 1) * (passage.speaker in named),
            "form": _form(passage, cue.asks_when),
        }

    return [(passage, own | extras(passage, sum(own.values()))) for passage, own in turns]


def _is_bystander(passage: Found, signals: dict[str, float]) -> bool:
    """Whether a turn has nothing of its own to do with the cue, as "thanks" after the one that does."""
    own = sum(value for name, value in signals.items() if name not in ("conversation", "neighbours", "form"))
    if own < OWN_PART:
        return True
    return not (signals["words"] or "answer" in signals) and names_no_subject(passage.text[:200])


def _form(passage: Found, asks_when: bool) -> float:
    text = passage.text
    return (
        SUBSTANCE * math.log(min(len(text) + 12, 2 * _USUAL_CHARACTERS) / _USUAL_CHARACTERS)
        - ASKING * ends_by_asking(text)
        + DATED * (asks_when and bool(_SAYS_WHEN.search(text.lower())))
    )


def _in_context(hit: TurnHit) -> str:
    """A turn after the end of the one before it, which often holds the question."""
    before = hit.store.index("episodes").passages(np.array([hit.passage.key - 1]))
    return " ".join(
        [*(found.text[-_CONTEXT_CHARACTERS:] for found in before), f"{hit.passage.speaker}: {hit.text}"]
    )
