"""Whether something was purged, as a store's deletion records tell it. They hold ids and hashes, no text."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from mnemo.dates import parse_date
from mnemo.records import Deletion, Episode, Memory, Turn, text_digest
from mnemo.storage import erased
from mnemo.storage.backend import Store

PURGED = "[purged]"


def deletion_of(fields: Mapping[str, Any]) -> Deletion:
    """From its line of JSON, in a home, an archive or a remote."""
    return Deletion(str(fields["id"]), parse_date(fields["at"]), tuple(map(str, fields["digests"])))


class Deletions:
    """Capture, import and sync all ask here, so that what was purged comes back by none of them."""

    def __init__(self, records: Iterable[Deletion]) -> None:
        self.records = frozenset(records)
        purges = [it for it in self.records if not it.id.startswith(erased.PREFIX)]
        self.digests = {digest for it in purges for digest in it.digests}
        # A record named after its own digest stands for turns that were blanked, not for a memory.
        named = sorted((it for it in purges if it.id not in it.digests), key=lambda it: it.at)
        self.ids = {it.id for it in named}
        self.memory_digests = {digest: it.at for it in named for digest in it.digests}
        """When a memory with this text was last purged."""

    @classmethod
    def of(cls, *stores: Store) -> "Deletions":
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
