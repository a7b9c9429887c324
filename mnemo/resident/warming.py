"""Loading ahead of need. Nothing here writes to the home, downloads or sends anything."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from mnemo.config.load import load_config
from mnemo.embedding import open_embedder
from mnemo.errors import MnemoError

_PACKAGES = ("agents", "code.refs", "memory", "recall", "storage.local", "storage.vectors")
_MODULES = (
    "mnemo.code.search",
    "concurrent.futures.thread",
    "filelock",
    "turbovec",
    "yaml",
    "numpy.ma",
)


def load_everything(home: Path, env: Mapping[str, str]) -> None:
    """What the short commands and the hooks would each load at their first use."""
    import pkgutil

    for name in _MODULES:
        import_module(name)
    for package in (import_module(f"mnemo.{name}") for name in _PACKAGES):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    if load := _model_loader(home, env):
        load()


def load_model_meanwhile(home: Path, env: Mapping[str, str]) -> None:
    """ONNX Runtime reads a model without the interpreter's lock, so that can overlap with other imports."""
    if load := _model_loader(home, env):
        threading.Thread(target=load).start()


def _model_loader(home: Path, env: Mapping[str, str]) -> Callable[[], None] | None:
    """None unless the model runs in ONNX Runtime. Any fault is left for a command to meet and report."""

    def load() -> None:
        with suppress(MnemoError):
            if embedder := open_embedder(config, {**env, "HF_HUB_OFFLINE": "1"}):
                embedder.embed_cue("", None)

    with suppress(MnemoError, ImportError):
        config = load_config(home, None, env)[0].embedding
        if config.provider == "onnx":
            import_module("mnemo.embedding.local")
            import_module("mnemo.embedding.onnx_engine")
            return load
    return None
