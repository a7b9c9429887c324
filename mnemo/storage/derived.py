"""Small values that are slow to compute, kept in the home's cache. Losing one only costs time."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mnemo.records import derived_id
from mnemo.storage.durable import write_file
from mnemo.storage.home import Home

_MOST_HELD = 1000
_held: dict[tuple[Path, tuple[str, ...]], bytes] = {}


def derived(home: Home, key: tuple[str, ...], compute: Callable[[], bytes | None]) -> bytes | None:
    """The value kept under `key`, computed afresh if it is absent or damaged. None is never kept."""
    if value := _held.get(name := (home.root, key)):
        return value
    if len(_held) > _MOST_HELD:
        _held.clear()
    if value := _read_or_compute(home, key, compute):
        _held[name] = value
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
