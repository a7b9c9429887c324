"""`mnemo remember` as a process, and on a terminal."""

import io

import mnemo.cli.views  # noqa: F401 (it registers the views)
from mnemo.cli.screen import Screen, show
from tests.helpers import commit


def test_the_command_and_its_flags(no_model, cli, memory, repo):
    commit(repo, {"deploy.py": "def deploy():\n    return 1\n"})
    memory.learn(capacity=0)
    saved = memory.memorize("Deploys go out on Tuesdays", tags="ops", refs="deploy.py", at="2026-01-05")
    memory.memorize("Deploys are announced in chat", level="global")

    def found(*arguments, **options):
        return cli(*arguments, **options)["results"]

    only = [
        "--tag",
        "ops",
        "-t",
        "project",
        "--branch",
        "main",
        "--since",
        "2026-01-01",
        "--until",
        "2026-02-01",
    ]
    [best] = found("remember", "deploys", "tuesdays", *only, "--explain", "--no-reinforce", "--all-projects")
    assert {"id", "kind", "text", "score", "level", "type", "created_at", "refs", "later", "explain"} <= set(
        best
    )
    assert (best["id"], memory.show(saved.id).access_count) == (saved.id, 0)
    assert [r["level"] for r in found("recall", "-", "--level", "global", input="deploys\n")] == ["global"]
    [short] = found("remember", "deploys", "--in", "memory", "--limit", 1, "--offset", 1, "--budget", 12)
    assert short["excerpt"] and len(short["text"]) <= 12
    code = found("remember", "deploy", "--path", "*.py", "--language", "python", "--min-score", 0, "--deep")
    assert [r["path"] for r in code] == ["deploy.py"]
    assert [r["id"] for r in found("remember", "--file", "deploy.py", "--in", "memory")] == [saved.id]
    assert "memorize" in cli("remember", "bananas")["hint"]
    assert cli.run("remember", "x", "--in", "chat").returncode == 2
    assert cli.error("remember")["code"] == "invalid_input"


def test_the_terminal_view_shows_every_kind(no_model, memory, talk, repo):
    commit(repo, {"limits.py": "def rate_limit():\n    return 500\n"})
    memory.memorize("The rate limit is 100")
    memory.memorize("The rate limit is 500", refs="limits.py::rate_limit")
    talk("standup", "2026-01-01", "Ana: Is the [bold]rate limit[/bold] too low for our partners")
    shown = io.StringIO()
    show(memory.remember("rate limit", explain=True), Screen(shown, {}))
    for part in (
        "see later: the-rate-limit-is-500",
        "limits.py:1-2",
        "current",
        "standup",
        "[bold]",
        "words +",
    ):
        assert part in shown.getvalue()
