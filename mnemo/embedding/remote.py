"""The embedder for models behind an HTTP endpoint: Ollama, OpenAI and its imitators, Voyage and Gemini."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any
from urllib.parse import quote

from mnemo.config import keys
from mnemo.embedding import http
from mnemo.embedding.http import Patience, RequestFailed, post_once, shown_variable
from mnemo.embedding.protocol import Progress, Vectors, space_name, unit
from mnemo.embedding.recipe import known_prefixes
from mnemo.errors import ModelUnavailable

FEW = 8
"""Someone is taken to be waiting for this many texts, or fewer."""
HURRIED, BULK = (20, 5), (300, 120)
"""Seconds for an answer, and seconds of waiting between attempts: in all, or for each request of bulk work."""
GROW_AFTER = 8
"""Requests accepted in a row, after which a batch that was halved is doubled again."""

SHORTEST_CUT = 256

_TOO_BIG = re.compile(r"batch|tokens|too (long|large|many)|length|at most|exceed|maximum", re.I)
_OVER_THE_WHOLE_RATE = re.compile(r"too (large|big)|must be reduced", re.I)
_TOKENS = re.compile(r"token|TPM", re.I)
_REQUESTS = re.compile(r"requests?[ _]?per|RP[MD]\b", re.I)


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
    key_variable: str = ""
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
        key_variable="OPENAI_API_KEY",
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
        key_variable="VOYAGE_API_KEY",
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
        key_variable="GEMINI_API_KEY",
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


def key_variable(config: keys.Embedding) -> str:
    if not (api := APIS.get(config.provider)):
        return config.api_key_env
    return http.key_variable(config.api_key_env, config.url, api.origin, api.key_variable)


class RemoteEmbedder:
    is_loaded = False

    def __init__(self, config: keys.Embedding, env: Mapping[str, str]) -> None:
        self._config = config
        self._env = env
        self._api = APIS[config.provider]
        self._name = config.model or self._api.default_model
        if config.provider == "gemini":
            self._name = self._name.removeprefix("models/")
        self._url = self._endpoint(config.url or self._api.origin)
        self._batch_texts = self._api.batch_texts

    @property
    def model(self) -> str:
        name = f"{self._config.provider}:{self._name}"
        if self._url != self._endpoint(self._api.origin):
            # Many servers ignore the model's name and use the one they were started with.
            name += "@" + re.sub(r"^\w+://(.*@)?", "", self._url).partition("/")[0]
        return space_name(name, self._config.document_prefix)

    def embed(
        self, texts: Sequence[str], progress: Progress | None = None, *, hurried: bool = False
    ) -> Vectors:
        prefix = self._config.document_prefix or known_prefixes(self._name)[1]
        return self._embed([prefix + text for text in texts], False, hurried or len(texts) <= FEW, progress)

    def embed_cue(self, cue: str, progress: Progress | None = None) -> Vectors:
        prefix = self._config.query_prefix or known_prefixes(self._name)[0]
        return self._embed([prefix + cue], True, True, None).reshape(-1)

    def _embed(self, texts: list[str], cue: bool, hurried: bool, progress: Progress | None) -> Vectors:
        import numpy as np

        if not texts:
            return np.zeros((0, 0), np.float32)
        blocks: list[Vectors] = []
        done = 0
        try:
            for vectors in self._answers(deque(map(self._cut, texts)), cue, hurried):
                blocks.append(unit(np.array(vectors, np.float32)))
                done += len(vectors)
                if progress and len(texts) > FEW:
                    progress("Embedding", done, len(texts))
            return np.concatenate(blocks)
        except RequestFailed as error:
            raise ModelUnavailable(f"{self._config.provider}: {error.message}", error.hint) from None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise ModelUnavailable(
                f"The answer of {self.model} does not hold one usable vector for each text.",
                "Check that embedding.provider matches the server at embedding.url.",
            ) from error

    def _answers(self, left: deque[str], cue: bool, hurried: bool) -> Iterator[list[Any]]:
        """Each request's vectors, in order. Servers and accounts have limits of their own, found by halving."""
        timeout, seconds = HURRIED if hurried else BULK
        patience, accepted = Patience(seconds), 0
        while left:
            batch = self._next_batch(left)
            body = self._api.body(self._name, batch, cue)
            try:
                vectors = self._api.vectors(post_once(self._url, body, self._headers(), self._env, timeout))
            except RequestFailed as failure:
                accepted = 0
                if not _is_too_big(failure) or (len(batch) == 1 and len(batch[0]) <= SHORTEST_CUT):
                    patience.wait_after(failure)
                    if not _may_be_token_rate(failure, patience):
                        continue
                elif len(batch) == 1:
                    left[0] = batch[0][: len(batch[0]) // 2]
                self._batch_texts = max(1, len(batch) // 2)
                continue
            if len(vectors) != len(batch):
                raise ValueError("wrong number of vectors")
            for _ in batch:
                left.popleft()
            yield vectors
            accepted += 1
            if accepted % GROW_AFTER == 0:
                self._batch_texts = min(2 * self._batch_texts, self._api.batch_texts)
            if not hurried:
                patience = Patience(seconds)

    def _cut(self, text: str) -> str:
        """An empty text is refused by the services."""
        most = self._api.text_bytes
        return text[:most].encode(errors="replace")[:most].decode(errors="ignore") or " "

    def _next_batch(self, left: deque[str]) -> list[str]:
        batch = list(islice(left, self._batch_texts))
        return batch[: bisect_right(list(accumulate(len(t.encode()) for t in batch)), self._api.batch_bytes)]

    def _headers(self) -> dict[str, str]:
        variable = key_variable(self._config)
        if key := self._env.get(variable, "").strip():
            return {self._api.key_header: self._api.key_scheme + key}
        if variable:
            raise ModelUnavailable(
                f"The environment variable {shown_variable(variable)} is not set.",
                "Put the key in that variable; embedding.api_key_env holds only the variable's name.",
            )
        return {}

    def _endpoint(self, url: str) -> str:
        route = self._api.route.format(model=quote(self._name, safe=""))
        return http.endpoint(url, self._api.root, route, needs_root=self._config.provider == "ollama")


def _is_too_big(failure: RequestFailed) -> bool:
    """No wait would get this request through."""
    if failure.status == 429:
        return failure.wait is not None and bool(_OVER_THE_WHOLE_RATE.search(failure.said))
    return failure.status == 413 or (
        failure.status in (400, 422, 500) and bool(_TOO_BIG.search(failure.said))
    )


def _may_be_token_rate(failure: RequestFailed, patience: Patience) -> bool:
    """Smaller requests help against a limit on tokens, and make one on requests worse.

    A refusal that names neither counts once a wait has not cured it.
    """
    if failure.status != 429:
        return False
    return bool(_TOKENS.search(failure.said) or (patience.waits > 1 and not _REQUESTS.search(failure.said)))
