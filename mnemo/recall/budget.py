"""Fit results into a number of characters."""

import re
from collections.abc import Collection

from mnemo.recall.hits import Hit
from mnemo.text.passages import PASSAGE_BYTES
from mnemo.text.terms import terms

_SHORTEST_EXCERPT = 160
_SHOWN_WHOLE = 2 * PASSAGE_BYTES
"""Under a budget, a memory longer than this is shown by the passage that matched."""
_CUT = "…"


def fit(texts: dict[Hit, str], budget: int, asked: Collection[str]) -> dict[Hit, str]:
    """The texts of as many hits as fit, from the first on. The first always does, if only as an excerpt.

    A memory is never kept where there is no room for what was written later about it.
    """
    kept: dict[Hit, str] = {}
    room = budget
    for hit, text in texts.items():
        waiting = [later for later in hit.later if later in texts and later not in kept]
        share = room - sum(min(len(texts[later]), _SHORTEST_EXCERPT) for later in waiting)
        is_owed = not kept or any(hit in earlier.later for earlier in kept)
        if share < min(len(text), _SHORTEST_EXCERPT):
            if not is_owed or not room:
                break
            share = max(share, room // (2 if waiting else 1), 1)
        kept[hit] = text if len(text) <= share else _excerpt(text, share, () if hit.code else asked)
        room -= len(kept[hit])
    for hit, text in kept.items():
        whole = hit.memory.text if hit.memory else text
        if len(whole) <= min(_SHOWN_WHOLE, room + len(text)):
            room -= len(whole) - len(text)
            kept[hit] = whole
    return kept


def _excerpt(text: str, size: int, asked: Collection[str]) -> str:
    """At most `size` characters, from the sentence that holds the most of the cue, with the cuts marked."""
    if size < 8:
        return text[:size]
    sentences = list(re.finditer(r".+?(?:[.!?]\s+|[。！？]|\n+|$)", text[: 4 * PASSAGE_BYTES]))
    best = max(sentences, key=lambda found: len(set(terms(found[0])).intersection(asked)), default=None)
    start = best.start() if best and best.end() >= size else 0
    rest = _CUT + text[start:] if start else text
    if len(rest) <= size:
        return rest
    head = rest[: size - len(_CUT)]
    space = max(head.rfind(" "), head.rfind("\n"))
    return (head[:space] if space > size * 0.7 else head).rstrip() + _CUT
