"""Stores a conversation's new turns, and puts the rules that the person stated into the inbox."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from mnemo.capture.conversation import Reading
from mnemo.capture.repeats import once
from mnemo.capture.rules import statements, withdrawn_subjects
from mnemo.memory import episodes, inbox
from mnemo.memory.draft import draft, with_named_code
from mnemo.memory.write import consolidate_if_due
from mnemo.pending import embed_pending
from mnemo.records import USER, Episode, Filter, Memory, Ref, Turn, derived_id, episode_id, text_digest
from mnemo.storage.backend import Store
from mnemo.storage.deletions import Deletions
from mnemo.text.terms import terms
from mnemo.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Captured:
    turns: int
    notes: list[Memory]


def capture(ws: Workspace, host: str, session: str, reading: Reading) -> Captured:
    """Safe to repeat, and to interrupt: what is already there, or was thrown out, is not added again."""
    if not (reading.turns or reading.title):
        return Captured(0, [])
    store, id = ws.store_to_write("project"), episode_id(session)
    turns = once(ws, session, reading)
    added = episodes.add_turns(
        ws,
        {session: turns},
        host=host,
        branch=reading.branch,
        title=reading.title,
        renamed=reading.renamed,
        redacted=True,
    )
    # Rules come from the turns as stored: redacted, and without what has been purged.
    offered = {
        turn.id
        for turn in turns
        if turn.speaker == USER and (statements(turn.text) or withdrawn_subjects(turn.text))
    }
    episode = store.episode(id) if offered else None
    if not episode or episode.archived:
        return Captured(len(added.get(session, ())), [])
    note_filter = NoteFilter(ws, episode)
    said = [turn for turn in episode.turns if turn.speaker == USER and turn.id in offered]
    notes = [
        note
        for turn in said
        for found in statements(turn.text)
        if (note := note_filter.admit(draft(ws, found.text, type=found.type, source="capture"), turn))
    ]
    for turn in said:
        _take_back(ws, turn)
    return Captured(len(added.get(session, ())), notes)


def index_captured(ws: Workspace) -> None:
    """Give vectors to what was stored. It can be found by keyword already."""
    store = ws.stores("project")[0]
    embed_pending(ws, [store.index("memories"), store.index("episodes")])
    consolidate_if_due(ws, store)


def _take_back(ws: Workspace, turn: Turn) -> None:
    """Retire what was captured earlier on a subject that the turn withdraws. What a person has confirmed stays."""
    store = ws.store_to_write("project")
    for subject in filter(None, (set(terms(it)) for it in withdrawn_subjects(turn.text))):
        with store.writing():
            earlier = (it for it in store.memories(Filter(confirmed=False)) if it.created_at < turn.time)
            withdrawn = [
                it for it in earlier if subject <= set(terms(it.text)) and not _was_restored(store, it)
            ]
            store.put([it.archived("superseded", turn.time) for it in withdrawn], "supersede", ws.actor)


def _was_restored(store: Store, memory: Memory) -> bool:
    return any(entry.action == "restore" for entry in store.journal(memory.id))


class NoteFilter:
    """The one way into the inbox for what nobody asked mnemo to keep."""

    def __init__(self, ws: Workspace, episode: Episode) -> None:
        self._ws = ws
        self._episode = episode
        self._stores = ws.stores(shared=False)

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
