"""Sync carries a split, and never joins two clients that came from one starter."""

import pytest

from mnemo import Mnemo
from mnemo.records import Filter
from tests.helpers import git

ORIGINS = {
    "apart": ("h.io:kit/starter", "h.io:alpha/site", "h.io:beta/portal"),
    "one owner": ("h.io:agency/kit", "h.io:agency/one", "h.io:agency/two"),
    "template": (None, "h.io:alpha/site", "h.io:beta/portal"),
}
ANY = Filter(statuses=("inbox", "active", "archived"))


def texts(memory):
    return memory.run(lambda ws: {it.text for it in ws.stores()[0].memories(ANY)})


def point(memory, origin):
    if origin:
        git(memory.folder, "config", "remote.origin.url", origin)


@pytest.fixture
def checkout(tmp_path, repo, no_model):
    git(tmp_path, "init", "-q", "--bare", "remote.git")

    def make(home, name, origin):
        git(tmp_path, "clone", "-q", repo, tmp_path / home / name)
        memory = Mnemo(tmp_path / home / "home", tmp_path / home / name)
        point(memory, origin)
        memory.sync_init(str(tmp_path / "remote.git"))
        return memory

    return make


# A capital sets a machine's origin, a small letter writes there, and a digit syncs it.
@pytest.mark.parametrize(
    "steps", ["aAabBb", "a12bAaBb", "a1b21Aa1Bb2", "a1b21AaBb", "aAa12bBb", "ab2Aa1B", "b2Bb2aA"]
)
@pytest.mark.parametrize("origins", ORIGINS)
def test_two_machines_clients_end_apart(checkout, steps, origins):
    starter, *clients = ORIGINS[origins]
    machines = [checkout(home, "work", starter) for home in ("one", "two")]
    written = [set(), set()]
    for number, step in enumerate(steps + "12121"):
        side = step not in "1aA"
        if step.isdigit():
            machines[side].sync()
        elif step.isupper():
            point(machines[side], clients[side])
        else:
            written[side].add(text := f"Fact number {number}.")
            machines[side].memorize(text)
    assert list(map(texts, machines)) == written
    assert [
        texts(checkout(home, "visit", it)) for home, it in zip(("two", "one"), clients, strict=True)
    ] == written


def test_a_split_and_its_corrections_reach_a_home_that_had_everything_in_one(checkout, tmp_path):
    starter, *clients = ORIGINS["apart"]
    a, b = (checkout("one", name, starter) for name in "ab")
    a.memorize("Of A.")
    b.memorize("Of B.", name="moving")
    a.sync()
    (far := checkout("two", "far", starter)).sync()
    far.revise("moving", "Of B, corrected.")
    point(a, clients[0]), point(b, clients[1])
    far_a, far_b = (checkout("two", f"client{it}", clients[it]) for it in (0, 1))
    for memory in (b, far_a, a):
        memory.sync()
    assert texts(a) == texts(far_a) == {"Of A."}
    assert texts(b) == texts(far_b) == {"Of B, corrected."}
    a.split_project("moving")
    for memory in (a, far_a, a):
        memory.sync()
    assert (texts(far_a), texts(far_b), texts(b)) == ({"Of A.", "Of B, corrected."}, set(), set())
    assert str(tmp_path) not in git(tmp_path / "remote.git", "log", "-p", "--all")


def test_a_repository_renamed_on_its_host_stays_one_on_every_machine(checkout):
    one, two = (checkout(home, "work", "h.io:acme/shop") for home in ("one", "two"))
    for memory, text in ((one, "First."), (two, "Second."), (one, "Third.")):
        memory.memorize(text)
        memory.sync()
    for moving in (one, two):
        point(moving, "h.io:acme/store")
        for memory in (moving, two, one):
            memory.sync()
        assert texts(one) == texts(two) == {"First.", "Second.", "Third."}


def test_a_host_alias_lines_up_across_machines(checkout):
    one, two = checkout("one", "work", "h.io:acme/shop"), checkout("two", "work", "work:acme/shop")
    for memory, text in ((one, "First."), (two, "Second.")):
        memory.memorize(text)
        memory.sync()
    assert texts(two) == {"First.", "Second."}


def test_archives_join_no_clients(checkout, tmp_path):
    starter, *clients = ORIGINS["apart"]
    a, b, far = checkout("one", "a", starter), checkout("one", "b", starter), checkout("two", "c", starter)
    for memory, text in ((a, "Of A."), (b, "Of B."), (far, "Of C.")):
        memory.memorize(text)
    a.export(tmp_path / "before.tar.gz")
    for memory, origin in zip((a, b, far), [*clients, "h.io:gamma/app"], strict=True):
        point(memory, origin)
    far.export(tmp_path / "far.tar.gz")
    for name in ("before", "far"):
        a.import_(tmp_path / f"{name}.tar.gz")
    assert (texts(a), texts(b)) == ({"Of A."}, {"Of B."})
    assert texts(checkout("one", "c", "h.io:gamma/app")) == {"Of C."}
