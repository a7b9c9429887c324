"""Runs a transformer on the CPU with ONNX Runtime."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mnemo.embedding.tokens import Inputs

# Its wheels report usage to their maker unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

T = TypeVar("T")
R = TypeVar("R")


class Graph:
    """One run uses one core and leaves no thread behind. Runs from several threads go side by side."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(
            str(path), options, ["CPUExecutionProvider"], enable_fallback=False
        )
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._output = [self._session.get_outputs()[0].name]

    def __call__(self, inputs: Inputs) -> NDArray[np.float32]:
        output = self._session.run(self._output, {name: inputs[name] for name in self._inputs})[0]
        return np.asarray(output, np.float32)


def on_every_core(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Results in order. Work not yet begun is dropped when the caller stops reading."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if min(cores, len(items)) < 2:
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(cores, "mnemo-embed") as pool:
        yield from pool.map(work, items)
