"""Runs a transformer with torch: in half precision on a GPU, in full precision on the CPU."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Encoding
from torch.nn.attention import SDPBackend, sdpa_kernel

from mnemo.embedding.encoding import Tokens, pool
from mnemo.embedding.protocol import Vectors, device_absent
from mnemo.embedding.recipe import Recipe, read_json

BATCH_TOKENS = {"cpu": 1024, "mps": 16_384, "cuda": 65_536}
WINDOW = {"cpu": 256, "mps": 2048, "cuda": 8192}
"""Texts that are sorted by length together."""

# Not cuDNN's, which stops to plan for each new shape of batch.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class TorchEngine:
    def __init__(self, folder: Path, tokens: Tokens, recipe: Recipe, device: str) -> None:
        if device != "cpu" and not getattr(torch, device).is_available():
            raise device_absent(device, "torch cannot use one")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        config = read_json(folder / "config.json")
        if config.get("auto_map"):
            raise ValueError("it comes with code of its own, which mnemo does not run")
        # These families were trained in bfloat16, and overflow in float16.
        wide = any(family in config["model_type"] for family in ("t5", "gemma"))
        dtype = torch.float32 if device == "cpu" else torch.bfloat16 if wide else torch.float16
        loader = (
            transformers.AutoModelForTextEncoding if "t5" in config["model_type"] else transformers.AutoModel
        )
        model, report = loader.from_pretrained(
            folder, dtype=dtype, trust_remote_code=False, local_files_only=True, output_loading_info=True
        )
        # transformers fills missing weights with random numbers.
        if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
            raise ValueError(f"its weights lack {min(missing)}")
        self._model = model.to(device).eval()
        self._padding = config.get("pad_token_id") or 0
        self._tokens = tokens
        self._modes = recipe.pooling
        self._device = device

    def pooled(self, texts: Sequence[str], skip: int) -> Iterator[Vectors]:
        for start in range(0, len(texts), WINDOW[self._device]):
            encodings = self._tokens.encode_all(texts[start : start + WINDOW[self._device]])
            order = np.argsort([-len(encoding) for encoding in encodings], kind="stable")
            batches = self._batches([encodings[index] for index in order])
            with torch.inference_mode(), sdpa_kernel(_ATTENTION):
                # Nothing is copied back until the end, so the GPU works while the next batch is prepared.
                rows = torch.cat([self._run(batch, skip) for batch in batches]).cpu().numpy()
            yield rows[np.argsort(order)]

    def _batches(self, longest_first: list[Encoding]) -> Iterator[list[Encoding]]:
        start = 0
        while start < len(longest_first):
            size = max(1, BATCH_TOKENS[self._device] // max(1, len(longest_first[start])))
            yield longest_first[start : start + size]
            start += size

    def _run(self, batch: list[Encoding], skip: int) -> Any:
        lengths = np.array([len(encoding) for encoding in batch])
        real = np.arange(lengths[0]) < lengths[:, None]
        ids = np.full(real.shape, self._padding, np.int64)
        ids[real] = np.fromiter(chain.from_iterable(encoding.ids for encoding in batch), np.int64)
        mask = real.astype(np.int64)
        states = self._model(
            input_ids=torch.from_numpy(ids).to(self._device),
            attention_mask=torch.from_numpy(mask).to(self._device),
        )[0]
        return pool(states.float(), mask, skip, self._modes, torch)
