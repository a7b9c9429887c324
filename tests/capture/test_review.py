import io

import pytest

from mnemo.cli.app import run
from mnemo.cli.invocation import Invocation
from mnemo.errors import NotFound
from tests.helpers import files_holding

RULE = "Never deploy the zeppelin service on Fridays."


@pytest.fixture
def note(talk, memory):
    talk(f"{RULE} Now fix the build.", f"Understood: {RULE}")
    memory.capture()
    return memory.review().pending[0]


def test_approving_keeps_it_for_good(note, cli, memory):
    assert [item["text"] for item in cli("review")["pending"]] == [RULE]
    assert cli("review", "approve", note.name)["status"] == "active"
    assert memory.review().pending == []
    memory.consolidate(at="2040-01-01")
    assert [record.text for record in memory.reflect(all=True).memories] == [RULE]


def test_an_edited_note_is_not_captured_again(note, cli, memory, tmp_path):
    cli("review", "edit", note.id, "-", input="No Friday deploys.\n")
    assert memory.import_(tmp_path / "transcripts/s1.jsonl", format="claude").notes == 0
    assert [record.text for record in memory.reflect(all=True).memories] == ["No Friday deploys."]


def test_a_discarded_rule_stays_out_until_restored(note, cli, memory, talk):
    assert cli("review", "discard", note.name)["status"] == "archived"
    talk(RULE, session="s2")
    assert memory.capture().notes == 0
    memory.restore(note.id)
    assert [item.id for item in memory.review().pending] == [note.id]


def test_review_leaves_confirmed_memories_alone(no_model, memory):
    kept = memory.memorize("Tabs, not spaces")
    with pytest.raises(NotFound, match="already confirmed"):
        memory.discard(kept.name)
    assert memory.show(kept.id).text == "Tabs, not spaces"


def test_a_purged_rule_is_in_no_file_and_does_not_come_back(note, cli, memory, talk, home, tmp_path):
    talk(f"As I said. {RULE}", session="still-queued")
    memory.close()
    cli("forget", "--purge", note.id)
    assert not files_holding(home, "zeppelin")
    assert cli("import", tmp_path / "transcripts", "--from", "claude")["imported"] == 0
    assert not files_holding(home, "zeppelin")
    assert cli("review")["pending"] == []


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("command", "shown"), [("review", RULE), ("capture", "still queued"), ("usage", "no calls")]
)
def test_the_terminal_views(command, shown, note, memory, repo):
    stdout = Terminal()
    assert run([command], Invocation(repo, memory.env, io.StringIO(), stdout, io.StringIO())) == 0
    assert shown in stdout.getvalue()
