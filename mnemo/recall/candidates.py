"""What memories and turns share: which passages are weighed at all, and what their meaning adds."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.recall import weights
from mnemo.recall.cue import Cue
from mnemo.recall.hits import Search
from mnemo.recall.keywords import Keywords, among
from mnemo.recall.period import Period
from mnemo.storage.backend import Collection, Keys, Store

_TOLD_WITHIN_DAYS = 10


def candidates(
    store: Store, collection: Collection, cue: Cue, keywords: Keywords, count: int, search: Search
) -> Keys:
    """The best passages by words and by meaning, overall and in the cue's period. Ascending."""
    found = []
    scopes = [search.within]
    if cue.period:
        scopes.append(dated := _during(store, collection, cue.period, search))
        if cue.is_period_alone:
            found.append(dated[-count:])
    for within in scopes:
        found.append(keywords.best(count, within))
        if cue.vector is not None:
            found.append(store.index(collection).nearest(cue.vector, count, within)[0])
    return np.unique(np.concatenate(found))


def meaning_of(cue: Cue, vectors: Vectors, coverage: Vectors, passages: int) -> Vectors:
    """Where the cue or a passage has no vector, the words that they share stand in for it."""
    meaning = weights.WORDS_ALONE * np.sqrt(coverage)
    if cue.scale and cue.vector is not None and vectors.shape[1] == len(cue.vector):
        cosines = vectors @ cue.vector
        meaning = np.where(cosines == 0, meaning, cue.scale.meaning(cosines, passages))
    return meaning * weights.SMALL_TALK if cue.is_small_talk else meaning


def _during(store: Store, collection: Collection, period: Period, search: Search) -> Keys:
    after = timedelta(_TOLD_WITHIN_DAYS * (collection == "episodes"))
    spans = (replace(search.where, since=start, until=end + after) for start, end in period.spans)
    keys = np.unique(np.concatenate([store.select(collection, where) for where in spans]))
    return keys if search.within is None else keys[among(keys, search.within)]
