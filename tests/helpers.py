"""Real repositories and the real command, for tests."""

import json
import os

from support.processes import MNEMO
from support.repos import commit, git, make_repo, write

__all__ = ["MNEMO", "Cli", "commit", "files_holding", "git", "make_repo", "snapshot", "write"]


def snapshot(home):
    """The bytes of every file that is not derived."""
    files = (path for path in home.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "cache" not in path.relative_to(home).parts}


def files_holding(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


class Cli:
    """Runs the command in a folder. Calling it returns the `data` of a successful reply."""

    launcher = None

    def __init__(self, folder):
        self.folder = folder

    def run(self, *arguments, cwd=None, input="", env=None):
        return self.launcher.run(
            [*map(str, arguments)], cwd or self.folder, input, {**os.environ, **(env or {})}
        )

    def reply(self, *arguments, **options):
        process = self.run(*arguments, **options)
        assert "Traceback" not in process.stderr, process.stderr
        reply = json.loads(process.stdout)
        assert (process.returncode == 0) == reply["ok"]
        return reply

    def error(self, *arguments, **options):
        reply = self.reply(*arguments, **options)
        assert not reply["ok"], reply
        assert reply["error"]["hint"]
        return reply["error"]

    def __call__(self, *arguments, **options):
        reply = self.reply(*arguments, **options)
        assert reply["ok"], reply
        return reply["data"]
