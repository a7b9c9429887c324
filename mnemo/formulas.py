"""The formulas that every ranking shares: BM25, the best of many scores, and fitted logistic models.

BM25 is that of Robertson and Zaragoza, "The Probabilistic Relevance Framework", 2009. A term adds
`idf * saturation(count / length_norm)` to a text's score. The parts are kept apart because BM25F adds up the
normalised counts of several fields before it saturates them.
"""

import json
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

Numbers: TypeAlias = "NDArray[Any]"
Features = dict[str, float]
"""By name: the features of one case, or a model's weights for them."""


def idf(holders: int, among: int) -> float:
    """The weight of a term that `holders` of `among` texts have, in the form that is always positive."""
    return math.log(1 + (among - holders + 0.5) / (holders + 0.5))


def relative_idf(holders: int, among: int) -> float:
    """As a share of the weight of a term that is found once, so it lies in 0..1 among any number of texts."""
    return idf(max(1, holders), among) / idf(1, among)


def length_norm(lengths: Numbers, usual: float, b: float) -> Numbers:
    """1 for a text of the usual length. `b` is how far length is corrected for, from 0 to 1."""
    return 1 - b + b * lengths / usual


def saturation(counts: Numbers, k1: float) -> Numbers:
    """From 0 towards 1, and a half at a count of `k1`."""
    return counts / (counts + k1)


def top(scores: Numbers, k: int) -> Numbers:
    """The positions of the `k` highest scores, in no order. Of a table, those of each row."""
    import numpy as np

    if k < (count := scores.shape[-1]):
        return scores.argpartition(-k)[..., count - k :]
    return np.zeros(scores.shape, np.intp) + np.arange(count)


def logit(weights: Mapping[str, float], features: Mapping[str, float]) -> float:
    """A feature that is not given is 0, but for `bias`, which is 1."""
    return sum(weight * features.get(name, name == "bias") for name, weight in weights.items())


def chance(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2


@cache
def weights_beside(module: str) -> dict[str, Features]:
    """The models that a bench has fitted for the module in this file, by name."""
    fitted: dict[str, Features] = json.loads(Path(module).with_suffix(".json").read_bytes())
    return fitted
