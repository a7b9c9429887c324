"""Texts as vectors: ONNX, torch and remote models behind one protocol, chosen by the settings."""

from collections.abc import Mapping

from mnemo.config import keys
from mnemo.embedding.protocol import Embedder


def open_embedder(config: keys.Embedding, env: Mapping[str, str]) -> Embedder | None:
    """None for keyword-only use. Cheap: a model is loaded at first use, and then shared by the process.

    Raises `ConfigError` for a device that this machine lacks, or a model that is no name or path.
    """
    if config.provider == "none":
        return None
    if config.provider in ("onnx", "torch"):
        from mnemo.embedding.local import LocalEmbedder

        return LocalEmbedder(config, env)
    from mnemo.embedding.remote import RemoteEmbedder

    return RemoteEmbedder(config, env)
