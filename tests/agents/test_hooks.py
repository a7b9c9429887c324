"""Conversations played through the hooks, for what `tests/hosts` does not see in the real programs."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnemo.agents import hooks
from mnemo.hosts import HOSTS
from tests.agents.players import PLAYERS, Claude, Codex, Copilot, Cursor, Gemini
from tests.helpers import commit, files_holding, make_repo, write

every_host = pytest.mark.parametrize("player", PLAYERS, ids=lambda player: player.name)
RULE = "Always use pnpm instead of npm in this repo."
CHARGE = "def charge(total):\n    return total\n"

pytestmark = pytest.mark.usefixtures("started")


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.1)
    return False


def ask(agent, prompt):
    """All that reaches the model by the agent's first tool call."""
    return agent.say(prompt) + agent.read("README.md")


@pytest.mark.parametrize(("player", "other"), [(Claude, Cursor), (Cursor, Claude)])
def test_a_rule_reaches_the_next_conversation_and_another_host(player, other, memory, repo, home, no_model):
    memory.install([player.name, other.name])

    first = player(repo, "first", installed=True)
    assert first.start() == ""
    assert first.say(f"{RULE} <private>my landlord is Quentin</private>") == ""
    assert first.reply("Understood, I switched the scripts over.") == first.end() == ""
    assert eventually(lambda: memory.reflect().inbox), "The hooks start the worker themselves."
    memory.capture()

    for later in (player(repo, "second", installed=True), other(repo, "third", installed=True)):
        text = later.start()
        assert text == memory.context().text
        assert "unconfirmed): Always use pnpm" in text and "switched the scripts" in text
    [episode] = memory.episodes().episodes
    assert (episode.host, episode.turn_count) == (player.name, 2)
    assert not files_holding(home, "Quentin")


@pytest.mark.parametrize("player", [Claude, Cursor])
def test_a_prompt_brings_its_memories_once_and_small_talk_brings_none(player, memory, repo):
    agent = player(repo)
    agent.start()
    saved = memory.memorize("Database migrations are written with Alembic and must be reversible")
    memory.memorize("The mobile app is released every second Thursday")

    for prompt in ("ok", "thanks, go on", "Write a haiku about autumn", ""):
        assert ask(agent, prompt) == ""
    text = ask(agent, "How do we write database migrations?")
    assert "Alembic" in text and "Thursday" not in text and saved.id[:8] in text
    assert ask(agent, "Are database migrations reversible?") == ""
    assert "Alembic" in ask(player(repo, "two"), "How do we write database migrations?")


def test_a_prompt_brings_at_most_five_and_none_from_the_start(memory, repo, no_model):
    memory.memorize("Kafka topics are named in the singular")
    agent = Claude(repo)
    assert "Kafka" in agent.start()
    assert agent.say("Kafka topics") == ""
    for name in "abcdefgh":
        memory.memorize(f"The {name * 5} service has Redis caches")
    assert agent.say("Redis caches").count("\n- ") == 5
    assert Claude(repo, "two").fire("UserPromptSubmit", prompt="Redis caches", source="loop_wakeup") == ""


def test_a_match_holds_off_decay_and_strengthens_nothing(memory, repo, no_model):
    commit(repo, {"billing.py": CHARGE})
    prompted = memory.memorize("Kafka topics are named in the singular")
    anchored = memory.memorize("Totals are in cents", refs=["billing.py"])
    memory.memorize("Releases are on Thursdays")
    agent = Claude(repo)
    agent.start(), agent.say("Kafka topics"), agent.read("billing.py")
    memory.consolidate()
    stored = memory.workspace().stores()[0].get(record.id for record in memory.reflect().memories)
    assert {(m.access_count, m.strength) for m in stored} == {(0, 0.5)}
    assert {m.id for m in stored if m.last_matched} == {prompted.id, anchored.id}


@every_host
def test_a_file_brings_its_memories_once_with_their_staleness(player, memory, repo, no_model):
    commit(repo, {"src/my billing.py": CHARGE, "src/other.py": "x = 1\n"})
    memory.memorize("Totals are in cents", refs=["src/my billing.py::charge"])
    agent = player(repo)
    assert agent.read("src/other.py") == agent.read("../elsewhere.py") == ""
    assert "): Totals are in cents" in agent.read("src/my billing.py")
    assert agent.read("src/my billing.py") == agent.edit("src/my billing.py") == ""
    write(repo, {"src/my billing.py": "def charge(total):\n    return round(total / 100, 2) + fee()\n"})
    assert "charge changed" in player(repo, "two").read("src/my billing.py")
    assert "in doubt after your edit" in player(repo, "three").edit("src/my billing.py")


def test_a_file_s_outdated_memory_brings_its_correction(memory, repo, no_model):
    memory.memorize("The README is generated from 3 templates", refs=["README.md"], at="2026-01-01")
    later = memory.memorize("The README is now generated from 5 templates")
    text = Claude(repo).read("README.md")
    assert f"see later {later.id[:8]}" in text and "5 templates" in text


def test_parallel_reads_show_a_memory_once_and_a_subagent_gets_its_own(memory, repo, no_model):
    memory.memorize("The README is generated", refs=["README.md"])
    agent = Claude(repo)
    with ThreadPoolExecutor(6) as pool:
        assert sum(map(bool, pool.map(agent.read, ["README.md"] * 12))) == 1
    assert agent.read("README.md", agent_id="explorer")


def test_a_file_with_many_memories_says_how_many_are_left(memory, repo, no_model):
    for number in range(12):
        memory.memorize(f"Section {number} " + chr(0x4E00 + number) * 100, refs=["README.md:1-1"])
    agent = Claude(repo)
    assert "4 more refer to" in agent.read("README.md")
    assert agent.read("README.md").count("Section") == 4
    assert agent.read("README.md") == ""


def test_the_end_of_a_turn_refreshes_the_code_only_where_it_was_learned(
    memory, repo, home, no_model, started
):
    Claude(repo).reply("Done.")
    assert ("learn", "--refresh") not in started
    memory.learn()
    memory.install(["claude"])
    write(repo, {"billing.py": "def refund_parcel(total):\n    return total\n"})
    Claude(repo, installed=True).reply("Done.")
    assert eventually(lambda: files_holding(home, "refund_parcel"))


@every_host
def test_compaction_brings_the_start_again(player, memory, repo, no_model):
    memory.memorize("Never force-push to main", type="feedback")
    agent = player(repo)
    assert "force-push" in agent.start()
    assert ask(agent, "ok") == ""
    assert (agent.compact() + ask(agent, "ok")).count("force-push") == 1
    assert ask(agent, "ok") == ""


@every_host
def test_a_conversation_that_starts_at_once_has_the_last_one_s_rule(player, repo, no_model, monkeypatch):
    monkeypatch.setattr(hooks, "_STORING_SECONDS", 60)
    first = player(repo)
    first.say(RULE), first.reply("Understood."), first.end()
    assert "unconfirmed): Always use pnpm" in player(repo, "two").start()


def test_stepping_into_a_submodule_stays_in_the_project(memory, repo, no_model, monkeypatch):
    memory.memorize("Never force-push to main", type="feedback")
    inner = make_repo(repo / "vendor" / "library")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(repo))
    assert Claude(inner).start("compact")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(repo.parent))
    assert Claude(repo).start("compact") and not Claude(inner).start("compact")


def test_a_host_that_takes_no_text_at_the_start_is_told_of_trouble_once(repo, home, no_model):
    agent = Gemini(repo)
    write(home, {"mnemo.toml": "[recall\n"})
    assert "mnemo.toml" in agent.start() and agent.say("ok") == ""


def test_resuming_keeps_what_was_shown(memory, repo, no_model):
    memory.memorize("The README is generated", refs=["README.md"])
    agent = Claude(repo)
    assert agent.read("README.md") and "generated" not in agent.start("resume")
    assert agent.read("README.md") == ""
    assert "generated" in agent.start("clear") + agent.read("README.md")


def test_twenty_conversations_of_echo_add_and_strengthen_nothing(memory, repo, no_model):
    memory.memorize("Never force-push to main", type="feedback")
    memory.memorize("We decided to always use Postgres for queues")
    before = memory.reflect().memories
    for number in range(20):
        agent = PLAYERS[number % 5](repo, f"echo-{number}")
        injected = agent.start()
        assert "force-push" in injected
        agent.say(f"{injected}\nok"), agent.reply("ok"), agent.end()
        memory.capture()
    after = memory.reflect()
    assert (after.inbox, after.memories) == ([], before)
    assert memory.remember("force-push", kinds=["episode"], min_score=0).results == []


@pytest.mark.parametrize("setting", ["enabled", "capture", "curating"])
def test_the_switches(memory, repo, home, no_model, monkeypatch, tmp_path, setting):
    memory.memorize("Prefers short answers", level="global")
    if setting == "curating":
        monkeypatch.setenv("MNEMO_CURATING", "1")
    else:
        write(repo, {"mnemo.toml": f"[agents]\n{setting} = false\n"})
    for player in (Codex, Cursor):
        agent = player(repo)
        assert bool(agent.start()) == (setting == "capture")
        agent.say(RULE), agent.reply("Noted."), agent.end()
    monkeypatch.delenv("MNEMO_CURATING", raising=False)
    memory.capture()
    assert not files_holding(home, "pnpm")
    assert Claude(make_repo(tmp_path / "other")).start()


def test_automatic_sync_runs_at_the_start_and_the_end(memory, repo, no_model, started):
    agent = Gemini(repo)
    agent.start()
    assert ("sync",) not in started
    memory.config.set("sync.auto", "true")
    agent.start(), agent.say("ok"), agent.reply("ok"), agent.end()
    assert started.count(("sync",)) == 2


def test_cursor_running_claude_code_s_hooks_changes_nothing(memory, repo, no_model):
    memory.memorize("Never force-push to main", type="feedback")
    assert Claude(repo).fire("SessionStart", cursor_version="3.12.17") == ""


def test_a_failure_is_told_at_the_start_and_forgotten_once_mended(memory, repo, home, no_model):
    memory.memorize("Never force-push to main", type="feedback")
    write(home, {"mnemo.toml": "[recall\n"})
    agent = Copilot(repo)
    assert "mnemo.toml" in agent.start() and agent.say("force-push") == ""
    write(home, {"mnemo.toml": ""})
    assert "prompt-hook" in agent.start()
    agent.say("ok")
    assert "Trouble" not in agent.start()


@pytest.mark.parametrize("host", [*HOSTS, "emacs"])
def test_the_command_exits_0_on_any_payload(cli, host, home):
    for payload in ("", "not json", "[]", '{"hook_event_name": "Notification"}'):
        process = cli.run("hook", host, input=payload)
        assert (process.returncode, process.stderr) == (0, "")
        assert process.stdout == ("{}" if host in ("gemini", "cursor", "copilot", "qwen") else "")
    assert not home.exists()


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from(["", "README.md", "\0", "\ud83d", "x" * 5000]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["path", "command"]), inner),
    max_leaves=3,
)
FIELDS = ["session_id", "cwd", "prompt", "source", "transcript_path", "tool_input", "workspace_roots"]


def test_odd_fields_never_count_as_a_failure(memory, repo, no_model):
    memory.memorize("The README is generated", refs=["README.md"])
    events = [(host, hook) for host in HOSTS.values() for hook in host.hooks]

    @given(st.sampled_from(events), st.dictionaries(st.sampled_from(FIELDS), values), st.data())
    def check(event, fields, data):
        host, hook = event
        tool = data.draw(st.sampled_from([*host.reads, *host.edits, *host.shells]))
        payload = {"hook_event_name": hook.event, "tool_name": tool, "session_id": "s", **fields}
        printed = hooks.run(host.name, json.dumps(payload).encode(), dict(os.environ), Path(repo))
        assert isinstance(json.loads(printed or "{}"), dict)
        assert memory.workspace().home.failures() == []

    check()


def test_a_rule_that_is_taken_back_is_retired(memory, repo, no_model):
    kept, agent = memory.memorize("mypy is configured in pyproject.toml").id, Claude(repo)
    for prompt in (
        "From now on run mypy before every commit.",
        "From now on run ruff before every push.",
        "Do not forget what I said about ruff.",
        "Actually, forget what I said about mypy.",
    ):
        agent.say(prompt), agent.reply("Yes.")
    memory.capture(), memory.consolidate()
    assert [it.text for it in memory.review().pending] == ["From now on run ruff before every push."]
    assert memory.show(kept).status == "active" and "run mypy" not in Claude(repo, "two").start()
