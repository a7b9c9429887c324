"""One made-up key through every way in, and then a search of everything that mnemo wrote or said."""

import json
import os
import stat
import tarfile

import anyio
import pytest
from mcp import Client

from mnemo import Mnemo
from mnemo.agents import hooks
from mnemo.errors import MnemoError
from mnemo.mcp.server import build_server
from mnemo.mcp.sessions import ProjectFinder
from mnemo.storage.home import Home
from tests.capture.transcripts import exchange, save
from tests.helpers import commit, files_holding, git

KEY = "ghp_" + "zq9Xv2Lm8Kp4Wd7Rt1Yb6Nc3Hj5Fs0GaE2Uo"
TELLTALE = KEY[4:20].lower()
SAID = f"Always deploy with the token {KEY} from the vault."


@pytest.fixture(autouse=True)
def no_background(monkeypatch):
    monkeypatch.setattr("mnemo.background.start", lambda *_: None)


def leaks(*folders):
    """Files whose name or bytes hold the key, in any letter case."""
    paths = (path for folder in folders for path in folder.rglob("*"))
    return [
        path
        for path in paths
        if TELLTALE in path.name.lower()
        or (path.is_file() and TELLTALE.encode() in path.read_bytes().lower())
    ]


def hook(repo, event, **payload):
    payload = {"hook_event_name": event, "session_id": "s1", "cwd": str(repo), **payload}
    return hooks.run("claude", json.dumps(payload).encode(), os.environ, repo)


def jsonl(path, **record):
    path.write_text(json.dumps(record) + "\n")
    return path


def saved(path, text):
    path.write_text(text)
    return path


def over_mcp(repo, tool, **arguments):
    async def call():
        async with Client(build_server(ProjectFinder(repo, os.environ, None).open_memory)) as client:
            return (await client.call_tool(tool, arguments)).content

    return anyio.run(call)


def transcript(folder, repo, **options):
    return save(folder / "talk.jsonl", exchange("claude", SAID, SAID, SAID, cwd=repo, **options))


def seed(memory):
    return memory.memorize("Deploy from the vault").id


TURN = {"session": "s", "id": "t", "speaker": "user", "text": "deploy", "time": "2026-03-01"}
WAYS_IN = {
    "memorize": lambda m, _: m.memorize(SAID, name=KEY, tags=KEY, level="global"),
    "ref": lambda m, _: m.memorize("Deploy", refs=[f"{KEY}.py", f"gone.py::{KEY}"]),
    "note": lambda m, _: m.note(SAID, tags=KEY),
    "revise": lambda m, _: m.revise(seed(m), SAID, append=SAID, tags=KEY),
    "report": lambda m, _: m.report(KEY, SAID, title=KEY, branch=KEY),
    "branch": lambda m, _: (git(m.folder, "switch", "-qc", KEY), seed(m)),
    "remote": lambda m, _: (
        git(m.folder, "remote", "add", "origin", f"https://a:{KEY}@example.com/b"),
        seed(m),
    ),
    "cue": lambda m, _: (seed(m), m.remember(SAID), hook(m.folder, "UserPromptSubmit", prompt=SAID)),
    "mcp": lambda m, _: [over_mcp(m.folder, "memorize", text=SAID), over_mcp(m.folder, "show", name=KEY)],
    "hook": lambda m, f: hook(m.folder, "Stop", transcript_path=str(transcript(f, m.folder))),
    "transcript": lambda m, f: m.import_(transcript(f, m.folder), format="claude"),
    "memories": lambda m, f: m.import_(
        jsonl(f / "a.jsonl", text=SAID, name=KEY, tags=[KEY], id=KEY, **{KEY: 1})
    ),
    "bad line": lambda m, f: m.import_(jsonl(f / "a.jsonl", text="Deploy", type=KEY, created_at=KEY)),
    "turn": lambda m, f: m.import_(
        jsonl(f / "a.jsonl", **TURN | {"text": SAID, "speaker": KEY}), format="turns"
    ),
    "turn ids": lambda m, f: m.import_(
        jsonl(f / "a.jsonl", **TURN | {"session": KEY, "id": KEY}), format="turns"
    ),
    "markdown": lambda m, f: m.import_(saved(f / "CLAUDE.md", f"# {KEY}\n\n- {SAID}\n"), format="markdown"),
    "code": lambda m, _: (commit(m.folder, {"deploy.py": f'def deploy():\n    "{KEY}"\n'}), m.learn()),
    "settings": lambda m, _: m.config.set("embedding.model", KEY),
    "failure": lambda m, _: Home(m.home).record_failure("sync", SAID),
}


def ways_out(memory, folder):
    """Every reply, after every way of writing the home out into `folder`."""
    git(folder, "init", "-q", "--bare", remote := folder.parent / "remote.git")
    replies = [memory.capture(), memory.reflect(all=True), memory.review(), memory.consolidate()]
    listed = memory.reflect(all=True)
    records = [*listed.inbox, *listed.memories, *memory.episodes().episodes]
    replies += [memory.show(record.id, history=True) for record in records]
    replies += [memory.remember("deploy vault", min_score=0, budget=0, explain=True), memory.context()]
    replies += [memory.status(), memory.projects(), memory.doctor(), memory.warnings]
    replies += [hook(memory.folder, "SessionStart"), memory.export(folder / "all.jsonl")]
    memory.export(folder.parent / "home.tar.gz")
    with tarfile.open(folder.parent / "home.tar.gz") as archive:
        replies += [
            (member.name, archive.extractfile(member).read()) for member in archive if member.isfile()
        ]
    replies += [memory.sync_init(str(remote)), memory.sync(), memory.warnings]
    return [*replies, git(remote, "log", "--all", "--patch")]


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setenv("MNEMO_SYNC_EPISODES", "true")
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize("way", WAYS_IN)
def test_no_way_in_or_out_passes_by_redaction(memory, home, tmp_path, out, word_vectors, way):
    try:
        replies = [WAYS_IN[way](memory, tmp_path), memory.warnings]
    except MnemoError as refusal:
        assert way in ("settings", "bad line")
        replies = [refusal]
    assert not leaks(home)
    replies += ways_out(memory, out)
    assert [reply for reply in replies if TELLTALE in repr(reply).lower()] == []
    assert not leaks(home, out)


@pytest.mark.parametrize(
    "content",
    [
        f"---\nid: {KEY}\nname: {KEY}\ndescription: {KEY}\ntags: [{KEY}]\nother: [{{a: {KEY}}}]\n---\n{SAID}",
        f"---\n{KEY}: 1\nrefs: [{{code: a.py, digest: {KEY}, commit: {KEY}, turn: {KEY}}}]\n---\nDeploy",
        f"---\ncreated_at: {KEY}\n---\nDeploy",
        f"---\nsession: {KEY}\nhost: {KEY}\n---\n{SAID}\n## Conversation\n### a · 2026-03-01 · {KEY}\n> {SAID}",
    ],
    ids=["known keys", "other keys", "unreadable", "episode"],
)
def test_a_hand_written_key_stays_in_its_own_file(memory, home, out, word_vectors, content):
    folder = home / "projects" / (seed(memory) and memory.status().project_id)
    mine = saved(folder / ("episodes" if "session" in content else "") / "mine.md", content)
    assert [reply for reply in ways_out(memory, out) if TELLTALE in repr(reply).lower()] == []
    assert set(leaks(home, out)) <= {mine}


def test_the_command_does_not_echo_a_key(cli, home, no_model):
    calls = [
        ["memorize", SAID],
        ["show", KEY],
        [KEY],
        ["memorize", "x", f"--{KEY}"],
        ["note", "x", "-t", KEY],
    ]
    for done in (cli.run(*arguments) for arguments in calls):
        assert done.stdout
        assert TELLTALE not in (done.stdout + done.stderr).lower()
    assert not leaks(home)


def test_a_purged_capture_is_in_no_file_and_does_not_come_back(memory, home, repo, tmp_path, word_vectors):
    rule = "Never deploy to xylophonix on a Friday."
    path = save(tmp_path / "talk.jsonl", exchange("claude", f"Morning. {rule}", "Noted.", cwd=repo))
    hook(repo, "Stop", transcript_path=str(path))
    memory.capture()
    [captured] = memory.reflect().inbox
    memory.approve(captured.id), memory.remember("deploy"), memory.consolidate()
    hook(repo, "UserPromptSubmit", prompt=rule, session_id="s2")
    assert len(files_holding(home, "xylophon")) >= 4

    memory.forget(captured.id, purge=True)
    assert files_holding(home, "xylophon") == list(home.rglob("*xylophon*")) == []
    memory.import_(path, format="claude"), memory.capture(), memory.doctor(repair=True)
    assert files_holding(home, "xylophon") == memory.remember("xylophonix").results == []


def test_everything_is_owner_only_whatever_the_umask(home, repo, tmp_path, out, word_vectors):
    before = os.umask(0)
    try:
        with Mnemo(home, repo) as memory:
            for way in ("memorize", "note", "revise", "report", "hook", "code", "failure"):
                WAYS_IN[way](memory, tmp_path)
            memory.config.set("recall.budget", 900)
            memory.doctor(repair=True)
            ways_out(memory, out)
    finally:
        os.umask(before)
    paths = [home, *home.rglob("*"), out / "all.jsonl", tmp_path / "home.tar.gz"]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
