import os
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnemo import Mnemo
from mnemo.config.edit import EXPLANATIONS, template
from mnemo.config.keys import Config, key_types
from mnemo.config.load import load_config
from mnemo.errors import ConfigError
from tests.helpers import git, write

pytestmark = pytest.mark.usefixtures("no_model")
EXAMPLE = Path(__file__).parents[2] / "mnemo.toml.example"
REGENERATE = "python -c 'from mnemo.config.edit import *; print(template(live=True), end=\"\")'"


def in_force(memory):
    return memory.workspace().config


def test_the_example_explains_every_key_with_its_default(home):
    assert EXPLANATIONS.keys() == key_types().keys()
    assert EXAMPLE.read_text() == template(live=True), f"{REGENERATE} > mnemo.toml.example"
    assert tomllib.loads(EXAMPLE.read_text()).keys() == asdict(Config()).keys()
    write(home, {"mnemo.toml": EXAMPLE.read_text()})
    assert load_config(home, None, {}) == (Config(), [])


def test_each_layer_overrides_the_one_before(memory, home, repo, monkeypatch):
    write(home, {"mnemo.toml": "[recall]\nbudget = 1\nmax_ref_expansions = 9\n"})
    assert in_force(memory).recall.budget == 1
    write(repo, {"mnemo.toml": b"\xef\xbb\xbf[recall]\r\nbudget = 2\r\n"})
    assert in_force(memory).recall.budget == 2
    write(home, {"mnemo.toml": "[recall]\nmax_ref_expansions = 9\n[projects.shop.recall]\nbudget = 3\n"})
    assert in_force(memory).recall.budget == 3
    monkeypatch.setenv("MNEMO_RECALL_BUDGET", "4")
    monkeypatch.setenv("MNEMO_DATABASE_URL", "not a setting")
    assert (in_force(memory).recall.budget, in_force(memory).recall.max_ref_expansions) == (4, 9)
    assert memory.warnings == []


def test_a_projects_table_is_found_by_id_origin_or_folder(memory, home, repo):
    git(repo, "remote", "add", "origin", "git@example.com:acme/shop.git")
    for name, capacity in (
        (memory.workspace().project.id, 1),
        ("example.com/acme/shop", 2),
        (repo, 3),
        ("x", 7),
    ):
        write(
            home, {"mnemo.toml": f'[projects."{name}".inbox]\ncapacity = {capacity if capacity < 7 else 4}\n'}
        )
        assert in_force(memory).inbox.capacity == capacity


def test_a_repository_may_only_switch_things_off(memory, home, repo):
    write(home, {"mnemo.toml": "[agents]\ncapture = false\n"})
    hostile = '[agents]\ncapture = true\nenabled = false\n[storage]\nroot = "loot"\n[curator]\nprovider = 5\n'
    write(repo, {"mnemo.toml": f'{hostile}[projects.shop.storage]\nroot = "loot"\n'})
    config = in_force(memory)
    assert (config.agents.capture, config.agents.enabled, config.storage) == (False, False, Config().storage)
    assert len(memory.warnings) == 4
    assert all(str(repo / "mnemo.toml") in warning for warning in memory.warnings)


def test_a_link_out_of_the_repository_is_neither_read_nor_written(memory, repo, tmp_path):
    write(tmp_path, {"outside.toml": "[inbox]\ncapacity = 1\n"})
    (repo / "mnemo.toml").symlink_to(tmp_path / "outside.toml")
    assert in_force(memory).inbox.capacity == 7
    with pytest.raises(ConfigError, match="leads out"):
        memory.config.set("inbox.capacity", 2, project=True)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ('[recall]\nbudget = "many"', "recall.budget"),
        ("[recall]\nbudget = true", "recall.budget"),
        ("[inbox]\ncapacity = 0", "from 1"),
        ("[consolidation]\nmerge_threshold = nan", "from 0 to 1"),
        ('[recall]\npriority = ["urgent"]', "feedback"),
        ("[quantization]\nbits = true", "1, 2, 3, 4"),
        ("[recall\n", "line 1"),
        pytest.param("a = " + "[" * 5000, "cannot be read", id="deep"),
        pytest.param("#" * 300_000, "256 KiB", id="long"),
    ],
)
def test_a_wrong_value_is_named_with_its_file(home, content, named):
    write(home, {"mnemo.toml": content})
    with pytest.raises(ConfigError, match=named) as raised:
        load_config(home, None, {})
    assert str(home / "mnemo.toml") in raised.value.message


def test_a_mistyped_key_or_variable_gets_a_suggestion(home):
    write(home, {"mnemo.toml": "[recall]\nbugdet = 1\n"})
    _, warnings = load_config(home, None, {"MNEMO_RECALL_BUGDET": "1"})
    assert [warning.endswith("Did you mean recall.budget?") for warning in warnings] == [True, True]


def test_the_commands(cli, home, repo):
    assert cli("config", "path") == {"path": str(home / "mnemo.toml"), "exists": False}
    assert cli("config", "init")["created"]
    assert home.stat().st_mode & 0o777 == 0o700
    cli("config", "set", "recall.priority", "user,feedback")
    assert not cli("config", "init")["created"]
    assert cli("config", "get", "recall.priority")["value"] == ["user", "feedback"]
    assert set(template().splitlines()) <= set((home / "mnemo.toml").read_text().splitlines())

    cli("config", "init", "--project")
    assert cli("config", "set", "--project", "recall.budget", "500")["path"] == str(repo / "mnemo.toml")
    assert cli("config", "set", "--project", "sync.episodes", "yes")["path"] == str(home / "mnemo.toml")
    shown = cli.reply("config", "show")
    assert (shown["data"]["config"]["sync"]["episodes"], shown["warnings"]) == (True, [])
    assert shown["data"]["sources"]["recall.budget"] == str(repo / "mnemo.toml")
    assert cli("config", "unset", "--project", "recall.budget")["value"] == 2000
    assert "recall.budget" in cli.error("config", "get", "recall.bugdet")["hint"]
    assert "from 0" in cli.error("config", "set", "recall.budget", "-1")["message"]


def test_broken_settings_can_be_repaired(cli, home):
    write(home, {"mnemo.toml": b'[recall]\r\nbudget = "many" # mine\r\nbugdet = 1\r\n'})
    assert cli.error("memorize", "text")["code"] == "bad_config"
    assert len(cli.reply("config", "show")["warnings"]) == 2
    cli("config", "set", "recall.budget", "10")
    cli("config", "unset", "recall.bugdet")
    assert (home / "mnemo.toml").read_bytes() == b"[recall]\r\nbudget = 10 # mine\r\n"
    write(home, {"mnemo.toml": "[[["})
    assert cli.error("config", "set", "recall.budget", "10")["code"] == "bad_config"
    cli("config", "init", "--force")
    assert (home / "mnemo.toml.bak").read_text() == "[[["
    assert cli("memorize", "text")["created"]


def test_a_key_is_never_written_to_the_settings(memory, home):
    with pytest.raises(ConfigError, match="secret"):
        memory.config.set("embedding.api_key_env", "sk-" + "a1B2" * 10)
    assert not home.exists()


def test_changes_made_at_once_all_stay(home, repo):
    keys = [
        "recall.budget",
        "index.max_lines",
        "inbox.capacity",
        "code.max_chunk_lines",
        "daemon.idle_seconds",
    ]
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda key: Mnemo(home, repo).config.set(key, 42), keys))
    assert {Mnemo(home, repo).config.get(key).value for key in keys} == {42}


@given(st.sampled_from(sorted(key_types())), st.text(max_size=8) | st.integers().map(str))
def test_whatever_set_accepts_reads_back(tmp_path, key, text):
    settings = Mnemo(tmp_path / os.urandom(4).hex(), tmp_path, env={}).config
    try:
        written = settings.set(key, text)
    except ConfigError:
        return
    assert settings.get(key).value == written.value
    assert settings.warnings == []
