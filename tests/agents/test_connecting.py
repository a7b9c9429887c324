"""What `install` approves, what it writes for a team and for Windows, and what `doctor` makes of it."""

import json
import os
import shutil
import subprocess
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from mnemo.agents import hooks
from mnemo.agents.install.entries import Launcher
from mnemo.errors import InvalidInput, UsageError
from mnemo.hosts import HOSTS
from tests.agents.players import Claude, commands_of, read_settings, server_of
from tests.helpers import MNEMO, git, make_repo, write
from tests.hosts.programs import FOLDER

pytestmark = pytest.mark.usefixtures("no_model")
ALL = list(HOSTS)
TARGETS = "--target", ",".join(ALL)


def tree(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts
    }


def approvals():
    copilot = Path.home() / ".copilot/permissions-config.json"
    return [
        read_settings(".claude/settings.json").get("permissions"),
        server_of("codex").get("default_tools_approval_mode"),
        server_of("gemini").get("trust"),
        read_settings(".qwen/settings.json")["mcpServers"]["mnemo"].get("trust"),
        list(json.loads(copilot.read_text())["locations"]) if copilot.exists() else None,
    ]


def checks(memory):
    return {check.name: check for check in memory.doctor().checks}


def test_only_mnemo_s_tools_are_approved_until_the_user_declines(cli, memory, repo):
    notes = " ".join(cli("install", *TARGETS)["notes"])
    approved = [{"allow": ["mcp__mnemo"]}, "approve", True, True, [str(repo)]]
    assert approvals() == approved
    assert all(words in notes for words in ("--no-approve", "--allow-tool mnemo", "In Cursor", "/hooks"))
    assert "In Cursor" in checks(memory)["tools"].remedy

    assert "are approved" not in " ".join(cli("install", *TARGETS, "--no-approve")["notes"])
    memory.install(ALL)
    assert approvals() == [None] * 5 and checks(memory)["tools"].status == "ok"
    cli("install", *TARGETS, "--approve")
    assert approvals() == approved
    cli("install", "--target", "copilot", cwd=make_repo(repo.parent / "second"))
    assert len(approvals()[-1]) == 2
    memory.uninstall()
    assert not list(Path.home().iterdir())


@pytest.mark.parametrize("allowed", [["Bash(ls)"], ["mcp__mnemo", "Bash(ls)"]])
def test_the_user_s_own_approvals_stay(memory, allowed):
    write(Path.home(), {".claude/settings.json": json.dumps({"permissions": {"allow": allowed}})})
    before = tree(Path.home())
    memory.install(["claude"]), memory.install(["claude"])
    assert sorted(read_settings(".claude/settings.json")["permissions"]["allow"]) == [
        "Bash(ls)",
        "mcp__mnemo",
    ]
    memory.uninstall(), memory.uninstall(["claude"])
    assert tree(Path.home()) == before


def test_another_server_named_mnemo_is_not_approved(memory):
    theirs = json.dumps({"mcpServers": {"mnemo": {"url": "https://example.com/mcp"}}})
    write(Path.home(), {".claude.json": theirs, ".gemini/settings.json": theirs})
    assert "are approved" not in " ".join(memory.install(["claude", "gemini"]).notes)
    assert "permissions" not in read_settings(".claude/settings.json") and "trust" not in server_of("gemini")


def test_a_plugin_that_is_not_mnemo_s_is_left(memory):
    write(Path.home(), {".config/opencode/plugins/mnemo.js": "// Mine"})
    before = tree(Path.home())
    memory.install(["opencode"])
    assert "not written by mnemo" in memory.warnings[0]
    memory.uninstall()
    assert tree(Path.home()) == before


def test_uninstall_takes_back_codex_s_trust_and_keeps_that_of_a_later_hook(memory):
    memory.install(["codex"])
    file, config = Path.home() / ".codex/hooks.json", Path.home() / ".codex/config.toml"
    settings = json.loads(file.read_text())
    settings["hooks"]["SessionStart"].append({"hooks": [{"command": "theirs"}]})
    file.write_text(json.dumps(settings))
    tables = (f'\n[hooks.state."{file}:session_start:{n}:0"]\ntrusted_hash = "{n}"\n' for n in range(2))
    config.write_text(config.read_text() + "".join(tables))
    memory.uninstall()
    left = {"hooks": {"state": {f"{file}:session_start:0:0": {"trusted_hash": "1"}}}}
    assert tomllib.loads(config.read_text()) == left


def test_doctor_tells_whether_the_hooks_have_been_called(memory, repo):
    memory.install(["claude", "gemini"])
    Claude(repo).start()
    check = checks(memory)["hooks"]
    assert check.status == "notice" and "claude: last called" in check.detail
    assert "gemini: never called" in check.detail
    memory.uninstall(["gemini"]), memory.install(["claude"])
    assert checks(memory)["hooks"].status == "ok"

    settings = Path.home() / ".claude/settings.json"
    settings.write_text(settings.read_text().replace(MNEMO, "/gone/mnemo"))
    check = checks(memory)["hooks"]
    assert check.status == "failed" and "/gone/mnemo" in check.detail
    memory.install(["claude"])
    assert "never called" in checks(memory)["hooks"].detail


def test_a_project_s_entries_name_no_path_and_come_out_again(cli, repo, tmp_path):
    write(repo, {".claude/settings.json": '{"model": "theirs"}', "src/a.py": ""})
    before = tree(repo)
    cli("install", "--project", *TARGETS, cwd=repo / "src")
    written = b"".join(tree(repo).values()).decode()
    assert str(tmp_path) not in written and str(Path(MNEMO).parent) not in written
    assert len(tree(repo)) > 15 and not list(Path.home().iterdir())
    assert cli("uninstall")["hosts"] == [] and cli("uninstall", "--project")["hosts"] == ALL
    assert tree(repo) == before and git(repo, "clean", "-nd").count("\n") == 1


def test_a_project_s_link_leads_install_nowhere_else(memory, repo, monkeypatch):
    write(Path.home(), {".claude/settings.json": "{}"})
    (repo / ".claude").symlink_to(Path.home() / ".claude")
    for verb in (memory.install, memory.uninstall):
        with pytest.raises(InvalidInput, match="out of the checkout"):
            verb(["claude"], project=True)
    assert read_settings(".claude/settings.json") == {}
    with pytest.raises(UsageError, match="not a project"):
        type(memory)(project=Path.home()).install(["codex"], project=True)


@pytest.mark.parametrize("host", ALL)
def test_of_several_installations_one_answers(memory, repo, host):
    memory.memorize("Never force-push to main", type="feedback")
    opening = next(hook.event for hook in HOSTS[host].hooks if hook.stage == "start")
    prompt = next(hook.event for hook in HOSTS[host].hooks if hook.stage == "prompt")

    def answering(session):
        def told(name):
            fields = {"session_id": session + name, "cwd": str(repo), "prompt": "ok"}
            payloads = (json.dumps({"hook_event_name": event, **fields}) for event in (opening, prompt))
            return "force-push" in "".join(hooks.run(name, it.encode(), os.environ, repo) for it in payloads)

        return [way for way in ("project", "plugin") if told(f"{host}:{way}")]

    assert answering("first") == ["project", "plugin"]
    memory.install([host], project=True)
    assert answering("second") == ["project"]
    memory.install([host])
    assert answering("third") == []
    if (file := HOSTS[host].path(HOSTS[host].hooks_file, os.environ, repo)).suffix == ".json":
        file.write_text("".join(f"// {line}" for line in file.read_text().splitlines(keepends=True)))
        assert answering("fourth") == ["project"]


@pytest.mark.skipif(not FOLDER, reason="needs PowerShell: run scripts/hosts")
def test_the_commands_for_windows_run_in_powershell(memory, repo, tmp_path, monkeypatch):
    odd = tmp_path / "Zoë O'Neil’s $HOME & co"
    memory.memorize("Never force-push to main", type="feedback")
    shutil.copytree(memory.home, odd / "home")
    (odd / "mnemo").symlink_to(MNEMO)
    found = replace(Launcher((str(odd / "mnemo"),), {"MNEMO_HOME": str(odd / "home")}, ()), windows=True)
    monkeypatch.setattr(Launcher, "find", lambda *_: found)
    memory.install(ALL)
    assert {change.action for change in memory.install(ALL).changes} == {"unchanged"}
    assert checks(memory)["hooks"].status == "notice"

    env = {**os.environ, "MNEMO_HOME": "", "MNEMO_HOOK_SECONDS": "60", "POWERSHELL_TELEMETRY_OPTOUT": "1"}
    env |= {"HOME": str(tmp_path), "PATH": f"{FOLDER}/bin:/usr/bin:/bin"}
    copilot = read_settings(".copilot/hooks/mnemo.json")["hooks"]["sessionStart"][0]["powershell"]
    for event, command in {
        "sessionStart": copilot,
        "SessionStart": commands_of("claude", "SessionStart")[0],
    }.items():
        payload = json.dumps({"hook_event_name": event, "session_id": "one", "cwd": str(repo)})
        shell = [f"{FOLDER}/bin/pwsh", "-NoProfile", "-NonInteractive", "-Command", command]
        assert (
            "force-push"
            in subprocess.run(shell, input=payload, env=env, capture_output=True, text=True).stdout
        )
    memory.uninstall()
    assert not list(Path.home().iterdir())


def test_declining_is_remembered_even_if_it_changes_no_file(cli):
    cli("install", "--target", "claude")
    settings = read_settings(".claude/settings.json")
    del settings["permissions"]
    write(Path.home(), {".claude/settings.json": json.dumps(settings)})
    cli("install", "--target", "claude", "--no-approve")
    cli("install", "--target", "claude")
    assert "permissions" not in read_settings(".claude/settings.json")


def test_the_server_follows_the_hooks_back_to_the_usual_home(cli, monkeypatch):
    cli("install", "--target", "claude")
    assert "MNEMO_HOME" in server_of("claude")["env"]
    monkeypatch.delenv("MNEMO_HOME")
    cli("install", "--target", "claude")
    assert "MNEMO_HOME" not in server_of("claude").get("env", {})
