"""Whatever the input, a parser gives a result or a reason. `--hypothesis-seed N` explores further."""

from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mnemo.errors import InvalidInput, MnemoError, StorageError, UsageError
from mnemo.results import as_data
from mnemo.storage.formats import memory_file
from tests.helpers import commit

any_text = st.text(st.characters(), max_size=5)


def joined(*pieces, between=""):
    return st.lists(st.sampled_from(pieces) | any_text, min_size=1, max_size=6).map(between.join)


VALUES = (
    *("[a, [b]]", "{code: {a: b}}", "[{memory: x, y: z}]", "[{code: ''}]", "[{}]", "{[a]: b}", "[a.py:9:1]"),
    *("!!binary a", "!!set {a}", "!!int x", "!!float ''", "!!bool x", "!!timestamp x", "!x y", "=", "<<"),
    *(
        "1e999",
        ".nan",
        "9" * 30,
        "9" * 5000,
        "0x_",
        "1:2:3",
        "&a x",
        "*a",
        "",
        "~",
        "|\n  a",
        '"\\0"',
        '"\\ud800"',
    ),
    *("0001-01-01T00:00+09:00", "0001-01-01", "9999-12-31T23:59:59", "2026-13-45", "../../x", "[/etc/x.y]"),
)
lines = st.tuples(
    st.sampled_from([*memory_file.READERS, "other", "? [a]", "<<", "1", "session", "started_at"]),
    st.sampled_from(VALUES) | joined(*VALUES),
).map(": ".join)
bodies = joined(
    "text", "\n## Conversation\n", "### a · 2026-03-01 · t\n", "### a · 0001-01-01 · t\n", "> x\n", "\0"
)


@pytest.fixture
def folder(memory, word_vectors, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    return Path(memory.memorize("Deploys go out on Tuesdays").path).parent


@settings(max_examples=150)
@given(st.lists(lines, max_size=3), bodies, st.sampled_from(["", "inbox", "episodes"]))
@example(["other: !!bool x"], "text", "")
@example(["other: !!timestamp x"], "text", "")
@example([f"other: {'9' * 30}"], "text", "")
@example(["created_at: 0001-01-01"], "text", "")
@example(["created_at: 9999-12-31T23:59:59"], "text", "inbox")
@example(['refs: ["\\0.py"]'], "text", "")
def test_no_hand_written_file_stops_a_command(memory, folder, header, body, place):
    path = folder / place / "fuzzed.md"
    path.write_bytes("\n".join(["---", *header, "---", body]).encode(errors="surrogatepass"))
    try:
        assert "Deploys" in repr(as_data(memory.remember("deploys text", min_score=0)))
        assert all("fuzzed.md" in warning for warning in memory.warnings)
        as_data(memory.reflect(all=True)), memory.context(), memory.consolidate()
        assert {check.status for check in memory.doctor().checks if check.name == "index"} == {"ok"}
    finally:
        for written in folder.rglob("*.md"):
            if not written.name.startswith("deploys"):
                written.unlink()


@given(
    joined(
        "cart.py",
        "total",
        "::",
        ":",
        "1",
        "0",
        "-1",
        "9" * 5000,
        "²",
        "../",
        "/",
        "\\",
        ".",
        "~",
        "\0",
        "x" * 300,
    )
)
def test_any_ref_is_kept_inside_the_checkout_or_refused(memory, repo, folder, ref):
    if not (repo / "cart.py").exists():
        commit(repo, {"cart.py": "def total(cart):\n    return sum(cart)\n"})
    try:
        saved = memory.memorize("Totals leave out tax", refs=[ref])
    except MnemoError as error:
        assert not isinstance(error, StorageError)
        return
    for kept in as_data(memory.show(saved.id))["refs"]:
        assert (repo / kept.get("path", "")).resolve().is_relative_to(repo)
    Path(saved.path).unlink()


CUES = (
    *(
        "deploys",
        '"',
        "'",
        "*",
        "NEAR(",
        "OR",
        "-",
        "^",
        "%",
        "\\",
        "\0",
        "\ud800",
        "连接",
        "a.b::c",
        "cart_total",
    ),
    *(
        "yesterday",
        "last",
        "in",
        "on",
        "since",
        "before",
        "March",
        "31",
        "February 30",
        "0000",
        "9999",
        "2026-13-45",
    ),
    *(
        "9" * 30,
        "99999",
        "days ago",
        "years ago",
        "week of",
        "between",
        "and",
        "0001-01-01",
        "9999-12-31",
        "²",
    ),
)


@settings(max_examples=400)
@given(joined(*CUES, between=" ") | joined(*CUES))
def test_any_cue_is_only_text(memory, folder, cue):
    with suppress(InvalidInput, UsageError):
        results = memory.remember(cue, reinforce=False).results
        assert {result.text for result in results} <= {"Deploys go out on Tuesdays"}
