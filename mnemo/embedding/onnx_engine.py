"""Runs a transformer on the CPU with ONNX Runtime.

Each text is a run of its own, and runs go side by side, one to a core. That is as fast as batching, wastes
nothing on padding, and makes a text's vector independent of its company: int8 scales are set per run.
"""

import os
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding

from mnemo.embedding.encoding import Tokens, pool
from mnemo.embedding.files import ModelFiles, place, staged
from mnemo.embedding.protocol import Vectors, cores
from mnemo.embedding.recipe import Recipe, read_json

# Its wheels report usage to their maker unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

T = TypeVar("T")
R = TypeVar("R")

CONVERTER_VERSION = 1


class OnnxGraph:
    """One run uses one core, so no thread pool idles or spins. Safe across threads."""

    def __init__(self, model: Path | bytes, *, save_as: Path | None = None, saved: bool = False) -> None:
        options = onnxruntime.SessionOptions()
        levels = onnxruntime.GraphOptimizationLevel
        # The level above these rewrites for one processor, and does nothing for a transformer.
        options.graph_optimization_level = levels.ORT_DISABLE_ALL if saved else levels.ORT_ENABLE_EXTENDED
        if save_as:
            options.optimized_model_filepath = str(save_as)
            options.add_session_config_entry(
                "session.optimized_model_external_initializers_file_name", "weights"
            )
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        # One allocation a run: with one a node, the arena's lock holds 16 cores to a third of their speed.
        # Turning the arena off instead cures that too, but fragments the heap.
        options.enable_mem_pattern = True
        self._session = onnxruntime.InferenceSession(
            model, options, ["CPUExecutionProvider"], enable_fallback=False
        )
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._output = [self._session.get_outputs()[0].name]

    def __call__(self, encoding: Encoding) -> NDArray[np.float32]:
        """The first output, for a batch of one."""
        known = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
            "position_ids": range(len(encoding)),
        }
        inputs = {name: np.array([known[name]], np.int64) for name in self._inputs}
        return np.asarray(self._session.run(self._output, inputs)[0], np.float32)


class OnnxEngine:
    def __init__(self, graph: OnnxGraph, tokens: Tokens, recipe: Recipe) -> None:
        self._graph = graph
        self._tokens = tokens
        self._modes = recipe.pooling

    def pooled(self, texts: Sequence[str], skip: int) -> Iterator[Vectors]:
        def run(text: str) -> Vectors:
            encoding = self._tokens.encode(text)
            mask = np.ones((1, len(encoding)), np.int64)
            return np.asarray(pool(self._graph(encoding), mask, skip, self._modes))

        return on_every_core(run, texts)


def convertible(folder: Path) -> bool:
    """Whether `converted` can make a graph of this model."""
    config = read_json(folder / "config.json")
    return (
        config.get("model_type") in ("bert", "roberta", "xlm-roberta", "camembert")
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not (config.get("auto_map") or config.get("is_decoder"))
        and (folder / "model.safetensors").is_file()
    )


def published(source: ModelFiles, graph: Path) -> OnnxGraph:
    """A model's own graph. No prepared copy is kept of a full-precision one, which may take gigabytes."""
    return _prepared(source, graph, lambda: graph) if "quantized" in graph.name else OnnxGraph(graph)


def converted(source: ModelFiles, folder: Path) -> OnnxGraph:
    """The graph of a model that is published without one."""

    def convert() -> bytes:
        from mnemo.embedding.convert import to_onnx

        return to_onnx(folder)

    return _prepared(source, folder, convert)


def _prepared(source: ModelFiles, origin: Path, original: Callable[[], Path | bytes]) -> OnnxGraph:
    """Loads an optimised copy whose weights are mapped, not read: a third of the time, and less memory.

    The copy is made when it is missing or will not load. Where it cannot be kept, the original is used.
    """
    key = f"{CONVERTER_VERSION} {onnxruntime.__version__} {platform.machine()} {source.identity()} {origin}"
    copy = place(source.assets, key) / "model.onnx"
    with suppress(Exception):  # ONNX Runtime's errors share no narrower base.
        return OnnxGraph(copy, saved=True)
    model = original()
    with suppress(Exception):
        with staged(copy.parent) as folder:
            OnnxGraph(model, save_as=folder / copy.name)
        return OnnxGraph(copy, saved=True)
    return OnnxGraph(model)


def on_every_core(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Results in order. Work not yet begun is dropped when the caller stops reading."""
    if min(cores(), len(items)) < 2:
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(cores(), "mnemo-embed") as threads:
        yield from threads.map(work, items)
