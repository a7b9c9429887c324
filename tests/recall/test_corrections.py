import re
from datetime import UTC, datetime, timedelta

import pytest

from mnemo.recall import corrections
from mnemo.recall.corrections import LIKELY, announces_change, relation
from mnemo.records import Memory, Ref

NOW = datetime(2026, 3, 14, tzinfo=UTC)


def pair(earlier, later, refs=()):
    old = Memory("a", "a", earlier, "project", "p", NOW - timedelta(days=1))
    return old, Memory("b", "b", later, "project", "p", NOW, refs=refs)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("Images are built with Docker.", "We switched from Docker to Podman for building images."),
        ("The standup is at nine.", "The standup is now at ten."),
        ("Errors go to Rollbar.", "Errors no longer go to Rollbar; use Honeybadger."),
        ("Passwords are hashed with bcrypt.", "Hash passwords with argon2 instead of bcrypt."),
        ("数据库连接池上限是二十", "数据库连接池上限改为五十"),
    ],
)
def test_announced_changes(earlier, later):
    assert announces_change(*pair(earlier, later))
    assert not announces_change(*pair(later, earlier))


@pytest.mark.parametrize(
    ("earlier", "later", "conflict"),
    [
        ("The rate limit is 100", "The rate limit is 500", True),
        ("Deploy on Fridays", "Never deploy on Fridays", True),
        ("Tokens expire after 2 hours.", "Lifetime of tokens: 20 minutes.", True),
        ("The staging pool size is 15", "The production pool size is 60", False),
        ("The staging pool size is 15", "The production pool size is now 60", False),
        ("The mail queue has 4 workers", "The report queue has 2 workers", False),
        ("Shard 1 listens on 5001", "Shard 2 listens on 5002", False),
    ],
)
def test_conflicts_and_siblings(earlier, later, conflict):
    assert (relation(*pair(earlier, later), 0.85) >= LIKELY) is conflict


def test_a_person_may_say_that_both_stand():
    both = pair("The rate limit is 100", "The rate limit is 500", (Ref("memory", "a", "siblings"),))
    assert relation(*both, 0.95) == 0


def test_an_older_memory_corrects_nothing():
    assert relation(*pair("The rate limit is 100", "The rate limit is 500")[::-1], 0.95) == 0


CHANGES = [
    ("Deploys go out on Tuesdays", "Deploys go out on Fridays"),
    ("Indent Python code with tabs", "Indent Python code with spaces"),
    ("Install packages with npm", "Install packages with pnpm"),
    ("The standup is at 9:30 every day", "The standup is at 10:15 every day"),
    ("Frontend unit tests run on Jest", "Jest has been removed; frontend unit tests now run under Vitest"),
]
BOTH_TRUE = [
    ("Max line length is 120", "iter_lines keeps the trailing newline"),
    ("The mail queue has 4 workers", "The report queue has 2 workers"),
]


@pytest.mark.parametrize("searched_whole", [2000, 0], ids=["small store", "large store"])
def test_recall_the_context_and_consolidate_name_the_same_pairs(memory, monkeypatch, searched_whole):
    monkeypatch.setattr(corrections, "SEARCHED_WHOLE", searched_whole)
    saved = [[memory.memorize(text).id for text in both] for both in CHANGES + BOTH_TRUE]
    true = {(old, new) for old, new in saved[: len(CHANGES)]}

    def named_later():
        found = memory.remember("anything", min_score=0, limit=50, budget=0, reinforce=False).results
        return {(result.id, later) for result in found for later in result.later}

    assert named_later() == true
    marked = re.findall(r"\((\w{8}), see later (\w{8})\)", memory.context(0).text)
    assert set(marked) == {(old[:8], new[:8]) for old, new in true}
    for dry_run in (True, False):
        assert {(it.other, it.id) for it in memory.consolidate(dry_run=dry_run).conflicts} == true
    assert named_later() == true


def test_a_note_that_has_no_vector_yet_corrects_a_memory(memory):
    old = memory.memorize("The upload limit is 10 MB").id
    new = memory.note("The upload limit is 25 MB").id
    assert f"see later {new[:8]}" in memory.context().text
    assert [(it.other, it.id) for it in memory.consolidate(dry_run=True).conflicts] == [(old, new)]


def test_in_a_large_store_an_old_correction_is_found_by_asking_or_once_it_is_recorded(
    memory, load, monkeypatch
):
    monkeypatch.setattr(corrections, "SEARCHED_WHOLE", 0)
    old = memory.memorize("Receipts are mailed through Mailgun (OPS-771).", at="2026-01-01").id
    new = memory.memorize("Customers get their receipts by e-mail from Amazon SES.", at="2026-02-01").id
    load({"text": f"Runbook {n} is in the wiki"} for n in range(60))
    assert memory.remember("OPS-771").results[0].later == [new]
    memory.consolidate()
    found = memory.run(corrections.later_memories, memory.workspace().stores()[0].get([old]))
    assert [later.id for later in found[old]] == [new]


def test_the_parts_of_one_import_correct_each_other_only_in_so_many_words(memory, load):
    lines = [
        "Pull requests need a description of the change.",
        "Keep pull requests small, with one change each and a test for it.",
        "The upload limit is 10 MB",
        "The upload limit is 25 MB",
    ]
    assert relation(*pair(*lines[:2]), 0.7) >= LIKELY
    load({"text": text} for text in lines)
    assert [memory.show(it.id).text for it in memory.consolidate().conflicts] == lines[-1:]
