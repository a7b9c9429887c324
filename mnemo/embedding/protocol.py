"""What every embedder promises."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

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

    def embed(self, texts: Sequence[str], progress: Progress | None = None) -> Vectors:
        """One row for each stored text, in order."""

    def embed_cue(self, cue: str, progress: Progress | None = None) -> Vectors:
        """The vector of one query."""


def space_name(model: str, document_prefix: str) -> str:
    """A prefix that the user sets changes every stored vector, so it is part of the space's name."""
    return f"{model} +{document_prefix!r}" if document_prefix else model
