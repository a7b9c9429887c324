"""What is kept only to save time: small derived values, and the stores that a process has used lately."""

import threading
import zlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from mnemo.records import derived_id
from mnemo.storage.durable import write_file
from mnemo.storage.home import Home

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Holds the `most` values that were put last. Safe across threads."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._values: dict[K, V] = {}
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        return self._values.get(key)

    def put(self, key: K, value: V) -> V | None:
        """Returns the value that had to make room, if any."""
        with self._lock:
            self._values.pop(key, None)
            self._values[key] = value
            return self._values.pop(next(iter(self._values))) if len(self._values) > self._most else None


_held = Recent[tuple[Path, tuple[str, ...]], bytes](1000)


def derived(home: Home, key: tuple[str, ...], compute: Callable[[], bytes | None]) -> bytes | None:
    """The value kept under `key`, computed afresh if it is absent or damaged. None is never kept."""
    if value := _held.get(name := (home.root, key)):
        return value
    if value := _read_or_compute(home, key, compute):
        _held.put(name, value)
    return value


def _read_or_compute(home: Home, key: tuple[str, ...], compute: Callable[[], bytes | None]) -> bytes | None:
    path = home.cache / "derived" / derived_id(*key)
    with suppress(OSError):
        kept = path.read_bytes()
        if kept[4:] and kept[:4] == _checksum(kept[4:]):
            return kept[4:]
    value = compute()
    if value and home.cache.is_dir():
        with suppress(OSError):
            write_file(path, _checksum(value) + value, sync=False)
    return value


def _checksum(value: bytes) -> bytes:
    return zlib.crc32(value).to_bytes(4)


MOST_KEPT = 16

S = TypeVar("S")


class RecentStores(Generic[S]):
    """A store that drops out is given to `rest`, and stays the one for its key while a command holds it."""

    def __init__(self, rest: Callable[[S], None] = lambda _store: None) -> None:
        self._rest = rest
        self._kept = Recent[Hashable, S](MOST_KEPT)
        self._alive: WeakValueDictionary[Hashable, S] = WeakValueDictionary()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], S]) -> S:
        with self._lock:
            if (store := self._alive.get(key)) is None:
                store = self._alive[key] = make()
            oldest = self._kept.put(key, store)
        if oldest is not None:
            self._rest(oldest)
        return store

    def all(self) -> list[S]:
        with self._lock:
            return list(self._alive.values())
