"""Turns the safetensors weights of a BERT-family model into an 8-bit ONNX graph, without torch.

The graph reads one unpadded text. It gives token states, or a score if the model has a classifier.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

from mnemo.embedding.recipe import first_position, read_json

BLOCK = 128
"""Numbers that share one scale, in weights and activations alike. An outlier spoils only its own block."""


def to_onnx(folder: Path) -> bytes:
    config = read_json(folder / "config.json")
    with safe_open(folder / "model.safetensors", "numpy") as weights:
        graph = _Builder(weights, config["layer_norm_eps"])
        states = _embeddings(graph, config)
        for layer in range(config["num_hidden_layers"]):
            states = _layer(graph, f"encoder.layer.{layer}", states, config["num_attention_heads"])
        if graph.has("classifier.weight") and graph.has("pooler.dense.weight"):
            first = graph.add("Gather", states, np.array(0), axis=1)
            pooled = graph.add("Tanh", graph.linear(first, "pooler.dense"))
            weight, bias = graph.weight("classifier.weight"), graph.weight("classifier.bias")
            states = graph.add("Gemm", pooled, weight, bias, transB=1)
    return graph.finish(states)


def _embeddings(graph: "_Builder", config: dict[str, Any]) -> str:
    table = graph.weight("embeddings.word_embeddings.weight")
    codes, scales = _quantize(table)
    words = graph.add("Cast", graph.add("Gather", codes, "input_ids"), to=TensorProto.FLOAT)
    words = graph.add("Mul", words, graph.add("Gather", scales, "input_ids"))
    types = graph.add("Gather", graph.weight("embeddings.token_type_embeddings.weight"), "token_type_ids")
    table = graph.weight("embeddings.position_embeddings.weight")[first_position(config) :]
    positions = graph.add("Slice", table, np.array([0]), graph.add("Shape", "input_ids", start=1))
    return graph.norm(graph.add("Add", words, types), positions, "embeddings.LayerNorm")


def _layer(graph: "_Builder", name: str, states: str, heads: int) -> str:
    parts = (graph.linear(states, f"{name}.attention.self.{part}") for part in ("query", "key", "value"))
    attended = graph.add("com.microsoft.MultiHeadAttention", *parts, num_heads=heads)
    attended = graph.linear(attended, f"{name}.attention.output.dense")
    states = graph.norm(attended, states, f"{name}.attention.output.LayerNorm")
    inner = graph.add("com.microsoft.Gelu", graph.linear(states, f"{name}.intermediate.dense"))
    return graph.norm(graph.linear(inner, f"{name}.output.dense"), states, f"{name}.output.LayerNorm")


def _quantize(values: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Codes, and one scale for each run along the last axis."""
    scales = np.maximum(np.abs(values).max(-1, keepdims=True), 1e-12) / 127
    return np.rint(values / scales).astype(np.int8), scales


class _Builder:
    def __init__(self, weights: Any, epsilon: float) -> None:
        self._weights = weights
        self._names = {name.removeprefix("bert.").removeprefix("roberta."): name for name in weights.keys()}  # noqa: SIM118
        self._epsilon = epsilon
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def has(self, name: str) -> bool:
        return name in self._names

    def weight(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._weights.get_tensor(self._names[name]), np.float32)

    def add(self, operator: str, *inputs: "str | NDArray[Any]", **attributes: Any) -> str:
        """Add a node, whose inputs are other nodes' names or constants, and return its name."""
        domain, _, kind = operator.rpartition(".")
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [name], domain=domain, **attributes))
        return name

    def linear(self, states: str, name: str) -> str:
        weight = self.weight(f"{name}.weight")
        rows, columns = weight.shape
        blocks = np.pad(weight, [(0, 0), (0, -columns % BLOCK)]).reshape(rows, -1, BLOCK)
        codes, scales = _quantize(blocks)
        product = self.add(
            "com.microsoft.MatMulNBits",
            states,
            codes.view(np.uint8) ^ np.uint8(128),  # Stored unsigned, around 128.
            scales[..., 0],
            K=columns,
            N=rows,
            bits=8,
            block_size=BLOCK,
            accuracy_level=4,  # Multiply in int8.
        )
        return self.add("Add", product, self.weight(f"{name}.bias"))

    def norm(self, states: str, residual: str, name: str) -> str:
        scale, bias = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        return self.add(
            "LayerNormalization", self.add("Add", states, residual), scale, bias, epsilon=self._epsilon
        )

    def finish(self, output: str) -> bytes:
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"])
            for name in ("input_ids", "token_type_ids")
        ]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return bytes(helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString())

    def _constant(self, value: NDArray[Any]) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(value, name))
        return name
