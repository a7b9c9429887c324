"""Whatever happens to a file under cache/, the answers stay right."""

import json
import random
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from mnemo import Mnemo
from mnemo.storage.sqlite.connection import DatabaseFiles
from mnemo.storage.sqlite.database import Database
from tests.helpers import commit

FACTS = {
    "heron": "The mascot is a heron",
    "tuesdays": "Deploys go out on Tuesdays",
    "postgres": "Orders live in Postgres",
    "fonts": "Ask Dana about the fonts",
}
# A crash must fail one test and not end the run, and damage must come from outside the process.
READER = """
import json, sys, threading
from support.word_vectors import WordVectors
from mnemo import Mnemo, workspace
from mnemo.storage.vectors import layer, searcher
workspace.open_embedder = lambda *_: WordVectors()
layer.FOLD_FROM, searcher.SCANNED_WHEN_COLD = 1, 0
memory = Mnemo(project=sys.argv[1])
for line in sys.stdin:
    memory.consolidate(index_only=True)
    found = {
        cue: [(r.kind, r.text) for r in memory.remember(cue, reinforce=False).results[:1]]
        for cue in [*sys.argv[2:], "cart_total"]
    }
    listed = memory.reflect(all=True)
    found["listed"] = sorted((m.text, m.type, m.tags) for m in [*listed.inbox, *listed.memories])
    found["tagged"] = memory.reflect(tags="heron").total
    if line.strip() == "close":
        memory.close()
    for timer in threading.enumerate():
        if isinstance(timer, threading.Timer):
            timer.join()
    print(json.dumps(found), flush=True)
"""


def flipped(content, dice):
    """One bit, where there is data and not padding."""
    changed = bytearray(content)
    if used := [position for position, byte in enumerate(content) if byte]:
        changed[dice.choice(used)] ^= 1 << dice.randrange(8)
    return bytes(changed)


DAMAGE = {
    "emptied": lambda _content, _dice: b"",
    "truncated": lambda content, dice: content[: dice.randrange(len(content) + 1)],
    "flipped": flipped,
    "scrambled": lambda content, dice: dice.randbytes(len(content)),
    "deleted": lambda _content, _dice: None,
}


@pytest.fixture
def ask(memory, repo, word_vectors):
    commit(repo, {"cart.py": "def cart_total(cart):\n    return sum(cart)\n"})
    memory.learn(capacity=0)
    for word, text in FACTS.items():
        memory.memorize(text, tags=word)
    memory.close()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", READER, repo, *FACTS], cwd=Path(__file__).parents[2], **pipes
    ) as reader:

        def ask(then):
            print(then, file=reader.stdin, flush=True)
            return json.loads(reader.stdout.readline() or f'"It ended with status {reader.wait()}"')

        yield ask
    assert reader.returncode == 0


@pytest.mark.parametrize("then", ["close", "stay open"])
@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_to_each_file_changes_no_answer(ask, home, kind, then):
    right, dice = ask(then), random.Random(kind)
    assert [right[word][0][1] for word in FACTS] == list(FACTS.values())
    assert right["cart_total"][0][0] == "code"

    def files():
        return sorted(
            (p for p in (home / "cache").rglob("*") if p.is_file()), key=lambda p: (p.parent, p.suffix)
        )

    assert {".db", ".codes", ".keys"} <= {path.suffix for path in files()}
    for position in list(range(len(files()))) * (3 if kind == "flipped" else 1):
        path = files()[position % len(files())]
        content = DAMAGE[kind](path.read_bytes(), dice)
        path.unlink() if content is None else path.write_bytes(content)
        assert ask(then) == right, path


def test_the_last_write_of_a_burst_is_covered_too(memory, home, no_model):
    for word in ("one", "two", "pelican"):
        memory.memorize(f"Fact {word}")
    memory.close()
    [index] = home.glob("cache/stores/*.db")
    # Only the keyword index holds the word without a space before it.
    index.write_bytes(damaged := re.sub(rb"(?<![ -])pelican", b"pelicon", content := index.read_bytes()))
    assert damaged != content
    assert [result.text for result in memory.remember("pelican").results] == ["Fact pelican"]


def test_a_flipped_keyword_in_a_large_index_loses_no_memory(memory, home, no_model):
    folder = Path(memory.memorize("Ask the pelican").path).parent
    for number in range(60):
        (folder / f"long-{number}.md").write_text(" ".join(f"word{number}x{n}" for n in range(900)))
    assert memory.reflect(all=True).total == 61
    memory.close()
    [index] = home.glob("cache/stores/*.db")
    index.write_bytes(damaged := re.sub(rb"(?<![ -])pelican", b"pelicaN", content := index.read_bytes()))
    assert damaged != content
    assert len(content) > 2 << 20
    assert [result.text for result in memory.remember("pelican").results] == ["Ask the pelican"]


@pytest.mark.parametrize("harm", ["flipped", "zeroed"])
def test_damage_to_the_end_of_a_long_memory_is_noticed(memory, home, no_model, harm):
    saved = memory.memorize(text := "Step after step. " * 900 + "The limit is 100")
    memory.close()
    [index] = home.glob("cache/stores/*.db")
    content = bytearray(index.read_bytes())
    at = content.index(b'is 100"') + 3
    if harm == "flipped":
        content[at] ^= 8
    else:
        content[at - at % 4096 : at - at % 4096 + 4096] = bytes(4096)
    index.write_bytes(content)
    assert memory.show(saved.id).text == text


def test_a_flipped_name_in_the_code_index_loses_no_definition(memory, home, repo, no_model):
    commit(repo, {"cart.py": "def cart_total(cart):\n    return sum(cart)\n"})
    memory.learn(capacity=0)
    [index] = home.glob("cache/code/*/index.db")
    index.write_bytes(index.read_bytes().replace(b"cart_total", b"cart_totam"))
    assert memory.remember("cart_total").results[0].symbol == "cart_total"


def test_no_write_stays_in_the_log_where_it_has_no_checksum(memory, home, no_model):
    for word in ("one", "two", "pelican"):
        memory.memorize(f"Fact {word}")
    for timer in threading.enumerate():
        if isinstance(timer, threading.Timer):
            timer.join()
    assert [log.stat().st_size for log in home.glob("cache/stores/*-wal")] == [0]


def test_damage_never_reaches_a_memory_file(memory, home, no_model):
    path = Path(memory.memorize("The limit is 100").path)
    memory.close()
    [index] = home.glob("cache/stores/*.db")
    index.write_bytes(index.read_bytes().replace(b"is 100", b"is 900"))
    memory.revise("the-limit-is-100", append="Per user.")
    assert path.read_text().endswith("The limit is 100\n\nPer user.\n")


def test_threads_lose_and_repeat_nothing_while_the_cache_keeps_vanishing(home, repo, word_vectors):
    written, failures = [], []

    def write(name):
        try:
            for count in range(12):
                with Mnemo(home, repo) as memory:
                    saved = memory.memorize(f"{name}{count}")
                    memory.revise(saved.id, append="revised")
                    written.append(f"{name}{count}\n\nrevised")
                    if count % 4 == 0:
                        shutil.rmtree(home / "cache", ignore_errors=True)
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=write, args=[name]) for name in ("ant", "bee", "cat", "dog")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures
    with Mnemo(home, repo) as memory:
        assert sorted(record.text for record in memory.reflect(all=True).memories) == sorted(written)
        assert memory.doctor().healthy


def test_a_flip_in_any_page_repeats_no_write(memory, home, word_vectors):
    saved = memory.memorize("The limit is 100")
    memory.close()
    [index] = home.glob("cache/stores/*.db")
    pages = index.stat().st_size // 4096
    for page in range(pages):
        memory.close()
        content = bytearray(index.read_bytes())
        content[page * 4096 + 4000] ^= 1
        index.write_bytes(content)
        memory.revise(saved.id, append="More.")
        assert memory.doctor(repair=True).healthy
    assert memory.show(saved.id).text.count("More.") == pages


def test_a_cache_that_is_deleted_while_its_log_is_emptied_is_made_again(tmp_path, monkeypatch):
    db = Database(tmp_path / "cache" / "words.db", "CREATE TABLE words (word)", 1)
    db.many("INSERT INTO words VALUES (?)", [["heron"]])
    stamps = DatabaseFiles.stamps

    def look_and_delete(files):
        seen = stamps(files)
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        return seen

    with monkeypatch.context() as patches:
        patches.setattr(DatabaseFiles, "stamps", look_and_delete)
        db.end_command()
    db.revalidate()
    assert db.query("SELECT word FROM words") == []
    assert db.path.exists()
    db.close()
