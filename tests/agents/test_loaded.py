"""What one host has learned reaches the others, and no host is sent what it loads itself."""

import json
import os
import re

import pytest

from mnemo import Mnemo
from tests.agents.players import Claude, Codex, Cursor, Gemini
from tests.exchange.records import active
from tests.helpers import git, snapshot, write

MOCKS = "Never mock the database in tests"
CODEX_MEMORY = """\
# Task Group: Shop releases
scope: Releases.
applies_to: cwd={repo}/web and cwd=/elsewhere; reuse_rule=always

## Task 1: Release, success
### keywords
- tag, push

## Reusable knowledge
- Tags are signed [Task 1]

# Task Group: Another client
applies_to: cwd={repo}-other; reuse_rule=always

## User preferences
- Their secret plan [Task 1]
"""

pytestmark = pytest.mark.usefixtures("started", "no_model")


@pytest.fixture
def claudes(tmp_path, repo):
    folder = tmp_path / "user/.claude/projects" / re.sub("[^a-zA-Z0-9]", "-", str(repo)) / "memory"
    write(folder, {"mocks.md": f"---\ntype: feedback\n---\n{MOCKS}", "MEMORY.md": "- [Mocks](mocks.md)"})
    return folder


def test_install_offers_to_follow_and_then_what_claude_learns_reaches_the_others(cli, memory, repo, claudes):
    assert "follow" in [it["name"] for it in cli("install", "--target", "claude")["offers"]]
    assert "follow" not in [
        it["name"] for it in cli("install", "--target", "claude", "--no-follow")["offers"]
    ]
    assert active(memory) == []
    before = snapshot(claudes)
    cli("install", "--target", "claude", "--follow")
    assert MOCKS in Codex(repo).start()
    claude = Claude(repo)
    assert MOCKS not in claude.start() + claude.say("should I mock the database in tests?")
    assert snapshot(claudes) == before
    (claudes / "mocks.md").unlink()
    write(claudes, {"MEMORY.md": "- The queue is SQS"})
    assert active(memory) == ["The queue is SQS"]
    assert memory.drop_source(claudes).archived == 1
    write(claudes, {"more.md": "More"})
    assert active(memory) == []


def test_each_hosts_memory_of_this_project_is_found_from_any_worktree(
    home, repo, claudes, tmp_path, monkeypatch
):
    user = tmp_path / "user"
    write(user / ".gemini", {"projects.json": json.dumps({"projects": {str(repo): "shop-1"}}, indent=1)})
    write(
        user / ".gemini/tmp", {"shop-1/memory/MEMORY.md": "- Port 8080", "shop/memory/MEMORY.md": "- Other"}
    )
    write(user / ".codex", {"memories/MEMORY.md": CODEX_MEMORY.format(repo=repo)})
    git(repo, "worktree", "add", "-q", tmp_path / "tree")
    monkeypatch.setenv("MNEMO_SOURCES_HOSTS", "true")
    assert active(Mnemo(home, repo, env=os.environ | {"MNEMO_AGENTS_CAPTURE": "false"})) == []
    assert active(Mnemo(home, tmp_path / "tree")) == [MOCKS, "Port 8080", "Shop releases: Tags are signed"]
    assert ("Port 8080" in Gemini(repo).say("hi"), "signed" in Codex(repo).start()) == (False, False)
    write(user, {".claude/settings.json": '{"autoMemoryDirectory": "~/moved"}', "moved/a.md": "Moved"})
    assert "Moved" in active(Mnemo(home, repo))


def test_on_a_teams_database_a_hosts_memory_stays_private(on_postgres, memory, home, repo, claudes, tmp_path):
    memory.config.set("sources.hosts", "true")
    assert active(memory) == [MOCKS]
    assert active(Mnemo(tmp_path / "theirs", repo, env=os.environ | {"MNEMO_STORAGE_USER": "bob"})) == []


def test_a_host_is_sent_only_the_rules_that_it_does_not_load(memory, repo):
    files = {
        "CLAUDE.md": "@docs/style.md",
        "docs/style.md": "## Style\n- Indent with tabs",
        ".claude/rules/sql.md": "---\npaths: ['*.sql']\n---\n- Name every constraint",
        ".cursor/rules/sql.mdc": "---\nglobs: *.sql\n---\n- Upper-case the keywords",
        "db/CLAUDE.md": "- Never edit a migration",
    }
    write(repo, files)
    memory.import_(".", format="rules")
    words = ("tabs", "constraint", "keywords", "migration")
    for player, expected in [
        (Claude, ["keywords"]),
        (Codex, words),
        (Cursor, ["tabs", "constraint", "migration"]),
    ]:
        agent = player(repo)
        told = agent.start() + agent.edit("db/001.sql")
        assert [word for word in words if word in told] == list(expected)
