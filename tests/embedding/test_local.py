"""Models on this machine: the default, models by name, and folders."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from mnemo.embedding import local
from mnemo.embedding.convert import to_onnx
from mnemo.embedding.encoding import Tokens
from mnemo.embedding.onnx_engine import OnnxGraph
from mnemo.embedding.rerank import rerank
from mnemo.errors import ConfigError, ModelUnavailable
from tests.embedding.parts import WIDTH, embedder, module, needs_torch, tiny_model, write_json

PROVIDERS = ["onnx", pytest.param("torch", marks=needs_torch)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "model"


def cosine(one, other):
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


def token_states(folder, text):
    return OnnxGraph(to_onnx(folder))(Tokens(folder, 16).encode(text))[0]


def test_nothing_heavy_is_imported_before_use_and_never_torch():
    embedder().embed_cue("downloaded")
    code = """if True:
        import os, sys
        from mnemo.config import keys
        from mnemo.embedding import open_embedder
        embedder = open_embedder(keys.Embedding(), os.environ)
        assert embedder.model and not {"numpy", "onnxruntime", "tokenizers"} & set(sys.modules)
        embedder.embed(["a text"] * 40)
        assert not {"torch", "huggingface_hub", "onnx"} & set(sys.modules)
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    """
    env = {**os.environ, "ORT_DISABLE_TELEMETRY": "0"}
    process = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


def test_the_default_reads_256_tokens_however_they_are_spaced():
    ends = " kitten", " volcano"
    read, unread, spaced = (
        embedder().embed([start + end for end in ends]) for start in ("a " * 250, "a " * 254, " " * 9000)
    )
    assert not np.array_equal(*read)
    assert np.array_equal(*unread)
    assert np.array_equal(spaced, embedder().embed(ends))


@needs_torch
@pytest.mark.parametrize(("model", "least"), [("", 0.975), ("intfloat/e5-small-v2", 0.995)])
def test_int8_agrees_with_full_precision(model, least):
    texts = ["never mock the database", "def retry(times): sleep(2 ** times) " * 8, "Où est la gare ?"]
    ours, exact = (
        embedder(provider=name, model=model, device="cpu").embed(texts) for name in ("onnx", "torch")
    )
    assert (ours * exact).sum(1).min() > least


def test_a_multilingual_model_matches_across_languages():
    model = embedder(model="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    stored = model.embed(["The database password changes monthly", "We deploy on Fridays", "Cats like fish"])
    cues = ["Wann ändert sich das Passwort der Datenbank?", "金曜日にデプロイします", "Кошки любят рыбу"]
    assert [(stored @ model.embed_cue(cue)).argmax() for cue in cues] == [0, 1, 2]


def test_the_reranker_puts_the_answer_first():
    texts = ["Cats purr.", "Staging runs on port 8443.", "Production runs on port 443.", "port " * 100_000]
    scores = rerank("which port does staging use", texts, os.environ)
    assert scores[1] > 0 > scores[0]
    assert scores[1] == max(scores)
    assert rerank("anything", [], os.environ) == []


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode_mean_tokens": True}, lambda states: states.mean(0)),
        ({"pooling_mode_cls_token": True}, lambda states: states[0]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.max(0)),
        ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
        ({"pooling_mode": "weightedmean"}, lambda states: np.arange(1, 6) @ states),
        (
            {"pooling_mode": ["cls", "mean_sqrt_len_tokens"]},
            lambda states: np.concatenate([states[0], states.sum(0) / 5**0.5]),
        ),
    ],
)
def test_a_model_is_pooled_its_own_way(folder, provider, pooling, expected):
    model = embedder(provider=provider, model=tiny_model(folder, pooling=pooling))
    vector = model.embed(["red cat dog", "bird " * 9])[0]
    assert cosine(vector, expected(token_states(folder, "red cat dog"))) > 0.999


@needs_torch
def test_roberta_positions_and_length_agree_with_torch(folder):
    model = tiny_model(folder, kind="xlm-roberta")
    texts = ["red cat", "green dog bird " * 20]
    ours, exact = (embedder(provider=name, model=model).embed(texts) for name in ("onnx", "torch"))
    assert (ours * exact).sum(1).min() > 0.999


def test_prefixes_and_length_come_from_the_model_unless_configured(folder):
    plain = embedder(model=tiny_model(folder.with_name("plain")))
    tiny_model(folder)
    prompts = {"prompts": {"query": "ask ", "document": "doc "}}
    write_json(folder, {"config_sentence_transformers.json": prompts})
    write_json(folder, {"sentence_bert_config.json": {"max_seq_length": 4}})
    model = embedder(model=str(folder))
    assert np.array_equal(model.embed_cue("cat dog"), plain.embed_cue("ask cat"))
    assert np.array_equal(model.embed(["cat dog"]), plain.embed(["doc cat"]))
    configured = embedder(model=str(folder), query_prefix="red ", document_prefix="blue ")
    assert np.array_equal(configured.embed_cue("cat"), plain.embed_cue("red cat"))
    assert np.array_equal(configured.embed(["cat"]), plain.embed(["blue cat"]))


@pytest.mark.parametrize(("mode", "counted"), [("mean", slice(3, None)), ("cls", slice(3, 4))])
def test_a_prefix_can_be_left_out_of_pooling(folder, mode, counted):
    tiny_model(folder, pooling={"pooling_mode": mode, "include_prompt": False})
    vector = embedder(model=str(folder), query_prefix="ask red ").embed_cue("cat")
    assert cosine(vector, token_states(folder, "ask red cat")[counted].mean(0)) > 0.9999


def test_a_dense_layer_follows_pooling(folder):
    tiny_model(folder)
    modules = [module("Transformer", ""), module("Pooling", "1_Pooling"), module("Dense", "2_Dense")]
    write_json(folder, {"modules.json": modules, "2_Dense/config.json": {"activation_function": "nn.Tanh"}})
    weight = np.random.default_rng(0).normal(size=(8, WIDTH)).astype(np.float32)
    save_file({"linear.weight": weight}, folder / "2_Dense/model.safetensors")
    expected = np.tanh(weight @ token_states(folder, "cat").mean(0))
    assert cosine(embedder(model=str(folder)).embed_cue("cat"), expected) > 0.9999


def test_a_folder_with_only_a_graph_is_run_as_it_is(folder):
    expected = embedder(model=tiny_model(folder)).embed_cue("cat")
    (folder / "model.onnx").write_bytes(to_onnx(folder))
    (folder / "model.safetensors").unlink()
    assert np.array_equal(embedder(model=str(folder)).embed_cue("cat"), expected)


def test_a_folder_is_another_model_when_its_content_changes_and_only_then(folder):
    before = embedder(model=tiny_model(folder))
    name, vector = before.model, before.embed_cue("cat")
    shutil.copytree(folder, Path.home() / "model", copy_function=shutil.copyfile)
    assert embedder(model="~/model").model == name

    stat = (folder / "model.safetensors").stat()
    tiny_model(folder, seed=1)
    os.utime(folder / "model.safetensors", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = embedder(model=str(folder))
    assert after.model != name
    assert after.embed_cue("cat") @ vector < 0.9


@pytest.mark.parametrize("name", ["model.onnx", "weights"])
def test_a_damaged_or_unwritable_conversion_costs_nothing(folder, tmp_path, name):
    expected = embedder(model=tiny_model(folder)).embed_cue("cat")
    (damaged,) = shutil.copytree(tmp_path / "assets", tmp_path / "copy").rglob(name)
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[:100])
    again = embedder({"HF_ASSETS_CACHE": str(tmp_path / "copy")}, model=str(folder))
    assert np.array_equal(again.embed_cue("cat"), expected)
    assert damaged.stat().st_size == len(whole)
    blocked = embedder({"HF_ASSETS_CACHE": str(folder / "config.json")}, model=str(folder))
    assert np.array_equal(blocked.embed_cue("cat"), expected)


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "1_Pooling/config.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:20])])
def test_a_damaged_model_is_reported(folder, provider, name, damage):
    tiny_model(folder)
    damage(folder / name)
    with pytest.raises(ModelUnavailable, match="model"):
        embedder(provider=provider, model=str(folder)).embed_cue("cat")


@pytest.mark.parametrize("provider", PROVIDERS)
def test_missing_weights_are_not_made_up(folder, provider):
    tiny_model(folder)
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.layer.0.output.dense.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(ModelUnavailable, match=r"output\.dense"):
        embedder(provider=provider, model=str(folder)).embed_cue("cat")


@needs_torch
def test_torch_runs_what_has_no_graph_but_never_a_models_own_code(folder):
    model = tiny_model(folder, hidden_act="relu")
    assert np.allclose(*(embedder(provider=name, model=model).embed_cue("cat") for name in ("onnx", "torch")))
    with pytest.raises(ModelUnavailable, match="code of its own"):
        embedder(model=tiny_model(folder, auto_map={"AutoModel": "own.Model"})).embed_cue("cat")


@pytest.mark.parametrize("provider", ["onnx", "torch"])
def test_a_missing_extra_is_named(folder, monkeypatch, provider):
    monkeypatch.setattr(local, "torch_folder", lambda: None)
    with pytest.raises(ModelUnavailable, match=r"\[torch\]"):
        embedder(provider=provider, model=tiny_model(folder, hidden_act="relu")).embed_cue("cat")


def test_a_path_must_be_absolute_and_there(folder):
    with pytest.raises(ConfigError, match="absolute"):
        embedder(model="../models/mine")
    with pytest.raises(ModelUnavailable, match="no model folder"):
        embedder(model=str(folder)).embed_cue("cat")
