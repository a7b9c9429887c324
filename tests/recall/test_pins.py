"""`--pin`, `--for-path` and `--for-command`: how they are stored, changed, carried and matched."""

import pytest

from mnemo import Mnemo
from mnemo.errors import InvalidInput
from mnemo.recall import pins
from tests.helpers import git

pytestmark = pytest.mark.usefixtures("no_model")


def moments(record):
    return record.pinned, record.for_paths, record.for_commands


def test_the_flags_set_replace_and_clear(cli):
    flags = ["--pin", "--for-path", "*.{sql,ddl}", "--for-path", "db/", "--for-command", "git  push"]
    cli("memorize", "Migrations are reversible", "-n", "rule", *flags)
    shown = cli("show", "rule")
    assert (shown["pinned"], shown["for_paths"], shown["for_commands"]) == (
        True,
        ["*.{sql,ddl}", "db/"],
        ["git push"],
    )
    cli("revise", "rule", "--no-pin", "--for-path", "", "--for-command", "make")
    shown = cli("show", "rule")
    assert (shown.keys() & {"pinned", "for_paths"}, shown["for_commands"]) == (set(), ["make"])
    cli("revise", "rule", "--pin")
    assert cli("show", "rule")["pinned"]


def test_a_repeat_and_a_correction_take_them_over(backend, memory):
    memory.memorize("Lint first", name="old", pin=True, for_paths="*.py")
    memory.memorize("Lint first", for_commands="git push")
    new = memory.memorize("Lint and test first", supersedes="old")
    assert moments(memory.show(new.id)) == (True, ["*.py"], ["git push"])
    ws = memory.workspace()
    store = ws.stores("project")[0]
    found = [pins.pinned(ws), pins.for_path(store, "a/b.py"), pins.for_command(store, "git push -u")]
    assert [[it.id for it in memories] for memories in found] == [[new.id]] * 3
    assert pins.for_path(store, "b.pyc") == pins.for_command(store, "git pull") == []


@pytest.mark.parametrize(
    ("glob", "path", "other"),
    [
        ("*.{ts,tsx}", "web/new.tsx", "web/new.js"),
        ("migrations/**/*.py", "migrations/a/b.py", "app/migrations/b.py"),
        ("docs", "docs/guide/a.md", "docsite/a.md"),
        ("./*.md", "NEW.md", "docs/NEW.md"),
    ],
)
def test_remember_with_a_file_that_does_not_exist_yet(memory, glob, path, other):
    saved = memory.memorize("Keep it short", for_paths=glob)
    assert [hit.id for hit in memory.remember(file=path).results] == [saved.id]
    assert memory.remember(file=other).results == []


def test_a_pin_that_would_not_fit_is_refused(memory):
    memory.memorize("a" * 5000, name="first", pin=True, level="global")
    memory.memorize("b" * 5000, name="second")
    for refused in (lambda: memory.revise("second", pin=True), lambda: memory.memorize("c" * 5000, pin=True)):
        with pytest.raises(InvalidInput, match="8,000"):
            refused()
    memory.revise("first", "A" * 5001)
    assert [it.name for it in memory.reflect(all=True).memories if it.pinned] == ["first"]
    memory.forget("first"), memory.revise("second", pin=True)
    with pytest.raises(InvalidInput, match="8,000"):
        memory.restore("first")
    assert memory.show(memory.memorize("d" * 5000, supersedes="second").id).pinned


@pytest.mark.parametrize("way", ["memories.jsonl", "all.tar.gz", "sync"])
def test_they_travel(memory, repo, tmp_path, way):
    memory.memorize("Lint first", name="rule", pin=True, for_paths=["a,b/*", "*.py"], for_commands="git push")
    with Mnemo(tmp_path / "other", repo) as other:
        if way == "sync":
            git(tmp_path, "init", "-q", "--bare", "remote.git")
            for side in (memory, other):
                side.sync_init(str(tmp_path / "remote.git")), side.sync()
        else:
            other.import_(memory.export(tmp_path / way).path)
        assert moments(other.show("rule")) == (True, ["a,b/*", "*.py"], ["git push"])
