"""From settings to an embedder."""

from collections.abc import Mapping

from mnemo.config import keys
from mnemo.embedding.protocol import Embedder


def open_embedder(config: keys.Embedding, env: Mapping[str, str]) -> Embedder | None:
    """None for keyword-only use. Cheap: a model is loaded at first use, and then shared by the process."""
    if config.provider == "none":
        return None
    from mnemo.embedding.local import LocalEmbedder

    return LocalEmbedder(config, env)
