"""The three parts of BM25 (Robertson and Zaragoza, "The Probabilistic Relevance Framework", 2009).

A term adds `idf * saturation(count / length_norm)` to a text's score. They are kept apart because BM25F adds
up the normalised counts of several fields before it saturates them.
"""

import math
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

Numbers: TypeAlias = "NDArray[Any]"


def idf(holders: int, among: int) -> float:
    """The weight of a term that `holders` of `among` texts have, in the form that is always positive."""
    return math.log(1 + (among - holders + 0.5) / (holders + 0.5))


def length_norm(lengths: Numbers, usual: float, b: float) -> Numbers:
    """1 for a text of the usual length. `b` is how far length is corrected for, from 0 to 1."""
    return 1 - b + b * lengths / usual


def saturation(counts: Numbers, k1: float) -> Numbers:
    """From 0 towards 1, and a half at a count of `k1`."""
    return counts / (counts + k1)
