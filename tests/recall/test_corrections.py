import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from mnemo import Mnemo
from mnemo.errors import NotFound
from mnemo.recall import comparing, corrections
from mnemo.records import Ref

CHANGES = [
    ("Deploys go out on Tuesdays", "Deploys go out on Fridays", "which day do deploys go out"),
    ("Indent Python code with tabs", "Indent Python code with spaces", "how is Python code indented"),
    ("Install packages with npm", "Install packages with pnpm", "how do I install packages"),
    ("The default branch is main", "The default branch is master", "what is the default branch"),
    ("The standup is at 9:30 every day", "The standup is at 10:15 every day", "when is the standup"),
    ("The live environment is called prod", "The live environment is called production", "live environment"),
    (
        "Frontend tests run on Jest",
        "Jest has been removed; frontend tests now run under Vitest",
        "frontend tests",
    ),
]
BOTH_TRUE = [
    ("Max line length is 120", "iter_lines keeps the trailing newline"),
    ("The ingest queue has 3 consumers", "The export queue has 9 consumers"),
]
OLD, NEW, UNRELATED = (
    "The upload limit is 10 MB",
    "The upload limit is 25 MB",
    "Invoices are numbered by year",
)


def conflicts(memory):
    return [(it.other, it.id) for it in memory.conflicts().conflicts]


def later(memory):
    found = [
        result
        for stored in memory.reflect(all=True).memories
        for result in memory.remember(stored.text, budget=0, reinforce=False).results
        if result.id == stored.id
    ]
    return [(result.id, id) for result in found for id in result.later]


def edit_by_hand(memory, id, text):
    record = memory.show(id)
    Path(record.path).write_text(Path(record.path).read_text().replace(record.text, text))


@pytest.mark.parametrize("provider", ["onnx", "none"])
def test_plain_changes_are_listed_everywhere_and_the_newer_leads(memory, monkeypatch, provider):
    monkeypatch.setenv("MNEMO_EMBEDDING_PROVIDER", provider)
    saved = [[memory.memorize(text) for text in texts[:2]] for texts in CHANGES + BOTH_TRUE]
    true = {(old.id, new.id) for old, new in saved[: len(CHANGES)]}

    assert set(later(memory)) == set(conflicts(memory)) == true
    for dry_run in (True, False):
        assert {(it.other, it.id) for it in memory.consolidate(dry_run=dry_run).conflicts} == true
    start = memory.context(0).text
    assert set(re.findall(r"\((\w{8}), see later (\w{8})\)", start)) == {(a[:8], b[:8]) for a, b in true}
    for (old, new), (*_, cue) in zip(saved, CHANGES, strict=False):
        assert (new.similar[0].id, new.similar[0].likelihood >= corrections.LIKELY) == (old.id, True)
        assert [it.id for it in memory.remember(cue, reinforce=False).results[:2]] == [new.id, old.id]
        assert start.index(f"({new.id[:8]})") < start.index(f"({old.id[:8]},")
    assert saved[len(CHANGES)][1].similar == []


def test_a_look_up_compares_nothing(backend, no_model, memory, load, monkeypatch):
    old = memory.memorize(OLD, at="2026-01-01").id
    load([{"text": NEW}])
    monkeypatch.setattr(comparing, "compared", None)
    [pair] = conflicts(memory)
    assert pair[0] == old and later(memory) == [pair] and "see later" in memory.context().text


def test_the_date_decides_and_not_the_order_of_arrival(no_model, memory, load):
    new = memory.memorize(NEW, at="2026-02-01").id
    load([{"text": OLD, "created_at": "2026-01-01"}])
    assert [(it.other_text, it.id) for it in memory.conflicts().conflicts] == [(OLD, new)]


def test_a_note_that_has_no_vector_yet_corrects_a_memory(memory):
    old, new = memory.memorize(OLD).id, memory.note(NEW).id
    assert [(it.other, it.id) for it in memory.consolidate(dry_run=True).conflicts] == [(old, new)]
    assert f"see later {new[:8]}" in memory.context().text


def test_what_was_judged_by_words_is_judged_again_with_the_model(memory, monkeypatch):
    monkeypatch.setenv("MNEMO_EMBEDDING_PROVIDER", "none")
    memory.memorize("The team sync starts at 11am"), memory.memorize("Team sync is at 2pm")
    [by_words] = memory.conflicts().conflicts
    monkeypatch.delenv("MNEMO_EMBEDDING_PROVIDER")
    memory.remember("team sync")
    [by_meaning] = memory.conflicts().conflicts
    assert by_meaning.id == by_words.id and by_meaning.likelihood != by_words.likelihood


def test_the_rules_of_one_file_stand_together(no_model, memory, repo):
    (repo / "AGENTS.md").write_text("- Never reply to an issue.\n- Never create an issue.\n")
    memory.import_(repo / "AGENTS.md")
    assert len(memory.reflect().memories) == 2 and conflicts(memory) == []


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("edit", [edit_by_hand, lambda memory, id, text: memory.revise(id, text)])
def test_an_edit_to_either_side_is_judged_afresh(no_model, memory, side, edit):
    pair = memory.memorize(OLD).id, memory.memorize(NEW).id
    edit(memory, pair[side], UNRELATED)
    assert later(memory) == conflicts(memory) == []
    edit(memory, pair[side], "The upload limit is 50 MB")
    assert later(memory) == conflicts(memory) == [pair]

    memory.settle(*pair, both=True)
    assert later(memory) == conflicts(memory) == []
    edit(memory, pair[side], "The upload limit is 75 MB")
    assert later(memory) == conflicts(memory) == [pair]


def test_a_settle_can_be_undone(backend, no_model, memory):
    old, new = memory.memorize(OLD).id, memory.memorize(NEW).id
    for both, undo in ((False, lambda: memory.restore(old)), *((it, None) for it in (False, True))):
        memory.settle(new, old, both=both)
        assert conflicts(memory) == []
        undo() if undo else memory.settle(new, old, undo=True)
        assert later(memory) == conflicts(memory) == [(old, new)]
    with pytest.raises(NotFound, match="was not settled"):
        memory.settle(new, old, undo=True)


def test_a_memory_stays_corrected_when_its_correction_is_superseded(no_model, memory):
    old, new = memory.memorize(OLD).id, memory.memorize(NEW).id
    newest = memory.memorize("Files of any size go straight to S3", supersedes=new).id
    assert later(memory) == conflicts(memory) == [(old, newest)]


def test_the_commands_list_and_settle_several(no_model, cli, memory):
    *older, new = (memory.memorize(f"The upload limit is {size} MB").id for size in (10, 25, 50))
    listed = cli("conflicts", "--limit", "1", "--offset", "1", "--level", "project")
    assert listed["total"] >= 2 and {"text", "other_text", "likelihood"} < listed["conflicts"][0].keys()
    with pytest.raises(NotFound):
        memory.settle(new, [older[0], "no such memory"])
    cli("settle", new, *older, "--both")
    assert conflicts(memory) == []
    cli("settle", new, *older, "--undo")
    cli("settle", new, *older)
    assert [it.id for it in memory.reflect().memories] == [new]


def test_long_texts_are_listed_from_where_they_part(no_model, memory):
    opening = "The importer reads each file twice, and then checks every row against the schema. " * 4
    memory.memorize(opening + OLD), memory.memorize(opening + NEW)
    [it] = memory.conflicts().conflicts
    assert it.text.endswith(NEW) and it.other_text.endswith(OLD) and len(it.text) < 150


@pytest.mark.parametrize("at_once", [100, 0], ids=["small", "large"])
def test_a_store_of_the_last_release_gets_its_pairs_and_loses_its_false_ones(
    no_model, memory, monkeypatch, at_once
):
    asked = []
    monkeypatch.setattr("mnemo.background.start", lambda _ws, *command: asked.append(command))
    old, new, other = (memory.memorize(text).id for text in (OLD, NEW, UNRELATED))
    store = memory.workspace().stores()[0]
    store.put([replace(store.get([other])[0], refs=(Ref("memory", old, "conflicts"),))], "consolidate", "")
    store.keep_pairs({new: []}, {})
    monkeypatch.setattr(corrections, "AT_ONCE", at_once)
    monkeypatch.setattr(corrections, "IN_A_HURRY", at_once)

    assert re.findall(r"see later (\w+)", memory.context().text) == [new[:8]]
    assert later(memory) == [(old, new)]
    assert (("consolidate", "--index-only") in asked) == (not at_once)
    assert [(it.other, it.id) for it in memory.consolidate().conflicts] == [(old, new)]
    assert store.get([other])[0].refs == ()


def test_a_large_import_leaves_the_comparing_to_the_background(no_model, started, memory, load, monkeypatch):
    monkeypatch.setattr(corrections, "AT_ONCE", 2)
    load([{"text": text} for text in (OLD, NEW, UNRELATED)])
    assert ("consolidate", "--index-only") in started
    monkeypatch.setattr(corrections, "FOR_A_LIST", 2)
    assert (
        memory.consolidate().conflicts == []
        and "Over 2 memories are still to be compared" in memory.warnings[0]
    )
    assert len(later(memory)) == 1
    memory.consolidate(index_only=True)
    assert len(memory.consolidate().conflicts) == 1 and not memory.warnings


def test_comparing_goes_on_where_it_was_interrupted(backend, no_model, started, memory, load, monkeypatch):
    monkeypatch.setattr(corrections, "IN_A_HURRY", 0)
    monkeypatch.setattr(corrections, "_PAGE", 1)
    old, other, new = (memory.memorize(text).id for text in (OLD, UNRELATED, NEW))
    compared, asked = comparing.compared, []

    def stopping_at_the_third(ws, store, ids, **options):
        asked.append(list(ids))
        if len(asked) == 3:
            raise KeyboardInterrupt
        return compared(ws, store, ids, **options)

    monkeypatch.setattr(comparing, "compared", stopping_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        memory.consolidate(index_only=True)
    assert conflicts(memory) == [(old, new)]
    assert asked == [[old], [other], [new], [new]]


def test_a_write_does_not_wait_for_what_others_wrote(backend, no_model, started, memory, load, monkeypatch):
    monkeypatch.setattr(corrections, "AT_ONCE", 0)
    load(
        [{"text": OLD}, *({"text": f"Invoice {number} is paid"} for number in range(corrections.IN_A_HURRY))]
    )
    monkeypatch.setattr(corrections, "AT_ONCE", 300)
    compared, asked = comparing.compared, []
    monkeypatch.setattr(comparing, "compared", lambda *it, **by: asked.append(it[2]) or compared(*it, **by))
    new = memory.memorize(NEW)
    assert [it.text for it in new.similar] == [OLD] and asked == [[new.id]]


def test_an_edit_while_all_are_compared_keeps_its_correction(
    no_model, started, memory, home, repo, monkeypatch
):
    old, new = (memory.memorize(text).id for text in (OLD, NEW))
    for number in range(4):
        memory.memorize(f"Shelf {number} holds {number * 'very '}old boxes")
    memory.close()
    shutil.rmtree(home / "cache")
    monkeypatch.setattr(corrections, "_PAGE", 4)
    edits = [f"{OLD} for now"]

    def progress(task, *_):
        if task == "Comparing" and edits:
            edit_by_hand(memory, old, edits.pop())
            memory.show(old)

    Mnemo(home, repo, progress=progress).consolidate(index_only=True)
    assert not edits and (old, new) in conflicts(memory)
