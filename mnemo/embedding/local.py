"""The embedder for models that run on this machine, and its choice of device and engine for each call."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from mnemo.config import keys
from mnemo.embedding.files import ModelFiles, failures_of, first, is_shared, locate, shared
from mnemo.embedding.protocol import Progress, Vectors, cores, device_absent, space_name
from mnemo.embedding.recipe import FILES, Recipe, read_recipe
from mnemo.errors import ConfigError, MissingExtra, ModelUnavailable

if TYPE_CHECKING:
    from mnemo.embedding.encoding import Head, Tokens

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
DEFAULT_EXPORT = "Xenova/all-MiniLM-L6-v2"
DEFAULT_EXPORT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
DEFAULT_GRAPH = "onnx/model_quantized.onnx"
DEFAULT_RECIPE = Recipe(max_tokens=256)

GRAPHS = ("onnx/model.onnx", "model.onnx", DEFAULT_GRAPH, "model_quantized.onnx")
WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")

BULK = 16
"""Texts in one call from which a GPU is the faster."""

WORTH_STARTING = 500_000
"""Characters of bulk work for each core, summed over the process, from which `auto` starts torch.

A core embeds about this much in the time that torch takes to start.
"""

PROGRESS_STEP = 32

# NVIDIA's driver on Linux, in WSL and on Windows, then AMD's, which torch also calls cuda.
_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "C:/Windows/System32/nvcuda.dll", "/dev/kfd")

_bulk_characters: Counter[ModelFiles] = Counter()
_unusable_gpus: set[tuple[ModelFiles, str]] = set()


class Engine(Protocol):
    def pooled(self, texts: Sequence[str], skip: int) -> Iterator[Vectors]:
        """Blocks of rows, in order. The first `skip` tokens of each text are left out of pooling."""


@dataclass(frozen=True, slots=True)
class _Model:
    recipe: Recipe
    tokens: "Tokens"
    engine: Engine
    head: "Head"


class LocalEmbedder:
    def __init__(self, config: keys.Embedding, env: Mapping[str, str]) -> None:
        self._config = config
        self._env = env
        self._default = config.model in ("", "all-MiniLM-L6-v2", DEFAULT_MODEL, DEFAULT_EXPORT)
        self._source = (
            locate(DEFAULT_MODEL, env, DEFAULT_REVISION) if self._default else locate(config.model, env)
        )
        if config.device != "auto":
            choose_device(config.device, env)

    @property
    def model(self) -> str:
        return space_name(self._identity, self._config.document_prefix)

    @property
    def is_loaded(self) -> bool:
        return is_shared(self._key(self._small_engine, "cpu"))

    def embed(
        self, texts: Sequence[str], progress: Progress | None = None, *, hurried: bool = False
    ) -> Vectors:
        if len(texts) >= BULK and self._gpu_usable() and self._worth_starting(texts):
            try:
                return self._run("torch", self._device, texts, False, progress)
            except (ModelUnavailable, ConfigError):
                if self._config.device != "auto":
                    raise
                # The CPU runs the same model, so `auto` can go on there.
                _unusable_gpus.add((self._source, self._device))
        return self._run_small(texts, False, progress)

    def embed_cue(self, cue: str, progress: Progress | None = None) -> Vectors:
        return self._run_small([cue], True, progress).reshape(-1)

    @cached_property
    def _identity(self) -> str:
        return self._source.identity()

    @cached_property
    def _device(self) -> str:
        return choose_device(self._config.device, self._env)

    def _gpu_usable(self) -> bool:
        unusable = self._config.device == "auto" and (self._source, self._device) in _unusable_gpus
        return self._device != "cpu" and not unusable

    def _worth_starting(self, texts: Sequence[str]) -> bool:
        if self._config.device != "auto" or self._config.provider == "torch" or "torch" in sys.modules:
            return True
        _bulk_characters[self._source] += sum(map(len, texts))
        return _bulk_characters[self._source] >= WORTH_STARTING * cores()

    @property
    def _small_engine(self) -> str:
        return (
            "onnx" if self._config.provider == "onnx" or (self._default and self._gpu_usable()) else "torch"
        )

    def _files(self, engine: str) -> ModelFiles:
        return self._export if self._default and engine == "onnx" else self._source

    def _key(self, engine: str, device: str) -> tuple[ModelFiles, str, str, str]:
        return self._files(engine), self._identity, engine, device

    def _run_small(self, texts: Sequence[str], cue: bool, progress: Progress | None) -> Vectors:
        """On the CPU, where one text is done before a GPU has been woken."""
        return self._run(self._small_engine, "cpu", texts, cue, progress)

    def _run(
        self, engine: str, device: str, texts: Sequence[str], cue: bool, progress: Progress | None
    ) -> Vectors:
        with failures_of(source := self._files(engine)):
            model = shared(self._key(engine, device), lambda: self._load(source, engine, device, progress))
            prefix = (
                self._config.query_prefix or model.recipe.query_prefix
                if cue
                else self._config.document_prefix or model.recipe.document_prefix
            )
            return _embed(model, prefix, texts, progress if len(texts) >= PROGRESS_STEP else None)

    @cached_property
    def _export(self) -> ModelFiles:
        return locate(DEFAULT_EXPORT, self._env, DEFAULT_EXPORT_REVISION)

    def _load(self, source: ModelFiles, engine: str, device: str, progress: Progress | None) -> _Model:
        if engine == "torch" and not torch_folder():
            missing = MissingExtra.named("torch")
            raise ModelUnavailable(missing.message, missing.hint)
        if source.name == DEFAULT_EXPORT:
            folder = source.fetch([["tokenizer.json"], [DEFAULT_GRAPH]], self._env, progress)
            recipe, graph = DEFAULT_RECIPE, first(folder, [DEFAULT_GRAPH])
        else:
            weights = GRAPHS + WEIGHTS if engine == "onnx" else WEIGHTS
            folder = source.fetch([*([name] for name in FILES), weights], self._env, progress)
            recipe, graph = read_recipe(folder, source.name), first(folder, GRAPHS)

        from mnemo.embedding.encoding import Head, Tokens

        tokens = Tokens(folder, recipe.max_tokens)
        runner = _onnx_engine(source, folder, graph, tokens, recipe) if engine == "onnx" else None
        return _Model(
            recipe, tokens, runner or _torch_engine(source, folder, tokens, recipe, device), Head(recipe)
        )


def _onnx_engine(
    source: ModelFiles, folder: Path, graph: Path | None, tokens: "Tokens", recipe: Recipe
) -> Engine | None:
    """None for a model that has no graph and cannot be given one."""
    from mnemo.embedding.onnx_engine import OnnxEngine, converted, convertible, published

    if not (graph or convertible(folder)):
        return None
    return OnnxEngine(published(source, graph) if graph else converted(source, folder), tokens, recipe)


def _torch_engine(source: ModelFiles, folder: Path, tokens: "Tokens", recipe: Recipe, device: str) -> Engine:
    if not first(folder, WEIGHTS):
        raise ModelUnavailable(
            f"The model {source.name} has no model.safetensors.",
            "A model with only ONNX files needs provider onnx, and device auto or cpu.",
        )
    if not torch_folder():
        raise ModelUnavailable(
            f"The model {source.name} has no ONNX file, so it needs mnemo's `torch` extra.",
            MissingExtra.named("torch").hint,
        )
    from mnemo.embedding.torch_engine import TorchEngine

    return TorchEngine(folder, tokens, recipe, device)


def _embed(model: _Model, prefix: str, texts: Sequence[str], progress: Progress | None) -> Vectors:
    import numpy as np

    rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
    # With no texts, one is run all the same, to learn the width.
    inputs = [prefix + text for text in rows] or ["."]
    if model.recipe.lower_case:
        inputs = [text.lower() for text in inputs]
    # The prefix's tokens, with the opening special token but not the closing one.
    skip = 0 if model.recipe.pool_prefix or not prefix else len(model.tokens.encode(prefix)) - 1
    blocks, done = [], 0
    for block in model.engine.pooled(inputs, skip):
        if progress and done % PROGRESS_STEP == 0:
            progress("Embedding", done, len(texts))
        blocks.append(block)
        done += len(block)
    if progress:
        progress("Embedding", len(texts), len(texts))
    return model.head(np.concatenate(blocks))[[rows[text] for text in texts]]


@cache
def torch_folder() -> Path | None:
    """Where torch is, when the `torch` extra is installed. Importing it would take seconds."""
    spec = find_spec("transformers") and find_spec("torch")
    return Path(spec.origin).parent if spec and spec.origin else None


def choose_device(setting: str, env: Mapping[str, str]) -> str:
    """The device for bulk work. Raises `ConfigError` when the setting names one that is plainly absent."""
    if setting == "auto":
        return next((device for device in ("cuda", "mps") if not _obstacle(device, env)), "cpu")
    if setting != "cpu" and (obstacle := _obstacle(setting, env)):
        raise device_absent(setting, obstacle)
    return setting


def _obstacle(device: str, env: Mapping[str, str]) -> str | None:
    if device == "mps" and not (sys.platform == "darwin" and os.uname().machine == "arm64"):
        return "this is not a Mac with Apple silicon"
    if device == "cuda" and not any(map(os.path.exists, _DRIVERS)):
        return "this machine has no GPU driver"
    if device == "cuda" and env.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    if not (torch := torch_folder()):
        return "it needs mnemo's `torch` extra"
    if device == "cuda" and not _built_for_gpu(torch):
        return "the installed torch is built for the CPU only"
    return None


@cache
def _built_for_gpu(torch: Path) -> bool:
    return any(any(torch.glob(f"lib/*torch_{kind}.*")) for kind in ("cuda", "hip"))
