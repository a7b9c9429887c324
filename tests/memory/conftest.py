import pytest

from mnemo import Mnemo
from tests.capture.transcripts import exchange, save
from tests.helpers import git
from tests.memory.stored import held_in, rows_of


@pytest.fixture
def stored(request, backend, home):
    """Runs a test on each backend, and gives what is stored, in lower case: files, their names, and rows."""
    url = request.getfixturevalue("on_postgres") if backend == "postgres" else None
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
