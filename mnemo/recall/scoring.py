"""What memories and turns share: which passages are weighed at all, and what meaning and words add.

Weights are in units of the default model's cosine. The recall benches ablate them.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.recall.calibration import ORDINARY
from mnemo.recall.cue import Cue
from mnemo.recall.hits import FLOOR
from mnemo.recall.period import Period
from mnemo.records import Filter
from mnemo.requests import Remember
from mnemo.selection import top
from mnemo.storage import backend
from mnemo.storage.backend import IndexSize, Keys, SearchIndex, Store
from mnemo.text import bm25
from mnemo.text.terms import terms

WORDS_ALONE = 0.6
"""Stands in for meaning, times the root of the coverage, where a passage has no vector."""
SMALL_TALK = 0.25
"""What is left of the evidence when the cue only carries the conversation along."""
OURS = 0.05
"""The cue says "we" or "our", so it is about the project."""
COVERAGE = 0.4
"""Times the cube of the share of the cue's words that are found: all of them mean much, and some little."""
AGREEMENT = 0.1
"""For each rare word found beyond the first. One shared word is usually chance."""
IDENTIFIER = 0.2
"""For a rare identifier, ticket or path found whole."""
WORDS = 0.005
TASK_WORDS = 0.04
"""For each rare word of a question, and of a task. Tasks are worded like the rules that govern them."""
IN_PERIOD = 0.5
"""The share by which a memory gains for being written in the period that the cue names."""

_TOLD_WITHIN_DAYS = 10
_SHORT_CUE = 8
_MOST_WORDS = 3

_K1 = 1.2
_B = 0.4
IMAGINED_PASSAGES = 40
"""Added to every collection: among three memories, a word in two of them is not yet a common word."""
_POSTINGS = 2500
_POSTINGS_SHARE = 1 / 100
"""Terms are read rarest first until this many postings, plus this share of the passages, are spent."""
_RAREST = 24


@dataclass(frozen=True, slots=True)
class Corpus:
    """One store's memories or turns, as one request searches them."""

    store: Store
    name: backend.Collection
    index: SearchIndex
    size: IndexSize
    where: Filter
    within: "Keys | None"
    """The keys that pass `where`. None where nearly all do: listing them would cost more than the search."""
    crowding: float
    """Taken off every meaning: the best of many chance matches is a better one."""

    @classmethod
    def of(
        cls,
        store: Store,
        name: backend.Collection,
        size: IndexSize,
        request: Remember,
        crowding: float,
    ) -> "Corpus":
        where = request.memory_filter if name == "memories" else replace(request.where, statuses=("active",))
        is_open = "active" in where.statuses and replace(where, statuses=Filter().statuses) == Filter()
        within = None if is_open else store.select(name, where)
        return cls(store, name, store.index(name), size, where, within, crowding)

    def keywords(self, cue: Cue) -> "Keywords":
        return Keywords(self.index, self.size, cue.terms, cue.optional, thorough=self.within is not None)


class Keywords:
    """The postings of a cue's terms in one index. Row `i` of a table belongs to `terms[i]`.

    A term's rarity is its IDF divided by that of a term found once, so it lies in 0..1 at any size of store.
    """

    def __init__(
        self,
        index: SearchIndex,
        size: IndexSize,
        terms: Sequence[str],
        optional: Collection[str] = (),
        *,
        thorough: bool = False,
    ) -> None:
        self.terms: list[str] = []
        self.wanted = 0.0
        """The weight of the terms that a full match holds. Those too common to read are not among them."""
        self._postings: list[tuple[Keys, Vectors]] = []
        rarities = []
        passages = size.passages + IMAGINED_PASSAGES
        room = math.inf if thorough else _POSTINGS + size.passages * _POSTINGS_SHARE
        usual_length = max(1.0, size.terms / max(1, size.passages))
        for frequency, term in sorted(zip(index.frequencies(terms), terms, strict=True)):
            if self.terms and (frequency > room or len(self.terms) == _RAREST):
                break
            rarity = bm25.idf(max(1, frequency), passages) / bm25.idf(1, passages)
            self.wanted += 0 if term in optional else rarity
            if frequency and len((found := index.postings(term)).keys):
                room -= frequency
                counts = found.counts / bm25.length_norm(found.lengths, usual_length, _B)
                self._postings.append(
                    (found.keys, ((_K1 + 1) * bm25.saturation(counts, _K1)).astype(np.float32))
                )
                self.terms.append(term)
                rarities.append(rarity)
        self.rarities = np.array(rarities, np.float32)

    def best(self, count: int, within: "Keys | None") -> Keys:
        """The keys with the highest BM25, in no order."""
        if not self._postings:
            return np.zeros(0, np.int64)
        keys = np.concatenate([keys for keys, _ in self._postings])
        scores = np.concatenate(
            [found * r for (_, found), r in zip(self._postings, self.rarities, strict=True)]
        )
        if within is not None:
            allowed = among(keys, within)
            keys, scores = keys[allowed], scores[allowed]
        keys, places = np.unique(keys, return_inverse=True)
        # Of equal matches the newest are kept.
        return keys[top(np.bincount(places, scores) + np.linspace(0, 1e-6, len(keys)), count)]

    def table(self, keys: Keys) -> Vectors:
        """How strongly each passage holds each term: 0 if not, about 1 if once. `keys` has any shape."""
        table = np.zeros((len(self.terms), *keys.shape), np.float32)
        for row, (held, strengths) in zip(table, self._postings, strict=True):
            places = held.searchsorted(keys)
            row[...] = strengths.take(places, mode="clip") * (held.take(places, mode="clip") == keys)
        return table

    def coverage(self, table: Vectors) -> Vectors:
        """The share of the wanted weight that each column holds."""
        found: Vectors = self.rarities @ (table > 0)
        return (found / np.float32(self.wanted or 1)).clip(0, 1)

    def of(self, terms: Collection[str]) -> Vectors:
        """The rarities, with 0 for all but these terms."""
        return self.rarities * np.array([term in terms for term in self.terms], np.float32)


def among(keys: Keys, ascending: Keys) -> "np.typing.NDArray[np.bool_]":
    if not len(ascending):
        return np.zeros(keys.shape, bool)
    return np.equal(ascending.take(ascending.searchsorted(keys), mode="clip"), keys)


def candidates(corpus: Corpus, cue: Cue, keywords: Keywords, count: int) -> Keys:
    """The best passages by words and by meaning, overall and in the cue's period. Ascending."""
    found = []
    scopes = [corpus.within]
    if cue.period:
        scopes.append(dated := _during(corpus, cue.period))
        if cue.is_period_alone:
            found.append(dated[-count:])
    for within in scopes:
        found.append(keywords.best(count if cue.vector is None else count * 2 // 3, within))
        if cue.vector is not None:
            found.append(corpus.index.nearest(cue.vector, count, within)[0])
    return np.array(sorted(set(np.concatenate(found).tolist())), np.int64)


def meaning_of(cue: Cue, vectors: Vectors, coverage: Vectors, crowding: float) -> Vectors:
    """Where the cue or a passage has no vector, the words that they share stand in for it."""
    meaning = WORDS_ALONE * np.sqrt(coverage)
    if cue.scale and cue.vector is not None and vectors.shape[1] == len(cue.vector):
        cosines = vectors @ cue.vector
        meaning = np.where(cosines == 0, meaning, cue.scale.meaning(cosines) - crowding)
    return np.asarray(meaning * (SMALL_TALK if cue.is_small_talk else 1), np.float32)


def meaning_by_words(cue: Cue, text: str) -> float:
    """The same for a text that is in no index, where every word counts alike."""
    return WORDS_ALONE * math.sqrt(len(set(cue.terms).intersection(terms(text))) / max(1, len(cue.terms)))


def words_of(cue: Cue, keywords: Keywords, table: Vectors) -> Vectors:
    """What shared words prove: much if they are most of the cue, a little if several, hardly any if one."""
    found = keywords.rarities[:, None] * (table > 0)
    beyond_first = np.minimum(_MOST_WORDS, found.sum(axis=0) - found.max(axis=0, initial=0))
    weighted = np.minimum(_MOST_WORDS, keywords.rarities @ table)
    # A long cue shares a few words with anything.
    damping = min(1.0, (_SHORT_CUE / max(1, len(cue.terms))) ** 0.5)
    each = TASK_WORDS if cue.is_task else WORDS
    scattered = damping * (AGREEMENT * beyond_first + each * weighted)
    # One word alone, even "continue", may be a search for that word.
    worth = SMALL_TALK if cue.is_small_talk and len(cue.terms) > 1 else 1
    return np.asarray(worth * (COVERAGE * keywords.coverage(table) ** 3 + scattered), np.float32)


def identifiers_of(cue: Cue, keywords: Keywords, table: Vectors) -> Vectors:
    if not cue.identifiers:
        return np.zeros(table.shape[1], np.float32)
    found: Vectors = keywords.of(cue.identifiers) ** 2 @ (table > 0)
    return np.minimum(1, found) * np.float32(IDENTIFIER)


def period_gain(cue: Cue, evidence: float) -> float:
    """What lying in the cue's period adds. It lifts a real match, and a chance one hardly at all."""
    if cue.is_period_alone:
        return max(0.0, 2 * FLOOR - evidence / 2)
    return IN_PERIOD * max(0.0, evidence - ORDINARY)


def signals_at(signals: "dict[str, Vectors]", places: Keys) -> list[dict[str, float]]:
    """One dictionary for each of these places in the signals' arrays."""
    columns = [values[places].tolist() for values in signals.values()]
    return [dict(zip(signals, row, strict=True)) for row in zip(*columns, strict=True)]


def _during(corpus: Corpus, period: Period) -> Keys:
    after = timedelta(_TOLD_WITHIN_DAYS * (corpus.name == "episodes"))
    spans = (replace(corpus.where, since=start, until=end + after) for start, end in period.spans)
    keys = np.unique(np.concatenate([corpus.store.select(corpus.name, where) for where in spans]))
    return keys if corpus.within is None else keys[among(keys, corpus.within)]
