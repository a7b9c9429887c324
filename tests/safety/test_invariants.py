"""Three promises, under any order of work in two projects on two synced homes, with edits by hand.

Nothing crosses projects, nothing that a person wrote is lost, and nothing that was purged or said off the
record is anywhere in a home. Every text has a word of its own, by which it is followed.
"""

import json
import os
import re
import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from mnemo import Mnemo
from mnemo.agents import hooks
from tests.helpers import git, make_repo

EXAMPLES = int(os.environ.get("INVARIANT_EXAMPLES", "5"))
WORD = re.compile(r"zq\d+x")

homes, clients = st.sampled_from("AB"), st.sampled_from(["alpha", "beta"])
picks = st.integers(0, 5)


class TwoHomes(RuleBasedStateMachine):
    def __init__(self, folder, starter):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir=folder))
        git(self.root, "init", "-q", "--bare", "remote.git")
        self.words = 0
        self.scope_of = {}
        self.kept = {home: set() for home in "AB"}
        self.banned = {home: set() for home in "AB"}
        self.purged = set()
        self.day = datetime.now(UTC)
        for home in "AB":
            for client in ("alpha", "beta"):
                checkout = shutil.copytree(starter, self.root / f"{home}-{client}")
                self.memorize(home, client, "project")
                git(checkout, "remote", "set-url", "origin", f"git@example.com:{client}/shop.git")
                self.memorize(home, client, "project")
            self.at(home, "alpha").sync_init(str(self.root / "remote.git"))

    def at(self, home, client):
        return Mnemo(self.root / home, self.root / f"{home}-{client}")

    def word(self, scope=None):
        self.words += 1
        self.scope_of[word := f"zq{self.words:03}x"] = scope
        return word

    def written(self, home, client, level="project"):
        self.kept[home].add(word := self.word(client if level == "project" else level))
        return word

    def pick(self, home, client, number, **view):
        found = self.at(home, client).reflect(all=True, **view)
        records = sorted([*found.inbox, *found.memories], key=lambda record: record.text)
        return records[number % len(records)] if records else None

    def words_in(self, folder, without=()):
        paths = (path for path in folder.rglob("*") if not set(without).intersection(path.parts))
        texts = (path.name + path.read_bytes().decode("latin-1") for path in paths if path.is_file())
        return {word for text in texts for word in WORD.findall(text)}

    @rule(home=homes, client=clients, level=st.sampled_from(["project", "global"]))
    def memorize(self, home, client, level):
        self.at(home, client).memorize(f"Deploys wait for {self.written(home, client, level)}.", level=level)

    @rule(home=homes, client=clients)
    def note(self, home, client):
        self.at(home, client).note(f"Look into {self.written(home, client)} soon.")

    @rule(
        home=homes, client=clients, number=picks, how=st.sampled_from(["revise", "tag", "forget", "by hand"])
    )
    def change(self, home, client, number, how):
        memory = self.at(home, client)
        if not (record := self.pick(home, client, number)):
            return
        if how == "revise":
            memory.revise(record.id, f"Deploys now wait for {self.written(home, client, record.level)}.")
        elif how == "tag":
            memory.revise(record.id, tags=[f"tag{number}"])
        elif how == "forget":
            memory.forget(record.id)
        else:
            with open(record.path, "a") as file:
                file.write(f"Added by hand: {self.written(home, client, record.level)}\n")

    @rule(home=homes, client=clients, number=picks)
    def restore(self, home, client, number):
        if record := self.pick(home, client, number, archived=True):
            self.at(home, client).restore(record.id)

    @rule(home=homes, client=clients)
    def write_a_file(self, home, client):
        comment, fact, password = (self.written(home, client) for _ in range(3))
        self.banned["AB".replace(home, "")].add(password)
        folder = self.root / home / "projects" / self.at(home, client).status().project_id
        content = f"---\n# {comment}\ntags: [db]\n---\nStaging is at {fact}.\nDB_PASSWORD=Wn7{password}Kp4\n"
        (folder / f"mine-{self.words}.md").write_text(content)

    @rule(home=homes, client=clients, number=picks)
    def purge(self, home, client, number):
        memory = self.at(home, client)
        if not (record := self.pick(home, client, number)):
            return
        history = memory.show(record.id, history=True)
        files = [Path(record.path), *(self.root / home).glob(f"**/versions/{record.id}/*")]
        theirs = {word for file in files for word in WORD.findall(file.read_text())}
        memory.forget(record.id, purge=True)
        # Another record may have the same words by right, as the other side of a conflict does.
        others = [self.at(it, client) for it in "AB"]
        listed = [
            r for it in others for old in (False, True) for r in it.reflect(all=True, archived=old).memories
        ]
        elsewhere = {word for r in listed if r.text != history.text for word in WORD.findall(r.text + r.name)}
        gone = set(WORD.findall(history.text)) - elsewhere - self.in_versions(record.id)
        self.banned[home] |= gone
        self.purged |= gone
        for side in "AB":
            self.kept[side] -= theirs

    @rule(home=homes, client=clients, number=picks)
    def erase(self, home, client, number):
        if record := self.pick(home, client, number):
            for word in WORD.findall(record.text)[:1]:
                self.at(home, client).erase(word)
                self.banned[home].add(word), self.purged.add(word)
                for side in "AB":
                    self.kept[side].discard(word)

    @rule(home=homes, client=clients, number=picks)
    def restore_a_backup(self, home, client, number):
        """Taken before work that has since been synced, which must come back."""
        self.sync_both(home)
        projects, backup = self.root / home / "projects", Path(tempfile.mkdtemp(dir=self.root)) / "projects"
        shutil.copytree(projects, backup)
        self.memorize(home, client, "project")
        if (record := self.pick(home, client, number)) and record.status == "active":
            self.change(home, client, number, "revise")
        self.sync_both(home)
        shutil.rmtree(projects), backup.rename(projects)
        self.sync_both(home)

    def in_versions(self, purged):
        folders = (it for it in self.root.glob("[AB]/**/versions/*") if it.name != purged)
        return {word for folder in folders for word in self.words_in(folder)}

    @rule(home=homes, client=clients, on_record=st.booleans())
    def talk(self, home, client, on_record):
        memory = self.at(home, client)
        word = self.written(home, client) if on_record else self.word()
        for side in "" if on_record else "AB":
            self.banned[side].add(word)
        memory.config.set("agents.capture", on_record)
        transcript, session = self.root / f"{home}-{client}.jsonl", f"{home}-{client}"
        said = {"role": "user", "content": f"What about {word} then?"}
        row = {
            "type": "user",
            "uuid": f"t{self.words}",
            "timestamp": datetime.now(UTC).isoformat(),
            "message": said,
        }
        with transcript.open("a") as file:
            file.write(json.dumps(row | {"sessionId": session, "cwd": str(memory.folder)}) + "\n")
        event = {"hook_event_name": "Stop", "session_id": session, "transcript_path": str(transcript)}
        payload = json.dumps(event | {"cwd": str(memory.folder)}).encode()
        hooks.run("claude", payload, {**os.environ, "MNEMO_HOME": str(memory.home)}, memory.folder)
        memory.config.unset("agents.capture")
        memory.capture()
        memory.import_(transcript, format="claude")

    @rule(home=homes, client=clients, days=st.sampled_from([0, 120]))
    def use_and_consolidate(self, home, client, days):
        self.day += timedelta(days)
        self.at(home, client).remember("deploys staging")
        self.at(home, client).consolidate(at=self.day)

    @rule(home=homes)
    def sync(self, home):
        self.at(home, "alpha").sync()

    @rule(home=homes)
    def sync_both(self, home):
        for side in (home, "AB".replace(home, ""), home):
            self.sync(side)
        for side in "AB":
            self.banned[side] |= self.purged
        for client in ("alpha", "beta"):
            texts = [
                sorted(it.text for it in self.at(side, client).reflect(all=True).memories) for side in "AB"
            ]
            assert texts[0] == texts[1]

    @rule(home=homes)
    def delete_the_cache(self, home):
        shutil.rmtree(self.root / home / "cache", ignore_errors=True)

    @invariant()
    def nothing_crosses_projects(self):
        for home in "AB":
            for client in ("alpha", "beta"):
                memory = self.at(home, client)
                found = memory.remember(
                    "deploys look what staging", budget=0, min_score=0, limit=99, reinforce=False
                )
                seen = repr(
                    [found, memory.reflect(all=True), memory.reflect(archived=True), memory.context()]
                )
                assert {self.scope_of[word] for word in WORD.findall(seen)} <= {client, "global"}

    @invariant()
    def nothing_written_is_lost(self):
        for home in "AB":
            assert self.kept[home] <= self.words_in(self.root / home, without=["cache", "sync", "MEMORY.md"])

    @invariant()
    def nothing_purged_or_off_the_record_is_in_a_home(self):
        for home in "AB":
            assert not self.banned[home] & self.words_in(self.root / home)

    def teardown(self):
        for home in "AB":
            with self.at(home, "alpha") as memory:
                memory.status()


def test_no_order_of_work_leaks_or_loses_anything(tmp_path, no_model, started, monkeypatch):
    monkeypatch.setenv("MNEMO_INBOX_CAPACITY", "2")
    monkeypatch.setenv("MNEMO_SYNC_EPISODES", "true")
    starter = make_repo(tmp_path / "starter", {"README.md": "# Starter\n"})
    git(starter, "remote", "add", "origin", "https://example.com/templates/starter.git")
    run_state_machine_as_test(
        lambda: TwoHomes(tmp_path, starter),
        settings=settings(max_examples=EXAMPLES, stateful_step_count=25, phases=[Phase.generate]),
    )
