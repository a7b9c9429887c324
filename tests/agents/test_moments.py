"""When mnemo is asked: commands, failures, lines of files, subagents, forks and other repositories."""

import json
import os
import shutil
from pathlib import Path

import pytest

from mnemo import Mnemo
from mnemo.agents import hooks, injections
from mnemo.agents.moments import FileUse
from support.processes import MNEMO
from tests.agents.players import (
    HOOK_FILES,
    PLAYERS,
    Claude,
    Codex,
    Copilot,
    Gemini,
    commands_of,
    read_settings,
)
from tests.helpers import commit, git, make_repo, write

pytestmark = pytest.mark.usefixtures("started", "no_model")
every_host = pytest.mark.parametrize("player", PLAYERS, ids=lambda player: player.name)
RULE = "Never force-push to main"
HUNDRED = "".join(f"line_{number} = {number}\n" for number in range(1, 101))
END = 1 << 30


@pytest.fixture
def asked(monkeypatch):
    """The moments that the hooks have asked about."""
    moments, choose = [], injections.choose

    def noting(ws, moment, so_far):
        moments.append(moment)
        return choose(ws, moment, so_far)

    monkeypatch.setattr(injections, "choose", noting)
    return moments


@every_host
def test_a_command_s_rule_arrives_once_through_the_installed_hooks(player, memory, repo):
    memory.install([player.name])
    memory.memorize("Tags are signed with the release key", for_commands=["git tag"])
    agent = player(repo, installed=True)
    assert "release key" not in agent.start()
    assert "release key" in agent.run("make && git tag v2")
    assert agent.run("git tag v3") == ""


@every_host
def test_a_failure_is_told_from_a_success(player, repo, asked):
    agent, error = player(repo), "OSError: [Errno 98] Address already in use"
    agent.run("make serve")
    assert [(it.kind, it.text) for it in asked] == [("command", "make serve")]
    agent.run("make serve", error)
    [failure] = [moment for moment in asked if moment.kind == "failure"]
    assert error in failure.text and failure.command == "make serve"


def test_what_is_no_failure(repo, asked):
    call = {"tool_name": "Bash", "tool_input": {"command": "sleep 9"}}
    Claude(repo).fire("PostToolUseFailure", **call, error="Interrupted", is_interrupt=True)
    Claude(repo).fire("PostToolUse", **call, tool_response={"stdout": "KeyError: x", "stderr": ""})
    Codex(repo).run("cat README.md", "raise KeyError: x")
    Codex(repo).run("cargo test", "test result: ok. 3 passed; 0 failed")
    assert "failure" not in {moment.kind for moment in asked}


def test_a_file_tool_can_fail_too(repo, asked):
    Copilot(repo).fire("postToolUseFailure", toolName="view", toolArgs={"path": "x"}, error="No such path")
    Gemini(repo).fire("AfterTool", tool_name="read_file", tool_response={"error": {"message": "Too large"}})
    assert [it.text for it in asked if it.kind == "failure"] == ["No such path", "Too large"]


PATCH = "*** Begin Patch\n*** Update File: src/a.py\n@@\n line_7 = 7\n-gone\n+line_8 = 8\n*** End Patch"


@pytest.mark.parametrize(
    ("player", "tool", "arguments", "lines", "edited"),
    [
        (Claude, "Read", {"file_path": "src/a.py"}, [], False),
        (Claude, "Read", {"file_path": "src/a.py", "offset": 47, "limit": 4}, [(47, 50)], False),
        (Claude, "Read", {"file_path": "src/a.py", "offset": "47"}, [(47, END)], False),
        (
            Claude,
            "Edit",
            {"file_path": "src/a.py", "old_string": "x", "new_string": "line_9 ="},
            [(9, 9)],
            True,
        ),
        (
            Claude,
            "Edit",
            {"file_path": "src/a.py", "old_string": "3\nline_4 ", "new_string": "?"},
            [(3, 4)],
            True,
        ),
        (Claude, "Edit", {"file_path": "src/a.py", "old_string": "gone", "new_string": ""}, [], True),
        (
            Claude,
            "MultiEdit",
            {"file_path": "src/a.py", "edits": [{"new_string": "line_5 "}]},
            [(5, 5)],
            True,
        ),
        (Gemini, "read_file", {"file_path": "src/a.py", "start_line": 2, "end_line": 3}, [(2, 3)], False),
        (Copilot, "view", {"path": "src/a.py", "view_range": [20, -1]}, [(20, END)], False),
        (Codex, "apply_patch", {"command": PATCH}, [(7, 8)], True),
        (Codex, "Bash", {"command": "cd src && cat a.py"}, [], False),
        (Codex, "Bash", {"command": "nl -ba src/a.py | sed -n '10,+2p;40p'"}, [(10, 12), (40, 40)], False),
        (Claude, "Bash", {"command": "head -20 src/a.py 2>/dev/null"}, [(1, 20)], False),
        (Claude, "Bash", {"command": "tail -n 5 src/a.py"}, [(96, END)], False),
        (Claude, "Bash", {"command": "sed -i s/a/b/ src/a.py"}, [], True),
        (Claude, "Bash", {"command": "cat > src/a.py <<'E'\ncat README.md\nE"}, [], True),
    ],
)
def test_the_lines_of_a_call(player, tool, arguments, lines, edited, repo, asked):
    write(repo, {"src/a.py": HUNDRED})
    player(repo).use(tool, arguments)
    [file] = [file for moment in asked for file in moment.files]
    assert (file.path, list(file.lines), file.edited) == ("src/a.py", lines, edited)


def test_a_file_is_found_when_the_host_has_already_followed_cd(repo, asked):
    write(repo, {"src/a.py": HUNDRED})
    Claude(repo / "src").use("Bash", {"command": "cd src && cat a.py; git add ../README.md"})
    assert [moment.files for moment in asked] == [(FileUse("src/a.py"),)]


def test_only_the_memories_of_the_lines_arrive(memory, repo):
    commit(repo, {"a.py": HUNDRED})
    memory.memorize("The head is generated", refs=["a.py:1:10"])
    memory.memorize("The tail is sorted by hand", refs=["a.py:90:100"])
    text = Claude(repo).use("Read", {"file_path": "a.py", "offset": 85, "limit": 10})
    assert "sorted by hand" in text and "generated" not in text


def test_a_new_file_brings_the_memories_of_its_path(memory, repo):
    memory.memorize("Every migration has a downgrade", for_paths=["migrations/**"])
    assert "downgrade" in Claude(repo).use("Write", {"file_path": "migrations/7.py", "content": "x"})


def test_a_command_that_nothing_concerns_embeds_and_captures_nothing(memory, repo, word_vectors, monkeypatch):
    memory.memorize("Tags are signed with the release key", for_commands=["git tag"])
    agent = Claude(repo)
    agent.start(), agent.run("ls")
    monkeypatch.setattr("mnemo.workspace.Workspace._with_model", lambda *_: pytest.fail("The model was run."))
    monkeypatch.setattr("mnemo.capture.queue.watch", lambda *_: pytest.fail("Capture was asked."))
    assert agent.run("ls -l src") == ""


def test_install_adds_the_events_to_an_earlier_install_and_takes_none_that_could_deny(memory):
    old = {"matcher": "Read", "hooks": [{"type": "command", "command": f"{MNEMO} hook claude"}]}
    write(Path.home(), {HOOK_FILES["claude"]: json.dumps({"hooks": {"PostToolUse": [old]}})})
    assert "claude: some are missing" in str(memory.doctor())
    memory.install(list(HOOK_FILES))
    assert "missing" not in str(memory.doctor())
    for event in ("PreToolUse", "PostToolUse", "PostToolUseFailure", "SubagentStart"):
        assert len(commands_of("claude", event, "Bash")) == 1
    deciding = {"preToolUse", "beforeShellExecution", "beforeReadFile", "permissionRequest"}
    assert not deciding & read_settings(HOOK_FILES["copilot"])["hooks"].keys()
    assert not {*deciding, "subagentStart"} & read_settings(HOOK_FILES["cursor"])["hooks"].keys()
    memory.uninstall()
    assert "mnemo" not in (Path.home() / HOOK_FILES["claude"]).read_text()


@pytest.mark.parametrize("player", [Claude, Codex, Copilot])
def test_a_subagent_gets_the_standing_rules_in_a_context_of_its_own(player, memory, repo):
    memory.install([player.name])
    memory.memorize(RULE, type="feedback")
    agent = player(repo, installed=True)
    assert RULE in agent.start()
    assert RULE in agent.subagent("a") and RULE in agent.subagent("b")
    assert agent.subagent("a") == ""
    accounts = memory.injections("one").conversations
    assert {it.subagent: len(it.injections) for it in accounts} == {None: 1, "a": 1, "b": 1}


@pytest.mark.parametrize("player", [Claude, Codex])
def test_a_fork_is_given_only_what_its_transcript_lacks(player, memory, repo):
    memory.memorize(RULE, type="feedback")
    parent, fork = player(repo), player(repo, "fork")
    parent.record("user", "hello", parent.start())
    memory.memorize("The README is generated", refs=["README.md"])
    parent.record("user", "go on", parent.read("README.md"))
    memory.memorize("Always rebase before a merge", type="feedback")
    shutil.copy(parent.transcript, fork.transcript)

    text = fork.start("fork")
    assert "rebase" in text and RULE not in text and "generated" not in text
    assert fork.read("README.md") == fork.start("resume") == ""
    assert RULE in fork.compact()


def test_a_fork_lacks_what_came_before_a_compaction(memory, repo):
    memory.memorize(RULE, type="feedback")
    fork = Claude(repo, "fork")
    fork.record("user", "hello", Claude(repo).start())
    fork.write(type="system", subtype="compact_boundary")
    assert RULE in fork.start("fork")


def test_a_fork_whose_transcript_comes_late_is_set_right_by_it(memory, repo):
    memory.memorize(RULE, type="feedback")
    earlier = Claude(repo, "earlier").start()
    memory.memorize("Always rebase before a merge", type="feedback")
    assert "rebase" in Claude(repo, "latest").start()
    fork = Claude(repo, "fork")
    assert fork.start("fork") == ""
    fork.record("user", "hello", earlier)
    text = fork.run("ls")
    assert "rebase" in text and RULE not in text


@every_host
def test_above_two_repositories_a_file_brings_its_own_project_s_memories(player, home, tmp_path):
    for name in ("api", "web"):
        commit(make_repo(tmp_path / "all" / name), {"README.md": name})
        with Mnemo(home, tmp_path / "all" / name) as memory:
            memory.memorize(f"The {name} README is generated", refs=["README.md"])
            memory.memorize(f"The {name} tags are signed", for_commands=["git tag"])
    agent = player(tmp_path / "all")
    text = agent.read("api/README.md") + agent.run("cd api && git tag v1")
    assert "api README" in text and "api tags" in text and "web" not in text
    write(tmp_path / "all" / "web", {"mnemo.toml": "[agents]\nenabled = false\n"})
    assert agent.read("web/README.md") == ""


def test_an_answer_that_nobody_waits_for_does_not_count_as_shown(memory, repo):
    def gone():
        raise KeyboardInterrupt

    memory.memorize(RULE, type="feedback")
    agent = Claude(repo)
    with pytest.raises(KeyboardInterrupt):
        hooks.run("claude", json.dumps(agent.common("SessionStart")).encode(), dict(os.environ), repo, gone)
    assert memory.injections().conversations == []
    assert RULE in agent.say("ok")


def finish(repo, how):
    if how in ("squashed", "picked"):
        commit(repo, {"queue.py": "TOP = 1\n" + HUNDRED})
    steps = {
        "merged": [("merge", "--no-ff", "-m", "Bring it in", "try/kafka")],
        "forwarded": [("merge", "--ff-only", "try/kafka")],
        "squashed": [("merge", "--squash", "try/kafka"), ("commit", "-m", "Use a broker")],
        "picked": [("cherry-pick", "try/kafka~", "try/kafka")],
    }
    for step in steps.get(how, []):
        git(repo, *step)
    if how != "open":
        git(repo, "branch", "-D", "try/kafka")


@pytest.mark.parametrize("how", ["dropped", "empty", "open", "merged", "forwarded", "squashed", "picked"])
def test_a_fact_from_a_branch_is_marked_until_its_work_arrives(how, memory, repo):
    commit(repo, {"queue.py": HUNDRED})
    memory.memorize("Kafka is run by the platform team")
    git(repo, "checkout", "-b", "try/kafka")
    memory.memorize("Jobs go through Kafka", refs=["README.md"])
    if how != "empty":
        commit(repo, {"queue.py": HUNDRED + "BROKER = 'kafka'\n"}), commit(repo, {"topics.txt": "jobs\n"})
    assert not any(it.unmerged_branch for it in memory.remember("Kafka", kinds=["memory"]).results)
    git(repo, "checkout", "main")
    finish(repo, how)

    expected = "try/kafka" if how in ("dropped", "empty", "open") else None
    found = {it.text[:4]: it.unmerged_branch for it in memory.remember("Kafka", kinds=["memory"]).results}
    assert found == {"Jobs": expected, "Kafk": None}
    assert ("from branch try/kafka" in Claude(repo).read("README.md")) == bool(expected)


@pytest.mark.parametrize("merged", [False, True])
def test_a_branch_that_went_with_its_worktree(merged, memory, repo, home, tmp_path):
    git(repo, "worktree", "add", "-b", "try/kafka", tmp_path / "tree")
    commit(tmp_path / "tree", {"topics.txt": "jobs\n"})
    Mnemo(home, tmp_path / "tree").memorize("Jobs go through Kafka")
    git(repo, "worktree", "remove", tmp_path / "tree")
    finish(repo, "forwarded" if merged else "dropped")
    assert memory.remember("Kafka", kinds=["memory"]).results[0].unmerged_branch == (
        None if merged else "try/kafka"
    )


def test_a_file_that_a_prompt_mentions_brings_its_memories(memory, repo, no_model):
    write(repo, {"src/a.py": ""})
    memory.memorize("Totals are in cents", for_paths=["src/*.py"])
    agent = Claude(repo)
    assert agent.say("Write to me@src/a.py about @src/gone.py") == ""
    assert "in cents" in agent.say("Look at @src/a.py, please")
