"""`context`: what an agent should know when a conversation starts, within a number of bytes."""

import heapq
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice

from mnemo import dates
from mnemo.capture import queue
from mnemo.code.branches import unmerged_branch
from mnemo.errors import UsageError
from mnemo.memory.inbox import by_attention
from mnemo.memory.strength import with_uses
from mnemo.recall.corrections import later_memories
from mnemo.records import MEMORY_TYPES, Filter, Memory, MemoryType, Ref
from mnemo.storage.backend import Found, Store
from mnemo.text import frame
from mnemo.text.frame import clipped, quoted, size
from mnemo.text.passages import REPORT
from mnemo.workspace import Workspace

ENTRY_BYTES = 700
_SHORT_ID = 8
_REFS_NAMED = 3
_LABEL_BYTES = 120
BUDGET = 8000
"""Below every host's cap, of which the lowest is 10,000."""
INBOX_SHARE = 0.25
TYPE_SHARES = (0.35, 0.2, 0.15, 0.0)
"""Of the room, by place in `recall.priority`, so that no type starves the next. The rest goes in order."""
NEWEST_FIRST = 3
"""This many of the newest memories go before stronger ones of their type: they have had no time to gain."""

_HEADINGS = {
    "feedback": "Feedback on how to work:",
    "user": "The user's preferences:",
    "project": "About this project:",
    "reference": "References:",
    "inbox": "Inbox (recent notes):",
}
_LEFT_OUT = "Left out for lack of room: {:,} more, which mnemo's `remember` finds."
_PAGE = 12
_RECENT_USES = 32
_LAST_PASSAGES = 48
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


@dataclass(frozen=True, slots=True)
class Context:
    text: str
    ids: list[str]
    """The notes and memories that it shows."""
    left_out: int


def context(ws: Workspace, budget: int | None = None) -> Context:
    """Standing preferences and feedback, the strongest memories, the inbox and the last conversation.

    A `budget` of 0 lifts the limit. Nothing is strengthened by being shown here.
    """
    if budget is not None and budget < 0:
        raise UsageError(f"The budget cannot be {budget}.", "Give a number of characters, or 0 for no limit.")
    if not ws.config.agents.enabled:
        ws.warn("agents.enabled is false here, so agents are shown nothing.")
        return Context("", [], 0)
    budget = BUDGET if budget is None else budget or sys.maxsize
    lines = opening(ws, budget - size(frame.framed(["-"])) + 2)
    ids = [memory.id for memory, _ in lines if memory]
    return Context(frame.framed(line for _, line in lines), ids, max(0, ws.once(_total) - len(ids)))


def _total(ws: Workspace) -> int:
    kept = Filter(("inbox",), learned=False), Filter(statuses=("active",))
    return sum(store.count(where) for store in ws.stores() for where in kept)


def opening(ws: Workspace, budget: int) -> list[tuple[Memory | None, str]]:
    """The lines of the context, each with its memory if it shows one. The budget leaves out the frame."""
    limit = min(ENTRY_BYTES, budget // 4)
    stores = ws.stores()
    notes = [m for store in stores for m in store.memories(Filter(("inbox",), learned=False))]
    total = ws.once(_total)

    room = budget - size(_LEFT_OUT.format(total)) - 1
    closing = []
    for passage in [*_troubles(ws, limit), *_last_conversation(ws, stores[0], limit // 2)]:
        if size(passage) < room // 3:
            closing.append(passage)
            room -= size(passage) + 1

    page = _Page(ws, room, limit)
    page.fill(notes)
    left_out = total - len(page.ids)
    closing[:0] = [_LEFT_OUT.format(left_out)] if left_out > 0 else []
    return [*page.lines(), *((None, line) for line in closing)] if room >= 0 else []


class _Page:
    """The entries that fit. A memory is placed together with its later ones, or not at all."""

    def __init__(self, ws: Workspace, room: int, limit: int) -> None:
        self.ids: dict[str, None] = {}
        self._ws = ws
        self._room = room
        self._limit = limit
        newest = (m for store in ws.stores() for m in store.memories(Filter(("active",)), limit=NEWEST_FIRST))
        self._newest = heapq.nlargest(NEWEST_FIRST, newest, key=lambda memory: memory.created_at)
        self._types = list(dict.fromkeys([*ws.config.recall.priority, *MEMORY_TYPES]))
        self._sections: dict[str, list[tuple[Memory | None, str]]] = {
            name: [] for name in [*self._types, "inbox"]
        }

    def fill(self, notes: list[Memory]) -> None:
        recalled = [memory for store in self._ws.stores() for memory in _recently_recalled(store)]
        queues = [self._groups(by_attention(notes, dates.now()))]
        queues += [self._groups(self._ranked(type, recalled)) for type in self._types]
        shares = [int(self._room * share) for share in (INBOX_SHARE, *TYPE_SHARES)]
        waiting = [self._take(groups, share) for groups, share in zip(queues, shares, strict=True)]
        for groups in filter(None, waiting):
            if self._take(groups, self._room):
                return

    def lines(self) -> list[tuple[Memory | None, str]]:
        sections = self._sections.items()
        return [line for name, lines in sections if lines for line in ((None, _HEADINGS[name]), *lines)]

    def _take(self, groups: Iterator[list[Memory]], share: int) -> Iterator[list[Memory]] | None:
        """Place groups until one would pass the share, and return those that remain."""
        if not share:
            return groups
        for group in groups:
            new = [memory for memory in group if memory.id not in self.ids]
            later = {group[0].id: [memory.id for memory in group[1:]]}
            lines = [self._entry(memory, later.get(memory.id, [])) for memory in new]
            opened = {_HEADINGS[name] for name in map(_section, new) if not self._sections[name]}
            cost = sum(size(line) + 1 for line in [*lines, *opened])
            if cost > min(share, self._room):
                return chain([group], groups)
            share, self._room = share - cost, self._room - cost
            for memory, line in zip(new, lines, strict=True):
                self.ids[memory.id] = None
                self._sections[_section(memory)].append((memory, line))
        return None

    def _entry(self, memory: Memory, later: list[str]) -> str:
        return entry(self._ws, memory, later=later, limit=self._limit, typed=memory.status == "inbox")

    def _groups(self, memories: Iterable[Memory]) -> Iterator[list[Memory]]:
        rest = iter(memories)
        while batch := list(islice(rest, _PAGE)):
            later = later_memories(self._ws, batch)
            yield from ([memory, *later[memory.id]] for memory in batch)

    def _ranked(self, type: MemoryType, recalled: list[Memory]) -> Iterator[Memory]:
        """May name a memory twice."""
        yield from (memory for memory in self._newest if memory.type == type)
        used = sorted((memory for memory in recalled if memory.type == type), key=_standing, reverse=True)
        stored = (_strongest(store, type) for store in self._ws.stores())
        yield from heapq.merge(used, *stored, key=_standing, reverse=True)


def _section(memory: Memory) -> str:
    return "inbox" if memory.status == "inbox" else memory.type


def _standing(memory: Memory) -> tuple[float, datetime]:
    return memory.strength, memory.created_at


def _strongest(store: Store, type: MemoryType) -> Iterator[Memory]:
    """In pages that grow, since a few usually fill the room and an offset costs its length."""
    where, offset = Filter(statuses=("active",), types=(type,)), 0
    while page := store.memories(where, "strongest", max(_PAGE, offset), offset):
        yield from page
        offset += len(page)


def _recently_recalled(store: Store) -> list[Memory]:
    """With the strength that they have gained since `consolidate` last wrote it down."""
    uses = [use for use in store.uses() if use.kind == "recalled"]
    ids = islice(dict.fromkeys(id for use in reversed(uses) for id in use.ids), _RECENT_USES)
    return with_uses((memory for memory in store.get(ids) if memory.status == "active"), uses)


def _troubles(ws: Workspace, limit: int) -> list[str]:
    notices = [
        f"mnemo's background `{failure.task}` has been failing since {failure.since[:10]}; "
        f"`mnemo doctor` says more. Last error: {failure.message}"
        for failure in ws.home.failures()
    ]
    if not ws.remote:  # It quotes the operator's last error.
        notices += filter(None, [queue.backlog(ws).notice()])
    return [f"Trouble: {clipped(notice, limit // 2)}" for notice in notices]


def _last_conversation(ws: Workspace, store: Store, limit: int) -> list[str]:
    """When it was, and its report or else its last words. They come from the index: its file may be large."""
    episode = next(iter(store.episodes(Filter(), 1)), None)
    if not episode:
        return []
    where = [_ago(episode.ended_at), str(episode.ended_at.date()), episode.host, episode.branch]
    lines = [f"Last conversation here ({clipped(', '.join(filter(None, where)), 120)}):"]
    if episode.report:
        return ["\n".join([*lines, f"- Report: {clipped(ws.redact(episode.report), 2 * limit)}"])]
    index = store.index("episodes")
    openings: dict[str | None, Found] = {}
    for passage in index.passages(index.keys_of([episode.id])[-_LAST_PASSAGES:]):
        if passage.turn != REPORT:
            openings.setdefault(passage.turn, passage)
    turns = list(openings.values())
    # "ok" and "thanks" do not say where it stopped.
    asked = [turn for turn in turns if turn.speaker == "user" and size(turn.text) > len("thank you, bye")]
    last = dict.fromkeys([*asked[-1:], *[turn for turn in turns if turn.speaker != "user"][-1:]])
    for turn in sorted(last, key=lambda turn: turn.key):
        lines.append(f"- {clipped(ws.redact(f'{turn.speaker} said: {turn.text}'), limit)}")
    return ["\n".join(lines)]


def _ago(moment: datetime) -> str:
    seconds = (dates.now() - moment).total_seconds()
    for unit, length in _UNITS:
        if (number := int(seconds // length)) >= 1:
            return f"{number} {unit}{'s' * (number > 1)} ago"
    return "under a minute ago"


def entry(
    ws: Workspace,
    memory: Memory,
    *,
    later: Sequence[str] = (),
    text: str | None = None,
    limit: int = ENTRY_BYTES,
    typed: bool = True,
) -> str:
    """Its date, id and marks, then its text or the part of it that is given."""
    marks = [memory.id[:_SHORT_ID]]
    marks += [memory.type] if typed else []
    marks += [] if memory.confirmed else ["unconfirmed"]
    marks += [f"from branch {clipped(it, _LABEL_BYTES)}" for it in [unmerged_branch(ws, memory)] if it]
    marks += _code(ws, [ref for ref in memory.refs if ref.kind == "code"])
    marks += [f"see later {id[:_SHORT_ID]}" for id in later]
    label = " ".join(quoted(", ".join(marks)).split())
    shown = clipped(ws.redact((text or memory.text)[: 4 * limit]), limit)
    return f"- {memory.created_at.date()} ({label}): {shown}"


def _code(ws: Workspace, refs: Sequence[Ref]) -> list[str]:
    """Where its code is today, with whatever has gone stale first."""
    if not refs:
        return []
    from mnemo.code.refs.anchors import locate

    places = sorted((locate(ws, ref) for ref in refs), key=lambda place: place.state in ("current", "moved"))
    return [
        f"{clipped('::'.join(filter(None, (place.path, place.symbol))), _LABEL_BYTES)} {place.state}"
        for place in places[:_REFS_NAMED]
    ]
