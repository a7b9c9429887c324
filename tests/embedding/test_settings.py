"""The `embedding` settings, through the command."""

import os

import pytest

from mnemo.embedding.local import choose_device
from tests.embedding.parts import KEY, needs_torch, service
from tests.helpers import files_holding

FACT = "Releases are shipped to customers every Friday"
PARAPHRASE = "which weekday do we deploy"


def texts(reply):
    return [result["text"] for result in reply["results"]]


def test_with_no_model_a_write_is_kept_and_its_vector_follows(cli, tmp_path):
    offline = {"HF_HUB_CACHE": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    assert "HF_HUB_OFFLINE" in str(cli.reply("memorize", FACT, env=offline)["warnings"])
    assert texts(cli("remember", "Friday", env=offline)) == [FACT]
    assert texts(cli("remember", PARAPHRASE)) == [FACT]
    assert cli("status")["levels"]["project"]["pending_vectors"] == 0


def test_another_model_of_the_same_width_embeds_everything_again(cli):
    cli("memorize", FACT)
    cli("config", "set", "embedding.model", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    assert cli("consolidate")["embedded"] == 1
    assert texts(cli("remember", "Freitags liefern wir an Kunden aus")) == [FACT]


@needs_torch
def test_torch_shares_the_default_models_vectors(cli):
    cli("memorize", FACT)
    cli("config", "set", "embedding.provider", "torch")
    assert cli("status")["levels"]["project"]["pending_vectors"] == 0
    reply = cli.reply("remember", PARAPHRASE)
    assert (texts(reply["data"]), reply["warnings"]) == ([FACT], [])


def test_an_endpoint_is_used_with_its_key_and_prefixes_and_reported_when_down(cli, home, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    with service("openai") as server:
        for key, value in {**server.settings, "query_prefix": "ask: ", "document_prefix": "doc: "}.items():
            cli("config", "set", f"embedding.{key}", value)
        assert not cli.reply("memorize", FACT)["warnings"]
        assert texts(cli("remember", "shipped every Friday")) == [FACT]
    sent = [text for request in server.requests for text in server.texts(request)]
    assert "ask: shipped every Friday" in sent
    assert any(text.startswith("doc: ") and FACT in text for text in sent)
    assert not files_holding(home, KEY)

    down = cli.reply("remember", "Friday")
    assert texts(down["data"]) == [FACT]
    assert "No answer from" in str(down["warnings"])
    assert cli("status")["model"].startswith("openai:")


def test_none_searches_by_keyword(cli):
    cli("config", "set", "embedding.provider", "none")
    cli("memorize", FACT)
    assert texts(cli("remember", "Friday")) == [FACT]
    assert texts(cli("remember", PARAPHRASE)) == []


@pytest.mark.skipif(choose_device("auto", os.environ) == "cuda", reason="needs a machine without CUDA")
def test_an_absent_device_is_an_error_with_a_remedy_that_works(cli, home):
    cli("config", "set", "embedding.device", "cuda")
    error = cli.error("memorize", FACT)
    assert "cuda is not available" in error["message"]
    assert not files_holding(home, FACT)
    cli(*error["hint"].removeprefix("Run: mnemo ").split())
    cli("memorize", FACT)


def test_an_agent_is_told_to_pass_on_the_providers_usual_key(memory, tmp_path):
    memory.config.set("embedding.provider", "voyage")
    memory.install(["codex"])
    assert '"VOYAGE_API_KEY"' in (tmp_path / "user/.codex/config.toml").read_text()
