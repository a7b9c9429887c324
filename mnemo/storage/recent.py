"""The stores that a process has used lately. The rest cost it no memory and no descriptors."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

MOST_KEPT = 16

S = TypeVar("S")


class RecentStores(Generic[S]):
    """A store that drops out is given to `rest`, and stays the one for its key while a command holds it."""

    def __init__(self, rest: Callable[[S], None] = lambda _store: None) -> None:
        self._rest = rest
        self._kept: dict[Hashable, S] = {}
        self._alive: WeakValueDictionary[Hashable, S] = WeakValueDictionary()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], S]) -> S:
        with self._lock:
            if (store := self._alive.get(key)) is None:
                store = self._alive[key] = make()
            self._kept.pop(key, None)
            self._kept[key] = store
            oldest = self._kept.pop(next(iter(self._kept))) if len(self._kept) > MOST_KEPT else None
        if oldest is not None:
            self._rest(oldest)
        return store

    def all(self) -> list[S]:
        with self._lock:
            return list(self._alive.values())
