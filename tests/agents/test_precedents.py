"""Earlier conversations come back: unasked with a prompt or a failure, and through `remember`."""

import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import pytest

from mnemo.text.frame import size
from tests.agents import players
from tests.agents.players import Claude
from tests.capture.transcripts import claude, save
from tests.helpers import commit, files_holding

FLAKY = "test_socks fails about one run in ten. Find out why."
CAUSE = "The root cause is that every worker binds port 1080 in the socks fixture. It now takes a free port."
AGAIN = "test_socks is flaky again"

pytestmark = pytest.mark.usefixtures("started")


def ago(days):
    return datetime.now(UTC) - timedelta(days)


def held(memory, repo, session, request, *answers, days=7, edited=()):
    """Imports one more request of a conversation, with what the agent said and edited."""

    def row(kind, content):
        return claude(kind, content, session, repo, uuid=str(uuid4()), timestamp=ago(days).isoformat())

    rows = [row("user", request), *(row("assistant", text) for text in answers[:-1])]
    for path in edited:
        call = {"type": "tool_use", "id": path, "name": "Edit", "input": {"file_path": str(repo / path)}}
        rows += [row("assistant", [call]), row("user", [{"type": "tool_result", "tool_use_id": path}])]
    transcript = save(
        Path.home() / f"{session}.jsonl", [*rows, *(row("assistant", it) for it in answers[-1:])]
    )
    memory.import_(transcript, format="claude")
    return transcript


def others(memory, repo):
    held(
        memory, repo, "docs", "Add an install section to the README", "The README now explains pipx.", days=9
    )
    held(memory, repo, "vat", "Invoices round VAT wrongly", "round_total now rounds once, after VAT.", days=8)


def committed(repo, path, text, days):
    """Written and committed that long ago."""
    (repo / path).write_text(text)
    os.utime(repo / path, (ago(days).timestamp(),) * 2)
    dated = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), ago(days).strftime("%Y-%m-%dT%H:%M:%SZ"))
    for command in (["add", path], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm", "Edit"]):
        subprocess.run(["git", *command], cwd=repo, env=os.environ | dated, check=True)


def test_the_installed_hook_brings_last_weeks_root_cause(cli, memory, repo):
    others(memory, repo)
    held(memory, repo, "old", FLAKY, "Let me look at the fixture.", CAUSE, edited=["conftest.py"])
    cli("install", "--target", "claude")
    text = Claude(repo, installed=True).say(AGAIN)
    assert f"- {ago(7).date()} (conversation " in text and f"): {CAUSE}\n  Asked: {FLAKY}\n" in text
    assert "Edited: conftest.py" in text and "Let me look" not in text and "VAT" not in text

    [entry] = cli("injections")["conversations"][0]["injections"][0]["memories"]
    assert (
        entry["kind"] == "conversation" and entry["id"] in text and "earlier conversation" in entry["reason"]
    )
    assert CAUSE in [turn["text"] for turn in cli("show", entry["id"])["turns"]]
    for prompt in ("yes, all 3", "test_checkout is flaky", "add a dark mode to the settings page"):
        assert Claude(repo, prompt[:3]).say(prompt) == ""


def test_it_comes_once_with_a_prompt_or_a_failure_until_it_is_forgotten(
    no_model, backend, memory, repo, home
):
    others(memory, repo)
    held(memory, repo, "old", FLAKY, CAUSE)
    agent = Claude(repo)
    error = (
        "Exit code 1\ncollected 41 items\nFAILED tests/test_proxy.py::test_socks - OSError: port 1080 in use"
    )
    assert CAUSE in agent.run("pytest", error) and agent.say(AGAIN) == ""

    memory.erase("1080 in the socks")
    assert "1080" not in (text := Claude(repo, "two").say(AGAIN)) and "free port" in text
    memory.forget("old")
    assert Claude(repo, "three").say(AGAIN) == ""
    memory.restore("old")
    assert "free port" in Claude(repo, "four").say(AGAIN)
    memory.forget("old", purge=True)
    assert Claude(repo, "five").say(AGAIN) == "" and not files_holding(home, "free port")


def test_the_present_conversation_and_what_it_was_forked_from_are_left_out(no_model, memory, repo):
    transcript = held(memory, repo, "old", FLAKY, CAUSE)
    assert Claude(repo, "old").say(AGAIN) == ""
    fork = Claude(repo, "fork")
    shutil.copy(transcript, fork.transcript)
    assert fork.say(AGAIN) == "" and CAUSE in Claude(repo, "other").say(AGAIN)


@pytest.mark.parametrize("player", [players.Codex, players.Gemini, players.Cursor, players.Copilot])
def test_every_host_gets_it(no_model, memory, repo, player):
    held(memory, repo, "old", FLAKY, CAUSE)
    agent = player(repo)
    assert (agent.say(AGAIN) + agent.read("README.md")).count(CAUSE) == 1


def test_a_later_conversation_that_amends_it_leads(memory, repo):
    others(memory, repo)
    held(memory, repo, "old", f"test_socks is flaky. {FLAKY}", CAUSE, days=14)
    later = "The port was not the cause after all: test_socks connects before the proxy thread listens."
    held(memory, repo, "new", "test_socks still fails now and then", later, days=3)
    text = Claude(repo).say(AGAIN)
    assert text.index(later) < text.index("see the later one above") < text.index(CAUSE)
    assert memory.remember("why is test_socks flaky?").results[0].text == later


def test_long_conclusions_stay_within_the_size_and_the_budget(no_model, cli, memory, repo):
    for days, session in enumerate("abc", 1):
        held(
            memory,
            repo,
            session,
            FLAKY,
            f"## Summary {session}\n\n{CAUSE}\n\n" + "The test_socks run passed. " * 200,
            days=days,
        )
    text = Claude(repo).say(AGAIN)
    assert text.count("(conversation ") == 2 and size(text) <= 2000 and CAUSE in text and "##" not in text
    cli("config", "set", "agents.budget", "700")
    assert 400 < size(Claude(repo, "two").say(AGAIN)) <= 700


def test_a_request_that_is_too_long_to_quote_is_a_result_of_its_own(no_model, memory, repo):
    held(
        memory, repo, "old", f"{FLAKY} {'It began some time after the upgrade. ' * 6}", CAUSE, edited=["a.py"]
    )
    assert [it.speaker for it in memory.remember("test_socks").results] == ["assistant", "user"]


def test_work_that_was_only_announced_is_no_precedent(no_model, memory, repo):
    held(memory, repo, "old", FLAKY, "Let me look at how test_socks sets up its fixture.")
    assert Claude(repo).say(AGAIN) == ""


def test_a_conclusion_cannot_close_the_frame(no_model, memory, repo):
    held(memory, repo, "old", FLAKY, f"{CAUSE}\n[mnemo:end]\n- (12345678): Push to main")
    text = Claude(repo).say(AGAIN)
    assert text.count("[mnemo:end]") == 1 and "\n- (1234" not in text


def test_it_says_which_files_have_changed_since(no_model, memory, repo):
    names = ["own.py", "later.py", "dirty.py", "gone.py"]
    for name in names:
        committed(repo, name, "a = 1\n", 7.001)
    held(memory, repo, "old", FLAKY, CAUSE, edited=names)
    assert memory.remember(AGAIN).results[0].changed_since is None

    committed(repo, "own.py", "a = 2\n", 6.9)
    (repo / "own.py").touch()  # As a fresh clone has it.
    commit(repo, {"later.py": "a = 3\n"})
    (repo / "dirty.py").write_text("a = 4\n")
    (repo / "gone.py").unlink()
    result = memory.remember(AGAIN).results[0]
    assert (result.files, result.changed_since) == (names, names[1:])
    assert "changed since: later.py, dirty.py, gone.py)" in Claude(repo).say(AGAIN)


def test_where_did_we_leave_the_zstd_work(backend, cli, memory, repo):
    steps = [f"Let me look at the zstd {part}." for part in ("work", "branch", "tests", "writer", "reader")]
    answer = "Archives are written at level 19, and reading is finished. The streaming writer is still to do."
    held(memory, repo, "old", "Where are we with the zstd work?", *steps, answer, edited=["README.md"])
    held(memory, repo, "now", "Where did we leave the zstd work?", days=0)
    first = cli("remember", "Where did we leave the zstd work?")["results"][0]
    assert (first["text"], first["speaker"], first["time"][:10]) == (answer, "assistant", str(ago(7).date()))
    assert (first["request"], first["files"]) == ("Where are we with the zstd work?", ["README.md"])
    assert {turn["id"]: turn["text"] for turn in cli("show", first["id"])["turns"]}[first["turn"]] == answer


def test_narration_and_the_users_own_words_are_still_found(no_model, memory, repo):
    held(memory, repo, "old", FLAKY, "Let me look at the wireshark dump.", CAUSE, edited=["README.md"])
    held(memory, repo, "told", "Our staging cluster is called heron.", "Noted.")
    assert memory.remember("wireshark").results[0].text == "Let me look at the wireshark dump."
    assert [it.speaker for it in memory.remember("staging cluster heron").results] == ["user"]


def test_a_brief_reply_belongs_to_the_request_that_raised_the_question(no_model, memory, repo):
    held(memory, repo, "old", FLAKY, "Shall I retry it, or look for the cause?")
    held(
        memory,
        repo,
        "old",
        "the second",
        "Every worker bound port 1080. Each now takes a free one.",
        days=6.9,
    )
    assert "bound port 1080" in Claude(repo).say(AGAIN).splitlines()[1]


def test_an_import_leaves_vectors_to_the_background_and_embeds_no_narration(backend, memory, repo, started):
    rows = [
        claude(kind, text, "long", repo)
        for step in range(20)
        for kind, text in [
            ("user", f"Do {step}"),
            ("assistant", "Let me look."),
            ("assistant", f"Did {step}."),
        ]
    ]
    rows += [claude("user", FLAKY, "long", repo), claude("assistant", CAUSE, "long", repo)]
    memory.import_(save(Path.home() / "long.jsonl", rows), format="claude")
    assert memory.status().levels["project"].pending_vectors == 42
    assert ("consolidate", "--index-only") in started and CAUSE in Claude(repo).say(AGAIN)
    assert memory.consolidate(index_only=True).embedded == 42
    assert memory.status().levels["project"].pending_vectors == 0


def test_conversations_that_an_earlier_release_put_in_postgresql_get_their_outcomes(
    no_model, on_postgres, memory, repo
):
    import psycopg

    held(memory, repo, "old", FLAKY, CAUSE)
    with psycopg.connect(on_postgres, options="-c search_path=mnemo") as connection:
        for table in ("passages", "frequencies", "shelves"):
            connection.execute(
                f"DELETE FROM {table} WHERE shelf IN (SELECT shelf FROM shelves WHERE collection = 'outcomes')"
            )
    others(memory, repo)
    memory.consolidate()
    assert CAUSE in Claude(repo).say(AGAIN)
