"""Stores a conversation's new turns, and puts the rules that the person stated into the inbox.

Hosts repeat turns: in a hook's payload, in a transcript that they rewrite, and in a fork. Each is stored once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from difflib import SequenceMatcher
from functools import cached_property
from itertools import takewhile

from mnemo.capture.conversation import DISTINCTIVE_CHARS, Reading, has_own_id
from mnemo.capture.queue import FROM_PAYLOAD
from mnemo.capture.rules import statements, withdrawn_subjects
from mnemo.memory import episodes, inbox
from mnemo.memory.draft import draft, with_named_code
from mnemo.memory.write import consolidate_if_due
from mnemo.pending import embed_pending
from mnemo.records import USER, Episode, Filter, Memory, Ref, Turn, derived_id, episode_id, text_digest
from mnemo.storage.backend import Store, holding_rarest
from mnemo.storage.deletions import PURGED, Deletions
from mnemo.text.passages import split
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


_NO_COINCIDENCE_CHARS = 200
"""An agent does not say this much twice in the very same words."""
_MAX_PARENTS = 20
_MAX_PASSAGES = 2000


def once(ws: Workspace, session: str, reading: Reading) -> list[Turn]:
    """Its turns without those of another conversation, and with the stored id for those that its own has."""
    store = ws.stores("project")[0]
    episode = store.episode(episode_id(session))
    stored = episode.turns if episode else ()
    turns = list(map(Deletions.of(*ws.stores()).blanked, reading.turns))
    turns = _without_twins(stored, _renamed(stored, turns) if reading.again and stored else turns)
    own = {turn.id for turn in stored}
    opening = list(takewhile(lambda turn: turn.id not in own, turns))
    if not stored:
        return turns[_inherited(store, opening, reading.forked) :]
    if not reading.again:
        return turns
    # What comes before a fork's first own turn is its parent's, also after the parent has been purged.
    begun = reading.forked and len(opening) < len(turns)
    return turns[len(opening) if begun else _inherited(store, opening, reading.forked, session) :]


def _words(turn: Turn) -> tuple[str, str]:
    return turn.speaker, text_digest(turn.text)


def _without_twins(stored: Sequence[Turn], turns: list[Turn]) -> list[Turn]:
    """Of a payload's turn and the transcript's copy of it, the first to arrive stays, with the files of both."""
    if not any(turn.id.startswith(FROM_PAYLOAD) for turn in (*stored, *turns)):
        return turns
    seen, kept = {(turn.id.startswith(FROM_PAYLOAD), _words(turn)): turn.id for turn in stored}, []
    for turn in turns:
        from_payload = turn.id.startswith(FROM_PAYLOAD)
        if (twin := seen.get((not from_payload, _words(turn)))) is None:
            seen[from_payload, _words(turn)] = turn.id
            kept.append(turn)
        else:
            kept.append(replace(turn, id=twin, text=""))
    return kept


def _renamed(stored: Sequence[Turn], turns: list[Turn]) -> list[Turn]:
    """A rewritten transcript gives its turns new ids, and perhaps new times. Their words and order remain."""
    known, offered = {turn.id for turn in stored}, {turn.id for turn in turns}
    lost = [turn for turn in stored if turn.id not in offered and not turn.id.startswith(FROM_PAYLOAD)]
    new = [turn for turn in turns if turn.id not in known and not turn.id.startswith(FROM_PAYLOAD)]
    at_same_time = {(_words(turn), turn.time): turn.id for turn in lost}
    ids = {
        turn.id: at_same_time.pop(key) for turn in new if (key := (_words(turn), turn.time)) in at_same_time
    }
    taken = set(ids.values())
    lost, new = [it for it in lost if it.id not in taken], [it for it in new if it.id not in ids]
    matcher = SequenceMatcher(None, list(map(_words, lost)), list(map(_words, new)))
    for old, at, size in matcher.get_matching_blocks() if not ids else ():
        if size > 1 or (size and len(new[at].text) >= DISTINCTIVE_CHARS):
            ids |= {new[at + n].id: lost[old + n].id for n in range(size)}
    return [replace(turn, id=ids.get(turn.id, turn.id)) for turn in turns]


def _inherited(store: Store, turns: Sequence[Turn], forked: bool, session: str = "") -> int:
    """How many of its opening turns other conversations have. A fork of a fork has them from several."""
    done = 0
    while rest := turns[done:]:
        parents = (it for it in _holders(store, rest, forked) if it.session != session)
        if not (copied := max((_copied(it, rest, forked or bool(done)) for it in parents), default=0)):
            break
        done += copied
    return done


def _holders(store: Store, turns: Sequence[Turn], forked: bool) -> Iterator[Episode]:
    """Those that may hold the opening exchange, which is sought by the longer of its texts."""
    texts = [turn.text for turn in turns[:4] if turn.text != PURGED][:2]
    index, opening = store.index("episodes"), next(iter(split(max(texts, key=len, default=""))), "")
    # An archived conversation has no index. A copy that its host has not marked keeps its times.
    archived = store.episodes(Filter(statuses=("archived",)))
    ids = {it.id for it in archived if forked or it.started_at <= turns[0].time <= it.ended_at}
    found = holding_rarest(index, terms(opening), _MAX_PASSAGES)
    ids |= set([it.owner for it in found if it.text == opening][-_MAX_PARENTS:])
    return filter(None, map(store.episode, ids))


def _copied(parent: Episode, turns: Sequence[Turn], forked: bool) -> int:
    """The length of the run with which the turns open, and which the parent has too."""
    theirs = {(turn.id, turn.time): turn for turn in parent.turns if has_own_id(turn)}
    same = [_alike(turn, theirs.get((turn.id, turn.time))) for turn in turns]
    if by_id := sum(takewhile(bool, same)):
        # A turn that the parent lacks, or holds with something erased, does not end the run.
        return by_id if by_id == 1 else len(same) - same[::-1].index(True)
    # Without ids, a request that is made again differs from a copy only by its answer.
    starts = (n for n, turn in enumerate(parent.turns) if _alike(turns[0], turn))
    runs = (sum(takewhile(bool, map(_alike, turns, parent.turns[n:]))) for n in starts)
    length = max(runs, default=0)
    while length and turns[length - 1].speaker == USER:
        length -= 1
    answered = sum(len(turn.text) for turn in turns[:length] if turn.speaker != USER)
    return length if forked or answered >= _NO_COINCIDENCE_CHARS else 0


def _alike(turn: Turn, other: Turn | None) -> bool:
    return bool(other and turn.speaker == other.speaker and turn.text in (other.text, PURGED))
