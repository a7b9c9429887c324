"""What every embedder promises."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemo.embedding.remote import APIS
from tests.embedding.parts import embedder, needs_torch, service

TEXTS = [
    "never mock the database in tests",
    "deploys go out on friday afternoon after the release manager has signed the checklist",
    "the cat sleeps",
]


@pytest.fixture(scope="module", params=["onnx", pytest.param("torch", marks=needs_torch), *APIS])
def any_embedder(request):
    if request.param in APIS:
        with service(request.param) as server:
            yield embedder(**server.settings)
    else:
        yield embedder(provider=request.param, device="cpu")


def test_rows_are_unit_float32_in_order_and_a_cue_finds_its_text(any_embedder, capfd):
    vectors = any_embedder.embed(TEXTS)
    assert vectors.dtype == np.float32
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    for row, cue in enumerate(["mock database", "friday deploys", "cat"]):
        vector = any_embedder.embed_cue(cue)
        assert (vector.dtype, vector.shape) == (np.float32, vectors.shape[1:])
        assert (vectors @ vector).argmax() == row
    assert capfd.readouterr() == ("", "")


def test_a_vector_does_not_depend_on_its_batch(any_embedder):
    together = any_embedder.embed([*TEXTS, *TEXTS[::-1]])
    alone = np.concatenate([any_embedder.embed([text]) for text in TEXTS])
    assert np.allclose(together, [*alone, *alone[::-1]], atol=1e-5)


def test_no_texts_give_no_rows(any_embedder):
    assert len(any_embedder.embed([])) == 0


def test_awkward_texts_get_vectors(any_embedder):
    texts = ["", " \n", "\0", "half a pair \ud83d", "記憶" * 20_000, "x" * 2**20, "word " * 200_000]
    assert np.allclose(np.linalg.norm(any_embedder.embed(texts), axis=1), 1, atol=1e-5)


@settings(max_examples=10)
@given(texts=st.lists(st.text(max_size=40), min_size=1, max_size=4))
def test_any_texts_get_one_row_each(any_embedder, texts):
    assert np.allclose(np.linalg.norm(any_embedder.embed(texts), axis=1), [1] * len(texts), atol=1e-5)


def test_progress_rises_to_the_total(any_embedder):
    reports = []
    any_embedder.embed([f"note {n % 90}" for n in range(130)], lambda *report: reports.append(report))
    done = [done for task, done, total in reports if (task, total) == ("Embedding", 130)]
    assert done == sorted(done)
    assert done[-1] == 130


def test_threads_get_their_own_answers(any_embedder):
    with ThreadPoolExecutor(4) as threads:
        vectors = list(threads.map(any_embedder.embed_cue, TEXTS * 4))
    assert np.allclose(vectors, [any_embedder.embed_cue(text) for text in TEXTS] * 4, atol=1e-5)


def test_each_space_has_its_own_name():
    choices = [{}, {"model": "intfloat/e5-small-v2"}, {"document_prefix": "doc: "}]
    choices += [{"provider": provider} for provider in APIS]
    choices += [
        {"provider": "openai", "model": "other"},
        {"provider": "openai", "url": "http://127.0.0.1/v1"},
    ]
    assert len({embedder(**choice).model for choice in choices}) == len(choices)
    assert embedder(provider="torch").model == embedder(query_prefix="ask: ").model == embedder().model
    assert embedder(provider="none") is None
