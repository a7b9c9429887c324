import os
import signal
from pathlib import Path

import pytest

from mnemo.resident import control
from tests.resident.processes import install_copy, residents


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A copy of the package that nobody edits: the resident process leaves when its code changes."""
    return install_copy(tmp_path_factory.mktemp("installed"))


@pytest.fixture(autouse=True)
def resident_allowed(home, installed, tmp_path, monkeypatch):
    if not Path("/proc/self/cmdline").exists():
        pytest.skip("These tests find processes through /proc.")
    monkeypatch.delenv("MNEMO_DAEMON")
    monkeypatch.setenv("PYTHONPATH", str(installed))
    monkeypatch.setenv("MNEMO_HOOK_SECONDS", "60")
    yield
    for pid in residents(tmp_path):
        os.kill(pid, signal.SIGKILL)


@pytest.fixture
def pid(cli, no_model):
    """A warm resident process, without a model."""
    return cli("daemon", "start")["pid"]


@pytest.fixture
def served(home):
    return lambda: control.status(str(home)).served
