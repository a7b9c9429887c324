"""What mnemo promises on every backend: each test here runs once on files and once on PostgreSQL."""

import pytest

from mnemo import Mnemo


@pytest.fixture(params=["local", "postgres"], autouse=True)
def backend(request, home):
    if request.param == "postgres":
        request.getfixturevalue("on_postgres")
    return request.param


@pytest.fixture
def memory(backend, home, repo):
    with Mnemo(home=home, project=repo) as memory:
        yield memory
