from datetime import UTC, datetime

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
    assert [f"{edge:%F}" for edge in period_of(cue, NOW).spans[0]] == [start, end]


@pytest.mark.parametrize(
    "cue", ["may I deploy", "ADR-2024-01", "deploys on Fridays", "port 2023", "2026-13-45", "the last step"]
)
def test_no_period(cue):
    assert period_of(cue, NOW) is None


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
