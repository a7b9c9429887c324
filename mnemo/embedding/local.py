"""The embedder for models that run on this machine."""

from collections.abc import Mapping, Sequence
from functools import cache

from mnemo.config import keys
from mnemo.embedding.files import locate
from mnemo.embedding.protocol import Progress, Vectors

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@cache
def _load(folder):  # type: ignore
    from mnemo.embedding.onnx_engine import Graph
    from mnemo.embedding.tokens import Tokens

    return Tokens(folder, 256), Graph(folder / "onnx/model_quantized.onnx")


class LocalEmbedder:
    model = DEFAULT_MODEL

    def __init__(self, config: keys.Embedding, env: Mapping[str, str]) -> None:
        self._env = env
        self._source = locate("Xenova/all-MiniLM-L6-v2", env, "751bff37182d3f1213fa05d7196b954e230abad9")

    def embed(self, texts: Sequence[str], progress: Progress | None = None) -> Vectors:
        folder = self._source.fetch([["tokenizer.json"], ["onnx/model_quantized.onnx"]], self._env, progress)
        import numpy as np

        from mnemo.embedding.onnx_engine import on_every_core
        from mnemo.embedding.tokens import pad

        tokens, graph = _load(folder)
        rows = list(on_every_core(lambda text: graph(pad([tokens.encode(text)]))[0].mean(0), texts))
        vectors = np.array(rows, np.float32).reshape(len(texts), 384)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def embed_cue(self, cue: str, progress: Progress | None = None) -> Vectors:
        return self.embed([cue], progress)[0]
