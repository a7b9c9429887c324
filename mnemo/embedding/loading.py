"""Models are loaded once for the process, and any failure to load or run one is `ModelUnavailable`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from mnemo.embedding.files import Hub, Source
from mnemo.errors import MnemoError, ModelUnavailable

T = TypeVar("T")

KEPT = 4
"""Models held in memory. The one loaded longest ago makes room."""

_loaded: dict[object, Any] = {}
_locks: dict[object, threading.Lock] = {}


def shared(key: object, load: Callable[[], T]) -> T:
    """The process's one copy. A failure is not remembered, and loading one model holds up no other."""
    with _locks.setdefault(key, threading.Lock()):
        if (found := _loaded.get(key)) is None:
            found = _loaded[key] = load()
            for oldest in list(_loaded)[:-KEPT]:
                _loaded.pop(oldest, None)
        return cast(T, found)


@contextmanager
def failures_of(source: Source) -> Iterator[None]:
    """The libraries below raise anything from ValueError to a bare Exception for a damaged file."""
    try:
        yield
    except MnemoError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
        again = (
            f"Delete {source.path} to download it again"
            if isinstance(source, Hub)
            else f"Check {source.path}"
        )
        raise ModelUnavailable(
            f"The model {source.name} cannot be run: {type(error).__name__}: {cause}.",
            f"{again}, or choose another model.",
        ) from error
