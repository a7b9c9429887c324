"""What a memory rests on in its code, and how likely a change is to have made the memory false.

A ref keeps its evidence as hashes and counts, so the earlier code need not be at hand. `benches/stale.py` fits the
weights, and `spec/refs.md` gives the format.
"""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from mnemo.code.files import Files, SourceFile
from mnemo.code.names import MAX_TEXT
from mnemo.code.refs.statements import Constant, constants, statements
from mnemo.formulas import Features, chance, logit
from mnemo.text.terms import terms

WEIGHTS: Features = {
    "bias": -2.33,
    "word gone": 2.52,
    "word came": 0.56,
    "support lost": 1.49,
    "support added": 0.97,
    "limit touched": 1.39,
    "size of the file": -0.27,
    "length of the memory": -0.93,
}
DOUBTFUL = 0.28
"""The chance from which a memory is stale."""
PLAIN_CHANGE = 0.4
"""The least chance of a change that counts whatever the model says."""
GONE = 0.9
SHORT = 7
"""A definition of this many statements has no other part than the one that a memory speaks of."""

_BRIEF = 10
"""Terms. What a memory has beyond these is mostly reasons and history, which no edit makes false."""
MAX_TERMS = 64
MAX_SUPPORTS = 12

_FORMAT = re.compile(
    r"(X{4})-(X{4})-(X{8})-(\d{1,9})-(\d*)-(X{1,16})-((?:X|\.)*)-(X*)-([01])".replace("X", "[0-9a-f]")
)
_WORD = re.compile(r"[^\W\d_]\w*(?:-\w+)*|\d+(?:\.\d+)*")
_STRING_MARK = re.compile(r'^\w*\d"')
_LIMITING = re.compile(
    r"\b(?:no|not|never|only|always|without|cannot|nothing|neither|exactly|rather|silently|ignored)\b|n['’]t",
    re.IGNORECASE,
)
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMERALS = {terms(word)[0]: str(value) for value, word in enumerate(_NUMBERS.split())}
_TYPING = frozenset({"Optional", "Union", "None", "typing"})
_TRUTHS = frozenset({"true", "false", "not", "and", "or"})


@dataclass(frozen=True, slots=True)
class Claim:
    """What a memory says, as far as code can be compared with it."""

    terms: tuple[str, ...]
    words: tuple[str, ...]
    """As they are spelled."""
    limits: bool
    """It says what does not happen, or all that does, so that new code can make it false."""

    @property
    def mark(self) -> int:
        return _hash([*self.terms, *self.words], 16)


@dataclass(frozen=True, slots=True)
class Support:
    """One statement."""

    names: int
    values: int
    """Two hashes: of its identifiers, and of its literals and operators."""
    terms: int
    """A bit for each of the claim's terms that it holds."""


@dataclass(frozen=True, slots=True)
class Evidence:
    claim: int
    """Tells whether it was gathered for this text."""
    name: int
    behaviour: int
    """A hash of all statements, without types, comments and docstrings."""
    size: int
    counts: tuple[int, ...]
    """For each of the claim's terms, the statements that hold it, up to 9."""
    words: int
    """A bit for each of the claim's words that is a name or a value in the code."""
    supports: tuple[Support, ...]
    constants: tuple[tuple[int, int], ...]
    """Hashes of the name and of the value."""
    reads_elsewhere: bool

    @classmethod
    def parse(cls, written: str, claim: Claim) -> "Evidence | None":
        match = _FORMAT.fullmatch(written)
        if not match:
            return None
        mark, name, behaviour, size, counts, words, supports, values, elsewhere = match.groups()
        if (int(mark, 16), len(counts)) != (claim.mark, len(claim.terms)):
            return None
        return cls(
            claim.mark,
            int(name, 16),
            int(behaviour, 16),
            int(size),
            tuple(map(int, counts)),
            int(words, 16),
            tuple(
                Support(*(int(part, 16) for part in it))
                for it in re.findall(r"(\w{3})(\w{3})(\w+)", supports)
            ),
            tuple((int(key, 16), int(value, 16)) for key, value in re.findall("(....)(....)", values)),
            elsewhere == "1",
        )

    def __str__(self) -> str:
        """With only its heaviest supports."""
        return "-".join(
            [
                f"{self.claim:04x}-{self.name:04x}-{self.behaviour:08x}-{self.size}",
                "".join(map(str, self.counts)),
                f"{self.words:x}",
                ".".join(f"{it.names:03x}{it.values:03x}{it.terms:x}" for it in self.supports[:MAX_SUPPORTS]),
                "".join(f"{name:04x}{value:04x}" for name, value in self.constants),
                f"{self.reads_elsewhere:d}",
            ]
        )

    def heaviest(self, supports: Iterable[Support]) -> float:
        return max((_weight(it.terms, self.counts) for it in supports), default=0)


@lru_cache(maxsize=256)
def claim_of(text: str) -> Claim:
    text = text[:MAX_TEXT]
    said = dict.fromkeys(_NUMERALS.get(term, term) for term in terms(text))
    words = dict.fromkeys(word for word in _WORD.findall(text) if terms(word))
    # Of a long text, the long terms are kept: those are the names.
    return Claim(
        tuple(sorted(said, key=len, reverse=True)[:MAX_TERMS]),
        tuple(sorted(words, key=len, reverse=True)[:MAX_TERMS]),
        bool(_LIMITING.search(text)),
    )


def gather(
    claim: Claim, files: Files, source: SourceFile, start: int | None, end: int | None, name: str
) -> Evidence:
    """From these lines, or the whole file. `name` is theirs: a memory says it only to tell where it looks."""
    found = statements(source, start, end)
    own_terms = terms(name)
    read = constants(files, source, start, end) if start and end else []
    said = [[*it.tokens, *(word for word in it.types if word not in _TYPING)] for it in found]
    said += [it.tokens for it in read]
    bits = {term: 1 << place for place, term in enumerate(claim.terms) if term not in own_terms}
    held = [{bits[term] for token in tokens for term in _terms(token) if term in bits} for tokens in said]
    tally = Counter(bit for own in held for bit in own)
    counts = tuple(min(tally[1 << place], 9) for place in range(len(claim.terms)))
    plain = {word for tokens in said for token in tokens if not _is_message(token) for word in _words(token)}
    supports = {
        Support(
            _hash((token.lstrip("_") for token in it.tokens if _is_name(token)), 12),
            _hash((token for token in it.tokens if not (_is_name(token) or _is_message(token))), 12),
            sum(own),
        )
        for it, own in zip(found, held, strict=False)
    }
    return Evidence(
        claim.mark,
        _hash([name], 16),
        _hash((f"{it.depth}{token.lstrip('_')}" for it in found for token in it.tokens), 32),
        len(found),
        counts,
        sum(1 << place for place, word in enumerate(claim.words) if word in plain),
        tuple(sorted(supports, key=lambda it: (-_weight(it.terms, counts), it.names, it.values, it.terms))),
        tuple(map(hashed, read)),
        any(it.source.path != source.path for it in read),
    )


def hashed(constant: Constant) -> tuple[int, int]:
    name, said = constant.definition.name, constant.tokens
    return _hash([name], 16), _hash(said[said.index(name) :] if name in said else said, 16)


def _weight(held: int, counts: Sequence[int]) -> float:
    """A term counts for less the more statements hold it."""
    return sum(count**-0.5 for place, count in enumerate(counts) if count and held >> place & 1)


@lru_cache(maxsize=1 << 14)
def _terms(token: str) -> list[str]:
    return [_NUMERALS.get(term, term) for term in terms(_STRING_MARK.sub("", token[:500]))]


def _words(token: str) -> list[str]:
    return _WORD.findall(_STRING_MARK.sub("", token[:500]))


def _is_name(token: str) -> bool:
    return token.isidentifier() and token.lower() not in _TRUTHS


def _is_message(token: str) -> bool:
    return token.count(" ") > 1


def _hash(parts: Iterable[str], bits: int) -> int:
    return zlib.crc32("\0".join(parts).encode(errors="replace")) & ((1 << bits) - 1)


@dataclass(frozen=True, slots=True)
class Difference:
    """Between the evidence for one claim at two times."""

    claim: Claim
    then: Evidence
    now: Evidence
    source: SourceFile
    """As it is now."""
    is_whole_file: bool
    is_given: bool
    """The memory's writer chose this code. Otherwise the text only names it."""

    @property
    def constants(self) -> list[int]:
        """The names of those that it reads and that have another value."""
        values = dict(self.now.constants)
        return [name for name, value in self.then.constants if values.get(name, value) != value]

    @property
    def words_gone(self) -> list[str]:
        """The memory's words that were in the code, and are now nowhere in its file."""
        left = self.then.words & ~self.now.words
        words = [word for place, word in enumerate(self.claim.words) if left >> place & 1]
        found = statements(self.source, None, None) if words else []
        held = {word for it in found for token in (*it.tokens, *it.types) for word in _words(token)}
        return [word for word in words if word not in held]

    @property
    def is_real(self) -> bool:
        """False for a change of types, docstrings or leading underscores that the memory does not speak of."""
        then, now = self.then, self.now
        return (then.behaviour, then.counts) != (now.behaviour, now.counts) or bool(self.constants)

    def chance(self) -> float:
        """That the memory has become false."""
        if not self.is_real:
            return 0
        return max(chance(logit(WEIGHTS, self.features())), PLAIN_CHANGE * self.is_plain())

    def features(self) -> Features:
        then, now = self.then, self.now
        before = then.supports[:MAX_SUPPORTS]
        scale = then.heaviest(before) + 0.3
        lost = (it for it in before if not any(it.terms & other.terms == it.terms for other in now.supports))
        # Prose grows all the time, and what is added to it takes nothing back.
        grows = self.is_whole_file and self.source.language in ("markdown", "text") and not self.is_given
        added = 0 if grows else min(now.heaviest(self._added()) / scale, 1)
        return {
            "word gone": bool(self.words_gone),
            "word came": bool(now.words & ~then.words) and not grows,
            "support lost": then.heaviest(lost) / scale,
            "support added": added,
            "limit touched": added * self.claim.limits,
            "size of the file": self.is_whole_file * math.log1p(then.size),
            "length of the memory": math.log(max(len(self.claim.terms), _BRIEF) / _BRIEF),
        }

    def is_plain(self) -> bool:
        """Changes that are too rare in real histories to fit a weight for, and too direct to leave out."""
        then, added = self.then, self._added()
        best = then.heaviest(then.supports)
        revalued = (
            it
            for it in then.supports[:MAX_SUPPORTS]
            if it not in self.now.supports
            and any(it.names == new.names and it.values != new.values for new in added)
        )
        has_no_parts = not best or (then.size <= SHORT and not self.is_whole_file)
        is_renamed = then.name != self.now.name
        is_revalued = bool(self.constants) or then.heaviest(revalued) > best * 0.7
        return is_renamed or is_revalued or (self.is_given and has_no_parts)

    def _added(self) -> list[Support]:
        """Of the statements that would have been among those kept."""
        before = self.then.supports[:MAX_SUPPORTS]
        least = self.then.heaviest(before[-1:]) if len(before) == MAX_SUPPORTS else -1
        heavy = (it for it in self.now.supports[:MAX_SUPPORTS] if self.now.heaviest([it]) > least)
        return [it for it in heavy if it not in before]
