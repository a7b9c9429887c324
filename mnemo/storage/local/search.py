"""The local `SearchIndex`: passages in SQLite, their terms in FTS5, their vectors in a vector layer.

Writing passages and reading sizes never import numpy.
"""

import hashlib
import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from mnemo.embedding.protocol import Vectors
from mnemo.errors import InvalidInput
from mnemo.storage.backend import POSITION_BITS, Found, IndexSize, Keys, Postings
from mnemo.storage.sqlite.connection import EACH, Connection, listed
from mnemo.storage.sqlite.database import Database
from mnemo.storage.vectors import layer
from mnemo.text.passages import Passage, positioned

SPARE_VECTORS = 256
"""How many vectors of removed passages are kept in case their text comes back."""
_RECENT_POSTINGS = 250_000
_LEAST_HELD = 100
_MERGE_PAGES = 500
LENGTH_BITS = 8
_LONGEST = (1 << LENGTH_BITS) - 1
_POSITIONS = 1 << POSITION_BITS
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ALTERED_BY_FTS = re.compile(r"[\x00-\x1f\x7fA-Z^]")


def schema(name: str) -> str:
    # Terms arrive analysed, so the tokenizer splits at spaces alone. FTS5's rowid carries the
    # passage's length beside its key, which lets BM25 run on the postings without a join. Frequencies are
    # kept apart because FTS5 counts a term by reading all its postings.
    punctuation = string.punctuation.replace("'", "''").replace('"', '""')
    return f"""
        CREATE TABLE {name}_owners (number INTEGER PRIMARY KEY, owner TEXT NOT NULL);
        CREATE INDEX {name}_owners_by_id ON {name}_owners (owner);
        CREATE TABLE {name}_passages (
            key INTEGER PRIMARY KEY, time REAL, turn TEXT, speaker TEXT, text TEXT, embedded TEXT, terms TEXT
        );
        CREATE VIRTUAL TABLE {name}_terms USING fts5 (
            terms, content = '', columnsize = 0, tokenize = "ascii tokenchars '{punctuation}'"
        );
        -- A leaf of postings then fits in one page, beside the page's checksum.
        INSERT INTO {name}_terms ({name}_terms, rank) VALUES ('pgsz', 4000);
        CREATE TABLE {name}_frequencies (term TEXT PRIMARY KEY, passages INTEGER) WITHOUT ROWID;
        CREATE VIRTUAL TABLE {name}_postings USING fts5vocab ({name}_terms, instance);
        CREATE TABLE {name}_pending (key INTEGER PRIMARY KEY);
        CREATE TABLE {name}_spare (age INTEGER PRIMARY KEY, digest BLOB UNIQUE, vector BLOB);
        CREATE TABLE {name}_size (owners, passages, terms, to_embed, revision);
        INSERT INTO {name}_size VALUES (0, 0, 0, 0, random());
        {layer.schema(name)}
    """


class _Row(NamedTuple):
    key: int
    time: float
    turn: str | None
    speaker: str | None
    text: str
    embedded: str | None
    """None where it is `text`, and empty where the passage gets no vector."""
    terms: str

    @property
    def length(self) -> int:
        return self.terms.count(" ") + 1 if self.terms else 0

    @property
    def indexed(self) -> tuple[int, str]:
        return self.key << LENGTH_BITS | min(self.length, _LONGEST), self.terms

    @property
    def digest(self) -> bytes:
        return hashlib.sha256((self.text if self.embedded is None else self.embedded).encode()).digest()


@dataclass(slots=True)
class _Recent:
    """The postings read at one revision of the passages. Cues share their common words, which cost most."""

    revision: int | None = None
    postings: dict[str, Postings] = field(default_factory=dict)
    held: int = 0


class LocalIndex:
    """Safe across threads and processes. Its owner's schema includes `schema(name)`."""

    def __init__(self, db: Database, name: str) -> None:
        self.layer = layer.VectorLayer(db, name)
        self._db = db
        self._name = name
        self._recent = _Recent()

    def replace(self, number: int, owner: str, passages: Sequence[Passage]) -> None:
        """Make these the passages of the memory or episode with this number. Known text keeps its vector."""
        if len(passages) > _POSITIONS:
            raise InvalidInput(f"{owner} has over {_POSITIONS:,} passages.", "Split it into smaller parts.")
        name, first = self._name, number << POSITION_BITS
        rows = [_row(first + position, passage) for position, passage in positioned(passages)]
        with self._db.transaction() as connection:
            sql = f"SELECT * FROM {name}_passages WHERE key >= ? AND key < ?"
            before = [_Row(*row) for row in connection.execute(sql, (first, first + _POSITIONS))]
            same = set(before).intersection(rows)
            gone, new = ([row for row in side if row not in same] for side in (before, rows))
            if gone:
                self._delete(connection, gone)
            if new:
                self._insert(connection, new)
            if gone:
                oldest = f"(SELECT max(age) FROM {name}_spare) - {SPARE_VECTORS}"
                connection.execute(f"DELETE FROM {name}_spare WHERE age <= {oldest}")
            if rows:
                connection.execute(f"INSERT OR REPLACE INTO {name}_owners VALUES (?, ?)", (number, owner))
            else:
                connection.execute(f"DELETE FROM {name}_owners WHERE number = ?", (number,))
            self._recount(connection, bool(rows) - bool(before), new, gone)

    def add(self, owners: Mapping[int, tuple[str, Passage]]) -> None:
        """Many new owners of one passage each, by their numbers. It is far faster than `replace` for each."""
        rows = [_row(number << POSITION_BITS, passage) for number, (_, passage) in owners.items()]
        with self._db.transaction() as connection:
            self._insert(connection, rows)
            named = [(number, owner) for number, (owner, _) in owners.items()]
            connection.executemany(f"INSERT INTO {self._name}_owners VALUES (?, ?)", named)
            self._recount(connection, len(owners), rows, [])

    def remove(self, number: int) -> None:
        self.replace(number, "", ())

    def scrub(self) -> None:
        """Leave no trace of removed passages but in free pages, which `Database.scrub` wipes."""
        with self._db.transaction() as connection:
            connection.execute(f"DELETE FROM {self._name}_spare")
            connection.execute(f"INSERT INTO {self._name}_terms ({self._name}_terms) VALUES ('optimize')")
        self.layer.scrub()

    def size(self) -> IndexSize:
        tables = f"{self._name}_size AS counts, {self._name}_layer"
        sql = f"SELECT owners, passages, terms, to_embed - size, counts.revision, size FROM {tables}"
        return IndexSize(*self._db.query(sql)[0])

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        escaped = [_escape(term) for term in terms]
        sql = f"SELECT term, passages FROM {self._name}_frequencies WHERE term IN {EACH}"
        known = dict(self._db.query(sql, (listed(escaped),)))
        return [known.get(term, 0) for term in escaped]

    def postings(self, term: str) -> Postings:
        """The arrays are shared, and read-only."""
        import numpy as np

        recent = self._current()
        if term not in recent.postings:
            sql = f"SELECT group_concat(doc) FROM {self._name}_postings WHERE term = ?"
            rowids, counts = np.unique(_integers(self._db.value(sql, (_escape(term),))), return_counts=True)
            columns = rowids >> LENGTH_BITS, counts, rowids & _LONGEST
            for column in columns:
                column.setflags(write=False)
            recent.postings[term] = Postings(*columns)
            recent.held += max(len(rowids), _LEAST_HELD)
        return recent.postings[term]

    def nearest(self, vector: Vectors, k: int, within: "Keys | None" = None) -> "tuple[Keys, Vectors]":
        return self.layer.nearest(vector, k, within)

    def neighbours(self, vectors: Vectors, k: int) -> Keys:
        return self.layer.neighbours(vectors, k)

    def vectors(self, keys: Keys) -> Vectors:
        return self.layer.get(keys)

    def passages(self, keys: Keys) -> list[Found]:
        wanted = [int(key) for key in keys]
        rows = self._db.query(
            f"SELECT owner, key, time, turn, speaker, text FROM {self._name}_passages "
            f"JOIN {self._name}_owners ON number = key >> {POSITION_BITS} WHERE key IN {EACH}",
            (listed(wanted),),
        )
        found = {}
        for owner, key, time, turn, speaker, text in rows:
            found[key] = Found(key, owner, text, _EPOCH + timedelta(0, time), turn, speaker)
        return [found[key] for key in wanted if key in found]

    def keys_of(self, owners: Sequence[str]) -> Keys:
        sql = (
            f"SELECT group_concat(key) FROM {self._name}_owners CROSS JOIN {self._name}_passages "
            f"ON key >= number << {POSITION_BITS} AND key < (number + 1) << {POSITION_BITS} "
            f"WHERE owner IN {EACH}"
        )
        keys = _integers(self._db.value(sql, (listed(owners),)))
        keys.sort()
        return keys

    def use_model(self, model: str, *, replace: bool = True) -> None:
        if not replace or self.layer.model == model:
            self.layer.expect(model)
            return
        with self._db.transaction() as connection:
            if self.layer.use_model(model):
                self._make_all_pending(connection)

    def pending(self, limit: int) -> list[tuple[int, str]]:
        return self._db.query(f"{self._pending_texts} ORDER BY pending.key DESC LIMIT ?", (limit,))

    def set_vectors(self, model: str, pending: Sequence[tuple[int, str]], vectors: Vectors) -> None:
        with self._db.transaction() as connection:
            if not pending or self.layer.model not in (None, model):
                return
            self.use_model(model)
            sql = f"{self._pending_texts} WHERE pending.key IN {EACH}"
            waiting = set(connection.execute(sql, (listed(key for key, _ in pending),)))
            kept = sorted((key, row) for row, (key, text) in enumerate(pending) if (key, text) in waiting)
            if kept and self.layer.dimension not in (0, vectors.shape[1]):
                self._make_all_pending(connection)
            self.layer.put([key for key, _ in kept], vectors[[row for _, row in kept]])
            sql = f"DELETE FROM {self._name}_pending WHERE key = ?"
            connection.executemany(sql, ((key,) for key, _ in kept))

    def compact(self, *, quick: bool = False) -> None:
        if self.layer.compact(quick=quick):
            self._merge_segments()

    def _current(self) -> _Recent:
        recent, revision = self._recent, self._db.value(f"SELECT revision FROM {self._name}_size")
        if recent.revision != revision or recent.held > _RECENT_POSTINGS:
            recent = self._recent = _Recent(revision)
        return recent

    def _merge_segments(self) -> None:
        """A term is sought in each of FTS5's segments, so make them one, in steps that let writers in."""
        sql = f"INSERT INTO {self._name}_terms ({self._name}_terms, rank) VALUES ('merge', ?)"
        pages = -_MERGE_PAGES  # A negative count starts a merge of everything, and a positive one goes on.
        while True:
            with self._db.transaction() as connection:
                before = connection.total_changes()
                connection.execute(sql, (pages,))
                if connection.total_changes() - before < 2:
                    return
            pages = _MERGE_PAGES

    @property
    def _pending_texts(self) -> str:
        return (
            f"SELECT key, coalesce(embedded, text) FROM {self._name}_pending AS pending "
            f"CROSS JOIN {self._name}_passages USING (key)"
        )

    def _make_all_pending(self, connection: Connection) -> None:
        name = self._name
        connection.execute(f"DELETE FROM {name}_spare")
        connection.execute(
            f"INSERT OR IGNORE INTO {name}_pending SELECT key FROM {name}_passages WHERE embedded IS NOT ''"
        )

    def _recount(self, connection: Connection, owners: int, new: list[_Row], gone: list[_Row]) -> None:
        terms = sum(row.length for row in new) - sum(row.length for row in gone)
        to_embed = sum(row.embedded != "" for row in new) - sum(row.embedded != "" for row in gone)
        connection.execute(
            f"UPDATE {self._name}_size SET owners = owners + ?, passages = passages + ?, terms = terms + ?, "
            "to_embed = to_embed + ?, revision = random()",
            (owners, len(new) - len(gone), terms, to_embed),
        )

    def _delete(self, connection: Connection, rows: list[_Row]) -> None:
        name = self._name
        for table in ("passages", "pending"):
            connection.executemany(f"DELETE FROM {name}_{table} WHERE key = ?", ((row.key,) for row in rows))
        connection.executemany(
            f"INSERT INTO {name}_terms ({name}_terms, rowid, terms) VALUES ('delete', ?, ?)",
            (row.indexed for row in rows),
        )
        counts = _frequencies(rows)
        sql = f"UPDATE {name}_frequencies SET passages = passages - ?2 WHERE term = ?1"
        connection.executemany(sql, counts.items())
        sql = f"DELETE FROM {name}_frequencies WHERE term = ? AND passages <= 0"
        connection.executemany(sql, ((term,) for term in counts))
        taken = self.layer.take([row.key for row in rows])
        connection.executemany(
            f"INSERT OR REPLACE INTO {name}_spare (digest, vector) VALUES (?, ?)",
            ((row.digest, taken[row.key]) for row in rows if row.key in taken),
        )

    def _insert(self, connection: Connection, rows: list[_Row]) -> None:
        name = self._name
        connection.executemany(f"INSERT INTO {name}_passages VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        connection.executemany(
            f"INSERT INTO {name}_terms (rowid, terms) VALUES (?, ?)", (row.indexed for row in rows)
        )
        connection.executemany(
            f"INSERT INTO {name}_frequencies VALUES (?, ?) "
            "ON CONFLICT (term) DO UPDATE SET passages = passages + excluded.passages",
            _frequencies(rows).items(),
        )
        rows = [row for row in rows if row.embedded != ""]
        sql = f"SELECT vector FROM {name}_spare WHERE digest = ?"
        known = {
            row.key: hit[0] for row in rows if (hit := connection.execute(sql, (row.digest,)).fetchone())
        }
        self.layer.put_back(known)
        connection.executemany(
            f"INSERT INTO {name}_pending VALUES (?)", ((row.key,) for row in rows if row.key not in known)
        )


def _row(key: int, passage: Passage) -> _Row:
    embedded = None if passage.embedded == passage.text else passage.embedded
    terms = _escape(" ".join(passage.terms))
    return _Row(key, passage.time.timestamp(), passage.turn, passage.speaker, passage.text, embedded, terms)


def _frequencies(rows: list[_Row]) -> Counter[str]:
    return Counter(term for row in rows if row.terms for term in set(row.terms.split(" ")))


def _escape(terms: str) -> str:
    """Spell out what the tokenizer would fold or split at, so that distinct terms stay distinct."""
    return _ALTERED_BY_FTS.sub(lambda match: f"^{ord(match[0]):02x}", terms)


def _integers(joined: str | None) -> Keys:
    import numpy as np

    return np.fromstring(joined or "", np.int64, sep=",")
