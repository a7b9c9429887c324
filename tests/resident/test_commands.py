"""A command gives the same result through the resident process as in its own."""

import json
import os
import pty
import signal
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

from mnemo.cli.app import COMMANDS
from mnemo.resident.client import SERVED
from tests.helpers import MNEMO, make_repo
from tests.resident.processes import eventually, spawn

ALONE = {"MNEMO_DAEMON": "0"}


def texts(data):
    return [record["text"] for record in data.get("results", data.get("memories"))]


def test_the_first_command_starts_it_and_the_next_finds_by_meaning(cli, served):
    cli("memorize", "Deploys go out on Tuesdays")
    assert cli("daemon", "status")["running"]
    assert texts(cli("remember", "which day do we deploy")) == ["Deploys go out on Tuesdays"]
    assert served() == 1


def test_output_and_status_are_the_same(cli, pid, served):
    cli("memorize", "数据库连接池上限是二十", "-n", "pool")
    cli("memorize", "-", "-n", "long", input="A long line of text.\n" * 40_000)
    commands = [
        ["show", "pool"],
        ["--json", "show", "long"],
        ["show", "nothing-like-it"],
        ["show", "\udcff"],
        ["memorize", "--no-such-flag"],
        ["memorize", "-"],
        ["config", "get", "recall.budget"],
    ]
    for command in commands:
        there, here = cli.run(*command), cli.run(*command, env=ALONE)
        assert (there.returncode, there.stdout, there.stderr) == (here.returncode, here.stdout, here.stderr)
    assert served() == 2 + len(commands)


def test_a_terminal_gets_the_same_view(cli, repo, pid, served):
    def on_terminal(**env):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (20, 44))
        env = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")} | env
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        subprocess.run([MNEMO, "reflect"], cwd=repo, env={**env, "TERM": "xterm"}, check=True, **streams)
        os.close(theirs)
        shown = b""
        with open(ours, "rb", 0) as screen, suppress(OSError):
            while more := screen.read(4096):
                shown += more
        return shown

    cli("memorize", "Deploys go out on Tuesdays, after the café closes and the tests have passed")
    assert b"\x1b[" in on_terminal(**ALONE) == on_terminal()
    assert served() == 2


def test_each_caller_has_its_own_folder_and_environment(cli, tmp_path, pid, served):
    other = make_repo(tmp_path / "other")
    cli("memorize", "The shop sells hats")
    cli("memorize", "The other sells boats", cwd=other)
    assert texts(cli("remember", "sells", cwd=other)) == ["The other sells boats"]
    assert cli("config", "get", "recall.budget", env={"MNEMO_RECALL_BUDGET": "77"})["value"] == 77
    assert cli("config", "get", "recall.budget")["value"] == 2000
    assert served() == 5


def test_it_notices_hand_edits_other_writers_and_settings(cli, home, pid, served):
    path = home / cli("memorize", "The limit is ninety")["path"]
    for _ in range(4):
        cli("remember", "limit")
    path.write_text(path.read_text().replace("is ninety", "is eighty"))
    assert texts(cli("remember", "limit")) == ["The limit is eighty"]
    cli("memorize", "Parrots are not allowed", env=ALONE)
    assert texts(cli("remember", "parrots")) == ["Parrots are not allowed"]
    (home / "mnemo.toml").write_text("[inbox]\ncapacity = 1\n")
    cli("note", "first thought")
    assert cli("note", "second idea")["displaced"]
    assert served() == 9


def test_stdin_is_left_alone_unless_it_is_asked_for(repo, pid):
    script = f"'{MNEMO}' status > /dev/null; cat"
    assert (
        subprocess.run(["sh", "-c", script], cwd=repo, input=b"kept", capture_output=True).stdout == b"kept"
    )


def test_endless_stdin_is_refused(repo, pid):
    done = subprocess.run(["sh", "-c", f"yes | '{MNEMO}' memorize -"], cwd=repo, capture_output=True)
    assert json.loads(done.stdout)["error"]["code"] == "invalid_input"


def test_a_waiting_command_holds_up_nobody_and_ctrl_c_stores_nothing(cli, repo, pid, served):
    with spawn(repo, "memorize", "-") as typing:
        typing.stdin.write(b"Half a sen")
        typing.stdin.flush()
        eventually(lambda: served() == 1)
        cli("memorize", "A whole sentence")
        typing.send_signal(signal.SIGINT)
        assert (typing.wait(), typing.stdout.read(), typing.stderr.read()) == (130, b"", b"")
    assert cli("daemon", "stop")["pid"] == pid
    assert texts(cli("reflect", "--all", env=ALONE)) == ["A whole sentence"]


def test_long_commands_and_help_stay_in_the_callers_process(cli, pid, served):
    cli("consolidate")
    assert "--budget" in cli.run("remember", "--help").stdout
    assert served() == 0
    assert COMMANDS.keys() >= SERVED


def test_many_callers_at_once_each_write_once(cli, repo, pid, served):
    callers = [spawn(repo, "memorize", f"Fact number {number}") for number in range(24)]
    assert all(json.loads(caller.communicate()[0])["data"]["created"] for caller in callers)
    assert sorted(texts(cli("reflect", "--all"))) == sorted(f"Fact number {number}" for number in range(24))


def test_a_hook_is_served(cli, repo, pid, served):
    cli("memorize", "Never mock the database", "-t", "feedback")
    payload = {"hook_event_name": "SessionStart", "session_id": "s", "cwd": str(repo), "source": "startup"}
    assert "Never mock the database" in cli.run("hook", "claude", input=json.dumps(payload)).stdout
    assert served() == 2


@pytest.mark.parametrize("daemon", ["0", "1"])
def test_closed_streams_and_a_deleted_folder(cli, tmp_path, pid, daemon):
    def shell(script):
        env = {**os.environ, "MNEMO_DAEMON": daemon}
        return subprocess.run(["sh", "-c", script, MNEMO], cwd=cli.folder, env=env, capture_output=True)

    assert shell('"$0" memorize "Said into the void" <&- >&- 2>&-').returncode == 0
    assert texts(cli("reflect")) == ["Said into the void"]
    gone = shell('mkdir gone; cd gone; rmdir ../gone; "$0" status')
    assert (gone.returncode, json.loads(gone.stdout)["error"]["code"]) == (1, "not_found")


def loaded_by(code, folder):
    code = (
        f"import os, sys\nos._exit = sys.exit\ntry:\n {code}\nfinally: print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-P", "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done
    return set(done.stderr.split())


def command(*arguments):
    return f"sys.argv[1:] = {list(arguments)}; from mnemo.__main__ import main; sys.exit(main())"


def test_the_client_imports_next_to_nothing(repo, pid):
    extra = loaded_by(command("remember", "anything"), repo) - loaded_by("pass", repo)
    assert {name for name in extra if not name.startswith("mnemo")} <= {"_socket"}


@pytest.mark.parametrize("arguments", [["note", "an idea"], ["reflect"], ["config", "show"], ["status"]])
def test_commands_that_need_no_model_load_none(repo, monkeypatch, arguments):
    monkeypatch.setenv("MNEMO_DAEMON", "0")
    assert not loaded_by(command(*arguments), repo) & {"onnxruntime", "tokenizers", "torch", "sklearn"}
