"""What each conversation has been shown. It holds ids and no text, and losing it only risks a repeat."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from mnemo.records import derived_id
from mnemo.storage.durable import append_lines
from mnemo.storage.home import Home

KEPT_SECONDS = 30 * 86400
"""The hosts delete a conversation after 30 days."""


class Marks:
    """A set of words for one conversation, shared without a lock by the hooks that run in parallel."""

    def __init__(self, home: Home, *conversation: str) -> None:
        self._path = home.cache / "conversations" / derived_id(*conversation)

    def all(self) -> list[str]:
        """Oldest first."""
        return list(self._claimants())

    def claim(self, marks: Sequence[str]) -> list[str]:
        """Add the marks, and return those that nobody had added before."""
        known = self._claimants()
        if not (new := [mark for mark in marks if mark not in known]):
            return []
        ticket = os.urandom(4).hex()
        with suppress(OSError):
            append_lines(self._path, (f"{mark} {ticket}".encode() for mark in new), sync=False)
        # Appends are atomic, so of two hooks that add one mark at once, both see the same one first.
        known = self._claimants()
        return [mark for mark in new if known.get(mark, ticket) == ticket]

    def clear(self) -> None:
        """Empty this set, and drop those of conversations that ended long ago."""
        with suppress(OSError):
            self._path.unlink(missing_ok=True)
            for entry in list(os.scandir(self._path.parent)):
                if entry.stat().st_mtime < time.time() - KEPT_SECONDS:
                    os.unlink(entry)

    def _claimants(self) -> dict[str, str]:
        claimants: dict[str, str] = {}
        with suppress(OSError):
            for line in self._path.read_text(encoding="utf-8", errors="replace").split("\n"):
                mark, _, ticket = line.rpartition(" ")
                if mark:
                    claimants.setdefault(mark, ticket)
        return claimants
