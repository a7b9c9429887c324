"""How use strengthens a memory and time weakens it. `spec/cognition.md` gives the formulas and sources."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from mnemo.dates import days_between
from mnemo.records import MAX_STABILITY_DAYS, Memory, Ref, Use
from mnemo.storage.caches import Recent

# FSRS-4.5 with its default weights, for a card of middling difficulty answered "good".
_CURVE = 19 / 81
_GROWTH = math.exp(1.6474) * (11 - 5)
_SATURATION = 0.1367
_SPACING = 1.0461

HALF_STRENGTH_DAYS = 30
"""The stability at which a memory that is fresh in mind has strength one half."""
DELIBERATE = 0.5
DISPLACED = 0.2

NOTICEABLE = 0.01
"""A smaller loss of strength is not worth rewriting a file for."""

LEARNING_RATE = 0.2
ASSOCIATED_HITS = 4
MAX_ASSOCIATIONS = 5

_replayed = Recent[tuple[str, str | None], tuple[Memory, list[Use], Memory]](1000)


def retrievability(days: float, stability: float) -> float:
    """The forgetting curve: 1 at once, and 0.9 after `stability` days."""
    return math.pow(1 + _CURVE * days / stability, -0.5)


def stability_of(memory: Memory) -> float:
    """Its recorded stability, or the one implied by a strength that is new or was raised by hand."""
    if memory.stability and memory.strength <= _peak(memory.stability) + 0.001:
        return memory.stability
    strength = min(max(memory.strength, 0.001), _peak(MAX_STABILITY_DAYS))
    return HALF_STRENGTH_DAYS * strength / (1 - strength)


def strength_at(memory: Memory, moment: datetime) -> float:
    stability = stability_of(memory)
    return _peak(stability) * retrievability(days_between(_last_in_mind(memory), moment), stability)


def weakened(memory: Memory, moment: datetime) -> Memory:
    """The memory as time has left it, or the same object if the loss is not yet noticeable."""
    strength = strength_at(memory, moment)
    if memory.strength - strength < NOTICEABLE:
        return memory
    return replace(memory, strength=round(strength, 3), stability=round(stability_of(memory), 3))


def recalled(memory: Memory, moment: datetime) -> Memory:
    """One retrieval. The longer the gap before it, and the weaker the memory, the more it adds."""
    stability = stability_of(memory)
    # FSRS counts whole days. A retrieval within the day still adds a little, and less each time.
    days = max(days_between(_last_in_mind(memory), moment), 1 / (memory.access_count + 1))
    surprise = math.expm1(_SPACING * (1 - retrievability(days, stability)))
    stability = min(MAX_STABILITY_DAYS, stability * (1 + _GROWTH * stability**-_SATURATION * surprise))
    return replace(
        memory,
        stability=round(stability, 3),
        strength=round(_peak(stability), 3),
        access_count=memory.access_count + 1,
        last_accessed=moment,
    )


def inherited(memory: Memory, replaced: Sequence[Memory]) -> Memory:
    """A correction matters as much as the strongest memory that it corrects."""
    strongest = max([memory, *replaced], key=lambda candidate: candidate.strength)
    return replace(memory, strength=strongest.strength, stability=strongest.stability)


def with_uses(memories: Iterable[Memory], uses: Sequence[Use]) -> list[Memory]:
    """The memories as their uses leave them. A use that a memory already shows is not counted again."""
    memories = list(memories)
    by_memory: dict[str, list[Use]] = {memory.id: [] for memory in memories}
    wanted = set(by_memory)
    for use in uses:
        for id in wanted.intersection(use.ids):
            by_memory[id].append(use)
    return [_resumed(memory, by_memory[memory.id]) for memory in memories]


def last_used(memory: Memory) -> datetime:
    in_mind = _last_in_mind(memory)
    return max(in_mind, memory.last_matched or in_mind)


def _resumed(memory: Memory, uses: list[Use]) -> Memory:
    """`_used`, going on from where it got to last time: a week's uses would otherwise be replayed per call."""
    if not uses:
        return memory
    key = memory.id, memory.path
    start, seen, reached = _replayed.get(key) or (memory, [], memory)
    if start != memory or uses[: len(seen)] != seen:
        seen, reached = [], memory
    reached = _used(reached, uses[len(seen) :])
    _replayed.put(key, (memory, uses, reached))
    return reached


def _used(memory: Memory, uses: Iterable[Use]) -> Memory:
    for use in uses:
        if use.kind == "matched":
            memory = replace(memory, last_matched=max(use.at, memory.last_matched or use.at))
        elif not memory.last_accessed or use.at > memory.last_accessed:
            memory = _associated(recalled(memory, use.at), use.ids[:ASSOCIATED_HITS])
    return memory


def _associated(memory: Memory, together: Sequence[str]) -> Memory:
    """Hebb's rule with a ceiling: each shared retrieval closes a fixed share of the gap to 1."""
    if memory.id not in together or len(together) < 2:
        return memory
    others = [ref for ref in memory.refs if ref.relation != "associated"]
    weights = {ref.target: ref.weight or 0.0 for ref in memory.refs if ref.relation == "associated"}
    for id in set(together) - {memory.id} - {ref.target for ref in others}:
        weight = weights.pop(id, 0.0)
        weights[id] = round(weight + LEARNING_RATE * (1 - weight), 3)
    # Among equals the most recent stays, so that a new association can take hold.
    kept = sorted(weights, key=weights.__getitem__)[-MAX_ASSOCIATIONS:]
    return replace(memory, refs=(*others, *(Ref("memory", id, "associated", weights[id]) for id in kept)))


def _peak(stability: float) -> float:
    return stability / (stability + HALF_STRENGTH_DAYS)


def _last_in_mind(memory: Memory) -> datetime:
    arrival = memory.arrived_at or memory.created_at
    return max(arrival, memory.last_accessed or arrival)
