"""A caller on another machine gets a checkout with no files, of the project that is served."""

import pytest

from mnemo import Mnemo
from mnemo.errors import Forbidden
from tests.helpers import commit

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def remote(home, repo):
    commit(repo, {"pay.py": "def charge_card():\n    return 'walrus'\n"})
    with Mnemo(home=home, project=repo, remote=True) as remote:
        yield remote


def test_it_writes_to_the_served_project_with_nothing_of_the_checkout(remote, memory):
    remote.memorize("`charge_card` in pay.py retries", name="retries", refs=["pay.py"])
    [stored] = memory.workspace().stores("project")[0].named("retries")
    assert stored.branch is None
    assert [(ref.target, ref.symbol, ref.digest, ref.commit) for ref in stored.refs] == [
        ("pay.py", None, None, None)
    ]


def test_it_sees_nothing_of_what_was_learned(remote, memory):
    memory.learn(capacity=0)
    assert [hit.path for hit in memory.remember("charge_card").results] == ["pay.py"]
    assert remote.remember("charge_card").results == []
    assert remote.warnings == []


@pytest.mark.parametrize(
    "verb",
    [
        lambda it: it.learn(),
        lambda it: it.confirm("retries"),
        lambda it: it.erase("walrus-4711"),
        lambda it: it.import_("pay.py"),
    ],
)
def test_verbs_that_need_the_disk_are_refused(remote, verb):
    remote.memorize("It retries", name="retries", refs=["pay.py"])
    with pytest.raises(Forbidden):
        verb(remote)
