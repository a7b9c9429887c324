import json

import pytest

from mnemo import Mnemo, requests
from mnemo.arguments import arguments_of
from mnemo.capture import queue
from mnemo.errors import InvalidInput, NotFound, UsageError
from mnemo.exchange.importing import READERS
from mnemo.hosts import HOSTS
from tests.capture.transcripts import claude, compress, exchange, lines, save
from tests.helpers import make_repo, snapshot, write

RULE = "Always rebase before merging."
pytestmark = pytest.mark.usefixtures("no_model", "started")


def notes(memory):
    return [item.text for item in memory.review().pending]


@pytest.mark.parametrize(
    ("host", "place"),
    [
        ("claude", ".claude/projects/-shop/s1.jsonl"),
        ("codex", ".codex/sessions/2026/03/01/rollout-1.jsonl"),
        ("codex", ".codex/archived_sessions/rollout-1.jsonl.zst"),
        ("gemini", ".gemini/tmp/shop/chats/session-1.jsonl"),
        ("copilot", ".copilot/session-state/s1/events.jsonl"),
    ],
)
def test_a_hosts_own_folder_is_imported_once(host, place, cli, memory, repo, tmp_path):
    data = lines(exchange(host, RULE, "The walrus agrees.", cwd=repo))
    registry = json.dumps({"projects": {str(repo): "shop"}})
    packed = compress(data) if place.endswith(".zst") else data
    write(tmp_path / "user", {place: packed, ".gemini/projects.json": registry})
    reply = cli("import", "--from", host)
    assert reply == {"imported": 2, "conversations": 1, "notes": 1, "projects": ["shop"], "skipped": []}
    assert memory.remember("walrus").results[0].session == "s1"
    assert memory.import_(format=host).imported == 0
    assert notes(memory) == [RULE]


def test_gemini_is_imported_from_where_it_is_installed(cli, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path / "moved"))
    project = tmp_path / "moved/.gemini/tmp/shop"
    save(project / "chats/session-1.jsonl", exchange("gemini", RULE, "Ok."))
    write(project, {".project_root": str(repo)})
    assert "gemini" in cli("install", "--dry-run")["hosts"]
    assert cli("import", "--from", "gemini")["imported"] == 2


def test_conversations_go_to_the_projects_they_were_held_in(memory, home, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "moved"))
    other, shy = (
        make_repo(tmp_path / "other"),
        make_repo(tmp_path / "shy", {"mnemo.toml": "agents.capture = false"}),
    )
    for name, folder in {"here": repo, "there": other, "shy": shy, "gone": tmp_path / "gone"}.items():
        rows = exchange("claude", f"Never delete {name}.txt.", "Ok.", session=name, cwd=folder)
        save(tmp_path / f"moved/projects/{name}/{name}.jsonl", rows)
    reply = memory.import_(format="claude")
    assert notes(memory) == ["Never delete here.txt."]
    assert notes(Mnemo(home=home, project=other)) == ["Never delete there.txt."]
    assert sorted(skipped.reason.split()[0] for skipped in reply.skipped) == ["capture", "its"]

    assert memory.import_(tmp_path / "moved/projects/gone", format="claude").projects == ["shop"]


def test_what_a_hook_has_stored_is_not_imported_again(memory, repo, tmp_path):
    path = save(tmp_path / "s1.jsonl", exchange("cursor", RULE, "Ok."))
    queue.enqueue(memory.workspace(), "cursor", "s1", path, final=True)
    memory.capture()
    assert memory.import_(path, format="cursor").imported == 0


def test_a_dry_run_counts_and_writes_nothing(cli, memory, home, tmp_path):
    memory.memorize("Something")
    before = snapshot(home)
    path = save(tmp_path / "s1.jsonl", exchange("claude", RULE, "Ok."))
    assert cli("import", path, "--from", "claude", "--dry-run")["imported"] == 2
    assert snapshot(home) == before


def test_a_bad_line_is_listed_and_the_rest_imported(memory, tmp_path):
    path = tmp_path / "s1.jsonl"
    path.write_bytes(lines([claude("user", "one")]) + b"{torn\n" + lines([claude("user", "two")]))
    reply = memory.import_(path, format="claude")
    assert (reply.imported, [(s.path, s.line) for s in reply.skipped]) == (2, [(str(path), 2)])


def test_the_wrong_format_or_no_file_is_an_error(memory, tmp_path):
    with pytest.raises(InvalidInput, match="claude's format"):
        memory.import_(save(tmp_path / "s1.jsonl", exchange("codex", RULE, "Ok.")), format="claude")
    with pytest.raises(NotFound):
        memory.import_(tmp_path / "absent.jsonl", format="claude")
    with pytest.raises(NotFound):
        memory.import_(format="codex")


def test_every_host_and_reader_is_a_format():
    assert set(requests.HOST_NAMES) == set(HOSTS)
    assert set(arguments_of(requests.Import)["format"].choices) == {"archive", *READERS, *HOSTS}


def test_transcripts_take_their_arguments_as_other_formats_do(memory, repo, tmp_path):
    save(tmp_path / "user/old/s1.jsonl", exchange("claude", RULE, "Ok.", cwd=repo))
    with pytest.raises(UsageError, match="global"):
        memory.import_("~/old", format="claude", level="global")
    assert memory.import_("~/old", format="Claude").imported == 2
