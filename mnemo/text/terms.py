"""Text as search terms: stemmed words, identifiers whole and in parts, and character pairs for CJK."""

import re
import threading
import unicodedata
from functools import lru_cache
from itertools import chain

import Stemmer

from mnemo.text.english import FILLERS, INTERJECTIONS, IRREGULAR, STOP_WORDS

MAX_TERM = 80

# Scripts that put no spaces between words, or glue particles to them: Thai, kana, Han and Hangul.
_UNSPACED = (
    "\u0e01-\u0e5b\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002ffff"
)
_HAS_UNSPACED = re.compile(f"[{_UNSPACED}]")
# `\w` leaves out the vowel signs of Indic scripts, which would cut their words apart.
_WORD = rf"(?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+"
_TOKEN = re.compile(rf"[{_UNSPACED}]+|{_WORD}(?:(?:[-./']|::){_WORD})*(?:\+\+|#(?!\w))?")
_ASCII_TOKEN = re.compile(r"\w+(?:(?:[-./']|::)\w+)*(?:\+\+|#(?!\w))?", re.ASCII)
_SEPARATOR = re.compile(r"[-./]|::")
_HUMP = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CLITIC = re.compile(r"'(?:s|re|ve|ll|d|m)$", re.IGNORECASE)
_ACCENT = re.compile("[\u0300-\u036f]")

_english, _russian = Stemmer.Stemmer("english", 0), Stemmer.Stemmer("russian", 0)
_stemming = threading.Lock()


def terms(text: str) -> list[str]:
    """The terms of a text, in order and with repeats. None holds white space; stop words are left out.

    `load_user_cfg` gives itself and `load`, `user`, `cfg`, so it is found either way, and best exactly.
    """
    written = tokens(text)
    analyse = _analyse if max(map(len, written), default=0) <= MAX_TERM else token_terms
    return list(chain.from_iterable(map(analyse, written)))


@lru_cache(maxsize=4096)
def term_set(passage: str) -> frozenset[str]:
    """For a short stored text, which one search may compare several times."""
    return frozenset(terms(passage))


def tokens(text: str) -> list[str]:
    """Words, whole identifiers and runs of CJK, as they were written."""
    if text.isascii():
        return _ASCII_TOKEN.findall(text)
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).replace("\u2019", "'"))


def token_terms(token: str) -> tuple[str, ...]:
    """The terms of one token. For an identifier the whole comes first, then its parts."""
    return _analyse(token) if len(token) <= MAX_TERM else _analyse.__wrapped__(token)


def is_unspaced(token: str) -> bool:
    """Whether a token is a run of CJK, whose terms are its pairs of characters and then its characters."""
    return not token.isascii() and bool(_HAS_UNSPACED.match(token))


@lru_cache(maxsize=1 << 16)
def _analyse(token: str) -> tuple[str, ...]:
    if is_unspaced(token):
        return (*(token[i : i + 2] for i in range(len(token) - 1)), *token)
    token = _CLITIC.sub("", token)
    pieces = _SEPARATOR.split(token)
    if len(pieces) == 1:
        return _identifier(token)
    whole = _fold(token)
    # The parts of `3.12.1` mean nothing alone.
    if re.fullmatch(r"v?\d+(?:\.\d+)+", whole):
        return (whole.removeprefix("v")[:MAX_TERM],)
    return (whole[-MAX_TERM:], *chain.from_iterable(map(_identifier, pieces)))


def _identifier(name: str) -> tuple[str, ...]:
    parts = [part for part in _HUMP.split(name) if part]
    words = chain.from_iterable(map(_word, parts))
    if len(parts) < 2:
        return tuple(words)
    # Stemmed like a word, so that `PostgreSQL` meets `postgresql` and `load_user` meets `loadUser`.
    return (_stem(_fold("".join(parts))), *words)


def _word(word: str) -> tuple[str, ...]:
    folded = _fold(word)
    is_acronym = len(word) > 1 and word.isupper()
    if not folded or (folded in STOP_WORDS and not is_acronym):
        return ()
    if "\u0400" <= folded[0] <= "\u04ff":
        # The word stays beside its stem: it matches best, and other languages in this script have other stems.
        return tuple(dict.fromkeys((folded[:MAX_TERM], _fold(_stem(word.lower(), _russian)))))
    return (_stem(IRREGULAR.get(folded, folded)),)


def _fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    return "".join(_ACCENT.sub("", unicodedata.normalize("NFKD", word.casefold())).split())


def _stem(word: str, stemmer: Stemmer.Stemmer = _english) -> str:
    with _stemming:
        return str(stemmer.stemWord(word[:MAX_TERM]))


FILLER_TERMS = frozenset(terms(" ".join(FILLERS)))
SMALL_TALK_TERMS = FILLER_TERMS.union(terms(" ".join(INTERJECTIONS)))


def names_no_subject(text: str) -> bool:
    """As "ok, thanks" and "yes, go on" do not."""
    return SMALL_TALK_TERMS.issuperset(terms(text))
