"""`install` and `uninstall`, in a scratch user folder."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest
import yaml

from mnemo import Mnemo
from mnemo.agents.install import edits
from mnemo.errors import Busy, InvalidInput, NotFound, StorageError
from tests.agents.players import HOOK_FILES, PLAYERS, Claude, commands_of, read_settings, server_of
from tests.helpers import files_holding, write

ALL = list(HOOK_FILES)
THEIRS = {
    ".claude/settings.json": """{
    // my own checks
    "hooks": {
        "SessionStart": [{"hooks": [{"type": "command", "command": "other-tool start"}]}], /* keep */
        "PreToolUse": []
    },
    "model": "é"
}""",
    ".claude.json": '{"numStartups":3,"mcpServers":{},"projects":{"/a":{"mcpServers":{"db":{}}}}}',
    ".codex/config.toml": '# mine\r\nmodel = "o"\r\n\r\n[mcp_servers.db]\r\ncommand = "db" # local\r\n',
    ".gemini/settings.json": '\ufeff{\r\n\t"theme": "dark", // tried light\r\n}\r\n',
    ".cursor/hooks.json": '{"version": 1, "hooks": {"sessionStart": [{"command": "./audit.sh"}]}}\n',
    ".copilot/hooks/other.json": "{}",
}

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture(autouse=True)
def no_real_hosts(monkeypatch, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def tree():
    paths = Path.home().rglob("*")
    return {path: (path.read_bytes() if path.is_file() else None, path.lstat().st_mode) for path in paths}


def actions(reply):
    return {change["action"] for change in reply["changes"]}


def test_install_twice_then_uninstall_leaves_only_theirs_unchanged(cli, tmp_path, monkeypatch):
    (user := tmp_path / "Zoë O'Neil").mkdir()
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("MNEMO_HOME", str(tmp_path / "ma mémoire $HOME"))
    write(user, THEIRS)
    (user / ".claude.json").chmod(0o640)
    before = tree()
    cli("memorize", "Never force-push to main", "-t", "feedback")

    first = cli("install")
    after = tree()
    second = cli("install")

    assert first["hosts"] == ALL
    assert actions(first) == {"created", "updated"}
    assert any("agents.capture" in note for note in first["notes"])
    assert actions(second) == {"unchanged"} and tree() == after
    assert commands_of("claude", "SessionStart")[0] == "other-tool start"
    assert stat.S_IMODE((user / ".claude.json").stat().st_mode) == 0o640
    for player in PLAYERS:
        assert "Never force-push" in player(cli.folder, installed=True).start()

    assert cli("uninstall")["hosts"] == ALL
    assert tree() == before


def test_hosts_named_on_an_empty_machine_leave_nothing_behind(cli):
    assert cli("install", "--target", "Codex", "--target", "cursor,copilot")["hosts"] == ALL[1:2] + ALL[3:]
    assert actions(cli("uninstall", "--target", "codex,cursor,copilot")) == {"removed"}
    assert tree() == {}


def test_dry_runs_change_nothing(cli, home):
    write(Path.home(), THEIRS)
    before = tree()
    assert "created" in actions(cli("install", "--dry-run"))
    assert tree() == before and not home.exists()
    cli("install")
    after = tree()
    assert "removed" in actions(cli("uninstall", "--dry-run"))
    assert tree() == after


def test_an_unknown_host_is_wrong_usage(cli):
    assert "copilot" in cli.error("install", "--target", "emacs")["hint"]


def test_a_host_is_found_by_its_folder_or_its_program(memory, tmp_path):
    with pytest.raises(NotFound):
        memory.install()
    write(tmp_path, {"bin/gemini": "", "user/.cursor/argv.json": "{}"})
    (tmp_path / "bin" / "gemini").chmod(0o755)
    assert memory.install().hosts == ["gemini", "cursor"]


def test_entries_have_each_host_s_shape(memory, home):
    memory.install(ALL)
    for host in ALL:
        server = server_of(host)
        assert os.access(server["command"], os.X_OK) and server["args"][-1] == "mcp"
        assert server["env"]["MNEMO_HOME"] == str(home)
    assert server_of("copilot")["tools"] == ["*"]
    assert (
        read_settings(HOOK_FILES["cursor"])["version"] == read_settings(HOOK_FILES["copilot"])["version"] == 1
    )
    assert read_settings(HOOK_FILES["gemini"])["hooks"]["BeforeAgent"][0]["hooks"][0]["timeout"] == 10_000
    assert read_settings(HOOK_FILES["codex"])["hooks"]["SessionEnd"][0]["hooks"][0]["timeout"] <= 3
    assert not commands_of("gemini", "PreCompress", "auto")


def test_an_embedding_key_is_passed_on_by_name_and_never_written_down(memory, monkeypatch):
    monkeypatch.setenv("TEAM_EMBED_KEY", "made-up-value")
    memory.config.set("embedding.api_key_env", "TEAM_EMBED_KEY")
    memory.install(ALL)
    assert server_of("codex")["env_vars"] == ["TEAM_EMBED_KEY"]
    assert server_of("gemini")["env"]["TEAM_EMBED_KEY"] == "${TEAM_EMBED_KEY}"
    assert server_of("cursor")["env"]["TEAM_EMBED_KEY"] == "${env:TEAM_EMBED_KEY}"
    assert not files_holding(Path.home(), "made-up-value")
    assert {change.action for change in memory.install(ALL).changes} == {"unchanged"}


def test_relocated_hosts_are_followed(repo, tmp_path):
    moved = {
        name: str(tmp_path / name)
        for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "COPILOT_HOME")
    }
    changes = Mnemo(project=repo, env={**os.environ, **moved}).install(ALL).changes
    paths = {str(Path(change.path).relative_to(tmp_path)) for change in changes}
    assert paths >= {
        "CLAUDE_CONFIG_DIR/settings.json",
        "CLAUDE_CONFIG_DIR/.claude.json",
        "CLAUDE_CONFIG_DIR/skills/mnemo/SKILL.md",
        "CODEX_HOME/config.toml",
        "GEMINI_CLI_HOME/.gemini/settings.json",
        "COPILOT_HOME/hooks/mnemo.json",
    }


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".cursor/mcp.json", '{\n"mcpServers": {', "line 2"),
        (".cursor/hooks.json", '{"hooks": {"postToolUse": {}}}', "hooks.postToolUse"),
        (".gemini/settings.json", "[]", "object"),
        (".gemini/settings.json", "{}".encode("utf-16"), "UTF-8"),
        (".gemini/settings.json", "[" * 100_000, "recursion|overflow"),
        (".codex/config.toml", "model = ", "Invalid"),
        (".codex/config.toml", 'mcp_servers = { db = { command = "db" } }', "inline table"),
    ],
    ids=range(7),
)
def test_one_file_that_cannot_be_edited_stops_every_change(memory, name, content, cause):
    write(Path.home(), {name: content})
    before = tree()
    with pytest.raises(InvalidInput, match=cause) as error:
        memory.install(ALL)
    assert name in error.value.message and tree() == before
    memory.install(["claude"])
    assert memory.uninstall().hosts == ["claude"] and tree() == before


def test_a_read_only_file_stops_every_change(memory):
    write(Path.home(), THEIRS)
    (Path.home() / ".cursor/hooks.json").chmod(0o444)
    before = tree()
    with pytest.raises(StorageError, match="read-only"):
        memory.install()
    assert tree() == before


def test_a_host_s_own_write_during_install_is_not_undone(memory, monkeypatch):
    monkeypatch.setattr(edits, "save_receipts", lambda *_: write(Path.home(), {".claude.json": '{"new": 1}'}))
    with pytest.raises(Busy):
        memory.install(["claude"])
    assert read_settings(".claude.json") == {"new": 1}


def test_a_symlinked_file_stays_a_symlink(memory):
    write(Path.home(), {"dotfiles/claude.json": "{}\n", ".claude/CLAUDE.md": ""})
    (Path.home() / ".claude/settings.json").symlink_to("../dotfiles/claude.json")
    before = tree()
    memory.install()
    assert "hook claude" in (Path.home() / "dotfiles/claude.json").read_text()
    memory.uninstall()
    assert tree() == before


def test_an_earlier_installation_is_replaced_and_the_user_s_additions_stay(memory):
    handlers = [{"command": "'/old venv/mnemo' hook claude"}, {"command": "log && mnemo hook claude"}]
    server = {"command": "/old/mnemo", "args": ["mcp"], "env": {"MINE": "1"}, "alwaysLoad": True}
    files = {
        ".claude/settings.json": {
            "hooks": {"Stop": [{"hooks": handlers}], "Gone": [{"hooks": handlers[:1]}]}
        },
        ".claude.json": {"mcpServers": {"mnemo": server}},
    }
    write(Path.home(), {name: json.dumps(data) for name, data in files.items()})
    memory.install()
    assert commands_of("claude", "Stop") == [handlers[1]["command"], *commands_of("claude", "SessionEnd")]
    assert not commands_of("claude", "Gone")
    assert server_of("claude")["command"] != "/old/mnemo"
    assert server_of("claude")["env"]["MINE"] == "1" and server_of("claude")["alwaysLoad"]


def test_a_server_or_skill_of_the_same_name_that_is_not_ours_is_left(memory):
    team = json.dumps({"mcpServers": {"mnemo": {"type": "http", "url": "https://example.com/mcp"}}})
    write(Path.home(), {".claude.json": team, ".claude/skills/mnemo/SKILL.md": "Mine"})
    before = tree()
    memory.install()
    assert len(memory.warnings) == 2 and "url" in server_of("claude")
    memory.uninstall()
    assert tree() == before


def test_the_shared_skill_is_valid_and_stays_until_its_last_host_goes(memory):
    skill = Path.home() / ".agents/skills/mnemo/SKILL.md"
    memory.install(["codex", "gemini"])
    _, header, body = skill.read_text().split("---\n", 2)
    assert yaml.safe_load(header)["name"] == skill.parent.name
    assert len(yaml.safe_load(header)["description"]) <= 1024
    assert all(word in body for word in ("memorize", "note", "supersedes", "sandbox"))
    memory.uninstall(["codex"])
    assert skill.exists()
    memory.uninstall(["gemini"])
    assert tree() == {}


def test_without_its_script_mnemo_runs_as_a_module(memory, repo, monkeypatch):
    memory.memorize("Never force-push to main", type="feedback")
    monkeypatch.setattr("mnemo.agents.install.entries.sysconfig.get_path", lambda _: str(repo))
    memory.install(["claude"])
    write(Path.home(), {"mnemo/__init__.py": "raise SystemExit(1)"})
    assert "Never force-push" in Claude(repo, installed=True).start()
    assert memory.uninstall().hosts == ["claude"] and not memory.uninstall().hosts


def test_cline_s_data_folder_is_followed(repo, tmp_path):
    memory = Mnemo(project=repo, env={**os.environ, "CLINE_DATA_DIR": str(tmp_path / "data")})
    paths = {change.path for change in memory.install(["cline"]).changes}
    assert str(tmp_path / "data/settings/cline_mcp_settings.json") in paths
