"""What memories and turns share: which passages are weighed at all, and what meaning and words add."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.recall import weights
from mnemo.recall.cue import Cue
from mnemo.recall.hits import Search
from mnemo.recall.keywords import Keywords, among
from mnemo.recall.period import Period
from mnemo.recall.shelf import Shelf
from mnemo.storage.backend import Keys

_TOLD_WITHIN_DAYS = 10
_SHORT_CUE = 8
_MOST_WORDS = 3


def candidates(shelf: Shelf, cue: Cue, keywords: Keywords, count: int, search: Search) -> Keys:
    """The best passages by words and by meaning, overall and in the cue's period. Ascending."""
    found = []
    scopes = [search.within]
    if cue.period:
        scopes.append(dated := _during(shelf, cue.period, search))
        if cue.is_period_alone:
            found.append(dated[-count:])
    for within in scopes:
        found.append(keywords.best(count if cue.vector is None else count * 2 // 3, within))
        if cue.vector is not None:
            found.append(shelf.index.nearest(cue.vector, count, within)[0])
    return np.array(sorted(set(np.concatenate(found).tolist())), np.int64)


def meaning_of(cue: Cue, vectors: Vectors, coverage: Vectors, crowding: float) -> Vectors:
    """Where the cue or a passage has no vector, the words that they share stand in for it."""
    meaning = weights.WORDS_ALONE * np.sqrt(coverage)
    if cue.scale and cue.vector is not None and vectors.shape[1] == len(cue.vector):
        cosines = vectors @ cue.vector
        meaning = np.where(cosines == 0, meaning, cue.scale.meaning(cosines) - crowding)
    return np.asarray(meaning * (weights.SMALL_TALK if cue.is_small_talk else 1), np.float32)


def words_of(cue: Cue, keywords: Keywords, table: Vectors) -> Vectors:
    """What shared words prove: much if they are most of the cue, a little if several, hardly any if one."""
    found = keywords.rarities[:, None] * (table > 0)
    beyond_first = np.minimum(_MOST_WORDS, found.sum(axis=0) - found.max(axis=0, initial=0))
    bm25 = np.minimum(_MOST_WORDS, keywords.rarities @ table)
    # A long cue shares a few words with anything.
    damping = min(1.0, (_SHORT_CUE / max(1, len(cue.terms))) ** 0.5)
    each = weights.TASK_WORDS if cue.is_task else weights.WORDS
    scattered = damping * (weights.AGREEMENT * beyond_first + each * bm25)
    # One word alone, even "continue", may be a search for that word.
    worth = weights.SMALL_TALK if cue.is_small_talk and len(cue.terms) > 1 else 1
    return np.asarray(worth * (weights.COVERAGE * keywords.coverage(table) ** 3 + scattered), np.float32)


def identifiers_of(cue: Cue, keywords: Keywords, table: Vectors) -> Vectors:
    if not cue.identifiers:
        return np.zeros(table.shape[1], np.float32)
    found: Vectors = keywords.of(cue.identifiers) ** 2 @ (table > 0)
    return np.minimum(1, found) * np.float32(weights.IDENTIFIER)


def period_gain(cue: Cue, evidence: float) -> float:
    """What lying in the cue's period adds. It lifts a real match, and a chance one hardly at all."""
    if cue.is_period_alone:
        return max(0.0, 2 * weights.FLOOR - evidence / 2)
    return weights.IN_PERIOD * max(0.0, evidence - weights.ORDINARY)


def _during(shelf: Shelf, period: Period, search: Search) -> Keys:
    after = timedelta(_TOLD_WITHIN_DAYS * (shelf.name == "episodes"))
    spans = (replace(search.where, since=start, until=end + after) for start, end in period.spans)
    keys = np.unique(np.concatenate([shelf.store.select(shelf.name, where) for where in spans]))
    return keys if search.within is None else keys[among(keys, search.within)]
