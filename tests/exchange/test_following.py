"""A source that is imported again, followed or dropped."""

import os
import shutil
from dataclasses import replace

import pytest

from mnemo import Mnemo
from mnemo.errors import InvalidInput, NotFound, UsageError
from tests.exchange.records import active, by_text, lines, turn
from tests.helpers import commit, git, snapshot, write

pytestmark = pytest.mark.usefixtures("no_model")
TABS, SPACES = "Indent Makefiles and Go files with tabs", "Indent Makefiles and Go files with spaces"
TESTS, LINT = "Run the tests before each push", "Lint with ruff"


def rules(folder, *texts, name="AGENTS.md"):
    write(folder, {name: "# Shop\n\n" + "".join(f"- {text}\n" for text in texts)})
    return folder / name


def test_importing_again_revises_what_was_edited_and_archives_what_was_deleted(backend, memory, repo, home):
    memory.import_(rules(repo, TABS, TESTS))
    first = by_text(memory)[TABS]
    memory.revise(first.id, pin=True)
    rules(repo, LINT, SPACES)
    assert active(memory) == [TABS, TESTS]
    before = snapshot(home)
    planned = memory.import_("AGENTS.md", dry_run=True)
    assert snapshot(home) == before
    reply = memory.import_("AGENTS.md")
    assert (reply.imported, reply.revised, reply.archived) == (1, 1, 1)
    assert planned == replace(reply, dry_run=True)
    shown = memory.show(first.id, history=True)
    assert (shown.text, shown.pinned, [it.text for it in shown.versions]) == (SPACES, True, [TABS])
    assert by_text(memory)[TESTS].archived_for == "withdrawn"
    assert TESTS not in memory.context().text
    memory.import_(rules(repo, TABS, SPACES))
    assert active(memory) == [SPACES, TABS]


def test_the_commands(cli, repo):
    assert cli("import", rules(repo, TABS, TESTS), "--follow")["followed"]
    rules(repo, SPACES)
    assert [it["text"] for it in cli("reflect")["memories"]] == [SPACES]
    [listed] = cli("sources")["sources"]
    assert (listed["path"], listed["followed"], listed["memories"]) == ("AGENTS.md", True, 1)
    assert cli("sources", "drop", "AGENTS.md", "--keep") == {"path": "AGENTS.md", "archived": 0, "kept": 1}
    rules(repo, LINT)
    assert [it["text"] for it in cli("reflect")["memories"]] == [SPACES]
    assert cli("sources", "drop", listed["id"])["archived"] == 1
    assert (cli("reflect")["memories"], cli("sources")["sources"]) == ([], [])
    assert cli.error("sources", "drop", "AGENTS.md")["code"] == "not_found"


def test_an_unchanged_source_is_not_opened(memory, repo, home, monkeypatch):
    memory.import_(rules(repo, TABS), follow=True)
    monkeypatch.setattr("mnemo.exchange.importing.SourceImport", None)
    before = snapshot(home)
    assert memory.context().text.count(TABS) == 1
    assert snapshot(home) == before


def test_a_rule_goes_and_comes_with_its_branch_and_keeps_its_use(memory, repo):
    commit(repo, {"AGENTS.md": f"- {TABS}\n"})
    git(repo, "switch", "-qc", "lint")
    commit(repo, {"AGENTS.md": f"- {SPACES}\n- {LINT}\n"})
    memory.import_("AGENTS.md", follow=True)
    [found] = memory.remember("lint with ruff").results
    git(repo, "switch", "-q", "main")
    memory.consolidate()
    assert active(memory) == [TABS]
    git(repo, "switch", "-q", "lint")
    assert active(memory) == [SPACES, LINT]
    back = memory.show(found.id)
    assert (back.status, back.access_count, back.strength > 0.5) == ("active", 1, True)


@pytest.mark.parametrize(
    "content", [None, b"", b"\xff\xfe-\0", b"<<<<<<< HEAD\n- One\n=======\n- Two\n>>>>>>> other\n"]
)
def test_a_source_that_is_briefly_missing_empty_or_unreadable_loses_nothing(memory, repo, content):
    file = rules(repo, TABS, TESTS)
    memory.import_(file, follow=True)
    before = by_text(memory)
    file.unlink() if content is None else file.write_bytes(content)
    assert [it.text for it in memory.reflect().memories].count(TABS) == 1
    assert "AGENTS.md" in memory.warnings[0]
    rules(repo, TABS, TESTS)
    assert (by_text(memory), memory.warnings) == (before, [])


def test_a_source_that_stays_away_is_withdrawn_until_it_is_back(memory, repo, monkeypatch):
    memory.import_(file := rules(repo, TABS), follow=True)
    file.unlink()
    assert active(memory) == [TABS]
    monkeypatch.setattr("mnemo.exchange.following.PATIENCE_SECONDS", -1)
    assert (active(memory), memory.warnings) == ([], [])
    rules(repo, TABS)
    assert active(memory) == [TABS]


def test_what_a_person_did_to_a_rule_outlasts_changes_to_its_file(backend, memory, repo):
    texts = {
        name: f"The rule about {name} is to be {name} here" for name in ("revised", "forgotten", "purged")
    }
    memory.memorize(LINT)
    memory.import_(rules(repo, *texts.values(), TESTS, LINT), follow=True)
    ids = {name: by_text(memory)[text].id for name, text in texts.items()}
    memory.revise(ids["revised"], "My own words")
    memory.forget(ids["forgotten"])
    memory.forget(ids["purged"], purge=True)
    memory.memorize(TESTS)
    mine = [LINT, "My own words", TESTS]
    rules(repo, *texts.values(), TESTS, LINT, TABS)
    assert active(memory) == [TABS, *mine]
    rules(repo)
    assert active(memory) == mine
    rules(repo, *texts.values())
    assert active(memory) == mine
    assert memory.drop_source("AGENTS.md").archived == 0


def test_a_rule_that_two_files_state_stays_until_both_drop_it(memory, repo):
    memory.import_(rules(repo, TABS, TESTS), follow=True)
    memory.import_(rules(repo, TABS, LINT, name="CLAUDE.md"), follow=True)
    rules(repo, SPACES, TESTS)
    assert active(memory) == [SPACES, TABS, LINT, TESTS]
    rules(repo, LINT, name="CLAUDE.md")
    assert active(memory) == [SPACES, LINT, TESTS]


def test_a_followed_folder_and_its_includes(memory, repo, tmp_path):
    write(tmp_path / "notes", {"cache.md": "The cache is Redis", "queue.md": "The queue is SQS"})
    write(repo, {"CLAUDE.md": "@docs/style.md\n"})
    memory.import_(tmp_path / "notes", follow=True)
    memory.import_("CLAUDE.md", follow=True)
    ids = {text: it.id for text, it in by_text(memory).items()}
    write(tmp_path / "notes", {"cache.md": "Nothing alike", "deep/mail.md": "Mail goes by SES"})
    (tmp_path / "notes/queue.md").rename(tmp_path / "notes/jobs.md")
    rules(repo, TABS, name="docs/style.md")
    assert active(memory) == [TABS, "Mail goes by SES", "Nothing alike", "The queue is SQS"]
    assert by_text(memory)["Nothing alike"].id == ids["The cache is Redis"]
    assert by_text(memory)["The queue is SQS"].id == ids["The queue is SQS"]
    shutil.rmtree(tmp_path / "notes/deep")
    rules(repo, SPACES, name="docs/style.md")
    assert active(memory) == [SPACES, "Nothing alike", "The queue is SQS"]


def test_a_followed_file_that_becomes_a_link_out_of_the_checkout_is_not_read(memory, repo, tmp_path):
    memory.import_(file := rules(repo, TABS), follow=True)
    file.unlink()
    file.symlink_to(rules(tmp_path, "A private line"))
    assert active(memory) == [TABS]
    with pytest.raises(InvalidInput, match="leaves the checkout"):
        memory.import_("AGENTS.md")


def test_a_source_follows_a_checkout_that_has_moved(memory, home, repo, tmp_path):
    memory.import_(rules(repo, TABS), follow=True)
    moved = repo.rename(tmp_path / "moved")
    rules(moved, SPACES)
    assert active(Mnemo(home, moved)) == [SPACES]


def test_another_machine_gets_the_rules_and_does_not_follow_the_path(join, tmp_path):
    a, b = join("a"), join("b")
    a.import_(file := rules(tmp_path, TABS, TESTS), follow=True)
    a.export(tmp_path / "backup.tar.gz")
    a.sync(), b.sync()
    rules(tmp_path, TABS)
    assert (active(b), b.sources().sources) == ([TABS, TESTS], [])
    a.sync(), b.sync()
    assert active(b) == [TABS]
    with Mnemo(tmp_path / "restored", a.folder) as restored:
        restored.import_(tmp_path / "backup.tar.gz")
        assert (active(restored), restored.sources().sources) == ([TABS, TESTS], [])
        assert restored.import_(file).archived == 1


def test_teammates_on_one_database_and_two_branches_do_not_fight(on_postgres, machine, monkeypatch):
    ann, bob = machine("ann"), machine("bob")
    ann.env, bob.env = (os.environ | {"MNEMO_STORAGE_USER": name} for name in ("ann", "bob"))
    ann.import_(rules(ann.folder, TESTS, TABS), follow=True)
    bob.import_(rules(bob.folder, TESTS, LINT), follow=True)
    assert active(ann) == active(bob) == [TABS, LINT, TESTS]
    rules(ann.folder, TABS)
    assert active(ann) == [TABS, LINT]
    rules(bob.folder, TESTS, LINT, "Sign commits")
    assert active(bob) == active(ann) == [TABS, LINT, "Sign commits"]


def test_rules_that_the_first_release_imported_are_retired_too(memory, repo, tmp_path):
    old = [
        {"text": it, "type": "feedback", "imported_from": "AGENTS.md", "created_at": "2026-01-01"}
        for it in (TABS, TESTS)
    ]
    of_another = old[0] | {"text": LINT, "created_at": "2026-02-02"}
    memory.import_(lines(tmp_path / "old.jsonl", *old, of_another))
    shutil.rmtree(next(memory.home.glob("projects/*/state/sources")))
    assert memory.import_(rules(repo, TABS)).archived == 1
    assert active(memory) == [TABS, LINT]


def test_a_list_is_brought_up_to_date_unless_it_is_another_file_of_that_name(memory, tmp_path):
    path = tmp_path / "batch.jsonl"
    memory.import_(lines(path, {"id": 1, "text": TABS}, {"id": 2, "text": TESTS}))
    memory.import_(lines(path, {"id": 1, "text": LINT}, {"id": 2, "text": "Sign commits"}))
    assert len(active(memory)) == 4
    assert memory.import_(lines(path, {"id": 1, "text": LINT})).archived == 1
    assert active(memory) == [TABS, LINT, TESTS]
    assert memory.drop_source(path).archived == 3


def test_dropping_undoes_an_import_and_importing_again_redoes_it(backend, memory, tmp_path):
    memory.memorize(TABS)
    facts = lines(tmp_path / "m.jsonl", {"text": TABS}, {"text": TESTS}, {"text": LINT, "level": "global"})
    turns = lines(tmp_path / "t.jsonl", turn(1, "Where is the cache?"))
    memory.import_(facts), memory.import_(turns, format="turns")
    assert [(it.memories, it.conversations) for it in memory.sources().sources] == [(2, 0), (0, 1)]
    assert (memory.drop_source(facts).archived, memory.drop_source(turns).archived) == (2, 1)
    assert (active(memory), memory.episodes().episodes) == ([TABS], [])
    assert (memory.import_(facts).imported, memory.import_(turns, format="turns").imported) == (2, 1)
    assert (len(active(memory)), len(memory.episodes().episodes)) == (3, 1)
    with pytest.raises(NotFound):
        memory.drop_source("other.md")


def test_what_cannot_be_followed_is_refused(memory, tmp_path, monkeypatch):
    memory.export(tmp_path / "backup.tar.gz")
    for options in ({"path": tmp_path / "backup.tar.gz"}, {"format": "claude"}):
        with pytest.raises(UsageError):
            memory.import_(follow=True, **options)
    monkeypatch.setattr("mnemo.exchange.importing.MAX_FOLLOWED_PATHS", 2)
    write(tmp_path / "notes", {"a.md": "A", "b.md": "B"})
    with pytest.raises(InvalidInput, match="too large to follow"):
        memory.import_(tmp_path / "notes", follow=True)
    assert memory.sources().sources == []


def test_imported_pins_never_push_out_a_persons_own_or_pass_the_limit(memory, tmp_path):
    pins = (
        {"text": f"Pin {n} " + "word " * 300, "pinned": True, "created_at": "2020-01-01"} for n in range(9)
    )
    own = memory.memorize("Mine " + "word " * 300, pin=True)
    memory.import_(lines(tmp_path / "pins.jsonl", *pins))
    assert "5 pinned memories do not fit" in memory.warnings[0]
    context = memory.context()
    assert context.ids[0] == own.id
    assert len(context.text.encode()) <= 10_000
    assert context.text.endswith("[mnemo:end]")
