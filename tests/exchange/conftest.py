import pytest

from mnemo import Mnemo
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
