"""Checkouts that came from one starter are different projects, and a renamed repository stays one."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from mnemo import Mnemo
from mnemo.errors import NotFound
from mnemo.project import identify
from mnemo.records import Filter
from mnemo.workspace import Workspace
from tests.helpers import Cli, commit, files_holding, git, make_repo, write

pytestmark = pytest.mark.usefixtures("backend", "no_model")
STARTER, A, B = (f"https://example.com/{it}" for it in ("kit/starter", "alpha/site", "beta/portal"))


def at(folder, **env):
    return Mnemo(project=folder, env={**os.environ, **env})


def texts(folder, **env):
    return at(folder, **env).run(lambda ws: {it.text for it in ws.stores()[0].memories(Filter())})


def point(folder, origin):
    git(folder, "config", "remote.origin.url", origin)


@pytest.fixture
def clone(repo, tmp_path):
    def make(name, origin=STARTER):
        git(tmp_path, "clone", "-q", repo, tmp_path / name)
        if origin:
            point(tmp_path / name, origin)
        return tmp_path / name

    return make


# A capital sets a folder's origin, a small letter writes there, and a digit clones it.
@pytest.mark.parametrize(
    "steps", ["1aA2bB", "1aAa2bBb", "12abAB", "12abAaBb", "12baBbAa", "1Aa2Bb", "1a2bAabB"]
)
@pytest.mark.parametrize(
    "origins", [(STARTER, A, B), (None, A, B), tuple(f"git@h.io:agency/{it}" for it in ("kit", "one", "two"))]
)
def test_two_clients_from_one_starter_are_apart_in_any_order(clone, tmp_path, steps, origins):
    written = {"a": set(), "b": set()}
    for number, step in enumerate(steps):
        side = "a" if step in "1aA" else "b"
        if step.isdigit():
            clone(side, origins[0])
        elif step.isupper():
            point(tmp_path / side, origins[1 if side == "a" else 2])
        else:
            written[side].add(text := f"Fact number {number}.")
            at(tmp_path / side).memorize(text)
    assert {side: texts(tmp_path / side) for side in "ba"} == written
    assert texts(clone("third", origins[0])) == set()
    assert texts(clone("again", origins[1])) == written["a"]


def test_a_new_clone_of_the_starter_never_sees_a_client_that_has_not_run_since(clone):
    at(a := clone("a")).memorize("Invoices go out monthly.")
    point(a, A)
    assert texts(clone("b")) == set()
    assert texts(a) == {"Invoices go out monthly."}


def test_a_copy_leaves_with_its_notes_conversations_versions_and_repeats(clone, tmp_path):
    at(a := clone("a")).memorize("Use pnpm.")
    old = at(a).memorize("Deploy on Mondays.")
    b = shutil.copytree(a, tmp_path / "b")
    at(b).memorize("Use pnpm.")
    at(b).memorize("Deploy on Fridays.", supersedes=old.id)
    at(b).revise(at(b).memorize("The port is 80.", name="port").id, "The port is 81.")
    at(b).note("Ask about the logo.")
    at(b).report("kickoff", "We chose the colours.")
    point(b, B)
    assert texts(b) == {"Use pnpm.", "Deploy on Fridays.", "The port is 81.", "Ask about the logo."}
    assert texts(a) == {"Use pnpm.", "Deploy on Mondays."}
    assert [it.text for it in at(b).show("port", history=True).versions] == ["The port is 80."]
    assert {it.name: it.episodes for it in at(a).projects().projects} == {"starter": 0, "portal": 1}


def test_a_checkout_without_its_origin_is_no_longer_the_starters(clone):
    for name in "ab":
        at(folder := clone(name)).memorize(f"This is {name}.")
        git(folder, "remote", "remove", "origin")
    assert texts(folder) == {"This is b."}
    assert texts(folder.with_name("a")) == {"This is a."}


def test_a_renamed_repository_keeps_its_project_and_its_clones_meet_again(clone):
    at(one := clone("one", A)).memorize("First.")
    before = at(one).workspace().project.id
    point(one, A + "2")
    assert (texts(one), at(one).workspace().project.id) == ({"First."}, before)
    at(two := clone("two", A + "2")).memorize("Second.")
    for folder in (one, two):
        point(folder, B)
        texts(folder)
    assert texts(one) == texts(two) == {"First.", "Second."}
    assert len(at(one).projects().projects) == 1


def test_a_host_alias_is_the_same_project_given_the_same_first_commit(clone, tmp_path):
    at(one := clone("one", "git@example.com:alpha/site.git")).memorize("First.")
    shutil.rmtree(one)
    two = clone("two", "git@work:alpha/site.git")
    assert texts(two) == {"First."}
    git(two, "checkout", "-q", "--orphan", "other")
    commit(two, message="Another history")
    assert texts(two) == set()


def test_teammates_keep_a_renamed_repository_and_part_from_a_starter(clone, backend):
    users = [{"MNEMO_STORAGE_USER": name} for name in ("ann", "bob")]
    a, b = clone("a"), clone("b")
    at(a, **users[0]).memorize("By Ann.")
    at(b, **users[1]).memorize("By Bob.")
    b = b.rename(b.with_name("on-another-machine"))
    point(a, STARTER + "-2")
    assert texts(a, **users[0]) == {"By Ann.", "By Bob."}
    point(b, B)
    assert (texts(b, **users[1]), texts(a, **users[0])) == ({"By Bob."}, {"By Ann."})


@pytest.fixture
def joined(clone, monkeypatch):
    """Two clients in one project, written without marks in the journal and with every origin kept."""

    def registered(ws):
        project = identify(ws.checkout, ws.backend.projects())
        ws.backend.save_project(replace(project, aliases=(*project.aliases, f"origin:{ws.checkout.origin}")))

    with monkeypatch.context() as old:
        old.setattr(Workspace, "actor", "sam (cli)")
        old.setattr(Workspace, "strays", lambda _ws: None)
        old.setattr(Workspace, "register_project", registered)
        at(a := clone("a")).memorize("Invoices go out monthly.", name="early")
        point(a, A)
        commit(a, {"billing.py": "def charge(): ...\n"})
        point(b := clone("b"), STARTER)
        at(b).memorize("The logo is green.", name="logo")
        point(b, B)
        git(b, "switch", "-q", "-c", "redesign")
        at(a).memorize("Charges are retried.", name="retries", refs="billing.py")
        at(b).memorize("Buttons are round.", name="buttons")
        at(b).revise("buttons", "Buttons are square.")
        at(a).memorize("Alpha pays late.", name="late")
    return a, b


OF_A = {"Invoices go out monthly.", "Charges are retried.", "Alpha pays late."}
OF_B = {"The logo is green.", "Buttons are square."}


@pytest.mark.parametrize("side", [0, 1])
def test_split_parts_joined_projects_by_what_old_records_tell(joined, clone, side):
    cli = Cli(joined[side])
    preview = cli("projects", "split", "--dry-run")
    assert {it["name"] for it in preview["records"] if not it["certain"]} == {"logo", "late"}
    check = next(it for it in at(joined[side]).doctor().checks if it.name == "projects")
    assert check.status == "failed" and "projects split" in check.remedy
    assert cli("projects", "split")["records"] == preview["records"]
    assert tuple(map(texts, joined)) == (OF_A, OF_B)
    assert len(at(joined[1]).show("buttons", history=True).versions) == 1
    assert texts(clone("third")) == set()


def test_joined_projects_part_unasked_and_guesses_can_be_corrected(joined):
    a, b = joined
    assert (texts(a), texts(b)) == (OF_A, OF_B)
    assert {it.name for it in at(b).split_project().records} == {"logo", "late"}
    assert Cli(b)("projects", "split", "late", "--leave", "logo")["moved"] == 2
    assert texts(b) == {"Alpha pays late.", "Buttons are square."}
    at(b).revise("late", tags="money")
    assert Cli(a)("projects", "split", "--tag", "money", "--branch", "redesign")["moved"] == 2
    assert texts(a) == OF_A | OF_B
    with pytest.raises(NotFound):
        at(a).split_project("nothing-like-it")


def test_projects_that_a_person_merged_stay_merged(joined):
    a, b = joined
    split = at(b).split_project()
    at(b).merge_projects(".", split.other.id)
    assert texts(a) == texts(b) == OF_A | OF_B


def test_a_split_that_was_cut_short_is_finished(joined, monkeypatch):
    with monkeypatch.context() as broken:
        batches = Workspace.batches
        broken.setattr(
            Workspace,
            "batches",
            lambda ws, task, *rest: 1 / 0 if task == "Clearing" else batches(ws, task, *rest),
        )
        with pytest.raises(ZeroDivisionError):
            at(joined[1]).split_project()
    assert tuple(map(texts, joined)) == (OF_A, OF_B)


def test_a_folder_reused_for_the_next_client_starts_empty(clone):
    for origin in (A, B):
        at(folder := clone("work")).memorize(f"For {origin}.")
        point(folder, origin)
        assert texts(folder) == {f"For {origin}."}
        shutil.rmtree(folder)


def test_worktrees_and_local_clones_go_where_their_checkout_goes(clone, tmp_path):
    a, b = clone("a"), clone("b")
    git(a, "worktree", "add", "-q", tmp_path / "tree")
    git(tmp_path, "clone", "-q", a, "copy")
    for name in ("a", "b", "tree", "copy"):
        at(tmp_path / name).memorize(f"In {name}.")
    point(a, A)
    assert texts(tmp_path / "tree") == texts(tmp_path / "copy") == {"In a.", "In tree.", "In copy."}
    assert texts(b) == {"In b."}


def test_settings_for_an_origin_outlast_its_renaming(clone, home):
    at(folder := clone("a", A)).memorize("First.")
    home.mkdir(exist_ok=True)
    (home / "mnemo.toml").write_text(f'[projects."{A}".agents]\ncapture = false\n')
    point(folder, A + "2")
    assert at(folder).run(lambda ws: ws.config.agents.capture) is False


@pytest.mark.parametrize("table", ["id", "starter", STARTER])
def test_a_checkout_that_leaves_keeps_its_settings_in_a_table_of_its_own(clone, home, table):
    for name in "ab":
        at(folder := clone(name)).memorize(f"In {name}.")
    table = at(folder).status().project_id if table == "id" else table
    write(home, {"mnemo.toml": f'# Mine\n[projects."{table}".agents]\ncapture = false\n'})
    point(folder, B)
    assert texts(folder) == {"In b."}
    assert at(folder).run(lambda ws: ws.config.agents.capture) is False
    at(folder).config.unset("agents.capture", project=True)
    assert [at(folder.with_name(it)).run(lambda ws: ws.config.agents.capture) for it in "ab"] == [False, True]
    assert (home / "mnemo.toml").read_text().startswith("# Mine")


@pytest.mark.parametrize("how", ["rename", "merge"])
@pytest.mark.parametrize("table", ["id", "site"])
def test_settings_outlast_a_new_name_and_a_merge(clone, home, table, how):
    at(clone("b", B)).memorize("In b.")
    at(folder := clone("a", A)).memorize("In a.")
    table = at(folder).status().project_id if table == "id" else table
    write(home, {"mnemo.toml": f'[projects."{table}".agents]\ncapture = false\n'})
    at(folder).rename_project(".", "new") if how == "rename" else at(folder).merge_projects(".", "portal")
    assert at(folder).run(lambda ws: ws.config.agents.capture) is False


@pytest.mark.parametrize(("how", "backend"), [("split", "local"), ("merge", "local")], indirect=["backend"])
def test_files_written_by_hand_move_whole(clone, home, tmp_path, how):
    at(clone("a")).memorize("In a.")
    folder = clone("b", STARTER if how == "split" else B)
    store = Path(at(folder).show(at(folder).memorize("In b.").id).path).parent
    content = "---\n# Ask Ana first\ntags: [db]\n---\nThe {} host.\nDB_PASSWORD=Wn7{}Kp4\n"
    write(store, {"plain.md": content.format("plain", "kept"), "old.md": content.format("old", "earlier")})
    write(tmp_path, {"notes/db.md": content.format("linked", "linked")})
    (store / "linked.md").symlink_to(tmp_path / "notes/db.md")
    at(folder).revise("old", "The host is gone.")
    at(folder).report("s1", "We met.")
    (episode,) = store.glob("episodes/*.md")
    episode.write_text(episode.read_text().replace("---\n", "---\n# At the cafe\n", 1))
    if how == "split":
        point(folder, B)
        at(folder).split_project(["plain", "old", "linked"])
    else:
        at(folder).merge_projects(".", "starter")

    plain, linked = (Path(at(folder).show(name).path) for name in ("plain", "linked"))
    assert plain.parent != store and not files_holding(store, "Wn7")
    assert "# Ask Ana first" in plain.read_text() and "Wn7keptKp4" in plain.read_text()
    assert linked.resolve() == tmp_path / "notes/db.md" and "Wn7linkedKp4" in linked.read_text()
    assert [it.parts[-3] for it in files_holding(plain.parent, "Wn7earlierKp4")] == ["versions"]
    assert len(list(plain.parent.glob("versions/*/*"))) == 1
    assert files_holding(plain.parent, "# At the cafe")
    assert not files_holding(home / "cache", "Wn7")


def test_a_purge_names_the_copy_on_the_other_side_of_a_split(clone, backend):
    for name in "ab":
        at(folder := clone(name)).memorize("The gate opens at dawn.")
    at(folder.with_name("a")).memorize("In a.")
    point(folder, B)
    (memory := at(folder)).forget("the-gate-opens-at-dawn", purge=True)
    copy = at(folder.with_name("a")).show("gate")
    assert any(f"run there: mnemo forget --purge {copy.id}" in it for it in memory.warnings)


def test_a_merge_keeps_a_memory_whose_words_were_purged_in_the_target(memory, tmp_path):
    blog = at(make_repo(tmp_path / "blog"))
    kept = blog.memorize("Deploys go out on Tuesdays")
    memory.forget(memory.memorize("Deploys go out on Tuesdays").id, purge=True)
    memory.merge_projects("blog", ".")
    memory.consolidate()
    assert memory.show(kept.id).status == "active"


def test_a_followed_file_goes_with_its_checkout(clone):
    a, b = clone("a"), clone("b")
    at(a).memorize("Written in the first.")
    write(b, {"AGENTS.md": "- Never deploy on Fridays.\n"})
    at(b).import_(b / "AGENTS.md", follow=True)
    point(b, B)
    at(b).split_project()
    write(b, {"AGENTS.md": "- Never deploy on Fridays or Saturdays.\n"})
    assert [it.text for it in at(b).remember("deploy").results] == ["Never deploy on Fridays or Saturdays."]
    assert at(a).sources().sources == at(a).remember("deploy").results == []


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_followed_file_that_both_checkouts_have_is_followed_by_both(clone, repo, order):
    commit(repo, {"AGENTS.md": "- Never deploy on Fridays.\n"})
    folders = {name: clone(name) for name in "ab"}
    for name in order:
        at(folders[name]).memorize(f"Written in {name}.")
        at(folders[name]).import_("AGENTS.md", follow=True)
    point(folders["b"], B)
    at(folders["b"]).split_project()
    for name, folder in folders.items():
        write(folder, {"AGENTS.md": (rule := f"Never deploy on Fridays, says {name}.")})
        assert [it.text for it in at(folder).remember("deploy").results if not it.via] == [rule]
