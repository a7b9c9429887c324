from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnemo.recall.period import period_of

NOW = datetime(2026, 6, 17, 15, tzinfo=UTC)  # A Wednesday.


@pytest.mark.parametrize(
    ("cue", "start", "end"),
    [
        ("what broke yesterday", "2026-06-16", "2026-06-17"),
        ("the day before yesterday", "2026-06-15", "2026-06-16"),
        ("this morning", "2026-06-17", "2026-06-18"),
        ("last week", "2026-06-08", "2026-06-15"),
        ("last weekend", "2026-06-13", "2026-06-15"),
        ("last month", "2026-05-01", "2026-06-01"),
        ("last year", "2025-01-01", "2026-01-01"),
        ("in the last week", "2026-06-10", "2026-06-18"),
        ("last 3 days", "2026-06-14", "2026-06-18"),
        ("three days ago", "2026-06-14", "2026-06-15"),
        ("last Friday", "2026-06-12", "2026-06-13"),
        ("what changed lately", "2026-06-03", "2026-06-18"),
        ("what did we ship this May", "2026-05-01", "2026-06-01"),
        ("what did we decide in may about caching", "2026-05-01", "2026-06-01"),
        ("in May deploys were frozen", "2026-05-01", "2026-06-01"),
        ("in March", "2026-03-01", "2026-04-01"),
        ("in December", "2025-12-01", "2026-01-01"),
        ("on 7 May, 2023", "2023-05-07", "2023-05-08"),
        ("on May 7th 2023", "2023-05-07", "2023-05-08"),
        ("the last week of October 2023", "2023-10-01", "2023-11-01"),
        ("the week before 9 June 2023", "2023-06-09", "2023-06-10"),
        ("on 2026-03-14", "2026-03-14", "2026-03-15"),
        ("summer 2024", "2024-06-01", "2024-09-01"),
        ("in 2024", "2024-01-01", "2025-01-01"),
        ("before March", "1900-01-01", "2026-03-01"),
        ("since last week", "2026-06-08", "2200-01-01"),
        ("after 2026-03-14", "2026-03-15", "2200-01-01"),
    ],
)
def test_periods(cue, start, end):
    assert [f"{edge:%F}" for edge in period_of(cue, NOW, "UTC").spans[0]] == [start, end]


@pytest.mark.parametrize(
    "cue",
    [
        "may I deploy",
        "ADR-2024-01",
        "deploys on Fridays",
        "port 2023",
        "a batch size of 2000",
        "timeout after 2000 ms",
        "chunks from 2048",
        "2026-13-45",
        "the last step",
        "this may be wrong",
        "This May Be Wrong",
        "step 3 may fail",
        "this may or may not work",
        "the last may break it",
    ],
)
def test_no_period(cue):
    assert period_of(cue, NOW) is None


def test_yesterday_is_the_callers_day():
    evening = datetime(2026, 6, 18, 3, tzinfo=UTC)  # Still the 17th in Los Angeles.
    [span] = period_of("yesterday", evening, "America/Los_Angeles").spans
    assert span == (datetime(2026, 6, 16, 7, tzinfo=UTC), datetime(2026, 6, 17, 7, tzinfo=UTC))


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
def test_the_zone_comes_from_the_callers_environment(no_model, memory, monkeypatch, zone):
    monkeypatch.setenv("TZ", zone)
    monkeypatch.setattr("mnemo.dates.now", lambda: NOW)
    midnight = NOW.astimezone(ZoneInfo(zone)).replace(hour=0)
    wanted = memory.memorize("Renamed the billing module", at=midnight - timedelta(minutes=1)).id
    memory.memorize("Upgraded the charting library", at=midnight)
    memory.memorize("Dropped the old importer", at=midnight - timedelta(days=1, minutes=1))
    assert [result.id for result in memory.remember("what did we do yesterday?").results] == [wanted]


def test_the_verb_may_brings_nothing_from_the_month(memory):
    memory.memorize("Invoices come from ledgerd", at="2026-05-10")
    assert not memory.remember("this may be wrong").results


@pytest.mark.parametrize("zone", ["No/Where", __file__, "/", ":", "\udcff"])
def test_a_zone_that_cannot_be_read_is_utc(zone):
    assert period_of("today", NOW, zone).holds(NOW)


_WORDS = [
    "in",
    "last",
    "past",
    "31",
    "999",
    "0",
    "February",
    "2099",
    "years",
    "ago",
    "before",
    "of",
    "a",
    "winter",
]


@given(st.lists(st.sampled_from(_WORDS), max_size=6))
def test_any_wording_gives_sound_spans_or_none(words):
    period = period_of(" ".join(words), NOW)
    assert period is None or 0 <= period.nearness(NOW) <= 1
