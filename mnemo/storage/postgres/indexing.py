"""Writing passages. A section of the index holds one owner's part of one collection of one scope."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from mnemo.storage.backend import POSITION_BITS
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
