"""`doctor` finds each kind of trouble and names its remedy, and `--repair` puts derived state right."""

import json
import os
import threading
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from mnemo import Mnemo
from mnemo.storage.home import Home
from mnemo.storage.local import repair
from mnemo.storage.sqlite.connection import connect
from tests.helpers import commit, files_holding, snapshot


def failed(diagnosis):
    assert all(check.remedy for check in diagnosis.checks if check.status != "ok")
    found = {check.name: check.detail for check in diagnosis.checks if check.status == "failed"}
    assert diagnosis.healthy == (not found)
    return found


def memory_files(home):
    return {
        path: (content, path.stat().st_mtime_ns)
        for path, content in snapshot(home).items()
        if path.suffix == ".md"
    }


def test_a_fresh_home_is_healthy_and_stays_absent(cli, home):
    checks = {check["name"]: check for check in cli("doctor", "--repair")["checks"]}
    assert "384 dimensions" in checks["model"]["detail"]
    assert (checks["hooks"]["status"], checks["hooks"]["remedy"]) == ("notice", "Run: mnemo install")
    assert {
        "device",
        "files",
        "index",
        "vectors",
        "queue",
        "background",
        "permissions",
        "disk",
    } < checks.keys()
    assert not home.exists()


def test_invalid_settings_fail_with_status_1_and_the_rest_is_still_told(cli, home):
    Home(home).record_failure("consolidate", "It fell over.")
    (home / "mnemo.toml").write_text('[recall]\nbudget = "lots"\n')
    done = cli.run("doctor")
    checks = {check["name"]: check for check in json.loads(done.stdout)["data"]["checks"]}
    assert done.returncode == 1
    assert "recall.budget" in checks["settings"]["detail"]
    assert "It fell over." in checks["background"]["detail"]
    assert checks["permissions"]["status"] == "ok"


def test_a_missing_model_fails_alone_and_repair_goes_on(memory, tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    monkeypatch.setenv("MNEMO_EMBEDDING_MODEL", str(tmp_path / "model"))
    memory.memorize("The mascot is a heron")
    diagnosis = memory.doctor(repair=True)
    assert failed(diagnosis).keys() == {"model"}
    assert diagnosis.repaired == ["Rebuilt the project store's index."]


def test_unreadable_files_and_an_open_home_are_named(memory, home, no_model):
    folder = Path(memory.memorize("Seed").path).parent
    (folder / "broken.md").write_text("---\nname: [unclosed\n---\nFerrets run\n")
    (abandoned := folder / "state/.1.mnemo-tmp").touch()
    os.utime(abandoned, (0, 0))
    home.chmod(0o755)
    Home(home).record_failure("sync", "No route.")
    assert failed(memory.doctor()).keys() == {"files", "permissions", "background"}
    [(name, detail)] = failed(memory.doctor(repair=True)).items()
    assert (name, "broken.md" in detail) == ("files", True)
    assert (home.stat().st_mode & 0o777, abandoned.exists()) == (0o700, False)


@pytest.mark.parametrize(
    ("damage", "computed"),
    [
        ("UPDATE memories SET status = 'archived' WHERE number = 1", 0),
        ("DELETE FROM memories WHERE number = 1", 0),
        ("DELETE FROM labels", 0),
        ("INSERT INTO memory_terms (memory_terms) VALUES ('delete-all')", 0),
        ("DELETE FROM episode_passages", 1),
        ("DELETE FROM memory_vectors WHERE key = (SELECT min(key) FROM memory_vectors)", 1),
        ("UPDATE memory_vectors SET vector = zeroblob(length(vector))", 2),
    ],
)
def test_silent_damage_is_found_and_repaired_with_the_intact_vectors(
    memory, home, word_vectors, damage, computed
):
    memory.memorize("The mascot is a heron", tags="birds"), memory.memorize("Deploys go out on Tuesdays")
    memory.report("s1", "We chose the fonts")
    assert not failed(memory.doctor())
    with closing(connect(str(*home.glob("cache/stores/*.db")))) as db:
        db.execute(damage)
    assert failed(memory.doctor()).keys() == {"index"}

    before = memory_files(home)
    diagnosis = memory.doctor(repair=True)
    assert not failed(diagnosis)
    assert diagnosis.repaired[1:] == [f"Computed the missing vectors: {computed}."] * bool(computed)
    assert memory.remember("mascot", tags="birds").results[0].text == "The mascot is a heron"
    assert memory_files(home) == before


def test_repair_under_a_live_reader_rebuilds_the_code_and_embeds_nothing(memory, cli, repo, home):
    commit(repo, {"cart.py": "def cart_total(cart):\n    return sum(cart)\n"})
    memory.learn(capacity=0), memory.memorize("Deploys go out on Tuesdays")
    indexes = {path: path.stat().st_ino for path in home.glob("cache/**/*.db") if path.name != "vectors.db"}
    answers, done = [], threading.Event()

    def read():
        while not done.wait(0.05):
            found = (
                memory.remember(cue, reinforce=False).results
                for cue in ("which day do we release", "cart_total")
            )
            answers.append([results[0].kind for results in found])

    reader = threading.Thread(target=read)
    reader.start()
    try:
        repaired = cli("doctor", "--repair")["repaired"]
        assert reader.is_alive()
    finally:
        done.set()
        reader.join()
    rebuilt = ("project store's index", "code index", "index of commits")
    assert repaired == [f"Rebuilt the {part}." for part in rebuilt]
    assert answers
    assert all(answer == ["memory", "code"] for answer in answers)
    assert len(indexes) == 3
    assert all(path.stat().st_ino != inode for path, inode in indexes.items())
    assert cli("show", memory.memorize("Written after the swap").id)["text"] == "Written after the swap"


def test_what_is_written_or_purged_during_a_repair_stays_so(memory, home, repo, word_vectors, monkeypatch):
    doomed = memory.memorize("The target is xylophonix")
    carry = repair._carry_vectors

    def meanwhile(old, fresh, collection):
        carry(old, fresh, collection)
        if collection == "episodes":
            Mnemo(home, repo).forget(doomed.id, purge=True), Mnemo(home, repo).memorize("Otters swim")

    monkeypatch.setattr(repair, "_carry_vectors", meanwhile)
    assert not failed(memory.doctor(repair=True))
    assert [record.text for record in memory.reflect(all=True).memories] == ["Otters swim"]
    assert not files_holding(home, "xylophon")


def test_on_postgres_the_checks_that_apply_are_made(on_postgres, home, repo, no_model, monkeypatch):
    with Mnemo(home, repo) as memory:
        memory.memorize("The mascot is a heron")
        diagnosis = memory.doctor(repair=True)
        assert not failed(diagnosis)
        assert "1 in long-term memory" in repr(diagnosis)
        monkeypatch.setenv("MNEMO_DATABASE_URL", on_postgres.replace("?", "_missing?"))
        assert failed(memory.doctor()).keys() == {"storage"}


def test_more_memories_than_any_limit_are_all_listed_exported_repaired_and_forgotten(
    memory, tmp_path, no_model, monkeypatch
):
    def lowered(connection):
        connection.limit(apsw.SQLITE_LIMIT_VARIABLE_NUMBER, 1200)

    monkeypatch.setattr(apsw, "connection_hooks", [lowered])
    monkeypatch.setattr("mnemo.storage.local.mirror.ORDINARY_FILES", 1200)
    monkeypatch.setattr(os, "fsync", lambda _: None)  # Counts are the point, and this is most of the time.
    monkeypatch.setattr("mnemo.background.start", lambda *_: None)
    folder = Path(memory.memorize("Seed").path).parent
    for number in range(2499):
        (folder / f"{number}.md").write_text(f"n{number}")
    assert len(memory.reflect(all=True).memories) == 2500
    assert memory.export(tmp_path / "all.jsonl").exported == 2500
    assert len((tmp_path / "all.jsonl").read_bytes().splitlines()) == 2500
    assert not failed(memory.doctor(repair=True))
    assert memory.forget_many(types="project", yes=True).forgotten == 2500
    assert (memory.reflect(all=True).total, len(os.listdir(folder / "archive"))) == (0, 2500)


def test_repair_leaves_no_second_copy_of_an_index(memory, home, word_vectors):
    memory.memorize("The mascot is a heron")
    [index] = home.glob("cache/stores/*.db")
    (killed := index.with_suffix(".rebuild")).mkdir()
    (killed / index.name).write_text("What a killed repair left")
    assert not failed(memory.doctor(repair=True))
    assert not killed.exists()
