"""How likely a memory is to make an earlier one false: a logistic model over named features.

A text is compared with the earlier ones around it, since a correction is closer to what it corrects than either
is to the rest of their subject. `benches/recall_corrections.py` fits the weights.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import Literal

import numpy as np

from mnemo import formulas
from mnemo.embedding.protocol import Vectors
from mnemo.formulas import Features
from mnemo.recall.calibration import directions
from mnemo.records import Memory
from mnemo.text.passages import FRAMES, sentences
from mnemo.text.terms import terms, token_terms, tokens

Model = Literal["by meaning", "by words"]

COMPARED = 4
"""A text is judged against this many of the earlier ones around it."""

_LEAD = 8
"""A text names its subject first, so the term at this place counts half as much as the first."""
_WORDS = 1.5
_USUAL_CLOSENESS = 0.35
"""Stands in for the neighbours that a small store lacks."""
_IMAGINED_TEXTS = 30
_BRIEF, _LONG = 5, 14
"""Up to so many differing words a pair is two plain statements, and from so many it is two accounts."""
_SENTENCES = 6
_SUBJECT_WORDS = 8


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split()).replace('_', ' ')})\b", re.IGNORECASE)


_NEGATION = _any_of(r"no not never without cannot stop avoid \w+n['’]t nothing none nobody")
_CHANGE = _any_of(
    "no_longer no_more any_?more now instead rather_than switched moved migrated changed upgraded renamed "
    "replac(?:ed|es|ing) deprecated retired dropped removed gone"
)
_PASSING = _any_of(
    r"todo yet for_now currently plan(?:ned)? temporar\w+ deferred workaround by_hand manual\w*"
)
_CONDITION = re.compile("(?:if|when|before|after|to|for) ", re.IGNORECASE)
_VERB = _any_of(
    "is are was were has have must should can may will do(?:es)? go(?:es)? "
    "(?:run|use|live|get|need|listen|return|expire|own|hold|last|take|start|come|happen|work)s?"
)
_AMOUNT = re.compile(
    r"\d|^(?:one|two|three|four|five|six|seven|eight|nine|ten|twelve|\w+day|daili|week|month|year|hour|minut"
    r"|second|januari|februari|march|april|june|juli|august|septemb|octob|novemb|decemb)$"
)
_BEFORE_A_VALUE = _any_of("use with in on at to by as is are from via through call name prefer")
_BEFORE_A_VERB = _any_of("always never must should don't not please we i")
_RULED_OUT = re.compile(
    rf"(?:{_NEGATION.pattern}|instead of|rather than)((?:(?![,.;:] ).){{0,50}})", re.IGNORECASE
)
_SETTING = re.compile(r"\b(?:in|on|for|under|during) ((?:the )?[\w']+(?: \w+)?)\W*$", re.IGNORECASE)
_NO_CONTENT = frozenset(terms("no not never don't now longer stop instead always"))


@dataclass(frozen=True, slots=True)
class _Wording:
    words: tuple[str, ...]
    """In order, with the stop words."""
    content: tuple[str, ...]
    """In order. An identifier is one."""
    subject: frozenset[str]
    """What stands before the first verb. An order has none."""
    verb: str
    """Of an order."""
    ruled_out: frozenset[str]
    """What follows "not" or "instead of"."""
    setting: frozenset[str]
    """Where or when it holds, if it closes with that: "on staging"."""


def weights() -> dict[str, Features]:
    """By model and kind of pair."""
    return formulas.weights_beside(__file__)


def relation(model: Model, features: Features) -> float:
    """The likelihood that the later of a pair makes the earlier false.

    Plain statements differ in a word, and accounts in most. Each kind has its weights, and the rest a blend.
    """
    parts = (
        share * formulas.logit(weights()[f"{model}, {kind}"], features)
        for kind, share in shares(features).items()
    )
    return formulas.chance(sum(parts))


def shares(features: Features) -> dict[str, float]:
    long = min(1.0, math.log(max(features["differing words"], _BRIEF) / _BRIEF) / math.log(_LONG / _BRIEF))
    return {"brief": 1 - long, "long": long}


def closest(texts: Sequence[str], vectors: "Vectors | None") -> Iterator[tuple[int, Features]]:
    """The places of the texts that are closest to the last one, with how each stands out from the others.

    The vectors are those of `centred`.
    """
    words = _word_cosines(texts)
    kinds = {"words": (1 + _WORDS) * words}
    if vectors is not None:
        own = directions(vectors - vectors.sum(axis=0) / (len(texts) + _IMAGINED_TEXTS / 3))
        kinds["closeness"] = own @ own.T + _WORDS * words
    order = np.argsort(-[*kinds.values()][-1][-1, :-1], kind="stable")[:COMPARED].tolist()
    for rank, place in enumerate(order):
        features = {"rank": math.log1p(rank)}
        for name, closeness in kinds.items():
            others = np.delete(closeness[[place, -1], :-1], place, axis=1)
            earlier, later = (
                sum(sorted([*row, *[_USUAL_CLOSENESS] * 3])[-3:]) / 3 for row in others.tolist()
            )
            features[name] = float(closeness[-1, place])
            features |= {f"{name} around the earlier": earlier, f"{name} around the later": later}
        yield place, features


def of_records(earlier: Memory, later: Memory) -> Features:
    old, new = ({ref.target for ref in it.refs if ref.kind == "code"} for it in (earlier, later))
    return {
        "same type": earlier.type == later.type,
        # The model reads the same words before both.
        "same frame": earlier.type == later.type and earlier.type in FRAMES,
        "same file": bool(old and new) * (1 if old & new else -1),
    }


def of_wording(earlier: str, later: str) -> Features:
    """A changed value leaves the subject and the rest of the sentence alone. A sibling changes both."""
    old, new = _wording(earlier), _wording(later)
    said, says = set(old.content) - _NO_CONTENT, set(new.content) - _NO_CONTENT
    lost, gained = said - says, says - said
    amounts = [set(filter(_AMOUNT.search, own)) for own in (lost, gained)]
    subjects = [old.subject - says, new.subject - said]
    overlap = len(said & says) / (len(said | says) or 1)
    is_scattered = min(_places(old, lost), _places(new, gained)) > 1
    is_sibling = is_scattered and bool(lost - amounts[0] and gained - amounts[1])
    alike = list(map(str.__eq__, old.words, new.words))
    return {
        "bias": 1,
        "differing words": max(len(lost), len(gained)),
        "overlap": overlap,
        "lost words": len(lost) / (len(said) or 1),
        "same opening": len([*takewhile(bool, alike)]) / (len(alike) or 1),
        "other opening": not {*old.content[:1]} & says and not {*new.content[:1]} & said,
        "other subject": all(subjects),
        "numbered subject": all(map(frozenset.intersection, subjects, amounts)),
        "other verb": (old.verb in lost) + (new.verb in gained),
        "one value differs": len(lost) == len(gained) == 1 and not all(subjects),
        "same slot": bool(_slots(old, lost) & _slots(new, gained)),
        "one name extends another": any(
            min(len(a), len(b)) > 2 and (a.startswith(b) or b.startswith(a)) for a in lost for b in gained
        ),
        "several places differ": is_scattered * overlap,
        "one pattern": is_sibling
        and SequenceMatcher(None, old.words, new.words, autojunk=False).ratio() ** 2,
        "other setting": all(
            own & it.setting and own - it.setting for it, own in ((old, lost), (new, gained))
        ),
        "one has an amount": any(amounts) and not all(amounts),
        "only adds": not lost and bool(_NEGATION.search(earlier)) == bool(_NEGATION.search(later)),
        "announces a change": bool(_CHANGE.search(later)) and not all(subjects),
        "rules it out": bool((new.ruled_out - old.ruled_out) & said),
        "earlier is passing": bool(_PASSING.search(earlier)),
        "later is a special case": bool(_CONDITION.match(later)),
    }


def of_sentences(earlier: Vectors, later: Vectors) -> Features:
    """How well each sentence of the earlier text is answered by one of the later."""
    best = (earlier @ later.T).max(axis=1)
    return {"first sentence": float(best[0]), "all sentences": float(best.mean())}


def statements(text: str) -> list[str]:
    """Its first sentences, where a semicolon ends one too."""
    parts = (it.strip() for sentence in sentences(text) for it in re.split(r"(?<=;)\s", sentence))
    return [it for it in parts if len(it) > 8][:_SENTENCES] or [text]


def _word_cosines(texts: Sequence[str]) -> Vectors:
    """A term counts by its rarity among these texts, which are all on much the same subject."""
    stresses = list(map(_stresses, texts))
    columns: dict[str, int] = {}
    at = [columns.setdefault(term, len(columns)) for own in stresses for term in own]
    table = np.zeros((len(texts), len(columns)), np.float32)
    table[np.repeat(range(len(texts)), list(map(len, stresses))), at] = [
        stress for own in stresses for stress in own.values()
    ]
    table = directions(
        table * np.log1p((len(texts) + _IMAGINED_TEXTS) / (np.count_nonzero(table, axis=0) + 0.5))
    )
    return table @ table.T


@lru_cache(maxsize=1 << 14)
def _stresses(text: str) -> dict[str, float]:
    """By term. One counts for more the sooner and the oftener it comes."""
    weight: dict[str, float] = {}
    for place, term in enumerate(terms(text)):
        weight[term] = weight.get(term, 0) + _LEAD / (_LEAD + place)
    return {term: math.sqrt(own) for term, own in weight.items()}


def _slots(wording: _Wording, own: set[str]) -> set[str]:
    """The words after which these stand, where that is a place for a value."""
    return {it for it, word in pairwise(wording.words) if word in own and _BEFORE_A_VALUE.fullmatch(it)}


def _places(wording: _Wording, own: set[str]) -> int:
    """In how many separate places these words stand."""
    return sum(word in own and before not in own for before, word in pairwise(("", *wording.content)))


@lru_cache(maxsize=4096)
def _wording(text: str) -> _Wording:
    """Each text is compared with many others."""
    written = tokens(text)
    stems = [next(iter(token_terms(token)), "") for token in written]
    end = next((at for at, word in enumerate(written[:_SUBJECT_WORDS]) if _VERB.fullmatch(word)), 0)
    subject = frozenset(filter(None, stems[:end])) - _NO_CONTENT
    both = list(zip(stems, written, strict=True))
    return _Wording(
        words=tuple(stem or word.lower() for stem, word in both),
        content=tuple(filter(None, stems)),
        subject=subject,
        verb="" if subject else next((stem for stem, word in both if not _BEFORE_A_VERB.fullmatch(word)), ""),
        ruled_out=frozenset(term for clause in _RULED_OUT.findall(text) for term in terms(clause)[:4]),
        setting=frozenset(terms(" ".join(_SETTING.findall(text[-60:])))),
    )
