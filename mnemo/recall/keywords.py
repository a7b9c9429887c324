"""Which passages hold which of a cue's terms, and how much that says.

Term weights are BM25's (Robertson and Zaragoza, 2009), divided by the weight of a term found once, so that
they lie in 0..1 at any size of store.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.storage.backend import IndexSize, Keys, SearchIndex
from mnemo.text.terms import idf

_K1 = 1.2
_B = 0.4
_IMAGINED_PASSAGES = 40
"""Added to every collection: among three memories, a word in two of them is not yet a common word."""
_POSTINGS = 2500
_POSTINGS_SHARE = 1 / 100
"""Terms are read rarest first until this many postings, plus this share of the passages, are spent."""
_RAREST = 24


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
        passages = size.passages + _IMAGINED_PASSAGES
        room = math.inf if thorough else _POSTINGS + size.passages * _POSTINGS_SHARE
        usual_length = max(1.0, size.terms / max(1, size.passages))
        for frequency, term in sorted(zip(index.frequencies(terms), terms, strict=True)):
            if self.terms and (frequency > room or len(self.terms) == _RAREST):
                break
            rarity = idf(max(1, frequency), passages) / idf(1, passages)
            self.wanted += 0 if term in optional else rarity
            if frequency and len((found := index.postings(term)).keys):
                room -= frequency
                damping = found.lengths * (_K1 * _B / usual_length) + _K1 * (1 - _B)
                self._postings.append((found.keys, found.counts * (_K1 + 1) / (found.counts + damping)))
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
        return keys[highest(np.bincount(places, scores) + np.linspace(0, 1e-6, len(keys)), count)]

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


def highest(scores: "np.typing.NDArray[np.floating]", count: int) -> Keys:
    """The positions of the highest scores, in no order."""
    return np.argpartition(scores, -count)[-count:] if count < len(scores) else np.arange(len(scores))
