import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnemo.checkout import normalise_url
from mnemo.project import find_checkout, identify
from tests.helpers import commit, git, make_repo


class Registry(dict):
    """Identifies a folder and records the result, as a write does."""

    def __call__(self, folder):
        known = list(self.values())
        project = identify(find_checkout(folder, known, os.environ), known)
        self[project.id] = project
        return project.id


@pytest.fixture
def project_of():
    return Registry()


def clone(source, target, origin=None):
    git(source, "clone", "-q", source, target)
    if origin:
        git(target, "remote", "set-url", "origin", origin)
    return target


def test_subfolders_worktrees_and_renames_share_and_namesakes_do_not(tmp_path, project_of):
    api = make_repo(tmp_path / "a/api", {"src/app.py": ""})
    git(api, "worktree", "add", "-q", tmp_path / "tree")
    first = project_of(api)
    assert first.startswith("api-")
    assert project_of(api / "src") == project_of(tmp_path / "tree") == first
    assert project_of(make_repo(tmp_path / "b/api")) != first
    assert project_of(api.rename(tmp_path / "renamed")) == first
    assert project_of(make_repo(tmp_path / "global")) != "global"


def test_forks_stay_apart_and_second_clones_share(repo, tmp_path, project_of):
    ours = project_of(clone(repo, tmp_path / "ours", "git@example.com:acme/shop.git"))
    assert project_of(clone(repo, tmp_path / "again", "https://example.com/Acme/shop")) == ours
    assert project_of(clone(repo, tmp_path / "fork", "https://example.com/other/shop")) != ours


@pytest.mark.parametrize("origin", [None, "https://example.com/acme/shop"])
def test_a_clone_of_a_local_path_shares(repo, tmp_path, project_of, origin):
    if origin:
        git(repo, "remote", "add", "origin", origin)
    assert project_of(clone(repo, tmp_path / "copy")) == project_of(repo)


def test_a_folder_keeps_its_project_through_init_commit_and_remotes(tmp_path, project_of):
    (folder := tmp_path / "new").mkdir()
    first = project_of(folder)
    for step in (
        ["init", "-q"],
        ["commit", "-q", "--allow-empty", "-m", "Start"],
        ["remote", "add", "origin", "https://example.com/a/one"],
        ["remote", "set-url", "origin", "https://example.com/a/two"],
        ["remote", "remove", "origin"],
    ):
        git(folder, *step)
        assert project_of(folder) == first


def test_a_clone_of_a_project_that_was_published_later_shares(repo, tmp_path, project_of):
    first = project_of(repo)
    assert project_of(clone(repo, tmp_path / "second", "https://example.com/acme/shop")) == first
    assert project_of(clone(repo, tmp_path / "fork", "https://example.com/other/shop")) != first


@pytest.mark.parametrize("origin", [None, "https://example.com/other/thing"])
def test_another_repository_at_the_same_path_is_another_project(repo, tmp_path, project_of, origin):
    first = project_of(repo)
    shutil.rmtree(repo)
    assert project_of(clone(make_repo(tmp_path / "other"), repo, origin)) != first


def test_nothing_new_gives_an_equal_project_without_running_git(repo):
    git(repo, "remote", "add", "origin", "https://sam:hunter2@example.com/acme/shop.git?token=hunter2")
    project = identify(find_checkout(repo, [], {"PATH": ""}), [])
    assert project.aliases[0] == "origin:example.com/acme/shop"
    assert "hunter2" not in repr(project)
    assert identify(find_checkout(repo, [project], {"PATH": ""}), [project]) == project


def test_outside_git_the_nearest_project_encloses_but_never_the_users_folder(tmp_path, project_of):
    user = make_repo(tmp_path / "user", {"notes/deep/a.txt": "", "other/a.txt": ""})
    at_home, notes = project_of(user), project_of(user / "notes")
    assert project_of(user / "notes/deep") == notes
    assert len({at_home, notes, project_of(user / "other")}) == 3


def test_branch_and_commit_agree_with_git(repo):
    git(repo, "switch", "-q", "-c", "fix/thing")
    commit(repo)
    for step, branch in ((["status"], "fix/thing"), (["gc"], "fix/thing"), (["switch", "--detach"], None)):
        git(repo, *step)
        checkout = find_checkout(repo, [], os.environ)
        assert (checkout.branch, checkout.commit) == (branch, git(repo, "rev-parse", "HEAD"))


@given(
    st.sampled_from(["https://{}h.io/", "ssh://{}h.io:2222/", "{}H.io:", "git://{}h.io/"]),
    st.from_regex(r"([a-z]{1,8}(:[!-~]{1,20})?@)?", fullmatch=True).filter(lambda it: "://" not in it),
    st.sampled_from(["", ".git", "/", ".git/"]),
)
def test_every_spelling_of_an_origin_is_the_same(start, credentials, end):
    assert normalise_url(f"{start.format(credentials)}acme/shop{end}") == "h.io/acme/shop"
