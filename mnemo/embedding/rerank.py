"""Scores texts against a cue with a cross-encoder, which reads the two together."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from mnemo.embedding.files import ModelFiles, failures_of, locate, shared
from mnemo.embedding.protocol import Progress

if TYPE_CHECKING:
    from mnemo.embedding.encoding import Tokens
    from mnemo.embedding.onnx_engine import OnnxGraph

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
REVISION = "233902d25c440f23af6f7d6e94d2946bac0bee0a"
MAX_TOKENS = 320
"""Of the cue and one text together; the longer is cut first."""


def rerank(
    cue: str, texts: Sequence[str], env: Mapping[str, str], progress: Progress | None = None
) -> list[float]:
    """One logit a text, in order: about 10 for a direct answer, down to about -11 for an unrelated text.

    Downloads the model at first use, and raises `ModelUnavailable` when it cannot be had.
    """
    if not texts:
        return []
    source = locate(MODEL, env, REVISION)
    with failures_of(source):
        tokens, graph = shared(source, lambda: _load(source, env, progress))
        from mnemo.embedding.onnx_engine import on_every_core

        return list(on_every_core(lambda text: graph(tokens.encode(cue, text)).item(), texts))


def _load(
    source: ModelFiles, env: Mapping[str, str], progress: Progress | None
) -> "tuple[Tokens, OnnxGraph]":
    folder = source.fetch([["config.json"], ["tokenizer.json"], ["model.safetensors"]], env, progress)
    from mnemo.embedding.encoding import Tokens
    from mnemo.embedding.onnx_engine import converted

    return Tokens(folder, MAX_TOKENS), converted(source, folder)
