"""A restored backup is no edit: newer work comes back, and real edits still travel."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from mnemo import dates
from tests.exchange.records import active, by_text, conversations, lines, settle, stored, turn
from tests.helpers import commit, files_holding, git, write

COPIES = {"with times": shutil.copy2, "without times": shutil.copyfile}


class Backup:
    def __init__(self, memory, copy=shutil.copy2):
        self.memory, self.copy = memory, copy
        self.path = memory.home.with_name("backup")
        shutil.copytree(memory.home, self.path, ignore=shutil.ignore_patterns("cache", "locks"))

    def restore(self, *parts, over=False):
        self.memory.close()
        for part in parts:
            source, target = self.path / part, self.memory.home / part
            if source.is_file():
                self.copy(source, target)
            else:
                if not over:
                    shutil.rmtree(target)
                shutil.copytree(source, target, copy_function=self.copy, dirs_exist_ok=True)


def file_of(memory, name):
    return Path(memory.show(name).path)


def restore_file(backup, path):
    backup.restore(path.relative_to(backup.memory.home))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def visible(memory):
    return {id: (it.name, it.text, it.type, it.tags, it.status) for id, it in stored(memory).items()}


def as_the_first_release_left_it(remote, tmp_path, *homes):
    """Without the list of replaced states on the remote, and without marks in the homes."""
    git(tmp_path, "clone", "-q", remote, "web")
    for file in (tmp_path / "web").rglob("replaced.jsonl"):
        file.unlink()
    commit(tmp_path / "web", {"README.md": "Memories"})
    git(tmp_path / "web", "push", "-q")
    for home in homes:
        shutil.rmtree(home / "sync/marks")
        for state in home.rglob("state/sync.json"):
            state.write_text(json.dumps({"folders": json.loads(state.read_text())["folders"]}))


@pytest.mark.parametrize(
    ("parts", "how"),
    [
        (["projects", "global"], "with times"),
        (["projects", "global"], "without times"),
        (["projects", "global"], "over"),
        (["projects", "global"], "first release"),
        (["projects", "global", "sync"], "with times"),
        (["projects", "global"], "no history"),
    ],
)
def test_newer_work_comes_back_after_a_restore(pair, remote, tmp_path, parts, how):
    a, b = pair
    level = "global" if how in ("over", "without times") else "project"
    a.memorize("Prefers tabs", level="global")
    for name in ("corrected", "tagged", "forgotten", "revived", "purged", "unsent"):
        a.memorize(f"The first text of {name}", name=name, tags=["first"], level=level)
    a.forget("revived")
    settle(a, b)
    a.revise("unsent", "A draft that was never sent")
    backup = Backup(a, COPIES.get(how, shutil.copy2))
    a.revise("unsent", "The text that was sent")
    b.revise("corrected", "The correction"), b.revise("tagged", tags=["second"])
    b.forget("forgotten"), b.restore("revived"), b.forget("purged", purge=True)
    b.memorize("Something new", level=level)
    b.sync(), a.sync(), b.sync()
    expected = visible(b)

    if how == "first release":
        as_the_first_release_left_it(remote, tmp_path, a.home, b.home, backup.path)
    backup.restore(*parts, over=how == "over")
    if how == "no history":
        shutil.rmtree(a.home / "sync/history.git")
    assert a.sync().conflicts == []
    settle(b, a)
    assert visible(a) == expected
    assert files_holding(a.home, "first text of purged") == []


def test_one_restored_file_gives_way_and_a_purged_one_goes_again(pair):
    a, b = pair
    a.memorize("A regretted thought", name="y")
    settle(a, b)
    backup, x, y = Backup(a), file_of(a, "x"), file_of(a, "y")
    b.revise("x", "The limit is 200"), b.forget("y", purge=True)
    settle(b, a)
    restore_file(backup, x), restore_file(backup, y)
    a.sync()
    assert any("Older copies" in warning for warning in a.warnings)
    settle(a, b)
    assert list(by_text(b)) == ["The limit is 200"]
    assert files_holding(a.home, "regretted") == []


@pytest.mark.parametrize("parts", [["projects", "projects.json"], ["projects.json"]])
def test_a_restored_list_of_projects_undoes_no_rename(pair, parts):
    a, b = pair
    backup = Backup(a)
    b.rename_project(".", "store")
    b.sync(), a.sync()
    backup.restore(*parts)
    settle(a, b)
    assert [it.name for it in b.projects().projects] == ["store"]
    a.rename_project(".", "shop")
    settle(a, b)
    assert [it.name for it in b.projects().projects] == ["shop"]


def test_a_purge_reaches_a_restored_text_that_the_purging_home_never_had(pair):
    a, b = pair
    a.revise("x", "The limit is 150")
    backup = Backup(a)
    a.revise("x", "The limit is 200")
    settle(a, b)
    b.forget("x", purge=True)
    settle(b, a)
    backup.restore("projects")
    settle(a, b)
    assert stored(b) == {}


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    ("change", "texts", "tags"),
    [
        (lambda it: it.revise("x", tags=["mine"]), ["The limit is 200"], ("mine",)),
        (lambda it: it.consolidate(), ["The limit is 200"], ("api", "old")),
        (lambda it: (it.forget("x"), it.restore("x")), ["The limit is 200"], ("api", "old")),
        (lambda it: it.revise("x", "Mine"), ["Mine", "The limit is 200"], ("api", "old")),
        (
            lambda it: edit(file_of(it, "x"), "The limit is 100", "Mine"),
            ["Mine", "The limit is 200"],
            ("api", "old"),
        ),
    ],
)
def test_a_change_to_a_restored_memory_does_not_undo_what_it_never_saw(pair, whole, change, texts, tags):
    a, b = pair
    backup, x = Backup(a), file_of(a, "x")
    b.revise("x", "The limit is 200")
    b.sync(), a.sync()
    backup.restore("projects") if whole else restore_file(backup, x)
    change(a)
    settle(a, b)
    assert (active(b), by_text(b)["The limit is 200"].tags) == (texts, tags)


@pytest.mark.parametrize("by_hand", [False, True])
def test_going_back_to_an_earlier_text_on_purpose_travels(pair, by_hand):
    a, b = pair
    for old, new in (("100", "200"), ("200", "100"), ("100", "200")):
        if by_hand:
            edit(file_of(a, "x"), f"is {old}", f"is {new}")
        else:
            a.revise("x", f"The limit is {new}")
        assert (a.sync().pulled, b.sync().pulled, active(b)) == (0, 1, [f"The limit is {new}"])


def test_an_edit_by_hand_that_is_then_confirmed_is_no_conflict(pair):
    a, b = pair
    a.revise("x", "The limit is 200")
    settle(a, b)
    edit(file_of(a, "x"), "is 200", "is 300")
    a.forget("x"), a.restore("x")
    settle(a, b)
    assert active(b) == ["The limit is 300"]


def test_a_plain_file_is_left_as_written_and_its_backup_is_no_edit(pair):
    a, b = pair
    path = a.home / "global/mine.md"
    write(a.home, {"global/mine.md": "Prefers tabs\n"})
    settle(a, b)
    backup = Backup(a, shutil.copyfile)
    path.write_text("Prefers spaces\n")
    settle(a, b)
    assert path.read_text() == "Prefers spaces\n"
    restore_file(backup, path)
    settle(a, b)
    assert active(b) == ["Prefers spaces", "The limit is 100"]


def test_an_edit_travels_from_a_machine_whose_clock_is_behind(pair, monkeypatch):
    a, b = pair
    now = dates.now
    with monkeypatch.context() as patch:
        patch.setattr(dates, "now", lambda: now() + timedelta(hours=1))
        a.revise("x", "The limit is 200"), a.sync()
    b.sync()
    b.revise("x", "The limit is 300")
    settle(b, a)
    assert active(a) == ["The limit is 300"]
    b.forget("x")
    settle(b, a)
    assert active(a) == []


@pytest.mark.parametrize("whole", [False, True])
def test_a_restored_conversation_gives_way_but_forget_and_restore_travel(pair, tmp_path, whole):
    a, b = pair
    for memory in pair:
        memory.config.set("sync.episodes", True)
    turns = turn(1, "Hello"), turn(1, "A private word", session="tuesday")
    a.import_(lines(tmp_path / "t.jsonl", *turns), format="turns")
    a.report("monday", "We began")
    settle(a, b)
    backup, files = Backup(a), list(a.home.rglob("episodes/*.md"))
    b.report("monday", "We finished", title="Done"), b.forget("monday"), b.forget("tuesday", purge=True)
    settle(b, a)
    expected = conversations(b)
    backup.restore(*(["projects"] if whole else (it.relative_to(a.home) for it in files)))
    settle(a, b)
    assert conversations(a) == conversations(b) == expected
    a.restore("monday")
    settle(a, b)
    assert not conversations(b)["monday"].archived


@pytest.mark.parametrize("first", [0, 1])
def test_one_text_from_two_homes_has_the_stronger_type_and_every_use_once(pair, first):
    for memory, type, uses in zip(pair, ("project", "feedback"), (2, 3), strict=True):
        memory.memorize("Never mock the database", type=type)
        for _ in range(uses):
            memory.remember("mock the database")
    for _ in range(2):
        settle(pair[first], pair[1 - first])
        for memory in pair:
            (kept,) = (it for it in stored(memory).values() if "mock" in it.text and it.status == "active")
            assert (kept.type, kept.access_count) == ("feedback", 5)
            memory.consolidate()


def test_a_text_that_outlived_a_purge_does_not_do_so_again_from_a_backup(pair):
    a, b = pair
    a.revise("x", "The limit is 200")
    backup = Backup(a)
    b.forget("x", purge=True)
    settle(b, a)
    b.revise(by_text(b)["The limit is 200"].id, "The limit is 300")
    settle(b, a)
    backup.restore("projects")
    settle(a, b)
    assert active(b) == ["The limit is 300"]


def test_a_status_that_was_never_sent_gives_way_though_the_history_is_lost(pair):
    a, b = pair
    a.forget("x")
    backup = Backup(a)
    a.restore("x")
    settle(a, b)
    backup.restore("projects")
    shutil.rmtree(a.home / "sync/history.git")
    settle(a, b)
    assert active(b) == ["The limit is 100"]
