"""A vector layer against exact search."""

import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemo.config.keys import Quantization
from mnemo.errors import CacheDamaged
from mnemo.storage.sqlite.database import Database
from mnemo.storage.vectors import layer as layer_module
from mnemo.storage.vectors import searcher
from mnemo.storage.vectors.layer import VectorLayer, schema
from mnemo.storage.vectors.snapshot import Graph

OFF = Quantization()
MODES = [OFF, *(Quantization(True, bits) for bits in (1, 2, 3, 4))]
every_mode = pytest.mark.parametrize("mode", MODES, ids=["graph", "1-bit", "2-bit", "3-bit", "4-bit"])


@pytest.fixture(autouse=True)
def graph_at_once(monkeypatch):
    monkeypatch.setattr(layer_module, "WARM_AFTER", 0)
    monkeypatch.setattr(layer_module, "GRAPH_FROM", 0)


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def cloud(count, seed=0, dimension=128):
    """Clustered and off-centre, as embeddings are."""
    centres = np.random.default_rng(99).normal(0.3, 1, (40, dimension))
    chance = np.random.default_rng(seed)
    return unit(centres[chance.integers(40, size=count)] + chance.normal(0, 0.8, (count, dimension)))


def open_layer(folder, mode=OFF, model="a"):
    db = Database(folder / "cache" / "index.db", schema("test"), 1)
    layer = VectorLayer(db, "test")
    layer.quantization = mode
    layer.use_model(model)
    return db, layer


def filled(folder, mode=OFF, count=2000):
    db, layer = open_layer(folder, mode)
    vectors = cloud(count)
    layer.put(range(count), vectors)
    layer.compact()
    return db, layer, vectors


def snapshot_files(folder):
    return sorted((folder / "cache").glob("index.db.test.*"))


def kinds(folder):
    return {path.suffix for path in snapshot_files(folder)}


def recall(layer, vectors, keys=None, within=None):
    keys = np.arange(len(vectors)) if keys is None else keys
    shared = 0
    for cue in cloud(30, seed=7, dimension=vectors.shape[1]):
        found, cosines = layer.nearest(cue, 10, within)
        assert np.isin(found, keys).all()
        assert cosines == pytest.approx(vectors[found] @ cue, abs=1e-4)
        assert (np.diff(cosines) <= 0).all()
        shared += len(np.intersect1d(found, keys[np.argsort(-(vectors[keys] @ cue))[:10]]))
    return shared / 300


@every_mode
def test_snapshot_and_tail_agree_with_exact_search(tmp_path, mode):
    _, layer, vectors = filled(tmp_path, mode, 4000)
    assert kinds(tmp_path) == ({".keys", ".codes"} if mode.enabled else {".keys", ".codes", ".hnsw"})
    vectors = np.concatenate([vectors, cloud(300, seed=1)])
    layer.put(range(4000, 4300), vectors[4000:])
    assert recall(layer, vectors) >= 0.98
    some = np.arange(0, 4300, 7)
    assert recall(layer, vectors, some, within=some[::-1]) >= 0.98


@every_mode
def test_a_filter_applies_before_the_top_is_cut(tmp_path, mode):
    _, layer = open_layer(tmp_path, mode)
    cue = cloud(1)[0]
    layer.put(range(4000), unit(cue + 0.1 * cloud(4000, seed=1)))
    layer.put(range(4000, 4005), unit(cloud(5, seed=2) - cue))
    layer.compact()
    for within in (range(4000, 4005), range(4000, 9000)):
        found, _ = layer.nearest(cue, 3, within)
        assert len(found) == 3
        assert found.min() >= 4000
    assert not len(layer.nearest(cue, 3, range(5000, 9000))[0])
    assert not len(layer.nearest(cue, 3, [])[0])


@every_mode
def test_removal_down_to_nothing(tmp_path, mode):
    _, layer, vectors = filled(tmp_path, mode)
    layer.remove(range(0, 2000, 2))
    assert recall(layer, vectors, np.arange(1, 2000, 2)) >= 0.98
    layer.remove(range(1995))
    assert sorted(layer.nearest(vectors[0], 10)[0]) == [1995, 1997, 1999]
    layer.remove(range(2000))
    assert not len(layer.nearest(vectors[0], 10)[0])
    layer.compact()
    assert (layer.count(), snapshot_files(tmp_path)) == (0, [])


@every_mode
@pytest.mark.parametrize("dimension", [3, 100])
def test_any_dimension_any_key_and_identical_vectors(tmp_path, mode, dimension):
    _, layer = open_layer(tmp_path, mode)
    same, other = np.eye(dimension, dtype=np.float32)[:2]
    layer.put(range(1100), np.tile(same, (1100, 1)))
    layer.compact()
    assert len(layer.nearest(same, 5000)[0]) == 1100
    layer.put([-(2**63), 2**63 - 1], np.stack([other, -same]))
    layer.scrub()
    layer.compact()
    assert layer.nearest(other, 1)[0].tolist() == [-(2**63)]
    assert layer.nearest(-same, 1)[0].tolist() == [2**63 - 1]


@every_mode
def test_thousands_of_near_copies_do_not_hide_the_rest(tmp_path, mode):
    _, layer = open_layer(tmp_path, mode)
    copies = unit(np.repeat(cloud(3, seed=5), 1000, axis=0) + 0.02 * cloud(3000, seed=6))
    vectors = np.random.default_rng(0).permutation(np.concatenate([copies, cloud(400)]))
    layer.put(range(len(vectors)), vectors)
    layer.compact()
    assert min(layer.nearest(vector, 1)[1][0] for vector in cloud(400)) > 0.999


@every_mode
def test_a_lone_vector_far_from_a_crowd_is_found(tmp_path, mode):
    _, layer = open_layer(tmp_path, mode)
    chance = np.random.default_rng(0)
    outliers = unit(chance.normal(size=(60, 128)))
    crowd = unit(cloud(1) + cloud(3000, seed=1))
    layer.put(range(-60, 0), outliers)
    layer.put(range(3000), crowd)
    layer.compact()
    # Each cue is nearest to its loner, but leans to the crowd, where a walk of the graph ends.
    cues = unit(outliers + unit(chance.normal(size=outliers.shape)) + 0.7 * crowd[:60])
    best = (cues @ np.concatenate([outliers, crowd]).T).argmax(axis=1) - 60
    assert (best < 0).sum() > 40
    assert [layer.nearest(cue, 1)[0][0] for cue in cues[best < 0]] == best[best < 0].tolist()


def test_switching_quantization_loses_nothing(tmp_path):
    _, layer, vectors = filled(tmp_path)
    stored = layer.get(range(2000))
    sizes = []
    for mode in [*MODES[1:], OFF]:
        layer.quantization = mode
        assert recall(layer, vectors) >= 0.98
        layer.compact()
        assert recall(layer, vectors) >= 0.98
        sizes.append(sum(path.stat().st_size for path in snapshot_files(tmp_path)))
    assert sizes[0] < sizes[1] < sizes[3] < sizes[4]
    assert (layer.get(range(2000)) == stored).all()


@pytest.mark.parametrize("mode", MODES[:3])
@pytest.mark.parametrize("damage", ["empty", "truncate", "flip", "delete"])
def test_a_damaged_snapshot_changes_no_answer_and_is_replaced(tmp_path, mode, damage):
    _, _, vectors = filled(tmp_path, mode, 1200)
    for position in range(3 - mode.enabled):
        path = snapshot_files(tmp_path)[position]
        data = path.read_bytes()
        flipped = data[:9] + bytes([data[9] ^ 64]) + data[10:]
        path.write_bytes({"truncate": data[: len(data) // 2], "flip": flipped}.get(damage, b""))
        if damage == "delete":
            path.unlink()
        _, layer = open_layer(tmp_path, mode)
        assert recall(layer, vectors) >= 0.98
        layer.compact()
        assert len(snapshot_files(tmp_path)) == 3 - mode.enabled
        assert not path.exists()


def test_a_damaged_row_discards_the_database(tmp_path):
    db, layer, vectors = filled(tmp_path, count=10)
    packed = db.value("SELECT vector FROM test_vectors WHERE key = 3")
    db.close()
    db.path.write_bytes(db.path.read_bytes().replace(packed, bytes([packed[0] ^ 1]) + packed[1:]))
    with pytest.raises(CacheDamaged):
        layer.nearest(vectors[0], 3)
    assert layer.count() == 0


def test_another_connections_writes_folds_and_rebuild_are_noticed(tmp_path):
    db, reader, vectors = filled(tmp_path)
    assert reader.nearest(vectors[5], 1)[0] == [5]
    other, writer = open_layer(tmp_path)
    writer.put([5, 9000], np.stack([-vectors[5], vectors[5]]))
    assert reader.nearest(vectors[5], 1)[0] == [9000]
    writer.put(range(2000, 3500), cloud(1500, seed=3))
    writer.compact()
    assert reader.nearest(-vectors[5], 1)[0] == [5]
    other.discard()
    writer.use_model("a")
    writer.put([1], vectors[:1])
    db.revalidate()
    assert reader.nearest(vectors[5], 5)[0].tolist() == [1]
    assert snapshot_files(tmp_path) == []


def test_models_never_mix(tmp_path):
    _, old, vectors = filled(tmp_path)
    old.nearest(vectors[0], 1)
    _, new = open_layer(tmp_path, model="b")
    assert (new.count(), snapshot_files(tmp_path)) == (0, [])
    new.put([1], vectors[:1])
    old.put([2], vectors[:1])
    assert new.nearest(vectors[0], 5)[0].tolist() == [1]
    assert not len(old.nearest(vectors[0], 5)[0])
    assert old.get([1]).shape == (1, 0)


def test_a_rolled_back_vector_is_forgotten(tmp_path):
    db, layer, vectors = filled(tmp_path, count=200)
    cue = -vectors[0]
    with pytest.raises(KeyError), db.transaction():
        layer.put([500], cue[None])
        assert layer.nearest(cue, 1)[0] == [500]
        raise KeyError
    assert layer.nearest(cue, 1)[0] != [500]
    layer.put([501], cue[None])
    assert layer.nearest(cue, 1)[0] == [501]


def test_a_short_lived_process_does_not_load_the_graph(tmp_path, monkeypatch):
    _, layer, vectors = filled(tmp_path)
    monkeypatch.setattr(layer_module, "WARM_AFTER", 2)
    used, propose = [], Graph.propose
    monkeypatch.setattr(Graph, "propose", lambda *arguments: used.append(1) or propose(*arguments))
    for expected in (0, 0, 1, 2):
        assert layer.nearest(vectors[8], 1)[0] == [8]
        assert len(used) == expected


def test_a_long_tail_is_searched_without_a_fold(tmp_path, monkeypatch):
    monkeypatch.setattr(searcher, "LONGEST_TAIL", 500)
    _, layer, vectors = filled(tmp_path)
    vectors = np.concatenate([vectors, cloud(1000, seed=1)])
    layer.put(range(2000, 3000), vectors[2000:])
    assert recall(layer, vectors) >= 0.98


def test_a_fold_with_little_to_do_writes_nothing(tmp_path):
    _, layer, vectors = filled(tmp_path)
    before = snapshot_files(tmp_path)
    layer.put([7000], vectors[:1])
    layer.remove([3])
    layer.compact()
    assert snapshot_files(tmp_path) == before
    assert {path.stat().st_mode & 0o777 for path in before} == {0o600}


def test_a_quick_fold_builds_no_graph_and_keeps_one_that_is_nearly_current(tmp_path):
    _, layer = open_layer(tmp_path)
    layer.put(range(5000), cloud(5000))
    layer.compact(quick=True)
    assert kinds(tmp_path) == {".keys", ".codes"}
    layer.compact()
    before = snapshot_files(tmp_path)
    layer.put(range(5000, 6100), cloud(1100, seed=1))
    layer.compact(quick=True)
    assert snapshot_files(tmp_path) != before
    assert ".hnsw" in kinds(tmp_path)
    assert recall(layer, np.concatenate([cloud(5000), cloud(1100, seed=1)])) >= 0.98


def test_a_fold_that_cannot_write_leaves_the_old_snapshot(tmp_path, monkeypatch):
    _, layer, vectors = filled(tmp_path)
    before = snapshot_files(tmp_path)
    vectors = np.concatenate([vectors, cloud(1100, seed=1)])
    layer.put(range(2000, 3100), vectors[2000:])
    monkeypatch.setattr(Graph, "save", lambda _graph, path: (path / "below-a-file").touch())
    layer.compact()
    assert snapshot_files(tmp_path) == before
    assert recall(layer, vectors) >= 0.98


def test_a_scrub_keeps_a_graph_only_if_nothing_in_it_was_removed(tmp_path):
    _, layer, vectors = filled(tmp_path, count=5000)
    layer.put([9000], vectors[:1])
    layer.remove([9000])
    layer.scrub()
    assert ".hnsw" in kinds(tmp_path)
    assert not layer.compact()
    layer.remove([3])
    layer.put(range(5000, 6100), cloud(1100, seed=1))
    assert layer.compact()
    layer.scrub()
    assert kinds(tmp_path) == {".keys", ".codes"}


def test_a_scrub_during_a_fold_leaves_no_removed_vector(tmp_path, monkeypatch):
    _, layer = open_layer(tmp_path)
    layer.put(range(1500), cloud(1500))
    secret, save = layer.get([77]).tobytes(), Graph.save

    def purge_then_save(graph, path):
        _, other = open_layer(tmp_path)
        other.remove([77])
        other.scrub()
        save(graph, path)
        assert secret in path.read_bytes()

    monkeypatch.setattr(Graph, "save", purge_then_save)
    layer.compact()
    assert kinds(tmp_path) == {".keys", ".codes"}


def test_nothing_is_saved_where_the_cache_cannot_be_written(tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    db, layer, vectors = filled(tmp_path)
    layer.scrub()
    assert not db.on_disk
    assert recall(layer, vectors) == 1


def test_threads_search_while_others_write_and_fold(tmp_path):
    _, layer, vectors = filled(tmp_path)
    misses = []

    def work(first):
        for key in range(first, first + 60):
            vector = cloud(1, seed=key)
            layer.put([key], vector)
            if layer.nearest(vector[0], 1)[0] != [key] or layer.nearest(vectors[4], 1)[0] != [4]:
                misses.append(key)
            if key % 50 == 0:
                layer.scrub()
                layer.compact()

    threads = [threading.Thread(target=work, args=(first,)) for first in (3000, 4000, 5000)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (misses, layer.count()) == ([], 2180)


KEYS = st.lists(st.integers(0, 40), max_size=25, unique=True)


@settings(max_examples=40)
@given(st.sampled_from(MODES), st.lists(st.tuples(st.sampled_from(["put", "put", "remove", "fold"]), KEYS)))
def test_any_history_matches_a_dictionary(tmp_path_factory, mode, steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layer_module, "FOLD_FROM", 4)
        _, layer = open_layer(tmp_path_factory.mktemp("layer"), mode)
        expected = {}
        for seed, (action, keys) in enumerate(steps):
            vectors = cloud(len(keys), seed)
            if action == "put":
                layer.put(keys, vectors)
                expected.update(zip(keys, vectors, strict=True))
            elif action == "remove":
                layer.remove(keys)
                expected = {key: vector for key, vector in expected.items() if key not in keys}
            else:
                layer.compact()
            cue = cloud(1, seed + 1000)[0]
            best = sorted((vector @ cue for vector in expected.values()), reverse=True)[:5]
            assert layer.nearest(cue, 5)[1] == pytest.approx(best, abs=1e-4)
            assert layer.count() == len(expected)
