"""A process that outlives many commands answers from today's folders, and holds only what it uses."""

import gc
import itertools
import os
import resource
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from mnemo import Mnemo
from mnemo.storage import caches
from mnemo.storage.local import mirror
from mnemo.storage.local.store import LocalStore
from mnemo.storage.sqlite import database
from support.processes import McpServer
from tests.helpers import MNEMO

ALONE = {"MNEMO_DAEMON": "0"}
PLACES = {
    "projects": lambda home: home / "projects",
    "global": lambda home: home / "global",
    "one project": lambda home: next(home.glob("projects/*")),
    "home": lambda home: home,
}


def moved_aside(place, backup):
    place.rename(backup.with_name("aside"))
    shutil.copytree(backup, place)


def relinked(place, backup):
    place.unlink()
    place.symlink_to(backup)


def copy(source, target):
    shutil.copytree(source, target, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.sock"))


def texts(memory):
    return sorted(result.text for result in memory.remember("heron", reinforce=False).results)


@pytest.mark.parametrize("restore", [moved_aside, relinked])
@pytest.mark.parametrize("name", PLACES)
def test_a_restored_folder_is_the_one_that_answers(memory, home, tmp_path, no_model, name, restore):
    level = "global" if name == "global" else "project"
    saved = memory.memorize("The heron is grey", level=level)
    memory.close()
    place = PLACES[name](home)
    if restore is relinked:
        place.symlink_to(place.rename(tmp_path / "linked"))
    copy(place, tmp_path / "backup")
    memory.forget(saved.id)
    memory.memorize("A heron stands still", level=level)
    for _ in range(4):
        assert texts(memory) == ["A heron stands still"]

    restore(place, tmp_path / "backup")
    assert texts(memory) == ["The heron is grey"]
    Path(saved.path).write_text(Path(saved.path).read_text().replace("is grey", "is blue"))
    assert texts(memory) == ["The heron is blue"]


@pytest.mark.parametrize("env", [{}, ALONE], ids=["resident", "alone"])
def test_the_command_and_mcp_answer_from_a_restored_folder(cli, home, repo, tmp_path, pid, env):
    cli("memorize", "The heron is grey")
    copy(home / "projects", tmp_path / "backup")
    cli("memorize", "The walrus has tusks")
    with McpServer([MNEMO, "mcp"], os.environ | env, repo) as agent:
        for _ in range(4):
            assert "tusks" in agent.call("remember", cue="walrus")
        moved_aside(home / "projects", tmp_path / "backup")
        assert [record["text"] for record in cli("reflect", "--all")["memories"]] == ["The heron is grey"]
        assert "tusks" not in agent.call("remember", cue="walrus")


def test_a_backup_copied_over_the_home_hides_no_newer_memory(cli, home, tmp_path, pid):
    cli("memorize", "The heron is grey")
    cli("daemon", "stop")
    copy(home, tmp_path / "backup")
    cli("daemon", "start")
    for number in range(4):
        cli("memorize", f"Walrus number {number} has tusks")
    copy(tmp_path / "backup", home)
    assert cli("reflect", "--all")["total"] == 5


@pytest.mark.parametrize("flags", ["-a", "-r"], ids=["times kept", "times of the copy"])
@pytest.mark.parametrize("steps", ["wcBwwwwcwcwe", "wcweBww", "wcwcBwewweww", "wBwww", "wweBwwcwww"])
def test_a_backup_copied_over_an_open_index_hides_nothing(
    memory, home, tmp_path, no_model, monkeypatch, flags, steps
):
    """The steps are to write, to close, to empty the logs as a timer does, and to take the backup."""

    def empty_logs():
        for opened in list(database._opened):
            opened._try_to_empty_log()

    monkeypatch.setattr(database, "LOG_SECONDS", 3600)
    numbers = itertools.count()
    for step in steps:
        {
            "w": lambda: memory.memorize(f"Heron number {next(numbers)} stands still"),
            "c": memory.close,
            "e": empty_logs,
            "B": lambda: subprocess.run(["cp", "-a", home, tmp_path / "backup"], check=True),
        }[step]()
    subprocess.run(["cp", flags, f"{tmp_path / 'backup'}/.", home], check=True)
    empty_logs()
    assert memory.reflect(all=True).total == len(texts(memory)) == steps.count("w")


def test_an_edit_made_before_a_large_store_is_watched_is_found(memory, no_model, monkeypatch):
    monkeypatch.setattr(mirror, "ORDINARY_FILES", 0)
    monkeypatch.setattr("mnemo.background.start", lambda *_: None)
    path = Path(memory.memorize("The walrus is grey").path)
    path.write_text(path.read_text().replace("walrus is", "heron is"))
    assert [texts(memory) for _ in range(3)][-1] == ["The heron is grey"]


MANY_PROJECTS = """
import sys
from pathlib import Path
from mnemo import Mnemo
for number in range(100):
    (folder := Path(sys.argv[1], f"project{number}")).mkdir()
    (folder / "cart.py").write_text("def cart_total(cart):\\n    return sum(cart)\\n")
    memory = Mnemo(project=folder)
    memory.learn(capacity=0), memory.memorize(f"Heron {number}")
    for _ in range(3):
        assert memory.remember("heron").results[0].text == f"Heron {number}"
    assert memory.remember("cart_total").results[0].symbol == "cart_total"
    assert not memory.warnings, memory.warnings
ws = memory.workspace()
assert sum(len(ws.store(project.id).named("heron", partly=True)) for project in ws.backend.projects()) == 100
"""


def test_a_hundred_projects_fit_in_256_descriptors(tmp_path, no_model):
    run = subprocess.run(
        [sys.executable, "-c", MANY_PROJECTS, tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr) == (0, "")


def test_stores_are_closed_safely_under_other_threads_and_then_freed(home, tmp_path, no_model, monkeypatch):
    monkeypatch.setattr(caches, "MOST_KEPT", 2)
    monkeypatch.setattr(database, "MOST_OPEN", 1)
    found = {}

    def work(folder):
        folder.mkdir()
        memory = Mnemo(home, folder)
        for number in range(8):
            memory.revise(memory.memorize(f"heron{number}").id, append="heron")
        found[folder] = texts(memory)[:1], sorted(m.text for m in memory.reflect(all=True).memories)

    threads = [threading.Thread(target=work, args=[tmp_path / f"project{n}"]) for n in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [listed for _, listed in found.values()] == [[f"heron{n}\n\nheron" for n in range(8)]] * 6
    assert all(best for best, _ in found.values())
    gc.collect()
    assert sum(type(it) is LocalStore and home in it.folder.path.parents for it in gc.get_objects()) == 2
