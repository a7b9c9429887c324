"""The four endpoints, against local servers."""

import time
from collections import Counter
from dataclasses import replace
from email.utils import formatdate
from types import SimpleNamespace

import numpy as np
import pytest

from mnemo.embedding import http
from mnemo.embedding.remote import APIS
from mnemo.errors import ModelUnavailable
from tests.embedding.parts import KEY, bag_of_words, embedder, service, serving, socks_proxy


@pytest.fixture
def waits(monkeypatch):
    waits = []
    # Only this module's: `subprocess` also sleeps, while it waits for git.
    monkeypatch.setattr(http, "time", SimpleNamespace(**vars(time) | {"sleep": waits.append}))
    return waits


@pytest.fixture
def openai():
    with service("openai") as server:
        yield server


@pytest.mark.parametrize("provider", APIS)
def test_published_limits_are_kept_without_being_refused(provider):
    texts = [f"note {n}" for n in range(2100)] + ["é" * 5000] * 50
    with service(provider) as server:
        vectors = embedder(**server.settings, model="plain").embed(texts)
    assert (len(vectors), server.refused) == (len(texts), 0)
    expected = np.array([bag_of_words(text) for text in texts[:2100]])
    assert np.allclose(vectors[:2100], expected / np.linalg.norm(expected, axis=1, keepdims=True))


def test_a_servers_smaller_limits_are_found_by_halving(openai):
    texts = [f"note {n}" for n in range(20)]
    expected = embedder(**openai.settings).embed(texts)
    openai.most_texts, openai.longest = 4, 1000
    assert np.array_equal(embedder(**openai.settings).embed([*texts, "long " * 1000])[:20], expected)


@pytest.mark.parametrize(
    ("provider", "model", "cue", "stored"),
    [
        ("voyage", "", "'input_type': 'query'", "'input_type': 'document'"),
        ("gemini", "", "RETRIEVAL_QUERY", "RETRIEVAL_DOCUMENT"),
        ("gemini", "models/gemini-embedding-2", "task: search result | query: x", "title: none | text: x"),
        ("ollama", "", "search_query: x", "search_document: x"),
    ],
)
def test_cues_and_stored_texts_are_told_apart(provider, model, cue, stored):
    with service(provider) as server:
        embedder(**server.settings, model=model).embed_cue("x")
        embedder(**server.settings, model=model).embed(["x"])
    assert cue in str(server.requests[0].body)
    assert stored in str(server.requests[1].body)


@pytest.mark.parametrize(
    ("provider", "paths"),
    [
        ("openai", ["/", "/v1", "/v1/", "/v1/embeddings"]),
        ("ollama", ["/api", "/api/embed", "/v1"]),
        ("gemini", ["/v1beta"]),
    ],
)
def test_a_url_is_taken_as_people_write_it(provider, paths):
    with service(provider) as server:
        for path in paths:
            assert embedder(**{**server.settings, "url": server.settings["url"] + path}).embed_cue("x").any()


def test_overload_is_waited_out_as_the_server_asks(openai, waits):
    openai.faults = [
        (429, {"Retry-After": "7"}, {}),
        (429, {}, {"error": {"details": [{"retryDelay": "2.5s"}]}}),
        (503, {"Retry-After": formatdate(0, usegmt=True)}, {}),
        None,
    ]
    assert len(embedder(**openai.settings).embed(["x"] * 20)) == 20
    assert waits == [7, 2.5, 1, 2]


@pytest.mark.parametrize(
    ("fault", "requests"),
    [
        ((503, {}, {}), http.ATTEMPTS),
        ((429, {"Retry-After": "3600"}, {}), 1),
        ((429, {}, {"error": {"code": "insufficient_quota"}}), 1),
        ((404, {}, {"error": "model not found"}), 1),
        ((400, {}, {"error": "unknown field"}), 1),
    ],
)
def test_what_waiting_cannot_cure_is_reported(openai, waits, fault, requests):
    openai.faults = [fault] * 20
    with pytest.raises(ModelUnavailable, match=str(fault[0])):
        embedder(**openai.settings).embed(["x"] * 20)
    assert len(openai.requests) == requests


@pytest.mark.parametrize(
    "body",
    [
        b"<html>",
        [],
        {"data": [{"index": 0, "embedding": [1.0]}]},
        {"data": [{"index": 0, "embedding": [1.0]}] * 2},
        *(
            {"data": [{"embedding": [1.0]}, {"embedding": second}]}
            for second in ([1.0, 2.0], [0.0], [None], [float("nan")], "text")
        ),
        {"data": [{"embedding": [[1.0]]}] * 2},
    ],
)
def test_an_unusable_answer_is_reported(openai, body):
    openai.faults = [(200, {}, body)]
    with pytest.raises(ModelUnavailable):
        embedder(**openai.settings).embed(["x", "y"])


def test_a_server_that_is_down_is_reported_at_once(waits):
    with service("ollama") as server:
        model = embedder(**server.settings)
    with pytest.raises(ModelUnavailable, match=r"No answer from http://127\.0\.0\.1"):
        model.embed_cue("x")
    assert not waits


def test_another_endpoint_gets_a_key_only_from_the_named_variable(openai):
    with pytest.raises(ModelUnavailable, match="401"):
        embedder({"OPENAI_API_KEY": KEY}, **{**openai.settings, "api_key_env": ""}).embed_cue("x")
    assert "Authorization" not in openai.requests[0].headers
    with pytest.raises(ModelUnavailable, match="TEST_KEY is not set"):
        embedder({"TEST_KEY": ""}, **openai.settings).embed_cue("x")
    assert len(openai.requests) == 1


@pytest.mark.parametrize(
    ("key", "settings"),
    [("sk-hunter2", {}), ("sk-\nhunter2", {}), (KEY, {"api_key_env": "sk-hunter2"})],
)
def test_a_key_is_never_repeated(openai, key, settings):
    with pytest.raises(ModelUnavailable) as failure:
        embedder({"TEST_KEY": key}, **openai.settings | settings).embed_cue("x")
    assert "hunter2" not in str(failure.value)


def test_a_key_does_not_follow_a_redirect(openai):
    with service("openai") as elsewhere:
        openai.faults = [(302, {"Location": elsewhere.settings["url"]}, {})]
        with pytest.raises(ModelUnavailable, match="302"):
            embedder(**openai.settings).embed_cue("x")
    assert not elsewhere.requests


def test_a_local_server_is_not_reached_through_a_proxy(openai):
    asked = []
    with serving(asked.append) as proxy:
        assert embedder({"http_proxy": proxy}, **openai.settings).embed_cue("x").any()
    assert not asked


def test_a_url_that_is_not_http_is_refused(tmp_path):
    with pytest.raises(ModelUnavailable, match="not valid"):
        embedder(provider="ollama", url=tmp_path.as_uri()).embed_cue("x")


class TokenRate:
    """Refuses what would take a minute's bytes over the limit. Its clock is the time that was waited."""

    def __init__(self, server, waits, limit, too_large, exhausted):
        self.server, self.waits, self.limit = server, waits, limit
        self.too_large, self.exhausted = too_large, exhausted
        self.used = Counter()
        self.requests = 0

    def __call__(self, request):
        self.requests += 1
        size, minute = sum(map(len, self.server.texts(request))), sum(self.waits) // 60
        if self.used[minute] + size > self.limit:
            return 429, {}, {"error": self.too_large if size > self.limit else self.exhausted}
        self.used[minute] += size
        return self.server(request)


@pytest.mark.parametrize(
    ("too_large", "exhausted"),
    [
        ("Request too large on tokens per min (TPM)", "Rate limit reached on tokens per min (TPM)"),
        ("You have reduced rate limits of 3 RPM and 10K TPM",) * 2,
        ("Resource has been exhausted",) * 2,
    ],
)
def test_a_job_over_the_token_rate_gets_through_in_smaller_batches(openai, waits, too_large, exhausted):
    texts = [f"note {n} ".ljust(100, "x") for n in range(400)]
    rate = TokenRate(openai, waits, 10_000, too_large, exhausted)
    with serving(rate) as url:
        vectors = embedder(**openai.settings | {"url": url}).embed(texts)
    assert np.array_equal(vectors, embedder(**openai.settings).embed(texts))
    assert rate.requests < len(texts) / 2 and sum(waits) < 2 * 4 * 60


def test_a_limit_on_requests_is_waited_out_with_the_whole_batch(openai, waits):
    openai.faults = [(429, {}, {"error": "Rate limit reached on requests per min (RPM)"})] * 8
    embedder(**openai.settings).embed(["x"] * 20)
    assert {len(openai.texts(request)) for request in openai.requests} == {20}


@pytest.mark.parametrize(("texts", "hurried", "seconds"), [(1, False, 5), (20, True, 5), (20, False, 120)])
def test_a_rate_limit_gets_all_the_documented_patience_and_no_more(openai, waits, texts, hurried, seconds):
    openai.faults = [(429, {}, {})] * 50
    with pytest.raises(ModelUnavailable, match="429"):
        embedder(**openai.settings).embed(["x"] * texts, hurried=hurried)
    assert sum(waits) == seconds


@pytest.mark.parametrize("provider", ["openai", "voyage", "gemini"])
def test_with_no_variable_named_a_service_gets_its_usual_key(provider, monkeypatch):
    variable = f"{provider.upper()}_API_KEY"
    with service(provider) as server:
        monkeypatch.setitem(APIS, provider, replace(APIS[provider], origin=server.settings["url"]))
        assert embedder({variable: KEY}, provider=provider).embed_cue("x").any()
        with pytest.raises(ModelUnavailable, match=f"{variable} is not set"):
            embedder({variable: ""}, provider=provider).embed_cue("x")


def test_an_endpoint_is_reached_through_the_callers_proxy(openai, monkeypatch):
    monkeypatch.setattr(http, "LOOPBACK_NAMES", ())
    with socks_proxy(openai.settings["url"]) as (address, connections):
        env = {"ALL_PROXY": f"socks://{address}"}
        assert embedder(env | {"no_proxy": "127.0.0.1"}, **openai.settings).embed_cue("x").any()
        assert not connections
        assert embedder(env, **openai.settings).embed_cue("x").any()
        assert connections
        with pytest.raises(ModelUnavailable, match=r"proxy .* cannot be used") as failure:
            embedder({"http_proxy": f"ftp://me:hunter2@{address}"}, **openai.settings).embed_cue("x")
        assert "hunter2" not in str(failure.value)


def test_a_write_waits_only_seconds_however_much_is_pending(openai, waits, memory, monkeypatch):
    monkeypatch.setenv("MNEMO_EMBEDDING_PROVIDER", "none")
    for number in range(12):
        memory.memorize(f"Fact {number}")
    for name, value in openai.settings.items():
        monkeypatch.setenv(f"MNEMO_EMBEDDING_{name.upper()}", value)
    monkeypatch.setenv("TEST_KEY", KEY)
    openai.faults = [(429, {}, {})] * 50
    assert memory.memorize("One more").created
    assert "429" in memory.warnings[0] and 5 <= sum(waits) < 6
