"""What a hit brings along: later memories, code, and other memories."""

import pytest

from mnemo import Mnemo
from tests.helpers import commit

RETRY = '''def backoff_delay(attempt):
    """Seconds to wait before another attempt."""
    return min(2**attempt, 60)


def parse_receipt(text):
    return text.split(",")
'''


def ids(found):
    return [result.id for result in found.results]


@pytest.fixture(params=["model", "no model"])
def either(request):
    if request.param == "no model":
        request.getfixturevalue("no_model")


@pytest.fixture
def code(repo):
    commit(repo, {"retry.py": RETRY})


@pytest.mark.parametrize(
    ("old", "new", "cue"),
    [
        ("The rate limit is 100", "The rate limit is 500", "what is the rate limit?"),
        ("The default branch is master", "The default branch is main", "default branch"),
        (
            "Container images are built with Docker",
            "We switched from Docker to Podman for images",
            "container images",
        ),
    ],
)
def test_a_correction_leads_and_the_outdated_fact_names_it(either, memory, old, new, cue):
    earlier = memory.memorize(old)
    later = memory.memorize(new)
    assert [near.id for near in later.similar] == [earlier.id]
    first, second = memory.remember(cue).results
    assert (first.id, second.id, second.later) == (later.id, earlier.id, [later.id])
    assert ids(memory.remember(cue, limit=1)) == [later.id]


def test_the_last_of_a_chain_of_corrections_leads(memory):
    saved = [memory.memorize(f"The upload limit is {n} MB").id for n in (10, 25, 50)]
    assert ids(memory.remember("upload limit"))[0] == saved[-1]


def test_a_later_memory_is_brought_along_and_not_reinforced(memory):
    old = memory.memorize("Receipts are mailed through Mailgun (OPS-771).").id
    new = memory.memorize("Customers get their receipts by e-mail from Amazon SES.").id
    first, second = memory.remember("OPS-771").results
    assert (first.id, first.later, second.id, second.via) == (old, [new], new, old)
    assert [memory.show(id).access_count for id in (old, new)] == [1, 0]
    assert ids(memory.remember("OPS-771", budget=40)) == [old, new]


def test_siblings_both_stand(either, memory):
    staging = memory.memorize("The worker pool size on staging is 15").id
    production = memory.memorize("The worker pool size on production is now 60").id
    assert ids(memory.remember("worker pool size on staging")) == [staging, production]
    assert ids(memory.remember("worker pool size on production"))[0] == production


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


def test_code_that_is_brought_along_never_takes_a_memorys_place(no_model, memory, code):
    first = memory.memorize("Gateway timeouts", refs="retry.py::backoff_delay").id
    second = memory.memorize("A log of timeouts is kept by the billing gateway, in its own bucket").id
    assert ids(memory.remember("gateway timeouts", limit=2)) == [first, second]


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


def test_a_shared_name_joins_two_facts(no_model, memory):
    second = memory.memorize("Quillon is maintained by Priya").id
    memory.memorize("The wiki is maintained by Tom")
    first = memory.memorize("The nightly payroll export is produced by Quillon").id
    found = memory.remember("who maintains the nightly payroll export?").results
    assert [(r.id, r.via) for r in found] == [(first, None), (second, first)]


def test_memories_that_only_mention_a_subject_do_not_push_the_answer_down(memory):
    answer = memory.memorize("Broker is RabbitMQ in production", at="2026-05-01").id
    memory.memorize("Broker is Redis on staging", at="2026-05-02")
    memory.memorize("With the Redis broker, a task that outlives the visibility timeout is delivered again.")
    found = memory.remember("which broker in prod").results
    assert found[0].id == answer
    assert not any(result.later for result in found)


def test_beside_a_memory_there_are_at_most_three_code_hits(no_model, memory, repo):
    commit(repo, {f"job{n}.py": f"def run_nightly_{n}():\n    return 'nightly'\n" for n in range(6)})
    memory.learn()
    saved = memory.memorize("Run nightly jobs with make")
    assert saved.similar == []
    assert [r.kind for r in memory.remember("run nightly", kinds=["memory", "code"]).results].count(
        "code"
    ) == 3
    assert len(memory.remember("run nightly", kinds=["code"]).results) == 6
