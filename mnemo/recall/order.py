"""Which hit stands where. Each function takes a list and returns another, and none changes a score."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from mnemo.recall.corrections import Correction
from mnemo.recall.cue import Cue
from mnemo.recall.hits import (
    FIRST_HITS,
    FLOOR,
    CodeHit,
    CommitHit,
    Hit,
    MemoryHit,
    TurnHit,
    later_of,
)
from mnemo.text.passages import FRAMES
from mnemo.text.terms import term_set

HEAD_START = 0.3
"""By how much a turn, code or a global memory must beat a project's memory to stand before it."""
_PROTECTED = 3
"""This many memories are never crowded out by turns or code."""
_CODE_BESIDE_MEMORIES = 3
_SOLID = 0.5
"""No code stands before a memory with this much evidence."""
_SAME_SUBJECT = 0.6
_SAME_SUBJECT_AND_WORDS = 0.38
"""The closeness of two memories on one subject; and if the second holds as much of the cue as the first."""
_FRAME_CLOSENESS = 0.25
"""What the same frame before two memories adds to their cosine."""
_SURE = 0.9
_ALIKE = 0.3
"""Of two texts that share so much of their words, a cue can pick one by a word that the other lacks."""
_ASKED_FOR = 0.65
_AHEAD = 0.15
"""The best memory is what the cue is about if it has that much evidence, and this much more than the next."""

Newer = Mapping[str, Sequence[Correction]]
"""By a memory's id, the newer memories that may correct it."""
Along = Mapping[str, Sequence[MemoryHit]]
"""By a memory's id, what it is never returned without."""


def corrections_to_bring(memories: Sequence[MemoryHit], newer: Newer) -> Newer:
    """Each memory's corrections.

    A correction may share no word with the old fact. So a memory that the cue plainly asks for also brings
    the likeliest of its newer neighbours that do not seem to correct it, unless one does.
    """
    along = {id: [it for it in own if it.is_likely] for id, own in newer.items()}
    if asked := asked_for(memories):
        along[asked.id] = along[asked.id] or list(newer[asked.id][:1])
    return along


def turns_as(hits: list[Hit], turns: Sequence[TurnHit]) -> list[Hit]:
    """The places that turns hold, filled with these in their order."""
    rest = iter(turns)
    return [next(rest) if isinstance(hit, TurnHit) else hit for hit in hits]


def project_first(hits: list[Hit], cue: Cue) -> list[Hit]:
    """Of two memories on one subject, the project's stands before the global one."""
    memories = [hit for hit in hits if isinstance(hit, MemoryHit)]
    own = [hit for hit in memories if hit.memory.level == "project"]
    for hit in reversed([hit for hit in memories if hit.memory.level == "global"] if own else []):
        asked = set(cue.terms).intersection(term_set(hit.text))
        if rivals := [it for it in own if it.evidence <= hit.evidence and _overrides(it, hit, asked)]:
            hits = _moved_after(hits, hit, rivals[-1])
    return hits


def own_first(hits: list[Hit]) -> list[Hit]:
    """A shared memory stands before a person's own only if it fits far better, and is on another subject."""
    memories = [hit for hit in hits if isinstance(hit, MemoryHit)]
    for hit in reversed([hit for hit in memories if hit.memory.is_shared]):
        behind = (it for it in memories[memories.index(hit) :] if not it.memory.is_shared)
        if rivals := [
            it
            for it in behind
            if hit.evidence - it.evidence < HEAD_START or _closeness(it, hit) >= _SAME_SUBJECT_AND_WORDS
        ]:
            hits = _moved_after(hits, hit, rivals[-1])
    return hits


def corrections_first(hits: list[Hit], newer: Newer, along: Along, cue: Cue) -> list[Hit]:
    """A correction stands before what it corrects, even if it was not found by itself.

    A doubtful one comes straight after a memory that the cue plainly asks for. Only the first memories are
    looked at, so that a later page is cut from the same list.
    """
    memories = [hit for hit in hits if isinstance(hit, MemoryHit)][:FIRST_HITS]
    if asked := asked_for(memories):
        for later in reversed(along.get(asked.id, ())):
            hits = _moved_after(hits, later, asked) if later in memories else hits
    pairs = [(hit, later) for hit in memories for later in along.get(hit.id, ()) if later.id in hit.later]
    # Oldest first, so that the last of a chain of corrections ends up in front.
    for earlier, later in sorted(pairs, key=lambda pair: pair[1].memory.created_at):
        likelihood = max(it.likelihood for it in newer[earlier.id] if it.later.id == later.id)
        if later not in hits[: (place := hits.index(earlier))] and _leads(later, earlier, likelihood, cue):
            hits = [*hits[:place], later, *(hit for hit in hits[place:] if hit is not later)]
    return hits


def memories_first(hits: list[Hit], *, few_code: bool) -> list[Hit]:
    """Only the best turn or code may stand before one of the best memories, and only if it is far better."""
    if not (protected := _protected(hits)):
        return hits
    said = {" ".join(hit.text.split()) for hit in hits if isinstance(hit, MemoryHit)}
    others = [
        hit for hit in hits if not isinstance(hit, MemoryHit) and " ".join(hit.text.split()) not in said
    ]
    surplus = [hit for hit in others if isinstance(hit, CodeHit)][_CODE_BESIDE_MEMORIES:] if few_code else []
    others = [hit for hit in others if hit not in surplus]
    position = {hit: (place, 0) for place, hit in enumerate(hits)}
    for number, hit in enumerate(others):
        if ahead := [memory for memory in protected if number or not _may_precede(hit, memory)]:
            position[hit] = max(position[hit], (position[ahead[-1]][0], number + 1))
    return sorted([*(hit for hit in hits if isinstance(hit, MemoryHit)), *others], key=position.__getitem__)


def with_commits(hits: list[Hit], commits: Sequence[CommitHit]) -> list[Hit]:
    """Commits that were not asked for stand behind the memories and the first few others, unless far better.

    Only the first of them comes before a weaker hit, so that the others push nothing out.
    """
    if not commits:
        return hits
    best, *others = commits
    ahead = [
        place
        for place, hit in enumerate(hits[:FIRST_HITS], 1)
        if (isinstance(hit, MemoryHit) and not hit.memory.is_learned)
        or (place <= _PROTECTED and hit.evidence + HEAD_START > best.evidence)
    ]
    place = max(ahead, default=0)
    return [*hits[:place], best, *hits[place:FIRST_HITS], *others, *hits[FIRST_HITS:]]


def with_companions(
    hits: list[Hit],
    along: Along,
    referred_to: Callable[[Hit], Iterator[Hit]],
    *,
    most_refs: int,
    count: int,
) -> list[Hit]:
    """Each hit, followed by its corrections and by what its refs lead to, up to `most_refs` in all.

    One that is among the first hits in its own right keeps its own place.
    """
    first = hits[:FIRST_HITS]
    placed: dict[str, Hit] = {}

    def bring(companion: Hit, hit: Hit) -> bool:
        if is_new := companion.id not in placed and not any(_shows(it, companion) for it in first):
            placed[companion.id] = replace(companion, via=hit.id)
            for correction in along.get(companion.id, ()) if companion in along.get(hit.id, ()) else ():
                bring(correction, companion)
        return is_new

    for hit in hits:
        placed.setdefault(hit.id, hit)
        for correction in along.get(hit.id, ()):
            bring(correction, hit)
        reached = referred_to(hit)
        while most_refs and len(placed) < count + _PROTECTED and (companion := next(reached, None)):
            most_refs -= bring(companion, hit)
    return list(placed.values())


def page(hits: list[Hit], offset: int, end: int) -> list[Hit]:
    """Where a page would end between a memory and its correction, the correction takes the last place."""
    claims = by_claim(hits)
    for edge in (offset, end):
        if 1 < edge < len(claims) and claims[edge].id in later_of(claims[edge - 1]):
            claims[edge - 1], claims[edge] = claims[edge], claims[edge - 1]
    chosen = {hit.id for hit in claims[offset:end]}
    return [hit for hit in hits if hit.id in chosen]


def by_claim(hits: Sequence[Hit]) -> list[Hit]:
    """The order in which places and characters are handed out. A memory's corrections go with it."""
    waiting = {hit.id: hit for hit in hits}

    def with_later(id: str) -> Iterator[Hit]:
        if hit := waiting.pop(id, None):
            yield hit
            for later in later_of(hit):
                yield from with_later(later)

    first = [*hits[:1], *_protected([hit for hit in hits if not hit.via])]
    return [claim for hit in [*first, *hits] for claim in with_later(hit.id)]


def asked_for(memories: Sequence[MemoryHit]) -> MemoryHit | None:
    """The first memory, if the cue plainly asks for it."""
    second = max((hit.evidence for hit in memories[1:]), default=0)
    return memories[0] if memories and memories[0].evidence >= max(_ASKED_FOR, second + _AHEAD) else None


def _moved_after(hits: list[Hit], hit: Hit, other: Hit) -> list[Hit]:
    rest = [it for it in hits if it is not hit]
    place = rest.index(other) + 1
    return [*rest[:place], hit, *rest[place:]]


def _overrides(own: MemoryHit, general: MemoryHit, asked: set[str]) -> bool:
    holds_as_much = asked <= term_set(own.text)
    if general.evidence - own.evidence >= (HEAD_START if holds_as_much else HEAD_START / 2):
        return False
    return _closeness(own, general) >= (_SAME_SUBJECT_AND_WORDS if holds_as_much else _SAME_SUBJECT)


def _closeness(one: MemoryHit, other: MemoryHit) -> float:
    """Their cosine, or that of their sets of terms where either has no vector, bent to the same scale."""
    if one.vector is None or other.vector is None:
        first, second = term_set(one.text), term_set(other.text)
        return float((len(first & second) / math.sqrt(len(first) * len(second) or 1)) ** 0.65)
    frame = _FRAME_CLOSENESS * (one.memory.type == other.memory.type and one.memory.type in FRAMES)
    return (float(one.vector @ other.vector) - frame) / (1 - frame)


def _leads(later: MemoryHit, earlier: MemoryHit, likelihood: float, cue: Cue) -> bool:
    """Not when the cue asks for the earlier one: by its time, an identifier or, in doubt, what sets it apart."""
    if cue.period and not cue.period.holds(later.memory.created_at):
        return False
    old, new = term_set(earlier.text), term_set(later.text)
    is_picked = len(old & new) >= _ALIKE * len(old | new) and not (old - new).isdisjoint(cue.terms)
    is_named = earlier.signals.get("identifiers", 0) > later.signals.get("identifiers", 0)
    return not is_named and (likelihood >= _SURE or not is_picked)


def _protected(hits: Sequence[Hit]) -> list[MemoryHit]:
    """The first memories that reach the default floor, or that correct one which does."""
    memories = [hit for hit in hits if isinstance(hit, MemoryHit) and not hit.memory.is_learned]
    answers = {id for hit in memories if hit.relevance >= FLOOR for id in (hit.id, *hit.later)}
    return [hit for hit in memories if hit.id in answers][:_PROTECTED]


def _may_precede(hit: Hit, memory: MemoryHit) -> bool:
    """Code does so only before a weak memory, and never before one that is about its file."""
    if isinstance(hit, CodeHit) and (
        memory.evidence >= _SOLID or any(ref.target == hit.code.path for ref in memory.memory.refs)
    ):
        return False
    return hit.evidence > memory.evidence + HEAD_START


def _shows(hit: Hit, companion: Hit) -> bool:
    if isinstance(hit, CodeHit) and isinstance(companion, CodeHit):
        old, new = hit.code, companion.code
        return old.path == new.path and old.start_line <= new.end_line and new.start_line <= old.end_line
    return hit.id == companion.id
