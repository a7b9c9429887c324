"""A turn names the files that the agent edited after it."""

import pytest

from mnemo import Mnemo
from mnemo.capture import queue
from tests.capture.transcripts import claude, codex, copilot, exchange, gemini, save
from tests.helpers import files_holding, git, write

pytestmark = pytest.mark.usefixtures("no_model", "started")


def edit(path, cwd, id="e1"):
    call = {
        "type": "tool_use",
        "id": id,
        "name": "Edit",
        "input": {"file_path": str(path), "new_string": "BODY"},
    }
    return claude("assistant", [call], cwd=cwd)


def files(memory):
    return [turn.files for turn in memory.show("s1").turns]


def imported(memory, tmp_path, rows, host="claude"):
    return memory.import_(save(tmp_path / "s1.jsonl", rows), format=host)


def edits_of(host, repo):
    """One edit that is made and one that fails."""
    made, failed = str(repo / "src/a.py"), str(repo / "refused.py")

    def patch(path):
        return f"*** Begin Patch\n*** Update File: {path}\n+BODY\n*** End Patch"

    def changed(path, status):
        item = {"type": "FileChange", "id": status, "changes": {path: {"type": "add"}}, "status": status}
        return codex("event_msg", type="item_completed", item=item)

    refusal = {"type": "tool_result", "tool_use_id": "e2", "is_error": True, "content": "No match"}
    calls = [{"name": "replace", "args": {"file_path": it}, "status": "success"} for it in (made, failed)]
    return {
        "claude": [edit(made, repo), edit(failed, repo, "e2"), claude("user", [refusal], cwd=repo)],
        "codex": [changed(made, "completed"), changed(failed, "declined")],
        "codex, older": [
            codex("response_item", type="custom_tool_call", name="apply_patch", input=patch("src/a.py")),
            codex(
                "response_item", type="custom_tool_call", name="apply_patch", input=patch("b"), call_id="2"
            ),
            codex("response_item", call_id="2", output="apply_patch verification failed: no match"),
        ],
        "gemini": [gemini("gemini", "", toolCalls=[calls[0], calls[1] | {"status": "cancelled"}])],
        "cursor": [
            {
                "role": "assistant",
                "message": {"content": [{"type": "tool_use", "name": "Write", "input": {"path": made}}]},
            }
        ],
        "copilot": [
            copilot("tool.execution_start", toolName="apply_patch", arguments=patch(made), toolCallId="1"),
            copilot("tool.execution_start", toolName="edit", arguments={"path": failed}, toolCallId="2"),
            copilot("tool.execution_complete", toolCallId="2", success=False),
        ],
    }[host]


@pytest.mark.parametrize("form", ["claude", "codex", "codex, older", "gemini", "cursor", "copilot"])
def test_edits_reach_a_turn_that_an_earlier_hook_queued(form, talk, memory, repo, home):
    host = form.partition(",")[0]
    path = talk("Fix the rounding.", "I will change a.py.", host=host)
    queue.enqueue(memory.workspace(), host, "s1", save(path, edits_of(form, repo)), final=True)
    memory.capture()
    assert files(memory) == [None, ["src/a.py"]]
    assert not files_holding(home, "BODY")


def test_importing_again_fills_them_in_and_they_survive_export(backend, memory, repo, tmp_path):
    imported(memory, tmp_path, exchange("claude", "Fix it.", "Looking.", cwd=repo))
    odd = [
        edit(repo / name, repo) for name in ("a · 100%.py", "/etc/hosts", "../up.py", ".git/config", "ü.py")
    ]
    assert imported(memory, tmp_path, odd).imported == 0
    assert files(memory) == [None, ["a · 100%.py", "ü.py"]]
    memory.export(tmp_path / "all.tar.gz")
    other = Mnemo(home=tmp_path / "other", project=repo, env={**memory.env, "MNEMO_STORAGE_BACKEND": "local"})
    other.import_(tmp_path / "all.tar.gz", format="archive")
    assert files(other) == files(memory)


def test_paths_start_at_the_root_of_whichever_worktree_was_edited(memory, repo, tmp_path):
    write(repo, {"web/app.js": ""})
    git(repo, "worktree", "add", "-q", str(tmp_path / "live"))
    gone = repo / ".claude/worktrees/gone"
    rows = [
        edit(tmp_path / "live/one.py", repo),
        edit(gone / "two.py", gone),
        edit("/Users/ann/shop/web/new.js", "/Users/ann/shop/web"),
        edit("/Users/ann/.claude/plans/plan.md", "/Users/ann/shop"),
        edit("C:\\shop\\web\\app.js", "C:\\shop"),
    ]
    imported(memory, tmp_path, [claude("user", "Go.", cwd=repo), *rows])
    assert files(memory) == [["one.py", "two.py", "web/new.js", "web/app.js"]]


def test_erasing_a_string_takes_it_out_of_the_paths(backend, memory, repo, tmp_path, home):
    imported(memory, tmp_path, [claude("user", "Go.", cwd=repo), edit(repo / "clients/initech.py", repo)])
    memory.erase("initech")
    assert "initech" not in files(memory)[0][0]
    assert not files_holding(home, "initech")


@pytest.mark.parametrize("given", ['"a.py"', '["../a.py"]', '["/a.py"]', "[1]"])
def test_imported_turns_name_only_files_in_the_checkout(given, memory, tmp_path):
    line = '{"session": "s1", "text": "Done.", "time": "2026-01-01", "files": %s}\n'
    path = tmp_path / "turns.jsonl"
    path.write_text(line % given + line % '["a.py"]')
    assert "not a list of paths" in memory.import_(path, format="turns").skipped[0].reason
    assert files(memory) == [["a.py"]]
