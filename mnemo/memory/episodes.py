"""Conversations, kept verbatim and dated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from mnemo import dates
from mnemo.errors import InvalidInput
from mnemo.memory.draft import checked_labels, checked_text
from mnemo.memory.names import as_typed
from mnemo.memory.write import afterwards, index_text
from mnemo.pending import embed_pending
from mnemo.records import USER, Episode, Turn, episode_id, one_line
from mnemo.requests import Report
from mnemo.results import Changed
from mnemo.storage.backend import Store
from mnemo.storage.deletions import PURGED, Deletions
from mnemo.text.passages import REPORT
from mnemo.workspace import Workspace

MAX_TURNS = 200_000
_BATCH_TURNS = 2000
_TITLE_CHARS = 80
_TITLE_PASSAGES = 32


@dataclass(frozen=True, slots=True)
class Reported:
    id: str
    session: str
    path: str | None


def add_turns(
    ws: Workspace,
    conversations: Mapping[str, Sequence[Turn]],
    *,
    host: str | None = None,
    branch: str | None = None,
    title: str | None = None,
    renamed: bool = False,
    dry_run: bool = False,
    redacted: bool = False,
) -> dict[str, list[Turn]]:
    """Append to each session's episode the turns that it lacks, and return those, redacted.

    A turn is known by its id, and is replaced only if its text has grown or was put down to the wrong
    speaker. It gains the files of any copy, and a copy without text adds nothing else.
    What was purged stays out. Vectors are left pending.
    Turns that are `redacted` already are not searched for secrets again. The host's `title` replaces
    another only if the person has `renamed` the conversation, and never a report's.
    """
    store = ws.stores("project")[0] if dry_run else ws.store_to_write("project")
    purged = Deletions.of(*ws.stores())
    added: dict[str, list[Turn]] = {}
    wanted = {s: t for s, t in conversations.items() if (t or title) and episode_id(s) not in purged.ids}
    for batch in _batches(wanted):
        clean = {
            session: [
                purged.blanked(turn if redacted else _redacted(ws, turn)) for turn in conversations[session]
            ]
            for session in batch
        }
        if dry_run:
            added |= {s: _extend(_opened(store, s, turns), turns)[1] for s, turns in clean.items()}
            continue
        with store.writing():
            grown = []
            for session, turns in clean.items():
                stored = _opened(store, session, turns)
                episode, added[session] = _extend(stored, turns)
                is_free = not episode.title or (renamed and not episode.report)
                if title and is_free and episode.turns and not purged.has_text(title):
                    episode = replace(episode, title=title)
                if (episode.turns, episode.title) != (stored.turns, stored.title):
                    grown.append(replace(episode, host=episode.host or host, branch=branch or episode.branch))
            store.put_episodes(grown, ws.actor)
    return {session: turns for session, turns in added.items() if turns}


def report(ws: Workspace, asked: Report) -> Reported:
    """Save a written account of a conversation. It is added below any earlier one."""
    text = checked_text(ws, asked.text).strip()
    session, title = (
        " ".join(checked_labels(ws, [label or ""], "label")) for label in (asked.session, asked.title)
    )
    if not session:
        raise InvalidInput("The session is empty.", "Give any name for the conversation.")
    store = ws.store_to_write("project")
    with store.writing():
        episode = _opened(store, session, [])
        repeated = f"\n\n{text}\n\n" in f"\n\n{episode.report}\n\n"
        written = episode.report if repeated else f"{episode.report}\n\n{text}".strip()
        branch = asked.branch or episode.branch or ws.checkout.branch
        episode = replace(episode, report=written, title=title or episode.title, branch=branch)
        store.put_episodes([episode], ws.actor)
        saved = store.episode(episode.id) or episode
    index_text(ws, store, text, "episodes")
    return Reported(saved.id, session, saved.path)


def title_of(store: Store, episode: Episode) -> str | None:
    """Its own, or its first request. That is not stored as one, since a purge would miss a shortened copy."""
    if episode.title or not episode.turn_count:
        return episode.title
    turns = episode.turns or turn_openings(store, episode, slice(_TITLE_PASSAGES))
    worded = (it for it in turns if it.text != PURGED and any(map(str.isalpha, it.text)))
    first = min(worded, key=lambda turn: turn.speaker != USER, default=None)
    return one_line(first.text[:1000].replace("```", "").strip(), _TITLE_CHARS) or None if first else None


def turn_openings(store: Store, episode: Episode, among: slice = slice(None)) -> Sequence[Turn]:
    """Its turns `among` its passages, each with the first of those. They come from the index, as files are large."""
    if episode.archived:
        return (store.episode(episode.id) or episode).turns[among]
    index, turns = store.index("episodes"), dict[str, Turn]()
    for it in index.passages(index.keys_of([episode.id])[among]):
        if it.turn and it.turn != REPORT and it.turn not in turns:
            turns[it.turn] = Turn(it.turn, it.speaker or "", it.text, it.time)
    return list(turns.values())


def find(ws: Workspace, name: str) -> Episode | None:
    """The episode with this session, id or result id, unless a memory has that name."""
    store, id, name = ws.stores("project")[0], episode_id(name), as_typed(name)
    episode = store.episode(id) or store.episode(name.partition(":")[0])
    return episode if episode and not any(level.named(name) for level in ws.stores()) else None


def archive(ws: Workspace, episode: Episode, archived: bool) -> Changed:
    """`forget` or `restore`."""
    set_archived(ws, [episode.id], archived)
    with afterwards(ws):
        embed_pending(ws, [] if archived else [ws.store(episode.scope).index("episodes")])
    return Changed(episode.id, episode.session, "archived" if archived else "active")


def set_archived(ws: Workspace, ids: Iterable[str], archived: bool) -> int:
    """Returns how many were not so before."""
    store = ws.store(ws.project.id)
    changing = [it.id for it in store.episode_headers(ids) if it.archived != archived]
    for batch in ws.batches("Archiving" if archived else "Restoring", changing, 50):
        with store.writing():
            episodes = filter(None, map(store.episode, batch))
            store.put_episodes([replace(it, archived=archived) for it in episodes], ws.actor)
    return len(changing)


def _batches(conversations: Mapping[str, Sequence[Turn]]) -> list[list[str]]:
    """Sessions in groups small enough that the store's lock is held briefly."""
    batches: list[list[str]] = []
    size = _BATCH_TURNS
    for session, turns in conversations.items():
        if size >= _BATCH_TURNS:
            batches.append([])
            size = 0
        batches[-1].append(session)
        size += len(turns) + 4
    return batches


def _redacted(ws: Workspace, turn: Turn) -> Turn:
    return replace(turn, text=ws.redact(turn.text.replace("\0", "").encode(errors="replace").decode()))


def _opened(store: Store, session: str, turns: Sequence[Turn]) -> Episode:
    start = turns[0].time if turns else dates.now()
    return store.episode(episode_id(session)) or Episode(
        episode_id(session), session, store.scope, start, start
    )


def _extend(episode: Episode, turns: Sequence[Turn]) -> tuple[Episode, list[Turn]]:
    kept = {turn.id: turn for turn in episode.turns}
    added = {}
    for turn in turns:
        known = kept.get(turn.id)
        if turn.text and (not known or _replaces(turn, known)):
            kept[turn.id] = added[turn.id] = turn
        if known and (known.files or turn.files):
            kept[turn.id] = replace(kept[turn.id], files=known.files).with_files(turn.files)
    if len(kept) > MAX_TURNS:
        raise InvalidInput(f"A conversation has over {MAX_TURNS:,} turns.", "Split it into several sessions.")
    times = [turn.time for turn in kept.values()] or [episode.started_at]
    extended = replace(
        episode, turns=_in_order(episode, turns, kept), started_at=min(times), ended_at=max(times)
    )
    return extended, list(added.values())


def _replaces(turn: Turn, known: Turn) -> bool:
    if turn.speaker != known.speaker and turn.text in known.text:
        return True
    return turn.text != known.text and turn.text.startswith(known.text)


def _in_order(episode: Episode, offered: Sequence[Turn], kept: Mapping[str, Turn]) -> tuple[Turn, ...]:
    """A new turn goes before the stored one that follows it among those offered, or else at the end."""
    before: dict[str, list[str]] = {turn.id: [] for turn in episode.turns}
    waiting: list[str] = []
    for id in dict.fromkeys(turn.id for turn in offered if turn.text):
        if id not in before:
            waiting.append(id)
        # Two hooks at once may offer an earlier turn again after a later one.
        elif waiting and kept[waiting[-1]].time <= kept[id].time:
            before[id], waiting = waiting, []
    ids = [*(id for turn in episode.turns for id in (*before[turn.id], turn.id)), *waiting]
    return tuple(kept[id] for id in dict.fromkeys(ids))
