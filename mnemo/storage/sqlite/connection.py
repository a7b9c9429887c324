"""Connections whose every page has a checksum, and the SQL that all indexes share.

SQLite does not notice a flipped bit in a value. Its `cksumvfs` extension, which APSW ships, sums each page
as it is written and verifies it as it is read, so the cost follows the work done and not the file's size.
"""

import json
import os
from collections.abc import Iterable
from contextlib import closing

import apsw
from apsw import Connection as Connection

BUSY_SECONDS = 60
PAGE_BYTES = 4096
EACH = "(SELECT value FROM json_each(?))"
"""Follows `IN`, and takes `listed(values)` as its parameter."""

_CHECKSUM_BYTES = 8
_FLAGS = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI

with closing(Connection(":memory:")) as _loader:
    _loader.enable_load_extension(True)
    # It stays loaded. `apsw.sqlite_extra` finds the same file, but is slow to import.
    _loader.load_extension(os.path.join(os.path.dirname(apsw.__file__), "sqlite_extra_binaries", "cksumvfs"))


def listed(values: Iterable[str] | Iterable[int]) -> str:
    """Any number of values as one parameter, clear of SQLite's limit on parameters."""
    return json.dumps(list(values))


def connect(uri: str) -> Connection:
    connection = apsw.Connection(uri, _FLAGS, vfs="cksmvfs")
    connection.set_busy_timeout(BUSY_SECONDS * 1000)
    # Sorts would otherwise spill stored text into the system's temporary folder.
    connection.execute("PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON").fetchall()
    return connection


def start_checksums(connection: Connection) -> None:
    """For a database that is still empty."""
    connection.reserve_bytes("main", _CHECKSUM_BYTES)


def has_checksums(connection: Connection) -> bool:
    """Ask after a first read. The header says so, and a flipped bit there would switch the checks off."""
    return bool(connection.execute("PRAGMA checksum_verification").fetchall() == [("1",)])


def error_code(error: Exception) -> int | None:
    """The primary result code, or None for an error of Python's own, such as undecodable text."""
    return getattr(error, "result", None)
