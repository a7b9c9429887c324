"""Files are the truth: what people do to them, and what mnemo must leave alone."""

import errno
import os
import re
import shutil
import stat
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from mnemo import Mnemo, dates
from mnemo.errors import InvalidInput, NewerFormat
from mnemo.records import Episode, Memory, Turn, episode_id
from mnemo.storage.formats import episode_file, memory_file
from mnemo.storage.local import mirror
from mnemo.storage.sqlite.database import Database
from tests.helpers import files_holding, snapshot

NOW = datetime(2026, 5, 1, 12, tzinfo=UTC)
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
tricky = st.sampled_from(
    ["---", "\n", "\r\n", "- ", "yes", "2026-01-01", '"', "'", " ", "## Conversation", ">", "·"]
)
texts = st.lists(tricky | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6)).map(
    "".join
)


@pytest.fixture
def folder(memory, no_model):
    return Path(memory.memorize("Seed").path).parent


def found(memory, cue):
    return [result.text for result in memory.remember(cue, reinforce=False).results]


def parse(content):
    return memory_file.parse(content, scope="p", status="active", stem="stem", modified=NOW)


@given(texts.filter(str.strip), st.sampled_from(["no", "3.10", "null", "2026-01-01", "a: b", "[x"]))
@example("---\nname: x\n---\n- yes\n", "yes")
def test_a_memory_survives_its_file_exactly(text, label):
    memory = Memory("a1", label, text, "user", "p", NOW, tags=(label,), extra={"owner": [1, {"b": True}]})
    assert parse(memory_file.render(memory)) == memory


@given(st.lists(st.tuples(texts, texts, texts), max_size=3), texts.map(str.strip))
def test_an_episode_survives_its_file_exactly(said, report):
    turns = tuple(Turn(id, speaker, text, NOW) for id, speaker, text in said)
    episode = Episode(episode_id("s"), "s", "p", NOW, NOW, turns, len(turns), report=report)
    assert episode_file.parse(episode_file.render(episode), scope="p", stem="x", modified=NOW) == episode


keys = st.sampled_from([*memory_file.READERS, "other", "? [a]", "<<"])
values = st.sampled_from(
    [
        "[a, [b]]",
        "{code: {a: b}}",
        "[{memory: x, y: z}]",
        "!!binary a",
        "1e999",
        "9" * 30,
        "&a x",
        "*a",
        ".nan",
        "0001-01-01T00:00+09:00",
        "",
        "[{}]",
        "{[a]: b}",
        "!!set {a}",
    ]
)


@given(st.lists(st.tuples(keys, values | texts), max_size=3))
def test_any_frontmatter_is_read_or_refused_with_a_reason(lines):
    from mnemo.storage.intake import decode_memory, encode

    header = "".join(f"{key}: {value}\n" for key, value in lines)
    try:
        memory = parse(f"---\n{header}---\ntext".encode())
    except InvalidInput as error:
        assert error.hint
    else:
        assert decode_memory(encode(memory)).text == parse(memory_file.render(memory)).text


@pytest.mark.parametrize(
    ("header", "cause"),
    [("a: &x [1]\nb: *x", "alias"), ("a: " + "[" * 100_000, "nest"), ("a: " + "x" * (1 << 20), "1 MiB")],
    ids=["alias", "nesting", "size"],
)
def test_frontmatter_has_limits(header, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse(f"---\n{header}\n---\ntext".encode())


def test_the_file_holds_the_documented_keys_and_is_private(memory, home, no_model):
    path = Path(memory.memorize("Never mock the database", type="feedback", refs="README.md").path)
    header = yaml.safe_load(path.read_text().split("---\n")[1])
    assert path.name == "never-mock-the-database.md"
    assert (header["description"], header["branch"], header["refs"][0]["code"]) == (
        "Never mock the database",
        "main",
        "README.md",
    )
    assert {"id", "name", "type", "tags", "created_at", "source", "strength"} < header.keys()
    assert {"access_count", "last_accessed", "consolidated_from"} < header.keys()
    assert not [p for p in [home, *home.rglob("*")] if stat.S_IMODE(p.stat().st_mode) & 0o077]


def test_hand_written_files_are_recalled_and_keep_what_they_had(memory, folder):
    (folder / "plain.md").write_text("Walruses guard the cellar\n")
    os.utime(folder / "plain.md", (0, 0))
    (folder / "Windows.MD").write_bytes(
        b"\xef\xbb\xbf---\r\nType: Feedback\r\ntags: a, b\r\ncreated_at: 5 March 2026\r\n"
        b"---\r\n\r\n\r\nOtters\r\nswim\r\n"
    )
    (folder / "extra.md").write_text("---\nowner: [dana, 3]\n---\nBadgers dig\n")
    (folder / "broken.md").write_bytes(broken := b"---\nname: [unclosed\n---\nFerrets run\n")

    assert [found(memory, cue) for cue in ("walruses", "otters", "badgers", "ferrets")] == [
        ["Walruses guard the cellar"],
        ["Otters\nswim"],
        ["Badgers dig"],
        [],
    ]
    assert re.search(r"broken\.md.*YAML", memory.warnings[0])
    windows = memory.show("windows")
    assert (windows.type, windows.tags, windows.created_at[:10]) == ("feedback", ["a", "b"], "2026-03-05")
    assert memory.show("plain").created_at > str(datetime.now(UTC).date() - timedelta(1))
    assert [entry.name for entry in memory.consolidate().decayed] == ["Windows"]
    id = memory.show("extra").id
    assert memory.consolidate(at="2099-01-01").archived == []
    assert yaml.safe_load((folder / "extra.md").read_text().split("---\n")[1])["owner"] == ["dana", 3]
    assert (memory.show("extra").id, (folder / "broken.md").read_bytes()) == (id, broken)


@pytest.mark.parametrize("watched", [True, False])
def test_edits_renames_copies_and_deletions_show_at_once(memory, folder, monkeypatch, watched):
    monkeypatch.setattr(mirror, "_WATCH_FROM", 1 if watched else 10**9)
    saved = memory.memorize("The mascot is a heron", name="mascot")
    path = Path(saved.path)
    path.write_text(path.read_text().replace("heron", "stork"))
    assert (found(memory, "stork"), found(memory, "heron")) == (["The mascot is a stork"], [])
    path = path.rename(folder / "bird.md")
    assert memory.show(saved.id).path == str(path)
    shutil.copy(path, folder / "a-copy.md")
    assert len(found(memory, "stork")) == 2
    (folder / "a-copy.md").unlink()
    path = path.rename(folder / "archive" / "bird.md")
    assert (found(memory, "stork"), memory.show(saved.id).status) == ([], "archived")
    path.unlink()
    assert memory.reflect(archived=True).total == 0


def test_a_very_large_store_verifies_its_hits_and_notices_new_files(memory, folder, monkeypatch):
    asked = []
    monkeypatch.setattr(mirror, "ORDINARY_FILES", 0)
    monkeypatch.setattr(mirror, "_WATCH_FROM", 10**9)
    monkeypatch.setattr("mnemo.background.start", lambda _, *arguments: asked.append(arguments))
    path = Path(memory.memorize("The mascot is a heron", name="mascot").path)
    path.write_text(path.read_text().replace("heron", "stork"))
    assert found(memory, "mascot") == ["The mascot is a stork"]
    (folder / "new.md").write_text("Newts are new")
    assert found(memory, "newts") == ["Newts are new"]
    assert ("consolidate", "--index-only") in asked


def test_the_listing_is_generated_capped_and_never_read(memory, folder, monkeypatch):
    monkeypatch.setenv("MNEMO_INDEX_MAX_LINES", "5")
    (folder / "MEMORY.md").write_text("Gibbons are listed")
    assert found(memory, "gibbons") == []
    for n in range(6):
        memory.memorize(f"Fact [{n}]", name="memory" if n == 5 else None)
    lines = (folder / "MEMORY.md").read_text().splitlines()
    assert len(lines) == 5
    assert lines[-1] == r"- [fact-3](fact-3.md) (project): Fact \[3\]"
    assert memory.show("memory").text == "Fact [5]"
    assert [path.read_text() for path in folder.glob("MEMORY-*.txt")] == ["Gibbons are listed"]


def test_reads_and_dry_runs_leave_files_alone(memory, home):
    memory.note("Look into the retry logic")
    path = Path(memory.memorize("Retries back off").path)
    content = path.read_bytes()
    assert memory.remember("retries").results
    assert path.read_bytes() == content
    before = snapshot(home)
    assert memory.consolidate(dry_run=True).promoted
    memory.reflect(all=True), memory.show("retries"), memory.status(), memory.forget_many(types="project")
    assert snapshot(home) == before
    memory.consolidate()
    assert "access_count: 1" in path.read_text()


def test_reading_an_empty_home_creates_nothing(memory, home):
    assert (memory.remember("anything").results, memory.reflect(all=True).total) == ([], 0)
    memory.consolidate()
    assert not home.exists()


def test_the_cache_can_be_deleted_at_any_time(memory, home):
    saved = memory.memorize("Deploys go out on Tuesdays")
    memory.note("Ask about the fonts")
    memory.remember("deploys")
    before = memory.reflect(all=True)
    shutil.rmtree(home / "cache")
    assert memory.reflect(all=True) == before
    assert memory.remember("which day do we release").results[0].id == saved.id


def test_a_secret_is_in_no_file_index_or_reply(memory, folder, home):
    memory.memorize(f"The token is {TOKEN}", name=TOKEN)
    memory.note(f"rotate {TOKEN}")
    assert not files_holding(home, TOKEN[4:]) + files_holding(home, TOKEN[4:].lower())
    (folder / "mine.md").write_text(f"---\npassword: hunter2hunter2\n---\nMy key {TOKEN}")
    assert TOKEN not in repr([memory.show("mine"), memory.remember("key"), memory.reflect(all=True)])
    assert files_holding(home, TOKEN[4:]) == files_holding(home, "hunter2") == [folder / "mine.md"]


def test_a_purge_leaves_the_text_in_no_file(memory, home):
    memory.memorize("Something else entirely")
    saved = memory.memorize("The acquisition target is xylophonix")
    memory.revise(saved.id, append="Still xylophonix.")
    memory.remember("acquisition"), memory.consolidate()
    memory.forget(saved.name, purge=True)
    assert files_holding(home, "xylophon") == list(home.rglob("*xylophon*")) == []


def test_a_newer_home_is_refused_untouched(memory, home, folder, repo):
    (home / "format").write_text("2\n")
    before = snapshot(home)
    with pytest.raises(NewerFormat):
        Mnemo(home=home, project=repo).memorize("More")
    assert snapshot(home) == before


def test_two_files_may_trade_names(memory, folder):
    first, second = memory.memorize("Herons wade"), memory.memorize("Storks nest")
    os.rename(first.path, folder / "aside"), os.rename(second.path, first.path)
    os.rename(folder / "aside", second.path)
    assert [memory.show(saved.id).text for saved in (first, second)] == ["Herons wade", "Storks nest"]


def test_the_original_keeps_its_id_whichever_of_its_copies_is_read_first(memory, folder, home):
    saved = memory.memorize("The mascot is a heron", name="mascot")
    shutil.copy(saved.path, folder / "a-copy.md")
    before = memory.reflect(all=True)
    shutil.rmtree(home / "cache")
    assert memory.show(saved.id).path == saved.path
    assert {m.id for m in memory.reflect(all=True).memories} == {m.id for m in before.memories}


def test_the_listing_follows_hand_edits(memory, folder):
    Path(memory.memorize("The mascot is a heron").path).unlink()
    (folder / "newts.md").write_text("Newts are new")
    memory.status()
    listing = (folder / "MEMORY.md").read_text()
    assert ("heron" in listing, "Newts are new" in listing) == (False, True)


def test_an_edit_in_the_instant_after_a_write_is_not_mistaken_for_that_write(memory, folder, monkeypatch):
    def edit_meanwhile(_moves):
        path = folder / "mascot.md"
        path.write_text(path.read_text().replace("heron", "stork"))

    with monkeypatch.context() as racing:
        racing.setattr("mnemo.storage.local.store.move_files", edit_meanwhile)
        memory.memorize("The mascot is a heron", name="mascot")
    assert memory.show("mascot").text == "The mascot is a stork"


def test_in_a_very_large_store_a_displaced_note_keeps_its_hand_edit(memory, folder, monkeypatch):
    monkeypatch.setattr(mirror, "ORDINARY_FILES", 0)
    monkeypatch.setattr(mirror, "_WATCH_FROM", 10**9)
    monkeypatch.setattr("mnemo.background.start", lambda *_: None)
    monkeypatch.setenv("MNEMO_INBOX_CAPACITY", "1")
    noted = memory.note("The mascot is a heron")
    [path] = folder.glob("inbox/*.md")
    path.write_text(path.read_text().replace("a heron", "a pelican"))
    assert memory.note("Ask about the fonts").displaced
    assert memory.show(noted.id).text == "The mascot is a pelican"


def test_a_file_that_the_disk_once_failed_to_give_is_read_again(memory, folder, monkeypatch):
    def failing(path, read=Path.read_bytes):
        if path.name == "newts.md":
            raise OSError(errno.EIO, "Input/output error")
        return read(path)

    (folder / "newts.md").write_text("Newts are new")
    with monkeypatch.context() as broken:
        broken.setattr(Path, "read_bytes", failing)
        assert found(memory, "newts") == []
        assert "Input/output error" in memory.warnings[0]
    assert found(memory, "newts") == ["Newts are new"]


def test_a_long_lived_process_recovers_from_another_versions_index(memory, folder, home):
    for _ in range(3):
        for _ in range(mirror._WATCH_FROM + 1):
            assert found(memory, "seed") == ["Seed"]
        other = Database(*home.glob("cache/stores/*.db"), "CREATE TABLE other (a)", 1)
        assert other.query("SELECT * FROM other") == []
        other.close()
    assert found(memory, "seed") == ["Seed"]


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_line_endings_change_nothing(newline):
    content = "---\ntype: user\n---\n\nOtters\nswim\n"
    assert parse(content.replace("\n", newline).encode()) == parse(content.encode())


@pytest.mark.parametrize(("lines", "span"), [("7", (7, 7)), ("7:9", (7, 9)), ("7-9", (7, 9))])
def test_lines_in_a_hand_written_ref_are_read_as_after_the_flag(lines, span):
    content = f"---\nrefs: ['src/cart.py:{lines}']\n---\nTotals are in cents.".encode()
    [ref] = memory_file.parse(content, scope="shop", status="active", stem="cents", modified=dates.now()).refs
    assert (ref.target, ref.start_line, ref.end_line) == ("src/cart.py", *span)
