"""Which memories one conversation is shown, and when. None is shown twice, and none is strengthened by it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mnemo import dates
from mnemo.agents.context import ENTRY_BYTES, context, entry
from mnemo.capture.conversation import spoken
from mnemo.errors import InvalidInput
from mnemo.recall.hits import MemoryHit
from mnemo.records import WRITTEN, Filter, Memory, Use
from mnemo.storage.backend import Store
from mnemo.storage.conversations import Marks
from mnemo.text import frame
from mnemo.text.frame import size
from mnemo.workspace import Workspace

PER_PROMPT = 5
PER_FILE = 8
CAP = 9900
"""Bytes of one injection. The hosts cut at 10,000."""
_LAST_LINE = 900
"""Kept free for the line that counts what was left out."""
_PROMPT_CHARACTERS = 20_000

# A conversation's marks. A memory's id alone says that it was shown, whether at the start or later.
_POINTED = "pointed:"
"""Before an id: it was shown for a prompt or a file."""
_HELD = "held:"
"""Before the ids that matched a prompt, on a host that cannot inject there."""
_START_DUE = "start:"
"""Before a random word: a hook that cannot inject has asked for the start-up context."""
_STARTED = "done:"
"""Before such a mark: it has been answered."""


class Injector:
    """Gathers the text for one hook."""

    def __init__(self, ws: Workspace, *conversation: str) -> None:
        self._ws = ws
        self._marks = Marks(ws.home, ws.project.id, *conversation)
        self._context = ""
        self._lines: list[str] = []

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (self._context, frame.framed(self._lines))))

    def start(self, *, resumed: bool = False, hold: bool = False) -> None:
        """Add the start-up context, or with `hold` leave it for `catch_up`."""
        if not resumed:
            self._marks.clear()
        if hold:
            self._marks.claim([_START_DUE + os.urandom(4).hex()])
            return
        shown = context(self._ws)
        self._marks.claim(shown.ids)
        self._context = shown.text

    def catch_up(self) -> None:
        """Add what earlier hooks had no way to inject."""
        marks = self._marks.all()
        if self._marks.claim([_STARTED + mark for mark in marks if mark.startswith(_START_DUE)]):
            self.start(resumed=True)
        if held := [mark for mark in marks if mark.startswith(_HELD)]:
            ids = held[-1].split(":")[2:]
            self._show(self._get(id for id in ids if id not in marks), {}, {})

    def prompt(self, prompt: str, *, hold: bool = False) -> None:
        """Add the memories that clear the floor, or with `hold` keep them for `catch_up`."""
        hits = self._matches(prompt)
        memories = [hit.memory for hit in hits]
        self._record_matches(hit.memory for hit in hits if not hit.via)
        if hold:
            self._marks.claim([":".join([_HELD + os.urandom(4).hex(), *(memory.id for memory in memories)])])
        else:
            self._show(memories, {hit.id: hit.later for hit in hits}, {hit.id: _excerpt(hit) for hit in hits})

    def files(self, paths: Sequence[Path]) -> None:
        """Add the memories anchored to these files. One that stood in the start-up context is added too."""
        stores = [store for store in self._ws.stores() if paths and _holds_any(store)]
        if not stores:
            return
        from mnemo.code.refs.anchors import about

        for given in paths:
            with suppress(InvalidInput):  # Outside the checkout.
                path = self._ws.checkout.path_from_root(str(given), self._ws.folder)
                found = [m for store in stores for m in about(self._ws, store, path)]
                self._point_at(path, found)

    def _point_at(self, path: str, memories: list[Memory]) -> None:
        known = set(self._marks.all())
        if not (new := [memory for memory in memories if _POINTED + memory.id not in known]):
            return
        from mnemo.recall.corrections import later_memories

        closest = new[:PER_FILE]
        self._record_matches(closest)
        later = later_memories(self._ws, closest)
        # A later memory goes first, so that running out of room never leaves the outdated one alone.
        ordered = {it.id: it for memory in closest for it in (*later[memory.id], memory)}
        later_ids = {id: [memory.id for memory in found] for id, found in later.items()}
        shown = self._show(list(ordered.values()), later_ids, {}, prefix=_POINTED)
        if shown and (rest := self._marks.claim([_POINTED + memory.id for memory in new])):
            name = frame.quoted(path[-200:])
            self._lines.append(f"{len(rest)} more refer to {name}; `remember` with `file` lists them.")

    def _show(
        self,
        memories: Sequence[Memory],
        later: Mapping[str, Sequence[str]],
        excerpts: Mapping[str, str],
        *,
        prefix: str = "",
    ) -> bool:
        """Add those that fit and that lack the mark `prefix` + id, and say whether there were any."""
        known, lines = set(self._marks.all()), {}
        room = CAP - size(self._context) - size(frame.framed([*self._lines, " " * _LAST_LINE]))
        for memory in (memory for memory in memories if prefix + memory.id not in known):
            line = entry(self._ws, memory, later=later.get(memory.id, ()), text=excerpts.get(memory.id))
            if (room := room - size(line) - 1) < 0:
                break
            lines[memory.id] = line
        won = self._marks.claim([mark + id for id in lines for mark in ("", _POINTED)])
        self._lines += [line for id, line in lines.items() if prefix + id in won]
        return bool(won)

    def _matches(self, prompt: str) -> list[MemoryHit]:
        """The direct hits and their later memories. What only a ref would bring has not cleared the floor."""
        cue = spoken(prompt[:_PROMPT_CHARACTERS])
        if not cue or not any(map(_holds_any, self._ws.stores())):
            return []
        from mnemo.recall.search import search
        from mnemo.requests import Remember

        request = Remember(cue, limit=PER_PROMPT, kinds=["memory", "note"])
        hits = search(self._ws, request, hurried=True, follow_refs=False)
        return [hit for hit in hits if isinstance(hit, MemoryHit) and WRITTEN.passes(hit.memory)]

    def _get(self, ids: Iterable[str]) -> list[Memory]:
        ids = list(ids)
        found = {memory.id: memory for store in self._ws.stores() for memory in store.get(ids)} if ids else {}
        memories = (found[id] for id in ids if id in found)
        return [memory for memory in memories if WRITTEN.passes(memory)]

    def _record_matches(self, memories: Iterable[Memory]) -> None:
        by_scope: dict[str, list[str]] = {}
        for memory in memories:
            by_scope.setdefault(memory.scope, []).append(memory.id)
        for scope, ids in by_scope.items():
            self._ws.store(scope).record_use(Use(dates.now(), tuple(ids), "matched"))


def _excerpt(hit: MemoryHit) -> str:
    """The whole memory if it fits an entry, and otherwise the passage that matched."""
    return hit.memory.text if size(hit.memory.text) <= ENTRY_BYTES else hit.text


def _holds_any(store: Store) -> bool:
    """Counting would walk the whole store."""
    return any(store.memories(Filter(statuses=(status,)), limit=1) for status in Filter().statuses)
