"""However two records come to hold one text, one remains, with all that both had."""

from dataclasses import replace

import pytest

from mnemo import Mnemo, dates
from mnemo.records import Filter
from tests.helpers import make_repo

RULE = "Never mock the database in tests"
pytestmark = pytest.mark.usefixtures("backend", "no_model")


def store_of(memory):
    return memory.workspace().stores("project")[0]


def only(memory):
    (kept,) = store_of(memory).memories(Filter())
    return kept


def use(memory, times):
    for _ in range(times):
        assert memory.remember("mock the database").results


def copy_beside(memory, id, **changes):
    """A second record with one text, as a file written by hand or an older release leaves it."""
    store = store_of(memory)
    copy = replace(store.get([id])[0], id="c" * 16, name="copy", created_at=dates.now(), **changes)
    return store.put([copy], "import", "test")[0]


@pytest.mark.parametrize("folded", [False, True])
def test_merged_projects_keep_the_stronger_type_and_the_summed_use(memory, tmp_path, folded):
    memory.memorize(RULE, tags=["a"])
    use(memory, 2)
    with Mnemo(memory.home, make_repo(tmp_path / "blog")) as blog:
        blog.memorize(RULE, type="feedback", tags=["b"])
        use(blog, 5)
        if folded:
            blog.consolidate()
    memory.merge_projects("blog", ".")
    for _ in range(2):
        assert (only(memory).type, only(memory).access_count, only(memory).tags) == (
            "feedback",
            7,
            ("a", "b"),
        )
        memory.consolidate()


def test_importing_an_archive_again_does_not_sum_again(memory, repo, tmp_path, monkeypatch):
    memory.memorize(RULE)
    use(memory, 2)
    with monkeypatch.context() as patch:
        patch.setenv("MNEMO_STORAGE_BACKEND", "local")
        with Mnemo(tmp_path / "other", repo) as other:
            other.memorize(RULE, type="feedback")
            use(other, 3)
            other.export(tmp_path / "other.tar.gz")
    for _ in range(2):
        memory.import_(tmp_path / "other.tar.gz")
        memory.consolidate()
        assert (only(memory).type, only(memory).access_count) == ("feedback", 5)


def test_restoring_a_text_that_was_memorized_again_leaves_one(memory):
    first = memory.memorize(RULE, type="feedback")
    use(memory, 2)
    memory.consolidate()
    memory.forget(first.id)
    second = memory.memorize(RULE, tags=["again"])
    use(memory, 1)
    for id in (first.id, second.id, second.id):
        restored = memory.restore(id)
        assert (restored.id, restored.status) == (only(memory).id, "active")
        assert (only(memory).type, only(memory).tags, only(memory).access_count) == (
            "feedback",
            ("again",),
            3,
        )


@pytest.mark.parametrize("verb", ["memorize", "note"])
def test_revising_to_the_text_of_another_leaves_one(memory, verb):
    rule = memory.memorize(RULE, type="feedback")
    other = getattr(memory, verb)("Mock nothing", tags=["tests"])
    assert memory.revise(other.id, RULE).id == rule.id
    assert "now one" in memory.warnings[0]
    assert (only(memory).type, only(memory).tags, only(memory).status) == ("feedback", ("tests",), "active")


@pytest.mark.parametrize("text", [RULE, "Mock nothing"])
def test_approving_what_is_already_kept_leaves_one(memory, text):
    rule = memory.memorize(RULE)
    note = copy_beside(memory, rule.id, text=text, status="inbox", source="capture", confirmed=False)
    assert memory.approve(note.id, None if text == RULE else RULE).id == only(memory).id == rule.id


@pytest.mark.parametrize("status", ["inbox", "active"])
def test_consolidation_merges_copies_without_a_model(memory, status):
    rule = memory.memorize(RULE)
    memory.consolidate()
    copy_beside(memory, rule.id, status=status, type="feedback")
    assert [(it.name, it.other) for it in memory.consolidate().merged] == [("copy", rule.id)]
    assert only(memory).type == "feedback"


def test_a_note_that_is_pushed_out_joins_the_memory_that_it_repeats(memory):
    memory.config.set("inbox.capacity", 1)
    rule = memory.memorize(RULE)
    copy_beside(memory, rule.id, status="inbox", source="note")
    assert [it.id for it in memory.note("Something else").displaced] == [rule.id]
    assert store_of(memory).count(Filter(statuses=("active",))) == 1
