"""One order for hits of every kind, with what each brings along, and which of them have first claim."""

from collections.abc import Iterator

from mnemo.recall import corrections, weights
from mnemo.recall.cue import Cue
from mnemo.recall.edges import Edges
from mnemo.recall.hits import Hit, ranked
from mnemo.text.terms import terms

_PROTECTED = 3
"""This many memories are never crowded out by turns or code."""
_MAY_PRECEDE = 1
_CODE_BESIDE_MEMORIES = 3
_SOLID = 0.5
_RIVALS = 0.6


def merge(hits: list[Hit], cue: Cue, *, trims: bool) -> list[Hit]:
    """Best first. What has to stand behind something weaker has its score lowered to match."""
    _prefer_project(hits, cue)
    hits = ranked(hits)
    protected = _protected(hits)
    if not protected:
        return hits
    said = {" ".join(hit.text.split()) for hit in hits if hit.memory}
    others = [hit for hit in hits if not hit.memory and " ".join(hit.text.split()) not in said]
    if trims:
        surplus = [hit for hit in others if hit.code][_CODE_BESIDE_MEMORIES:]
        others = [hit for hit in others if hit not in surplus]
    for place, hit in enumerate(others):
        ahead = [memory for memory in protected if place >= _MAY_PRECEDE or not _may_precede(hit, memory)]
        if ahead and hit.evidence >= ahead[-1].evidence:
            hit.move_to(ahead[-1].evidence - 1e-7 * (place + 1), "memories first")
    return ranked([hit for hit in hits if hit.memory] + others)


def with_companions(hits: list[Hit], edges: Edges, expansions: int, count: int) -> list[Hit]:
    """Each hit, followed by its later memories and by up to `expansions` in all of what its edges reach."""
    direct = {hit.id for hit in hits[:count]}
    placed: dict[str, Hit] = {}

    def place(hit: Hit, via: Hit | None) -> None:
        if hit.id not in placed:
            hit.via = via
            placed[hit.id] = hit
            # One that is a hit in its own right keeps its own place.
            for later in hit.later:
                if later.id not in direct:
                    place(later, via or hit)

    for hit in hits[:count]:
        place(hit, None)
        reached = edges.of(hit, is_best=hit is hits[0])
        while expansions and len(placed) < count + _PROTECTED and (companion := next(reached, None)):
            if (
                companion.id not in direct
                and companion.id not in placed
                and not _shown(companion, hits[:count])
            ):
                place(companion, hit)
                expansions -= 1
    return list(placed.values())


def by_claim(hits: list[Hit]) -> list[Hit]:
    """The order in which places and characters are handed out. A memory's later ones go with it."""
    present = set(hits)

    def with_later(hit: Hit) -> Iterator[Hit]:
        yield hit
        for later in hit.later:
            if later in present:
                present.remove(later)
                yield from with_later(later)

    first = [*hits[:1], *_protected([hit for hit in hits if not hit.via])]
    return list(dict.fromkeys(claim for hit in [*first, *hits] for claim in with_later(hit)))


def _may_precede(hit: Hit, memory: Hit) -> bool:
    """Code does so only before a weak memory, and never before one that is about its file."""
    assert memory.memory
    if hit.code and (memory.evidence >= _SOLID or any(r.target == hit.code.path for r in memory.memory.refs)):
        return False
    return hit.evidence > memory.evidence + weights.HEAD_START


def _protected(hits: list[Hit]) -> list[Hit]:
    answering = (hit for hit in hits if hit.memory and hit.memory.source != "learn" and hit.is_answer)
    return list(answering)[:_PROTECTED]


def _shown(companion: Hit, hits: list[Hit]) -> bool:
    code = companion.code
    return code is not None and any(
        hit.code
        and hit.code.path == code.path
        and hit.code.start_line <= code.end_line
        and code.start_line <= hit.code.end_line
        for hit in hits
    )


def _prefer_project(hits: list[Hit], cue: Cue) -> None:
    """Of two memories on one subject, the project's stands before the global one."""
    own = [hit for hit in hits if hit.memory and hit.memory.level == "project"]
    for hit in (hit for hit in hits if hit.memory and hit.memory.level == "global"):
        asked = set(cue.terms).intersection(terms(hit.text))
        for rival in own:
            if rival.evidence <= hit.evidence and _are_rivals(hit, rival, asked):
                hit.move_to(rival.evidence - 1e-7, "project first")


def _are_rivals(hit: Hit, rival: Hit, asked: set[str]) -> bool:
    assert hit.memory and rival.memory
    if hit.vector is not None and rival.vector is not None:
        closeness = corrections.unframed(float(hit.vector @ rival.vector), hit.memory, rival.memory)
    else:
        closeness = corrections.shared_words(hit.text, rival.text)
    holds_as_much = asked <= set(terms(rival.text))
    near = hit.evidence - rival.evidence < (weights.HEAD_START if holds_as_much else weights.HEAD_START / 2)
    return near and closeness >= (corrections.SAME_SUBJECT if holds_as_much else _RIVALS)
