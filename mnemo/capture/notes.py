"""Stores a conversation's new turns, and puts the rules that the person stated into the inbox."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from mnemo.capture.conversation import USER
from mnemo.capture.queue import FROM_PAYLOAD
from mnemo.capture.rules import statements
from mnemo.memory import episodes, inbox
from mnemo.memory.draft import draft, with_named_code
from mnemo.records import Episode, Memory, Ref, Turn, derived_id, episode_id, text_digest
from mnemo.storage.deletions import Deletions
from mnemo.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Captured:
    turns: int
    notes: list[Memory]


def capture(ws: Workspace, host: str, session: str, turns: Sequence[Turn], branch: str | None) -> Captured:
    """The turns are redacted already.

    Safe to repeat, and to interrupt: what is already there, or was thrown out, is not added again.
    """
    if not turns:
        return Captured(0, [])
    store, id = ws.store_to_write("project"), episode_id(session)
    added = episodes.add_turns(
        ws, {session: without_twins(ws, session, turns)}, host=host, branch=branch, redacted=True
    )
    episode = store.episode(id)
    if not episode or episode.archived:
        return Captured(0, [])
    # Rules come from the turns as stored: redacted, and without what has been purged.
    offered = {turn.id for turn in turns}
    note_filter = NoteFilter(ws, episode)
    notes = [
        note
        for turn in episode.turns
        if turn.speaker == USER and turn.id in offered
        for found in statements(turn.text)
        if (note := note_filter.admit(draft(ws, found.text, type=found.type, source="capture"), turn))
    ]
    return Captured(len(added.get(session, ())), notes)


def without_twins(ws: Workspace, session: str, turns: Sequence[Turn]) -> list[Turn]:
    """Of a payload's turn and the transcript's copy of it, the first to arrive stays, with the files of both."""

    def mark(turn: Turn) -> tuple[bool, str, str]:
        return turn.id.startswith(FROM_PAYLOAD), turn.speaker, text_digest(turn.text)

    episode = ws.stores("project")[0].episode(episode_id(session))
    stored = episode.turns if episode else ()
    if not any(turn.id.startswith(FROM_PAYLOAD) for turn in (*stored, *turns)):
        return list(turns)
    seen, kept = {mark(turn): turn.id for turn in stored}, []
    for turn in turns:
        from_payload, speaker, digest = own = mark(turn)
        if (twin := seen.get((not from_payload, speaker, digest))) is None:
            seen[own] = turn.id
            kept.append(turn)
        elif turn.files:
            kept.append(replace(turn, id=twin, text=""))
    return kept


class NoteFilter:
    """The one way into the inbox for what nobody asked mnemo to keep."""

    def __init__(self, ws: Workspace, episode: Episode) -> None:
        self._ws = ws
        self._episode = episode
        self._stores = ws.stores()

    def admit(self, drafted: Memory, turn: Turn) -> Memory | None:
        """Keep it as an unconfirmed note that points to its turn, unless its text is known or unwanted."""
        drafted = with_named_code(self._ws, drafted)
        note = replace(
            drafted,
            id=self._id(drafted.text),
            confirmed=False,
            created_at=turn.time,
            branch=self._episode.branch,
            refs=(*drafted.refs, Ref("episode", self._episode.id, turn=turn.id)),
        )
        with self._stores[0].writing():
            if self._purged(note.text) or any(_stands(m, note.id, turn.time) for m in self._known(note.text)):
                return None
            inbox.admit(self._ws, note)
        return note

    def unwanted(self, text: str) -> bool:
        """Whether the person has discarded, forgotten or purged this text."""
        return self._purged(text) or any(memory.archived_for == "forgotten" for memory in self._known(text))

    def _id(self, text: str) -> str:
        """The same on every import, so that a note is recognised even after it has been edited."""
        return derived_id(self._episode.scope, self._episode.id, text_digest(text))

    def _known(self, text: str) -> list[Memory]:
        same_text = [memory for store in self._stores for memory in store.with_text(text_digest(text))]
        return [*same_text, *self._stores[0].get([self._id(text)])]

    def _purged(self, text: str) -> bool:
        return self._deletions.bars(self._id(text), text)

    @cached_property
    def _deletions(self) -> Deletions:
        return Deletions.of(*self._stores)


def _stands(memory: Memory, id: str, said_at: datetime) -> bool:
    """A rule that faded or was replaced comes back when the person states it anew. No other does."""
    lapsed = memory.archived_for in ("faded", "superseded") and memory.id != id
    return not (lapsed and said_at > memory.edited_at)
