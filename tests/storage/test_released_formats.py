"""A home and an archive written by each released format open whole. The fixtures are never regenerated."""

import shutil
from pathlib import Path

import pytest

from mnemo import Mnemo
from tests.helpers import git, make_repo

FIXTURES = sorted((Path(__file__).parent.parent / "fixtures").glob("format-*"))


def opened(fixture, stored_as, home, repo):
    git(repo, "remote", "add", "origin", "https://example.com/acme/shop.git")
    memory = Mnemo(home=home, project=repo)
    if stored_as == "home":
        shutil.copytree(fixture / "home", home)
    else:
        assert memory.import_(fixture / "archive.tar.gz").skipped == []
    return memory


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
@pytest.mark.parametrize("stored_as", ["home", "archive"])
def test_what_a_release_stored_opens_whole(fixture, stored_as, home, tmp_path):
    repo = make_repo(tmp_path / "clone", {"pay.py": "def charge(order):\n    return order.total\n"})
    memory = opened(fixture, stored_as, home, repo)

    standing = memory.reflect(all=True)
    assert memory.warnings == []
    assert [note.text for note in standing.inbox] == ["Look into the retry logic"]
    assert {(record.level, record.text) for record in standing.memories} == {
        ("project", "Charges are idempotent\n\nReuse the order's key."),
        ("project", "Deploys go out daily"),
        ("project", "Migrations run before the deploy. They are quick."),
        ("project", "---\n- yes: 数据库连接池上限是二十\n"),
        ("project", "We use SQLite"),
        ("global", "Keep replies short"),
    }
    assert {(record.archived_for, record.text) for record in memory.reflect(archived=True).memories} == {
        ("superseded", "Deploys go out on Tuesdays"),
        ("merged", "Migrations run before the deploy."),
    }
    charges = memory.show("charges", history=True)
    assert (charges.type, charges.tags, charges.created_at[:10]) == ("feedback", ["billing"], "2026-03-01")
    assert [(ref.symbol, ref.state) for ref in charges.refs if ref.kind == "code"] == [("charge", "current")]
    assert [version.text for version in charges.versions] == ["Charges are idempotent"]
    assert [event.action for event in charges.journal[:2]] == ["memorize", "revise"]
    assert (charges.access_count, memory.show("daily").access_count) == (1, 1)
    talk = memory.show("kick-off")
    assert (talk.title, talk.report) == ("Kick-off", "## Decisions\nSQLite.")
    assert [turn.text for turn in talk.turns] == ["Which database?", "SQLite,\n\nfor now."]
    assert [linked.name for linked in talk.memories] == ["we-use-sqlite"]
    assert len(memory.workspace().stores()[0].deletions()) == 1
    assert memory.remember("how often do we deploy").results[0].text == "Deploys go out daily"
    assert memory.memorize("Written by a later release").created


@pytest.mark.parametrize("stored_as", ["home", "archive"])
def test_pins_evidence_settlements_and_edited_files_open_whole(stored_as, home, tmp_path, no_model):
    fixture = FIXTURES[0].with_name("pins-and-outcomes")
    repo = make_repo(tmp_path / "clone", {"pay.py": "DAYS = 14\n\n\ndef window():\n    return DAYS\n"})
    memory = opened(fixture, stored_as, home, repo)

    rule = memory.show("force")
    assert (rule.pinned, rule.for_paths, rule.for_commands) == (True, ["*.sql"], ["git push"])
    assert [it.name for it in memory.reflect(stale=True).memories] == ["window"]
    assert memory.reflect().total == 4 and memory.conflicts().total == 0
    found = memory.remember("Why is test_socks flaky?").results[0]
    assert (found.text, found.files) == ("Every worker bound port 1080.", ["pay.py"])
