"""Picking the best of many scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def top(scores: NDArray[Any], k: int) -> NDArray[np.int64]:
    """The positions of the `k` highest scores, in no order."""
    return np.argpartition(scores, -k)[len(scores) - k :] if k < len(scores) else np.arange(len(scores))
