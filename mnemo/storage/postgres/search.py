"""The PostgreSQL `SearchIndex`, and writing its passages.

A section of the index holds one owner's part of one collection of one scope. A user searches the shared section
together with their own. Each model has a vector space of its own, so that teammates with different models never
mix or undo work.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import orjson

from mnemo.embedding.protocol import Vectors
from mnemo.storage.backend import POSITION_BITS, Collection, Found, IndexSize, Keys, Postings
from mnemo.storage.postgres.schema import SHARED
from mnemo.storage.postgres.server import Server
from mnemo.text.passages import Passage, positioned

_LONGEST_TERM = 200
"""In characters. A lexeme holds at most 2,046 bytes, and a B-tree entry little more."""
_LONGEST_PASSAGE = 255
UNEMBEDDED = " "
"""No term holds a space. Under this one, `frequencies` counts the passages that get no vector."""


class _PassageRow(NamedTuple):
    key: int
    id: str
    time: datetime
    turn: str | None
    speaker: str | None
    text: str
    embedded: str
    terms: tuple[str, ...]


def stored_term(term: str) -> str:
    return term if len(term) <= _LONGEST_TERM else hashlib.sha256(term.encode()).hexdigest()


def lexeme(section: int, term: str) -> str:
    """The section's number leads, so that a search of the shared full-text index stays within one project."""
    return f"{section}:{term}"


def open_section(server: Server, scope: str, collection: str, owner: str) -> int:
    """Under the scope's lock."""
    name = [scope, collection, owner]
    rows = server.query("SELECT shelf FROM shelves WHERE (scope, collection, owner) = (%s, %s, %s)", name)
    insert = "INSERT INTO shelves (scope, collection, owner) VALUES (%s, %s, %s) RETURNING shelf"
    return int((rows or server.query(insert, name))[0][0])


def write_passages(
    server: Server, section: int, records: Mapping[str, tuple[int, Sequence[Passage]]]
) -> None:
    """Make these the passages of each id, given with its number. Unchanged ones keep their vectors."""
    wanted = {
        _PassageRow(
            (number << POSITION_BITS) + position, id, p.time, p.turn, p.speaker, p.text, p.embedded, _terms(p)
        )
        for id, (number, passages) in records.items()
        for position, p in positioned(passages)
    }
    sql = f"SELECT {', '.join(_PassageRow._fields)} FROM passages WHERE shelf = %s AND id = ANY(%s)"
    before = {
        _PassageRow._make((*row[:-1], tuple(row[-1]))) for row in server.query(sql, [section, list(records)])
    }
    gone, new = before - wanted, wanted - before
    if gone:
        still_embedded = {(row.key, row.embedded) for row in new}
        server.query(
            "DELETE FROM passages WHERE shelf = %s AND key = ANY(%s)", [section, [r.key for r in gone]]
        )
        _drop_vectors(
            server, section, [row.key for row in gone if (row.key, row.embedded) not in still_embedded]
        )
    if new:
        columns = f"passages (shelf, {', '.join(_PassageRow._fields)}, length, repeats, lexemes)"
        server.copy(columns, (_columns(section, row) for row in sorted(new)))
    _count_terms(server, section, gone, new)
    server.query(
        "UPDATE shelves SET owners = owners + %s, passages = passages + %s, terms = terms + %s, "
        "revision = nextval('revisions') WHERE shelf = %s",
        [
            len({row.id for row in wanted}) - len({row.id for row in before}),
            len(new) - len(gone),
            sum(len(row.terms) for row in new) - sum(len(row.terms) for row in gone),
            section,
        ],
    )


def share_vectors(server: Server, private: int, shared: int, ids: Sequence[str]) -> None:
    """Copy the vectors of records that are in both sections for the moment, on their way to the shared one."""
    names = {"private": private, "shared": shared, "ids": list(ids)}
    server.query(
        "INSERT INTO spaces (shelf, model, dimension) SELECT %(shared)s, model, dimension FROM spaces "
        "WHERE shelf = %(private)s ON CONFLICT DO NOTHING",
        names,
    )
    copied = """
        INSERT INTO vectors SELECT target.space, key, embedding
        FROM passages AS old JOIN passages AS new USING (key, embedded) JOIN vectors USING (key)
        JOIN spaces AS source USING (space) JOIN spaces AS target USING (model, dimension)
        WHERE old.shelf = %(private)s AND source.shelf = %(private)s AND old.id = ANY(%(ids)s)
        AND new.shelf = %(shared)s AND target.shelf = %(shared)s
        ON CONFLICT DO NOTHING
    """
    server.query(counted(copied, "+"), names)


def counted(change: str, sign: str) -> str:
    """An INSERT or DELETE on `vectors`, which also keeps the sizes of their spaces."""
    return (
        f"WITH changed AS ({change} RETURNING space) UPDATE spaces SET size = size {sign} count "
        "FROM (SELECT space, count(*) FROM changed GROUP BY space) AS counts WHERE spaces.space = counts.space"
    )


def _terms(passage: Passage) -> tuple[str, ...]:
    return tuple(map(stored_term, passage.terms))


def _columns(section: int, row: _PassageRow) -> list[object]:
    counts = Counter(row.terms)
    repeats = {term: count for term, count in counts.items() if count > 1}
    lexemes = " ".join(quoted(lexeme(section, term)) for term in counts)
    length = min(len(row.terms), _LONGEST_PASSAGE)
    return [section, *row[:-1], list(row.terms), length, json.dumps(repeats) if repeats else None, lexemes]


def quoted(lexeme: str) -> str:
    """One lexeme as `tsvector` and `tsquery` both read it, whatever it holds."""
    return "'" + lexeme.replace("\\", "\\\\").replace("'", "''") + "'"


def _drop_vectors(server: Server, section: int, keys: list[int]) -> None:
    sql = "DELETE FROM vectors WHERE space IN (SELECT space FROM spaces WHERE shelf = %s) AND key = ANY(%s)"
    server.query(counted(sql, "-"), [section, keys])


def _count_terms(server: Server, section: int, gone: set[_PassageRow], new: set[_PassageRow]) -> None:
    """PostgreSQL keeps no document frequencies, and counting matches would cost as much as reading them."""
    change = Counter(term for row in new for term in set(row.terms))
    change.subtract(term for row in gone for term in set(row.terms))
    change[UNEMBEDDED] = sum(not row.embedded for row in new) - sum(not row.embedded for row in gone)
    if changed := {term: count for term, count in change.items() if count}:
        server.query(
            "INSERT INTO frequencies SELECT %s, * FROM unnest(%s::text[], %s::integer[]) "
            "ON CONFLICT (shelf, term) DO UPDATE SET passages = frequencies.passages + excluded.passages",
            [section, list(changed), list(changed.values())],
        )
    if fewer := [term for term, count in changed.items() if count < 0]:
        server.query(
            "DELETE FROM frequencies WHERE shelf = %s AND term = ANY(%s) AND passages = 0", [section, fewer]
        )


GRAPH_FROM = 2000
"""A smaller space, or a smaller allowed set, is scanned exactly."""
_GRAPH_DIMENSIONS = 4000
_EF_SEARCH = (100, 1000)
"""The least that gives good recall, and the most that pgvector allows."""
_POSTINGS_KEPT = 256
_GRAPH_STEP_ROWS = 15
"""A graph search costs about as much for each result as scoring this many rows exactly."""
_POSTING = np.dtype([("key", ">i8"), ("count", ">i4"), ("length", ">i2")])


class _Section(NamedTuple):
    number: int
    owners: int
    passages: int
    terms: int
    revision: int
    space: int | None
    dimension: int
    vectors: int
    has_graph: bool
    unembedded: int

    @property
    def pending(self) -> int:
        return self.passages - self.unembedded - self.vectors


class PostgresIndex:
    def __init__(self, server: Server, scope: str, collection: Collection, user: str) -> None:
        self._server = server
        self._scope = scope
        self._name = {"scope": scope, "collection": collection, "owners": [SHARED, user]}
        self._model: str | None = None
        self._known: list[_Section] | None = None
        self._kept_postings = lru_cache(_POSTINGS_KEPT)(self._postings)

    @property
    def sections(self) -> list[_Section]:
        """As of the last refresh or write. Until a model is named, the fullest space stands for it."""
        if (known := self._known) is None:
            rows = self._server.query(
                "SELECT DISTINCT ON (shelf) shelf, owners, passages, terms, revision, space, "
                "coalesce(dimension, 0), coalesce(size, 0), to_regclass('graph_' || space) IS NOT NULL, "
                "coalesce((SELECT passages FROM frequencies WHERE shelf = shelves.shelf AND term = %(mark)s), 0) "
                "FROM shelves LEFT JOIN (SELECT * FROM spaces WHERE model = coalesce(%(model)s, model)) AS own "
                "USING (shelf) WHERE scope = %(scope)s AND collection = %(collection)s AND owner = ANY(%(owners)s) "
                "ORDER BY shelf, size DESC",
                self._name | {"model": self._model, "mark": UNEMBEDDED},
            )
            known = self._known = [_Section(*row) for row in rows]
        return known

    def invalidate(self) -> None:
        self._known = None

    def size(self) -> IndexSize:
        owners, passages, terms, pending, vectors = (
            sum(getattr(section, count) for section in self.sections)
            for count in ("owners", "passages", "terms", "pending", "vectors")
        )
        revision = hash(tuple((section.number, section.revision) for section in self.sections))
        return IndexSize(owners, passages, terms, pending, revision, vectors)

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        stored = list(map(stored_term, terms))
        sql = "SELECT term, sum(passages) FROM frequencies WHERE shelf = ANY(%s) AND term = ANY(%s) GROUP BY term"
        found = dict(self._server.query(sql, [self._numbers(), stored]))
        return [found.get(term, 0) for term in stored]

    def postings(self, term: str) -> Postings:
        return self._kept_postings(stored_term(term), tuple(section.revision for section in self.sections))

    def _postings(self, term: str, _revisions: tuple[int, ...]) -> Postings:
        query = " | ".join(quoted(lexeme(section, term)) for section in self._numbers())
        sql = (
            "SELECT string_agg(int8send(key) || int4send(coalesce((repeats ->> %s)::integer, 1)) "
            "|| int2send(length), '') FROM passages WHERE lexemes @@ %s::tsquery"
        )
        found = np.frombuffer((query and self._server.query(sql, [term, query])[0][0]) or b"", _POSTING)
        found = found[np.argsort(found["key"])]
        return Postings(*(found[column].astype(np.int64) for column in ("key", "count", "length")))

    def nearest(self, vector: Vectors, k: int, within: "Keys | None" = None) -> "tuple[Keys, Vectors]":
        usable = (
            section for section in self.sections if section.vectors and section.dimension == len(vector)
        )
        rows = [row for section in usable for row in self._nearest(section, vector, k, within)]
        rows = sorted(rows, key=lambda row: (-row[1], -row[0]))[:k]
        return np.array([key for key, _ in rows], np.int64), np.array([c for _, c in rows], np.float32)

    def neighbours(self, vectors: Vectors, k: int) -> Keys:
        found = np.full((len(vectors), k), -1, np.int64)
        for row, (keys, _) in zip(found, (self.nearest(vector, k) for vector in vectors), strict=True):
            row[: len(keys)] = keys
        return found

    def vectors(self, keys: Keys) -> Vectors:
        spaces = [section for section in self.sections if section.vectors]
        matrix = np.zeros((len(keys), max((section.dimension for section in spaces), default=0)), np.float32)
        sql = "SELECT key, vector_send(embedding) FROM vectors WHERE space = ANY(%s) AND key = ANY(%s::bigint[])"
        found = dict(self._server.query(sql, [[section.space for section in spaces], _array(keys)]))
        for row, key in enumerate(keys.tolist()):
            if key in found:
                matrix[row] = np.frombuffer(found[key], ">f4", offset=4)
        return matrix

    def passages(self, keys: Keys) -> list[Found]:
        sql = "SELECT key, id, text, time, turn, speaker FROM passages "
        sql += "WHERE shelf = ANY(%s) AND key = ANY(%s::bigint[])"
        found = {row[0]: Found(*row) for row in self._server.query(sql, [self._numbers(), _array(keys)])}
        return [found[key] for key in map(int, keys) if key in found]

    def keys_of(self, owners: Sequence[str]) -> Keys:
        return self.keys_where("id = ANY(%s)", [list(owners)])

    def keys_where(self, condition: str, values: Sequence[Any]) -> Keys:
        """The keys of the passages that meet an SQL condition, ascending."""
        sql = f"SELECT string_agg(int8send(key), '') FROM passages WHERE shelf = ANY(%s) AND {condition}"
        packed = self._server.query(sql, [self._numbers(), *values])[0][0]
        return np.sort(np.frombuffer(packed or b"", ">i8").astype(np.int64))

    def use_model(self, model: str, *, replace: bool = True) -> None:
        if model != self._model:
            self._model = model
            self.invalidate()

    def pending(self, limit: int) -> list[tuple[int, str]]:
        # OFFSET 0 keeps the planner from joining whole tables: what is pending is nearly always the newest.
        sql = (
            "SELECT key, embedded FROM passages WHERE shelf = %s AND embedded != '' AND NOT EXISTS "
            "(SELECT FROM vectors WHERE space = %s AND key = passages.key OFFSET 0) ORDER BY key DESC LIMIT %s"
        )
        lacking = [(section, min(limit, section.pending)) for section in self.sections]
        rows = [
            row
            for s, count in lacking
            if count
            for row in self._server.query(sql, [s.number, s.space, count])
        ]
        return sorted(rows, reverse=True)[:limit]

    def set_vectors(self, model: str, pending: Sequence[tuple[int, str]], vectors: Vectors) -> None:
        if not pending:
            return
        self.use_model(model)
        with self._server.transaction():
            self._server.lock(self._scope)
            self.invalidate()
            sql = "SELECT key, embedded, shelf FROM passages WHERE shelf = ANY(%s) AND key = ANY(%s)"
            rows = self._server.query(sql, [self._numbers(), [key for key, _ in pending]])
            section_of = {(key, embedded): section for key, embedded, section in rows}
            for section in set(section_of.values()):
                own = [row for row, passage in enumerate(pending) if section_of.get(passage) == section]
                self._insert(section, model, [pending[row][0] for row in own], vectors[own])
        self.invalidate()

    def compact(self, *, quick: bool = False) -> None:
        """pgvector keeps a graph up to date by itself, so it is built once, when the space is large enough."""
        for section in () if quick else self.sections:
            if (
                not section.has_graph
                and section.vectors >= GRAPH_FROM
                and section.dimension <= _GRAPH_DIMENSIONS
            ):
                self._build_graph(section)

    def _numbers(self) -> list[int]:
        return [section.number for section in self.sections if section.passages]

    def _insert(self, section: int, model: str, keys: list[int], vectors: Vectors) -> None:
        space, dimension = self._server.query(
            "INSERT INTO spaces (shelf, model, dimension) VALUES (%s, %s, %s) "
            "ON CONFLICT (shelf, model) DO UPDATE SET model = excluded.model RETURNING space, dimension",
            [section, model, vectors.shape[1]],
        )[0]
        if dimension != vectors.shape[1]:
            # An endpoint now serves another model under the same name.
            self._server.query("DELETE FROM vectors WHERE space = %s", [space])
            self._server.query("DELETE FROM spaces WHERE space = %s", [space])
            self._insert(section, model, keys, vectors)
            return
        sql = (
            "INSERT INTO vectors SELECT %s, key, embedding::vector "
            "FROM unnest(%s::bigint[], %s::text[]) AS given (key, embedding) ON CONFLICT DO NOTHING"
        )
        self._server.query(counted(sql, "+"), [space, keys, list(map(_literal, vectors))])

    def _nearest(self, section: _Section, vector: Vectors, k: int, within: "Keys | None") -> list[Any]:
        scored = f"SELECT key, -(embedding <#> %(cue)s::vector) AS cosine FROM vectors WHERE space = {section.space:d}"
        cue = {"cue": _literal(vector), "k": k}
        allowed = section.vectors if within is None else len(within)
        # With a filter, the graph is asked for enough that twice `k` should pass it.
        wanted = k if within is None else 2 * k * section.vectors // max(1, allowed)
        if (
            section.has_graph
            and allowed >= max(GRAPH_FROM, wanted * _GRAPH_STEP_ROWS)
            and wanted <= _EF_SEARCH[1]
        ):
            half = f"halfvec({section.dimension:d})"
            with self._server.transaction():
                self._server.query(f"SET LOCAL hnsw.ef_search = {max(_EF_SEARCH[0], wanted):d}")
                sql = f"{scored} ORDER BY embedding::{half} <#> %(cue)s::{half} LIMIT {max(k, wanted):d}"
                rows = self._server.query(sql, cue)
            if within is not None:
                passing = np.isin(np.array([key for key, _ in rows], np.int64), within)
                rows = [row for row, passes in zip(rows, passing, strict=True) if passes]
            if len(rows) >= k:
                return rows
        if within is None:
            return self._server.query(f"{scored} ORDER BY cosine DESC LIMIT %(k)s", cue)
        sql = f"{scored} AND key = ANY(%(keys)s::bigint[]) ORDER BY cosine DESC LIMIT %(k)s"
        return self._server.query(sql, cue | {"keys": _array(within)})

    def _build_graph(self, section: _Section) -> None:
        """Concurrently, so that nobody's writes wait. It takes its name only once it is whole.

        Only the table's owner may add an index. Until that role consolidates, the space is scanned exactly.
        """
        may = (
            "SELECT pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'CREATE') "
            "FROM pg_class WHERE oid = 'vectors'::regclass"
        )
        if not self._server.query(may)[0][0]:
            return
        name, half = f"graph_{section.space:d}", f"halfvec({section.dimension:d})"
        megabytes = 64 + section.vectors * (2 * section.dimension + 700) // 2**20
        with self._server.holding("graphs", wait=False) as connection:
            self.invalidate()
            if connection and not any(s.has_graph for s in self.sections if s.space == section.space):
                connection.execute(f"SET maintenance_work_mem = '{min(megabytes, 2048):d}MB'")
                connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {name}_new")
                connection.execute(
                    f"CREATE INDEX CONCURRENTLY {name}_new ON vectors "
                    f"USING hnsw ((embedding::{half}) halfvec_ip_ops) WHERE space = {section.space:d}"
                )
                connection.execute(
                    f"ALTER INDEX {name}_new RENAME TO {name}; ANALYZE vectors, passages, memories"
                )
        self.invalidate()


def _array(keys: Keys) -> str:
    """As one literal, which is many times quicker to send than a list."""
    return "{" + ",".join(map(str, np.asarray(keys).tolist())) + "}"


def _literal(vector: Vectors) -> str:
    return orjson.dumps(np.ascontiguousarray(vector, np.float32), option=orjson.OPT_SERIALIZE_NUMPY).decode()
