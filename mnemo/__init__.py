"""mnemo: a memory engine for coding agents. The Python API is the class `Mnemo`."""

# The command's thin client passes through this file on every call, so it imports nothing, not even typing.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mnemo.engine import Mnemo
    from mnemo.errors import MnemoError

__version__ = "0.1.0"
__all__ = ["Mnemo", "MnemoError"]


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module 'mnemo' has no attribute {name!r}")
    return getattr(import_module("mnemo.engine" if name == "Mnemo" else "mnemo.errors"), name)
