"""The stretch of time that a cue names: "yesterday", "last week", "in March", "on 7 May 2026"."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache

from mnemo.text.english import STOP_WORDS

EARLIEST = datetime(1900, 1, 1, tzinfo=UTC)
LATEST = datetime(2200, 1, 1, tzinfo=UTC)
Span = tuple[datetime, datetime]

_DAY = timedelta(days=1)
_YEARS_BACK = 12
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_NUMBERS = "one two three four five six seven eight nine ten".split()  # noqa: SIM905
_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DATE = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b(?![-.]\d)"
_COUNT = rf"(?P<count>\d{{1,3}}|an?|(?:a )?few|a couple of|{'|'.join(_NUMBERS)})"
_UNIT = r"(?P<unit>day|week|month|year)s?\b"
_LEADS = "in|of|from|during|before|until|after|since"
_LEADS_A_YEAR = (
    "in|from|during|before|until|after|since|(?:start|beginning|middle|end|half|quarter|rest|as) of"
)
_MEASURES = (
    "m?s|(?:milli)?second|minute|[kmg]i?b|byte|bit|px|pixel|char|character|token|line|row|record|item|file|request"
    "|step|iteration|call|user|time"
)
"""After one of these, a number is no year."""
# "The week before 9 June" is near that day, not all time up to it.
_SIDE = re.compile(r"(?<!day )(?<!week )(?<!end )\b(before|until|after|since) ")
_HINTS = re.compile(rf"\d|day|night|week|month|year|morning|noon|lately|recently|\b(?:{'|'.join(_MONTHS)})")
_MAY = re.compile(r"\bmay(?= +([a-z]+))", re.IGNORECASE)
_AFTER_THE_VERB = frozenset(("be", "have", "do", "not", "also", "just", "very", "or", "as"))
_LATELY_DAYS = 14


@dataclass(frozen=True, slots=True)
class Period:
    spans: tuple[Span, ...]
    """More than one where the cue leaves the year open."""
    phrase: str

    def holds(self, moment: datetime) -> bool:
        return any(start <= moment < end for start, end in self.spans)

    def nearness(self, moment: datetime) -> float:
        """1 inside. It fades slowly afterwards, since things are told of after they happen."""
        return max(_nearness(moment, *span) for span in self.spans)


def period_of(cue: str, now: datetime, zone: str | None = None) -> Period | None:
    """The first period named, with any "before", "after" or "since" in front of it.

    "Yesterday" and the like are counted in `zone`, a value of `TZ`, or else in the machine's. A calendar
    date is UTC's, like the dates that mnemo shows.
    """
    text = _MAY.sub(lambda found: "might" + found[0][3:] if _is_verb(found) else found[0], cue).lower()
    if not _HINTS.search(text):
        return None
    for pattern, read in _readers():
        if (found := pattern.search(text)) and (spans := read(found, _today(now, zone))):
            sides = (side[1] for side in _SIDE.finditer(text) if found.start() in side.span())
            side = next(sides, None)
            return Period((_beside(spans[0], side),) if side else tuple(spans), found[0])
    return None


def _is_verb(may: re.Match[str]) -> bool:
    """The verb is followed by another verb. The month is capitalised, or followed by a word like "and"."""
    following = may[1].lower()
    return following in _AFTER_THE_VERB or (not may[0].startswith("May") and following not in STOP_WORDS)


def _today(now: datetime, zone: str | None) -> datetime:
    from dateutil import tz

    local = None
    with suppress(ValueError, OSError):  # The C library also takes a zone that it cannot read for UTC.
        # Not this process's own zone, which is that of whichever caller started it.
        local = tz.gettz(zone or "/etc/localtime")
    return now.astimezone(local or UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def _beside(span: Span, side: str) -> Span:
    start, end = span
    return {"before": (EARLIEST, start), "until": (EARLIEST, end), "after": (end, LATEST)}.get(
        side, (start, LATEST)
    )


def _nearness(moment: datetime, start: datetime, end: datetime) -> float:
    if start <= moment < end:
        return 1.0
    if start == EARLIEST or end == LATEST:
        return 0.0
    days = (start - moment) / _DAY / 2 if moment < start else (moment - end) / _DAY / 7
    return float(0.75 * 0.5**days)


@cache
def _readers() -> list[tuple[re.Pattern[str], Callable[[re.Match[str], datetime], list[Span]]]]:
    readers = {
        r"(?<![\w./-])(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)(?:-(?P<day>\d\d))?\b": _calendar,
        rf"\b{_DATE},? (?:of )?{_MONTH}(?:,? ?{_YEAR})?": _calendar,
        rf"\b{_MONTH}\.? {_DATE}(?:,? ?{_YEAR})?": _calendar,
        rf"\b{_MONTH},? (?:of )?{_YEAR}": _calendar,
        rf"\b(?:{_LEADS}|last|this|early|late|mid)[ -]{_MONTH}": _calendar,
        rf"\b(?P<season>{'|'.join(_SEASONS)}),? (?:of )?{_YEAR}": _season,
        rf"\b(?:{_LEADS_A_YEAR}) {_YEAR}(?! ?(?:{_MEASURES})s?\b)": _year,
        rf"\b{_COUNT} {_UNIT} ago\b": _ago,
        rf"\b(?:past|the last|last(?! (?:day|week|month|year))) (?:{_COUNT} )?{_UNIT}(?! of)": _past,
        r"\b(?P<which>last|this) (?P<unit>weekend|week|month|year)\b(?! of)": _named,
        rf"\b(?:last|on) (?P<weekday>{'|'.join(_WEEKDAYS)})\b": _weekday,
        r"\b(?:(?P<before>day before )?(?P<back>yesterday|last night)|today|this morning)\b": _day,
        r"\b(?:lately|recently)\b": _lately,
    }
    return [(re.compile(pattern), read) for pattern, read in readers.items()]


def _calendar(found: re.Match[str], today: datetime) -> list[Span]:
    parts = found.groupdict()
    year, month, day = (parts.get(name) for name in ("year", "month", "day"))
    spans = []
    for number in [int(year)] if year else range(today.year, today.year - _YEARS_BACK, -1):
        with suppress(ValueError):  # No such day in that year.
            start = datetime(number, _month(month) if month else 1, int(day or 1), tzinfo=UTC)
            if year or start <= today:
                spans.append((start, start + _DAY if day else _months_on(start, 1 if month else 12)))
    return spans


def _year(found: re.Match[str], today: datetime) -> list[Span]:
    return _calendar(found, today) if int(found["year"]) <= today.year + 1 else []


def _season(found: re.Match[str], _today: datetime) -> list[Span]:
    start = datetime(int(found["year"]), _SEASONS[found["season"]], 1, tzinfo=UTC)
    return [(start, _months_on(start, 3))]


def _ago(found: re.Match[str], today: datetime) -> list[Span]:
    unit = _DAYS[found["unit"]]
    vague = not found["count"].isdigit() and " " in found["count"]
    middle, slack = today - _count(found["count"]) * unit * _DAY, (unit // 2 + vague * unit) * _DAY
    return [(middle - slack, middle + slack + _DAY)]


def _past(found: re.Match[str], today: datetime) -> list[Span]:
    return [(today - _count(found["count"] or "1") * _DAYS[found["unit"]] * _DAY, today + _DAY)]


def _named(found: re.Match[str], today: datetime) -> list[Span]:
    back, monday = found["which"] == "last", today - today.weekday() * _DAY
    if found["unit"].startswith("week"):
        start = monday - 7 * back * _DAY
        return [(start + 5 * (found["unit"] == "weekend") * _DAY, start + 7 * _DAY)]
    months = 1 if found["unit"] == "month" else 12
    start = _months_on(today.replace(day=1, month=today.month if months == 1 else 1), -months * back)
    return [(start, _months_on(start, months))]


def _weekday(found: re.Match[str], today: datetime) -> list[Span]:
    start = today - ((today.weekday() - _WEEKDAYS.index(found["weekday"])) % 7 or 7) * _DAY
    return [(start, start + _DAY)]


def _day(found: re.Match[str], today: datetime) -> list[Span]:
    start = today - (bool(found["back"]) + bool(found["before"])) * _DAY
    return [(start, start + _DAY)]


def _lately(_found: re.Match[str], today: datetime) -> list[Span]:
    return [(today - _LATELY_DAYS * _DAY, today + _DAY)]


def _month(name: str) -> int:
    return int(name) if name.isdigit() else _MONTHS.index(name[:3]) + 1


def _count(word: str) -> int:
    if word.isdigit():
        return int(word)
    return _NUMBERS.index(word) + 1 if word in _NUMBERS else {"a": 1, "an": 1, "a couple of": 2}.get(word, 3)


def _months_on(first: datetime, months: int) -> datetime:
    year, month = divmod(first.year * 12 + first.month - 1 + months, 12)
    return first.replace(year=year, month=month + 1)
