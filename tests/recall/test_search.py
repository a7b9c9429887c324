"""What is searched, and what a hit brings along."""

import shutil

import pytest

from mnemo import Mnemo, pending
from mnemo.recall import search
from mnemo.recall.hits import MemoryHit
from mnemo.requests import Remember
from tests.helpers import make_repo, snapshot
from tests.recall.common import FACTS, FILLER, ids, texts


def test_a_superseded_memory_is_gone_from_recall(no_model, memory):
    old = memory.memorize("The rate limit is 100").id
    new = memory.memorize("The rate limit is 500", supersedes=old).id
    assert ids(memory.remember("rate limit 100", min_score=0)) == [new]


def test_a_memory_brings_its_code_without_a_learn(no_model, memory, code, monkeypatch):
    saved = memory.memorize("Waiting is capped because the gateway times out", refs="retry.py::backoff_delay")
    hit, brought = memory.remember("gateway times out").results
    assert (hit.refs[0].state, brought.via, brought.symbol) == ("current", saved.id, "backoff_delay")
    assert "2**attempt" in brought.text
    assert ids(memory.remember("gateway times out", kinds=["memory"])) == [saved.id]
    monkeypatch.setenv("MNEMO_RECALL_EXPAND_REFS", "false")
    assert ids(memory.remember("gateway times out")) == [saved.id]


def test_code_brings_the_memories_about_it(no_model, memory, code):
    memory.learn(capacity=0)
    about = memory.memorize("Finance owns this format", refs="retry.py::parse_receipt").id
    memory.memorize("The gateway times out", refs="retry.py::backoff_delay")
    hit, brought, *_ = memory.remember("parse_receipt").results
    assert (hit.symbol, brought.id, brought.via) == ("parse_receipt", about, hit.id)


def test_file_lists_what_is_known_about_it(no_model, memory, code):
    known = [
        memory.memorize(text, refs="retry.py").id for text in ("Finance owns it", "The gateway times out")
    ]
    memory.memorize("The gateway is in Dublin")
    assert sorted(ids(memory.remember(file="retry.py"))) == sorted(known)
    assert ids(memory.remember("gateway", file="./retry.py"))[0] == known[1]
    assert not memory.remember(file="README.md").results


def test_a_remote_caller_gets_no_code(no_model, memory, code, home, repo):
    memory.learn(capacity=0)
    memory.memorize("backoff_delay is capped", refs="retry.py::backoff_delay")
    [found] = Mnemo(home=home, project=repo, remote=True).remember("backoff_delay", min_score=0).results
    assert found.refs[0].state == "unchecked"


def test_refs_are_followed_for_two_hops_up_to_the_setting(no_model, memory, monkeypatch):
    chain = []
    for text in (
        "Tea is at four",
        "Priya carries the pager",
        "Finance runs it",
        "Invoices come from ledgerd",
    ):
        chain.insert(0, memory.memorize(text, refs=chain[:1]).id)
    assert ids(memory.remember("invoices")) == chain[:3]
    monkeypatch.setenv("MNEMO_RECALL_MAX_REF_EXPANSIONS", "1")
    assert ids(memory.remember("invoices")) == chain[:2]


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


def test_notes_are_recalled_at_once_and_kinds_choose(no_model, memory):
    memory.memorize("The retry limit lives in settings")
    memory.note("look into the retry logic")
    assert {r.kind for r in memory.remember("retry").results} == {"memory", "note"}
    for kind in ("memory", "note"):
        assert [r.kind for r in memory.remember("retry", kinds=[kind]).results] == [kind]


def test_other_projects_appear_only_when_asked_for(no_model, memory, home, tmp_path):
    other = Mnemo(home=home, project=make_repo(tmp_path / "garden", {"pump.py": "RATE = 1\n"}))
    other.memorize("The irrigation pump starts at dawn", refs="pump.py")
    assert not memory.remember("irrigation pump", min_score=0).results
    [found] = memory.remember("irrigation pump", all_projects=True).results
    assert (found.project, found.refs[0].state) == ("garden", "unchecked")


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
    monkeypatch.setattr(pending, "EMBEDDED_AT_ONCE", 80)
    monkeypatch.setattr("mnemo.background.start", lambda _ws, *command: started.append(command))
    assert texts(memory.remember("standup")) == FACTS[:1]
    assert "pending" in memory.warnings[0]
    assert started == [("consolidate", "--index-only")]


def test_code_alone_in_a_checkout_that_was_never_learned_says_so(no_model, memory):
    assert not memory.remember("deploy", kinds=["code"]).results
    assert "mnemo learn" in memory.warnings[0]


def test_hits_come_without_a_reply_and_record_no_use(no_model, memory):
    saved = memory.memorize("Deploys go out on Tuesdays")
    [hit] = memory.run(search.search, Remember("deploys"))
    assert isinstance(hit, MemoryHit) and hit.memory.id == saved.id
    assert memory.show(saved.id).access_count == 0
    assert hit.score == memory.remember("deploys").results[0].score
