"""Budgets, excerpts and redaction."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.recall.common import FACTS, FILLER, texts


def test_the_last_paragraph_of_a_long_memory_is_found_by_meaning_and_shown(memory, facts):
    answer = "If the espresso machine leaks, tighten the valve behind the water tank."
    text = "\n\n".join([*(FILLER.format(n) * 4 for n in range(45)), answer])
    assert len(text.split()) > 3000
    saved = memory.memorize(text)
    best = memory.remember("coffee maker is dripping").results[0]
    assert (best.id, best.text, best.excerpt) == (saved.id, answer, True)
    assert memory.remember("coffee maker is dripping", budget=0).results[0].text == text
    assert len(memory.remember("seating plan", min_score=0).results) == len(FACTS) + 1


def test_any_budget_is_kept_and_the_best_result_is_always_there(no_model, memory):
    long = memory.memorize(FILLER.format(1) * 5 + "The boiler code is 7731.").id
    others = [memory.memorize(f"Boiler {n}: " + FILLER.format(n) * n + "End.").id for n in range(6)]
    memory.settle(long, others, both=True)

    @settings(max_examples=60)
    @given(st.integers(1, 2500))
    def check(budget):
        found = memory.remember("boiler code", budget=budget, reinforce=False)
        assert found.results[0].id == long
        assert 0 < sum(map(len, texts(found))) <= budget
        assert all(bool(r.excerpt) == (r.text != memory.show(r.id).text) for r in found.results)
        assert budget < 40 or "7731" in found.results[0].text

    check()


def test_results_are_redacted_by_todays_settings(no_model, memory, monkeypatch):
    memory.memorize("Escalate outages to ana@example.com")
    monkeypatch.setenv("MNEMO_REDACTION_PERSONAL", "true")
    assert texts(memory.remember("outages")) == ["Escalate outages to [REDACTED:email]"]


def test_a_long_turn_comes_once_by_its_passage_or_whole(no_model, memory, talk):
    text = "The migration rewrites every row. " * 60 + "Its checksum is f00dfeed."
    talk("long", "2026-01-01", f"assistant: {text}")
    [part] = memory.remember("migration checksum").results
    assert part.excerpt and part.text.endswith("f00dfeed.") and len(part.text) < 800
    [whole] = memory.remember("migration checksum", budget=0).results
    assert (whole.text, whole.excerpt) == (text, None)
