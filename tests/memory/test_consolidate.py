from datetime import UTC, datetime, timedelta

import pytest

from mnemo.results import as_data

pytestmark = pytest.mark.usefixtures("backend")

STEPS = ("promoted", "merged", "linked", "strengthened", "decayed", "archived")


def days_on(days):
    return datetime.now(UTC) + timedelta(days=days)


def ids(entries):
    return [entry.id for entry in entries]


def test_a_dry_run_reports_the_plan_and_a_second_run_changes_nothing(memory):
    memory.memorize("The cache is cleared on every deploy.")
    memory.memorize("The cache is cleared on every deploy. It takes a minute.")
    memory.memorize("The API rate limit is 100 requests a minute")
    memory.memorize("The API rate limit is 500 requests a minute")
    memory.remember("rate limit")
    memory.note("Look into the retry logic")
    at = days_on(30)
    planned, done = as_data(memory.consolidate(dry_run=True, at=at)), as_data(memory.consolidate(at=at))
    assert planned == done
    assert all(done[step] for step in STEPS[:5])
    before = memory.reflect(all=True)
    again = as_data(memory.consolidate(at=at))
    assert not any(again[step] for step in (*STEPS, "embedded"))
    assert memory.reflect(all=True) == before


def test_opposites_and_other_flags_are_never_merged(memory, monkeypatch):
    monkeypatch.setenv("MNEMO_CONSOLIDATION_MERGE_THRESHOLD", "0.5")
    texts = [
        "Deploy on Fridays",
        "Never deploy on Fridays",
        "Never\nDeploy on Fridays",
        "git branch -d",
        "git branch -D",
    ]
    for text in texts:
        memory.memorize(text)
    done = memory.consolidate()
    assert (done.merged, bool(done.linked)) == ([], True)
    assert sorted(record.text for record in memory.reflect().memories) == sorted(texts)


def test_a_merge_archives_the_shorter_and_a_restore_sticks(memory):
    short = memory.memorize("Migrations run before the deploy.", tags=["db"])
    long = memory.note("Migrations run before the deploy. They are quick.")
    assert [(entry.id, entry.other) for entry in memory.consolidate().merged] == [(short.id, long.id)]
    kept = memory.show(long.id)
    assert (kept.consolidated_from, kept.tags, kept.source) == ([short.id], ["db"], "memorize")
    assert memory.show(short.id).archived_for == "merged"
    memory.restore(short.id)
    assert memory.consolidate().merged == []


def test_retrieval_strengthens_with_diminishing_returns_and_counts_once(memory, no_model):
    saved = memory.memorize("The VPN needs a hardware key")
    strengths = [memory.show(saved.id).strength]
    for _ in range(3):
        memory.remember("VPN")
        strengths.append(memory.show(saved.id).strength)
    memory.remember("VPN", reinforce=False)
    gains = [later - earlier for earlier, later in zip(strengths, strengths[1:], strict=False)]  # noqa: RUF007
    assert gains[0] > gains[1] > gains[2] > 0
    assert ids(memory.consolidate().strengthened) == [saved.id]
    shown = memory.show(saved.id)
    assert (shown.access_count, shown.strength) == (3, strengths[-1])


def test_memories_retrieved_together_grow_an_association(memory, no_model):
    first, second = memory.memorize("Kafka holds orders"), memory.memorize("Kafka is three brokers")
    memory.remember("Kafka")
    memory.consolidate()
    assert [(ref.id, ref.relation) for ref in memory.show(first.id).refs] == [(second.id, "associated")]


def test_only_unused_notes_fade_and_the_days_count_from_arrival(memory, no_model):
    deliberate = memory.memorize("An old decision", at="2020-01-01")
    idle, used = memory.note("idle thought"), memory.note("walrus habits")
    for _ in range(5):
        memory.remember("walrus")
    assert memory.consolidate(at=days_on(200)).archived == []
    assert memory.consolidate(at=days_on(289)).archived == []
    assert ids(memory.consolidate(at=days_on(291)).archived) == [idle.id]
    assert {record.id for record in memory.reflect().memories} == {deliberate.id, used.id}
    assert memory.show(deliberate.id).strength < 0.4
    assert memory.restore(idle.id).status == "active"


def test_the_settings_of_decay(memory, no_model, monkeypatch):
    monkeypatch.setenv("MNEMO_CONSOLIDATION_DECAY_DAYS", "10")
    monkeypatch.setenv("MNEMO_CONSOLIDATION_PROTECTED_ACCESS_COUNT", "1")
    idle = memory.note("idle thought")
    memory.note("walrus habits")
    memory.remember("walrus")
    memory.consolidate()
    assert ids(memory.consolidate(at=days_on(11)).archived) == [idle.id]


def test_past_the_cap_the_weakest_that_may_fade_are_archived(memory, no_model, monkeypatch):
    monkeypatch.setenv("MNEMO_CONSOLIDATION_MAX_MEMORIES", "3")
    memory.memorize("one")
    memory.memorize("two")
    weak, _ = memory.note("weak", attention=0.1), memory.note("strong", attention=0.9)
    assert ids(memory.consolidate().archived) == [weak.id]


def test_conflicts_are_listed_until_they_are_settled(memory):
    old = memory.memorize("The API rate limit is 100 requests a minute", at="2026-01-01")
    new = memory.memorize("The API rate limit is now 500 requests a minute", at="2026-06-01")
    for _ in range(2):
        assert [(entry.id, entry.other) for entry in memory.consolidate().conflicts] == [(new.id, old.id)]
    memory.settle(new.id, old.id)
    assert memory.consolidate().conflicts == []
    assert ids(memory.remember("rate limit").results) == [new.id]
    memory.restore(old.id)
    memory.settle(new.id, old.id, both=True)
    assert memory.consolidate().conflicts == []
    assert memory.reflect().total == 2


def test_an_edit_made_while_the_plan_is_worked_out_survives(memory, no_model, monkeypatch):
    from mnemo.memory.consolidate import Plan

    noted = memory.note("first wording")
    decay = Plan.decay
    with monkeypatch.context() as patch:
        patch.setattr(Plan, "decay", lambda plan: (decay(plan), memory.revise(noted.id, "second wording")))
        memory.consolidate()
    assert ids(memory.consolidate().promoted) == [noted.id]
    assert memory.show(noted.id).text == "second wording"


def test_status_counts_and_tells_of_the_last_run(memory):
    memory.note("a note")
    memory.memorize("a global memory", level="global")
    assert memory.status().levels["project"].pending_vectors == 1
    memory.consolidate()
    status = memory.status()
    assert "MiniLM" in status.model
    assert (status.levels["project"].memories, status.levels["global"].memories) == (1, 1)
    assert status.levels["project"].last_consolidation["promoted"] == 1
    assert status.levels["project"].pending_vectors == 0
