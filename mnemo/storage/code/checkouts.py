"""Where each checkout's index lies: finding it, making it, and building it again beside the one in use."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from mnemo.checkout import Checkout
from mnemo.errors import CacheDamaged
from mnemo.records import derived_id
from mnemo.storage.durable import make_folder, write_file
from mnemo.storage.home import Home

if TYPE_CHECKING:
    from mnemo.storage.code.history import History
    from mnemo.storage.code.index import CodeIndex, SharedVectors

_INDEX = "index.db"
_HISTORY = "history.db"
_ROOT = "checkout"


def find_index(home: Home, checkout: Checkout) -> "CodeIndex | None":
    """The checkout's index, if it has one. Costs one `stat` where it has none."""
    folder = _folder(home, checkout.root)
    return _open(folder) if checkout.has_files and os.path.exists(folder / _INDEX) else None


def make_index(home: Home, checkout: Checkout) -> "CodeIndex":
    """The checkout's index, new if need be. Those of checkouts that are gone are removed."""
    folder = _folder(home, checkout.root)
    with suppress(OSError):  # In a home that cannot be written, the index lives in memory.
        _make(folder, checkout)
        for marker in folder.parent.glob(f"*/{_ROOT}"):
            if marker.parent != folder and not os.path.isdir(marker.read_bytes()):
                shutil.rmtree(marker.parent)
    return _open(folder)


def find_history(home: Home, checkout: Checkout) -> "History | None":
    is_there = checkout.is_git and os.path.exists(_folder(home, checkout.root) / _HISTORY)
    return make_history(home, checkout) if is_there else None


def make_history(home: Home, checkout: Checkout) -> "History":
    """The index of the checkout's commits, new if need be."""
    folder = _folder(home, checkout.root)
    with suppress(OSError):
        _make(folder, checkout)
    history = _history(folder)
    history.db.revalidate()
    history.shared.db.revalidate()
    return history


def claim_attempt(home: Home, checkout: Checkout, pause: float) -> bool:
    """Record an attempt to learn the checkout. False if there was one in the last `pause` seconds."""
    folder = _folder(home, checkout.root)
    with suppress(FileNotFoundError):
        if abs(time.time() - (folder / _ROOT).stat().st_mtime) < pause:
            return False
    home.create()
    _make(folder, checkout)
    (folder / _ROOT).touch()
    return True


def is_sound(index: "CodeIndex") -> bool:
    return index.db.is_sound() and index.shared.db.is_sound()


@contextmanager
def rebuilding(home: Home, index: "CodeIndex") -> Iterator["CodeIndex"]:
    """An empty index to fill, which takes the place of `index` if the block succeeds."""
    from mnemo.storage.code.index import CodeIndex

    with home.lock("code.rebuild"):
        with suppress(CacheDamaged):
            if not index.shared.db.is_sound():
                index.shared.db.discard()
        index.db.drop_spare()
        fresh = CodeIndex(index.db.spare_path, index.shared)
        try:
            with closing(fresh.db):
                yield fresh
                index.db.replace_with(fresh.db)
        finally:
            index.db.drop_spare()


def _folder(home: Home, root: Path) -> Path:
    return home.cache / "code" / derived_id(str(root))


def _make(folder: Path, checkout: Checkout) -> None:
    if not (folder / _ROOT).exists():
        make_folder(folder)
        write_file(folder / _ROOT, os.fsencode(checkout.root))


def _open(folder: Path) -> "CodeIndex":
    index = _opened(folder)
    index.db.revalidate()
    index.shared.db.revalidate()
    return index


@lru_cache(maxsize=8)
def _opened(folder: Path) -> "CodeIndex":
    from mnemo.storage.code.index import CodeIndex

    return CodeIndex(folder / _INDEX, _shared(folder.parent))


@lru_cache(maxsize=8)
def _history(folder: Path) -> "History":
    from mnemo.storage.code.history import History

    return History(folder / _HISTORY, _shared(folder.parent))


@lru_cache(maxsize=8)
def _shared(folder: Path) -> "SharedVectors":
    from mnemo.storage.code.index import SharedVectors

    return SharedVectors(folder / "vectors.db")
