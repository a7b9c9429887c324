import json
import subprocess

import pytest

from mnemo import Mnemo
from tests.capture.transcripts import exchange, save
from tests.helpers import git


@pytest.fixture(autouse=True)
def keywords_only(no_model):
    pass


@pytest.fixture(params=["local", "postgres"])
def stored(request, home):
    """Runs a test on each backend, and gives what is stored, in lower case: files, their names, and rows."""
    url = request.getfixturevalue("on_postgres") if request.param == "postgres" else None
    return lambda: held_in(home) + (rows_of(url) if url else "")


@pytest.fixture
def talk(tmp_path):
    """Imports one more exchange of a conversation, and returns its transcript."""

    def talk(memory, prompt, answer="Done.", session="s1"):
        rows = exchange("claude", prompt, answer, session=session, cwd=memory.folder)
        memory.import_(path := save(tmp_path / "transcripts" / f"{session}.jsonl", rows), format="claude")
        return path

    return talk


@pytest.fixture
def pair(tmp_path, repo):
    """Two homes that sync through one remote, each with its own clone of the project."""
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    homes = []
    for name in "ab":
        git(tmp_path, "clone", "-q", repo, tmp_path / name / "shop")
        homes.append(Mnemo(tmp_path / name / "home", tmp_path / name / "shop"))
        homes[-1].sync_init(str(tmp_path / "remote.git"))
    yield homes
    for memory in homes:
        memory.close()


def held_in(home):
    """Read by other processes, since closing a database's file here would drop SQLite's locks."""
    paths = [path for path in home.rglob("*") if path.is_file()]
    content = subprocess.run(["cat", "/dev/null", *paths], capture_output=True, check=True).stdout
    if (history := home / "sync" / "history.git").exists():
        command = ["git", f"--git-dir={history}", "cat-file", "--batch-all-objects", "--batch"]
        content += subprocess.run(command, capture_output=True, check=True).stdout
    names = [str(path.relative_to(home)) for path in paths]
    return (content.decode(errors="replace") + json.dumps(names)).lower()


def rows_of(url):
    import psycopg

    with psycopg.connect(url) as database:
        tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        rows = [database.execute(f"SELECT t::text FROM {name} t").fetchall() for (name,) in tables.fetchall()]
    return repr(rows).lower()
