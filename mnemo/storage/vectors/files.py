"""A snapshot's files, beside the database. The layer's state names them and holds their checksums."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from mnemo.storage.vectors.table import State, VectorTable

Kind = Literal["keys", "codes", "hnsw"]


def path_of(table: VectorTable, snapshot: str, kind: Kind) -> Path:
    return table.db.path.with_name(f"{_prefix(table)}{snapshot}.{kind}")


def present(table: VectorTable, state: State, kind: Kind) -> bool:
    return _recorded(state, kind) is not None and path_of(table, state.snapshot, kind).is_file()


def verified(table: VectorTable, state: State, kind: Kind) -> Path | None:
    """The file, if it is as it was written. A damaged one is deleted, so that the next fold replaces it."""
    if _recorded(state, kind) is not None:
        path = path_of(table, state.snapshot, kind)
        with suppress(OSError):
            if _checksum(path) == _recorded(state, kind):
                return path
            path.unlink()
    return None


def write(table: VectorTable, snapshot: str, kind: Kind, save: Callable[[Path], None]) -> int:
    """Returns the checksum, which also catches a file that a crash left short: no fsync is needed."""
    path = path_of(table, snapshot, kind)
    path.touch(0o600)
    save(path)
    return _checksum(path)


def rename(table: VectorTable, old: str, new: str) -> None:
    for kind in get_args(Kind):
        with suppress(OSError):
            path_of(table, old, kind).replace(path_of(table, new, kind))


def sweep(table: VectorTable, doomed: Callable[[str], bool]) -> None:
    """Delete the files of every snapshot of this layer whose name is `doomed`."""
    prefix = _prefix(table)
    if table.db.on_disk:
        for path in list(table.db.path.parent.iterdir()):
            if path.name.startswith(prefix) and doomed(path.stem.removeprefix(prefix)):
                with suppress(OSError):
                    path.unlink()


def _prefix(table: VectorTable) -> str:
    return f"{table.db.path.name}.{table.name}."


def _recorded(state: State, kind: Kind) -> int | None:
    return {"keys": state.keys_crc, "codes": state.codes_crc, "hnsw": state.hnsw_crc}[kind]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(1 << 18):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
