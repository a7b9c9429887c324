"""Which GPU there may be, found without importing torch, which takes seconds."""

import os
import sys
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from mnemo.errors import ConfigError

# NVIDIA's driver on Linux, in WSL and on Windows, then AMD's, which torch also calls cuda.
_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "C:/Windows/System32/nvcuda.dll", "/dev/kfd")


@cache
def torch_folder() -> Path | None:
    """Where torch is, when the `torch` extra is installed."""
    spec = find_spec("transformers") and find_spec("torch")
    return Path(spec.origin).parent if spec and spec.origin else None


def choose_device(setting: str, env: Mapping[str, str]) -> str:
    """The device for bulk work. Raises `ConfigError` when the setting names one that is plainly absent."""
    if setting == "auto":
        return next((device for device in ("cuda", "mps") if not _obstacle(device, env)), "cpu")
    if setting != "cpu" and (obstacle := _obstacle(setting, env)):
        raise absent(setting, obstacle)
    return setting


def absent(device: str, reason: str) -> ConfigError:
    return ConfigError(
        f"The device {device} is not available: {reason}.", "Run: mnemo config set embedding.device auto"
    )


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
