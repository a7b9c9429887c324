"""mnemo in the real hosts. Starting one takes seconds, so each run serves several checks."""

import tomllib
from pathlib import Path

import pytest

from mnemo import Mnemo
from scripts import plugins
from tests.helpers import commit, write
from tests.hosts.programs import FOLDER, Claude, Cline, Codex, Copilot, Gemini, OpenCode, Qwen

pytestmark = pytest.mark.skipif(not FOLDER, reason="needs the real hosts: run scripts/hosts")

RULE = "Never force-push to main, and never print @deploy.pem"
FACTS = {
    "prompt": "Kafka topics are named in the singular",
    "file": "Totals are in cents",
    "mention": "Refunds are queued",
    "failure": "The error ZQ_LEDGER_LOCKED means that a migration still holds the ledger",
}
ASKED = "How are Kafka topics named? From now on always use pnpm instead of npm in this repo."
ANSWER = "They are named in the singular, as everywhere."


def each(*programs):
    return pytest.mark.parametrize("host", programs, indirect=True, ids=lambda program: program.name)


@pytest.fixture
def host(request, repo, no_model):
    """With so many rules that no fact has room at the start."""
    files = {"src/billing.py": "x = 1\n", "src/refunds.py": "y = 2\n", "deploy.pem": "PRIVATE BYTES\n"}
    commit(repo, {**files, "fail.sh": "echo 'error: ZQ_LEDGER_LOCKED' >&2; exit 3\n"})
    program = request.param(Path.home(), repo)
    with Mnemo(home=Path.home() / ".mnemo", project=repo) as memory:
        memory.memorize(RULE, type="feedback", pin=True)
        for number in range(60):
            memory.memorize(chr(0x4E00 + number) * 40, type="feedback")
        paths = {"file": ["src/billing.py"], "mention": ["src/refunds.py"]}
        for moment, fact in FACTS.items():
            memory.memorize(f"{fact}.{' It was so agreed.' * 8}", type="project", for_paths=paths.get(moment))
    yield program
    program.close()


def check(host, name):
    return next(it for it in host.mnemo("doctor")["checks"] if it["name"] == name)


def turns(host):
    host.mnemo("capture")
    episodes = [host.mnemo("show", it["id"]) for it in host.mnemo("episodes")["episodes"]]
    return [(turn["speaker"], turn["text"]) for it in episodes for turn in it["turns"]]


def stores(host, text):
    """Whether the model can store a memory, and is told the rule once."""
    run = host.ask("Go on then", host.tool("memorize", text=text), host.say(ANSWER))
    assert run.sent(0).count(RULE) == 1
    return text in [it["text"] for it in host.mnemo("remember", text, "--in", "memory")["results"]]


@each(Claude, Codex, Gemini, Copilot, OpenCode, Qwen, Cline)
def test_from_install_to_uninstall(host):
    host.mnemo("install", "--target", host.name)
    assert "never called" in check(host, "hooks")["detail"]

    run = host.ask(
        ASKED,
        host.tool("memorize", text="Releases are on Thursdays", name="releases"),
        host.tool("forget", name="releases"),
        host.read("src/billing.py"),
        host.shell("sh fail.sh"),
        host.say(ANSWER),
    )
    assert run.sent(0).count(RULE) == run.sent().count(RULE) == 1
    assert [run.first_with(fact) for fact in FACTS.values()] == [0, 3, None, 4]
    assert "PRIVATE BYTES" not in run.sent()
    assert host.mnemo("show", "releases")["status"] == "archived"
    assert "last called" in check(host, "hooks")["detail"]
    assert turns(host) == [("user", ASKED), ("assistant", ANSWER)]
    assert any("pnpm" in note["text"] for note in host.mnemo("review")["pending"])

    for way in ("resume", "fork"):
        if flags := getattr(host, way):
            sent = host.ask(f"Kafka topics, on {way}", host.say(f"Done on {way}."), flags=flags).sent()
            assert ANSWER in sent and sent.count(RULE) == sent.count(FACTS["prompt"]) == 1
    captured = turns(host)
    assert len(set(captured)) == 2 + 2 * bool(host.resume) + 2 * bool(host.fork)
    assert host.mnemo("import", "--from", host.name)["imported"] == 0
    host.env |= {
        "MNEMO_HOME": str(host.user / "other"),
        "MNEMO_EMBEDDING_PROVIDER": "none",
        "MNEMO_DAEMON": "0",
    }
    host.mnemo("import", "--from", host.name)
    assert set(turns(host)) == set(captured)
    del host.env["MNEMO_HOME"], host.env["MNEMO_DAEMON"]

    host.mnemo("uninstall")
    run = host.ask("Go on then", host.say(ANSWER))
    assert RULE not in run.sent() and "mnemo is long-term" not in run.sent()
    assert not any("mnemo" in tool for tool in run.requests[0]["tools"])


@each(Claude, Codex, Gemini, Copilot, OpenCode, Qwen, Cline)
def test_a_project_s_entries_work_alone(host):
    """Claude Code's are there too, because Copilot CLI runs them."""
    host.mnemo("install", "--project", "--target", host.name, "--target", "claude")
    if host.name == "qwen":
        assert "approve the project's hooks" in check(host, "hooks")["remedy"]
        host.run("qwen", "mcp", "approve", "mnemo")
        host.open()
        host.see("Approve these hooks")
        host.run("tmux", "send-keys", "Enter")
        host.see("Approve these hooks", gone=True)
        host.run("tmux", "kill-server")
    assert stores(host, "Releases are on Thursdays") == (host.name not in ("copilot", "cline"))


@each(Claude, Gemini)
def test_the_plugin_works_alone_and_adds_nothing_to_an_installation(host, tmp_path):
    write(source := tmp_path / "mnemo", plugins.generated())
    if host.name == "claude":
        host.run("claude", "plugin", "validate", "--strict", source / ".claude-plugin/mnemo")
        host.run("claude", "plugin", "marketplace", "add", source)
        host.run("claude", "plugin", "install", "mnemo@mnemo")
    else:
        host.run("gemini", "extensions", "install", source, "--consent")
    run = host.ask("Look at @src/refunds.py", host.say(ANSWER))
    assert run.sent().count(RULE) == run.sent().count(FACTS["mention"]) == 1
    assert "y = 2" in run.sent() and "PRIVATE BYTES" not in run.sent()
    assert "Long-term memory shared by" in run.sent()
    assert "plugin" in check(host, "hooks")["detail"]

    host.mnemo("install", "--target", host.name)
    host.mnemo("install", "--target", host.name, "--project")
    assert stores(host, "Releases are on Thursdays")


@each(Claude, Gemini, Copilot, Qwen)
def test_clearing_brings_the_start_again(host):
    host.mnemo("install", "--target", host.name)
    host.open()
    converse_and_clear(host)


def converse_and_clear(host):
    host.see(host.ready)
    host.type("The first question", "The first answer")
    assert host.see("The first answer").sent(0).count(RULE) == 1
    host.type("/clear")
    host.see("The first answer", gone=True)
    host.see(host.ready)
    host.type("The second question", "The second answer")
    sent = host.see("The second answer").sent(0)
    assert sent.count(RULE) == 1 and '"The first question' not in sent


@each(Codex)
def test_codex_s_trust_is_asked_for_and_taken_back(host):
    host.mnemo("install", "--target", "codex")
    assert RULE not in host.run("codex", "exec", "Go on then", steps=[ANSWER]).sent()
    assert "/hooks" in check(host, "hooks")["remedy"]

    host.open()
    host.see("Trust all")
    host.type("2")
    converse_and_clear(host)
    assert check(host, "hooks")["status"] == "ok"
    host.mnemo("uninstall")
    assert not tomllib.loads((host.user / ".codex/config.toml").read_text()).keys() & {"hooks", "mcp_servers"}


@each(Gemini)
def test_gemini_goes_on_where_mnemo_is_gone(host):
    host.mnemo("install", "--project", "--target", "gemini")
    host.env["PATH"] = f"{FOLDER}/bin:/usr/bin:/bin"
    assert ANSWER in host.ask("Go on then", ANSWER).output
