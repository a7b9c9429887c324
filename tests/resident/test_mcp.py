"""`mnemo mcp` hands its calls to the resident process."""

import json
import os
import signal
from pathlib import Path

import pytest

from support.processes import McpServer
from tests.helpers import MNEMO
from tests.resident.processes import alive, eventually, residents
from tests.resident.test_faults import ALONE, dies_running, impostor


def agent(repo, **env):
    return McpServer([MNEMO, "mcp"], os.environ | env, repo)


def test_agents_share_one_model(home, repo, tmp_path, served):
    home.mkdir()
    with agent(repo) as first, agent(repo) as second:
        first.call("memorize", text="Deploys go out on Tuesdays", tags=["ops"])
        assert "Tuesdays" in second.call("remember", cue="which day do we deploy")
        pids = [first.process.pid, second.process.pid, *residents(tmp_path)]
        loaded = ["onnxruntime" in Path(f"/proc/{pid}/maps").read_text() for pid in pids]
    assert (loaded, served()) == ([False, False, True], 2)


def test_replies_and_errors_are_the_same(cli, repo, pid, served):
    cli("memorize", "The pool holds twenty", "-n", "pool")
    with agent(repo) as shared, agent(repo, **ALONE) as alone:
        for name in ("pool", "nothing-like-it"):
            call = {"name": "show", "arguments": {"name": name}}
            assert shared.request("tools/call", **call) == alone.request("tools/call", **call)
    assert served() == 3


def test_a_dead_process_is_replaced_at_the_next_call(repo, pid, served):
    with agent(repo) as server:
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: not alive(pid))
        assert json.loads(server.call("memorize", text="Still works"))["created"]
    assert served() == 1


def test_a_write_is_not_run_again_when_the_process_dies_under_it(cli, home, repo, no_model):
    with (
        impostor(home, dies_running),
        agent(repo) as server,
        pytest.raises(RuntimeError, match="resident_lost"),
    ):
        server.call("note", text="Only once")
    assert not cli("reflect", env=ALONE)["inbox"]
