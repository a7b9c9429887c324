"""Chunks as postings. A word is analysed once in a process, however often it occurs."""

import posixpath
import re
import zlib
from array import array
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mnemo.storage.code.rows import ENTRY, Entries
from mnemo.text.terms import MAX_TERM, terms

OWN, OUTER = 2, 1
"""The weights of a definition's own name against its owner's, and of a file's name against its folders'."""

_WORD_BYTES = bytes(
    byte if chr(byte).isalnum() or byte == ord("_") or byte > 127 else ord(" ") for byte in range(256)
)


_MESSAGE = re.compile(r"""["'`]((?:[^"'`\n ,=(]*+[ ,]++){2}[^"'`\n]*+)""")


def words_of(text: str) -> list[bytes]:
    """Split at every ASCII character that cannot be in an identifier."""
    return text.encode(errors="replace").translate(_WORD_BYTES).split()


def hashes(word: bytes) -> list[int]:
    """A word's terms. For an identifier the whole comes first, then its parts."""
    if len(word) > MAX_TERM and word.isascii():
        return []
    return [zlib.crc32(term.encode()) for term in terms(word.decode())]


def phrases(text: str) -> list[int]:
    """A term for every three words in a row, stop words included."""
    words = words_of(text.lower())
    return [zlib.crc32(b" ".join(three)) for three in zip(words, words[1:], words[2:], strict=False)]


def file_name(path: str) -> str:
    """Without its suffix. A file that only stands for its folder goes by the folder's name."""
    folder, name = posixpath.split(path)
    name = posixpath.splitext(name)[0]
    return posixpath.basename(folder) if name in ("__init__", "index", "mod") and folder else name


class Vocabulary(dict[bytes, int]):
    """Numbers words as they are met. Word `n` has the terms `terms[starts[n] : starts[n + 1]]`."""

    def __init__(self) -> None:
        self.terms = array("I")
        self.starts = array("q", [0])

    def __missing__(self, word: bytes) -> int:
        self.terms.extend(hashes(word))
        self.starts.append(len(self.terms))
        number = self[word] = len(self)
        return number


class PostingsBuilder:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.chunks = 0
        self._vocabulary = vocabulary
        self._words = array("i")
        self._runs: list[tuple[int, int, int]] = []
        self._phrases = array("Q")

    def add(self, text: str, symbol: str | None, path: str | None, *, is_code: bool) -> None:
        """The next chunk. A file's path is given with its first."""
        self._take([text], 0)
        # The messages that code prints come back to it in bug reports, word for word.
        for message in _MESSAGE.findall(text) if is_code else ():
            self._phrases.extend([term << 32 | self.chunks << 2 | 1 for term in phrases(message)])
        if symbol:
            self._take([*symbol.split(".")[-2:], *[symbol.rpartition(".")[2]] * (OWN - OUTER)], 1)
        if path:
            folders = " ".join(set(path.split("/")[:-1]) - {file_name(path)})
            self._take([folders, *[file_name(path)] * OWN], 2)
        self.chunks += 1

    def finish(self) -> tuple[Entries, NDArray[np.uint32]]:
        """The entries in order of term and chunk, and each chunk's number of terms."""
        starts, words = np.array(self._vocabulary.starts), np.array(self._words)
        chunk, field, size = np.array(self._runs, np.int64).reshape(-1, 3).T
        first, count = starts[words], starts[words + 1] - starts[words]
        at = np.repeat(first - (np.cumsum(count) - count), count) + np.arange(count.sum())
        place = np.repeat(np.repeat(chunk << 2 | field, size), count)
        keys = np.array(self._vocabulary.terms).astype(np.uint64)[at] << np.uint64(32) | place.astype(
            np.uint64
        )
        keys, counts = np.unique(
            np.concatenate([keys, np.array(self._phrases, np.uint64)]), return_counts=True
        )
        is_new = np.diff(keys >> np.uint64(2), prepend=np.uint64(1 << 63)) != 0
        entries, row = np.zeros(is_new.sum(), ENTRY), np.cumsum(is_new) - 1
        entries["term"] = keys[is_new] >> np.uint64(32)
        entries["chunk"] = keys[is_new].astype(np.uint32) >> 2
        for number, name in enumerate(("body", "name", "path")):
            in_field = keys & np.uint64(3) == number
            entries[name][row[in_field]] = np.minimum(counts[in_field], 255)
        return entries, np.bincount(entries["chunk"], entries["body"], self.chunks).astype("<u4")

    def _take(self, texts: Iterable[str], field: int) -> None:
        words = words_of(" ".join(texts))
        self._words.extend(map(self._vocabulary.__getitem__, words))
        self._runs.append((self.chunks, field, len(words)))
