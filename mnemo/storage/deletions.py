"""What was purged or erased, as a store's deletion records tell it. They hold ids and hashes, and no text."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from mnemo import dates
from mnemo.dates import parse_date
from mnemo.records import Deletion, Episode, Memory, Ref, Turn, slug, text_digest

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from mnemo.storage.backend import Store

ERASED = "(erased)"
"""Stands where the string stood. It means nothing in YAML, JSON or Markdown."""
PREFIX = "erased:"
"""Opens the id of a deletion record that holds fingerprints. The rest of the id is their salt."""
MIN_CHARACTERS = 6
_FINGERPRINT = re.compile(r"(text|name):([1-9]\d{0,6}):([0-9a-f]{8}):([0-9a-f]{32})")
_NOT_WORDS = frozenset(
    ["id", "scope", "session", "path", "type", "status", "source", "kind", "relation", "turn", "archived_for"]
) | {"consolidated_from", "supersedes", "superseded_by"}
"""Fields that identify a record or take one of a few values."""


class _Fingerprint(NamedTuple):
    length: int
    checksum: int
    """Cheap to work out for every place in a text. The digest then decides."""
    digest: str
    salt: str


def erasure(text: str) -> Deletion:
    """The record that keeps a string out: as it is, and as it is spelled in a name that was made from it."""
    salt = os.urandom(8).hex()
    forms = {"text": _folded(text), "name": "-".join(re.findall(r"[^\W_]+", _folded(text).replace("'", "")))}
    fingerprints = (
        f"{kind}:{len(form)}:{_running_sums(form)[-1]:08x}:{_digest(form, salt)}"
        for kind, form in forms.items()
        if len(form) >= MIN_CHARACTERS
    )
    return Deletion(PREFIX + salt, dates.now(), tuple(fingerprints))


class Erased:
    """Letter case is ignored, since names and indexes keep words in lower case."""

    def __init__(self, records: Iterable[Deletion]) -> None:
        self._known: dict[str, list[_Fingerprint]] = {"text": [], "name": []}
        for record in (it for it in records if it.id.startswith(PREFIX)):
            for kind, length, checksum, digest in (
                found.groups() for it in record.digests if (found := _FINGERPRINT.fullmatch(it))
            ):
                salt = record.id.removeprefix(PREFIX)
                self._known[kind].append(_Fingerprint(int(length), int(checksum, 16), digest, salt))

    def __bool__(self) -> bool:
        return bool(self._known["text"])

    @property
    def mark(self) -> str:
        """Differs once another string has been erased, here or in a home that this one hears from."""
        return " ".join(sorted(it.salt for it in self._known["text"]))

    def text(self, text: str) -> str:
        return _without(text, self._known["text"], ERASED)

    def name(self, name: str) -> str:
        return _without(name, self._known["text"] + self._known["name"], ERASED.strip("()"))

    def memory(self, memory: Memory, earlier: Iterable[Memory] = ()) -> Memory:
        """A name that was made from its text, or an `earlier` one, is made anew: it may end mid-string."""
        if not self:
            return memory
        name = memory.name
        for text in (it.text for it in (memory, *earlier)):
            if name.startswith(slug(text)):
                name = slug(self.text(text)) + name.removeprefix(slug(text))
                break
        extra = {self.text(key): self.data(value) for key, value in memory.extra.items()}
        clean: Memory = self._record(memory)
        return replace(clean, name=self.name(name), extra=extra)

    def episode(self, episode: Episode) -> Episode:
        return self._record(episode) if self else episode

    def data(self, value: Any) -> Any:
        """Any value that JSON can hold."""
        if isinstance(value, dict):
            return {self.text(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.data, value))
        clean = self.text(written := str(value))
        return value if clean == written else clean

    def _record(self, value: Any) -> Any:
        if isinstance(value, Memory | Episode | Turn | Ref):
            is_link = isinstance(value, Ref) and value.kind != "code"
            names = () if is_link else (it.name for it in fields(value) if it.name not in _NOT_WORDS)
            return replace(value, **{name: self._record(getattr(value, name)) for name in names})
        if isinstance(value, tuple):
            return tuple(map(self._record, value))
        return self.text(value) if isinstance(value, str) else value


def _without(text: str, fingerprints: list[_Fingerprint], mark: str) -> str:
    parts, kept_from = [], 0
    for start, end in sorted(_places(text, [it for it in fingerprints if it.length <= len(text)])):
        if start >= kept_from:
            parts += [text[kept_from:start], mark]
        kept_from = max(kept_from, end)
    return "".join([*parts, text[kept_from:]])


def _places(text: str, fingerprints: list[_Fingerprint]) -> Iterator[tuple[int, int]]:
    if not fingerprints:
        return
    folded = _folded(text)
    sums = _running_sums(folded)
    for length, checksum, digest, salt in fingerprints:
        for start in (sums[length:] - sums[:-length] == checksum).nonzero()[0].tolist():
            if _digest(folded[start : start + length], salt) == digest:
                yield start, start + length


def _running_sums(text: str) -> "NDArray[np.uint32]":
    """From 0, of the cubes of the code points, so that any stretch's checksum is one subtraction."""
    import numpy as np

    points = np.frombuffer(f"\0{text}".encode("utf-32-le", "surrogatepass"), "<u4")
    return np.cumsum(points * points * points, dtype=np.uint32)


def _folded(text: str) -> str:
    """In lower case, with each character where it was, whatever stands beside it."""
    return text.replace("\u0130", "i").lower().replace("\u03c2", "\u03c3")


def _digest(text: str, salt: str) -> str:
    return hashlib.blake2b(f"{salt}\0{text}".encode(errors="replace"), digest_size=16).hexdigest()


PURGED = "[purged]"


def deletion_of(fields: Mapping[str, Any]) -> Deletion:
    """From its line of JSON, in a home, an archive or a remote."""
    return Deletion(str(fields["id"]), parse_date(fields["at"]), tuple(map(str, fields["digests"])))


class Deletions:
    """Capture, import and sync all ask here, so that what was purged comes back by none of them."""

    def __init__(self, records: Iterable[Deletion]) -> None:
        self.records = frozenset(records)
        purges = [it for it in self.records if not it.id.startswith(PREFIX)]
        self.digests = {digest for it in purges for digest in it.digests}
        # A record named after its own digest stands for turns that were blanked, not for a memory.
        named = sorted((it for it in purges if it.id not in it.digests), key=lambda it: it.at)
        self.ids = {it.id for it in named}
        self.memory_digests = {digest: it.at for it in named for digest in it.digests}
        """When a memory with this text was last purged."""

    @classmethod
    def of(cls, *stores: "Store") -> "Deletions":
        return cls(record for store in stores for record in store.deletions())

    def has_text(self, text: str) -> bool:
        return bool(self.digests) and text_digest(text) in self.digests

    def bars(self, id: str, text: str) -> bool:
        """Whether a memory must not be made anew by capture or import, whenever it was written."""
        return id in self.ids or self.has_text(text)

    def reaches(self, memory: Memory, *, is_new: bool = True) -> bool:
        """Whether a stored memory from elsewhere falls under a purge.

        It does if it was purged itself or with its conversation, or if it `is_new` to the side that
        purged and is an older copy of the text. So a text that is memorized again afterwards stays.
        """
        if memory.id in self.ids or self.took_source_of(memory):
            return True
        at = self.memory_digests.get(text_digest(memory.text)) if is_new and self.memory_digests else None
        return at is not None and memory.touched_at < at

    def names(self, memory: Memory) -> bool:
        """Whether this very memory was purged. A new file with the name of one has its id, but not its text."""
        return memory.id in self.ids and not self.spares(memory, None)

    def spares(self, memory: Memory, base: Memory | None) -> bool:
        """Whether the text of a memory that is reached is an edit which the purging side never saw."""
        is_edit = not base or base.text != memory.text
        return is_edit and not (
            text_digest(memory.text) in self.memory_digests or self.took_source_of(memory)
        )

    def took_source_of(self, memory: Memory) -> bool:
        """Whether it was captured from a conversation that is purged, and no person has approved it."""
        sources = (ref.target for ref in memory.refs if ref.kind == "episode")
        return not memory.confirmed and not self.ids.isdisjoint(sources)

    def blanked(self, turn: Turn) -> Turn:
        return replace(turn, text=PURGED) if self.has_text(turn.text) else turn

    def without_purged_report(self, episode: Episode) -> Episode:
        """An older copy of a conversation, without a title or report that a purge has since changed."""
        title = None if self.has_text(episode.title or "") else episode.title
        return replace(episode, title=title, report="" if self.has_text(episode.report) else episode.report)
