"""Finding the earlier memories that a memory may correct, and describing each pair for `relation`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.formulas import Features
from mnemo.pending import use_model
from mnemo.recall import relation
from mnemo.recall.calibration import can_read, centred
from mnemo.recall.cue import READ_CHARACTERS, search_terms
from mnemo.recall.scoring import Keywords
from mnemo.records import pair_digest
from mnemo.storage.backend import Found, IndexSize, SearchIndex, Store
from mnemo.workspace import Workspace

_AROUND = 24
"""So many earlier passages show what is usual for a subject."""
_NEWER = 6
_PASSAGES = 3
"""Of a long memory, the first so many are judged."""
_STATEMENT = 1000
"""Characters of the longest texts that the weights were fitted on."""
_READ_FROM = 0.03
_BATCH = 256


@dataclass(slots=True)
class Compared:
    """Two passages, as `relation` sees them."""

    earlier: Found
    later: Found
    features: Features
    vectors: "Vectors | None"
    chances: float = 1.0
    """How many pairs of statements the two memories hold. Two long documents have some that look alike."""
    digest: str = ""

    @property
    def model(self) -> relation.Model:
        return "by meaning" if "first sentence" in self.features else "by words"

    @property
    def likelihood(self) -> float:
        alone = relation.relation(self.model, self.features)
        return alone / (alone + (1 - alone) * self.chances)


def compared(
    ws: Workspace, store: Store, ids: Sequence[str], *, by_words: bool = False
) -> Iterator[Compared]:
    """Each of these memories with the closest earlier ones."""
    index = store.index("memories")
    for batch in ws.batches("Comparing", ids, _BATCH):
        size, passages = index.size(), _passages(ws, index, batch)
        pairs = [pair for it in passages for pair in _with_closest(ws, index, size, *it, by_words=by_words)]
        owners = {passage.owner for it in pairs for passage in (it.earlier, it.later)}
        memories = {memory.id: memory for memory in store.get(owners)}
        kept = []
        for pair in pairs:
            earlier, later = memories.get(pair.earlier.owner), memories.get(pair.later.owner)
            if earlier and later and not (earlier.is_learned or later.is_learned):
                pair.features |= relation.of_records(earlier, later)
                pair.features |= relation.of_wording(pair.earlier.text, pair.later.text)
                pair.chances = math.prod(max(1, len(it.text) / _STATEMENT) for it in (earlier, later))
                pair.digest = pair_digest(earlier, later)
                kept.append(pair)
        if ws.may_embed(store.scope):
            _align_sentences(ws, [it for it in kept if it.vectors is not None and _deserves_reading(it)])
        yield from kept


def nearest(
    index: SearchIndex, size: IndexSize, text: str, vector: "Vectors | None", count: int
) -> list[Found]:
    """The passages nearest to a text by its vector, best first, and by its words where vectors are lacking."""
    keys = [] if vector is None else index.nearest(vector, count)[0].tolist()
    if vector is None or size.pending:
        matching = Keywords(index, size, search_terms(text[:READ_CHARACTERS])).best(count, None)
        keys[:0] = (matching if vector is None else matching[~index.vectors(matching).any(axis=1)]).tolist()
    return index.passages(np.array(keys, np.int64))


def _passages(ws: Workspace, index: SearchIndex, ids: Sequence[str]) -> list[tuple[Found, "Vectors | None"]]:
    """With their vectors, where there is a model that can read them."""
    by_owner: dict[str, list[Found]] = {}
    for passage in _distinct(index.passages(index.keys_of(ids))):
        by_owner.setdefault(passage.owner, []).append(passage)
    passages = [passage for own in by_owner.values() for passage in own[:_PASSAGES]]
    if not (passages and use_model(ws, index)):
        return [(passage, None) for passage in passages]
    vectors = index.vectors(np.array([passage.key for passage in passages], np.int64))
    rows = zip(passages, vectors, strict=True)
    return [(it, vector if vector.any() and can_read(ws, it.text) else None) for it, vector in rows]


def _distinct(passages: Iterable[Found]) -> list[Found]:
    """A trigger's passage shows its memory's opening again."""
    first: dict[tuple[str, str], Found] = {}
    for passage in passages:
        known = first.setdefault((passage.owner, passage.text), passage)
        first[passage.owner, passage.text] = known if known.key < passage.key else passage
    return list(first.values())


def _with_closest(
    ws: Workspace,
    index: SearchIndex,
    size: IndexSize,
    later: Found,
    vector: "Vectors | None",
    *,
    by_words: bool,
) -> Iterator[Compared]:
    near = _distinct(nearest(index, size, later.text, vector, 2 * _AROUND))
    around = [it for it in near if it.time <= later.time and it.owner != later.owner]
    if not (around := around if vector is None else around[:_AROUND]):
        return
    vectors = None
    if vector is not None and not by_words:
        stored = index.vectors(np.array([it.key for it in (*around, later)], np.int64))
        vectors = centred(ws, later.text, stored) if stored.any(axis=1).all() else None
    for place, features in relation.closest([it.text for it in (*around, later)], vectors):
        yield Compared(around[place], later, features, None if vectors is None else vectors[[place, -1]])


def newer_neighbours(ws: Workspace, store: Store, ids: Sequence[str]) -> Iterator[str]:
    index = store.index("memories")
    size = index.size()
    for batch in ws.batches("Finding neighbours", ids, _BATCH):
        for passage, vector in _passages(ws, index, batch):
            near = nearest(index, size, passage.text, vector, _NEWER + 1)
            yield from (it.owner for it in near if it.time >= passage.time)


def _deserves_reading(pair: Compared) -> bool:
    """Sentences cost a run of the model, which is saved where the words leave no doubt."""
    is_free = all(len(relation.statements(it.text)) == 1 for it in (pair.earlier, pair.later))
    return is_free or relation.relation("by words", pair.features) >= _READ_FROM


def _align_sentences(ws: Workspace, pairs: Sequence[Compared]) -> None:
    """A text of one sentence has its vector already."""
    split = {it.text: relation.statements(it.text) for pair in pairs for it in (pair.earlier, pair.later)}
    texts = list(dict.fromkeys(sentence for own in split.values() if len(own) > 1 for sentence in own))
    fresh = ws.embed(texts, lambda *_: None, hurried=len(pairs) <= _AROUND) if texts else ()
    if fresh is None:
        return
    vectors = dict(zip(texts, fresh, strict=True))
    for pair in pairs:
        assert pair.vectors is not None
        sides = [
            centred(ws, pair.later.text, np.array([vectors[it] for it in own]))
            if len(own) > 1
            else whole[None]
            for own, whole in zip(
                (split[pair.earlier.text], split[pair.later.text]), pair.vectors, strict=True
            )
        ]
        pair.features |= relation.of_sentences(*sides)
