"""What memories and turns share: which passages are weighed at all, and the features of a match.

`remember` adds them up by the weights `asked`, in units of the default model's cosine. Hooks weigh them too.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import reduce

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.formulas import length_norm, relative_idf, saturation, top
from mnemo.recall.calibration import ORDINARY
from mnemo.recall.cue import Cue
from mnemo.recall.hits import FLOOR
from mnemo.recall.period import Period
from mnemo.recall.relevance import weights
from mnemo.records import Filter
from mnemo.requests import Remember
from mnemo.storage import backend
from mnemo.storage.backend import IndexSize, Keys, SearchIndex, Store
from mnemo.text.terms import terms

SIGNALS = {
    "meaning": ("meaning", "words alone", "small store", "bias"),
    "words": ("coverage", "agreement", "words of a task"),
    "identifiers": ("identifiers",),
    "wording": ("we", "task", "small talk"),
}
"""The features that `explain` shows under each name."""
SMALL_TALK = 0.25
"""What is left of a match when the cue only carries the conversation along."""
IN_PERIOD = 0.5
"""The share by which a memory gains for being written in the period that the cue names."""

_TOLD_WITHIN_DAYS = 10
_SHORT_CUE = 8
_MOST_WORDS = 3

_K1 = 1.2
_B = 0.4
_IMAGINED_PASSAGES = 40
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
    sparseness: float = 0.0
    """The tenfolds by which all that is searched is smaller than usual, where chance matches are weaker."""

    @classmethod
    def of(
        cls,
        store: Store,
        name: backend.Collection,
        size: IndexSize,
        request: Remember,
        crowding: float,
        sparseness: float = 0.0,
    ) -> "Corpus":
        where = request.memory_filter if name == "memories" else replace(request.where, statuses=("active",))
        is_open = "active" in where.statuses and replace(where, statuses=Filter().statuses) == Filter()
        within = None if is_open else store.select(name, where)
        return cls(store, name, store.index(name), size, where, within, crowding, sparseness)

    def keywords(self, cue: Cue) -> "Keywords":
        return Keywords(self.index, self.size, cue.terms, cue.optional, thorough=self.within is not None)


class Keywords:
    """The postings of a cue's terms in one index. Row `i` of a table belongs to `terms[i]`."""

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
        room = math.inf if thorough else _POSTINGS + size.passages * _POSTINGS_SHARE
        usual_length = max(1.0, size.terms / max(1, size.passages))
        for frequency, term in sorted(zip(index.frequencies(terms), terms, strict=True)):
            if self.terms and (frequency > room or len(self.terms) == _RAREST):
                break
            rarity = _rarity(frequency, size)
            self.wanted += 0 if term in optional else rarity
            if frequency and len((found := index.postings(term)).keys):
                room -= frequency
                counts = found.counts / length_norm(found.lengths, usual_length, _B)
                self._postings.append((found.keys, ((_K1 + 1) * saturation(counts, _K1)).astype(np.float32)))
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


def rarities(index: SearchIndex, size: IndexSize, terms: Sequence[str]) -> dict[str, float]:
    """Of those of the terms that the index holds."""
    counts = zip(terms, index.frequencies(terms), strict=True)
    return {term: _rarity(count, size) for term, count in counts if count}


def _rarity(frequency: int, size: IndexSize) -> float:
    return relative_idf(frequency, size.passages + _IMAGINED_PASSAGES)


def among(keys: Keys, ascending: Keys) -> "np.typing.NDArray[np.bool_]":
    if not len(ascending):
        return np.zeros(keys.shape, bool)
    return np.equal(ascending.take(ascending.searchsorted(keys), mode="clip"), keys)


def candidates(corpus: Corpus, cue: Cue, keywords: Keywords, count: int) -> Keys:
    dated = _during(corpus, cue.period) if cue.period else None
    by_words = count if cue.vector is None else count * 2 // 3
    return best_keys(corpus.index, cue, keywords, corpus.within, dated, count, by_words)


def best_keys(
    index: SearchIndex,
    cue: Cue,
    keywords: Keywords,
    within: "Keys | None",
    dated: "Keys | None",
    count: int,
    by_words: int,
) -> Keys:
    """The best passages by meaning and by words, overall and among those `dated` in the cue's period. Ascending."""
    found, scopes = [], [within]
    if dated is not None:
        scopes.append(dated := dated if within is None else dated[among(dated, within)])
        found += [dated[-count:]] * cue.is_period_alone
    for scope in scopes:
        found.append(keywords.best(by_words, scope))
        found += [] if cue.vector is None else [index.nearest(cue.vector, count, scope)[0]]
    return np.array(sorted(set(np.concatenate(found).tolist())), np.int64)


def features_of(
    cue: Cue, keywords: Keywords, table: Vectors, vectors: Vectors, crowding: float, sparseness: float = 0.0
) -> dict[str, Vectors]:
    """What speaks for each passage, given its column of the keywords' table and its vector."""
    coverage, found = keywords.coverage(table), keywords.rarities[:, None] * (table > 0)
    each = np.ones(len(coverage), np.float32)
    meaning, unread = 0 * each, each
    if cue.scale and cue.vector is not None and vectors.shape[1] == len(cue.vector):
        cosines = vectors @ cue.vector
        unread = each * (cosines == 0)
        meaning = (1 - unread) * (cue.scale.meaning(cosines) - crowding)
    meant = SMALL_TALK if cue.is_small_talk else 1
    worded = SMALL_TALK if cue.is_idle else 1
    # A long cue shares a few words with anything.
    scattered = worded * min(1.0, (_SHORT_CUE / max(1, len(cue.terms))) ** 0.5)
    return {
        "meaning": meant * meaning,
        "words alone": meant * unread * np.sqrt(coverage),
        "small store": each * sparseness,
        "bias": each,
        "coverage": worded * coverage**3,
        "agreement": scattered * np.minimum(_MOST_WORDS, found.sum(axis=0) - found.max(axis=0, initial=0)),
        "words of a task": scattered * cue.is_task * np.minimum(_MOST_WORDS, keywords.rarities @ table),
        "identifiers": np.minimum(1, keywords.of(cue.identifiers) ** 2 @ (table > 0)),
        "we": each * cue.says_we,
        "task": each * cue.is_task,
        "small talk": each * cue.is_idle,
    }


def signals_of(features: Mapping[str, Vectors]) -> dict[str, Vectors]:
    """What the features add to a hit's evidence."""
    asked = weights()["asked"]
    return {
        signal: reduce(np.add, (features[name] * np.float32(asked[name]) for name in names))
        for signal, names in SIGNALS.items()
    }


def meaning_by_words(cue: Cue, text: str) -> float:
    """For a text that is in no index, where every word counts alike."""
    coverage = len(set(cue.terms).intersection(terms(text))) / max(1, len(cue.terms))
    return weights()["asked"]["words alone"] * math.sqrt(coverage)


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
    return np.unique(np.concatenate([corpus.store.select(corpus.name, where) for where in spans]))
