"""`context`: what an agent should know when a conversation starts, within a number of bytes."""

import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import compress, islice

from mnemo import dates
from mnemo.agents.loaded import is_needless
from mnemo.capture import queue
from mnemo.code.branches import unmerged_branch
from mnemo.memory.episodes import turn_openings
from mnemo.memory.inbox import by_attention
from mnemo.memory.strength import DELIBERATE, with_uses
from mnemo.recall import pins
from mnemo.recall.corrections import later_memories
from mnemo.recall.relevance import BRIEF_BYTES, RULE_TYPES, is_rule, prior
from mnemo.records import MEMORY_TYPES, SHORT_ID, Filter, Memory
from mnemo.storage.backend import Store
from mnemo.text import frame
from mnemo.text.frame import clipped, quoted, size
from mnemo.text.terms import names_no_subject
from mnemo.workspace import Workspace

ENTRY_BYTES = 1200
BUDGET = 6200
"""Bytes with the frame, and beside any pins. docs/benchmarks/attention.md shows what more or less would buy."""
INBOX_SHARE = 0.25
SHARED_SHARE = 0.3
"""The most that a checkout's shared memories take, of what a person's own have left."""
ONE_IN = 100
"""A fact that nobody has recalled opens a conversation only if it would meet one in this many needs for a fact."""

_REFS_NAMED = 3
_ABOVE = "see above"
_LABEL_BYTES = 120
_OPENING_BYTES = 300
_CLOSING_BYTES = 200
"""Of each of the last conversation's last two turns. Its report gets as much as both."""
_HEADINGS = {
    "feedback": "Feedback on how to work:",
    "user": "The user's preferences:",
    "project": "About this project:",
    "reference": "References:",
    "inbox": "Inbox (recent notes):",
    "shared": "Shared in this repository's .mnemo/, and not the user's own words:",
}
_LEFT_OUT = "mnemo's `remember` finds {:,} more."
_ACTIVE = Filter(("active",), learned=False)
_RULES = Filter(("active",), RULE_TYPES, learned=False)
_FACTS = Filter(("active",), tuple(type for type in MEMORY_TYPES if type not in RULE_TYPES), learned=False)
_PAGE = 12
_WEIGHED = 300
"""Of each store's strongest facts, and of its strongest rules."""
_IMPORTED = 1500
"""The newest rules that are read where some came from a file, since files bring them by the hundred."""
_RECENT_USES = 32
_LAST_PASSAGES = 48
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))

Line = tuple[Memory | None, str]


@dataclass(frozen=True, slots=True)
class Context:
    text: str
    ids: list[str]
    """The notes and memories that it shows."""
    left_out: int


def context(ws: Workspace, budget: int | None = None) -> Context:
    """Standing rules, the inbox, the facts that are likeliest to be needed, and where work stopped.

    A `budget` of 0 lifts the limit. Nothing is strengthened by being shown here.
    """
    if not ws.config.agents.enabled:
        ws.warn("agents.enabled is false here, so agents are shown nothing.")
        return Context("", [], 0)
    pinned = promised_lines(ws, pins.pinned(ws))
    # Their corrections can take the pins past what a host accepts.
    pinned = list(compress(pinned, frame.accepted(line for _, line in pinned))) if budget != 0 else pinned
    pinned_bytes = frame.cost(line for _, line in pinned)
    budget = min(frame.CAP, BUDGET + pinned_bytes) if budget is None else budget or sys.maxsize
    room = budget - frame.BYTES - pinned_bytes
    lines = [*pinned, *opening(ws, room, shown={memory.id for memory, _ in pinned})]
    ids = [memory.id for memory, _ in lines if memory]
    return Context(frame.framed(line for _, line in lines), ids, max(0, ws.once(_total) - len(ids)))


def _total(ws: Workspace) -> int:
    kept = Filter(("inbox",), learned=False), Filter(statuses=("active",))
    return sum(store.count(where) for store in ws.stores() for where in kept)


def opening(
    ws: Workspace, budget: int, *, host: str = "", shown: Collection[str] = (), rules_only: bool = False
) -> list[Line]:
    """The lines of the context, each with its memory if it shows one. The budget leaves out the frame."""
    total = ws.once(_total)
    room = budget - size(_LEFT_OUT.format(total)) - 1
    closing = []
    for passage in [] if rules_only else [*_troubles(ws), *_last_conversation(ws, ws.stores()[0])]:
        if size(passage) < room // 3:
            closing.append(passage)
            room -= size(passage) + 1

    page = _Page(ws, room, host, shown)
    notes = [note for store in ws.stores() for note in store.memories(Filter(("inbox",), learned=False))]
    notes = by_attention([note for note in notes if not rules_only or is_rule(note)], dates.now())
    page.fill(notes, int(room * INBOX_SHARE))
    scale = min(max(1, budget // BUDGET), 1 << 20)
    facts = _facts(ws, scale)
    first = [] if rules_only else [fact for fact in facts if fact.type in ws.config.recall.priority[:1]]
    page.fill(_by_worth(first))
    page.fill(standing_rules(ws, scale))
    page.fill(notes)
    page.fill([] if rules_only else _likely(ws, facts, scale))
    page.fill(page.outdated)
    page.fill(_shared(ws, rules_only), int(room * SHARED_SHARE))
    left_out = total - len(page.ids)
    closing[:0] = [_LEFT_OUT.format(left_out)] if left_out > 0 and not rules_only else []
    return [*page.lines(), *((None, line) for line in closing)] if room >= 0 else []


def standing_rules(ws: Workspace, scale: int = 1) -> list[Memory]:
    """What people stored one by one, by its worth, and then the rules of each imported file, in its order."""
    typed: list[Memory] = []
    for store in ws.stores(shared=False):
        strongest = store.memories(_RULES, "strongest", _WEIGHED * scale)
        is_imported = any(map(_file_of, strongest))
        typed += reversed(store.memories(_RULES, limit=_IMPORTED * scale)) if is_imported else strongest
    own = [rule for rule in [*typed, *ws.once(_strongest, scale)] if is_rule(rule) and not _file_of(rule)]
    own = list(({rule.id: rule for rule in own} | _recently_recalled(ws, rules=True)).values())
    return [*_by_worth(own), *_in_order(list(filter(_file_of, typed)))]


def _file_of(memory: Memory) -> str:
    """The imported file that it is a rule of."""
    is_listed = memory.type in RULE_TYPES and not memory.is_shared
    return (
        str(memory.extra.get("included_by", memory.imported_from))
        if is_listed and memory.imported_from
        else ""
    )


def _in_order(rules: Sequence[Memory]) -> list[Memory]:
    files = {file: place for place, file in enumerate(dict.fromkeys(map(_file_of, rules)))}
    return sorted(rules, key=lambda it: (files[_file_of(it)], _position(it)))


def _position(rule: Memory) -> int:
    return position if isinstance(position := rule.extra.get("position"), int) else 0


def _shared(ws: Workspace, rules_only: bool) -> list[Memory]:
    """The checkout's pins, its rules, and its facts unless there are too many for one to be likely."""
    stores = [store for store in ws.stores("project") if store.scope == ws.shared_scope]
    found = _by_worth([memory for store in stores for memory in store.memories(_ACTIVE)])
    first = sorted((it for it in found if it.pinned or is_rule(it)), key=lambda it: not it.pinned)
    facts = [it for it in found if not (it.pinned or is_rule(it))]
    return first if rules_only or len(facts) > ONE_IN else [*first, *facts]


def _strongest(ws: Workspace, scale: int) -> list[Memory]:
    return [
        memory
        for store in ws.stores(shared=False)
        for memory in store.memories(_FACTS, "strongest", _WEIGHED * scale)
    ]


def _facts(ws: Workspace, scale: int) -> list[Memory]:
    stored = {memory.id: memory for memory in ws.once(_strongest, scale) if not is_rule(memory)}
    return list((stored | _recently_recalled(ws, rules=False)).values())


def _likely(ws: Workspace, facts: Sequence[Memory], scale: int) -> list[Memory]:
    """Among hundreds of facts that are alike, none is likely to be the one that is needed."""
    count = sum(store.count(_FACTS) for store in ws.stores(shared=False))
    least = sum(map(_chance, facts)) / (len(facts) or 1) * count / (ONE_IN * scale)
    return _by_worth([fact for fact in facts if fact.strength > DELIBERATE or _chance(fact) >= least])


def _chance(memory: Memory) -> float:
    return prior(memory) * memory.strength / DELIBERATE


def _by_worth(memories: Sequence[Memory]) -> list[Memory]:
    """By the chance of being needed for each byte, where the very brief are all alike. Then the newest."""

    def worth(memory: Memory) -> tuple[float, datetime]:
        return _chance(memory) / max(BRIEF_BYTES, size(memory.text[:ENTRY_BYTES])), memory.created_at

    return sorted(memories, key=worth, reverse=True)


class _Page:
    """The entries that fit. A memory is placed together with its later ones, or not at all."""

    def __init__(self, ws: Workspace, room: int, host: str, shown: Collection[str]) -> None:
        self.ids = dict.fromkeys(shown)
        self.outdated: list[Memory] = []
        """Facts whose corrections were placed in their stead."""
        self._ws, self._room, self._host = ws, room, host
        self._limit = min(ENTRY_BYTES, max(room // 4, BRIEF_BYTES))
        names = [*ws.config.recall.priority, *MEMORY_TYPES, "inbox", "shared"]
        self._sections: dict[str, list[Line]] = {name: [] for name in names}

    def fill(self, memories: Iterable[Memory], share: int = sys.maxsize) -> None:
        """In order, until a whole batch of them is too long for what is left."""
        floor = max(0, self._room - share)
        # One that is tied to a path or a command is shown once, so it waits for that moment.
        untied = (it for it in memories if it.pinned or not (it.for_paths or it.for_commands))
        rest = (it for it in untied if it.id not in self.ids and not is_needless(self._ws, self._host, it))
        while batch := [it for it in islice(rest, _PAGE) if self._may_fit(it, self._room - floor)]:
            if not sum(self._place(memory, later, floor) for memory, later in _with_later(self._ws, batch)):
                return

    def lines(self) -> list[Line]:
        sections = self._sections.items()
        return [line for name, lines in sections if lines for line in ((None, _HEADINGS[name]), *lines)]

    def _may_fit(self, memory: Memory, room: int) -> bool:
        return min(len(memory.text), self._limit) + SHORT_ID < room

    def _place(self, memory: Memory, later: list[Memory], floor: int) -> bool:
        if later and not is_rule(memory) and memory not in self.outdated:
            self.outdated.append(memory)
            return sum(self._place(newer, own, floor) for newer, own in _with_later(self._ws, later)) > 0
        lines = [
            (it, entry(self._ws, it, later=[new.id for new in later if it is memory], limit=self._limit))
            for it in (memory, *later)
            if it.id not in self.ids
        ]
        opened = {_HEADINGS[_section(it)] for it, _ in lines if not self._sections[_section(it)]}
        cost = frame.cost([*(line for _, line in lines), *opened])
        if cost > self._room - floor:
            return False
        self._room -= cost
        for it, line in lines:
            self.ids[it.id] = None
            self._sections[_section(it)].append((it, line))
        return True


def _with_later(ws: Workspace, memories: Sequence[Memory]) -> list[tuple[Memory, list[Memory]]]:
    later = later_memories(ws, memories) if memories else {}
    return [(memory, later[memory.id]) for memory in memories]


def _section(memory: Memory) -> str:
    return "shared" if memory.is_shared else "inbox" if memory.status == "inbox" else memory.type


def _recently_recalled(ws: Workspace, *, rules: bool) -> dict[str, Memory]:
    """By id, with the strength that they have gained since `consolidate` last wrote it down."""
    found = []
    for store in ws.stores(shared=False):
        uses = [use for use in store.uses() if use.kind == "recalled"]
        ids = islice(dict.fromkeys(id for use in reversed(uses) for id in use.ids), _RECENT_USES)
        found += with_uses(filter(_ACTIVE.passes, store.get(ids)), uses)
    return {memory.id: memory for memory in found if is_rule(memory) == rules and not _file_of(memory)}


def _troubles(ws: Workspace) -> list[str]:
    if ws.remote:  # They quote the operator's errors.
        return []
    notices = [
        f"mnemo's background `{failure.task}` has been failing since {failure.since[:10]}; "
        f"`mnemo doctor` says more. Last error: {failure.message}"
        for failure in ws.home.failures()
    ]
    notices += filter(None, [queue.backlog(ws).notice()])
    return [f"Trouble: {clipped(notice, 2 * _CLOSING_BYTES)}" for notice in notices]


def _last_conversation(ws: Workspace, store: Store) -> list[str]:
    """When it was, and its report or else its last words."""
    episode = next(iter(store.episodes(Filter(), 1)), None)
    if not episode:
        return []
    where = [_ago(episode.ended_at), str(episode.ended_at.date()), episode.host, episode.branch]
    lines = [f"Last conversation here ({clipped(', '.join(filter(None, where)), 120)}):"]
    if episode.report:
        return ["\n".join([*lines, f"- Report: {clipped(ws.redact(episode.report), 2 * _CLOSING_BYTES)}"])]
    turns = turn_openings(store, episode, slice(-_LAST_PASSAGES, None))
    # "ok" and "thanks" do not say where it stopped.
    asked = [turn for turn in turns if turn.speaker == "user" and not names_no_subject(turn.text)]
    last = dict.fromkeys([*asked[-1:], *[turn for turn in turns if turn.speaker != "user"][-1:]])
    for turn in sorted(last, key=turns.index):
        lines.append(f"- {clipped(ws.redact(f'{turn.speaker} said: {turn.text}'), _CLOSING_BYTES)}")
    return ["\n".join(lines)]


def _ago(moment: datetime) -> str:
    seconds = (dates.now() - moment).total_seconds()
    for unit, length in _UNITS:
        if (number := int(seconds // length)) >= 1:
            return f"{number} {unit}{'s' * (number > 1)} ago"
    return "under a minute ago"


def promised_lines(
    ws: Workspace, memories: Sequence[Memory], shown: Collection[str] = (), limit: int = pins.MAX_PINNED_BYTES
) -> list[tuple[Memory, str]]:
    """Entries for memories that must arrive, each after its corrections."""
    later = later_memories(ws, memories) if memories else {}
    ordered = {it.id: it for memory in memories for it in (*later[memory.id], memory) if it.id not in shown}
    return [
        (it, entry(ws, it, later=[new.id for new in later.get(id, ())], limit=limit))
        for id, it in ordered.items()
    ]


def promised_entry(ws: Workspace, memory: Memory) -> str:
    return entry(ws, memory, limit=pins.MAX_PINNED_BYTES)


def entry(
    ws: Workspace,
    memory: Memory,
    *,
    later: Sequence[str] = (),
    passage: str = "",
    limit: int = ENTRY_BYTES,
    mark: str = "",
) -> str:
    """Its id, whatever is to be doubted about it, and its text. It ends in "…" if that is not whole.

    Of a text that is too long, `passage` is shown, or else the beginning, after any description.
    """
    marks = [memory.id[:SHORT_ID]]
    marks += ["shared"] * memory.is_shared
    marks += [] if memory.confirmed else ["unconfirmed"]
    marks += [f"from branch {clipped(it, _LABEL_BYTES)}" for it in [unmerged_branch(ws, memory)] if it]
    marks += _stale_code(ws, memory)
    marks += [f"see later {id[:SHORT_ID]}" for id in later]
    marks += [mark] if mark else []
    label = " ".join(quoted(", ".join(marks)).split())
    text = memory.text if size(memory.text) <= limit else _part_of(memory, passage)
    date = f"{memory.created_at.date()} " if later or memory.status == "inbox" else ""
    return f"- {date}({label}): {clipped(ws.redact(text[: 4 * limit]), limit)}"


def reminder(ws: Workspace, memory: Memory, limit: int) -> str:
    """The entry of one that the agent has had. If it must be cut, it says where the rest is."""
    if size(memory.text) <= limit:
        return entry(ws, memory)
    return entry(ws, memory, limit=limit - len(f", {_ABOVE}"), mark=_ABOVE)


def _part_of(memory: Memory, passage: str) -> str:
    """Hosts write a line that sums a memory up, then the rule, and then pages on why and how."""
    if passage or not memory.description:
        return f"{passage}…" if passage else memory.text
    opening = clipped(memory.text.partition("\n\n")[0], _OPENING_BYTES)
    return f"{memory.description}\n{opening.removesuffix('…')}…"


def _stale_code(ws: Workspace, memory: Memory) -> list[str]:
    if not (refs := [ref for ref in memory.refs if ref.kind == "code"]):
        return []
    from mnemo.code.refs.anchors import locate

    places = (place for ref in refs if (place := locate(ws, ref, memory.text)).state != "current")
    return [
        f"{clipped('::'.join(filter(None, (place.path, place.symbol))), _LABEL_BYTES)} {place.state}"
        for place in sorted(places, key=lambda place: place.state == "moved")[:_REFS_NAMED]
    ]
