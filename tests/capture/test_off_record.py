"""What is said while capture is off stays out of the home, however it is offered later."""

import json
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from mnemo import Mnemo
from mnemo.capture.queue import enqueue
from tests.agents.players import PLAYERS, Claude, Codex, Cursor
from tests.capture.transcripts import exchange, lines, save
from tests.helpers import files_holding, git, make_repo, write

SECRET = "Never tell Quentin about the merger."
ANSWER = "Quentin will not hear of it."
WAYS = ["home", "project", "table", "repository", "variable"]

pytestmark = pytest.mark.usefixtures("started", "no_model")


@pytest.fixture
def off(memory, home, repo, monkeypatch):
    @contextmanager
    def off(way="home", key="capture"):
        if way == "variable":
            monkeypatch.setenv(f"MNEMO_AGENTS_{key.upper()}", "false")
        elif way == "table":
            write(home, {"mnemo.toml": f'[projects."{repo}"]\nagents.{key} = false\n'})
        elif way == "repository":
            write(repo, {"mnemo.toml": f"agents.{key} = false\n"})
        else:
            memory.config.set(f"agents.{key}", "false", project=way == "project")
        yield
        if way == "variable":
            monkeypatch.delenv(f"MNEMO_AGENTS_{key.upper()}")
        elif way in ("table", "repository"):
            ((home if way == "table" else repo) / "mnemo.toml").unlink()
        else:
            memory.config.unset(f"agents.{key}", project=way == "project")

    return off


@pytest.fixture
def stored(memory, home):
    """A conversation's stored turns, once it is certain that no file holds the secret."""

    def stored(session="one"):
        memory.capture()
        assert not files_holding(home, "Quentin")
        return [turn.text for turn in memory.show(session).turns]

    return stored


def talk(agent, prompt, answer="Done."):
    agent.say(prompt), agent.reply(answer)


@pytest.mark.parametrize("key", ["capture", "enabled"])
@pytest.mark.parametrize(
    ("player", "way"), [*zip(PLAYERS, WAYS, strict=True), *((Claude, way) for way in WAYS[1:])]
)
def test_off_from_the_start_and_in_the_middle(player, way, key, off, stored, memory, repo, home):
    agent = player(repo)
    for prompt in ("first", "second"):
        with off(way, key):
            agent.start()
            talk(agent, SECRET, ANSWER)
        talk(agent, prompt)
    assert stored() == ["first", "Done.", "second", "Done."]
    shutil.rmtree(home / "queue"), shutil.rmtree(home / "cache")
    agent.end()
    if agent.transcript.exists():
        memory.import_(agent.transcript, format=player.name)
    assert "second" in stored()


@pytest.mark.parametrize("way", WAYS)
def test_a_whole_conversation_is_not_imported_and_an_older_one_is(way, off, stored, memory, repo, tmp_path):
    folder = tmp_path / "user/.claude/projects/shop"
    save(folder / "old.jsonl", exchange("claude", "From long ago", "Done.", session="old", cwd=repo))
    agent = Claude(repo)
    agent.transcript = folder / "one.jsonl"
    agent.write(type="attachment", attachment={}, sessionId="one", cwd=str(repo))
    with off(way):
        talk(agent, SECRET), agent.end()
        agent.record("assistant", ANSWER)
        assert memory.import_(agent.transcript, format="claude").imported == 0
    [skipped] = memory.import_(format="claude").skipped
    assert skipped.reason == "capture was off for 3 of its turns"
    assert stored("old") == ["From long ago", "Done."]


@pytest.mark.parametrize("host", ["claude", "cursor"])
def test_with_no_hook_at_all(host, cli, memory, home, repo, tmp_path):
    cli("config", "set", "agents.capture", "false")
    rows = [
        row | {"timestamp": datetime.now(UTC).isoformat()} for row in exchange(host, SECRET, ANSWER, cwd=repo)
    ]
    path = save(tmp_path / "s1.jsonl", rows)
    cli("config", "set", "agents.capture", "true")
    assert cli("import", path, "--from", host)["imported"] == 0
    assert not files_holding(home, "Quentin")


@pytest.mark.parametrize("host", ["claude", "codex", "gemini", "cursor", "copilot"])
def test_the_switch_is_flipped_twice_between_hooks(host, off, stored, memory, repo, tmp_path):
    path = save(tmp_path / "s1.jsonl", exchange(host, "first", "One."))
    enqueue(memory.workspace(), host, "s1", path, final=False)
    with off():
        save(path, exchange(host, SECRET, ANSWER))
    save(path, [*exchange(host, "second", "Two."), *exchange(host, "third", "Three.")])
    enqueue(memory.workspace(), host, "s1", path, final=False)
    memory.import_(path, format=host)
    assert stored("s1") == ["first", "One.", "second", "Two.", "third", "Three."]


@pytest.mark.parametrize("way", ["home", "variable"])
def test_turns_that_the_host_writes_late(way, off, stored, repo):
    agent = Claude(repo)
    with off(way):
        agent.fire("UserPromptSubmit", prompt=SECRET), agent.fire("Stop")
    agent.fire("UserPromptSubmit", prompt="afterwards")
    agent.record("user", SECRET), agent.record("assistant", ANSWER), agent.record("user", "afterwards")
    agent.reply("Done.")
    assert stored() == ["afterwards", "Done."]


@pytest.mark.parametrize("player", [Claude, Cursor])
def test_switched_on_in_the_middle_of_a_turn(player, off, stored, repo):
    agent = player(repo)
    with off("variable"):
        agent.say(SECRET)
    agent.reply(ANSWER)
    talk(agent, "afterwards")
    assert stored() == ["afterwards", "Done."]


@pytest.mark.parametrize("session", ["one", "fork"])
@pytest.mark.parametrize("player", [Claude, Codex])
def test_a_copy_with_new_ids_and_times(player, session, off, stored, memory, repo):
    agent = player(repo)
    with off("variable"):
        talk(agent, SECRET, ANSWER), talk(agent, "Quentin?", "Quentin.")
    talk(agent, "afterwards")
    rows = list(map(json.loads, agent.transcript.read_text().splitlines()))
    fresh = {"sessionId": session, "timestamp": datetime.now(UTC).isoformat()}
    copy = player(repo, session)
    copy.transcript.write_bytes(
        b"{}\n" + lines(row | fresh | {"uuid": f"n{n}"} for n, row in enumerate(rows))
    )
    copy.fire("Stop")
    talk(copy, "in the copy")
    memory.capture()
    memory.import_(copy.transcript, format=player.name)
    assert stored(session)[-2:] == ["in the copy", "Done."]


def test_what_is_said_again_with_capture_on_is_stored(off, memory, repo):
    agent = Claude(repo)
    with off():
        talk(agent, SECRET)
    for again in (agent, Claude(repo, "two")):
        talk(again, SECRET)
        memory.capture()
        assert [turn.text for turn in memory.show(again.session).turns] == [SECRET, "Done."]


def test_other_projects_are_recorded_meanwhile(off, memory, repo, tmp_path, monkeypatch):
    other = make_repo(tmp_path / "other")
    with off("project"):
        talk(Claude(other), "elsewhere")
        assert memory.capture().turns == 2
    with off("home"):
        monkeypatch.setenv("MNEMO_AGENTS_CAPTURE", "true")
        talk(Claude(repo, "two"), "forced on")
        monkeypatch.delenv("MNEMO_AGENTS_CAPTURE")
        assert memory.capture().turns == 2


def test_one_agents_variable_does_not_pause_another(off, stored, repo):
    agent = Claude(repo)
    talk(agent, "first")
    agent.say("second")
    with off("variable"):
        Claude(repo, "shy").start()
    agent.reply("Done.")
    assert stored() == ["first", "Done.", "second", "Done."]


def test_a_home_restored_from_an_archive_knows_what_was_off_the_record(off, memory, repo, tmp_path):
    agent = Claude(repo)
    with off():
        talk(agent, SECRET, ANSWER)
    talk(agent, "first")
    memory.export(tmp_path / "backup.tar.gz")
    with Mnemo(tmp_path / "restored", repo) as restored:
        restored.import_(tmp_path / "backup.tar.gz")
        restored.import_(agent.transcript, format="claude")
        assert [turn.text for turn in restored.show("one").turns] == ["first", "Done."]


def test_a_checkout_that_leaves_its_project_knows_when_capture_was_off(memory, home, repo, tmp_path):
    git(repo, "remote", "add", "origin", "https://example.com/kit/starter")
    other = shutil.copytree(repo, tmp_path / "other")
    memory.memorize("Here."), Mnemo(home, other).memorize("There.")
    table = f'[projects."{memory.status().project_id}"]\nagents.capture = false\n'
    write(home, {"mnemo.toml": table})
    memory.config.set("agents.enabled", True)
    stamp = datetime.now(UTC).isoformat()
    rows = [row | {"timestamp": stamp} for row in exchange("claude", SECRET, ANSWER, cwd=repo)]
    memory.config.unset("agents.capture", project=True)
    git(repo, "remote", "set-url", "origin", "https://example.com/client/site")
    memory.import_(save(tmp_path / "old.jsonl", rows), format="claude")
    assert memory.status().project_id not in table and not files_holding(home, "Quentin")


@pytest.mark.parametrize("split_again", [False, True])
def test_a_project_stays_off_the_record_for_that_time_after_a_merge(
    split_again, off, memory, repo, tmp_path, home
):
    with off("project"):
        said = {"timestamp": datetime.now(UTC).isoformat()}
        rows = [row | said for row in exchange("claude", SECRET, ANSWER, cwd=repo)]
    Mnemo(home, make_repo(tmp_path / "blog")).memorize("Posts go out on Mondays")
    memory.merge_projects(".", "blog")
    if split_again:
        memory.split_project()
    memory.import_(save(tmp_path / "t.jsonl", rows), format="claude")
    assert not files_holding(home, "Quentin")
