import os
import shutil
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemo import Mnemo
from mnemo.errors import InvalidInput, NewerFormat
from mnemo.exchange.sync.store import Reconciler
from mnemo.storage.clone import SyncFailed, SyncRepository
from mnemo.storage.local.store import LocalStore
from tests.exchange.records import (
    TOKEN,
    active,
    bare,
    by_text,
    conversations,
    history,
    lines,
    settle,
    stored,
    turn,
)
from tests.helpers import commit, files_holding, git, make_repo, write


def test_the_commands(cli, remote, home, no_model):
    assert cli("sync", "status")["url"] is None
    assert cli.error("sync")["code"] == "not_found"
    cli("memorize", "Deploys go out on Tuesdays")
    assert cli("sync", "init", "../remote.git") == {"url": str(remote), "synced_at": None, "pending": 1}
    assert cli("sync")["pushed"] == 1
    assert cli("sync", "status")["pending"] == 0
    assert "Deploys go out on Tuesdays" in history(remote)
    assert [path for path in (home / "sync").rglob("*") if path.stat().st_mode & 0o077] == []


def test_a_project_lines_up_though_its_paths_differ_and_little_else_travels(pair, remote, tmp_path):
    a, b = pair
    b.memorize("Prefers tabs", level="global")
    b.note("A passing thought")
    b.import_(lines(tmp_path / "t.jsonl", turn(1, "A private word")), format="turns")
    b.sync(), a.sync()
    assert active(a) == ["Prefers tabs", "The limit is 100"]
    assert b.remember("limit").results[0].text == "The limit is 100"
    assert not any(text in history(remote) for text in ("passing", "private", str(tmp_path)))


def test_projects_that_began_apart_on_each_machine_line_up(machine, remote):
    a, b = machine("a"), machine("b")
    for memory, text in ((a, "From A"), (b, "From B")):
        memory.memorize(text, name="same")
        memory.memorize("From both", tags=[text])
        memory.sync_init(str(remote))
    settle(a, b)
    assert active(a) == ["From A", "From B", "From both"]
    assert [it.tags for it in stored(a).values() if it.tags and it.status == "active"] == [
        ("From A", "From B")
    ]


@pytest.mark.parametrize("purge", [False, True])
def test_forgetting_reaches_every_machine_and_memorizing_again_sticks(pair, join, purge):
    a, b = pair
    a.forget("x", purge=purge)
    assert any("history" in warning for warning in a.warnings) == purge
    a.sync(), b.sync()
    c = join("c")
    assert active(a) == active(b) == active(c) == []
    assert all(bool(files_holding(it.home, "limit is 100")) != purge for it in (a, b, c))
    b.memorize("The limit is 100")
    settle(a, b, c)
    assert active(c) == ["The limit is 100"]


def test_a_purge_reaches_an_unsynced_copy_but_not_a_later_one(pair):
    a, b = pair
    b.memorize("A regretted thought")
    a.forget(a.memorize("A regretted thought").id, purge=True)
    a.forget("x", purge=True)
    a.memorize("The limit is 100")
    settle(a, b)
    assert list(by_text(b)) == ["The limit is 100"]


def test_edits_of_one_text_both_survive_and_fields_merge(pair):
    a, b = pair
    a.revise("x", "The limit is 200", tags=["api", "from-a"])
    b.revise("x", "The limit is 300", tags=["api", "old", "from-b"], type="reference")
    a.sync()
    assert b.sync().conflicts == ["x"]
    settle(a, b)
    assert active(a) == ["The limit is 200", "The limit is 300"]
    merged = by_text(a)["The limit is 200"]
    assert (merged.tags, merged.type) == (("api", "from-a", "from-b"), "reference")
    assert files_holding(a.home, "<<<<<<<") == []
    a.settle(by_text(a)["The limit is 300"].id, merged.id)
    settle(a, b)
    assert active(b) == ["The limit is 300"]


@pytest.mark.parametrize("purge", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_an_edit_outlives_a_forget_that_did_not_see_it(pair, purge, order):
    a, b = pair
    a.forget("x", purge=purge)
    b.revise("x", "The limit is 300")
    settle(*pair[::order])
    assert active(a) == ["The limit is 300"]


def test_a_key_in_a_hand_written_file_is_never_pushed(pair, remote):
    a, b = pair
    write(
        a.home, {"global/mine.md": f"---\nbranch: {TOKEN}\nrefs: [{TOKEN}]\nkey: {TOKEN}\n---\nUse {TOKEN}"}
    )
    write(a.home, {f"global/{TOKEN}.md": f"---\ntags: [{TOKEN}]\n---\nOther"})
    settle(a, b)
    assert "Use [REDACTED:github-token]" in active(b)
    assert TOKEN not in history(remote)


def test_a_tag_in_brackets_is_the_same_on_both_homes(pair):
    a, b = pair
    a.memorize("Links are written as in a wiki", name="wiki", tags=["[[links]]"])
    settle(a, b)
    assert list(b.show("wiki").tags) == ["links"]


def test_a_deleted_file_is_forgotten_but_a_broken_one_is_not(pair):
    a, b = pair
    path = Path(a.show("x").path)
    path.write_text("---\n[broken\n---\ntext")
    a.sync(), b.sync()
    assert active(b) == ["The limit is 100"]
    assert path.read_text() == "---\n[broken\n---\ntext"
    path.unlink()
    settle(a, b)
    assert by_text(b)["The limit is 100"].status == "archived"


def test_a_lost_store_or_clone_or_remote_deletes_nothing(pair, remote):
    a, b = pair
    a.close()
    for lost in (a.home / "projects", a.home / "cache", a.home / "sync/history.git", remote):
        shutil.rmtree(lost)
        bare(remote)
        settle(a, b)
        assert active(a) == ["The limit is 100"]


def test_edits_made_on_the_remote_arrive(pair, remote, tmp_path):
    a, b = pair
    git(tmp_path, "clone", "-q", remote, "web")
    (file,) = (tmp_path / "web").glob("projects/*/memories/*.md")
    file.write_text(file.read_text().replace("100", "900"))
    commit(tmp_path / "web", {"global/memories/bad.md": "---\n[\n---\nx", "projects/Bad!/project.json": "{}"})
    git(tmp_path / "web", "push", "-q")
    a.sync()
    assert (len(a.warnings), active(a)) == (2, ["The limit is 900"])
    commit(tmp_path / "web", {"mnemo-sync.json": '{"version": 2}'})
    git(tmp_path / "web", "push", "-qf")
    with pytest.raises(NewerFormat):
        b.sync()


def test_what_init_refuses(memory, tmp_path):
    code = make_repo(tmp_path / "code", {"app.py": ""})
    for url in ("", "--upload-pack=x", f"file://me:{TOKEN}@{tmp_path}", str(code)):
        with pytest.raises(InvalidInput):
            memory.sync_init(url)
    with pytest.raises(SyncFailed):
        memory.sync_init(str(tmp_path / "missing"))
    assert memory.sync_status().url is None


def test_offline_work_waits_and_what_was_purged_meanwhile_is_never_sent(pair, remote):
    a, b = pair
    write(remote, {"hooks/pre-receive": "#!/bin/sh\nexit 1\n"})
    (remote / "hooks/pre-receive").chmod(0o755)
    a.memorize("Written on a train")
    a.rename_project(".", "store")
    regretted = a.memorize("A regretted thought")
    with pytest.raises(SyncFailed):
        a.sync()
    (remote / "hooks/pre-receive").unlink()
    a.forget(regretted.id, purge=True)
    settle(a, b)
    assert active(b) == ["The limit is 100", "Written on a train"]
    assert "regretted" not in history(remote)
    assert [it.name for it in b.projects().projects] == ["store"]


def test_a_push_that_loses_a_race_is_merged_and_sent_again(pair, monkeypatch):
    a, b = pair
    a.memorize("From A"), b.memorize("From B")
    push = SyncRepository.push

    def late(clone, url):
        monkeypatch.setattr(SyncRepository, "push", push)
        b.sync()
        push(clone, url)

    monkeypatch.setattr(SyncRepository, "push", late)
    assert a.sync().pulled == 1
    b.sync()
    assert active(b) == ["From A", "From B", "The limit is 100"]


@pytest.mark.parametrize(
    ("owner", "step"),
    [(LocalStore, "put"), (LocalStore, "purge"), (SyncRepository, "commit"), (SyncRepository, "push")],
)
def test_a_sync_that_stops_after_any_step_loses_and_doubles_nothing(pair, monkeypatch, owner, step):
    a, b = pair
    doomed = a.memorize("Doomed")
    settle(a, b)
    a.revise("x", "The limit is 200"), a.memorize("From A"), a.forget(doomed.id, purge=True), a.sync()
    b.revise("x", "The limit is 300"), b.memorize("From B")
    real = getattr(owner, step)

    def stop(*arguments, **options):
        real(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, stop)
        b.sync()
    write(b.home, {"sync/history.git/refs/heads/ours.lock": ""})
    settle(b, a)
    assert sorted(it.text for it in stored(a).values()) == [
        "From A",
        "From B",
        "The limit is 200",
        "The limit is 300",
    ]


def test_a_purge_made_while_a_sync_runs_is_not_undone(pair, monkeypatch):
    a, b = pair
    exchange = Reconciler._exchange_deletions

    def then_purge(reconciler):
        unsent = exchange(reconciler)
        if reconciler._store.named("x"):
            Mnemo(a.home, a.folder).forget("x", purge=True)
        return unsent

    with monkeypatch.context() as patch:
        patch.setattr(Reconciler, "_exchange_deletions", then_purge)
        a.sync()
    settle(a, b)
    assert stored(a) == {}


def test_episodes_travel_when_asked_and_a_purge_follows_them(pair, tmp_path):
    for memory, text in zip(pair, ("We said the limit is high", "The limit is 100"), strict=True):
        memory.config.set("sync.episodes", True)
        memory.import_(lines(tmp_path / "t.jsonl", turn(0, "Hello"), turn(text[:3], text)), format="turns")
    a, b = pair
    settle(a, b)
    assert len(conversations(a)["monday"].turns) == 3
    a.forget("x", purge=True)
    settle(a, b)
    assert conversations(a) == conversations(b)
    assert files_holding(b.home, "limit is 100") == []
    b.forget("monday", purge=True)
    settle(a, b)
    assert conversations(a) == {}


def test_renames_and_merges_of_projects_travel(pair, tmp_path):
    a, b = pair
    Mnemo(a.home, make_repo(tmp_path / "blog")).memorize("Uses Hugo")
    a.rename_project(".", "store")
    settle(a, b)
    assert [it.name for it in b.projects().projects] == ["blog", "store"]
    Mnemo(b.home, tmp_path / "blog").memorize("Written meanwhile")
    a.merge_projects("blog", "store")
    settle(a, b)
    assert [it.name for it in b.projects().projects] == ["store"]
    assert active(b) == ["The limit is 100", "Uses Hugo", "Written meanwhile"]


ACTIONS = ["memorize", "revise", "revise", "tag", "forget", "restore", "purge", "sync", "sync", "sync"]


@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.sampled_from(ACTIONS), st.integers(0, 2)), min_size=8, max_size=20
    )
)
def test_three_homes_converge_and_lose_no_text(join, tmp_path, steps):
    run = os.urandom(4).hex()
    url = bare(tmp_path / f"{run}.git")
    first = join(f"{run}-0", url)
    first.memorize("Shared", name="same")
    first.sync()
    homes = [first, join(f"{run}-1", url), join(f"{run}-2", url)]
    standing = {"Shared"}
    for number, (who, action, which) in enumerate(steps):
        memory, text = homes[who], f"Text {number}"
        held = sorted(stored(memory).values(), key=lambda it: it.text)
        held = [it for it in held if (it.status == "archived") == (action == "restore")]
        if action == "sync":
            memory.sync()
        elif action == "memorize" or not held:
            memory.memorize(text, name="same")
            standing.add(text)
        else:
            target = held[which % len(held)]
            standing -= set() if action == "tag" else {target.text}
            standing |= {text} if action == "revise" else set()
            {
                "revise": partial(memory.revise, text=text),
                "tag": partial(memory.revise, tags=[text]),
                "forget": memory.forget,
                "restore": memory.restore,
                "purge": partial(memory.forget, purge=True),
            }[action](target.id)
    settle(*homes)
    assert standing <= set(active(first))
    assert len(set(active(first))) == len(active(first))
    for memory in homes:
        memory.close()


def test_the_edited_files_that_one_home_fills_in_reach_the_other(pair, tmp_path):
    a, b = pair
    for memory in pair:
        memory.config.set("sync.episodes", True)
    a.import_(lines(tmp_path / "t.jsonl", turn(0, "Fixed.")), format="turns")
    settle(a, b)
    b.import_(lines(tmp_path / "t.jsonl", turn(0, "Fixed.") | {"files": ["src/a.py"]}), format="turns")
    settle(a, b)
    assert conversations(a)["monday"].turns[0].files == ("src/a.py",)
