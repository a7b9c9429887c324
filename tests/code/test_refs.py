import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemo import Mnemo
from mnemo.code.refs import anchors
from mnemo.errors import Ambiguous, InvalidInput, NotFound
from mnemo.records import Ref
from tests.helpers import commit, files_holding, git, make_repo, write

pytestmark = pytest.mark.usefixtures("no_model")

CHARGE = """def charge_card(card, amount):
    gateway = connect(card.issuer)
    receipt = gateway.send(amount, retries=3)
    audit.record(card.owner, receipt)
    return receipt
"""
REFUND = "def refund(receipt):\n    return receipt.reverse()\n"
PAY = f"{CHARGE}\n\n{REFUND}"
KEY = "AKIA" + "Q7ZP4MXW2RT9BVKD"


@pytest.fixture
def shop(repo):
    commit(repo, {"shop/pay.py": PAY, "shop/other.py": "def unrelated():\n    return 0\n"})
    return repo


def where(memory, saved):
    ref = memory.show(saved.id).refs[0]
    return ref.state, ref.path, ref.symbol, ref.start_line


def change(repo, files):
    write(repo, {name: text for name, text in files.items() if text is not None})
    for name in (name for name, text in files.items() if text is None):
        (repo / name).unlink()


EDITED = CHARGE.replace("retries=3", "retries=5")
REFORMATTED = CHARGE.replace("(amount, retries=3)", "(\n        amount,\n        retries = 3,\n    )")


@pytest.mark.parametrize("is_learned", [False, True])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, ("current", "shop/pay.py", "charge_card", 1)),
        ({"shop/pay.py": PAY + "\nX = 1\n"}, ("current", "shop/pay.py", "charge_card", 1)),
        ({"shop/pay.py": REFORMATTED}, ("current", "shop/pay.py", "charge_card", 1)),
        ({"shop/pay.py": PAY.replace("\n", "\r\n")}, ("current", "shop/pay.py", "charge_card", 1)),
        ({"shop/pay.py": f"{REFUND}\n{CHARGE}"}, ("moved", "shop/pay.py", "charge_card", 4)),
        ({"shop/pay.py": None, "billing/card.py": PAY}, ("moved", "billing/card.py", "charge_card", 1)),
        (
            {"shop/pay.py": REFUND, "shop/other.py": f"\n{CHARGE}"},
            ("moved", "shop/other.py", "charge_card", 2),
        ),
        ({"shop/pay.py": EDITED}, ("changed", "shop/pay.py", "charge_card", 1)),
        ({"shop/pay.py": CHARGE + "    cleanup()\n"}, ("changed", "shop/pay.py", "charge_card", 1)),
        ({"shop/pay.py": REFUND, "shop/new.py": EDITED}, ("changed", "shop/new.py", "charge_card", 1)),
        ({"shop/pay.py": PAY.replace("charge_card", "bill")}, ("changed", "shop/pay.py", "bill", 1)),
        ({"shop/pay.py": REFUND}, ("missing", "shop/pay.py", "charge_card", 1)),
        ({"shop/pay.py": None}, ("missing", "shop/pay.py", "charge_card", 1)),
        (
            {"shop/pay.py": REFUND, "shop/new.py": "def charge_card():\n    print('a stranger')\n"},
            ("missing", "shop/pay.py", "charge_card", 1),
        ),
    ],
)
def test_a_ref_follows_its_definition(memory, shop, is_learned, files, expected):
    if is_learned:
        memory.learn(capacity=0)
    saved = memory.memorize("Charges are retried", refs=["shop/pay.py::charge_card"])
    change(shop, files)
    assert where(memory, saved) == expected
    memory.consolidate()
    state, *place = where(memory, saved)
    assert place == list(expected[1:])
    assert state == ("current" if expected[0] == "moved" else expected[0])


def test_a_twin_that_was_always_there_is_not_the_heir(memory, shop):
    commit(shop, {"shop/copy.py": CHARGE})
    saved = memory.memorize("Charges are retried", refs=["shop/pay.py::charge_card"])
    write(shop, {"shop/pay.py": REFUND})
    assert where(memory, saved)[0] == "missing"


def test_a_method_is_not_mistaken_for_its_namesake_in_another_class(memory, repo):
    first, second = (f"class {name}:\n    def close(self):\n        self.done = True\n" for name in "AB")
    commit(repo, {"a.py": first + second})
    saved = memory.memorize("Closing is idempotent", refs=["a.py::A.close"])
    with pytest.raises(Ambiguous):
        memory.memorize("Which one", refs=["a.py::close"])
    write(repo, {"a.py": second})
    assert where(memory, saved)[0] == "missing"
    write(repo, {"a.py": first.replace("A", "Renamed") + second})
    assert where(memory, saved) == ("moved", "a.py", "Renamed.close", 2)


def test_an_overload_is_followed_among_its_kin(memory, repo):
    short, long = "  void add(int a) { n += a; }\n", "  void add(String s) {\n    add(parse(s));\n  }\n"
    commit(repo, {"A.java": f"class A {{\n{short}{long}}}\n"})
    saved = memory.memorize("Adding never overflows", refs=["A.java:2:2"])
    write(repo, {"A.java": f"class A {{\n{long}{short}}}\n"})
    assert where(memory, saved) == ("moved", "A.java", "A.add", 5)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"shop/pay.py": "import os\n\n" + PAY}, ("moved", "shop/pay.py", 4)),
        ({"shop/pay.py": REFORMATTED}, ("current", "shop/pay.py", 2)),
        ({"shop/pay.py": "\n" + EDITED}, ("changed", "shop/pay.py", 3)),
        ({"shop/pay.py": None, "shop/card.py": PAY}, ("moved", "shop/card.py", 2)),
        ({"shop/pay.py": REFUND, "shop/card.py": CHARGE}, ("moved", "shop/card.py", 2)),
        ({"shop/pay.py": REFUND}, ("missing", "shop/pay.py", 2)),
    ],
)
def test_a_range_of_lines_is_followed_by_its_content(memory, shop, files, expected):
    saved = memory.memorize("The gateway is asked thrice", refs=["shop/pay.py:2:3"])
    change(shop, files)
    state, path, _, line = where(memory, saved)
    assert (state, path, line) == expected


def test_a_range_is_not_confused_with_the_same_lines_in_another_function(memory, repo):
    first, second = (f"def {name}():\n    pool.wait(limit, 30)\n    {name}_done()\n" for name in "ab")
    write(repo, {"a.py": first + second})
    saved = memory.memorize("Thirty seconds is the proxy's limit", refs=["a.py:5:5"])
    write(repo, {"a.py": "\n\n\n" + first + second})
    assert where(memory, saved) == ("moved", "a.py", None, 8)
    write(repo, {"a.py": first + second.replace("30", "60")})
    assert where(memory, saved) == ("changed", "a.py", None, 5)


@pytest.mark.parametrize("lines", ["1:4", "2:4", "3:4"])
def test_a_range_over_one_definition_becomes_a_ref_to_it(memory, repo, lines):
    write(repo, {"a.py": f"# Gives it back.\n@audited\n{REFUND}"})
    assert where(memory, memory.memorize("Rare", refs=[f"a.py:{lines}"])) == ("current", "a.py", "refund", 2)


@pytest.mark.parametrize("in_git", [True, False])
def test_a_whole_file_is_followed_through_a_rename(home, tmp_path, in_git):
    folder, files = tmp_path / "project", {"pay.py": PAY, "notes.py": "X = 1\n"}
    make_repo(folder, files) if in_git else write(folder, files)
    with Mnemo(home=home, project=folder) as memory:
        saved = memory.memorize("Payments live in one module", refs=["pay.py"])
        (folder / "pay.py").rename(folder / "card.py")
        assert where(memory, saved)[:2] == ("moved", "card.py")
        assert [hit.id for hit in memory.remember("", file="card.py").results] == [saved.id]
        write(folder, {"card.py": PAY.replace("=3", "=4")})
        assert where(memory, saved)[:2] == ("changed", "card.py")
        (folder / "card.py").unlink()
        assert where(memory, saved)[:2] == ("missing", "pay.py")


def test_bad_refs_are_refused_with_a_reason(memory, shop, tmp_path):
    (tmp_path / "outside.py").write_text("PRIVATE = 1\n")
    os.symlink(tmp_path / "outside.py", shop / "link.py")
    ws = memory.workspace()
    outside = ["../outside.py", str(tmp_path / "outside.py"), "link.py", ".git/config"]
    for spec in [*outside, "shop/pay.py:5:2", "shop/pay.py:0:2", "shop/pay.py:90:99", "::x", "a\0b"]:
        with pytest.raises(InvalidInput):
            anchors.anchor(ws, spec)
    with pytest.raises(NotFound, match="Did you mean charge_card"):
        anchors.anchor(ws, "shop/pay.py::charge_cards")
    for target in outside:
        assert anchors.locate(ws, Ref("code", target)).state == "missing"
        assert anchors.excerpt(ws, Ref("code", target)) is None


def test_an_edit_to_an_accented_letter_of_a_latin_1_file_is_a_change(memory, repo):
    commit(repo, {"menu.py": "DRINK = 'café'\n".encode("latin-1")})
    ref = anchors.anchor(memory.workspace(), "menu.py::DRINK")
    write(repo, {"menu.py": "DRINK = 'cafè'\n".encode("latin-1")})
    assert anchors.locate(memory.workspace(), ref).state == "changed"
    assert anchors.excerpt(memory.workspace(), ref).text == "DRINK = 'cafè'"


def test_a_ref_to_a_secret_file_shows_nothing_of_it(memory, shop):
    write(shop, {".env": "ADMIN=hunter-two\n", ".aws/config": "account = 4711\n"})
    os.symlink(".aws/config", shop / "cloud.txt")
    os.symlink(".env", shop / "settings.txt")
    ws = memory.workspace()
    for path in (".env", "settings.txt", ".aws/config", "cloud.txt"):
        assert anchors.locate(ws, anchors.anchor(ws, path)).state == "current"
        assert anchors.excerpt(ws, Ref("code", path)) is None


def test_a_ref_may_come_before_its_file(memory, shop):
    saved = memory.memorize("Taxes will be worked out apart", refs=["shop/tax.py"])
    assert any("does not exist" in warning for warning in memory.warnings)
    assert where(memory, saved)[0] == "missing"
    write(shop, {"shop/tax.py": "RATE = 1\n"})
    memory.consolidate()
    assert where(memory, saved)[0] == "current"
    write(shop, {"shop/tax.py": "RATE = 2\n"})
    assert where(memory, saved)[0] == "changed"


def test_a_memory_is_linked_to_the_code_that_it_names(memory, shop):
    commit(shop, {"a.py": "def load_all(): pass\n", "b.py": "def load_all(): pass\n"})
    early = memory.memorize("charge_card is slow")
    memory.learn(capacity=0)
    saved = memory.memorize("A refund needs `unrelated`, load_all and pay.py, e.g. not nowhere/else.py.")
    assert {(ref.path, ref.symbol) for ref in memory.show(saved.id).refs if ref.kind == "code"} == {
        ("shop/pay.py", None),
        ("shop/other.py", "unrelated"),
    }
    memory.consolidate()
    assert where(memory, early) == ("current", "shop/pay.py", "charge_card", 1)


def test_edges_work_both_ways_after_a_move(memory, shop):
    memory.learn(capacity=0)
    saved = memory.memorize("Finance insists on three attempts", refs=["shop/pay.py::charge_card"])
    write(shop, {"shop/pay.py": REFUND, "shop/other.py": CHARGE})
    first, second = memory.remember("finance insists").results[:2]
    assert (first.id, second.via, second.path) == (saved.id, saved.id, "shop/other.py")
    first, second = memory.remember("gateway issuer").results[:2]
    assert (first.symbol, second.id, second.via) == ("charge_card", saved.id, first.id)
    assert [hit.id for hit in memory.remember("", file="shop/other.py", kinds="memory").results] == [saved.id]
    assert memory.remember("", file="shop/pay.py", kinds="memory").results == []


def test_stale_memories_are_listed_with_a_diff_until_confirmed(cli, shop, home):
    changed = cli(
        "memorize", "Charges are tried three times", "--ref", "pay.py::charge_card", cwd=shop / "shop"
    )
    gone = cli("memorize", "Money can be given back", "--ref", "shop/pay.py::refund")
    assert cli("reflect", "--stale")["memories"] == []
    commit(shop, {"shop/pay.py": CHARGE.replace("retries=3", f"retries=5, key='{KEY}'")})
    stale = {memory["id"]: memory["changes"][0] for memory in cli("reflect", "--stale")["memories"]}
    assert stale[gone["id"]]["ref"]["state"] == "missing"
    diff = stale[changed["id"]]["diff"]
    assert "-    receipt = gateway.send(amount, retries=3)" in diff
    assert "retries=5" in diff
    assert KEY not in diff
    assert cli("remember", "tried three times")["results"][0]["refs"][0]["state"] == "changed"
    cli("confirm", changed["id"])
    assert "is gone" in cli.reply("confirm", gone["id"])["warnings"][0]
    assert cli("reflect", "--stale")["memories"] == []
    assert not files_holding(home, KEY)


def test_the_diff_finds_code_that_has_moved_or_was_uncommitted(memory, shop):
    write(shop, {"shop/pay.py": EDITED})
    memory.memorize("Five attempts", refs=["shop/pay.py::charge_card"])
    commit(shop)
    commit(shop, {"shop/pay.py": EDITED.replace("=5", "=7")})
    assert "retries=5" in memory.reflect(stale=True).memories[0].changes[0].diff
    memory.confirm("five-attempts")
    git(shop, "mv", "shop/pay.py", "shop/card.py")
    memory.consolidate()
    write(shop, {"shop/card.py": EDITED.replace("=5", "=9")})
    assert "retries=7" in memory.reflect(stale=True).memories[0].changes[0].diff


@settings(max_examples=25)
@given(st.permutations(range(5)), st.sets(st.integers(0, 4)), st.sets(st.integers(0, 4)), st.integers(0, 5))
def test_no_shuffle_makes_a_ref_point_at_other_code(memory, repo, order, edited, deleted, cut):
    def function(n, factor=2):
        return f"def step_{n}(load):\n    total = weigh(load, {n})\n    return total * {factor}\n\n"

    write(repo, {"a.py": "".join(map(function, range(5))), "b.py": ""})
    refs = [anchors.anchor(memory.workspace(), f"a.py::step_{n}") for n in range(5)]
    kept = [function(n, 3 if n in edited else 2) for n in order if n not in deleted]
    write(repo, {"a.py": "".join(kept[:cut]), "b.py": "".join(kept[cut:])})
    for n, ref in enumerate(refs):
        found = anchors.locate(memory.workspace(), ref)
        if n in deleted:
            assert found.state == "missing"
        else:
            assert (found.state == "changed") == (n in edited)
            assert (repo / found.path).read_text().split("\n")[found.start_line - 1] == f"def step_{n}(load):"


def test_a_file_named_beside_its_symbol_does_not_go_stale_with_the_rest_of_the_file(memory, repo, no_model):
    source = "def charge_card():\n    return 1\n\n\ndef refund():\n    return {}\n"
    commit(repo, {"pay.py": source.format(1)})
    saved = memory.memorize("charge_card in pay.py is idempotent")
    commit(repo, {"pay.py": source.format(2)})
    memory.consolidate()
    assert [(ref.symbol, ref.state) for ref in memory.show(saved.id).refs] == [("charge_card", "current")]
