"""The stored memories nearest to a new text, so that its writer can say what it replaces."""

from collections.abc import Collection

from mnemo.embedding.protocol import Vectors
from mnemo.recall.corrections import shared_words
from mnemo.recall.cue import READ_CHARACTERS, search_terms
from mnemo.recall.keywords import Keywords
from mnemo.recall.scale import scale_for
from mnemo.records import Memory
from mnemo.storage.backend import Store
from mnemo.workspace import Workspace

SIMILAR_FROM = 0.33
_SPARE = 8


def similar(
    ws: Workspace,
    store: Store,
    text: str,
    vector: "Vectors | None",
    *,
    exclude: Collection[str] = (),
    limit: int = 3,
) -> list[tuple[Memory, float]]:
    """Notes and active memories with their closeness in 0..1, nearest first.

    Closeness is the cosine on the default model's scale, or the share of words where a vector is lacking.
    """
    index = store.index("memories")
    size = index.size()
    if not size.passages or limit < 1:
        return []
    reach = limit + _SPARE + (len(index.keys_of(list(exclude))) if exclude else 0)
    closeness: dict[str, float] = {}
    if vector is not None:
        keys, cosines = index.nearest(vector, reach)
        by_key = dict(
            zip(keys.tolist(), scale_for(ws, text, vector).closeness(cosines).tolist(), strict=True)
        )
        for passage in index.passages(keys):
            closeness.setdefault(passage.owner, min(1.0, by_key[passage.key]))
    if vector is None or size.pending:
        keywords = Keywords(index, size, search_terms(text[:READ_CHARACTERS]))
        for passage in index.passages(keywords.best(reach, None)):
            closeness[passage.owner] = max(closeness.get(passage.owner, 0), shared_words(text, passage.text))
    near = [id for id, value in closeness.items() if value >= SIMILAR_FROM and id not in exclude]
    nearest = store.get(sorted(near, key=lambda id: -closeness[id]))
    kept = (memory for memory in nearest if memory.status != "archived" and memory.source != "learn")
    return [(memory, closeness[memory.id]) for memory in kept][:limit]
