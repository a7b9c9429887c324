"""Kills, failed writes and a full disk. The harnesses fork, so each runs in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.fault_steps import COMMANDS

ROOT = Path(__file__).parents[2]


def python(*arguments, before=()):
    command = [*before, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def table(markdown):
    rows = (line.strip("| ").split(" | ") for line in markdown.splitlines()[2:])
    return {name: [int(cell.replace(",", "")) for cell in cells] for name, *cells in rows}


def test_a_fault_at_any_durable_step_breaks_no_invariant():
    rows = table(python("-m", "benches.fault_steps", "--sample", 6))
    assert rows.keys() == COMMANDS.keys()
    assert all(killed + refused + done == 6 for _, killed, refused, done, _ in rows.values())
    assert all(map(sum, list(zip(*rows.values(), strict=True))[1:4]))


@pytest.mark.parametrize("kills", [0, 25])
def test_eight_writers_lose_nothing_while_one_consolidates(kills):
    rows = table(python("-m", "benches.faults", "--kills", kills, "--writes", 80))
    assert rows["Acknowledged"][0] >= 80
    assert rows["Lost"] == rows["Duplicated"] == rows["Unsearchable"] == rows["Errors in replies"] == [0]


def test_on_a_disk_that_is_really_full_or_read_only_reads_work_and_nothing_is_lost(tmp_path, no_model):
    disk = tmp_path / "disk"
    disk.mkdir()
    mounted = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=3m tmpfs "$0" && exec "$@"', disk]
    if sys.platform != "linux" or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("no file system can be mounted here")
    outcomes = json.loads(python("-m", "tests.safety.full_disk", disk, before=mounted))
    assert outcomes["acknowledged"]
    assert outcomes["refused"]
