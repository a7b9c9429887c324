"""Any text goes in and comes out as text, in any locale and through any way in."""

import json
import os
import subprocess
import sys

import pytest

from tests.helpers import MNEMO

TEXT = "连接池 is the café's pool"
ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def call_tool(repo, name, **arguments):
    """Over a bare pipe, since the SDK's client would not send half a surrogate pair."""
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": name, "arguments": arguments}},
    ]
    with subprocess.Popen([MNEMO, "mcp"], cwd=repo, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write("".join(json.dumps({"jsonrpc": "2.0", **m}) + "\n" for m in messages).encode())
        server.stdin.flush()
        server.stdout.readline()
        return json.loads(json.loads(server.stdout.readline())["result"]["content"][0]["text"])


def test_commands_work_under_a_strict_ascii_locale(cli, memory, no_model):
    saved = cli("memorize", TEXT, "--tag", "数据库", env=ASCII)
    assert os.path.basename(saved["path"]).startswith("连接池")
    assert [hit["text"] for hit in cli("remember", "café", "--tag", "数据库", env=ASCII)["results"]] == [TEXT]
    assert memory.show(saved["id"]).text == TEXT


def test_the_python_class_works_under_a_strict_ascii_locale(memory, repo, no_model):
    memory.memorize(f"{TEXT} of old")
    program = f"""
from mnemo import Mnemo
with Mnemo() as memory:
    memory.forget(memory.memorize({TEXT!a}).id)
    assert [memory.reflect().total, memory.reflect(archived=True).total, memory.warnings] == [1, 1, []]
"""
    subprocess.run([sys.executable, "-c", program], cwd=repo, env=os.environ | ASCII, check=True)
    assert [record.text for record in memory.reflect(archived=True).memories] == [TEXT]


def test_json_escapes_the_controls_that_a_terminal_would_obey(cli, memory, no_model):
    memory.memorize(text := "red \x9b31m \x1b[31m \x7f \x85 é", name="colours")
    printed = cli.run("show", "colours", "--json").stdout
    assert (printed.strip().isprintable(), json.loads(printed)["data"]["text"]) == (True, text)


@pytest.mark.parametrize("text", ["cut \ud83d", "\ude00 cut, \\ud83d and \U0001f600 whole"])
def test_half_a_surrogate_pair_over_mcp_becomes_a_replacement_character(memory, repo, no_model, text):
    stored = memory.show(call_tool(repo, "memorize", text=text)["id"]).text
    assert stored == text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def test_a_warning_over_mcp_is_redacted(home, repo, no_model):
    (repo / "mnemo.toml").write_text(f"{TOKEN} = 1\n")
    [warning] = call_tool(repo, "remember", cue="anything")["warnings"]
    assert ("[REDACTED:github-token]" in warning, TOKEN in warning) == (True, False)
