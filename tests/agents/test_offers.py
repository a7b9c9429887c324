"""What `install` offers: as questions on a terminal, and as flags in scripts."""

import os
import pty
import signal
import subprocess

import pytest

from mnemo.errors import NotFound
from tests.capture.transcripts import exchange, save
from tests.helpers import MNEMO

pytestmark = pytest.mark.usefixtures("no_model")
INTERRUPT = None


@pytest.fixture(autouse=True)
def machine(home, repo, tmp_path, monkeypatch):
    """It has one earlier conversation, and a `claude` that only notes that it was run."""
    save(tmp_path / "user/.claude/projects/shop/s1.jsonl", exchange("claude", "Why?", "A walrus.", cwd=repo))
    program = tmp_path / "bin/claude"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\n: > {tmp_path}/was-run\n")
    program.chmod(0o700)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    yield
    assert not (tmp_path / "was-run").exists()


def answering(repo, answers, *flags):
    """Runs `install` on a pseudo-terminal and types an answer at each question. Returns what it showed."""
    leader, follower = pty.openpty()
    command, answers, shown = [MNEMO, "install", "--target", "claude", *flags], list(answers), ""
    with subprocess.Popen(command, cwd=repo, stdin=follower, stdout=follower, stderr=follower) as process:
        os.close(follower)
        with open(leader, "r+b", buffering=0) as terminal:
            try:
                while chunk := terminal.read(65536):
                    shown += chunk.decode()
                    if shown.lower().endswith("[y/n] "):
                        answer = answers.pop(0)
                        terminal.write(answer.encode()) if answer else process.send_signal(signal.SIGINT)
            except OSError:  # Linux ends a terminal's output with EIO.
                pass
    assert not answers
    return shown


def state(memory):
    return len(memory.episodes().episodes), memory.config.get("curator.provider").value


def test_the_questions_say_what_is_sent_and_the_answers_are_carried_out(memory, repo):
    shown = answering(repo, ["what?\n", "YES\n", "y\n"])
    asked = shown.partition("Switch it on?")[0]
    assert "1 of Claude Code" in asked and "your own login" in asked and "tokens" in asked
    assert "1 conversation with 2 new turns" in shown
    assert state(memory) == (1, "claude")


@pytest.mark.parametrize(
    ("answers", "flags", "expected"),
    [
        (["\n", "\n"], [], (1, "none")),
        (["n\n", "\x04"], [], (0, "none")),
        (["y\n"], ["--no-history"], (0, "claude")),
        ([], ["--json"], (0, "none")),
        ([], ["--dry-run"], (0, "none")),
    ],
)
def test_only_what_is_open_is_asked_and_nothing_is_sent_by_default(answers, flags, expected, memory, repo):
    answering(repo, answers, *flags)
    assert state(memory) == expected


def test_an_interrupt_at_a_question_changes_nothing(memory, repo, tmp_path):
    answering(repo, ["y\n", INTERRUPT])
    assert state(memory) == (0, "none")
    assert not (tmp_path / "user/.claude/settings.json").exists()


def test_a_script_is_asked_nothing_and_gets_only_what_its_flags_say(cli, memory):
    install = ("install", "--target", "claude")
    assert [offer["name"] for offer in cli(*install)["offers"]] == ["history", "curator"]
    assert cli(*install, "--no-history", "--no-curator")["offers"] == []
    assert "Would bring in" in " ".join(cli(*install, "--history", "--curator", "--dry-run")["notes"])
    assert state(memory) == (0, "none")
    assert "your own login" in " ".join(cli(*install, "--history", "--curator")["notes"])
    assert state(memory) == (1, "claude")


def test_a_curator_that_is_set_stays(memory):
    memory.config.set("curator.provider", "openai")
    assert [offer.name for offer in memory.install("claude").offers] == ["history"]
    memory.install("claude", curator=True)
    assert state(memory) == (0, "openai")


def test_the_curator_needs_a_host_with_a_login(memory, tmp_path):
    with pytest.raises(NotFound, match="on the PATH"):
        memory.install("gemini", curator=True)
    assert not (tmp_path / "user/.gemini").exists()


def test_nothing_is_offered_while_capture_is_off(memory):
    memory.config.set("agents.capture", False)
    assert memory.install("claude").offers == []
