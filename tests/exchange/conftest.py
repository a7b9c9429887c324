import pytest

from mnemo import Mnemo
from tests.exchange.records import bare
from tests.helpers import git


@pytest.fixture
def machine(tmp_path, repo, no_model):
    """Makes another machine: a home of its own, and a clone of the repository at another path."""
    made = []

    def make(name):
        git(tmp_path, "clone", "-q", repo, tmp_path / name / f"{name}-checkout")
        made.append(Mnemo(tmp_path / name / "home", tmp_path / name / f"{name}-checkout"))
        return made[-1]

    yield make
    for memory in made:
        memory.close()


@pytest.fixture
def remote(tmp_path):
    return bare(tmp_path / "remote.git")


@pytest.fixture
def join(machine, remote):
    def run(name, url=remote):
        memory = machine(name)
        memory.sync_init(str(url))
        memory.sync()
        return memory

    return run


@pytest.fixture
def pair(join):
    """Two machines that share the memory `x`."""
    a = join("a")
    a.memorize("The limit is 100", name="x", tags=["api", "old"])
    a.sync()
    return a, join("b")
