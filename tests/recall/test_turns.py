"""Finding what was said."""

from datetime import timedelta

from mnemo import dates
from tests.recall.common import turns


def test_a_turn_has_its_fields_and_an_answer_is_found_by_its_question(memory, talk):
    talk(
        "monday",
        "2026-03-02T10:00:00Z",
        "Ana: The train was late again this morning.",
        "Ben: Which instrument did you learn as a child?",
        "Ana: The oboe, for six long years, until my teacher retired.",
        "Ben: I have to water the tomatoes now.",
    )
    best = memory.remember("What instrument did Ana learn as a child?").results[0]
    assert (best.kind, best.session, best.turn, best.speaker) == ("episode", "monday", "2", "Ana")
    assert (best.time, best.excerpt) == ("2026-03-02T10:00:00Z", None)
    assert memory.show(best.episode).session == "monday"
    assert not memory.remember("How are volcanic islands formed?").results


def test_the_named_speaker_and_the_named_time_come_first(memory, talk):
    talk("spring", "2025-04-02", "Ana: I went hiking in the hills.", "Ben: I went hiking by the coast.")
    talk("autumn", "2025-10-02", "Ana: I went hiking in the forest.", "Ben: I went hiking near the lake.")
    assert turns(memory.remember("Where did Ben go hiking in April 2025?"))[0] == ("spring", "1")
    assert turns(memory.remember("where did ana go hiking in October?"))[0] == ("autumn", "0")
    assert {session for session, _ in turns(memory.remember("hiking", since="2025-06-01"))} == {"autumn"}


def test_the_word_user_is_no_speakers_name(no_model, memory, talk):
    talk("a", "2026-01-01", "user: Drop the orders table")
    talk("b", "2026-01-02", "assistant: The user table has a new column")
    assert turns(memory.remember("user table"))[0] == ("b", "0")


def test_a_period_alone_lists_what_was_said_in_it(memory, talk):
    talk("old", "2025-01-01", "user: Rename the billing module")
    talk("recent", dates.stamp(dates.now() - timedelta(days=1)), "user: Upgrade the charting library")
    assert turns(memory.remember("what did we discuss yesterday?")) == [("recent", "0")]


def test_a_report_is_searched(no_model, memory):
    memory.report("friday", "We settled on zstd for the archives.", title="Compression")
    assert turns(memory.remember("compression")) == [("friday", "report")]


def test_a_turn_is_not_returned_for_its_neighbours_alone(memory, talk):
    talk(
        "a",
        "2026-01-01",
        "user: Never deploy on Fridays.",
        "assistant: Understood, I will not.",
        "user: thanks",
    )
    assert turns(memory.remember("deploy friday")) == [("a", "0")]


def test_deep_changes_the_order_and_no_score(memory, talk, monkeypatch):
    talk("a", "2026-01-01", "Ana: How many? Many people live, people love Berlin, Berlin.")
    talk("b", "2026-01-02", "Ana: Berlin had a population of 3.7 million inhabitants at the last census.")
    monkeypatch.setattr("mnemo.recall.turns.DEEP", 1)  # So that the cross-encoder alone decides.
    cue = "How many people live in Berlin?"
    plain, deep = (memory.remember(cue, deep=deep, min_score=0) for deep in (False, True))
    assert turns(deep) == turns(plain)[::-1] == [("b", "0"), ("a", "0")]
    assert [r.score for r in deep.results] == [r.score for r in plain.results][::-1]
    assert not memory.warnings
