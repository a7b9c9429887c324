"""Which hit stands where."""

import pytest

from tests.helpers import commit
from tests.recall.common import ids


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


def test_a_correction_is_brought_along_and_not_reinforced(memory):
    old = memory.memorize("Receipts are mailed through Mailgun (OPS-771).").id
    new = memory.memorize("Receipts are now mailed through Amazon SES.").id
    first, second = memory.remember("OPS-771").results
    assert (first.id, first.later, second.id, second.via) == (old, [new], new, old)
    assert second.score < 0.35 < first.score
    assert [memory.show(id).access_count for id in (old, new)] == [1, 0]
    assert ids(memory.remember("OPS-771", budget=40)) == [old, new]


def test_what_is_plainly_asked_for_brings_a_newer_neighbour_without_calling_it_a_correction(memory):
    old = memory.memorize("Receipts are mailed through Mailgun (OPS-771).").id
    new = memory.memorize("Customers get their receipts by e-mail from Amazon SES.").id
    first, second = memory.remember("Mailgun").results
    assert (first.id, first.later, second.id, second.via) == (old, [], new, old)


def test_siblings_both_stand(either, memory):
    staging = memory.memorize("The worker pool size on staging is 15").id
    production = memory.memorize("The worker pool size on production is now 60").id
    assert ids(memory.remember("worker pool size on staging")) == [staging, production]
    assert ids(memory.remember("worker pool size on production"))[0] == production


def test_code_that_is_brought_along_never_takes_a_memorys_place(no_model, memory, code):
    first = memory.memorize("Gateway timeouts", refs="retry.py::backoff_delay").id
    second = memory.memorize("A log of timeouts is kept by the billing gateway, in its own bucket").id
    assert ids(memory.remember("gateway timeouts", limit=2)) == [first, second]


def test_memories_that_only_mention_a_subject_do_not_push_the_answer_down(memory):
    answer = memory.memorize("Broker is RabbitMQ in production", at="2026-05-01").id
    memory.memorize("Broker is Redis on staging", at="2026-05-02")
    memory.memorize("With the Redis broker, a task that outlives the visibility timeout is delivered again.")
    found = memory.remember("which broker in prod").results
    assert found[0].id == answer
    assert not found[0].later


def test_beside_a_memory_there_are_at_most_three_code_hits(no_model, memory, repo):
    commit(repo, {f"job{n}.py": f"def run_nightly_{n}():\n    return 'nightly'\n" for n in range(6)})
    memory.learn()
    saved = memory.memorize("Run nightly jobs with make")
    assert saved.similar == []
    assert [r.kind for r in memory.remember("run nightly", kinds=["memory", "code"]).results].count(
        "code"
    ) == 3
    assert len(memory.remember("run nightly", kinds=["code"]).results) == 6


def test_pages_add_up_to_the_whole(no_model, memory, load):
    load({"text": f"Invoice {'rule ' * n}{chr(0x3B1 + n)}"} for n in range(24))

    def paged(limit):
        asked = {"limit": limit, "budget": 0, "reinforce": False}
        return [it for n in range(0, 30, limit) for it in ids(memory.remember("invoice", offset=n, **asked))]

    # They seem to correct each other, and a correction changes places with its memory at a page's edge.
    assert len(paged(30)) == 24 and sorted(paged(7)) == sorted(paged(30))
    while pairs := memory.conflicts(limit=0).conflicts:
        for pair in pairs:
            memory.settle(pair.id, pair.other, both=True)
    assert paged(7) == paged(30)


def test_the_project_stands_before_a_global_memory_on_its_subject(memory):
    own = memory.memorize("In this repository we indent code with tabs, because the generator does.")
    shared = memory.memorize("Indent code with four spaces", level="global")
    assert [r.id for r in memory.remember("how to indent code").results] == [own.id, shared.id]
    assert [r.id for r in memory.remember("how to indent code", level="global").results] == [shared.id]
    assert [r.id for r in memory.remember("how to indent code", level="project").results] == [own.id]


def test_turns_never_crowd_out_a_memory(memory, talk):
    saved = memory.memorize("Releases go out on Tuesdays")
    chatter = (f"user: When do we deploy, asks visitor {n}. {'Nobody here knows. ' * 30}" for n in range(30))
    talk("noise", "2026-01-01", *chatter)
    found = memory.remember("when do we deploy")
    assert saved.id in [result.id for result in found.results[:2]]
    own = {r.id: r.score for r in memory.remember("when do we deploy", kinds=["episode"]).results}
    behind = found.results[ids(found).index(saved.id) + 1 :]
    assert behind and all(r.score == pytest.approx(own[r.id], abs=0.005) for r in behind)


def test_a_result_has_the_same_score_wherever_it_stands(memory):
    tea = memory.memorize("Tea is at four").id
    memory.memorize("Invoices come from ledgerd", refs=[tea])
    memory.memorize("Ledgerd sends invoices hourly")
    found = memory.remember("invoices ledgerd", reinforce=False).results
    own = {r.id: r.score for r in memory.remember("invoices ledgerd", min_score=0, reinforce=False).results}
    assert {r.id: r.score for r in found} == own
    assert [r.score < 0.35 for r in found if r.via] == [True]


def test_a_correction_that_leads_keeps_its_lower_score(memory):
    old = memory.memorize("Container images are built with Docker").id
    new = memory.memorize("We switched from Docker to Podman for images").id
    first, second = memory.remember("container images").results
    assert (first.id, second.id) == (new, old) and first.score < second.score
