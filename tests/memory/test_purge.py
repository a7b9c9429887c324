"""A purge reaches what came of the thing purged, here, on other homes and for other users."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from mnemo import Mnemo
from mnemo.errors import NotFound
from mnemo.records import Filter, derived_id
from mnemo.storage.clone import SyncFailed
from mnemo.storage.home import QueueFiles
from tests.helpers import commit, git, make_repo, write
from tests.memory.stored import held_in, rows_of

pytestmark = pytest.mark.usefixtures("no_model")

RULE = "From now on, never deploy to xylophonix on a Friday."


def only_note(memory):
    (note,) = memory.review().pending
    return note


def texts(memory):
    return sorted(it.text for it in memory.reflect(all=True).memories)


@pytest.mark.parametrize("promoted", [False, True])
def test_a_conversation_takes_its_captured_notes_along(stored, memory, talk, promoted):
    transcript = talk(memory, RULE)
    talk(memory, "From now on, always run the linter first.", session="s2")
    if promoted:
        memory.remember("deploy to xylophonix on a Friday"), memory.consolidate()
        assert any("xylophonix" in text for text in texts(memory))
    memory.forget("s1", purge=True)
    memory.import_(transcript, format="claude")
    assert "xylophonix" not in stored()
    assert "linter" in only_note(memory).text
    talk(memory, RULE, session="s3")
    assert len(memory.review().pending) == 2


def test_an_approved_memory_outlives_its_conversation_and_is_named(stored, memory, talk):
    talk(memory, RULE)
    id = memory.approve(only_note(memory).id).id
    memory.forget("s1", purge=True)
    assert any(f"mnemo forget --purge {id}" in warning for warning in memory.warnings)
    assert "xylophonix" in memory.show(id).text


def test_what_another_conversation_merged_into_a_purged_one_stands_again(memory, talk):

    talk(memory, RULE), talk(memory, "From now on, never deploy on a Friday.", session="s2")
    store = memory.workspace().stores("project")[0]
    shorter, longer = sorted(store.get(it.id for it in memory.review().pending), key=lambda it: len(it.text))
    kept = replace(longer, status="active", refs=longer.refs + shorter.refs, consolidated_from=(shorter.id,))
    merged = replace(shorter, status="archived", archived_for="merged", superseded_by=longer.id)
    store.put([kept, merged], "consolidate", "test")
    memory.forget("s1", purge=True)
    assert texts(memory) == [shorter.text]


def test_queued_work_that_cannot_be_stored_is_purged_too(memory, home):
    saved = memory.memorize(RULE)
    files, project = QueueFiles(home), memory.workspace().project.id
    for session in ("s1", "s2"):
        key = derived_id(project, session)
        job = {"session": session, "turns": [["t", "user", f"{session} walrus. {RULE}", "no date"]]}
        files.jobs.put(f"1-0000-{key}", job), files.curations.put(key, {"session": session})
    memory.forget("s1", purge=True), memory.forget(saved.id, purge=True)
    assert "s1 walrus" not in held_in(home)
    assert "s2 walrus. [purged]" in held_in(home)
    assert files.curations.names() == [derived_id(project, "s2")]


@pytest.mark.parametrize("password", ["swordfish", "Tr0ub4dor&3", "4821"])
def test_the_reply_names_what_repeats_a_password_but_not_the_password(stored, memory, talk, password):
    saved = memory.memorize(f"The door opens with {password}", name="door")
    holder, other = memory.memorize(f"{password} is due for a change"), memory.memorize("The door is red")
    talk(memory, "Go in", f"I typed {password}, and it worked.")
    memory.forget(saved.id, purge=True)
    (warning,) = memory.warnings
    assert all(part in warning for part in (holder.id, "conversation s1", "mnemo erase -"))
    assert other.id not in warning
    assert password.lower() not in warning.lower()


@pytest.mark.parametrize("by", ["name", "id"])
def test_a_memory_whose_file_was_deleted_by_hand_is_purged(memory, home, tmp_path, by):
    saved = memory.memorize("The old host is xylophonix", name="host")
    memory.revise("host", "The new host is marimbatron")
    memory.export(tmp_path / "before.tar.gz")
    Path(memory.show("host").path).unlink()
    assert memory.forget(getattr(saved, by), purge=True).id == saved.id
    memory.import_(tmp_path / "before.tar.gz")
    assert "xylophonix" not in held_in(home)
    assert "marimbatron" not in held_in(home)
    with pytest.raises(NotFound):
        memory.forget(getattr(saved, by), purge=True)


def test_a_conversation_whose_file_was_deleted_by_hand_takes_its_notes_along(memory, home, talk):
    talk(memory, RULE)
    next(home.glob("projects/*/episodes/*.md")).unlink()
    memory.forget("s1", purge=True)
    assert "xylophonix" not in held_in(home)


@pytest.mark.parametrize("episodes", [False, True])
@pytest.mark.parametrize("level", ["project", "global"])
def test_the_source_turn_goes_on_the_other_home_and_no_history_is_kept(pair, talk, level, episodes):
    a, b = pair
    a.config.set("sync.episodes", episodes), b.config.set("sync.episodes", episodes)
    transcript = talk(b, "The staging host is called xylophonix. Thanks.")
    b.memorize("The staging host is called xylophonix", name="host", level=level), b.memorize("Kept")
    b.revise("host", "The staging host has moved")
    b.sync(), a.sync()
    b.revise("host", "The staging host is called xylophonix")
    b.sync(), a.sync()
    a.forget("host", purge=True)
    assert "xylophonix" not in held_in(a.home)
    assert a.sync_status().pending == 1 + episodes
    a.sync(), b.sync(), b.import_(transcript, format="claude"), a.sync()
    assert "xylophonix" not in held_in(a.home) + held_in(b.home)
    assert b.show("s1").turns[0].text == "[purged]. Thanks."
    a.revise("kept", "Kept, and revised")
    a.sync()
    assert (b.sync().conflicts, texts(b)) == ([], ["Kept, and revised"])


def test_a_purged_conversation_takes_its_notes_along_on_the_other_home(pair, talk):
    a, b = pair
    b.import_(talk(a, RULE), format="claude")
    a.sync(), b.sync()
    a.forget("s1", purge=True)
    a.sync(), b.sync()
    assert "xylophonix" not in held_in(b.home)


def test_a_failed_sync_brings_no_history_back_and_loses_no_base(pair, tmp_path):
    a, b = pair
    a.memorize(RULE, name="rule"), a.memorize("First", name="kept"), a.sync(), b.sync()
    a.forget("rule", purge=True), b.revise("kept", "Second"), b.sync()
    write(tmp_path, {"remote.git/hooks/pre-receive": "#!/bin/sh\nexit 1\n"})
    (hook := tmp_path / "remote.git/hooks/pre-receive").chmod(0o755)
    with pytest.raises(SyncFailed):
        a.sync()
    assert "xylophonix" not in held_in(a.home)
    hook.unlink()
    assert (a.sync().conflicts, texts(a)) == ([], ["Second"])
    assert "xylophonix" not in held_in(a.home)
    assert "xylophonix" in git(tmp_path / "remote.git", "log", "-p", "main")


def test_a_shared_memory_is_purged_from_the_conversation_of_its_author(on_postgres, repo, tmp_path, talk):
    ana, ben = (Mnemo(tmp_path / user, repo, user=user) for user in ("ana", "ben"))
    transcript = talk(ana, RULE, "Understood.")
    ben.forget(ana.approve(only_note(ana).id).id, purge=True)
    ana.import_(transcript, format="claude")
    assert "xylophonix" not in rows_of(on_postgres)
    assert [turn.text for turn in ana.show("s1").turns] == ["[purged]", "Understood."]


def test_purging_a_private_note_leaves_other_users_alone(on_postgres, repo, tmp_path, talk):
    ana, ben = (Mnemo(tmp_path / user, repo, user=user) for user in ("ana", "ben"))
    talk(ana, RULE)
    ben.forget(ben.note(RULE).id, purge=True)
    assert ana.show("s1").turns[0].text == RULE
    assert ben.warnings == []


def test_an_older_archive_does_not_bring_a_purged_text_back_in_a_report(stored, memory, tmp_path):
    saved = memory.memorize(RULE)
    memory.report("s1", f"We agreed. {RULE}", title=RULE)
    memory.export(tmp_path / "before.tar.gz")
    memory.forget(saved.id, purge=True)
    memory.import_(tmp_path / "before.tar.gz")
    assert "xylophonix" not in stored()
    assert memory.show("s1").report == "We agreed. [purged]"


def test_a_remote_that_is_replaced_after_a_purge_is_filled_without_the_text(pair, tmp_path):
    a, b = pair
    a.memorize(RULE, name="rule"), a.memorize("Kept"), a.sync(), b.sync()
    a.forget("rule", purge=True), a.sync(), b.sync()
    shutil.rmtree(tmp_path / "remote.git"), git(tmp_path, "init", "-q", "--bare", "remote.git")
    a.sync(), b.memorize("New"), b.sync(), a.sync()
    assert texts(a) == texts(b) == ["Kept", "New"]
    assert "xylophonix" not in git(tmp_path / "remote.git", "log", "-p", "main")


def test_a_purged_cue_is_not_offered_again(memory, repo):
    commit(repo, {"door.py": 'def open_door():\n    """Knock three times."""\n    return 3\n'})
    memory.learn()
    store = memory.workspace().stores("project")[0]
    cue = store.memories(Filter(statuses=("inbox",)))[0]
    memory.forget(cue.id, purge=True)
    memory.learn()
    assert cue.text not in [it.text for it in store.memories(Filter())]


def test_a_purge_names_the_files_of_a_person_that_it_leaves(memory, tmp_path):
    folder = Path(memory.show(memory.memorize("Unrelated.").id).path).parent
    text = "The vault is behind the painting."
    write(tmp_path, {"notes/vault.md": text})
    write(folder, {"vault.md~": text, "old/copy.txt": f"Once: {text}", "other.txt": "Unrelated."})
    (folder / "vault.md").symlink_to(tmp_path / "notes/vault.md")
    memory.forget("vault", purge=True)
    named = {Path(it.partition(" is a file of yours")[0]) for it in memory.warnings}
    assert named == {tmp_path / "notes/vault.md", folder / "vault.md~", folder / "old/copy.txt"}
    assert all(text in path.read_text() for path in named)


def test_a_purge_by_id_does_not_repeat_the_text_in_its_name(memory, cli):
    id = memory.memorize("Tigerlily77 opens the vault.").id
    assert cli("forget", "--purge", id) == {"id": id, "name": id, "status": "purged"}


def test_the_versions_of_a_deleted_file_can_be_purged_after_a_merge(memory, home, tmp_path):
    other = Mnemo(home, make_repo(tmp_path / "other"))
    memory.memorize("Here."), other.memorize("The first wording, xylophonix.", name="gone")
    other.revise("gone", "The second wording.")
    Path(other.show("gone").path).unlink()
    memory.merge_projects("other", ".")
    memory.forget("gone", purge=True)
    assert "xylophonix" not in held_in(home)
