"""The local index of passages, terms and vectors."""

import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemo.errors import CacheDamaged
from mnemo.storage.backend import POSITION_BITS, Found, IndexSize
from mnemo.storage.local.search import LocalIndex, schema
from mnemo.storage.sqlite.database import Database
from mnemo.text.passages import Passage
from tests.helpers import files_holding

WHEN = datetime(2026, 3, 14, 9, 30, 0, 123456, tzinfo=UTC)


def passage(text, terms=None):
    return Passage(text, text, tuple(text.split() if terms is None else terms), WHEN, None, None)


def key(number, position=0):
    return number << POSITION_BITS | position


def open_index(folder):
    db = Database(folder / "cache" / "index.db", schema("test"), 1)
    return db, LocalIndex(db, "test")


def embed_pending(index, model="a", dimension=64):
    index.use_model(model)
    pending = index.pending(10**6)
    vectors = np.random.default_rng(len(pending)).normal(size=(len(pending), dimension)).astype(np.float32)
    index.set_vectors(model, pending, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    return [text for _, text in pending]


@pytest.fixture
def index(tmp_path):
    return open_index(tmp_path)[1]


def test_passages_come_back_in_the_order_asked(index):
    index.replace(2, "talk", [passage("one"), Passage("two", "Ann: two", ("two",), WHEN, "t2", "Ann")])
    index.replace(1, "fact", [passage("three")])
    assert index.passages(np.array([key(2, 1), key(9), key(1)])) == [
        Found(key(2, 1), "talk", "two", WHEN, "t2", "Ann"),
        Found(key(1), "fact", "three", WHEN, None, None),
    ]
    assert index.keys_of(["talk", "nobody", "fact"]).tolist() == [key(1), key(2), key(2, 1)]
    assert index.keys_of([]).tolist() == []
    assert index.pending(2) == [(key(2, 1), "Ann: two"), (key(2), "one")]
    assert index.vectors(np.array([key(1)])).shape == (1, 0)


TERMS = st.sampled_from(["a", "A", "^41", "c++", "don't", '"', "*", "src/db.py", "连接", "é", "a\0b", "AND"])
OWNERS = st.lists(st.tuples(st.integers(1, 4), st.lists(st.lists(TERMS, max_size=6), max_size=4)), max_size=8)


@settings(max_examples=60)
@given(OWNERS, TERMS)
def test_postings_and_sizes_match_a_count(tmp_path_factory, writes, term):
    _, index = open_index(tmp_path_factory.mktemp("index"))
    for number, passages in writes:
        index.replace(number, f"owner-{number}", [passage(" ".join(terms), terms) for terms in passages])
    live = {
        key(number, position): Counter(terms)
        for number, passages in sorted(dict(writes).items())
        for position, terms in enumerate(passages)
    }
    postings = index.postings(term)
    expected = [(at, terms[term], terms.total()) for at, terms in live.items() if terms[term]]
    assert list(zip(postings.keys, postings.counts, postings.lengths, strict=True)) == expected
    assert index.frequencies([term, "absent", ""]) == [len(expected), 0, 0]
    owners = sum(map(bool, dict(writes).values()))
    assert index.size() == IndexSize(owners, len(live), sum(t.total() for t in live.values()), len(live))


def test_another_connections_write_shows_in_terms_just_read(tmp_path, index):
    index.replace(1, "fact", [passage("limit low")])
    assert (index.frequencies(["low", "high"]), len(index.postings("high").keys)) == ([1, 0], 0)
    open_index(tmp_path)[1].replace(1, "fact", [passage("limit high")])
    assert (index.frequencies(["low", "high"]), len(index.postings("high").keys)) == ([0, 1], 1)


def test_a_flipped_bit_in_a_passage_is_not_shown(tmp_path):
    db, index = open_index(tmp_path)
    index.replace(1, "talk", [passage("The limit is 100", ["limit"])])
    db.close()
    db.path.write_bytes(db.path.read_bytes().replace(b"is 100", b"is 500"))
    with pytest.raises(CacheDamaged):
        index.passages(np.array([key(1)]))
    assert index.size().passages == 0


def test_a_long_passage_has_its_length_capped(index):
    index.replace(1, "long", [passage("word " * 400)])
    postings = index.postings("word")
    assert (postings.keys[0], postings.counts[0], postings.lengths[0]) == (key(1), 400, 255)


def test_known_text_keeps_its_vector(index):
    index.replace(1, "talk", [passage("one"), passage("two")])
    embed_pending(index)
    before = index.vectors(index.keys_of(["talk"]))
    index.replace(1, "talk", [passage("zero"), passage("one"), passage("two")])
    assert (index.vectors(index.keys_of(["talk"])) == np.vstack([np.zeros(64), before])).all()
    assert embed_pending(index) == ["zero"]
    index.remove(1)
    index.replace(7, "restored", [passage("two")])
    assert index.size().pending == 0
    assert index.nearest(before[1], 5)[0].tolist() == [key(7)]


def test_a_late_vector_of_old_text_or_another_model_is_dropped(index):
    index.use_model("a")
    index.replace(1, "fact", [passage("old")])
    pending, vectors = index.pending(5), np.eye(1, 64, dtype=np.float32)
    index.replace(1, "fact", [passage("new")])
    index.set_vectors("a", pending, vectors)
    index.set_vectors("b", index.pending(5), vectors)
    assert index.size().pending == 1


def test_another_model_or_dimension_makes_everything_pending(index):
    index.replace(1, "kept", [passage("one")])
    index.replace(2, "gone", [passage("two")])
    embed_pending(index)
    index.remove(2)
    assert embed_pending(index, "b") == ["one"]
    index.replace(2, "gone", [passage("two")])
    assert embed_pending(index, "b", dimension=32) == ["two"]
    assert embed_pending(index, "b", dimension=32) == ["one"]
    assert index.size().pending == 0


@pytest.mark.parametrize("others", [0, 1500])
def test_scrub_leaves_no_trace(tmp_path, others):
    db, index = open_index(tmp_path)
    index.replace(1, "secret", [passage("zebracrossing")])
    index.replace(2, "rest", [passage(f"filler {number}") for number in range(others)])
    embed_pending(index)
    index.compact()
    vector = index.vectors(np.array([key(1)])).tobytes()
    packed = db.value("SELECT vector FROM test_vectors WHERE key = ?", (key(1),))
    index.remove(1)
    index.scrub()
    db.scrub()
    assert files_holding(tmp_path, "ebracrossing") == []
    for path in (tmp_path / "cache").iterdir():
        assert vector not in path.read_bytes()
        assert packed not in path.read_bytes()
    assert index.frequencies(["filler"]) == [others]


def test_disk_follows_live_rows_through_50_000_reinserts(tmp_path):
    db, index = open_index(tmp_path)
    sizes = []
    for turn in range(40):
        with db.transaction():
            for number in range(1250):
                index.replace(number, f"fact-{number}", [passage(f"limit {number} is now v{turn}x{number}")])
        embed_pending(index, dimension=8)
        if turn % 8 == 1:
            index.compact()
            db.query("PRAGMA wal_checkpoint(TRUNCATE)")
            sizes.append(sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()))
    assert index.size() == IndexSize(1250, 1250, 6250, 0)
    assert max(sizes) < 2 * sizes[0]


def test_writing_does_not_import_numpy(tmp_path):
    program = f"""
import sys, datetime, pathlib
from mnemo.storage.sqlite.database import Database
from mnemo.storage.local.search import LocalIndex, schema
from mnemo.text.passages import Passage
index = LocalIndex(Database(pathlib.Path({str(tmp_path)!r}) / "index.db", schema("test"), 1), "test")
index.use_model("a")
index.replace(1, "fact", [Passage("a", "a", ("a",), datetime.datetime.now(datetime.UTC), None, None)])
index.remove(1), index.size(), index.pending(1), index.compact(), index.scrub()
assert "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
