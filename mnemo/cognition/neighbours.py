"""Which memories are near one another, and when one says nothing that another does not."""

import re
from collections.abc import Iterator, Sequence

from mnemo.embedding.protocol import Vectors
from mnemo.storage.backend import POSITION_BITS, Keys, SearchIndex
from mnemo.workspace import EMBED_BATCH, Workspace

NEIGHBOURS = 5

# Only closing punctuation ends a sentence. A line break may be a wrap, and "e.g." goes on.
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b\w\.\w\.)\s+|(?<=[。！？])\s*")
_BATCH = 1000


class Neighbourhood:
    """A store's vectors, with the pending ones held aside until `save`, so that a dry run stores none."""

    def __init__(self, ws: Workspace, index: SearchIndex) -> None:
        import numpy as np

        self.embedded = 0
        self._ws = ws
        self._index = index
        self._pending: list[tuple[int, str]] = []
        self._vectors: Vectors | None = None
        if ws.embedder and index.size().passages:
            index.use_model(ws.embedder.model)
            if index.size().pending > EMBED_BATCH:
                self.embedded = ws.embed_pending([index])
            index.fold()
            pending = index.pending(EMBED_BATCH)
            if pending and (vectors := ws.embed([text for _, text in pending])) is not None:
                self._pending, self._vectors = pending, vectors
                self.embedded += len(pending)
        self._pending_keys = np.array([key for key, _ in self._pending], dtype=np.int64)
        self._pending_rows = {key: row for row, (key, _) in enumerate(self._pending)}

    def pairs(self, ids: Sequence[str], floor: float) -> dict[tuple[str, str], float]:
        """Each of these memories with its nearest others, and the cosine of their closest passages."""
        import numpy as np

        found: dict[tuple[str, str], float] = {}
        for start in range(0, len(ids) if self._ws.embedder else 0, _BATCH):
            self._ws.progress("Linking", start, len(ids))
            near = list(self._near(self._index.keys_of(ids[start : start + _BATCH]), floor))
            keys = np.unique(np.array([pair[:2] for pair in near], dtype=np.int64))
            owners = {passage.key: passage.owner for passage in self._index.passages(keys)}
            for key, other, cosine in near:
                if key in owners and other in owners:
                    first, second = sorted((owners[key], owners[other]))
                    found[first, second] = max(cosine, found.get((first, second), 0))
        return found

    @property
    def unsaved(self) -> dict[int, Vectors]:
        """The vectors that are held aside, by key."""
        return {} if self._vectors is None else dict(zip(self._pending_rows, self._vectors, strict=True))

    def save(self) -> None:
        if self._vectors is not None and self._ws.embedder:
            self._index.set_vectors(self._ws.embedder.model, self._pending, self._vectors)

    def _near(self, keys: Keys, floor: float) -> Iterator[tuple[int, int, float]]:
        import numpy as np

        for key, stored in zip(keys.tolist(), self._index.vectors(keys), strict=True):
            row = self._pending_rows.get(key)
            vector = stored if row is None or self._vectors is None else self._vectors[row]
            if not vector.any():
                continue
            others, cosines = self._index.nearest(vector, NEIGHBOURS + 1)
            if self._vectors is not None:
                others = np.concatenate([others, self._pending_keys])
                cosines = np.concatenate([cosines, self._vectors @ vector])
            for best in np.argsort(-cosines)[: NEIGHBOURS + 1].tolist():
                if cosines[best] >= floor and others[best] >> POSITION_BITS != key >> POSITION_BITS:
                    yield key, int(others[best]), min(1.0, float(cosines[best]))


def is_contained(shorter: str, longer: str) -> bool:
    """Whether every whole sentence of one is a sentence of the other. Case counts: `-d` is not `-D`."""
    return len(shorter) <= len(longer) and _sentences(shorter) <= _sentences(longer)


def _sentences(text: str) -> set[str]:
    whole = (" ".join(part.split()) for part in _SENTENCE_END.split(text))
    return {re.sub(r"(?<=\w)[.。]$", "", sentence) for sentence in whole if sentence}
