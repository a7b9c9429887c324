"""`erase` takes a string out of everything, and it does not come back."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnemo import Mnemo
from mnemo.capture.queue import enqueue
from mnemo.errors import InvalidInput
from mnemo.exchange import archive
from mnemo.storage.deletions import Erased, erasure
from mnemo.storage.home import Home
from tests.capture.transcripts import exchange, save
from tests.helpers import commit, files_holding, make_repo, snapshot, write
from tests.memory.stored import held_in, rows_of

pytestmark = pytest.mark.usefixtures("no_model")

SECRET = "Xylophonix'77&marimba"


def fill(memory, talk):
    """Puts the string into every part of a record, and returns the transcript that holds it."""
    memory.memorize(f"The way into the old staging {SECRET} still works", tags=[SECRET, "ops"])
    revised = memory.memorize(f"Once it was {SECRET.upper()}", level="global")
    memory.revise(revised.id, "It has changed")
    memory.forget(memory.memorize(f"{'long ' * 21}{SECRET}", name=SECRET).id)
    memory.note(f"Try {SECRET} next")
    transcript = talk(memory, f"Use {SECRET} to get in", f"I used {SECRET}.")
    memory.report("s1", f"We used {SECRET}", title=f"About {SECRET}")
    return transcript


def test_it_is_gone_from_every_project_and_stays_out(stored, memory, home, talk, tmp_path):
    transcript = fill(memory, talk)
    other = Mnemo(home, make_repo(tmp_path / "blog"))
    other.memorize(f"Here too: {SECRET}", name="too")
    memory.export(tmp_path / "before.tar.gz")
    preview = memory.erase(SECRET, dry_run=True)
    assert "xylophonix" in stored()
    assert memory.erase(SECRET).holders == preview.holders
    assert sorted(it.kind for it in preview.holders) == ["conversation", *["memory"] * 5]
    assert "xylophonix" not in stored()
    assert other.show("too").text == "Here too: (erased)"
    assert memory.show("the-way-into-the-old-staging-erased").tags == ["(erased)", "ops"]

    memory.import_(transcript, format="claude"), memory.import_(tmp_path / "before.tar.gz")
    talk(memory, f"Once more, {SECRET}", session="s2"), memory.memorize(f"And {SECRET}")
    assert "xylophonix" not in stored()
    assert [turn.text for turn in memory.show("s1").turns] == ["Use (erased) to get in", "I used (erased)."]
    assert memory.erase(SECRET).holders == []


def test_a_persons_files_lose_the_string_and_nothing_else(memory, home):
    memory.memorize("First", level="global")
    mine = (
        "---\n# was Xylophonix77\npin: Xylophonix77\n---\nDB_PASSWORD=Xylophonix77\nAPI_PASSWORD=Other2025x\n"
    )
    files = {"mine.md": mine, "Xylophonix77.md": "---\n# why\n---\nNamed", "old/a.txt": "a Xylophonix77 b"}
    write(home / "global", files | {"broken.md": "---\n[Xylophonix77\n---\ntext"})
    id = memory.show("Xylophonix77").id
    Home(home).record_failure("capture", "It choked on Xylophonix77")
    memory.erase("Xylophonix77")
    assert "xylophonix" not in held_in(home)
    assert (home / "global/mine.md").read_text() == mine.replace("Xylophonix77", "(erased)")
    assert (home / "global/old/a.txt").read_text() == "a (erased) b"
    assert "# why" in Path(memory.show(id).path).read_text()


def test_ids_and_dates_that_happen_to_match_are_left_whole(memory):
    saved = memory.memorize("It ended on 2026-03-04", at="2026-03-04", name="end")
    before = memory.show("end")
    memory.erase("2026-03-04"), memory.erase(saved.id[2:14])
    after = memory.show("end")
    assert (after.id, after.created_at, after.text) == (saved.id, before.created_at, "It ended on (erased)")


def test_the_code_index_forgets_it_and_what_cannot_be_changed_is_named(memory, home, repo):
    commit(repo, {"door.py": 'def open_door():\n    """Knock with Xylophonix77."""\n'})
    memory.learn(), commit(repo, {"door.py": "def open_door():\n    pass\n"})
    memory.erase("Xylophonix77")
    assert "xylophonix" not in held_in(home)
    assert "door.py" in repr(memory.remember("open_door"))
    write(home, {"mnemo.toml": "# Marimba2026\n"})
    memory.erase("Marimba2026")
    assert any("mnemo.toml still holds it" in warning for warning in memory.warnings)


@pytest.mark.parametrize("episodes", [False, True])
def test_it_travels_to_synced_homes_and_no_sync_brings_it_back(pair, talk, episodes):
    a, b = pair
    a.config.set("sync.episodes", episodes), b.config.set("sync.episodes", episodes)
    fill(b, talk), b.sync(), a.sync()
    a.erase(SECRET)
    assert "xylophonix" not in held_in(a.home)
    b.memorize(f"Written meanwhile: {SECRET}", name="late"), b.sync()
    assert [a.sync().conflicts, b.sync().conflicts, a.sync().conflicts] == [[], [], []]
    assert "xylophonix" not in held_in(a.home) + held_in(b.home)
    assert a.show("late").text == "Written meanwhile: (erased)"
    assert (b.sync().pushed, a.sync().pushed) == (0, 0)


def test_on_postgres_it_changes_what_is_shared_and_ones_own(on_postgres, repo, tmp_path):
    ana, ben = (Mnemo(tmp_path / user, repo, user=user) for user in ("ana", "ben"))
    shared, private = ana.memorize("Knock with Xylophonix77"), ana.note("Mine is Xylophonix77")
    assert [it.id for it in ben.erase("Xylophonix77").holders] == [shared.id]
    assert (ana.show(shared.id).text, ana.show(private.id).text) == (
        "Knock with (erased)",
        "Mine is Xylophonix77",
    )
    ana.erase("Xylophonix77")
    assert "xylophonix" not in rows_of(on_postgres)


@pytest.mark.parametrize(
    "text", ["", "abc1", "  the   ", "password", "of the", "--------", "erased", "invoices"]
)
def test_a_short_or_common_string_is_refused(memory, home, text):
    write(home / "global", {f"{n}.md": f"Invoices of the {n}th" for n in range(25)})
    memory.memorize("The password is erased", level="global")
    before = snapshot(home)
    with pytest.raises(InvalidInput):
        memory.erase(text)
    assert snapshot(home) == before


@given(st.text(), st.text(min_size=6, max_size=30), st.text())
def test_a_fingerprint_finds_its_string_in_any_text(before, secret, after):
    assert "(erased)" in Erased([erasure(secret)]).text(before + secret + after)
    assert Erased([erasure(secret + "1")]).text(secret + "2") == secret + "2"


def test_the_command_reads_standard_input_and_previews(cli, home):
    id = cli("memorize", "Knock with Xylophonix77")["id"]
    preview = cli("erase", "Xylophonix77", "--dry-run")
    assert ([it["id"] for it in preview["holders"]], preview["dry_run"]) == ([id], True)
    assert "xylophonix" in held_in(home)
    assert "xylophonix" not in cli.run("erase", "-", input="Xylophonix77\n").stdout.lower()
    assert "xylophonix" not in held_in(home)
    assert cli.error("erase", "the")["code"] == "invalid_input"


def test_a_restored_backup_does_not_send_it_again(pair, tmp_path):
    a, b = pair
    a.memorize("Knock with Xylophonix77", name="door"), a.sync(), b.sync()
    a.memorize("Xylophonix77 was never synced")
    shutil.copytree(a.home / "projects", tmp_path / "backup")
    a.erase("Xylophonix77"), a.sync(), b.sync()
    shutil.rmtree(a.home / "projects"), shutil.copytree(tmp_path / "backup", a.home / "projects")
    a.sync(), b.sync()
    assert "xylophonix" not in held_in(a.home) + held_in(b.home)
    assert b.show("door").text == "Knock with (erased)"


def test_an_archives_waiting_turns_arrive_without_it(started, memory, repo, tmp_path):
    other = Mnemo(tmp_path / "other", repo)
    path = save(tmp_path / "s1.jsonl", exchange("claude", f"Use {SECRET} to get in", "Done.", cwd=repo))
    enqueue(other.workspace(), "claude", "s1", path, final=False)
    (tmp_path / "other.tar.gz").write_bytes(archive.pack(other.workspace())[0])  # As when the queue is stuck.
    assert files_holding(other.home / "queue", "Xylophonix")
    memory.memorize(f"It is {SECRET}"), memory.erase(SECRET)
    memory.import_(tmp_path / "other.tar.gz")
    assert not files_holding(memory.home, "Xylophonix")
