"""Memories grouped into named themes, and laid out on a plane so that like lies beside like."""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from mnemo.embedding.protocol import Vectors
from mnemo.pending import embed_pending
from mnemo.records import Memory
from mnemo.storage.backend import POSITION_BITS
from mnemo.text.english import FILLERS, INTERJECTIONS
from mnemo.text.terms import is_unspaced, token_terms, tokens
from mnemo.workspace import Workspace

MAX_TOPICS = 40
_TSNE_FROM = 20
"""On fewer points t-SNE does not settle, so they are laid out by their two principal components."""
_NAME_WORDS = 3
_READ_CHARACTERS = 1000
_DIMENSIONS = 48
_LANDMARKS = 400
_EMBEDDED_AT_ONCE = 2500


@dataclass(frozen=True, slots=True)
class Topic:
    name: str
    ids: list[str]
    """The most typical first."""


@contextmanager
def _one_thread() -> Iterator[None]:
    """On a busy machine, OpenMP's threads spend far longer waiting for each other than working."""
    import sklearn.cluster  # noqa: F401 (only libraries that are loaded can be limited)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


@_one_thread()
def topics(ws: Workspace, memories: Sequence[Memory]) -> list[Topic]:
    """Every memory in just one theme, the largest theme first. The same memories give the same themes."""
    if not memories:
        return []
    import numpy as np
    from sklearn.cluster import KMeans

    words = [_words(memory.text) for memory in memories]
    points = _points(ws, memories, words)
    count = min(MAX_TOPICS, round(math.sqrt(len(memories))), max(1, len(memories) // 2))
    with warnings.catch_warnings(action="ignore"):  # Identical points leave some clusters empty.
        fitted = KMeans(count, n_init=8 if len(points) < 2000 else 1, max_iter=50, random_state=0).fit(points)
    distances = np.linalg.norm(points - fitted.cluster_centers_[fitted.labels_], axis=1)
    groups = defaultdict(list)
    for place in np.argsort(distances, kind="stable").tolist():
        groups[fitted.labels_[place]].append(place)
    everywhere = Counter(term for found in words for term in found)
    return [
        Topic(_name([words[place] for place in group], everywhere), [memories[place].id for place in group])
        for group in sorted(groups.values(), key=len, reverse=True)
    ]


@_one_thread()
def layout(ws: Workspace, memories: Sequence[Memory]) -> list[tuple[float, float]]:
    """A point in the unit square for each memory, in order.

    t-SNE places a sample, and every other memory goes among the sampled ones that it is most like.
    """
    if len(memories) < 4:
        return [((place + 1) / (len(memories) + 1), 0.5) for place in range(len(memories))]
    import numpy as np
    from sklearn.manifold import TSNE

    points = _points(ws, memories, [_words(memory.text) for memory in memories])
    chance = np.random.default_rng(0)
    sample = chance.permutation(len(points))[:_LANDMARKS]
    if len(sample) < _TSNE_FROM:
        centred = points[sample] - points[sample].mean(axis=0)
        spread, axes = np.linalg.eigh(centred @ centred.T)
        landmarks = axes[:, -2:] * np.sqrt(spread[-2:].clip(0))
        landmarks += chance.normal(0, landmarks.std() / 20 + 1e-3, landmarks.shape)
    else:
        tsne = TSNE(perplexity=min(20, (len(sample) - 1) / 3), max_iter=400, init="random", random_state=0)
        landmarks = tsne.fit_transform(points[sample])
    likeness = points @ points[sample].T
    nearest = np.argpartition(likeness, -3, axis=1)[:, -3:]
    pull = np.exp(10 * np.take_along_axis(likeness, nearest, axis=1))
    placed = np.einsum("ij,ijk->ik", pull / pull.sum(axis=1, keepdims=True), landmarks[nearest])
    placed += chance.normal(0, landmarks.std() / 40, placed.shape)
    placed[sample] = landmarks
    # One scale for both axes, so that distances keep their order.
    middle = (placed.min(axis=0) + placed.max(axis=0)) / 2
    placed = (0.5 + (placed - middle) / max(float(np.ptp(placed, axis=0).max()), 1e-9)).clip(0, 1)
    return [(x, y) for x, y in placed.astype(float).round(4).tolist()]


def _points(ws: Workspace, memories: Sequence[Memory], words: list[dict[str, str]]) -> Vectors:
    """Unit vectors of a few dimensions: of meaning where all have one, or else of their words."""
    import numpy as np
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    vectors = _vectors(ws, memories)
    if vectors is None:
        matrix = TfidfVectorizer(analyzer=lambda found: list(found) or [""]).fit_transform(words)
    else:
        matrix = vectors - vectors.mean(axis=0)
    left, sizes, _ = randomized_svd(matrix, min(_DIMENSIONS, *matrix.shape), n_iter=3, random_state=0)
    return np.asarray(normalize(left * sizes), np.float32)


def _vectors(ws: Workspace, memories: Sequence[Memory]) -> "Vectors | None":
    """Each memory's first vector. A few may be missing, as those of archived memories are: they are made."""
    import numpy as np

    found: dict[str, Vectors] = {}
    for scope in {memory.scope for memory in memories} if ws.embedder else ():
        index = ws.store(scope).index("memories")
        embed_pending(ws, [index], _EMBEDDED_AT_ONCE)
        keys = index.keys_of([memory.id for memory in memories if memory.scope == scope])
        firsts = index.passages(keys[keys % (1 << POSITION_BITS) == 0])
        vectors = index.vectors(np.array([first.key for first in firsts], np.int64))
        found |= {first.owner: vector for first, vector in zip(firsts, vectors, strict=True) if vector.any()}
    if missing := [memory for memory in memories if memory.id not in found]:
        texts = [memory.text[:_READ_CHARACTERS] for memory in missing]
        is_allowed = all(map(ws.may_embed, {memory.scope for memory in missing}))
        made = ws.embed(texts) if is_allowed and len(missing) <= _EMBEDDED_AT_ONCE else None
        if made is None:
            return None
        found |= {memory.id: vector for memory, vector in zip(missing, made, strict=True)}
    return np.array([found[memory.id] for memory in memories])


def _words(text: str) -> dict[str, str]:
    """Each term that could name a theme, with a spelling of it."""
    found: dict[str, str] = {}
    for token in tokens(text[:_READ_CHARACTERS]):
        if is_unspaced(token):
            found |= {pair: pair for pair in token_terms(token) if len(pair) == 2}
        elif token[0].isalpha() and token.lower() not in FILLERS and token.lower() not in INTERJECTIONS:
            found |= {term: token for term in token_terms(token)[:1] if len(term) > 1}
    return found


def _name(group: list[dict[str, str]], everywhere: Counter[str]) -> str:
    """The words that many of the group use, and few others do."""
    inside = Counter(term for found in group for term in found)
    best = sorted(inside, key=lambda term: -(inside[term] ** 2) / (everywhere[term] + 2))[:_NAME_WORDS]
    spellings = (
        Counter(found[term] for found in group if term in found).most_common(1)[0][0] for term in best
    )
    return ", ".join(spellings) or "untitled"
