"""Finding memories, and finding nothing."""

import shutil
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemo import Mnemo, dates
from mnemo.errors import InvalidInput, UsageError
from mnemo.recall import gather
from tests.helpers import make_repo, snapshot

FACTS = [
    "Deploys go out on Tuesdays after the standup.",
    "Never mock the database in tests; use the real Postgres container.",
    "Product photos are resized by the imgproxy sidecar.",
    "Refunds above 500 euros need a second approval from finance.",
    "The search index is rebuilt every night at three.",
]
FILLER = "The committee reviewed the seating plan for hall {0} and agreed on the colour of its curtains. "


def texts(found):
    return [result.text for result in found.results]


@pytest.fixture
def facts(memory):
    return [memory.memorize(text).id for text in FACTS]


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


def test_the_last_paragraph_of_a_long_memory_is_found_by_meaning_and_shown(memory, facts):
    answer = "If the espresso machine leaks, tighten the valve behind the water tank."
    text = "\n\n".join([*(FILLER.format(n) * 4 for n in range(45)), answer])
    assert len(text.split()) > 3000
    saved = memory.memorize(text)
    best = memory.remember("coffee maker is dripping").results[0]
    assert (best.id, best.text, best.excerpt) == (saved.id, answer, True)
    assert memory.remember("coffee maker is dripping", budget=0).results[0].text == text
    assert len(memory.remember("seating plan", min_score=0).results) == len(FACTS) + 1


@pytest.mark.parametrize("model", [True, False])
def test_filters_apply_before_the_top_results_are_taken(memory, load, request, model):
    if not model:
        request.getfixturevalue("no_model")
    near = ({"text": f"Retry policy {n}"} for n in range(1200 if model else 4000))
    weak = [{"text": f"Plant {n} of the office needs water, by policy", "tags": ["office"]} for n in range(5)]
    load([*near, *weak])
    found = memory.remember("retry policy", tags="office", limit=3, min_score=0)
    assert len(found.results) == 3
    assert all(text.startswith("Plant") for text in texts(found))


def test_type_and_date_filters(no_model, memory):
    old = memory.memorize("Cache keys hold the tenant", at="2026-01-10").id
    new = memory.memorize("Cache entries expire hourly", type="feedback", at="2026-03-10").id
    for only, wanted in (
        ({"types": "feedback"}, new),
        ({"since": "2026-02-01"}, new),
        ({"until": "2026-01-10"}, old),
    ):
        assert [result.id for result in memory.remember("cache", **only).results] == [wanted]
    assert len(memory.remember("cache", branch="main").results) == 2
    assert not memory.remember("cache", branch="other").results


def test_pages_add_up_to_the_whole(no_model, memory, load):
    load({"text": f"Invoice {'rule ' * n}{chr(0x3B1 + n)}"} for n in range(24))
    whole = memory.remember("invoice", limit=30, budget=0, reinforce=False)
    pages = [
        memory.remember("invoice", limit=7, offset=n, budget=0, reinforce=False) for n in range(0, 35, 7)
    ]
    assert len(whole.results) == 24
    assert [text for page in pages for text in texts(page)] == texts(whole)


def test_any_budget_is_kept_and_the_best_result_is_always_there(no_model, memory):
    long = memory.memorize(FILLER.format(1) * 5 + "The boiler code is 7731.").id
    for n in range(6):
        memory.memorize(f"Boiler {n}: " + FILLER.format(n) * n + "End.")

    @settings(max_examples=60)
    @given(st.integers(1, 2500))
    def check(budget):
        found = memory.remember("boiler code", budget=budget, reinforce=False)
        assert found.results[0].id == long
        assert 0 < sum(map(len, texts(found))) <= budget
        assert all(bool(r.excerpt) == (r.text != memory.show(r.id).text) for r in found.results)
        assert budget < 40 or "7731" in found.results[0].text

    check()


def test_a_score_means_the_same_as_a_floor(memory, facts):
    found = memory.remember("database tests", min_score=0, explain=True).results
    assert [r.score for r in found] == sorted((r.score for r in found), reverse=True)
    assert sum(found[0].explain.values()) == pytest.approx(found[0].score, abs=0.002)
    assert len(memory.remember("database tests", min_score=found[0].score - 0.001).results) == 1
    assert not memory.remember("database tests", min_score=found[0].score + 0.02).results


def test_notes_are_recalled_at_once_and_kinds_choose(no_model, memory):
    memory.memorize("The retry limit lives in settings")
    memory.note("look into the retry logic")
    assert {r.kind for r in memory.remember("retry").results} == {"memory", "note"}
    for kind in ("memory", "note"):
        assert [r.kind for r in memory.remember("retry", kinds=[kind]).results] == [kind]


def test_the_project_stands_before_a_global_memory_on_its_subject(memory):
    own = memory.memorize("In this repository we indent code with tabs, because the generator does.")
    shared = memory.memorize("Indent code with four spaces", level="global")
    assert [r.id for r in memory.remember("how to indent code").results] == [own.id, shared.id]
    assert [r.id for r in memory.remember("how to indent code", level="global").results] == [shared.id]
    assert [r.id for r in memory.remember("how to indent code", level="project").results] == [own.id]


def test_other_projects_appear_only_when_asked_for(no_model, memory, home, tmp_path):
    other = Mnemo(home=home, project=make_repo(tmp_path / "garden", {"pump.py": "RATE = 1\n"}))
    other.memorize("The irrigation pump starts at dawn", refs="pump.py")
    assert not memory.remember("irrigation pump", min_score=0).results
    [found] = memory.remember("irrigation pump", all_projects=True).results
    assert (found.project, found.refs[0].state) == ("garden", "unchecked")


def test_a_period_prefers_what_was_written_in_it(memory):
    now = dates.now()
    old = memory.memorize("Fixed the login redirect loop", at=now - timedelta(days=200)).id
    recent = memory.memorize("Fixed the login button colour", at=now - timedelta(days=1)).id
    month = f"{now - timedelta(days=200):%B}"
    assert memory.remember("login fix yesterday").results[0].id == recent
    assert memory.remember(f"login fix in {month}").results[0].id == old
    assert [r.id for r in memory.remember("what did we do yesterday?").results] == [recent]
    assert not memory.remember("will it rain like yesterday?").results


def test_a_memory_can_date_an_event(memory):
    before = memory.memorize("Sessions are stored in Redis", at="2026-01-10").id
    memory.memorize("Version 2.0 was released on 1 March 2026", at="2026-06-01")
    after = memory.memorize("Sessions are now stored in Postgres", at="2026-04-10").id
    assert memory.remember("where were sessions stored before the 2.0 release?").results[0].id == before
    assert memory.remember("where are sessions stored since the 2.0 release?").results[0].id == after


def test_priority_and_recency_break_ties(no_model, memory, monkeypatch):
    old = memory.memorize("Lint alpha", type="feedback", at="2020-01-01").id
    new = memory.memorize("Lint gamma", type="reference").id
    monkeypatch.setenv("MNEMO_RECALL_TEMPORAL_WEIGHT", "0")
    assert memory.remember("lint").results[0].id == old
    monkeypatch.setenv("MNEMO_RECALL_TEMPORAL_WEIGHT", "0.1")
    assert memory.remember("lint").results[0].id == new
    monkeypatch.setenv("MNEMO_RECALL_TEMPORAL_WEIGHT", "0")
    memory.config.set("recall.priority", '["reference", "feedback"]')
    assert memory.remember("lint").results[0].id == new


def test_reinforcement_is_recorded_aside_and_can_be_left_out(memory, facts, home):
    before = snapshot(home)
    memory.remember("deploys", reinforce=False)
    assert snapshot(home) == before
    memory.remember("deploys")
    assert all(snapshot(home)[path] == content for path, content in before.items() if path.suffix == ".md")
    assert [memory.show(id).access_count for id in facts[:2]] == [1, 0]


def test_a_deleted_cache_gives_the_same_results_at_once(memory, facts, home):
    before = memory.remember("when do we ship", reinforce=False)
    memory.close()
    shutil.rmtree(home / "cache")
    assert texts(memory.remember("when do we ship", reinforce=False)) == texts(before) != []
    assert not memory.warnings


def test_a_large_backlog_is_named_and_still_found_by_keyword(memory, load, monkeypatch):
    started = []
    with monkeypatch.context() as keyword_only:
        keyword_only.setenv("MNEMO_EMBEDDING_PROVIDER", "none")
        load([{"text": FACTS[0]}, *({"text": FILLER.format(n)} for n in range(100))])
    monkeypatch.setattr(gather, "EMBEDDED_AT_ONCE", 80)
    monkeypatch.setattr("mnemo.background.start", lambda _ws, *command: started.append(command))
    assert texts(memory.remember("standup")) == FACTS[:1]
    assert "pending" in memory.warnings[0]
    assert started == [("consolidate", "--index-only")]


@pytest.mark.parametrize(
    "arguments",
    [
        {"limit": 0},
        {"offset": -1},
        {"budget": -5},
        {"level": "all"},
        {"kinds": ["chat"]},
        {"min_score": 2},
        {"min_score": float("nan")},
        {"kinds": ["code"], "tags": ["x"]},
        {"since": "2026-02-01", "until": "2026-01-01"},
    ],
)
def test_wrong_arguments_are_refused(no_model, memory, arguments):
    with pytest.raises(UsageError):
        memory.remember("x", **arguments)


@pytest.mark.parametrize("cue", ["", " \n", "x" * (2**20 + 1)], ids=["empty", "blank", "huge"])
def test_an_empty_or_huge_cue_is_refused(no_model, memory, cue):
    with pytest.raises(InvalidInput):
        memory.remember(cue)


def test_the_benefit_of_the_doubt_goes_to_one_result_only(memory):
    saved = memory.memorize("never mock the database in tests", type="feedback")
    memory.note("look into the retry logic")
    assert [r.id for r in memory.remember("how do we test storage").results] == [saved.id]


def test_a_damaged_calibration_is_measured_again(memory, facts, home, cli):
    before = cli("remember", "when do we ship", "--no-reinforce")
    kept = list((home / "cache" / "derived").iterdir())
    for path in kept:
        path.write_bytes(path.read_bytes()[:-9] + b"\x7f" * 9)
    assert kept and cli("remember", "when do we ship", "--no-reinforce") == before


def test_code_alone_in_a_checkout_that_was_never_learned_says_so(no_model, memory):
    assert not memory.remember("deploy", kinds=["code"]).results
    assert "mnemo learn" in memory.warnings[0]


def test_results_are_redacted_by_todays_settings(no_model, memory, monkeypatch):
    memory.memorize("Escalate outages to ana@example.com")
    monkeypatch.setenv("MNEMO_REDACTION_PERSONAL", "true")
    assert texts(memory.remember("outages")) == ["Escalate outages to [REDACTED:email]"]
