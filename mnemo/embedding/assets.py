"""Costly things made from a model's files, kept between processes beside the Hugging Face cache."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path


def place(assets: Path, key: str) -> Path:
    """The folder for what `key` describes."""
    return assets / sha256(os.fsencode(key)).hexdigest()[:32]


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A folder to fill, which then becomes `folder`, whole or not at all."""
    from shutil import rmtree

    partial = folder.with_suffix(f".{os.urandom(4).hex()}")
    partial.mkdir(parents=True)
    try:
        yield partial
        for file in partial.iterdir():
            with file.open("r+b") as content:
                os.fsync(content)
        rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        rmtree(partial, ignore_errors=True)
