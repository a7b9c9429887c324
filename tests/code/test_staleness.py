"""A memory is stale when a change touches what it says."""

from dataclasses import replace

import pytest

from mnemo import Mnemo
from mnemo.code.refs.staleness import made_doubtful
from mnemo.errors import InvalidInput
from tests.helpers import commit, git, write

pytestmark = pytest.mark.usefixtures("no_model")

CHARGE = """def charge(card, amount, note: Optional[str] = None):
    \"\"\"Takes the money.\"\"\"
    if amount < 0:
        raise ValueError("The amount is below zero")
    gateway = connect(card.issuer)
    for attempt in range(RETRIES):
        receipt = gateway.send(amount, timeout=30)
        if receipt.accepted:
            break
    audit.record(card.owner, note)
    metrics.count("charges", 1)
    mail.queue(card.owner, template="thanks")
    return receipt
"""
PAY = f"RETRIES = 3\nPAGE = 30\n\n\n{CHARGE}"
TIMEOUT = "The gateway gets a timeout of 30 seconds, because its proxy cuts off after that"
ORIGIN = """def same_origin(url, other):
    return url.scheme == other.scheme and url.host == other.host and port_of(url) == port_of(other)
"""


def stale(memory, **asked):
    return memory.reflect(stale=True, **asked).memories


def ref_of(memory, saved):
    return memory.show(saved.id).refs[0]


def as_released(memory, saved):
    """With its digests as the first release wrote them."""
    ws = memory.workspace()
    store = ws.stores("project")[0]
    [stored] = store.get([saved.id])
    refs = tuple(replace(ref, digest=ref.digest.partition("+")[0]) for ref in stored.refs)
    assert refs != stored.refs
    with store.writing():
        store.put([replace(stored, refs=refs)], "revise", ws.actor)


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(
    ("text", "old", "new", "is_stale"),
    [
        (TIMEOUT, "timeout=30", "timeout=60", True),
        (TIMEOUT, ", timeout=30", "", True),
        (TIMEOUT, "RETRIES = 3", "RETRIES = 5", True),
        ("The gateway is given half a minute to answer", "timeout=30", "timeout=60", True),
        ("A negative amount raises ValueError", "ValueError", "PaymentError", True),
        ("An amount of zero is accepted", "amount < 0", "amount <= 0", True),
        ("charge never refunds by itself", "    return", "    gateway.refund(receipt)\n    return", True),
        (TIMEOUT, "Optional[str]", "str | None", False),
        ("The note is an optional str", "Optional[str]", "str | None", False),
        (TIMEOUT, "Takes the money.", "Takes the customer's money.", False),
        (TIMEOUT, '"thanks"', '"receipt"', False),
        (TIMEOUT, '    metrics.count("charges", 1)\n', "", False),
        ("Never send without a timeout", "    return", "    cache.clear()\n    return", False),
        (TIMEOUT, "PAGE = 30", "PAGE = 50", False),
    ],
)
def test_a_change_counts_if_it_touches_what_the_memory_says(memory, repo, text, old, new, is_stale, released):
    commit(repo, {"pay.py": PAY})
    saved = memory.memorize(text, refs=["pay.py::charge"])
    if released:
        as_released(memory, saved)
    write(repo, {"pay.py": PAY.replace(old, new)})
    for _ in range(2):
        assert ref_of(memory, saved).state == ("changed" if is_stale else "current")
        assert len(stale(memory)) == is_stale
        memory.consolidate()


@pytest.mark.parametrize(
    ("path", "code", "other", "constant"),
    [
        (
            "shop/pay.py",
            "from .limits import TRIES\ndef charge():\n    send(TRIES)\n",
            "shop/limits.py",
            "TRIES = 3",
        ),
        (
            "src/a/pay.py",
            "from a import conf\ndef charge():\n    send(conf.TRIES)\n",
            "src/a/conf.py",
            "TRIES: int = 3",
        ),
        (
            "a/pay.ts",
            "import {\n  TRIES,\n} from '../b/conf.js'\nfunction charge() { send(TRIES) }\n",
            "b/conf.ts",
            "export const TRIES = 3",
        ),
        (
            "pay/pay.go",
            "package pay\nfunc charge() { send(maxTries) }\n",
            "pay/conf.go",
            "package pay\nconst maxTries = 3",
        ),
        (
            "src/pay.rs",
            "use crate::conf::TRIES;\nfn charge() { send(TRIES); }\n",
            "src/conf.rs",
            "pub const TRIES: u8 = 3;",
        ),
        (
            "a/Pay.java",
            "class Pay {\n  void charge() { send(Conf.TRIES); }\n}\n",
            "a/Conf.java",
            "class Conf {\n  static final int TRIES = 3;\n}",
        ),
        ("pay.c", '#include "conf.h"\nvoid charge() { send(TRIES); }\n', "conf.h", "#define TRIES 3"),
        (
            "pay.py",
            "from conf import TRIES\ndef charge():\n    send(TRIES)\n",
            "conf.py",
            "BASE = 3\nTRIES = BASE * 2",
        ),
    ],
)
def test_a_constant_is_followed_into_another_file(memory, repo, path, code, other, constant):
    commit(repo, {path: code, other: f"{constant}\n"})
    saved = memory.memorize("Finance insists on this number of attempts", refs=[f"{path}::charge"])
    write(repo, {other: f"\n{constant}\n"})
    assert ref_of(memory, saved).state == "current"
    write(repo, {other: constant.replace("3", "5") + "\n"})
    [change] = stale(memory)[0].changes
    assert (change.ref.state, change.ref.path) == ("changed", path)
    assert "whose value has changed" in change.summary
    assert "5" in change.diff


def test_it_needs_no_git_and_works_on_each_backend(backend, home, tmp_path):
    folder = tmp_path / "plain"
    write(folder, {"pay.py": PAY})
    with Mnemo(home=home, project=folder) as memory:
        saved = memory.memorize(TIMEOUT, refs=["pay.py::charge"])
        write(folder, {"pay.py": "\ufeff" + PAY.replace("thanks", "merci").replace("\n", "\r\n")})
        assert stale(memory) == []
        write(folder, {"pay.py": PAY.replace("RETRIES = 3", "RETRIES = 4")})
        assert [it.id for it in stale(memory)] == [saved.id]


def test_a_setting_in_a_whole_file_counts_and_its_neighbour_does_not(memory, repo):
    settings = "web:\n  replicas: 3\n  port: 80\nworker:\n  threads: 3\n  queue: mail\n"
    commit(repo, {"deploy.yml": settings})
    memory.memorize("We run three replicas, one in each zone", refs=["deploy.yml"])
    write(repo, {"deploy.yml": settings.replace("mail", "post")})
    assert stale(memory) == []
    write(repo, {"deploy.yml": settings.replace("replicas: 3", "replicas: 2")})
    assert "+  replicas: 2" in stale(memory)[0].changes[0].diff


def test_the_list_leads_with_the_likeliest_and_all_adds_the_unlikely(memory, repo):
    commit(repo, {"pay.py": PAY})
    texts = ["Every charge is written to the audit record", "Zero is a valid amount", TIMEOUT]
    untouched, doubtful, false = (memory.memorize(text, refs=["pay.py::charge"]).id for text in texts)
    write(repo, {"pay.py": PAY.replace("amount < 0", "amount <= 0").replace(", timeout=30", "")})
    assert [it.id for it in stale(memory)] == [false, doubtful]
    assert [it.id for it in stale(memory, all=True)] == [false, doubtful, untouched]


@pytest.mark.parametrize("is_learned", [False, True])
def test_a_definition_that_moves_and_becomes_private_is_found(memory, repo, is_learned):
    commit(repo, {"utils.py": f"{ORIGIN}\n\nX = 1\n", "client.py": "Y = 2\n"})
    saved = memory.memorize("same_origin compares the port too", refs=["utils.py::same_origin"])
    commit(repo, {"utils.py": "X = 1\n", "client.py": ORIGIN.replace("def ", "def _")})
    if is_learned:
        memory.learn(capacity=0)
    ref = ref_of(memory, saved)
    assert (ref.state, ref.path, ref.symbol) == ("moved", "client.py", "_same_origin")
    assert [hit.id for hit in memory.remember("", file="client.py", kinds="memory").results] == [saved.id]


@pytest.mark.parametrize(
    "text", ["Every PR needs a CHANGELOG.md entry", "Never merge a PR with no CHANGELOG.md entry"]
)
def test_a_file_that_is_only_named_may_grow(memory, repo, text):
    commit(repo, {"CHANGELOG.md": "# Changelog\n\n- The first release.\n"})
    saved = memory.memorize(text)
    assert [ref.path for ref in saved.refs] == ["CHANGELOG.md"]
    commit(
        repo, {"CHANGELOG.md": "# Changelog\n\n- Every entry needs a PR to merge.\n- The first version.\n"}
    )
    assert (stale(memory), ref_of(memory, saved).state) == ([], "current")


@pytest.mark.parametrize(
    ("text", "linked"),
    [
        ("csrf checks every method except GET", []),
        ("Every class except the base one has a request method", []),
        ("`every` stops early, and so does except()", ["every", "except"]),
        ("Prefer the every function", ["every"]),
    ],
)
def test_an_ordinary_word_is_not_linked_to_its_namesake(memory, repo, text, linked):
    names = ("every", "except", "request", "Every")
    commit(repo, {"a.js": "".join(f"function {name}() {{ return 1 }}\n" for name in names)})
    memory.learn(capacity=0)
    assert [ref.symbol for ref in memory.memorize(text).refs or []] == linked


def test_a_new_text_clears_a_stale_memory_and_a_new_tag_does_not(memory, repo):
    commit(repo, {"pay.py": PAY})
    saved = memory.memorize(TIMEOUT, refs=["pay.py::charge", "later.py"])
    write(repo, {"pay.py": PAY.replace("timeout=30", "timeout=60")})
    memory.revise(saved.id, tags=["payments"])
    assert ref_of(memory, saved).state == "changed"
    memory.revise(saved.id, TIMEOUT.replace("30", "60"))
    assert [ref.state for ref in memory.show(saved.id).refs] == ["current", "missing"]
    write(repo, {"pay.py": PAY})
    assert ref_of(memory, saved).state == "changed"


@pytest.mark.parametrize("path", ["pay.py", "billing.py"])
def test_the_diff_outlives_consolidating_after_a_rename(memory, repo, path):
    commit(repo, {"pay.py": PAY})
    memory.memorize(TIMEOUT, refs=["pay.py::charge"])
    edited = PAY.replace("timeout=30", "timeout=60")
    if path == "pay.py":
        edited = edited.replace("def charge", "def bill")
    else:
        git(repo, "mv", "pay.py", path)
    commit(repo, {path: edited})
    [before] = stale(memory)[0].changes
    memory.consolidate()
    [after] = stale(memory)[0].changes
    assert "-        receipt = gateway.send(amount, timeout=30)" in after.diff
    assert (after.diff, after.summary) == (before.diff, before.summary)


def test_two_states_of_a_checkout_are_compared_without_a_home(memory, repo):
    commit(repo, {"pay.py": PAY, "web.py": ORIGIN})
    texts = {
        TIMEOUT: "pay.py::charge",
        "Customers get a mail": "pay.py::charge",
        "Ports count": "web.py::same_origin",
    }
    ids = [memory.memorize(text, refs=[ref]).id for text, ref in texts.items()]
    ws = memory.workspace()
    base, store = ws.checkout.commit, ws.stores("project")[0]
    (repo / "web.py").unlink()
    write(repo, {"pay.py": PAY.replace("timeout=30", "timeout=60"), "urls.py": ORIGIN})
    [(doubted, [change])] = made_doubtful(ws.checkout, store.get(ids), base)
    assert (doubted.id, "timeout=60" in change.diff) == (ids[0], True)
    commit(repo)
    head = memory.workspace().checkout.commit
    assert [it.id for it, _ in made_doubtful(ws.checkout, store.get(ids), base, head)] == ids[:1]
    memory.confirm(ids[0])
    assert made_doubtful(ws.checkout, store.get(ids), base, head) == []
    with pytest.raises(InvalidInput):
        made_doubtful(ws.checkout, [], "0" * 40)


def test_a_ref_that_was_drawn_from_the_text_is_reported_and_can_be_removed_for_good(cli, repo):
    commit(repo, {"CHANGELOG.md": "# Changelog\n", "pay.py": PAY})
    saved = cli("memorize", "A change to `charge` in pay.py needs a CHANGELOG.md entry")
    assert [(ref["path"], ref["symbol"]) for ref in saved["refs"]] == [
        ("CHANGELOG.md", None),
        ("pay.py", "charge"),
    ]
    refused = cli.reply("revise", saved["id"], "--remove-ref", "README.md")["error"]
    assert "CHANGELOG.md, pay.py::charge" in refused["hint"]
    cli("revise", saved["id"], "--remove-ref", "CHANGELOG.md")
    cli("consolidate")
    assert [ref["path"] for ref in cli("show", saved["id"])["refs"]] == ["pay.py"]


def test_several_memories_are_confirmed_at_once_or_none(cli, memory, repo):
    commit(repo, {"pay.py": PAY})
    ids = [memory.memorize(text, refs=["pay.py::charge"]).id for text in (TIMEOUT, "Charges are retried")]
    write(repo, {"pay.py": PAY.replace("RETRIES = 3", "RETRIES = 4")})
    assert cli.reply("confirm", ids[0], "no-such-memory")["error"]["code"] == "not_found"
    assert len(stale(memory)) == 2
    assert [it["id"] for it in cli("confirm", ids[0][:8], ids[1])["confirmed"]] == ids
    assert stale(memory) == []
