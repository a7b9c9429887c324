"""Dates as people type them, and as mnemo writes them: always aware, always UTC."""

from datetime import UTC, date, datetime, time

from mnemo.errors import UsageError

_HINT = "Write it like 2026-03-14 or 2026-03-14T09:30:00Z."
DateLike = str | date | datetime


def now() -> datetime:
    return datetime.now(UTC)


def stamp(moment: datetime) -> str:
    """RFC 3339 in UTC."""
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def days_between(earlier: datetime, later: datetime) -> float:
    return max(0.0, (later - earlier).total_seconds() / 86400)


def parse_date(value: DateLike, *, end_of_day: bool = False) -> datetime:
    """Read a date in any unambiguous spelling. A time without a zone is UTC.

    A date without a time means the start of that day, or its last instant with `end_of_day`.
    """
    clock = time.max if end_of_day else time.min
    try:
        moment = _read(value.strip(), clock) if isinstance(value, str) else value
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment, clock)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError, TypeError):
        raise UsageError(f"{str(value)[:80]!r} is not a date.", _HINT) from None


def _read(text: str, clock: time) -> date:
    try:
        return date.fromisoformat(text) if len(text) <= len("2026-03-14") else datetime.fromisoformat(text)
    except ValueError:
        return _read_loosely(text, clock)


def _read_loosely(text: str, clock: time) -> datetime:
    from dateutil import parser

    def read(default: date, dayfirst: bool) -> datetime:
        moment = parser.parse(text[:100], default=datetime.combine(default, time.min), dayfirst=dayfirst)
        return moment if ":" in text or moment.time() != time.min else datetime.combine(moment, clock)

    moment = read(date(2000, 1, 1), dayfirst=False)
    if moment != read(date(2004, 3, 3), dayfirst=False):
        raise UsageError(f"{text!r} lacks a day, a month or a year.", _HINT)
    if not text[:4].isdigit() and moment != (other := read(date(2000, 1, 1), dayfirst=True)):
        raise UsageError(f"{text!r} could be {moment:%Y-%m-%d} or {other:%Y-%m-%d}.", _HINT)
    return moment
