"""Secrets beside a telling name: tied to it, under it in a table, or loose in the text around it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from mnemo.redact.clues import ODD, Span, Text, line_before, pattern, vocabulary
from mnemo.redact.names import Name, Tells, name_at, names_something_else
from mnemo.redact.ties import tied_value
from mnemo.redact.values import (
    LONGEST_JUDGED,
    Look,
    is_clearly_chosen,
    is_code,
    is_phrase,
    is_public,
    is_variable,
    look_of,
    words_of,
)

_NEAR = 160
_BEHIND, _AHEAD = 150, 200
_PARTS = "".join(it for it in map(chr, range(33, 127)) if it not in "\"'(),:;<=>[\\]`{|}")
_PART = r"[!#-&*+\--9?-Z^_a-z~]"
_CANDIDATE = rf"(?<!{_PART})(?<!\\)(?<!```)(?![A-Za-z][a-z]{{5,}}+(?:[ ,:]|\. )){_PART}{{7,}}+={{0,2}}"
_RUN = rf"{_PART}++"
_MAY_HEAD_A_COLUMN = r"""[\w-]{1,40}+(?:[ *`]{0,40}+[|\t]|"?[,;]"?\w|\r?\n[^\s,;]{0,100}+[,;\t])"""
_WORTH_A_LOOK = vocabulary("key keys secrets cookie auth login license licence log logon unlock pass")
_LOGINS = vocabulary("login logon log sign logged creds cred credentials credential auth pass account wifi")
# What follows a word such as "login" when the text goes on to give one.
_GIVES_A_LOGIN = (
    r"""[*`"']{0,2}(?: ?[:=/(]| (?:is|are|as|with|using|for|to|details|info|[-–—→])\b| \S+ ?[/:]"""
    r"|(?: \w+){1,3} (?:with|as) | $)"
)
# The words that lead up to a value, and those that say afterwards what it was.
_GIVES = r"""(?:\b(?:is|was|be|it's|use|using|try|with|and|now|one)|[:=/,(?—–→-]| -\S+| \d) ?[`"'*]*$"""
_CALLS_IT = r"""(?ix) [`"'*;,)]*\s+ (?: (?:(?:that|this)[ ])?(?:is|as|was|for)[ ] | that's[ ] | \(
    | (?:<-|\#|//|\^|\|)[ ]? ) (?:[\w'-]+[ ]){0,3}$"""
_ENTERS_IT = r"(?i)\b(?:put|paste|enter|type|copy) \S+ (?:in|into|as) (?:[\w'\"*-]+ ){0,3}\W{0,2}$"
# Where these are spoken of, long hexadecimal is a commit, a checksum or an id.
_OF_HASHES = r"""(?ix)\b(?:commit|sha\d*|md5|hash|checksum|digest|fingerprint|fix|merge|revert|bump|cherry|rebase|git\b
    |see\b|introduc|regress|u?u?id\b|request|trace|session|job\b|build|version|tag\b|branch|cache)"""
_A_PLACE = r"\b(?:in|on|at|to|from|of|by|under|for|behind|via|since|than) \W?$"


class _Loose(NamedTuple):
    """A value near a name, with what stands before and after it on its own line."""

    name: Name
    is_login: bool
    value: str
    look: Look
    before: str
    after: str


class _OddValues:
    """The runs of characters that are more than a word or a name. Most mentions of a key have none near."""

    def __init__(self, text: str) -> None:
        self._text, self._read, self._start, self._end = text, 0, -1, -1

    def any_in(self, first: int, last: int) -> bool:
        """Stretches are asked for in order, so that nothing is read twice."""
        text = self._text
        while self._end < max(0, first):
            found = pattern(ODD).search(text, max(first, self._read), last + 50)
            if not found:
                self._read = max(self._read, last)
                return False
            behind = text[max(0, found.start() - LONGEST_JUDGED) : found.start()]
            start = found.start() - len(behind) + len(behind.rstrip(_PARTS))
            run = pattern(_RUN).match(text, found.start())
            self._read = run.end() if run else found.end()
            if look_of(text[start : self._read].strip("*.?")) >= Look.WORD:
                self._start, self._end = start, self._read
        return self._start < last


def beside_names(text: Text, telling: list[tuple[int, str]]) -> Iterator[Span]:
    raw, taken, done, misses, searches = text.raw, range(0), 0, 0, 0
    odd = _OddValues(raw)
    for (at, literal), (following, _) in pairwise([*telling, (len(raw) + _NEAR, "")]):
        # Where names that give nothing crowd together, a few and the last are enough to cover the text between them.
        is_crowded = misses > 2000 + at // 60 and following - at - raw.count("…", at, following) < 14
        if at < done or is_crowded:
            continue
        is_by_odd = odd.any_in(at - _BEHIND, at + _AHEAD)
        if not (
            is_by_odd
            or text.is_strong(at, literal)
            or (pattern(_MAY_HEAD_A_COLUMN).match(raw, at) and odd.any_in(at, at + 1000))
        ):
            continue
        name = name_at(raw, at, literal)
        done = name.end
        if not name.tells or name.start in taken:
            continue
        tied = tied_value(raw, name)
        spans = [tied] if tied else list(_column(raw, name))
        misses += not tied
        has_turn = searches < 500 + at // 300 or following - at >= _NEAR
        if not tied and has_turn and (is_by_odd or _is_login(raw, name)):
            spans += _near(raw, name)
            searches += 1
        for start, end in spans:
            if is_variable(raw, start, end):
                continue
            taken = range(start, end)
            yield start, end, "password" if name.tells is Tells.PASSWORD else "secret"


def _column(text: str, name: Name) -> Iterator[tuple[int, int]]:
    """The cells under a heading, in a Markdown table, a query's output or comma-separated values."""
    tells = Tells.PASSWORD if name.text in ("Pass", "pass") else name.tells
    heading = tells > Tells.LITTLE and pattern(
        r"""[ *"`]{0,40}+(?:([|,\t;])[\w |,\t;*"`/()-]{0,200}+)?\r?\n([-+=|: ]{3,600}\r?\n)?"""
    ).match(text, name.end)
    if not heading:
        return
    before = line_before(text, name.start, 200)
    divider = heading[1] or before.rstrip(' *"`')[-1:]
    if divider not in ("|", ",", "\t", ";") or (divider == "|") != bool(heading[2]):
        return
    width = (before + heading[0].partition("\n")[0]).count(divider)
    if line_before(text, max(0, name.start - len(before) - 1), 600).count(divider) == width or (
        divider != "|" and not pattern(r"""(?:"?\w[\w ]*"?[,\t;])*[\w" ]*$""").match(before)
    ):
        return  # A row, not the heading.
    at, place = heading.end(), before.count(divider)
    least = {Tells.PASSWORD: Look.WORD, Tells.SECRET: Look.CHOSEN}.get(tells, Look.HASH)
    while (row := pattern(r"[^\n]{1,600}+(?:\n|\Z)").match(text, at)) and row[0].count(divider) == width:
        cells, at = row[0].split(divider), row.end()
        value = cells[place].strip(' "`\r\n').removeprefix("**").removesuffix("**")
        if look_of(value) >= least and not is_code(value):
            start = row.start() + sum(len(it) + 1 for it in cells[:place]) + cells[place].find(value)
            yield start, start + len(value)


def _is_login(text: str, name: Name) -> bool:
    if name.tells is Tells.PASSWORD:
        return True
    words = words_of(name.text)
    if _LOGINS.isdisjoint(words[:1] + words[-1:]) or name.text == "PASS":
        return False
    return bool(pattern(r"\W{0,3}[:=]| is " if words == ("pass",) else _GIVES_A_LOGIN).match(text, name.end))


def _near(text: str, name: Name) -> Iterator[tuple[int, int]]:
    """Random strings, and for a login also chosen ones, on the same line or just below it."""
    following = pattern(r" ?(\w{0,20})").match(text, name.end)
    before = line_before(text, name.start, 120)
    if following and names_something_else(following[1].lower()) and not pattern(_ENTERS_IT).search(before):
        return
    is_login = _is_login(text, name)
    if name.tells is Tells.LITTLE and not is_login and _WORTH_A_LOOK.isdisjoint(words_of(name.text)):
        return
    first, last = name.start - len(before), name.end + _NEAR
    if name.tells >= Tells.KEY and pattern(r"(?i)that|this|above|\^").match(text, first):
        first = max(0, first - 1 - len(line_before(text, max(0, first - 1), 120)))
    for found in pattern(_CANDIDATE).finditer(text, first, last + LONGEST_JUDGED):
        if found.start() > last:
            return
        if not is_login and not pattern(ODD).search(found[0]):
            continue
        value = found[0].removeprefix("**").rstrip(".?").removesuffix("**")
        start = text.find(value, found.start())
        end, look = start + len(value), look_of(value)
        if (
            look < Look.WORD
            or is_public(value)
            or text.startswith(("(", "["), end)
            or start < name.end <= end
        ):
            continue
        loose = _Loose(
            name,
            is_login,
            value,
            look,
            line_before(text, start, 100),
            text[end : end + 40].partition("\n")[0],
        )
        if start < name.end:
            is_secret = _is_secret_before(loose, text[end : name.start])
        else:
            said, newline, below = text[name.end : start].partition("\n")
            is_secret = _is_secret_below(loose, said, below) if newline else _is_secret_after(loose, said)
        if is_secret and not _is_labelled(loose):
            whole = pattern(_CANDIDATE).match(text, found.start())
            yield start, whole.end() if whole and whole.end() > found.end() else end


def _is_secret_before(it: _Loose, between: str) -> bool:
    if not pattern(_CALLS_IT).match(between) and not pattern(_ENTERS_IT).search(
        it.before + it.value + between
    ):
        return it.look is Look.RANDOM and it.name.tells >= Tells.KEY and len(it.value) >= 20
    return _is_secret_in_line(it, is_given=True)


def _is_secret_after(it: _Loose, said: str) -> bool:
    if it.name.tells is Tells.LITTLE:
        if it.look is Look.HASH and (len(said) > 12 or "account" in it.name.text.lower()):
            return False
        is_user = pattern(r"\W*(?:(?:is|as)\W+)?$").match(said) and it.name.text.lower() not in (
            "pass",
            "auth",
        )
        if is_user and it.look is Look.CHOSEN and not is_clearly_chosen(it.value):
            return False
    return _is_secret_in_line(it, is_given=bool(pattern(_GIVES).search(said.lower())))


def _is_secret_in_line(it: _Loose, *, is_given: bool) -> bool:
    name, is_quoted = it.name, it.before.endswith(("'", '"')) and it.after.startswith(("'", '"', "\\"))
    if it.look is Look.HASH:
        is_bare_key = name.tells is Tells.LITTLE and it.before.strip(" \"'").rstrip(":= \"'") == name.text
        is_introduced = is_given or is_quoted or not it.after or len(it.value) not in (36, 40)
        return (
            len(it.value) >= 32
            and is_introduced
            and not is_bare_key
            and not pattern(_OF_HASHES).search(it.before)
        )
    if it.look is Look.RANDOM and len(it.value) >= (16 if name.tells >= Tells.KEY else 20):
        return True
    if it.look is Look.WORD:
        is_said = name.tells is Tells.PASSWORD and is_given and is_quoted and it.before[-3:-1] != ", "
        return is_said or (it.is_login and is_phrase(it.value) and not pattern(_A_PLACE).search(it.before))
    is_clear = is_clearly_chosen(it.value)
    if not it.is_login:
        is_mixed = (it.look is Look.RANDOM or is_clear) and not pattern(r"[\w-]*[-_]|[^A-Z]*$|[^\d]*$").match(
            it.value
        )
        ends = not it.after.strip(" '\");") or it.after.startswith("</")
        return is_mixed and name.text != "PASS" and (ends or (is_given and name.tells is Tells.SECRET))
    if is_clear:
        return True
    is_last = (
        name.tells is Tells.PASSWORD
        and not it.after.strip(" `\"'*)]}>|│;")
        and not pattern(_A_PLACE).search(it.before)
    )
    is_a_name = pattern(r"[a-f\d]+$|[A-Za-z]+[a-z]{4}$|.*[a-z]{3}[A-Z][a-z]{3}").match(it.value)
    return (is_given or is_quoted or is_last) and not is_a_name


def _is_secret_below(it: _Loose, said: str, below: str) -> bool:
    """What stands alone on a line below is what was announced. Anything else down there must be unmistakable."""
    name = it.name
    is_announced = said.rstrip("* \r").endswith(":") and name.text.isalpha()
    is_key = name.tells >= Tells.KEY or (is_announced and name.text.lower() in ("key", "keys", "secrets"))
    if pattern(r"""(?:\s|(?:```|~~~)\w*\n|[`"'>*-])*$""").match(below) and not it.after.strip("`\"'*. \r"):
        if it.look < Look.HASH:
            return it.is_login and it.look >= (Look.WORD if "`" in below or is_announced else Look.CHOSEN)
        return it.is_login or (len(it.value) >= 16 and (is_key or it.look is Look.RANDOM))
    if not is_key or below.count("\n") > 3:
        return False
    if it.look is Look.HASH:
        return (
            is_announced
            and len(it.value) >= 32
            and not pattern(_OF_HASHES).search(below)
            and not it.after.startswith(" ")
        )
    return it.look is Look.RANDOM and len(it.value) >= 20


def _is_labelled(it: _Loose) -> bool:
    """Whether a value has a name of its own, or is part of an address."""
    if pattern(r"(?://|@|\$\w+)[^\s\"'`]*:$|://[^\s\"'`]*$|\w/$|\bh1:$|(?:get\(|\w\[)[\"']$").search(
        it.before
    ):
        return True
    label = pattern(r"""\b([A-Za-z][\w-]*+)[\\"'`*\]]*(?: ?[:=] ?| is | )[\\"'`*(]*$""").search(
        it.before[-50:]
    )
    return bool(
        label and not it.name.text.endswith(label[1]) and names_something_else(words_of(label[1])[-1])
    )
