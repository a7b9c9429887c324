"""Whether a later memory corrects an earlier one, as far as their words can tell."""

import re
from collections.abc import Collection
from functools import lru_cache

from mnemo.records import Memory
from mnemo.text.passages import FRAMES
from mnemo.text.terms import terms, tokens

SAME_SUBJECT = 0.38
"""The closeness from which two memories may be about the same thing."""
_SHARED_PART = 0.15
_ONE_WORD_ENOUGH = 0.5
_RESTATED = 0.6
_REWORDED = 0.68
_PATTERN_SHARE = 0.4
_FRAME_CLOSENESS = 0.25
_READ_CHARACTERS = 2000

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
# Two memories that name different members of one of these are about different things.
_COUNTERPARTS = [
    frozenset(terms(names))
    for names in (
        "staging production prod development dev local sandbox",
        "frontend backend",
        "ios android",
        "linux windows macos",
    )
]
_ARTICLES = ("", "a", "an", "the")
_CHANGE_TERMS = frozenset(terms("now longer switch move migrate change replace drop remove stop"))
_NUMBER = re.compile(r"v?\d|(?:one|two|three|four|five|six|seven|eight|nine|ten|twelv|twenti|thirti)$")


def may_conflict(later_text: str, cosine: float) -> bool:
    """A quick test that every likely conflict passes."""
    if cosine >= _RESTATED or cosine < SAME_SUBJECT:
        return cosine >= _RESTATED
    return any(pattern.search(later_text, 0, _READ_CHARACTERS) for pattern in (_CHANGE, _INSTEAD))


def announces_change(later: Memory, earlier: Memory) -> bool:
    """Whether `later` says in so many words that something in `earlier` has changed."""
    displaced = terms(" ".join(map("".join, _INSTEAD.findall(later.text, 0, _READ_CHARACTERS))))
    if not _CHANGE.search(later.text, 0, _READ_CHARACTERS) and _words(earlier).isdisjoint(displaced):
        return False
    return bool(_words(later) & _words(earlier)) and not are_siblings(later, earlier)


def likely_conflict(later: Memory, earlier: Memory, cosine: float) -> bool:
    """Whether only one of the two is likely to stand. Siblings, such as staging and production, both do."""
    if not may_conflict(later.text, cosine) or are_siblings(later, earlier):
        return False
    if announces_change(later, earlier):
        shared = len(_words(later) & _words(earlier))
        is_much = shared >= _SHARED_PART * min(len(_words(later)), len(_words(earlier)))
        return is_much and (shared > 1 or cosine >= _ONE_WORD_ENOUGH)
    if _restates(later, earlier):
        return True
    return cosine >= _REWORDED and (_negates(later, earlier) or _rewords_figure(later, earlier))


def answers_anew(later: Memory, earlier: Memory, cosine: float) -> bool:
    """Whether the two open alike and end differently: "The CDN is ...". Both may be true all the same."""
    if cosine < _RESTATED:
        return False
    new, old = _terms(later), _terms(earlier)
    opening = next((at for at, (a, b) in enumerate(zip(new, old, strict=False)) if a != b), 0)
    return 2 * opening >= max(len(new), len(old), 4) and not are_siblings(later, earlier)


def leads(later: Memory, earlier: Memory, asked: Collection[str]) -> bool:
    """Of two on one subject, whether `later` should be read first by someone who asked with these terms.

    Not if the cue has a word of the earlier one in whose place the later one has another.
    """
    only_earlier = set(_terms(earlier)).difference(_terms(later)).intersection(asked)
    if not only_earlier:
        return True
    if announces_change(later, earlier):
        return not (_share_a_pattern(later, earlier) and _swaps(later, earlier, only_earlier))
    is_reworded = _rewords_figure(later, earlier) and only_earlier <= _words(earlier)
    return is_reworded and not _swaps(later, earlier, only_earlier)


def are_siblings(one: Memory, other: Memory) -> bool:
    """Whether a person said that both stand, or they name counterparts."""
    for memory, target in ((one, other), (other, one)):
        if any(ref.relation == "siblings" and ref.target == target.id for ref in memory.refs):
            return True
    first, second = _words(one), _words(other)
    return any(first & group and second & group and not first & second & group for group in _COUNTERPARTS)


def unframed(closeness: float, one: Memory, other: Memory) -> float:
    """The closeness of two memories' vectors, without what the same frame before both adds to it."""
    if one.type == other.type and one.type in FRAMES:
        return (closeness - _FRAME_CLOSENESS) / (1 - _FRAME_CLOSENESS)
    return closeness


def shared_words(one: str, other: str) -> float:
    """Stands in for closeness where there are no vectors: the cosine of their sets of terms, bent to fit."""
    first, second = set(terms(one[:_READ_CHARACTERS])), set(terms(other[:_READ_CHARACTERS]))
    return float((len(first & second) / (len(first) * len(second) or 1) ** 0.5) ** 0.65)


def are_parallel(later: Memory, earlier: Memory) -> bool:
    """Whether the two follow one pattern, with another word in some place: "mail queue", "report queue"."""
    return _share_a_pattern(later, earlier) and _swaps(later, earlier, _words(earlier) - _words(later))


def _share_a_pattern(later: Memory, earlier: Memory) -> bool:
    new, old = _words(later) - _CHANGE_TERMS, _words(earlier)
    return len(new & old) >= _PATTERN_SHARE * max(len(new), len(old))


def _swaps(later: Memory, earlier: Memory, words: Collection[str]) -> bool:
    """Whether a word that only `later` has stands beside the same neighbour as one of these does."""

    def places(memory: Memory, wanted: Collection[str]) -> set[tuple[int, str]]:
        said = ["", *tokens(memory.text[:_READ_CHARACTERS].lower()), ""]
        own = (at for at, word in enumerate(said) if any(term in wanted for term in terms(word)))
        return {(side, said[at + side]) for at in own for side in (-1, 1) if said[at + side] not in _ARTICLES}

    return bool(places(earlier, words) & places(later, _words(later) - _words(earlier) - _CHANGE_TERMS))


def _restates(later: Memory, earlier: Memory) -> bool:
    """Whether the two are the same statement but for one figure."""
    new, old = _terms(later), _terms(earlier)
    differing = [(a, b) for a, b in zip(new, old, strict=False) if a != b]
    return len(new) == len(old) and len(differing) == 1 and all(map(_NUMBER.match, differing[0]))


def _negates(later: Memory, earlier: Memory) -> bool:
    differing = _words(later) ^ _words(earlier)
    return bool(differing & {"never", "not", "don't", "no"}) and len(differing) <= 2


def _rewords_figure(later: Memory, earlier: Memory) -> bool:
    """Other figures in other words. Siblings have other figures too, but are written to one pattern."""
    new, old = ({term for term in _terms(memory) if _NUMBER.match(term)} for memory in (later, earlier))
    if not new or not old or new & old:
        return False
    first, second = (
        [term for term in _terms(memory) if term not in new | old] for memory in (later, earlier)
    )
    in_place = max(sum(map(str.__eq__, first[::step], second[::step])) for step in (1, -1))
    one_adds = set(first) <= set(second) or set(second) <= set(first)
    return (one_adds and first != second) or 2 * in_place < min(len(first), len(second))


def _terms(memory: Memory) -> tuple[str, ...]:
    return _read(memory.text[:_READ_CHARACTERS])[0]


def _words(memory: Memory) -> frozenset[str]:
    return _read(memory.text[:_READ_CHARACTERS])[1]


@lru_cache(maxsize=64)
def _read(text: str) -> tuple[tuple[str, ...], frozenset[str]]:
    found = tuple(terms(text))
    return found, frozenset(term for term in found if not _NUMBER.match(term))
