"""Git history as a source: learning it, searching it, and keeping up with the checkout."""

import os
import subprocess

import pytest

from mnemo import Mnemo
from mnemo.errors import NotFound
from tests.helpers import commit, files_holding, git, write

SOCKS = """Wait for the proxy before test_socks connects

test_socks was flaky because the SOCKS proxy binds its port after the fixture returns.
Poll the port instead of sleeping.

Signed-off-by: Test <test@example.com>"""
LEDGER = "Round the ledger half to even\n\nAuditors found that rounding half up drifts by a cent each month."
PROXY = "".join(f"def step_{number}():\n    return {number}\n" for number in range(20))


def committed(folder, message, files=None):
    commit(folder, files, message)
    return git(folder, "rev-parse", "HEAD")


def commit_many(folder, count):
    entries = (
        f"commit refs/heads/main\ncommitter T <t@example.com> {2_000_000_000 + number} +0000\n"
        f"data <<END\nTidy part {number}\nEND\n" + "from refs/heads/main^0\n" * (not number)
        for number in range(count)
    )
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input="".join(entries).encode(), check=True)


def found(memory, cue="", **options):
    return [it.commit for it in memory.remember(cue, kinds=["commit"], budget=0, **options).results]


@pytest.fixture
def socks(repo):
    hash = committed(repo, SOCKS, {"net/proxy.py": PROXY})
    committed(repo, LEDGER, {"ledger.py": "def total():\n    return 0\n"})
    return hash


def test_commits_are_learned_searched_and_shown_by_the_command(cli, repo, socks):
    assert cli("learn")["commits"] == 3
    [first] = cli("remember", "intermittent failure connecting through a proxy", "--in", "commit")["results"]
    assert (first["kind"], first["commit"], first["paths"]) == ("commit", socks, ["net/proxy.py"])
    assert first["time"][:10] == git(repo, "log", "-1", "--format=%as", socks)
    assert "Poll the port" in first["text"]
    assert "Signed-off-by" not in first["text"]
    assert cli("show", first["id"][:8])["text"] == SOCKS
    assert cli("status")["code"]["commits"] == 3
    cli("config", "set", "code.max_commits", "1")
    assert cli("remember", "test_socks", "--in", "commit")["results"] == []


def test_an_ordinary_search_takes_only_a_good_commit_and_keeps_memories_before_it(memory, socks):
    memory.learn(capacity=0)
    kept = memory.memorize("test_socks is flaky on the macOS runner, where the proxy is slow.").id
    results = memory.remember("why is test_socks flaky").results
    assert [it.id for it in results if it.kind != "code"] == [kept, socks]
    for cue in ("which port does the staging database use", "thanks, go on"):
        assert "commit" not in {it.kind for it in memory.remember(cue).results}


def test_merges_bots_and_bare_subjects_come_after_an_explanation(backend, no_model, memory, repo, socks):
    bare = committed(repo, "Flaky test_socks")
    git(repo, "commit", "-q", "--allow-empty", "-m", SOCKS, "--author", "helper[bot] <helper@example.com>")
    git(repo, "checkout", "-q", "-b", "side", "HEAD~1")
    commit(repo, {"side.txt": "side"})
    git(repo, "checkout", "-q", "main")
    git(repo, "merge", "-q", "side", "-m", "Merge the flaky test_socks")
    memory.learn()
    hashes = found(memory, "flaky", min_score=0)
    assert hashes[:2] == [socks, bare]
    assert len(hashes) == 4


def test_a_file_brings_its_commits_across_renames_and_no_others(no_model, memory, repo, socks):
    git(repo, "mv", "net/proxy.py", "net/tunnél.py")
    moved = committed(repo, "Rename", {"net/tunnél.py": PROXY + "# Moved.\n"})
    other = committed(repo, "Start another proxy", {"net/proxy.py": "NEW = 1\n"})
    memory.learn(capacity=0)
    kept = memory.memorize("Ask Ana before changing this.", refs=["net/tunnél.py"]).id
    assert [it.id for it in memory.remember(file="net/tunnél.py").results] == [kept, socks, moved]
    assert found(memory, "flaky", file="net/tunnél.py", min_score=0.3) == [socks]
    assert set(found(memory, file="net")) == {socks, moved, other}
    assert found(memory, file="net/tun") == []


def test_dates_and_paths_filter_commits(no_model, memory, repo, socks):
    git(repo, "commit", "-q", "--allow-empty", "-m", SOCKS, "--date", "2019-03-01T12:00:00Z")
    old = git(repo, "rev-parse", "HEAD")
    memory.learn()
    assert found(memory, "test_socks", until="2020-01-01") == [old]
    assert found(memory, "test_socks", since="2020-01-01") == [socks]
    assert found(memory, "test_socks", paths=["net/"]) == [socks]
    assert found(memory, "what happened in March 2019") == [old]


def test_the_index_follows_new_commits_branches_and_rebases(no_model, memory, repo, socks):
    memory.learn()
    git(repo, "checkout", "-q", "-b", "cache", socks)
    first = committed(repo, "Evict the thumbnail cache hourly", {"cache.py": "HOURS = 1\n"})
    assert (found(memory, "thumbnail cache"), found(memory, "ledger")) == ([first], [])
    git(repo, "rebase", "-q", "main")
    assert found(memory, "thumbnail cache") == [git(repo, "rev-parse", "HEAD")] != [first]
    assert found(memory, "ledger")
    git(repo, "checkout", "-q", "--detach", "main")
    assert found(memory, "thumbnail cache") == []


def test_an_unchanged_history_is_not_read_again(no_model, home, repo, socks, tmp_path):
    Mnemo(home, repo).learn()
    without_git = Mnemo(home, repo, env={**os.environ, "PATH": str(tmp_path)})
    assert found(without_git, "test_socks") == [socks]
    commit(repo)
    assert found(without_git, "test_socks") == []
    assert "Git could not read" in without_git.warnings[0]


def test_a_shallow_clone_claims_no_files_at_its_edge_until_it_is_deepened(
    no_model, home, repo, socks, tmp_path
):
    git(tmp_path, "clone", "-q", "--depth", "2", repo.as_uri(), "shallow")
    memory = Mnemo(home, tmp_path / "shallow")
    assert memory.learn().commits == 2
    assert (found(memory, "test_socks"), found(memory, file="README.md")) == ([socks], [])
    git(tmp_path / "shallow", "fetch", "-q", "--unshallow")
    assert found(memory, file="net/proxy.py") == [socks]


@pytest.mark.parametrize("lacking", ["blob:none", "tree:0"])
def test_a_partial_clone_fetches_nothing(no_model, home, repo, socks, tmp_path, lacking):
    git(repo, "mv", "net/proxy.py", "net/tunnel.py")
    commit(repo, {"net/tunnel.py": PROXY + "# Moved.\n"})
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", f"--filter={lacking}", repo.as_uri(), "partial")
    objects = set((tmp_path / "partial/.git/objects").rglob("*"))
    memory = Mnemo(home, tmp_path / "partial")
    assert memory.learn().commits == 4
    assert found(memory, "test_socks") == [socks]
    assert len(found(memory, file="net/tunnel.py")) == (lacking == "blob:none")
    assert memory.show(socks).text == SOCKS
    assert set((tmp_path / "partial/.git/objects").rglob("*")) == objects


def test_a_repository_without_commits_has_none(no_model, home, tmp_path):
    git(tmp_path, "init", "-q", "new")
    write(tmp_path / "new", {"a.py": "A = 1\n"})
    memory = Mnemo(home, tmp_path / "new")
    assert (memory.learn().commits, found(memory, "test_socks"), memory.warnings) == (0, [], [])
    with pytest.raises(NotFound):
        memory.show("abcdef123")
    hash = committed(tmp_path / "new", SOCKS)
    assert found(memory, "test_socks") == [hash]


def test_odd_messages_and_git_settings_change_nothing(no_model, memory, repo, socks):
    for setting in (
        "log.showRoot=false",
        "i18n.logOutputEncoding=UTF-16",
        "color.ui=always",
        "log.date=human",
    ):
        git(repo, "config", *setting.split("="))
    git(repo, "commit", "-q", "--allow-empty", "--allow-empty-message", "-m", "")
    odd = committed(repo, "Zürich \x01 export\r\n\r\n" + "<!-- " * 20_000, {"a\nb.txt": "x"})
    assert memory.learn().commits == 5
    assert found(memory, "zurich export") == found(memory, file="a\nb.txt") == [odd]
    assert len(found(memory, file="README.md")) == 1


def test_secrets_and_erased_strings_are_neither_kept_nor_shown(backend, no_model, memory, home, repo):
    token = "ghp_" + "a1B2" * 9
    hash = committed(repo, f"Rotate the deploy key\n\nIt was {token}, issued to Zanzibar7 last year.")
    memory.learn()
    assert files_holding(home, token) == []
    assert files_holding(home, "Zanzibar7")
    memory.erase("Zanzibar7")
    assert any(hash[:10] in warning for warning in memory.warnings)
    [result] = memory.remember("deploy key", kinds=["commit"]).results
    for text in (result.text, memory.show(hash).text):
        assert "[REDACTED:" in text
        assert "issued to (erased)" in text
    assert files_holding(home, "Zanzibar7") == files_holding(home, "zanzibar7") == []


@pytest.mark.parametrize("only", [{"types": ["feedback"]}, {"tags": ["ci"]}, {"branch": "main"}])
def test_a_filter_that_no_commit_can_pass_leaves_commits_out(no_model, memory, socks, only):
    memory.learn(capacity=0)
    cue = "test_socks flaky SOCKS proxy port"
    assert "commit" in [it.kind for it in memory.remember(cue).results]
    assert "commit" not in [it.kind for it in memory.remember(cue, **only).results]
