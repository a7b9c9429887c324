"""One process per home: how it starts, hands over and ends."""

import fcntl
import os
import random
import shutil
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

from mnemo.folders import resident_lock, resident_socket
from tests.helpers import MNEMO
from tests.resident.processes import alive, eventually, install_copy, residents, spawn

pytestmark = pytest.mark.usefixtures("no_model")


def test_start_status_and_stop(cli, home):
    assert cli("daemon", "status") == {"running": False, "pid": None}
    assert not cli("daemon", "stop")["stopped"]
    assert not home.exists()
    started = cli("daemon", "start")
    assert started["running"] and started["warm"]
    assert cli("daemon", "start")["pid"] == cli("daemon", "status")["pid"] == started["pid"]
    assert stat.S_IMODE(os.stat(resident_socket(str(home))).st_mode) == 0o600
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert cli("daemon", "stop") == {"running": False, "pid": started["pid"], "stopped": True}
    eventually(lambda: not alive(started["pid"]))
    assert not cli("daemon", "status")["running"]


def test_it_can_be_switched_off(cli, tmp_path):
    cli("memorize", "Quiet please", env={"MNEMO_DAEMON": "0"})
    assert not residents(tmp_path)


def test_a_hundred_uses_some_killed_leave_one_process_and_flat_memory(cli, repo, tmp_path):
    def use(count):
        for _ in range(count):
            with spawn(repo, "remember", f"fact {chance.random()}") as caller:
                if chance.random() < 0.2:
                    time.sleep(chance.random() / 50)
                    caller.kill()
                caller.communicate()
        size = Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]
        return int(size) / 1024, len(os.listdir(f"/proc/{pid}/fd"))

    chance = random.Random(0)
    for first in [spawn(repo, "memorize", f"A fact, number {number}") for number in range(4)]:
        first.communicate()
    (pid,) = residents(tmp_path)
    (megabytes, files), (megabytes_later, files_later) = use(20), use(80)
    assert residents(tmp_path) == [pid]
    assert megabytes_later < megabytes + 10
    assert files_later <= files + 2


def test_it_exits_when_idle_by_the_setting_now_in_force(cli, home, pid):
    cli("config", "set", "daemon.idle_seconds", "1")
    eventually(lambda: not alive(pid))
    assert not os.path.exists(resident_socket(str(home)))


@pytest.mark.parametrize("part", ["", "cache"])
def test_it_exits_when_its_home_or_cache_is_deleted(cli, home, pid, part):
    cli("memorize", "Soon gone")
    shutil.rmtree(home / part)
    eventually(lambda: not alive(pid))
    assert not (home / part).exists()


def test_it_exits_on_sigterm(home, pid):
    os.kill(pid, signal.SIGTERM)
    eventually(lambda: not alive(pid))
    assert not os.path.exists(resident_socket(str(home)))


def test_two_homes_one_with_a_very_long_path(cli, tmp_path, pid):
    other = {"MNEMO_HOME": str(tmp_path / ("é long " * 30) / "home")}
    other_pid = cli("daemon", "start", env=other)["pid"]
    cli("memorize", "Only in the other home", env=other)
    assert cli("remember", "other home", env=other)["results"]
    assert not cli("remember", "other home")["results"]
    assert cli("daemon", "status", env=other)["served"] == 2
    assert cli("daemon", "stop", env=other)["pid"] == other_pid != pid
    assert cli("daemon", "status")["pid"] == pid


@pytest.mark.parametrize("locked", [False, True])
def test_a_stale_pid_is_never_signalled(cli, home, pid, locked):
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not alive(pid))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        with open(resident_lock(str(home)), "w") as file:
            print(bystander.pid, file=file, flush=True)
            if locked:  # As by a process in a container, whose pid means another one here.
                fcntl.flock(file, fcntl.LOCK_EX)
            assert cli("daemon", "status")["running"] == locked
            cli("daemon", "stop")
            assert cli("daemon", "start")["pid"] != bystander.pid
        assert bystander.poll() is None


def test_it_keeps_no_pipe_of_the_caller_that_started_it(repo, tmp_path):
    reading, writing = os.pipe()
    subprocess.run([MNEMO, "note", "an idea"], cwd=repo, pass_fds=[writing], capture_output=True, check=True)
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert pipe.read() == b""
    assert residents(tmp_path)


@pytest.mark.parametrize("file", ["__init__.py", "memory/write.py"])
def test_an_upgrade_is_one_handover(cli, tmp_path, monkeypatch, file):
    monkeypatch.setenv("PYTHONPATH", str(install_copy(tmp_path / "site")))
    old = cli("daemon", "start")["pid"]
    with open(tmp_path / "site" / "mnemo" / file, "a") as source:
        source.write("import mnemo\nmnemo.__version__ = '9.9'\n")
    assert cli("memorize", "Written across the upgrade")["created"]
    eventually(lambda: not alive(old))
    new = cli("daemon", "start")
    assert new["pid"] != old and new["version"] == "9.9"
    for _ in range(3):
        assert cli("remember", "upgrade")["results"]
    assert residents(tmp_path) == [new["pid"]]


def test_two_installations_do_not_take_turns(cli, tmp_path, pid, served):
    newer = {"PYTHONPATH": str(install_copy(tmp_path / "newer"))}
    cli("memorize", "From the newer one", env=newer)
    successor = cli("daemon", "status")["pid"]
    for env in (None, newer, None, newer):
        assert cli("remember", "newer", env=env)["results"]
    assert cli("daemon", "status")["pid"] == successor != pid
    assert served() == 2


def test_start_replaces_an_outdated_process(cli, tmp_path, pid):
    assert cli("daemon", "start", env={"PYTHONPATH": str(install_copy(tmp_path / "newer"))})["pid"] != pid


def test_a_home_of_a_newer_format_gets_none(cli, home, tmp_path):
    home.mkdir()
    (home / "format").write_text("999")
    assert cli.error("daemon", "start")["code"] == cli.error("status")["code"] == "newer_format"
    assert cli.run("hook", "claude", input="{}").returncode == 0
    assert os.listdir(home) == ["format"]
