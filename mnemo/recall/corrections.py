"""Whether a newer memory corrects an older one. Recall, injection and `consolidate` all ask here.

`features` describes a pair, `relation` turns that into a likelihood, and `LIKELY` is the one threshold.
`benches/recall_corrections.py` fits the weights.
"""

import heapq
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from itertools import groupby

import numpy as np

from mnemo.embedding.protocol import Vectors
from mnemo.recall.calibration import Scale, scale_for, scales_for
from mnemo.recall.cue import READ_CHARACTERS, search_terms
from mnemo.recall.scoring import Keywords
from mnemo.records import WRITTEN, Filter, Memory
from mnemo.storage.backend import POSITION_BITS, IndexSize, SearchIndex, Store
from mnemo.text.passages import FRAMES, PASSAGE_BYTES
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

WEIGHTS = {
    "bias": -1.2,
    "closeness": 6.4,
    "shared words": 8.9,
    "announces a change": 3.0,
    "earlier length": -2.7,
    "same type": 1.0,
}
LIKELY = 0.07
"""The likelihood from which a memory counts as a correction. It is low, since a miss costs more than a look."""
NEAR = 0.35
"""Memories that are less close are not compared."""
SIMILAR = 0.33
"""The closeness from which `similar` lists a memory."""
MAX_LATER = 3

SEARCHED_WHOLE = 2000
"""In a store of more passages, a search for each memory's neighbours would cost more than the rest of a call."""
_NEWEST = 50
_NEIGHBOURS = 8
_ONE_IMPORT = timedelta(minutes=1)
_SPARE = 8
_FRAME_CLOSENESS = 0.25
_SHORTEST = 12
"""Texts with fewer terms count as having this many."""

# "Is moved" and "when changed" say how something works. "Was moved" and "we changed" say that it is new.
_HABITUAL = "".join(
    f"(?<!{word} )" for word in ("is", "are", "be", "being", "gets", "not", "the", "if", "when")
)
_CHANGE = re.compile(
    rf"""\b(?: no\ longer | ^no\ more | anymore | going\ forward | ^as\ of | (?:we|it|i)\ used\ to
        | (?<!for\ )(?<!right\ )(?<!by\ )(?<=\w\ )now | ^from\ now | nowadays | these\ days
        | (?-x:{_HABITUAL}) (?: switched | moved | migrated | changed | upgraded | downgraded | renamed
            | reverted | lowered | increased | decreased | reduced | shortened | bumped | doubled | halved
            | replaced | superseded | swapped | rewrote | rewritten | (?:took|taken)\ over
            | (?:raised|extended)(?=[^.]{{0,40}}\ to\ \d) )
        | (?<=,\ )replacing | deprecated | retired | discontinued | obsolete | abandoned | abolished
        | (?:we|was|were|been)\ (?:dropped|removed|stopped|ditched|scrapped) | we\ left
        | (?:is|are)\ (?:gone|over|dead|out)(?=[,.;]|$)
        | ^(?:dropped|removed|stop\ \w+ing\ (?:me|us)|scratch\ that) | ^(?:updated?|correction)(?=:) )\b
    | 改为 | 改成 | 改用 | 不再 | 换成 | 迁移到 | 现在 | に変更 | に移行 | 廃止 | 변경""",
    re.IGNORECASE | re.VERBOSE,
)
_INSTEAD = re.compile(r"\b(?:instead of|rather than|in place of)(?: the| an?)? (\w+)|, not (\w+)")
_CHANGE_TERMS = frozenset(terms("now longer switch move migrate change replace drop remove stop"))


@dataclass(frozen=True, slots=True)
class Neighbour:
    """A newer memory near an older one."""

    memory: Memory
    likelihood: float
    """That it makes the older one false."""
    corrects: bool
    """The likelihood reaches the threshold, or the pair is on record as a conflict."""


@dataclass(frozen=True, slots=True)
class _Wording:
    terms: frozenset[str]
    statement: tuple[str, ...]
    """The terms in order, but for words of change. A run of figures, such as a time of day, is one."""
    changed: frozenset[str]
    """What it says has changed: all of its terms after "switched", or only the one after "instead of"."""


def relation(earlier: Memory, later: Memory, closeness: float) -> float:
    """The likelihood that `later` makes `earlier` false. `closeness` is what `closeness_of` gives."""
    if not is_comparable(earlier, later, closeness):
        return 0.0
    logit = sum(WEIGHTS[name] * value for name, value in features(earlier, later, closeness).items())
    return 1 / (1 + math.exp(-logit))


def is_comparable(earlier: Memory, later: Memory, closeness: float) -> bool:
    """Siblings never are: two of which a person has said that both stand, or that follow one pattern."""
    pair = (earlier, later), (later, earlier)
    return (
        closeness >= NEAR
        and later.created_at > earlier.created_at
        and not (earlier.is_learned or later.is_learned)
        and not any(ref.relation == "siblings" and ref.target == b.id for a, b in pair for ref in a.refs)
        and not _are_parallel(_wording(earlier.text), _wording(later.text))
        and (
            not _came_together(earlier, later) or announces_change(earlier, later) or restates(earlier, later)
        )
    )


def features(earlier: Memory, later: Memory, closeness: float) -> dict[str, float]:
    """They depend on the pair alone, so the answer is the same whoever asks, and whatever else is stored."""
    old, new = _wording(earlier.text).terms, _wording(later.text).terms
    size = math.sqrt(len(old) * len(new) or 1)
    return {
        "bias": 1,
        "closeness": closeness,
        # One shared word is usually chance.
        "shared words": max(0, len(old & new) - 1) / size,
        # It counts as far as the change is one of the same subject.
        "announces a change": announces_change(earlier, later) * len(old & new) / size,
        "earlier length": math.log(max(len(old), _SHORTEST)),
        "same type": earlier.type == later.type,
    }


def announces_change(earlier: Memory, later: Memory) -> bool:
    """Whether `later` says in so many words that something has changed, and has a word of `earlier`."""
    return not _wording(later.text).changed.isdisjoint(_wording(earlier.text).terms)


def restates(earlier: Memory, later: Memory) -> bool:
    """Whether the two say the same but for one word or figure."""
    old, new = set(_wording(earlier.text).statement), set(_wording(later.text).statement)
    return len(old & new) > 1 and len(old - new) <= 1 and len(new - old) <= 1


def closeness_of(one: Memory, other: Memory, cosine: float | None) -> float:
    """From a cosine on the default model's scale, or from their words where either has no vector."""
    if cosine is None:
        return _closeness_by_words(one.text, other.text)
    if one.type == other.type and one.type in FRAMES:  # The same frame before both adds to their cosine.
        return (cosine - _FRAME_CLOSENESS) / (1 - _FRAME_CLOSENESS)
    return cosine


def later_memories(ws: Workspace, memories: Sequence[Memory]) -> dict[str, list[Memory]]:
    """By id, the corrections that each memory must not be shown without."""
    newer = newer_neighbours(ws, memories)
    return {id: [it.memory for it in own if it.corrects] for id, own in newer.items()}


def newer_neighbours(
    ws: Workspace, memories: Sequence[Memory], where: Filter = WRITTEN, *, thorough: str | None = None
) -> dict[str, list[Neighbour]]:
    """By id, a few newer memories near each one in its own store, the likeliest corrections first.

    In a large store they are looked for in what `consolidate` has recorded, among the newest memories, which
    it may not have seen, and among `memories`. Only for the one whose id is `thorough` is all of it searched.
    """
    found: dict[str, list[Neighbour]] = {}
    for scope in dict.fromkeys(memory.scope for memory in memories):
        store, own = ws.store(scope), [memory for memory in memories if memory.scope == scope]
        recorded = store.referring_to("conflicts", [memory.id for memory in own])
        is_small = store.index("memories").size().passages <= SEARCHED_WHOLE
        nearest = {} if is_small else _among_newest(ws, store, own)
        if searched := [memory for memory in own if is_small or memory.id == thorough]:
            nearest |= zip(
                (memory.id for memory in searched), nearest_newer(ws, store, searched), strict=True
            )
        for memory in own:
            near = nearest[memory.id]
            judged = {other.id: (other, relation(memory, other, closeness)) for other, closeness in near}
            listed = {other.id: other for other in recorded if _is_recorded(memory, other)}
            newer = (
                Neighbour(other, likelihood, likelihood >= LIKELY or id in listed)
                for id, (other, likelihood) in (
                    {id: (it, LIKELY) for id, it in listed.items()} | judged
                ).items()
                if (likelihood or id in listed) and where.passes(other)
            )
            found[memory.id] = sorted(newer, key=lambda it: (not it.corrects, -it.likelihood))[:MAX_LATER]
    return found


def nearest_newer(
    ws: Workspace, store: Store, memories: Sequence[Memory]
) -> list[list[tuple[Memory, float]]]:
    """For each memory, those of its nearest others that are newer, with their closeness."""
    index, model = store.index("memories"), ws.embedder.model if ws.embedder else ""
    if model:
        index.use_model(model)
    size = index.size()
    kept = _kept_cosines(store.scope, model, size, size.revision)
    if unknown := [memory for memory in memories if memory.id not in kept]:
        kept |= _newer_cosines(ws, index, size, unknown)
    cosines = [kept[memory.id] for memory in memories]
    known = {memory.id: memory for memory in memories}
    known |= {memory.id: memory for memory in store.get({id for own in cosines for id in own} - known.keys())}
    return [
        [(known[id], closeness_of(memory, known[id], cosine)) for id, cosine in own.items() if id in known]
        for memory, own in zip(memories, cosines, strict=True)
    ]


@lru_cache(maxsize=16)
def _kept_cosines(
    _scope: str, _model: str, _size: IndexSize, _revision: int
) -> dict[str, dict[str, float | None]]:
    """What `_newer_cosines` has found while an index stays as it is. Cues keep meeting the same memories."""
    return {}


def _newer_cosines(
    ws: Workspace, index: SearchIndex, size: IndexSize, memories: Sequence[Memory]
) -> dict[str, dict[str, float | None]]:
    """By id, the ids of each one's nearest newer memories, with their scaled cosines."""
    scaled = _scaled_vectors(ws, index, memories, {})
    near = [_near(index, size, it.text, scaled.get(it.id), _reach(it), NEAR) for it in memories]
    keys = np.array(sorted({key for own in near for key in own}), np.int64)
    passages = {it.key: it for it in index.passages(keys)}
    cosines: dict[str, dict[str, float | None]] = {memory.id: {} for memory in memories}
    for memory, own in zip(memories, near, strict=True):
        for key, cosine in own.items():
            if key in passages and passages[key].time > memory.created_at:
                cosines[memory.id].setdefault(passages[key].owner, cosine)
    return cosines


def conflicting(
    ws: Workspace, store: Store, pairs: Sequence[tuple[Memory, Memory, float]], unsaved: Mapping[int, Vectors]
) -> list[bool]:
    """For each earlier memory, later one and the cosine of their vectors, whether it is a correction.

    `unsaved` has, by key, the vectors that are not in the index yet.
    """
    earlier = list({memory.id: memory for memory, _, _ in pairs}.values())
    scaled = _scaled_vectors(ws, store.index("memories"), earlier, unsaved) if pairs else {}

    def likelihood(old: Memory, new: Memory, cosine: float) -> float:
        fitted = float(scaled[old.id][1].closeness(np.array(cosine))) if old.id in scaled else None
        return relation(old, new, closeness_of(old, new, fitted))

    return [likelihood(*pair) >= LIKELY for pair in pairs]


def similar(
    ws: Workspace,
    store: Store,
    text: str,
    vector: "Vectors | None",
    *,
    exclude: Collection[str] = (),
    limit: int = 3,
) -> list[tuple[Memory, float]]:
    """The notes and active memories nearest to a new text, so that its writer can say what it replaces."""
    index = store.index("memories")
    size = index.size()
    if not size.passages or limit < 1:
        return []
    reach = limit + _SPARE + (len(index.keys_of(list(exclude))) if exclude else 0)
    scaled = None if vector is None else (vector, scale_for(ws, text, vector))
    near = _near(index, size, text, scaled, reach, SIMILAR)
    closeness: dict[str, float] = {}
    for passage in index.passages(np.array(list(near), np.int64)):
        own = min(1.0, near[passage.key] or _closeness_by_words(text, passage.text))
        if own >= SIMILAR and passage.owner not in exclude:
            closeness[passage.owner] = max(closeness.get(passage.owner, 0), own)
    nearest = store.get(sorted(closeness, key=lambda id: -closeness[id]))
    kept = (memory for memory in nearest if WRITTEN.passes(memory))
    return [(memory, closeness[memory.id]) for memory in kept][:limit]


def _among_newest(
    ws: Workspace, store: Store, memories: Sequence[Memory]
) -> dict[str, list[tuple[Memory, float]]]:
    """By id, each one's nearest newer memories among the newest and these, with their closeness."""
    # One status at a time is read off an index; two together are sorted, with the whole store.
    newest = (it for status in WRITTEN.statuses for it in store.memories(Filter((status,)), limit=_NEWEST))
    others = list({memory.id: memory for memory in (*newest, *memories)}.values())
    scaled = _scaled_vectors(ws, store.index("memories"), others, {})
    vectors = np.array([vector for vector, _ in scaled.values()])
    found = {}
    for memory in memories:
        own = scaled.get(memory.id)
        cosines = dict(zip(scaled, own[1].closeness(vectors @ own[0]).tolist(), strict=True)) if own else {}
        newer = (it for it in others if it.created_at > memory.created_at and cosines.get(it.id, 1) >= NEAR)
        near = ((other, closeness_of(memory, other, cosines.get(other.id))) for other in newer)
        found[memory.id] = heapq.nlargest(_NEIGHBOURS, near, key=lambda pair: pair[1])
    return found


def _reach(memory: Memory) -> int:
    """A memory's own passages are among those nearest to it."""
    return _NEIGHBOURS + 1 + len(memory.text) // PASSAGE_BYTES + len(memory.triggers)


def _near(
    index: SearchIndex,
    size: IndexSize,
    text: str,
    scaled: "tuple[Vectors, Scale] | None",
    count: int,
    least: float,
) -> dict[int, float | None]:
    """The keys of the nearest passages with their scaled cosines, and None where only words can tell."""
    near: dict[int, float | None] = {}
    if scaled:
        keys, cosines = index.nearest(scaled[0], count)
        pairs = zip(keys.tolist(), scaled[1].closeness(cosines).tolist(), strict=True)
        near = {key: cosine for key, cosine in pairs if cosine >= least}
    if not scaled or size.pending:
        keys = Keywords(index, size, search_terms(text[:READ_CHARACTERS])).best(count, None)
        near |= dict.fromkeys((keys[~index.vectors(keys).any(axis=1)] if scaled else keys).tolist())
    return near


def _scaled_vectors(
    ws: Workspace, index: SearchIndex, memories: Sequence[Memory], unsaved: Mapping[int, Vectors]
) -> dict[str, tuple[Vectors, Scale]]:
    """By id, the vector of each one's first passage, where it has one, and how to read its cosines."""
    if not ws.embedder:
        return {}
    index.use_model(ws.embedder.model)
    keys = index.keys_of([memory.id for memory in memories])
    passages = index.passages(keys[keys % (1 << POSITION_BITS) == 0])
    stored = index.vectors(np.array([passage.key for passage in passages], np.int64))
    rows = ((it, unsaved.get(it.key, vector)) for it, vector in zip(passages, stored, strict=True))
    if not (embedded := [(passage, vector) for passage, vector in rows if vector.any()]):
        return {}
    scales = scales_for(ws, [it.text for it, _ in embedded], np.array([vector for _, vector in embedded]))
    return {it.owner: (vector, scale) for (it, vector), scale in zip(embedded, scales, strict=True)}


def _is_recorded(earlier: Memory, later: Memory) -> bool:
    """Sync marks both sides of a conflict, and they may be of one age."""
    is_marked = any(ref.relation == "conflicts" and ref.target == earlier.id for ref in later.refs)
    return is_marked and (later.created_at, later.id) > (earlier.created_at, earlier.id)


def _came_together(earlier: Memory, later: Memory) -> bool:
    """The parts of one document share many words, and one is later only by its place in it."""
    return earlier.source == later.source == "import" and later.created_at - earlier.created_at < _ONE_IMPORT


def _are_parallel(one: _Wording, other: _Wording) -> bool:
    """Whether two texts follow one pattern and differ in several places, as in both a subject and its value.

    "The mail queue has 4 workers" and "The report queue has 2 workers" are both true.
    """
    old, new = one.statement, other.statement
    if abs(len(old) - len(new)) > 1 or min(len(set(old) - set(new)), len(set(new) - set(old))) < 2:
        return False
    return 3 * max(sum(map(str.__eq__, old[::step], new[::step])) for step in (1, -1)) >= len(old)


def _closeness_by_words(one: str, other: str) -> float:
    """The cosine of their sets of terms, bent to fit the scale of vectors."""
    first, second = _wording(one).terms, _wording(other).terms
    return float((len(first & second) / math.sqrt(len(first) * len(second) or 1)) ** 0.65)


def _wording(text: str) -> _Wording:
    return _read_opening(text[:PASSAGE_BYTES])


@lru_cache(maxsize=2048)
def _read_opening(text: str) -> _Wording:
    """Each memory is compared with several others, and the same ones come up again and again."""
    said = terms(text)
    runs = groupby((term for term in said if term not in _CHANGE_TERMS), key=str.isdigit)
    statement = tuple(term for is_figure, run in runs for term in ([" ".join(run)] if is_figure else run))
    changed = said if _CHANGE.search(text) else terms(" ".join(map("".join, _INSTEAD.findall(text))))
    return _Wording(frozenset(said), statement, frozenset(changed))
