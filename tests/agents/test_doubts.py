"""An agent is told when its own edit puts a memory in doubt."""

import pytest

from tests.agents.players import Claude, Codex
from tests.code.test_staleness import PAY, TIMEOUT
from tests.helpers import commit, write

pytestmark = pytest.mark.usefixtures("no_model")

TOLD = "in doubt after your edit"


def edit(agent, path, old, new):
    file = agent.folder / path
    file.write_text(file.read_text().replace(old, new))
    return agent.use("Edit", {"file_path": str(file), "old_string": old, "new_string": new})


@pytest.fixture
def saved(memory, repo):
    commit(repo, {"pay.py": PAY})
    return memory.memorize(TIMEOUT, refs=["pay.py::charge"])


def test_it_is_told_once_with_the_id_and_the_change(memory, repo, saved):
    agent = Claude(repo)
    assert TIMEOUT in agent.read("pay.py")
    assert edit(agent, "pay.py", '"thanks"', '"receipt"') == ""
    told = edit(agent, "pay.py", "timeout=30", "timeout=60")
    assert f"({saved.id[:8]}, {TOLD})" in told
    assert "timeout=60" in told
    assert edit(agent, "pay.py", "timeout=60", "timeout=90") == ""
    [account] = memory.injections().conversations
    assert [(it.id, it.reason) for it in account.injections[-1].memories] == [
        (saved.id, "the agent's edit put it in doubt")
    ]
    assert account.injections[-1].bytes == len(told.encode())
    memory.revise(saved.id, TIMEOUT.replace("30", "90"))
    assert TOLD in edit(agent, "pay.py", "timeout=90", "timeout=10")


def test_a_patch_to_a_constant_in_another_file_is_told(memory, repo):
    commit(
        repo, {"conf.py": "TRIES = 3\n", "pay.py": "from conf import TRIES\ndef charge():\n    send(TRIES)\n"}
    )
    saved = memory.memorize("Finance insists on three attempts", refs=["pay.py::charge"])
    write(repo, {"conf.py": "TRIES = 5\n"})
    patch = "*** Begin Patch\n*** Update File: conf.py\n@@\n-TRIES = 3\n+TRIES = 5\n*** End Patch"
    told = Codex(repo).use("apply_patch", {"command": patch})
    assert saved.id[:8] in told
    assert "+TRIES = 5" in told


def test_deleting_the_definition_is_told(repo, saved):
    assert "pay.py::charge is gone" in edit(Claude(repo), "pay.py", PAY.partition("\n\n\n")[2], "")


@pytest.mark.parametrize("is_committed", [False, True])
def test_what_was_stale_before_is_not_put_down_to_the_edit(repo, saved, is_committed):
    (commit if is_committed else write)(repo, {"pay.py": PAY.replace("timeout=30", "timeout=60")})
    old, new = ('"thanks"', '"receipt"') if is_committed else ("PAGE = 30", "PAGE = 50")
    assert TOLD not in edit(Claude(repo), "pay.py", old, new)


def test_it_keeps_to_the_budget(repo, saved, monkeypatch):
    monkeypatch.setenv("MNEMO_AGENTS_BUDGET", "200")
    assert edit(Claude(repo), "pay.py", "timeout=30", "timeout=60") == ""
