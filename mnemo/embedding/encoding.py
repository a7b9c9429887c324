"""The steps around a transformer, as sentence-transformers defines them: text to tokens, and states to a vector."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from mnemo.embedding.protocol import Vectors, unit
from mnemo.embedding.recipe import Recipe, read_json

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {"Identity": lambda values: values, "Tanh": np.tanh}

CHARACTERS_PER_TOKEN = 16
"""More than real text averages. Cutting here first keeps a huge text from being tokenized whole."""


class Tokens:
    def __init__(self, folder: Path, max_tokens: int) -> None:
        self._tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
        # The file's own settings are its exporter's: the default model's pads and cuts everything to 128.
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(max_tokens)
        self._characters = max_tokens * CHARACTERS_PER_TOKEN

    def encode(self, text: str, second: str | None = None) -> Encoding:
        return self._tokenizer.encode(self._cut(text), None if second is None else self._cut(second))

    def encode_all(self, texts: Sequence[str]) -> list[Encoding]:
        """The same, on every core."""
        return list(self._tokenizer.encode_batch_fast([self._cut(text) for text in texts]))

    def _cut(self, text: str) -> str:
        if len(text) > self._characters:
            # Padding must not push the words out of reach.
            text = " ".join(text[: self._characters * 16].split())[: self._characters]
        # The tokenizer refuses lone surrogates, which JSON and file names can hold.
        return text.encode(errors="replace").decode()


def pool(states: Any, mask: NDArray[np.int64], skip: int, modes: tuple[str, ...], xp: Any = np) -> Any:
    """Pool states (text, token, dimension) where they are: `xp` is numpy or torch.

    Padding is on the right, and the first `skip` tokens are a prefix that does not count.
    """
    if states.ndim == 2:  # The graph did its own pooling.
        return states
    places = np.arange(mask.shape[1])
    counted = mask * (places >= skip)
    parts = []
    for mode in modes:
        weights = xp.asarray(_weights(mode, mask, counted).astype(np.float32), device=states.device)
        if mode == "max":
            parts.append(xp.amax(states + weights[:, :, None], 1))
        else:
            parts.append(xp.einsum("bt,btd->bd", weights, states))  # Not `@`, which may wake BLAS threads.
    return xp.concatenate(parts, 1)


def _weights(mode: str, mask: NDArray[np.int64], counted: NDArray[np.int64]) -> NDArray[Any]:
    places = np.arange(mask.shape[1])
    count = np.maximum(counted.sum(1, keepdims=True), 1)
    weights: NDArray[Any]
    match mode:
        case "mean":
            weights = counted / count
        case "mean_sqrt_len_tokens":
            weights = counted / np.sqrt(count)
        case "weightedmean":
            weights = counted * (places + 1)
            weights = weights / np.maximum(weights.sum(1, keepdims=True), 1)
        case "cls":
            weights = places == counted.argmax(1, keepdims=True)
        case "lasttoken":
            weights = places == mask.sum(1, keepdims=True) - 1
        case "max":
            weights = (counted - 1) * 1e9
        case _:
            raise ValueError(f"unknown pooling {mode!r}")
    return weights


class Head:
    """What follows pooling: the model's linear layers, if it has any, then scaling to unit length."""

    def __init__(self, recipe: Recipe) -> None:
        self._layers = [_dense(folder) for folder in recipe.dense]

    def __call__(self, pooled: Vectors) -> Vectors:
        for layer in self._layers:
            pooled = layer(pooled)
        return unit(pooled)


def _dense(folder: Path) -> Callable[[Vectors], Vectors]:
    from safetensors.numpy import load_file

    tensors = load_file(folder / "model.safetensors")
    name = read_json(folder / "config.json").get("activation_function", "Tanh").rpartition(".")[2]
    if name not in _ACTIVATIONS:
        raise ValueError(f"unknown activation {name!r}")
    return lambda rows: _ACTIVATIONS[name](rows @ tensors["linear.weight"].T + tensors.get("linear.bias", 0))
