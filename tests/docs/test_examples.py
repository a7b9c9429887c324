"""The manual's examples run as they are written."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.helpers import MNEMO, commit

ROOT = Path(__file__).parent.parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/memories.md"])
def test_the_commands_succeed(page, repo, tmp_path):
    commit(repo, {"tests/conftest.py": "def database():\n    return connect()\n"})
    (tmp_path / "user" / ".claude").mkdir()
    examples = [block for block in blocks(page, "sh") if block.startswith("mnemo ")]
    assert examples
    path = f"{Path(MNEMO).parent}{os.pathsep}{os.environ['PATH']}"
    for example in examples:
        command = ["bash", "-e", "-o", "pipefail", "-c", example]
        done = subprocess.run(
            command, cwd=repo, env={**os.environ, "PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_python_example_runs(repo, monkeypatch):
    monkeypatch.chdir(repo)
    [example] = blocks("docs/python.md", "python")
    names = {}
    exec(example, names)
    assert names["found"].results[0].text == "Deploys go out on Tuesdays"


def test_the_demo_runs_the_commands_of_the_readme():
    shown = re.findall(r"^show (.*)", (ROOT / "scripts" / "demo").read_text(), re.MULTILINE)
    assert shown
    assert all(f"mnemo {command}" in (ROOT / "README.md").read_text() for command in shown)
