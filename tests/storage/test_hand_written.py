"""A file that a person wrote keeps their words, comments and layout, whatever mnemo does to the memory."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnemo import Mnemo
from mnemo.errors import Busy
from mnemo.storage.formats import frontmatter
from mnemo.storage.local.history import LocalHistory
from tests.helpers import files_holding, git

PASSWORD = "Winter2025-x9"
OWN = f"""---
# Ask Dana before changing this.
Type: reference   # not a rule
tags:
  - db   # the main one
  # - cache
source: the ops wiki
version: 3.10
---
The staging database is on the walrus host.
DB_PASSWORD={PASSWORD}
"""
COMMENTS = ["# Ask Dana before changing this.", "# not a rule", "# the main one", "# - cache"]


@pytest.fixture
def folder(memory, no_model):
    return Path(memory.memorize("Seed").path).parent


def use(memory):
    assert PASSWORD not in memory.remember("walrus").results[0].text
    assert memory.consolidate().strengthened


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_consolidation_only_adds_keys(memory, folder, home, start, newline):
    (file := folder / "staging.md").write_bytes(written := (start + OWN.replace("\n", newline)).encode())
    use(memory)
    lines = iter(file.read_bytes().splitlines(keepends=True))
    assert all(line in lines for line in written.splitlines(keepends=True))
    assert b"access_count: 1" in file.read_bytes()
    assert files_holding(home, PASSWORD) == [file]


def test_every_change_keeps_the_password_and_the_comments(memory, folder, home):
    (folder / "staging.md").write_text(OWN)
    id = memory.show("staging").id
    memory.revise(id, tags=["db", "ops"], type="project")
    memory.revise(id, append="It is read-only.")
    memory.forget(id), memory.restore(id)
    shown = memory.show(id)
    assert (shown.tags, shown.type, shown.text[-16:]) == (["db", "ops"], "project", "It is read-only.")
    assert all(comment in Path(shown.path).read_text() for comment in COMMENTS)
    assert files_holding(home, PASSWORD) == [Path(shown.path)]


def test_a_replaced_text_stays_as_it_was_written_in_its_version(memory, folder, home, tmp_path):
    (folder / "staging.md").write_text(OWN)
    id = memory.revise("staging", "Staging is gone.").id
    assert [path.read_text() for path in files_holding(home, PASSWORD)] == [OWN]
    [version] = memory.show(id, history=True).versions
    assert ("walrus" in version.text, PASSWORD in version.text) == (True, False)
    memory.forget(id, purge=True)
    assert files_holding(home, PASSWORD) == []


def test_a_tag_and_a_line_that_arrive_by_sync_leave_the_rest_alone(memory, folder, repo, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    (file := folder / "staging.md").write_text(OWN)
    with Mnemo(home=tmp_path / "other", project=repo) as other:
        for side in (memory, other):
            side.sync_init(str(tmp_path / "remote.git")), side.sync()
        other.revise("staging", other.show("staging").text.replace("walrus", "otter"), tags=["db", "ops"])
        other.sync(), memory.sync()
    assert memory.show("staging").tags == ["db", "ops"]
    assert all(words in file.read_text() for words in [*COMMENTS, PASSWORD, "otter"])
    assert files_holding(tmp_path / "other", PASSWORD) == []


def test_a_link_stays_a_link_and_its_target_is_followed(memory, folder, tmp_path):
    (target := tmp_path / "notes.md").write_text(OWN)
    target.chmod(0o644)
    (folder / "staging.md").symlink_to(os.path.relpath(target, folder))
    use(memory)
    memory.forget("staging")
    link = Path(memory.show(memory.restore("staging").id).path)
    assert (link.is_symlink(), link.resolve(), target.stat().st_mode & 0o777) == (True, target, 0o644)
    assert PASSWORD in target.read_text()
    target.write_text(target.read_text().replace("walrus", "otter"))
    assert [result.name for result in memory.remember("otter").results] == ["staging"]


def test_a_file_saved_during_a_write_is_not_overwritten(memory, folder, monkeypatch):
    (file := folder / "mascot.md").write_text("The mascot is a heron")
    with monkeypatch.context() as racing:
        racing.setattr(LocalHistory, "record_changes", lambda *_: file.write_text("The mascot is a stork"))
        with pytest.raises(Busy, match="was saved while"):
            memory.revise("mascot", tags="birds")
    assert memory.show("mascot").text == "The mascot is a stork"


def test_a_conversation_keeps_what_a_person_added_to_its_file(memory, home, no_model):
    file = Path(memory.report("kick-off", "We use SQLite.").path)
    edited = file.read_text().replace("session:", "# From the call.\nroom: 4\nsession:")
    file.write_text(edited.replace("SQLite.", f"SQLite.\nDB_PASSWORD={PASSWORD}"))
    memory.report("kick-off", "And Redis.", title="Kick-off")
    assert all(words in file.read_text() for words in ["# From the call.", "room: 4", PASSWORD, "And Redis."])
    assert memory.show("kick-off").title == "Kick-off"
    assert files_holding(home, PASSWORD) == [file]


@pytest.mark.parametrize("name", ["ops/deploys.md", "deploys.txt", "inbox/deploys.markdown"])
def test_doctor_names_what_is_not_read(memory, folder, name):
    (folder / "draft.md~").write_text("An editor's backup")
    assert memory.doctor().healthy
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("Deploys go out on Tuesdays")
    [check] = [check for check in memory.doctor().checks if check.status == "failed"]
    assert str(folder / name.removesuffix("/deploys.md")) in check.detail


entries = st.sampled_from(
    ["a: 1 # {}", "# {}", "B: [x, # {}\n  y]", "c: |\n  # text\n# {}", "d:\n- 'x # y' # {}\n- é", "e: # {}"]
)


@given(st.lists(entries, unique=True), st.sets(st.sampled_from("abcdef")), st.sets(st.sampled_from("abcdef")))
def test_editing_a_header_changes_those_keys_and_keeps_every_comment(lines, changed, removed):
    header = "".join(f"{line.format(f'note {n}')}\n" for n, line in enumerate(lines))
    edited = frontmatter.edit(header, {key: ["new"] for key in changed}, removed - changed)
    kept = {
        key: value for key, value in frontmatter.load(header).items() if key.lower() not in changed | removed
    }
    assert frontmatter.load(edited) == kept | {key: ["new"] for key in changed}
    assert all(f"# note {n}" in edited for n in range(len(lines)))


def test_lines_added_to_the_listing_are_set_aside_without_the_generated_ones(memory):
    folder = Path(memory.show(memory.memorize("First fact.").id).path).parent
    with (folder / "MEMORY.md").open("a") as listing:
        listing.write("\n- Ask Ana about the rota\n")
    memory.memorize("Second fact.")
    memory.memorize("Third fact.")
    assert [path.read_text() for path in folder.glob("MEMORY-*.txt")] == ["- Ask Ana about the rota\n"]
