"""`mnemo mcp` is a relay to the resident process."""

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


def has_loaded(pid, library):
    return library in Path(f"/proc/{pid}/maps").read_text()


def test_the_tools_are_listed_before_anything_is_loaded(repo):
    with agent(repo, **ALONE) as server:
        assert "remember" in [tool["name"] for tool in server.request("tools/list")["tools"]]
        assert not has_loaded(server.process.pid, "pydantic")
        assert server.request("ping") == {}


def test_a_revision_that_is_not_known_is_negotiated(repo, no_model):
    with agent(repo) as server:
        hello = {"capabilities": {}, "clientInfo": {"name": "next", "version": "1"}}
        assert server.request("initialize", protocolVersion="2099-01-01", **hello)["protocolVersion"] < "2099"
        assert server.request("tools/list")["tools"]
        assert json.loads(server.call("remember", cue="deploys")) == {"results": []}


def test_lines_that_are_no_requests_end_nothing(repo, no_model):
    with agent(repo) as server:
        lines = [b"", b"[1]", b"{not json", b"[" * 100_000, b'{"id": [], "method": "ping"}', b'{"id": 9}']
        server.process.stdin.write(b"\r\n".join([*lines, b""]))
        with pytest.raises(RuntimeError, match="-32601"):
            server.request("no/such/method")
        assert server.request("ping") == {}


def test_requests_sent_at_once_are_all_answered_before_it_exits(cli, repo, pid):
    with agent(repo) as server:
        calls = [{"name": "memorize", "arguments": {"text": f"Fact number {n}"}} for n in range(12)]
        lines = [
            {"jsonrpc": "2.0", "id": f"r{n}", "method": "tools/call", "params": it}
            for n, it in enumerate(calls)
        ]
        output, _ = server.process.communicate("\n".join(map(json.dumps, lines)).encode())
        server.process.stdin = server.process.stdout = None
    replies = {
        it["id"]: json.loads(it["result"]["content"][0]["text"])
        for it in map(json.loads, output.splitlines())
    }
    assert [cli("show", replies[f"r{n}"]["id"])["text"] for n in (0, 11)] == [
        "Fact number 0",
        "Fact number 11",
    ]
    assert len(replies) == 12


def test_a_session_keeps_its_project_when_the_resident_process_is_restarted(cli, repo, pid, tmp_path):
    with agent(Path.home()) as server:
        server.call("memorize", text="Deploys go out on Tuesdays", project=str(repo))
        cli("daemon", "stop")
        assert "Tuesdays" in server.call("remember", cue="which day do we deploy")
        assert not has_loaded(server.process.pid, "pydantic")
        assert residents(tmp_path) not in ([], [pid])


def test_agents_share_one_model(home, repo, tmp_path, served):
    home.mkdir()
    with agent(repo) as first, agent(repo) as second:
        first.call("memorize", text="Deploys go out on Tuesdays", tags=["ops"])
        assert "Tuesdays" in second.call("remember", cue="which day do we deploy")
        pids = [first.process.pid, second.process.pid, *residents(tmp_path)]
        for library in ("onnxruntime", "pydantic"):
            assert [has_loaded(pid, library) for pid in pids] == [False, False, True]
    assert served() == 2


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
