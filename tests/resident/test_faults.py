"""A dead, frozen or senseless resident process costs time at most, and no write is applied twice."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnemo.folders import resident_socket
from mnemo.resident import wire
from tests.helpers import MNEMO
from tests.resident.processes import alive, eventually, residents, spawn

pytestmark = pytest.mark.usefixtures("no_model")
ALONE = {"MNEMO_DAEMON": "0"}


@contextmanager
def impostor(home, behave):
    """Something else on the socket, which does `behave(channel)` with its first caller."""
    (home / "cache").mkdir(parents=True, exist_ok=True)
    listener, done = wire.listen(resident_socket(str(home))), threading.Event()

    def serve():
        with socket.socket(fileno=listener.detach()) as server, server.accept()[0] as connection:
            behave(wire.Channel(connection), done)

    threading.Thread(target=serve, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def silent(channel, done):
    done.wait()


def senseless(channel, done):
    channel.socket.sendall(b"\0\0\0\4junk")


def hangs_up(channel, done):
    channel.receive()


def dies_running(channel, done):
    channel.receive()
    channel.send(wire.READY)
    channel.receive()


def hangs_running(channel, done):
    dies_running(channel, done)
    done.wait()


def start_payload(repo):
    return json.dumps({"hook_event_name": "SessionStart", "session_id": "s", "cwd": str(repo)})


@pytest.mark.parametrize("behave", [silent, senseless, hangs_up])
def test_the_command_runs_here_with_its_stdin_whole(cli, home, behave):
    with impostor(home, behave):
        saved = cli("memorize", "-", input="Through the pipe")
    assert saved["created"] and cli("show", saved["id"], env=ALONE)["text"] == "Through the pipe"


def test_a_read_is_run_again_when_the_process_dies_under_it(cli, home):
    cli("memorize", "Still here", env=ALONE)
    with impostor(home, dies_running):
        assert cli("remember", "still here")["results"]


def test_a_write_is_not_run_again_when_the_process_dies_under_it(cli, repo, pid, served):
    with spawn(repo, "memorize", "-") as caller:
        eventually(lambda: served() == 1)
        os.kill(pid, signal.SIGKILL)
        reply = json.loads(caller.communicate(b"Never arrived")[0])
    assert (caller.returncode, reply["error"]["code"]) == (1, "resident_lost")
    assert cli("memorize", "Never arrived")["created"]
    assert cli("daemon", "status")["pid"] not in (pid, None)


def test_a_frozen_process_that_thaws_does_not_run_what_it_missed(cli, tmp_path, pid, served):
    cli("memorize", "A list:", "-n", "list")
    os.kill(pid, signal.SIGSTOP)
    cli("revise", "list", "--append", "one item")
    assert cli("daemon", "status") == {"running": True, "pid": pid, "responding": False}
    os.kill(pid, signal.SIGCONT)
    eventually(lambda: served() == 1)
    assert cli("show", "list")["text"].count("one item") == 1
    assert (served(), residents(tmp_path)) == (2, [pid])


def test_start_replaces_a_frozen_process(cli, pid):
    os.kill(pid, signal.SIGSTOP)
    assert cli("daemon", "start")["pid"] != pid
    eventually(lambda: not alive(pid))


def test_stop_lets_a_running_command_finish(cli, repo, home, pid, served):
    with spawn(repo, "memorize", "-") as caller:
        eventually(lambda: served() == 1)
        with spawn(repo, "daemon", "stop"):
            eventually(lambda: not os.path.exists(resident_socket(str(home))))
            assert json.loads(caller.communicate(b"Just in time")[0])["data"]["created"]
    eventually(lambda: not alive(pid))


def test_where_no_socket_can_be_made_commands_work_and_nothing_starts(cli, home, tmp_path):
    os.makedirs(resident_socket(str(home)))
    assert cli("memorize", "No socket here")["created"]
    assert cli.error("daemon", "start")["code"] == "resident_unavailable"
    assert not residents(tmp_path)


@pytest.mark.parametrize("behave", [silent, senseless, dies_running])
def test_a_hook_still_gives_its_context(cli, home, repo, behave):
    cli("memorize", "Never mock the database", "-t", "feedback", env=ALONE)
    with impostor(home, behave):
        done = cli.run("hook", "claude", input=start_payload(repo))
    assert (done.returncode, done.stderr) == (0, "")
    assert "Never mock the database" in done.stdout


def test_a_hook_ends_at_its_deadline_when_the_process_hangs(cli, home, repo):
    with impostor(home, hangs_running):
        done = cli.run("hook", "claude", input=start_payload(repo), env={"MNEMO_HOOK_SECONDS": "1"})
    assert (done.returncode, done.stdout, done.stderr) == (0, "{}", "")


def test_a_hook_ends_at_its_deadline_when_stdin_never_closes(repo):
    with spawn(repo, "hook", "claude", env={"MNEMO_HOOK_SECONDS": "0.2"}) as hook:
        assert (hook.wait(), hook.stdout.read()) == (0, b"{}")


@pytest.mark.parametrize("env", [ALONE, None])
def test_a_hook_shrugs_off_bad_input(cli, pid, env):
    for arguments, payload in ((["claude"], ""), (["claude"], "not JSON"), (["nobody"], "{}"), ([], "[]")):
        done = cli.run("hook", *arguments, input=payload, env=env)
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.strip() in ("", "{}")


@given(st.lists(st.tuples(st.integers(0, 11), st.binary() | st.text(st.characters())), max_size=5))
def test_messages_arrive_whole_and_in_order(messages):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        for message in messages:
            wire.Channel(ours).send(*message)
        ours.shutdown(socket.SHUT_WR)
        channel = wire.Channel(theirs)
        assert [channel.receive() for _ in messages] == messages
        with pytest.raises(OSError):
            channel.receive()


def test_a_caller_without_the_network_is_not_served_by_a_process_with_it(repo, pid, served):
    offline = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*offline, "true"]).returncode:
        pytest.skip("No network namespaces here.")
    subprocess.run([*offline, MNEMO, "note", "From a sandbox"], cwd=repo, check=True)
    assert served() == 0
