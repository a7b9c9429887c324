"""A store's outcomes: as precedents, and as what stands for the turns that a search has found."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mnemo.recall.cue import Cue
from mnemo.recall.hits import TurnHit
from mnemo.recall.precedents import Precedent, is_on_subject
from mnemo.recall.relevance import rarity
from mnemo.recall.scoring import Keywords, among
from mnemo.records import USER, Filter
from mnemo.storage.backend import POSITION_BITS, Found, Store
from mnemo.text.passages import PASSAGE_BYTES, Outcome, ends_by_asking
from mnemo.text.terms import term_set

AMENDING = 0.7
"""A later conclusion on the subject leads if it has this share of the earlier one's evidence."""
_SUBSTANCE = 60
"""Characters of a conclusion that is more than "Noted."."""
_SHOWN = 2 * PASSAGE_BYTES
QUOTED_REQUEST = 200


class Outcomes:
    """The `Precedents` of a store's conversations, but for the episodes with these ids."""

    def __init__(self, store: Store, without: Sequence[str] = ()) -> None:
        self._index = store.index("outcomes")
        self._size = self._index.size()
        self._without = without

    def count(self) -> int:
        return self._size.passages

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        return self._index.frequencies(terms)

    def best(self, terms: Sequence[str], count: int) -> list[Precedent]:
        barred, keywords = self._index.keys_of(self._without), Keywords(self._index, self._size, terms)
        keys = np.sort(keywords.best(count + len(barred), None))
        found = self._index.passages(keywords.best(count, keys[~among(keys, barred)]))
        return [Indexed.of(it).precedent for it in found]

    def named(self, id: str) -> Precedent | None:
        episode, _, turn = id.partition(":")
        found = self._index.passages(self._index.keys_of([episode]))
        return next((Indexed.of(it).precedent for it in found if it.turn == turn), None)


@dataclass(frozen=True, slots=True)
class Indexed:
    """An outcome, with its place in the index."""

    found: Found
    outcome: Outcome

    @classmethod
    def of(cls, found: Found) -> "Indexed":
        return cls(found, Outcome.decode(found.text))

    @property
    def precedent(self) -> Precedent:
        found, it = self.found, self.outcome
        return Precedent(
            "conversation", f"{found.owner}:{found.turn}", it.request, it.conclusion, it.files, found.time
        )

    def key_at(self, position: int) -> int:
        return self.found.key >> POSITION_BITS << POSITION_BITS | position


def outcomes_of(turns: Iterable[TurnHit]) -> dict[TurnHit, Indexed]:
    """For the turns that are part of one."""
    by_store: dict[Store, list[TurnHit]] = {}
    for hit in turns:
        by_store.setdefault(hit.store, []).append(hit)
    found = {}
    for store, hits in by_store.items():
        index = store.index("outcomes")
        if index.size().passages and len(keys := index.keys_of(list({hit.passage.owner for hit in hits}))):
            starts = keys.take(keys.searchsorted([hit.passage.key for hit in hits], "right") - 1, mode="clip")
            read = {it.key: Indexed.of(it) for it in index.passages(np.unique(starts))}
            for hit, start in zip(hits, starts.tolist(), strict=True):
                if (it := read.get(start)) and start <= hit.passage.key < it.key_at(it.outcome.end):
                    found[hit] = it
    return found


def by_outcome(turns: list[TurnHit], cue: Cue, where: Filter) -> list[TurnHit]:
    """Each conclusion in the place, and with the score, of the best turn of its outcome.

    Another of its turns stays for words of the cue that the conclusion lacks, and a request if it is too long to quote.
    """
    if not (outcomes := outcomes_of(turns)):
        return turns
    found = {hit.id: hit for hit in turns}
    placed: dict[str, TurnHit] = {}
    led: dict[str, Precedent] = {}
    unanswered = []
    for hit in turns:
        if not (it := outcomes.get(hit)):
            unanswered.append(hit) if _is_question(hit) and cue.role != USER else placed.setdefault(
                hit.id, hit
            )
            continue
        own = it.precedent
        is_dated = (where.since or own.time) <= own.time <= (where.until or own.time)
        if is_dated and (hit.id == own.id or _gives_way(hit, it.outcome, cue)):
            led[own.id] = own
            placed.setdefault(own.id, replace(hit, passage=_conclusion(it, found.get(own.id))))
            lacking = set(cue.terms).intersection(term_set(hit.text)).difference(term_set(own.conclusion))
            is_request, is_quoted = hit.passage.speaker == USER, len(own.request) <= QUOTED_REQUEST
            if (is_quoted and _is_question(hit)) or not (lacking or (is_request and not is_quoted)):
                continue
        placed.setdefault(hit.id, hit)
    return [*_later_first(list(placed.values()), led, cue), *unanswered]


def _is_question(hit: TurnHit) -> bool:
    return hit.passage.speaker == USER and ends_by_asking(hit.text)


def _gives_way(hit: TurnHit, outcome: Outcome, cue: Cue) -> bool:
    """Whether the conclusion says more about the cue than this request or this narration."""
    said, concluded = set(cue.terms).intersection(term_set(hit.text)), term_set(outcome.conclusion)
    if hit.passage.speaker != USER:
        return is_on_subject(concluded, said, _asked(cue))
    takes_it_up = len(outcome.conclusion) >= _SUBSTANCE and not said.isdisjoint(concluded)
    return bool(outcome.files) or (cue.role != USER and (_is_question(hit) or takes_it_up))


def _conclusion(it: Indexed, matched: TurnHit | None) -> Found:
    """From its beginning, unless a passage beyond that matched by itself."""
    text = it.outcome.conclusion.strip()
    text = text if len(text) <= _SHOWN else text[:_SHOWN].rsplit(None, 1)[0] + "…"
    if matched and matched.text not in text:
        return matched.passage
    return replace(it.found, key=it.key_at(it.outcome.concluded_at), text=text)


def _later_first(turns: list[TurnHit], led: dict[str, Precedent], cue: Cue) -> list[TurnHit]:
    """The best conclusion gives way to the latest that amends it, unless the cue names a time."""
    if cue.period or cue.asks_when or not (turns and (best := led.get(turns[0].id))):
        return turns
    held, asked = term_set(best.text), _asked(cue)
    amending = [
        hit
        for hit in turns
        if (it := led.get(hit.id)) and it.time > best.time and hit.evidence >= AMENDING * turns[0].evidence
        if is_on_subject(term_set(it.text), held, asked)
    ]
    latest = max(amending, key=lambda hit: hit.passage.time, default=turns[0])
    return [latest, *(hit for hit in turns if hit is not latest)]


def _asked(cue: Cue) -> dict[str, float]:
    return {term: rarity(term) for term in cue.terms}
