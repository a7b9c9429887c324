"""What every embedder promises."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

from mnemo.errors import ConfigError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vectors: TypeAlias = "NDArray[np.float32]"
"""Unit length: one vector, or one a row."""

Progress: TypeAlias = Callable[[str, int, int], None]
"""Told what is under way, how much is done, and the total."""


class Embedder(Protocol):
    """Loads its model at first use, and raises `ModelUnavailable` when it cannot. Safe across threads."""

    @property
    def model(self) -> str:
        """Names the vector space, without loading anything. Vectors of two spaces are never mixed."""

    @property
    def is_loaded(self) -> bool:
        """Whether a few texts would be embedded in this process, without anything being loaded first."""

    def embed(
        self, texts: Sequence[str], progress: Progress | None = None, *, hurried: bool = False
    ) -> Vectors:
        """One row for each stored text, in order. When `hurried`, a busy endpoint is given only seconds."""

    def embed_cue(self, cue: str, progress: Progress | None = None) -> Vectors:
        """The vector of one query."""


def space_name(model: str, document_prefix: str) -> str:
    """A prefix that the user sets changes every stored vector, so it is part of the space's name."""
    return f"{model} +{document_prefix!r}" if document_prefix else model


def unit(vectors: Vectors) -> Vectors:
    """Raises ValueError for rows that have no direction, which would poison every ranking."""
    import numpy as np

    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (vectors.ndim == 2 and np.isfinite(lengths).all() and lengths.all()):
        raise ValueError("a vector is zero or not finite")
    return np.asarray(vectors / lengths, np.float32)


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def device_absent(device: str, reason: str) -> ConfigError:
    return ConfigError(
        f"The device {device} is not available: {reason}.", "Run: mnemo config set embedding.device auto"
    )
