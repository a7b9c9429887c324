import json
import os
import sys
from datetime import timedelta

import pytest

from mnemo import dates
from mnemo.capture import curator, worker
from mnemo.capture.curator import SCHEMA
from mnemo.errors import MnemoError
from tests.capture.scripted_curator import FACT, answer, curating, finding
from tests.capture.transcripts import claude, codex, exchange, lines, save
from tests.helpers import MNEMO, files_holding, write

KEY = "sk-ant-api03-" + "Zq7Xw2Lm9Kp4Rt6Yb8Nc3Vd5Hf1Js0Ga" * 2


@pytest.fixture
def endpoint(monkeypatch):
    with curating(monkeypatch) as server:
        yield server


@pytest.mark.parametrize(("provider", "header"), [("openai", "Authorization"), ("anthropic", "x-api-key")])
def test_an_endpoint_distils_a_conversation(provider, header, endpoint, talk, memory, cli, monkeypatch):
    settings = {"PROVIDER": provider, "API_KEY_ENV": "MY_KEY", "INPUT_PRICE": "3", "OUTPUT_PRICE": "15"}
    for name, value in settings.items():
        monkeypatch.setenv(f"MNEMO_CURATOR_{name}", value)
    monkeypatch.setenv("MY_KEY", "made-up")
    talk(f"Why is it slow? My key is {KEY}", "An index is missing.", output="rows of output", final=True)
    assert memory.capture().curated == 1

    [(_, headers, body)] = endpoint.requests
    assert headers[header].endswith("made-up")
    assert json.dumps(SCHEMA) in json.dumps(body)
    assert KEY not in json.dumps(body) and "rows of output" not in json.dumps(body)
    [note] = memory.review().pending
    assert (note.text, note.source, note.reason) == (FACT, "curator", "It took a day to find.")
    assert memory.remember("sluggish csv download").results[0].id == note.id
    assert (memory.show("s1").title, memory.show("s1").report) == ("Slow export", "Found the missing index.")

    spent = {"calls": 1, "failed": 0, "input_tokens": 1000, "output_tokens": 200, "cost": 0.006}
    usage = cli("usage")
    assert usage["total"] == spent and usage["days"][0]["project"] == "shop"
    assert cli("usage", "--since", "2099-01-01")["days"] == []


def test_the_vendors_key_goes_to_no_other_server(endpoint, talk, memory, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    talk("Why is it slow?")
    memory.capture()
    assert "Authorization" not in endpoint.requests[0][1]
    assert memory.usage().total.cost is None


def test_a_key_pasted_in_place_of_its_variable_is_not_repeated(endpoint, talk, memory, monkeypatch):
    monkeypatch.setenv("MNEMO_CURATOR_API_KEY_ENV", "plum-Tree")
    talk("Why did the build break?")
    error = memory.capture().waiting.last_error
    assert "is not set" in error and "plum" not in error


def test_a_supersession_waits_for_approval(endpoint, talk, memory):
    old = memory.memorize("The export job is fast")
    endpoint.answer = answer(finding(supersedes=[old.id, "an-id-it-was-not-shown"]))
    talk("Why is the export job slow?")
    memory.capture()
    assert endpoint.shown()["known"] == [{"id": old.id, "text": "The export job is fast"}]
    memory.consolidate()
    assert old.id in [record.id for record in memory.reflect(all=True).memories]
    [note] = memory.review().pending
    assert [proposed.id for proposed in note.supersedes] == [old.id]
    memory.approve(note.id)
    assert [record.id for record in memory.reflect(all=True).memories] == [note.id]


@pytest.mark.parametrize(
    "bad",
    [
        "I cannot help with that.",
        '{"memories": "none", "report": ""}',
        answer(finding(), finding(type="gossip")),
        answer(finding(importance=float("nan"))),
        answer(finding(turn=3)),
        answer(finding(text=" ")),
        answer(finding(triggers=[1])),
        answer(*[finding()] * 21),
    ],
    ids=range(8),
)
def test_an_invalid_answer_is_refused_whole_and_stays_queued(bad, endpoint, talk, memory):
    endpoint.answer = bad
    talk("Why is it slow?").unlink()
    assert "refused" in memory.capture().waiting.last_error
    assert memory.review().pending == []
    endpoint.answer = f"```json\n{answer(finding())}\n```"
    drained = memory.capture()
    assert (drained.notes, drained.waiting.count) == (1, 0)
    assert (memory.usage().total.calls, memory.usage().total.failed) == (2, 1)


def test_in_the_background_it_waits_for_the_end_and_backs_off(endpoint, talk, memory, monkeypatch):
    def calls_after(minutes):
        monkeypatch.setattr(worker, "now", lambda: dates.now() + timedelta(minutes=minutes))
        memory.capture(background=True)
        return len(endpoint.requests)

    endpoint.status = 401
    talk("Why is it slow?")
    assert [calls_after(minutes) for minutes in (0, 29, 31, 33, 37, 44, 48)] == [0, 0, 1, 1, 2, 2, 3]
    assert "401" in memory.context().text
    endpoint.status = 200
    talk("Another conversation", session="s2", final=True)
    assert calls_after(48) == 4


def test_each_turn_is_read_once_in_calls_of_bounded_size(endpoint, talk, memory):
    for number in range(8):
        talk(f"Question {number}", "long " * 2000)
    memory.capture()
    sizes = [len(body["messages"][-1]["content"]) for _, _, body in endpoint.requests]
    assert len(sizes) == 2 and max(sizes) < curator.CALL_CHARS + 1000
    talk("One more question", final=True)
    memory.capture()
    assert [turn["text"] for turn in endpoint.shown()["turns"]] == ["One more question", "Done."]
    assert len(memory.review().pending) == 1


def test_it_is_not_asked_about_an_echo(endpoint, talk, memory):
    talk("Ok, thanks!", f"As I recall: {FACT}", final=True)
    assert memory.capture().waiting.count == 0
    assert endpoint.requests == []


def test_it_does_not_see_a_discarded_rule(endpoint, talk, memory):
    talk("Never deploy on Fridays. Why is it slow?")
    memory.capture(background=True)
    memory.discard(memory.review().pending[0].id)
    memory.capture()
    assert endpoint.shown()["turns"][0]["text"].strip() == "Why is it slow?"


def test_secrets_in_its_answer_are_not_stored(endpoint, talk, memory, home):
    memories = [finding(text=f"Use {KEY}", reason=KEY, triggers=[KEY])]
    endpoint.answer = json.dumps({"memories": memories, "title": KEY, "report": KEY})
    talk("Why is it slow?")
    assert memory.capture().notes == 1
    assert not files_holding(home, KEY[14:])


@pytest.fixture
def stand_in(tmp_path, monkeypatch, repo):
    """Puts a program of this name first on the PATH. It fires mnemo's hook, as the real one might."""

    def stand_in(name, stdout, status=0):
        own = save(tmp_path / "own.jsonl", exchange(name, "Always answer in JSON.", "Ok.", session="own"))
        payload = {
            "hook_event_name": "Stop",
            "session_id": "own",
            "transcript_path": str(own),
            "cwd": str(repo),
        }
        program = tmp_path / "bin" / name
        program.parent.mkdir()
        program.write_text(
            f"#!{sys.executable}\n"
            "import json, os, subprocess, sys\n"
            f"with open({str(tmp_path / 'calls')!r}, 'a') as calls:\n"
            "    print(json.dumps([sys.argv[1:], sys.stdin.read(), os.getcwd()]), file=calls)\n"
            f"hook = [{MNEMO!r}, 'hook', {name!r}]\n"
            f"subprocess.run(hook, input={json.dumps(payload).encode()!r}, capture_output=True, check=True)\n"
            f"print({stdout!r})\n"
            f"sys.exit({status})\n"
        )
        program.chmod(0o700)
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("MNEMO_CURATOR_PROVIDER", name)
        return tmp_path / "calls"

    return stand_in


USED = {"input_tokens": 1000, "output_tokens": 200}
CODEX_EVENTS = [
    {"type": "thread.started", "thread_id": "t"},
    {"type": "item.completed", "item": {"type": "agent_message", "text": answer(finding())}},
    {"type": "turn.completed", "usage": USED},
]


@pytest.mark.parametrize(
    ("name", "stdout", "flag"),
    [
        (
            "claude",
            json.dumps({"structured_output": json.loads(answer(finding())), "usage": USED}),
            "--tools",
        ),
        ("codex", "\n".join(map(json.dumps, CODEX_EVENTS)), "--ephemeral"),
    ],
    ids=["claude", "codex"],
)
def test_an_agent_that_fires_the_hooks_is_one_unit_of_work(name, stdout, flag, stand_in, talk, memory, repo):
    calls = stand_in(name, stdout)
    talk("Why is it slow?", final=True)
    assert memory.capture().curated == 1
    assert memory.capture().curated == 0
    [(arguments, stdin, folder)] = map(json.loads, calls.read_text().splitlines())
    assert flag in arguments and "Why is it slow?" in stdin and not folder.startswith(str(repo))
    assert [note.text for note in memory.review().pending] == [FACT]
    assert len(memory.episodes().episodes) == 1
    assert memory.usage().total.input_tokens == 1000


@pytest.mark.parametrize(
    ("name", "stdout"),
    [
        ("claude", '{"is_error": true, "result": "Not logged in"}'),
        ("codex", '{"type": "turn.failed", "error": {"message": "Not logged in"}}'),
    ],
)
def test_an_agents_failure_is_reported(name, stdout, stand_in, talk, memory):
    stand_in(name, stdout, status=1)
    talk("Why is it slow?")
    assert f"`{name}` failed: Not logged in" in memory.capture().waiting.last_error


GATEWAY = """model_provider = "gateway"
[model_providers.gateway]
base_url = "http://127.0.0.1:9/v1"
experimental_bearer_token = "made-up-token"
[mcp_servers.docs]
command = "docs"
[mcp_servers."a.b"]
command = "other"
"""


@pytest.mark.parametrize(
    ("held_with", "choice"),
    [("gateway", None), ("work", "--profile office"), ("local", '-c model_provider="local"')],
)
def test_codex_keeps_the_users_provider_and_runs_nothing(held_with, choice, stand_in, talk, memory, tmp_path):
    calls = stand_in("codex", "\n".join(map(json.dumps, CODEX_EVENTS)))
    office = 'model_provider = "work"\n[mcp_servers.wiki]\ncommand = "wiki"\n'
    write(tmp_path / "user/.codex", {"config.toml": GATEWAY, "office.config.toml": office})
    save(tmp_path / "transcripts/s1.jsonl", [codex("session_meta", id="s1", model_provider=held_with)])
    talk("Why is it slow?", host="codex", final=True)
    assert memory.capture().curated == 1
    line = " ".join(json.loads(calls.read_text())[0])
    assert "--ignore-user-config" not in line and "made-up-token" not in line
    assert choice in line if choice else "model_provider" not in line and "--profile" not in line
    off = [
        "mcp_servers.docs.enabled=false",
        '"a.b"={enabled=false}',
        "hooks=false",
        "shell_tool=false",
        "notify=[]",
    ]
    assert all(setting in line for setting in off)
    assert ("mcp_servers.wiki.enabled=false" in line) == (held_with == "work")


def test_claude_is_given_no_path_to_attach(stand_in, talk, memory):
    calls = stand_in("claude", json.dumps({"structured_output": json.loads(answer())}))
    talk("Why is @.env ignored?", final=True)
    memory.capture()
    stdin = json.loads(calls.read_text())[1]
    assert "@" not in stdin and json.loads(stdin)["turns"][0]["text"] == "Why is @.env ignored?"


def test_it_is_not_sent_what_was_said_off_the_record(endpoint, talk, memory):
    memory.config.set("agents.capture", "false")
    talk("Why is my salary so low?")
    memory.config.set("agents.capture", "true")
    talk("Why is it slow?", final=True)
    memory.capture()
    assert [turn["text"] for turn in endpoint.shown()["turns"]] == ["Why is it slow?", "Done."]


def test_a_conversation_waits_for_the_gateway_that_it_was_held_through(stand_in, talk, memory, monkeypatch):
    calls = stand_in("claude", json.dumps({"structured_output": json.loads(answer())}))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
    talk("Why is it slow?", final=True)
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    assert memory.capture().curated == 0 and not calls.exists()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
    assert memory.capture().curated == 1


def test_purging_a_conversation_takes_what_the_curator_made_of_it(endpoint, talk, memory, home):
    endpoint.answer = answer(finding(), finding(text="Exports run on the reporting replica.", turn=2))
    talk("Why is it slow?", "An index is missing.", final=True)
    memory.capture()
    assert len(memory.review().pending) == 2
    memory.forget("s1", purge=True)
    for words in ("lacks an index", "reporting replica", "sluggish", "Slow export", "a day to find"):
        assert not files_holding(home, words)


@pytest.fixture
def earlier(no_model, started, memory, repo, tmp_path):
    """Imports one conversation for each topic, a day apart."""

    def earlier(*topics):
        for day, topic in enumerate(topics, 1):
            rows = exchange("claude", f"Why is the {topic} slow?", "An index.", session=topic, cwd=repo)
            dated = [row | {"timestamp": f"2026-03-{day:02}T10:00:00Z"} for row in rows]
            save(tmp_path / f"kept/{topic}.jsonl", dated)
        memory.import_(tmp_path / "kept", format="claude")

    return earlier


def asked_about(endpoint):
    shown = (json.loads(body["messages"][-1]["content"]) for _, _, body in endpoint.requests)
    return [it["turns"][0]["text"].split()[3] for it in shown]


def test_imported_conversations_are_estimated_first_and_read_once(
    backend, endpoint, earlier, memory, cli, monkeypatch
):
    monkeypatch.setenv("MNEMO_CURATOR_INPUT_PRICE", "3")
    earlier("export", "login", "search", "cart")
    estimate = cli("curate")["estimate"]
    assert (estimate["conversations"], estimate["calls"], endpoint.requests) == (4, 4, [])
    assert f"127.0.0.1:{endpoint.server_port}" in estimate["to"] and "redacted" in estimate["sends"]
    assert estimate["cost"] == pytest.approx(estimate["input_tokens"] * 3e-6)
    chosen = cli(
        "curate",
        "--since",
        "2026-03-02",
        "--until",
        "2026-03-03",
        "--branch",
        "main",
        "--limit",
        "1",
        "--yes",
    )
    assert (chosen["curated"], chosen["notes"]) == (1, 1)
    assert memory.curate(yes=True).curated == 3
    assert memory.curate(yes=True).estimate.conversations == 0
    assert asked_about(endpoint) == ["search", "export", "login", "cart"]
    sent = sum(len(json.dumps(body)) for _, _, body in endpoint.requests) / 4
    assert 0.7 < estimate["input_tokens"] / sent < 1.5


def test_a_curator_that_keeps_failing_is_stopped_and_the_work_resumes(endpoint, earlier, memory):
    earlier("export", "login", "search", "cart", "mail")
    memory.curate(yes=True, limit=1)
    endpoint.answer = "no JSON"
    with pytest.raises(MnemoError, match="refused"):
        memory.curate(yes=True)
    assert len(endpoint.requests) == 4
    endpoint.answer, endpoint.requests[:] = answer(), []
    memory.curate(yes=True)
    assert asked_about(endpoint) == ["export", "login", "search", "cart"]


def test_what_was_withheld_destroyed_or_read_before_is_not_sent(endpoint, earlier, talk, memory, tmp_path):
    memory.config.set("agents.capture", False)
    talk("Why is the walrus slow?", session="off")
    with pytest.raises(MnemoError, match="Capture is off"):
        memory.curate(yes=True)
    memory.config.set("agents.capture", True)
    talk("Why is the hooked slow?", session="hooked")
    memory.capture()
    earlier("purged", "forgotten", "reported", "kept")
    (
        memory.forget("purged", purge=True),
        memory.forget("forgotten"),
        memory.report("reported", "Read elsewhere."),
    )
    for folder in ("kept", "transcripts"):
        memory.import_(tmp_path / folder, format="claude")
    memory.curate(yes=True)
    assert asked_about(endpoint) == ["hooked", "kept"]


def test_a_turn_that_an_import_puts_in_does_not_have_the_end_read_again(
    endpoint, earlier, memory, repo, tmp_path
):
    earlier("export")
    memory.curate(yes=True)
    path = tmp_path / "kept/export.jsonl"
    path.write_bytes(lines([claude("user", "Missed before.", "export", repo)]) + path.read_bytes())
    assert memory.import_(path, format="claude").imported == 1
    assert memory.curate().estimate.conversations == 0


def test_without_a_curator_there_is_nothing_to_estimate(memory):
    with pytest.raises(MnemoError, match="No curator"):
        memory.curate()


@pytest.mark.parametrize("word", ["approve", "discard"])
def test_the_curator_judges_doubtful_pairs_and_a_person_decides(endpoint, no_model, memory, word):
    texts = ["The upload limit is 10 MB", "The upload limit is 25 MB", "Always sign tags", "Always push tags"]
    old, new, *_ = (memory.memorize(text).id for text in texts)
    pairs = memory.conflicts().conflicts
    assert len(pairs) == 2

    endpoint.answer = "I cannot say."
    assert len(memory.consolidate().conflicts) == 2 and "did not judge" in memory.warnings[0]
    verdicts = [{"n": n, "replaces": it.id == new} for n, it in enumerate(pairs, 1)]
    endpoint.answer = json.dumps({"verdicts": verdicts})
    for _ in range(2):
        assert [it.id for it in memory.consolidate().conflicts] == [new]
    assert len(endpoint.requests) == 2 and len(endpoint.shown()["pairs"]) == 2
    assert [(it.id, it.supersedes[0].id) for it in memory.review().pending] == [(new, old)]
    assert memory.show(old).status == "active"

    getattr(memory, word)(new)
    assert memory.show(new).status == "active"
    assert memory.show(old).status == ("archived" if word == "approve" else "active")
    assert memory.review().pending == memory.conflicts().conflicts == []


def test_no_pair_is_sent_where_capture_is_off(endpoint, no_model, memory):
    memory.config.set("agents.capture", "false", project=True)
    memory.memorize("The upload limit is 10 MB"), memory.memorize("The upload limit is 25 MB")
    assert len(memory.consolidate().conflicts) == 1
    assert endpoint.requests == []
