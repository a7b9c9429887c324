"""Whether a store's files, catalog, keywords and vectors agree, and building the catalog again if not."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from mnemo.embedding.protocol import Vectors
from mnemo.errors import CacheDamaged, InvalidInput
from mnemo.records import Episode, Memory, text_digest
from mnemo.storage import intake
from mnemo.storage.backend import POSITION_BITS, Collection
from mnemo.storage.local.catalog import INDEXES, Catalog
from mnemo.storage.local.mirror import Mirror
from mnemo.storage.local.search import LENGTH_BITS
from mnemo.storage.local.store import LocalStore
from mnemo.storage.sqlite.connection import EACH, Connection, listed

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_LENGTH_TOLERANCE = 2e-3
_PAGE = 2048


def disagreements(store: LocalStore, personal: bool) -> list[str]:
    """Empty for a store in order. Writers may go on: one state of the catalog is read throughout."""
    if not store.catalog.db.on_disk:
        return []  # It was checked, or built, when this command opened it.
    # A connection of its own, so that this process's other commands do not wait.
    catalog = Catalog(store.catalog.db.path, store.folder)
    with closing(catalog.db), catalog.db.transaction(write=False) as db:
        if not catalog.db.is_sound():
            return ["the index's pages are damaged"]
        checks = {
            "the index differs from the files": all(_mirrored(store, catalog, db, personal)),
            "the keywords differ from the text": all(_keywords_agree(db, name) for name in INDEXES.values()),
            "vectors are damaged": all(_vectors_agree(catalog, db, collection) for collection in INDEXES),
        }
    return [fault for fault, passed in checks.items() if not passed]


def _mirrored(store: LocalStore, catalog: Catalog, db: Connection, personal: bool) -> Iterator[bool]:
    for file, stamp in catalog.stamps().items():
        with suppress(InvalidInput):
            record = store.folder.read(file)
            if store.folder.stamp(file) != stamp:  # Changed since, which the next command takes in.
                continue
            if isinstance(record, Memory):
                yield _memory_agrees(catalog, db, file, intake.redacted_memory(record, personal))
            elif catalog.file_of("episodes", record.id) in (None, file):
                yield _episode_agrees(db, file, intake.redacted_episode(record, personal))


def _memory_agrees(catalog: Catalog, db: Connection, file: str, written: Memory) -> bool:
    sql = "SELECT number, id, name, status, type, digest FROM memories WHERE file = ?"
    row = db.execute(sql, [file]).fetchone()
    if not row or not (encoded := catalog.by_id("memories", [row[1]])):
        return False
    kept = intake.decode_memory(encoded[0][0])
    labels = set(db.execute("SELECT kind, label FROM labels WHERE number = ?", [row[0]]))
    expected = intake.memory_passages(written)
    return (
        row[1:] == (kept.id, kept.name.casefold(), written.status, written.type, text_digest(written.text))
        and kept.text == written.text
        and labels == intake.labels(kept)
        and _texts(db, "memory", row[0]) == [passage.text for passage in expected]
    )


def _episode_agrees(db: Connection, file: str, written: Episode) -> bool:
    row = db.execute("SELECT number, status FROM episodes WHERE file = ?", [file]).fetchone()
    return (
        row is not None
        and row[1] == ("archived" if written.archived else "active")
        and all(
            _texts(db, INDEXES[collection], row[0]) == [passage.text for passage in expected]
            for collection, expected in intake.passages_of(written).items()
        )
    )


def _texts(db: Connection, name: str, number: int) -> list[str]:
    sql = f"SELECT text FROM {name}_passages WHERE key >= ? AND key < ? ORDER BY key"
    return [text for (text,) in db.execute(sql, [number << POSITION_BITS, number + 1 << POSITION_BITS])]


def _keywords_agree(db: Connection, name: str) -> bool:
    """Compares sums of hashes, which need neither order nor memory."""
    count = words = balance = 0
    for key, terms in db.execute(f"SELECT key, CAST(terms AS TEXT) FROM {name}_passages"):
        listed = terms.split(" ") if terms else []
        count, words = count + 1, words + len(listed)
        balance += sum(hash((term, key)) for term in listed)
    balance -= sum(map(hash, db.execute(f"SELECT term, doc >> {LENGTH_BITS} FROM {name}_postings")))
    return balance == 0 and db.execute(f"SELECT passages, terms FROM {name}_size").fetchall() == [
        (count, words)
    ]


def _vectors_agree(catalog: Catalog, db: Connection, collection: Collection) -> bool:
    """Every passage that is to be embedded has a whole vector or is pending, and nothing else has or is."""
    name, layer = INDEXES[collection], catalog.indexes[collection].layer
    keys, embedded, pending = (
        [key for (key,) in db.execute(f"SELECT key FROM {name}_{table} ORDER BY key")]
        for table in ("passages WHERE embedded IS NOT ''", "vectors", "pending")
    )
    if sorted(embedded + pending) != keys or layer.count() != len(embedded):
        return False
    pages = (embedded[start : start + _PAGE] for start in range(0, len(embedded), _PAGE))
    return all(are_whole(layer.get(page)).all() for page in pages)


def are_whole(vectors: Vectors) -> "NDArray[np.bool_]":
    """Vectors have unit length, and damage that would change a ranking changes that."""
    whole: NDArray[np.bool_] = abs((vectors * vectors).sum(axis=1) - 1) < _LENGTH_TOLERANCE
    return whole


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
                    for collection in INDEXES if old.db.is_sound() else ():
                        _carry_vectors(old, fresh, collection)
                with store.locked():
                    if mirror.catch_up(thorough=True):
                        fresh.scrub()  # One of those changes may have been a purge.
                    live.replace_with(fresh.db)
        finally:
            live.drop_spare()


def _carry_vectors(old: Catalog, fresh: Catalog, collection: Collection) -> None:
    """Those that are whole, and were made from the same text."""
    name, source, target = INDEXES[collection], old.indexes[collection], fresh.indexes[collection]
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
