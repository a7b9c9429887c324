"""How many hits a request takes from each source, and how good they must be."""

from mnemo.recall.hits import FLOOR, as_evidence, as_score
from mnemo.requests import Remember

FIRST_HITS = 10
"""Every page is cut from a list of at least this many, so a small limit changes no order."""
DEEP_TURNS = 24
"""How many turns `deep` reorders."""
MAX_RESULTS = 100_000
RELATIVE_FLOOR = 0.5
"""By default, a hit needs this share of the best score from the same source."""


def end_of(request: Remember) -> int:
    """The position at which the page ends."""
    return min(request.offset + request.limit, MAX_RESULTS)


def count_of(request: Remember) -> int:
    return max(end_of(request), DEEP_TURNS if request.deep else FIRST_HITS)


def floor_of(request: Remember) -> float:
    """The least score."""
    return FLOOR if has_default_floor(request) else request.min_score or 0


def has_default_floor(request: Remember) -> bool:
    return request.min_score is None and request.file is None


def evidence_needed(request: Remember, best: float = 0.0, bonus: float = 0.0) -> float:
    """The default floor rises with the best hit, since beside a clear answer a faint match is noise.

    `bonus` is evidence that every hit was given alike. Only the best hit may pass on all of it.
    """
    if not has_default_floor(request):
        return as_evidence(floor_of(request))
    return max(FLOOR, min(best, FLOOR + bonus / 2), RELATIVE_FLOOR * as_score(best))
