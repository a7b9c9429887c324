"""The embedder for models behind an HTTP endpoint: Ollama, OpenAI and its imitators, Voyage and Gemini."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from mnemo.config import keys
from mnemo.embedding.protocol import Progress, Vectors, space_name
from mnemo.embedding.recipe import known_prefixes
from mnemo.errors import ModelUnavailable

FEW = 8
"""Texts that someone is waiting for. They get seconds of retries, where bulk work gets minutes."""

SHORTEST_CUT = 256

_TOO_BIG = re.compile(r"batch|tokens|too (long|large|many)|length|at most|exceed|maximum", re.I)


@dataclass(frozen=True, slots=True)
class Api:
    """One service's dialect. Token limits are kept in bytes of UTF-8, since no token is less than a byte."""

    origin: str
    root: str
    route: str
    default_model: str
    batch_texts: int
    batch_bytes: int
    text_bytes: int
    body: Callable[[str, list[str], bool], dict[str, Any]]
    vectors: Callable[[Any], list[Any]]
    key_header: str = "Authorization"
    key_scheme: str = "Bearer "


def _plain_body(model: str, texts: list[str], cue: bool) -> dict[str, Any]:
    return {"model": model, "input": texts}


def _voyage_body(model: str, texts: list[str], cue: bool) -> dict[str, Any]:
    return {"model": model, "input": texts, "input_type": "query" if cue else "document"}


def _gemini_body(model: str, texts: list[str], cue: bool) -> dict[str, Any]:
    # Later models are told the task by a prefix instead.
    task = (
        {} if any(known_prefixes(model)) else {"taskType": "RETRIEVAL_QUERY" if cue else "RETRIEVAL_DOCUMENT"}
    )
    return {
        "requests": [
            {"model": f"models/{model}", "content": {"parts": [{"text": text}]}, **task} for text in texts
        ]
    }


def _indexed_vectors(reply: Any) -> list[Any]:
    by_index = {row.get("index", place): row["embedding"] for place, row in enumerate(reply["data"])}
    return [by_index[index] for index in range(len(reply["data"]))]


APIS = {
    "ollama": Api(
        origin="http://localhost:11434",
        root="/api",
        route="/embed",
        default_model="nomic-embed-text",
        batch_texts=64,
        batch_bytes=64_000,
        text_bytes=32_000,
        body=_plain_body,
        vectors=lambda reply: reply["embeddings"],
    ),
    "openai": Api(
        origin="https://api.openai.com",
        root="/v1",
        route="/embeddings",
        default_model="text-embedding-3-small",
        batch_texts=512,
        batch_bytes=300_000,
        text_bytes=8191,
        body=_plain_body,
        vectors=_indexed_vectors,
    ),
    "voyage": Api(
        origin="https://api.voyageai.com",
        root="/v1",
        route="/embeddings",
        default_model="voyage-4",
        batch_texts=1000,
        batch_bytes=110_000,  # The service adds a prompt to each text.
        text_bytes=32_000,
        body=_voyage_body,
        vectors=_indexed_vectors,
    ),
    "gemini": Api(
        origin="https://generativelanguage.googleapis.com",
        root="/v1beta",
        route="/models/{model}:batchEmbedContents",
        default_model="gemini-embedding-001",
        batch_texts=100,
        batch_bytes=300_000,
        text_bytes=8192,
        body=_gemini_body,
        vectors=lambda reply: [row["values"] for row in reply["embeddings"]],
        key_header="x-goog-api-key",
        key_scheme="",
    ),
}


class RemoteEmbedder:
    def __init__(self, config: keys.Embedding, env: Mapping[str, str]) -> None:
        self._config = config
        self._env = env
        self._api = APIS[config.provider]
        self._name = config.model or self._api.default_model
        if config.provider == "gemini":
            self._name = self._name.removeprefix("models/")
        self._url = self._endpoint(config.url or self._api.origin)

    @property
    def model(self) -> str:
        name = f"{self._config.provider}:{self._name}"
        if self._url != self._endpoint(self._api.origin):
            # Many servers ignore the model's name and use the one they were started with.
            name += "@" + re.sub(r"^\w+://(.*@)?", "", self._url).partition("/")[0]
        return space_name(name, self._config.document_prefix)

    def embed(self, texts: Sequence[str], progress: Progress | None = None) -> Vectors:
        prefix = self._config.document_prefix or known_prefixes(self._name)[1]
        return self._embed([prefix + text for text in texts], False, progress)

    def embed_cue(self, cue: str, progress: Progress | None = None) -> Vectors:
        prefix = self._config.query_prefix or known_prefixes(self._name)[0]
        return self._embed([prefix + cue], True, None).reshape(-1)

    def _embed(self, texts: list[str], cue: bool, progress: Progress | None) -> Vectors:
        import numpy as np

        from mnemo.embedding.http import RequestFailed
        from mnemo.embedding.pooling import unit

        if not texts:
            return np.zeros((0, 0), np.float32)
        blocks: list[Vectors] = []
        done, few = 0, len(texts) <= FEW
        try:
            for batch in self._batches(texts):
                blocks.append(unit(np.array(self._request(batch, cue, few), np.float32)))
                done += len(batch)
                if progress and not few:
                    progress("Embedding", done, len(texts))
            return np.concatenate(blocks)
        except RequestFailed as error:
            raise ModelUnavailable(f"{self._config.provider}: {error.message}", error.hint) from None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise ModelUnavailable(
                f"The answer of {self.model} does not hold one usable vector for each text.",
                "Check that embedding.provider matches the server at embedding.url.",
            ) from error

    def _batches(self, texts: list[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        size = 0
        for text in texts:
            # An empty text is refused by the services.
            encoded = text[: self._api.text_bytes].encode(errors="replace")[: self._api.text_bytes] or b" "
            if len(batch) >= self._api.batch_texts or size + len(encoded) > self._api.batch_bytes:
                yield batch
                batch, size = [], 0
            batch.append(encoded.decode(errors="ignore"))
            size += len(encoded)
        yield batch

    def _request(self, texts: list[str], cue: bool, few: bool) -> list[Any]:
        """What a server finds too big is halved: compatible servers have limits of their own."""
        from mnemo.embedding.http import RequestFailed, post_json

        body = self._api.body(self._name, texts, cue)
        timeout, patience = (20, 5) if few else (300, 120)
        try:
            reply = post_json(self._url, body, self._headers(), self._env, timeout=timeout, patience=patience)
        except RequestFailed as error:
            if not (error.status == 413 or (error.status in (400, 422, 500) and _TOO_BIG.search(error.said))):
                raise
            if half := len(texts) // 2:
                return self._request(texts[:half], cue, few) + self._request(texts[half:], cue, few)
            if len(texts[0]) <= SHORTEST_CUT:
                raise
            return self._request([texts[0][: len(texts[0]) // 2]], cue, few)
        vectors = self._api.vectors(reply)
        if len(vectors) != len(texts):
            raise ValueError("wrong number of vectors")
        return vectors

    def _headers(self) -> dict[str, str]:
        variable = self._config.api_key_env
        if key := self._env.get(variable, "").strip():
            return {self._api.key_header: self._api.key_scheme + key}
        if variable:
            # Someone may have pasted the key itself, so only what looks like a name is repeated.
            shown = variable if re.fullmatch(r"[A-Z0-9_]+|[a-z_]+", variable) else "that api_key_env names"
            raise ModelUnavailable(
                f"The environment variable {shown} is not set.",
                "Put the key in that variable; embedding.api_key_env holds only the variable's name.",
            )
        if self._url.startswith("https:") and self._url == self._endpoint(self._api.origin):
            raise ModelUnavailable(
                f"{self._config.provider} needs a key, and none is configured.",
                "Set embedding.api_key_env to the name of the environment variable that holds it.",
            )
        return {}

    def _endpoint(self, url: str) -> str:
        """From an origin, an API root or the endpoint itself, as people variously write them."""
        base, mark, query = url.partition("?")
        base = base.rstrip("/")
        route = self._api.route.format(model=quote(self._name, safe=""))
        if base.count("/") <= 2:
            base += self._api.root
        elif self._config.provider == "ollama" and not base.endswith(("/api", route)):
            base = base.removesuffix("/v1") + self._api.root
        return base.removesuffix(route) + route + mark + query
