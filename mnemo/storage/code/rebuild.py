"""A checkout's index, built again beside the one in use."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from mnemo.errors import CacheDamaged
from mnemo.storage.code.index import CodeIndex
from mnemo.storage.home import Home


def is_sound(index: CodeIndex) -> bool:
    return index.db.is_sound() and index.shared.db.is_sound()


@contextmanager
def rebuilding(home: Home, index: CodeIndex) -> Iterator[CodeIndex]:
    """An empty index to fill, which takes the place of `index` if the block succeeds."""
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
