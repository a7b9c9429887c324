"""No order of commands loses acknowledged text."""

import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from mnemo import Mnemo
from mnemo.errors import NotFound

pytestmark = pytest.mark.usefixtures("backend")

SENTENCES = [
    "Deploy on Fridays.",
    "Never deploy on Fridays.",
    "The limit is 100.",
    "- yes: 'no'\n---",
    "连接池上限。",
]
texts = st.lists(st.sampled_from(SENTENCES), min_size=1, max_size=3).map(" ".join)
levels = st.sampled_from(["project", "global"])


class Commands(RuleBasedStateMachine):
    ids = Bundle("ids")

    def __init__(self, folder):
        super().__init__()
        project = Path(tempfile.mkdtemp(dir=folder))
        self.memory = Mnemo(home=project / "home", project=project, user=project.name)
        self.written = {}
        self.day = datetime.now(UTC)

    def acknowledge(self, id, text):
        self.written.setdefault(id, set()).add(text)
        return id

    @rule(target=ids, text=texts, level=levels, name=st.sampled_from([None, "same"]))
    def memorize(self, text, level, name):
        return self.acknowledge(self.memory.memorize(text, level=level, name=name).id, text)

    @rule(target=ids, text=texts, level=levels, attention=st.sampled_from([None, 0, 1]))
    def note(self, text, level, attention):
        return self.acknowledge(self.memory.note(text, level=level, attention=attention).id, text)

    @rule(id=ids, text=texts, verb=st.sampled_from(["revise", "supersede", "forget", "restore"]))
    def change(self, id, text, verb):
        try:
            if verb == "revise":
                self.acknowledge(self.memory.revise(id, text).id, text)
            elif verb == "supersede":
                self.acknowledge(self.memory.memorize(text, supersedes=id).id, text)
            else:
                getattr(self.memory, verb)(id)
        except NotFound:
            assert (self.memory.show(id).status == "archived") == (verb != "restore")

    @rule(days=st.sampled_from([0, 120]))
    def consolidate(self, days):
        self.day += timedelta(days)
        self.memory.consolidate(at=self.day)
        again = self.memory.consolidate(at=self.day)
        assert not any(again.lists().values())

    @rule(text=texts)
    def remember(self, text):
        standing = self.memory.reflect(all=True)
        found = {result.id for result in self.memory.remember(text, limit=100, budget=0, min_score=0).results}
        records = [*standing.inbox, *standing.memories]
        assert found <= {record.id for record in records}
        assert text not in {record.text for record in records} or found

    @rule()
    def delete_the_cache(self):
        shutil.rmtree(self.memory.home / "cache", ignore_errors=True)

    @invariant()
    def every_text_can_be_shown(self):
        for id, written in self.written.items():
            shown = self.memory.show(id, history=True)
            assert written <= {shown.text, *(version.text for version in shown.versions)}

    def teardown(self):
        self.memory.close()


def test_no_order_of_commands_loses_acknowledged_text(tmp_path, monkeypatch):
    monkeypatch.setenv("MNEMO_INBOX_CAPACITY", "2")
    monkeypatch.setenv("MNEMO_CONSOLIDATION_MERGE_THRESHOLD", "0.5")
    run_state_machine_as_test(
        lambda: Commands(tmp_path), settings=settings(max_examples=20, stateful_step_count=25)
    )
