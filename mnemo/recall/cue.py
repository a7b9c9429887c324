"""What a cue asks for, read once for every store."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from mnemo import dates
from mnemo.embedding.protocol import Vectors
from mnemo.recall.calibration import Scale, can_read, scale_for
from mnemo.recall.period import Period, period_of
from mnemo.recall.relevance import function_words
from mnemo.text.english import SHORT_FORMS
from mnemo.text.terms import FILLER_TERMS, SMALL_TALK_TERMS, is_unspaced, terms, token_terms, tokens
from mnemo.workspace import Workspace

READ_CHARACTERS = 4000
GIST_CHARACTERS = 600
"""Of a prompt or an error, the model reads this much. The rest is mostly what was pasted in."""
MAX_TERMS = 64

_QUESTION = re.compile(r"[?？]|^\W*(?:wh[aeioy]|how\b)", re.IGNORECASE)
_WHEN = re.compile(r"\b(?:when|how long|what (?:date|day|month|year)|which (?:month|year))\b", re.IGNORECASE)
_OURS = re.compile(r"\b(?:[Ww]e|[Oo]ur|us)\b")
_ROLES = {
    "assistant": re.compile(r"\b(?:did you|you (?:said|told|gave|wrote|\w+ed))\b", re.IGNORECASE),
    "user": re.compile(r"\b(?:(?:did|have|had|was) i|i (?:said|told|asked|mentioned)|my)\b", re.IGNORECASE),
}
_CODED = re.compile(r"[_./:]|[a-z][A-Z]|[A-Za-z]-?\d")
_TASK_TERMS = 3
_SPELLED_OUT = {terms(short)[0]: terms(long)[0] for short, long in SHORT_FORMS.items()}
_HAPPENINGS = frozenset(
    terms("happen discuss talk decide learn note change save write record conversation new")
)


@dataclass(frozen=True)
class Cue:
    text: str
    terms: tuple[str, ...]
    """Distinct, in order."""
    identifiers: frozenset[str]
    """The terms that are whole identifiers, tickets, versions or paths."""
    optional: frozenset[str]
    """The terms that name the period or spell out an abbreviation: a text may hold them, and need not."""
    period: Period | None
    ws: Workspace
    embedded: str
    """The part that the model reads."""

    @cached_property
    def vector(self) -> "Vectors | None":
        """The model may still be reading, so what needs only words is best done first."""
        return self.ws.embed_cue(self.embedded) if self.embedded else None

    @cached_property
    def scale(self) -> Scale | None:
        """None where the model cannot tell what it means."""
        if self.vector is None or not can_read(self.ws, self.text):
            return None
        return scale_for(self.ws, self.text, self.vector)

    @cached_property
    def is_small_talk(self) -> bool:
        said = set(self.terms)
        return not self.period and said <= SMALL_TALK_TERMS and (not said or not said <= FILLER_TERMS)

    @property
    def is_idle(self) -> bool:
        """Small talk of one word, even "continue", may be a search for that word."""
        return self.is_small_talk and len(self.terms) != 1

    @cached_property
    def is_period_alone(self) -> bool:
        """As in "what did we do yesterday": whatever lies in the period answers it."""
        return bool(self.period) and not set(self.terms) - self.optional - FILLER_TERMS - _HAPPENINGS

    @cached_property
    def is_question(self) -> bool:
        return bool(_QUESTION.search(self.text))

    @cached_property
    def is_task(self) -> bool:
        return len(self.terms) >= _TASK_TERMS and not self.is_question

    @cached_property
    def says_we(self) -> bool:
        return bool(_OURS.search(self.text))

    @cached_property
    def asks_when(self) -> bool:
        return bool(_WHEN.match(self.text.lstrip()) or _WHEN.search(self.text[:16]))

    @cached_property
    def role(self) -> str | None:
        """Whose words it asks for, in a chat between "user" and "assistant"."""
        return next((role for role, pattern in _ROLES.items() if pattern.search(self.text)), None)


def read_cue(ws: Workspace, text: str) -> Cue:
    ws.embed_ahead(text := cleaned(ws, text))
    return analysed(ws, text, period_of(text, dates.now(), ws.env.get("TZ")))


def cleaned(ws: Workspace, text: str) -> str:
    """A remote model is sent the cue, and bytes that were not UTF-8 stop any tokenizer."""
    opening = text.strip()[: 4 * READ_CHARACTERS].encode(errors="replace").decode()
    return ws.once(Workspace.redact, opening)[:READ_CHARACTERS]


def analysed(ws: Workspace, text: str, period: Period | None = None, embedded: int = READ_CHARACTERS) -> Cue:
    """Of a text that is already `cleaned`."""
    ws.embed_ahead(text[:embedded])
    said = search_terms(text)
    spelled = [_SPELLED_OUT[term] for term in said if term in _SPELLED_OUT and _SPELLED_OUT[term] not in said]
    optional = frozenset([*spelled, *terms(period.phrase if period else "")])
    return Cue(text, (*said, *spelled), identifiers(text), optional, period, ws, text[:embedded])


def without_names(ws: Workspace, cue: Cue, names: Collection[str]) -> Cue:
    """People seldom say their own name, so a speaker's name leads only to turns that greet them."""
    text = re.sub(
        r"\w+(?:['’]s)? ?", lambda word: "" if set(terms(word[0])) & set(names) else word[0], cue.text
    )
    return analysed(ws, text, cue.period) if terms(text) else cue


def search_terms(text: str) -> tuple[str, ...]:
    found: list[str] = []
    for token in tokens(text):
        # Single characters are indexed for cues of one character, and are too common to help any other.
        own = token_terms(token)
        found += own[: max(1, len(token) - 1)] if is_unspaced(token) else own
    idle = function_words(text)
    return tuple(term for term in dict.fromkeys(found) if term not in idle)[:MAX_TERMS]


def identifiers(text: str) -> frozenset[str]:
    """Hyphenated words are left out: "end-to-end" names nothing."""
    coded = (token for token in tokens(text) if _CODED.search(token))
    return frozenset(term for token in coded if len(token) > 3 for term in token_terms(token)[:1])
