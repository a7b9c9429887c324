"""A store's catalog, built again from its files beside the one in use."""

from contextlib import closing, suppress

from mnemo.errors import CacheDamaged
from mnemo.storage.backend import POSITION_BITS, Collection
from mnemo.storage.local.audit import TABLES, are_whole
from mnemo.storage.local.catalog import Catalog
from mnemo.storage.local.mirror import Mirror
from mnemo.storage.local.store import LocalStore
from mnemo.storage.sqlite.connection import EACH, listed

_PAGE = 2048
_POSITION = (1 << POSITION_BITS) - 1


def rebuild(store: LocalStore, personal: bool) -> None:
    """Readers and writers carry on. The store's lock is held only to take in their last changes."""
    live = store.catalog.db
    with store.consolidating():
        live.drop_spare()
        fresh = Catalog(live.spare_path, store.folder)
        mirror = Mirror(store.folder, fresh)
        mirror.personal = personal
        try:
            with closing(fresh.db):
                mirror.catch_up()
                with closing((old := Catalog(live.path, store.folder)).db), suppress(CacheDamaged):
                    for collection in TABLES if old.db.is_sound() else ():
                        _carry_vectors(old, fresh, collection)
                with store.locked():
                    if mirror.catch_up(thorough=True):
                        fresh.scrub()  # One of those changes may have been a purge.
                    live.replace_with(fresh.db)
        finally:
            live.drop_spare()


def _carry_vectors(old: Catalog, fresh: Catalog, collection: Collection) -> None:
    """Those that are whole, and were made from the same text."""
    name, source, target = TABLES[collection], old.indexes[collection], fresh.indexes[collection]
    if not (model := source.layer.model):
        return
    source.use_model(model)
    numbers = dict(fresh.db.query(f"SELECT owner, number FROM {name}_owners"))
    owners = dict(old.db.query(f"SELECT number, owner FROM {name}_owners"))
    keys = [key for (key,) in old.db.query(f"SELECT key FROM {name}_vectors ORDER BY key")]
    texts = f"SELECT key, coalesce(embedded, text) FROM {name}_passages WHERE key IN {EACH}"
    for start in range(0, len(keys), _PAGE):
        page = old.db.query(texts, [listed(keys[start : start + _PAGE])])
        vectors = source.layer.get(key for key, _ in page)
        carried = {
            row: (numbers[owner] << POSITION_BITS | key & _POSITION, text)
            for row, ((key, text), whole) in enumerate(zip(page, are_whole(vectors), strict=True))
            if whole and (owner := owners.get(key >> POSITION_BITS)) in numbers
        }
        target.set_vectors(model, list(carried.values()), vectors[list(carried)])
