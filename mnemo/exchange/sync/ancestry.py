"""Which state a change was made from, so that a restored backup is never taken for an edit.

A file that differs from what both sides agreed on may be newer or older. `spec/exchange.md` has the rules.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import orjson

from mnemo import dates
from mnemo.records import Episode, Memory, derived_id
from mnemo.storage.durable import json_lines
from mnemo.storage.formats import memory_file

_UPKEEP = {
    *("created_at", "updated_at", "arrived_at", "last_accessed", "last_matched", "access_count"),
    *("strength", "stability", "importance", "novelty", "repeats", "refs", "consolidated_from", "author"),
}
"""Keys that change without anyone's edit."""


class State(NamedTuple):
    """Tells one state of a record from another, and holds none of its text."""

    updated_at: str
    words: str
    """A hash of the text, type and tags; of a conversation, the title and report."""
    rest: str


def state_of(record: Memory | Episode) -> State:
    if isinstance(record, Episode):
        words = derived_id(record.id, record.title or "", record.report)
        return State("", words, derived_id(repr((record.archived, record.branch, record.host))))
    keys = {key: value for key, value in memory_file.keys(record).items() if key not in _UPKEEP}
    return State(
        dates.stamp(record.updated_at) if record.updated_at else "",
        derived_id(record.id, record.text, record.type, *record.tags),
        derived_id(
            str(record.status == "archived"), orjson.dumps(keys, option=orjson.OPT_SORT_KEYS).decode()
        ),
    )


class Replaced:
    """The states that a store's records have left behind, as the remote lists them for every home."""

    def __init__(self, files: Iterable[bytes]) -> None:
        self._states = defaultdict[str, set[State]](set)
        self.has_grown = False
        lines = (line for content in files for line in content.splitlines())
        for id, state in json_lines(lines, _left_state):
            self._states[id].add(state)

    def of(self, id: str) -> set[State]:
        return self._states.get(id, set())

    def __contains__(self, record: Memory | Episode) -> bool:
        return record.id in self._states and state_of(record) in self._states[record.id]

    def add(self, current: Memory | Episode, earlier: Iterable[Memory | Episode | None]) -> None:
        """An import can put a later state among a memory's versions, and that one is not left behind."""
        now = state_of(current)
        states = {state_of(it) for it in earlier if it and not _is_later(it, current)}
        if new := states - {now} - self.of(current.id):
            self._states[current.id] |= new
            self.has_grown = True

    def add_purged(self, states: Sequence[Memory]) -> None:
        """Those of a memory whose new text outlived its purge under another id, so that it does so once."""
        self._states[states[0].id].update(map(state_of, states))
        self.has_grown = True

    def render(self) -> bytes:
        lines = sorted((id, *state) for id, states in self._states.items() for state in states)
        return b"".join(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in lines)


def _left_state(row: Iterable[object]) -> tuple[str, State]:
    id, *state = map(str, row)
    return id, State(*state)


def earlier_states(versions: Sequence[Memory]) -> list[Memory]:
    """A memory's versions, with the status that they had."""
    return [replace(it, status="archived" if it.archived_for else "active") for it in versions]


def memory_ancestor(
    base: Memory | None,
    ours: Memory,
    theirs: Memory,
    *,
    earlier: Sequence[Memory],
    replaced: Replaced,
    synced_at: datetime | None,
    was_revised: bool,
) -> Memory | None:
    """What to merge both sides against: `ours` itself where it is only an older state, None if unknown.

    `earlier` holds our earlier states. `was_revised` says whether a command changed it since `synced_at`.
    """
    state, their_state = state_of(ours), state_of(theirs)
    if ours.edited_at > theirs.edited_at and their_state in map(state_of, earlier):
        return theirs
    if state == their_state or (base and state == state_of(base)):
        return base
    if ours in replaced:
        return ours
    # An edit since the last sync is newer whatever its date says: the other machine's clock may be ahead.
    if base and base.updated_at and ours.edited_at < min(base.updated_at, synced_at or base.updated_at):
        was_edited_by_hand = any(it.updated_at == state.updated_at for it in replaced.of(ours.id))
        return None if was_edited_by_hand else ours
    if base and any(_follows(it, base) for it in [*earlier, ours]):
        return base
    # It was restored, and then changed.
    for version in sorted(earlier, key=lambda it: (it.text == ours.text, it.edited_at), reverse=True):
        is_older = version in replaced or (base and version.edited_at < base.edited_at)
        if is_older and (was_revised or version.text == ours.text):
            return version
    if any(it.words == state.words for it in replaced.of(ours.id)):
        if not base and ours.edited_at < theirs.edited_at:
            return ours
        return replace(base or theirs, text=ours.text, type=ours.type, tags=ours.tags)
    return base


def episode_ancestor(
    base: Episode | None, ours: Episode, *, replaced: Replaced, is_restored: bool, was_written: bool
) -> Episode | None:
    """The same for a conversation, which has no date of change. Its turns are united whatever this says."""
    if not base:
        return ours if ours in replaced else None
    if state_of(ours) == state_of(base):
        return base
    if ours in replaced:
        # `forget` and `restore` lead back to earlier states, but no command takes a report back.
        return replace(base, title=ours.title, report=ours.report) if was_written else ours
    if is_restored:
        return replace(base if was_written else ours, report="")
    return base


def _is_later(record: Memory | Episode, than: Memory | Episode) -> bool:
    if isinstance(record, Memory) and isinstance(than, Memory) and record.updated_at:
        return record.updated_at > than.edited_at
    return False


def _follows(memory: Memory, base: Memory) -> bool:
    """Whether it is the base, perhaps edited by hand or with another status."""
    if memory.updated_at and memory.updated_at == base.updated_at:
        return True
    return state_of(memory).words == state_of(base).words and memory.edited_at >= base.edited_at
