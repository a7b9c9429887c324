import json

import pytest

from mnemo import Mnemo
from mnemo.errors import NotFound
from tests.helpers import make_repo

pytestmark = pytest.mark.usefixtures("backend")

RULE = "Run the linter before each commit."


def test_a_name_that_ends_in_md_is_not_its_lookalike(no_model, memory):
    plain = memory.memorize("The agent that we use", name="claude")
    file = memory.memorize("Holds the build steps", name="CLAUDE.md")
    assert memory.forget("CLAUDE.md", purge=True).id == file.id
    with pytest.raises(NotFound):
        memory.forget("CLAUDE.md", purge=True)
    assert memory.show("claude").id == plain.id


@pytest.mark.parametrize("typed", ["the linter", "run-the-linter-before-each-commit.md"])
def test_words_and_a_file_name_reach_a_memory(no_model, memory, typed):
    saved = memory.memorize(RULE)
    assert memory.show(typed).id == saved.id


@pytest.mark.parametrize("typed", ["\udcff", "a\0b", ".md"])
def test_a_name_that_is_no_text_is_not_found(no_model, memory, typed):
    memory.memorize(RULE)
    with pytest.raises(NotFound):
        memory.forget(typed)


def test_a_name_or_type_that_is_not_applied_is_reported(no_model, memory):
    memory.memorize(RULE, name="lint")
    other = memory.memorize("Ruff is the linter.", name="lint")
    assert any(other.name in warning for warning in memory.warnings)
    memory.memorize(RULE, type="feedback", name="rule")
    assert len([warning for warning in memory.warnings if "stored before" in warning]) == 2
    memory.memorize(RULE)
    assert not any("stored before" in warning for warning in memory.warnings)


def test_memorizing_a_note_keeps_its_type(no_model, memory):
    noted = memory.note(RULE, type="feedback")
    assert memory.memorize(RULE).id == noted.id
    assert memory.show(noted.id).type == "feedback"


def test_memorizing_a_displaced_note_gives_it_the_full_standing(no_model, memory):
    for number in range(7):
        memory.note(f"Urgent matter {number}", attention=0.9)
    [displaced] = memory.note(RULE, attention=0.1).displaced
    memory.memorize(RULE, type="feedback", name="lint")
    shown = memory.show("lint")
    assert (shown.id, shown.type) == (displaced.id, "feedback")
    assert shown.strength >= 0.5


def test_a_rule_merged_into_a_note_stays_a_rule(memory):
    rule = memory.memorize(RULE, type="feedback")
    noted = memory.note(f"{RULE} It is quick.")
    assert [(entry.id, entry.other) for entry in memory.consolidate().merged] == [(rule.id, noted.id)]
    kept = memory.show(noted.id)
    assert (kept.type, kept.source, kept.strength) == ("feedback", "memorize", 0.5)


def test_a_purge_follows_a_chain_of_merges(memory):
    text = RULE
    memory.memorize(text)
    for more in ("It is quick.", "It is strict."):
        text = f"{text} {more}"
        longest = memory.memorize(text)
        assert len(memory.consolidate().merged) == 1
    memory.forget(longest.id, purge=True)
    assert memory.reflect(archived=True).memories == []


def test_a_purge_names_the_memories_that_still_hold_the_text(memory):
    shorter, longer = memory.memorize(RULE), memory.memorize(f"{RULE} It is quick.")
    shared = memory.memorize(RULE, level="global")
    memory.consolidate()
    memory.forget(shorter.id, purge=True)
    assert sorted(warning.split()[-1] for warning in memory.warnings) == sorted([longer.id, shared.id])


def test_a_global_purge_reaches_the_conversations_of_every_project(no_model, memory, home, tmp_path):
    turn = {"session": "s", "id": "1", "speaker": "user", "text": f"So. {RULE}", "time": "2026-03-01"}
    (tmp_path / "turns.jsonl").write_text(json.dumps(turn))
    other = Mnemo(home=home, project=make_repo(tmp_path / "other"))
    other.import_(tmp_path / "turns.jsonl", format="turns")
    memory.forget(memory.memorize(RULE, level="global").id, purge=True)
    assert other.show("s").turns[0].text == "So. [purged]"


def test_a_report_whose_words_stand_in_an_earlier_one_is_kept(no_model, memory):
    for text in ("Not all tests pass", "all tests pass", "all tests pass"):
        memory.report("release", text)
    assert memory.show("release").report == "Not all tests pass\n\nall tests pass"


def test_a_repeated_note_changes_its_type_only_when_one_is_given(no_model, memory):
    for type in (None, "feedback", None):
        noted = memory.note(RULE, type=type)
    assert memory.show(noted.id).type == "feedback"
