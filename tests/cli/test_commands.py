"""The core commands through the installed program."""

import json
import os
import pty
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import mnemo
from tests.helpers import MNEMO, commit, snapshot


def on_a_terminal(cli, *arguments):
    leader, follower = pty.openpty()
    environment = {**os.environ, "NO_COLOR": "1", "TERM": "dumb", "COLUMNS": "120"}
    with subprocess.Popen(
        [MNEMO, *arguments], cwd=cli.folder, stdout=follower, stderr=follower, env=environment
    ):
        os.close(follower)
        output = b""
        with open(leader, "rb", buffering=0) as terminal:
            try:
                while chunk := terminal.read(65536):
                    output += chunk
            except OSError:  # Linux ends a terminal's output with EIO.
                pass
    return output.decode()


def test_the_whole_flow(cli, repo):
    commit(repo, {"tests/conftest.py": "def database():\n    return connect_to_real_storage()\n"})
    learned = cli("learn", ".")
    assert learned["files"] == 2
    assert {"anisotropy"} <= learned["quality"].keys()
    saved = cli(
        "memorize", "never mock the database in tests", "-t", "feedback", "--ref", "tests/conftest.py"
    )
    noted = cli("note", "look into the retry logic")
    assert noted["id"] in [entry["id"] for entry in cli("consolidate")["promoted"]]
    results = cli("remember", "how do we test storage")["results"]
    assert (results[0]["id"], results[0]["refs"][0]["state"]) == (saved["id"], "current")
    assert {record["id"] for record in cli("reflect", "--all")["memories"]} == {saved["id"], noted["id"]}
    assert cli("forget", "never-mock")["id"] == cli("restore", "never-mock")["id"] == saved["id"]
    assert cli("status")["levels"]["project"]["memories"] == 2


def test_the_flags_of_writing_and_changing(cli, no_model):
    old = cli("memorize", "Tabs", "--global", "-n", "indent", "--tag", "style", "--at", "2026-01-02")
    assert [cli("show", "indent")[key] for key in ("type", "level", "tags")] == ["user", "global", ["style"]]
    new = cli("memorize", "Spaces", "--global", "--supersedes", old["id"][:6])
    cli(
        "revise",
        "spaces",
        "-",
        "--append",
        "Four.",
        "-t",
        "feedback",
        "--tag",
        "py",
        "--ref",
        old["id"],
        input="Blanks\n",
    )
    shown = cli("show", new["id"], "--history")
    assert (shown["text"], shown["type"], shown["tags"]) == ("Blanks\n\nFour.", "feedback", ["py"])
    assert (shown["refs"][0]["id"], shown["versions"][0]["text"]) == (old["id"], "Spaces")
    assert (
        cli("note", "Hm", "--global", "-t", "reference", "--attention", "0.9", "--tag", "py")["attention"]
        == 0.9
    )

    filters = [
        "--global",
        "--tag",
        "py",
        "-t",
        "feedback",
        "--branch",
        "main",
        "--since",
        "2026-01-01",
        "--until",
        "2999-01-01",
    ]
    assert [m["id"] for m in cli("reflect", *filters, "--limit", "1", "--offset", "0")["memories"]] == [
        new["id"]
    ]
    assert [m["id"] for m in cli("reflect", "--global", "--archived")["memories"]] == [old["id"]]
    cli("restore", "indent")
    cli("settle", "spaces", "indent", "--both")
    assert cli("consolidate", "--index-only")["promoted"] == []
    assert len(cli("consolidate", "--dry-run", "--at", "2999-01-01")["decayed"]) == 2
    assert cli("forget", *filters, "--yes")["forgotten"] == 1
    assert cli("forget", "indent", "--purge", "--global")["status"] == "purged"


def test_the_flags_of_conversations(cli, no_model):
    cli("report", "monday", "-", "--title", "Kick-off", "--branch", "plan", input="## Summary\nWe began.")
    dated = [
        "--branch",
        "plan",
        "--since",
        "2026-01-01",
        "--until",
        "2999-01-01",
        "--limit",
        "1",
        "--offset",
        "0",
    ]
    assert [episode["title"] for episode in cli("episodes", *dated)["episodes"]] == ["Kick-off"]
    assert cli("forget", "--project", "shop")["matched"] == 0
    cli("forget", "monday")
    assert len(cli("episodes", "--archived")["episodes"]) == 1


@pytest.mark.parametrize("text", ["- a list item", "---\nyes: 2026-01-01\n---", "-D deletes by force"])
def test_text_that_opens_with_a_dash_is_text(cli, no_model, text):
    assert cli("show", cli("memorize", text, "-t", "user")["id"])["text"] == text


def test_stdin_as_windows_saves_it(cli, no_model):
    assert cli("show", cli("memorize", "-", input="\ufeffOne\r\nTwo\r\n")["id"])["text"] == "One\nTwo"


@pytest.mark.parametrize(
    ("arguments", "stdin", "status"),
    [
        (["memorize", ""], "", 1),
        (["memorize", "-"], "x" * ((1 << 20) + 1), 1),
        (["memorize", "x", "-t", "opinion"], "", 2),
        (["memorize", "x", "--at", "soon"], "", 2),
        (["note", "x", "--attention", "nan"], "", 2),
        (["memorise", "x"], "", 2),
        (["memorize"], "", 2),
        (["forget"], "", 2),
        (["show", "nothing"], "", 1),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_gets_one_error_with_a_remedy(cli, home, arguments, stdin, status):
    process = cli.run(*arguments, input=stdin)
    assert (process.returncode, process.stderr) == (status, "")
    assert all(json.loads(process.stdout)["error"][key] for key in ("code", "message", "hint"))
    assert not home.exists()


def test_a_home_that_cannot_be_made_is_one_error(cli, repo):
    error = cli.error("memorize", "x", env={"MNEMO_HOME": str(repo / "README.md" / "home")})
    assert "MNEMO_HOME" in error["hint"]


@pytest.mark.parametrize("cached", [True, False])
def test_a_read_only_home_is_read_and_refuses_writes(cli, home, cached):
    saved = cli("memorize", "Deploys go out on Tuesdays")
    cli("note", "Ask about the fonts")
    if not cached:
        shutil.rmtree(home / "cache")
    for path in [home, *home.rglob("*")]:
        path.chmod(path.stat().st_mode & 0o500)
    before = snapshot(home)
    # Root keeps its files but loses its right to ignore their modes.
    confined = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []

    def run(*arguments):
        return json.loads(
            subprocess.run([*confined, MNEMO, *arguments], cwd=cli.folder, capture_output=True).stdout
        )

    assert run("remember", "which day do we release")["data"]["results"][0]["id"] == saved["id"]
    assert "MCP" in run("memorize", "More")["error"]["hint"]
    assert snapshot(home) == before
    subprocess.run(["chmod", "-R", "u+w", home], check=True)


def test_without_a_model_a_write_is_kept_and_its_vector_follows(cli, tmp_path):
    offline = {"HF_HOME": str(tmp_path / "no models"), "HF_HUB_OFFLINE": "1"}
    reply = cli.reply("memorize", "Deploys go out on Tuesdays", env=offline)
    assert "pending" in reply["warnings"][0]
    assert cli("remember", "Tuesdays", env=offline)["results"][0]["id"] == reply["data"]["id"]
    assert cli("remember", "which day do we release")["results"][0]["id"] == reply["data"]["id"]


@pytest.mark.parametrize("arguments", [["note", "A thought"], ["reflect", "--all"], ["config", "show"]])
def test_light_commands_load_no_model(cli, arguments):
    cli("memorize", "Something")
    imported = cli.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "typer" in imported
    assert not {"numpy", "onnxruntime", "tokenizers", "rich", "sklearn"} & set(imported)


@pytest.mark.parametrize("auto", [True, False])
def test_a_write_starts_consolidation_after_a_week(cli, no_model, monkeypatch, home, auto):
    monkeypatch.setenv("MNEMO_CONSOLIDATION_AUTO", str(auto))
    folder = Path(cli("memorize", "First")["path"]).parent
    (folder / "state" / "created.json").write_text('{"at": "2020-01-01T00:00:00Z"}')
    cli("note", "A thought")
    assert (home / "cache" / "requests").exists() == auto
    deadline = time.monotonic() + 60
    while auto and not (folder / "state" / "consolidation.json").exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert len(cli("reflect")["inbox"]) == (0 if auto else 1)


def test_a_terminal_gets_a_readable_view_with_stored_text_as_text(cli, no_model):
    assert "Memorized" in on_a_terminal(cli, "memorize", "[bold]Loud[/bold] \x1b[2J text", "-n", "loud")
    for arguments in (["reflect"], ["show", "loud", "--history"], ["remember", "loud"]):
        shown = on_a_terminal(cli, *arguments)
        assert "[bold]Loud[/bold]" in shown
        assert "\x1b[2J" not in shown
    assert "Nothing has been injected" in on_a_terminal(cli, "injections")
    cli.run("hook", "claude", input='{"hook_event_name": "SessionStart", "session_id": "talk"}')
    assert "start, " in (shown := on_a_terminal(cli, "injections", "--session", "talk")) and "loud" in shown
    assert "Strengthened: 1" in on_a_terminal(cli, "consolidate")
    assert "1 strengthened" in " ".join(on_a_terminal(cli, "status").split())
    assert "Undo with: mnemo restore" in on_a_terminal(cli, "forget", "loud")
    assert "error: " in on_a_terminal(cli, "show", "nothing")
    assert json.loads(on_a_terminal(cli, "status", "--json"))["ok"]


def test_version_help_and_completion(cli):
    assert cli.run("--version").stdout == f"mnemo {mnemo.__version__}\n"
    assert "`remember` reads" in cli.run("--help").stdout or "remember reads" in cli.run("--help").stdout
    completing = {"_MNEMO_COMPLETE": "complete_bash", "COMP_WORDS": "mnemo mem", "COMP_CWORD": "1"}
    assert cli.run(env=completing).stdout.split() == ["memorize"]
    assert "_MNEMO_COMPLETE" in cli.run(env={"_MNEMO_COMPLETE": "source_zsh"}).stdout


def test_a_closed_pipe_is_quiet(cli, no_model):
    cli("memorize", "-", input="word " * 100_000)
    done = subprocess.run(
        f"'{sys.executable}' -m mnemo reflect | head -c 1", shell=True, cwd=cli.folder, capture_output=True
    )
    assert (done.stdout, done.stderr) == (b"{", b"")


def test_a_long_branch_does_not_push_a_conversations_title_off_the_terminal(no_model, cli):
    cli("report", "5e55" * 9, "Done.", "--title", "The slow export", "--branch", "feature/" + "long-" * 20)
    assert "The slow export" in on_a_terminal(cli, "episodes")
