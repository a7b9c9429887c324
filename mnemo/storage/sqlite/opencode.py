"""OpenCode keeps every conversation in one database. mnemo names one as `DATABASE/SESSION`, and only reads."""

import errno
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import apsw

_BUSY_MILLISECONDS = 2000
_DONE = "json_extract(data, '$.time.completed') IS NOT NULL"


def is_database(path: Path) -> bool:
    return path.suffix.lower() == ".db" and path.is_file()


def is_session(path: Path) -> bool:
    return is_database(path.parent)


def sessions(database: Path) -> list[Path]:
    found = _select(database, "SELECT id FROM session WHERE parent_id IS NULL")
    return [database / id for (id,) in found if isinstance(id, str) and Path(id).name == id]


def version(session: Path) -> list[int] | None:
    """When its last finished answer began, and in nanoseconds when it last changed. None once it has been deleted."""
    last = f"SELECT time_created FROM message WHERE session_id = ?1 AND {_DONE} ORDER BY time_created DESC"
    query = f"SELECT ifnull(({last}), 0), time_updated * 1000000 FROM session WHERE id = ?1"
    return next(map(list, _select(session.parent, query, session.name)), None)


def header(session: Path) -> dict[str, Any]:
    """As `opencode export` has it."""
    query = "SELECT id, directory, title, parent_id FROM session WHERE id = ?"
    found = next(_select(session.parent, query, session.name), ())
    return dict(zip(("id", "directory", "title", "parentID"), found, strict=False))


def messages(session: Path, after: int = 0) -> Iterator[tuple[int | None, bytes]]:
    """Each as JSON in the shape of `opencode export`, with its time if it is a finished answer."""
    query = f"""
        SELECT iif({_DONE}, time_created, NULL), data, (
            SELECT group_concat(data) FROM (SELECT data FROM part WHERE message_id = message.id ORDER BY id)
        )
        FROM message WHERE session_id = ? AND time_created > ? ORDER BY time_created, id"""
    for done, info, parts in _select(session.parent, query, session.name, after):
        yield done, f'{{"messages":[{{"info":{info},"parts":[{parts or ""}]}}]}}'.encode()


def _select(database: Path, query: str, *values: str | int) -> Iterator[tuple[Any, ...]]:
    """Fails as reading any other transcript does."""
    try:
        with closing(apsw.Connection(str(database), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
            connection.set_busy_timeout(_BUSY_MILLISECONDS)
            yield from connection.execute(query, values)
    except (apsw.Error, UnicodeDecodeError) as error:
        raise OSError(
            errno.EIO, f"it cannot be read as OpenCode's database ({error})", str(database)
        ) from None
