"""What was pinned, or tied to a path or a command, arrives whole and once, whatever the budget."""

import pytest

from tests.agents.players import PLAYERS, Claude

LONG = " ".join(f"Step {number} of the release needs care." for number in range(60)) + " Tag it last."

pytestmark = pytest.mark.usefixtures("started", "no_model")


@pytest.mark.parametrize("player", PLAYERS, ids=lambda player: player.name)
def test_a_pin_opens_every_conversation_whole(player, memory, repo, monkeypatch):
    pinned = memory.memorize(LONG, type="reference", pin=True, at="2020-01-01")
    memory.memorize("Never push to main", type="feedback")
    assert memory.context().text.count(LONG) == memory.context(100).text.count(LONG) == 1
    monkeypatch.setenv("MNEMO_AGENTS_BUDGET", "500")
    agent = player(repo)
    told = agent.start() + agent.say("what does the release need") + agent.read("README.md")
    assert (told.count(LONG), told.count(pinned.id[:8])) == (1, 1)


def test_a_pin_reaches_a_subagent_and_ends_with_no_pin(memory, repo):
    memory.memorize(LONG, name="release", type="reference", pin=True)
    assert LONG in Claude(repo).subagent("helper")
    memory.revise("release", pin=False)
    assert LONG not in Claude(repo, "two").start()


def test_a_memory_comes_before_its_command_once(backend, memory, repo, monkeypatch):
    monkeypatch.setenv("MNEMO_AGENTS_BUDGET", "500")
    memory.memorize(LONG, type="reference", level="global", for_commands="git push")
    agent = Claude(repo)
    assert LONG not in agent.start() + agent.before("git stash push") + agent.before("echo git push")
    assert LONG in agent.before("make && git -C . push origin main")
    assert agent.before("git push") == ""


@pytest.mark.parametrize("player", PLAYERS, ids=lambda player: player.name)
def test_a_memory_comes_with_a_new_file_that_matches(player, memory, repo, monkeypatch):
    monkeypatch.setenv("MNEMO_AGENTS_BUDGET", "500")
    memory.memorize(LONG, type="reference", for_paths="db/**/*.sql")
    agent = player(repo)
    assert LONG not in agent.start() + agent.say("go on") + agent.read("README.md")
    assert LONG in agent.edit("db/next/0042.sql")
    assert LONG not in agent.edit("db/next/0043.sql")
