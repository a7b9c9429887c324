"""An index's files and chunks as arrays, kept for as long as the index stays the same."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mnemo.code.languages import is_in
from mnemo.code.roles import role_of
from mnemo.storage.code.index import CodeIndex
from mnemo.storage.code.rows import Entries

Numbers = NDArray[np.int64]
Scores = NDArray[np.float64]


class Layout:
    """Files and chunks are numbered from 0 without gaps; `keys` gives each chunk's key in the index."""

    def __init__(self, index: CodeIndex) -> None:
        self.files = [file for file in index.files().values() if file.size]
        sizes = np.array([file.size for file in self.files], np.int64)
        self.firsts = np.cumsum(sizes) - sizes
        self.file_of = np.repeat(np.arange(len(sizes)), sizes)
        offsets = np.array([file.first for file in self.files], np.int64) - self.firsts
        self.keys = np.arange(len(self.file_of)) + offsets[self.file_of]
        lengths = b"".join(file.lengths[: 4 * file.size] for file in self.files)
        self.lengths = np.frombuffer(lengths, "<u4") + 1.0
        self.file_lengths = np.bincount(self.file_of, self.lengths)

    @cached_property
    def roles(self) -> NDArray[np.str_]:
        return np.array([role_of(file.path) for file in self.files])

    @cached_property
    def by_name(self) -> dict[str, list[int]]:
        """The numbers of the files that have each name."""
        numbers: dict[str, list[int]] = {}
        for number, file in enumerate(self.files):
            numbers.setdefault(file.path.rpartition("/")[2], []).append(number)
        return numbers

    def numbers(self, keys: "Numbers | list[int]") -> Numbers:
        """The number of each key's chunk, or -1 where it has been removed."""
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[at] == keys, at, -1)

    def live(self, entries: Entries) -> tuple[Numbers, Entries]:
        """The chunks' numbers and the entries, without those of removed chunks."""
        numbers = self.numbers(entries["chunk"].astype(np.int64))
        kept = np.flatnonzero(numbers >= 0)
        return numbers[kept], entries.take(kept)

    def passing(self, patterns: list[str], languages: frozenset[str]) -> NDArray[np.bool_]:
        """Which files match one of these patterns, if any are given, and one of these languages."""
        from mnemo.code.walk import globs

        spec = globs(patterns) if patterns else None
        return np.array(
            [is_in(it.path, languages) and (not spec or spec.match_file(it.path)) for it in self.files]
        )
