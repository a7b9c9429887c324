"""Finding memories, and finding nothing."""

from datetime import timedelta

import pytest

from mnemo import dates
from tests.recall.common import FACTS, texts


def test_a_paraphrase_is_found_with_the_fields_of_a_memory(memory, facts):
    best = memory.remember("when do we ship").results[0]
    assert (best.id, best.kind, best.level, best.type) == (facts[0], "memory", "project", "project")
    assert (best.text, best.refs, best.later, best.via) == (FACTS[0], [], [], None)
    assert 0 < best.score <= 1


@pytest.mark.parametrize(
    "cue", ["Who composed the Goldberg Variations?", "ok, thanks!", "火山是怎么形成的？", "*"]
)
def test_an_unrelated_cue_gets_nothing_and_a_hint(memory, facts, cue):
    memory.memorize("数据库连接池上限是二十")
    memory.memorize("The health check says OK, thanks to the cache")
    found = memory.remember(cue)
    assert found.results == []
    assert "memorize" in found.hint
    assert len(memory.remember(cue, min_score=0).results) == len(FACTS) + 2


@pytest.mark.parametrize("model", [True, False])
def test_each_identifier_finds_itself_first(memory, request, model):
    if not model:
        request.getfixturevalue("no_model")
    names = [
        "load_user_cfg",
        "load_user",
        "ADR-0042",
        "ADR-0024",
        "3.12.1",
        "3.12.10",
        "src/db.py",
        "lib/db.py",
    ]
    names += ["@acme/ui", "don't", "C++", "C#"]
    saved = {name: memory.memorize(f"Ask the platform team about {name} beforehand").id for name in names}
    for name in names:
        assert memory.remember(name).results[0].id == saved[name]
    for cue in ['"', "*", "N+1 AND (", "a\0b", "\udcff"]:
        assert not memory.remember(cue).results


@pytest.mark.parametrize("cue", ["连接池", "上限", "池", "连接池的上限是多少？"])
def test_chinese_is_found_by_any_part(memory, facts, cue):
    saved = memory.memorize("数据库连接池上限是二十")
    assert memory.remember(cue).results[0].id == saved.id


def test_one_memory_and_no_model(no_model, memory):
    memory.memorize(FACTS[0])
    assert (
        texts(memory.remember("standup"))
        == texts(memory.remember("which day do deploys happen"))
        == FACTS[:1]
    )
    assert not memory.remember("bananas").results


def test_a_score_means_the_same_as_a_floor(memory, facts):
    found = memory.remember("when do we ship", min_score=0, explain=True).results
    assert [r.score for r in found] == sorted((r.score for r in found), reverse=True)
    assert sum(found[0].explain.values()) == pytest.approx(found[0].score, abs=0.002)
    for place in (0, 1):
        above = memory.remember("when do we ship", min_score=found[place].score - 0.0002).results
        assert [r.id for r in above] == [r.id for r in found[: place + 1]]
    assert not memory.remember("when do we ship", min_score=(1 + found[0].score) / 2).results


def test_a_score_is_the_chance_of_being_the_answer(memory, facts):
    def scores(cue):
        return [r.score for r in memory.remember(cue, min_score=0).results]

    plain, *others = scores(FACTS[0])
    assert plain > 0.95 and max(others) < 0.01
    assert max(scores("Who composed the Goldberg Variations?")) < 0.1


def test_a_period_prefers_what_was_written_in_it(memory):
    now = dates.now()
    old = memory.memorize("Fixed the login redirect loop", at=now - timedelta(days=200)).id
    recent = memory.memorize("Fixed the login button colour", at=now - timedelta(days=1)).id
    month = f"{now - timedelta(days=200):%B}"
    assert memory.remember("login fix yesterday").results[0].id == recent
    assert memory.remember(f"login fix in {month}").results[0].id == old
    assert [r.id for r in memory.remember("what did we do yesterday?").results] == [recent]
    assert not memory.remember("will it rain like yesterday?").results


def test_priority_and_recency_break_ties(no_model, memory, monkeypatch):
    old = memory.memorize("Alpha lint", type="feedback", at="2020-01-01").id
    new = memory.memorize("Gamma lint", type="reference").id
    memory.settle(new, old, both=True)
    monkeypatch.setenv("MNEMO_RECALL_TEMPORAL_WEIGHT", "0")
    assert memory.remember("lint").results[0].id == old
    monkeypatch.setenv("MNEMO_RECALL_TEMPORAL_WEIGHT", "0.1")
    assert memory.remember("lint").results[0].id == new
    monkeypatch.setenv("MNEMO_RECALL_TEMPORAL_WEIGHT", "0")
    memory.config.set("recall.priority", '["reference", "feedback"]')
    assert memory.remember("lint").results[0].id == new


def test_the_benefit_of_the_doubt_goes_to_one_result_only(memory):
    saved = memory.memorize("never mock the database in tests", type="feedback")
    memory.note("look into the retry logic")
    assert [r.id for r in memory.remember("how do we test storage").results] == [saved.id]
