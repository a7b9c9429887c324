"""Gzipped tar files, read and written in memory: no name in one ever becomes a path on disk."""

import gzip
import io
import tarfile
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, cast

from mnemo.errors import InvalidInput
from mnemo.exchange.sources.entries import opened

MAX_MEMBER_BYTES = 256 << 20
MAX_MEMBERS = 1_000_000
MAX_EXPANSION = 500
"""Times its own size, on top of `MAX_MEMBER_BYTES`, that an archive may unpack to."""


class _BoundedGzip(gzip.GzipFile):
    """Counts tar's headers too, which `tarfile` would read at any length."""

    room = 0

    def read(self, size: int | None = -1) -> bytes:
        content = super().read(size)
        self.room -= len(content)
        if self.room < 0:
            raise tarfile.ReadError(f"it unpacks to over {MAX_EXPANSION} times its size")
        return content


def is_gzip(path: Path) -> bool:
    if not path.is_file():
        return False
    with opened(path) as file:
        return file.read(2) == b"\x1f\x8b"


def members(path: Path) -> Iterator[tuple[str, bytes]]:
    """The name and content of each plain file. Damage is raised by the end, where the checksum is."""
    try:
        with opened(path) as file, _BoundedGzip(fileobj=file) as stream:
            stream.room = MAX_MEMBER_BYTES + MAX_EXPANSION * path.stat().st_size
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                for count, member in enumerate(archive, 1):
                    if member.size > MAX_MEMBER_BYTES or count > MAX_MEMBERS or member.issparse():
                        raise tarfile.ReadError("it holds a file over 256 MiB, or over a million files")
                    if member.isfile():
                        yield member.name, cast(IO[bytes], archive.extractfile(member)).read()
            while stream.read(1 << 20):
                pass
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, ValueError, RecursionError) as error:
        raise InvalidInput(
            f"{path} is not a sound .tar.gz file: {error}.", "Export or copy it again."
        ) from None


def packed(files: Iterable[tuple[str, bytes]]) -> bytes:
    buffer: Any = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=4) as archive:
        for name, content in files:
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = len(content), 0o600, int(time.time())
            archive.addfile(member, io.BytesIO(content))
    return bytes(buffer.getvalue())
