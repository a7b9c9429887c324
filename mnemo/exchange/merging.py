"""Two versions of one record made into one, as `spec/exchange.md` defines it.

`base` is the last version that both sides had, if there is one. Merging again changes nothing.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from mnemo.records import LIST_FIELDS, Episode, Memory, Ref, Turn, derived_id, pair_digest, text_digest
from mnemo.storage.deletions import Deletions

T = TypeVar("T")
_NOTHING: Any = object()
"""Unlike None, it equals no value of a field."""
_SCALARS = (
    "name",
    "description",
    "type",
    "source",
    "branch",
    "author",
    "confirmed",
    "pinned",
    "importance",
    "novelty",
)
_GREATEST = ("updated_at", "last_accessed", "last_matched", "arrived_at", "access_count", "repeats")


def _pick(base: T | None, ours: T, theirs: T, contested: T) -> T:
    """The side that changed, or `contested` if both did."""
    if ours == theirs or base == theirs:
        return ours
    return theirs if base == ours else contested


def merged_memory(
    base: Memory | None, ours: Memory, theirs: Memory, earlier: Collection[str] = ()
) -> tuple[Memory, Memory | None]:
    """The merged memory and, where both changed the text, a second one that holds ours.

    `earlier` holds the texts that ours has had, which tell the newer side where there is no base.
    """
    newer = ours if ours.touched_at > theirs.touched_at else theirs

    def chosen(key: str, contested: Any) -> Any:
        return _pick(getattr(base, key, _NOTHING), getattr(ours, key), getattr(theirs, key), contested)

    values = {key: chosen(key, getattr(newer, key)) for key in _SCALARS}
    for key in (*_GREATEST, "strength", "stability"):
        known = [value for side in (ours, theirs) if (value := getattr(side, key)) is not None]
        values[key] = max(known, default=None) if key in _GREATEST else chosen(key, max(known, default=None))
    if ours.access_count != theirs.access_count:
        # Counts only grow, so the strength on the side with fewer may be a backup's.
        lesser, greater = sorted((ours, theirs), key=lambda it: it.access_count)
        if base and lesser.access_count < base.access_count:
            values |= {"strength": greater.strength, "stability": greater.stability}
    for key in LIST_FIELDS:
        values[key] = tuple(
            _merged_items(*(_keyed(getattr(it, key, ()), str) for it in (base, ours, theirs))).values()
        )
    refs = (_keyed(it.refs if it else (), lambda ref: ref.identity) for it in (base, ours, theirs))
    standing = _standing(base, ours, theirs, newer)
    text = chosen("text", ours.text if not base and theirs.text in earlier else None)
    merged = replace(
        theirs,
        **values,
        text=text or theirs.text,
        created_at=chosen("created_at", min(ours.created_at, theirs.created_at)),
        refs=tuple(_merged_items(*refs).values()),
        extra=_merged_items(base.extra if base else {}, ours.extra, theirs.extra),
        status=standing.status,
        archived_for=standing.archived_for,
        superseded_by=standing.superseded_by,
    )
    if text or text_digest(ours.text) == text_digest(theirs.text):
        return merged, None
    rival = set_apart(ours)
    texts = pair_digest(rival, merged)
    rival = replace(rival, refs=(*rival.refs, Ref("memory", merged.id, "conflicts", digest=texts)))
    merged = replace(
        merged, status=theirs.status, archived_for=theirs.archived_for, superseded_by=theirs.superseded_by
    )
    if "archived" in (ours.status, theirs.status):
        return merged, replace(rival, refs=ours.refs)
    return replace(merged, refs=(*merged.refs, Ref("memory", rival.id, "conflicts", digest=texts))), rival


def set_apart(memory: Memory) -> Memory:
    """The same text as a memory of its own, whose id is the same on every attempt."""
    id = derived_id(memory.id, text_digest(memory.text))
    return replace(memory, id=id, name=f"{memory.name[:190]}-{id[:6]}")


def merged_episode(base: Episode | None, ours: Episode | None, theirs: Episode, purged: Deletions) -> Episode:
    """Every turn of both, but for the texts that were `purged`."""
    ours = ours or theirs
    turns = {turn.id: turn for turn in theirs.turns}
    for turn in ours.turns:
        other = turns.get(turn.id, turn)
        fuller = max(other, turn, key=lambda it: _fullness(it, purged))
        turns[turn.id] = replace(fuller, files=other.files).with_files(turn.files)
    kept = list(map(purged.blanked, turns.values()))
    if len(kept) > len(theirs.turns):
        kept = (
            sorted(kept, key=lambda turn: turn.time)
            if len(kept) > len(ours.turns)
            else _ordered_as(ours, kept)
        )

    def chosen(key: str, contested: Any) -> Any:
        return _pick(getattr(base, key, _NOTHING), getattr(ours, key), getattr(theirs, key), contested)

    return replace(
        theirs,
        turns=tuple(kept),
        turn_count=len(kept),
        started_at=min(ours.started_at, theirs.started_at),
        ended_at=max(ours.ended_at, theirs.ended_at),
        report=chosen("report", _joined(ours.report, theirs.report)),
        archived=chosen("archived", True),
        **{
            key: chosen(key, getattr(ours, key) or getattr(theirs, key))
            for key in ("title", "branch", "host")
        },
    )


def _standing(base: Memory | None, ours: Memory, theirs: Memory, newer: Memory) -> Memory:
    """The side whose status holds. Forgetting yields to an edit that it did not see, and fading to use."""
    if ours.status == theirs.status or not base:
        return newer
    archived, active = (ours, theirs) if ours.status == "archived" else (theirs, ours)
    if base.status == "archived":
        return active
    used = archived.archived_for == "faded" and active.access_count > archived.access_count
    restored = active.arrived_at not in (base.arrived_at, archived.arrived_at) and active is newer
    return active if used or restored or active.text not in (base.text, archived.text) else archived


def _keyed(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, T]:
    return {key(item): item for item in items}


def _merged_items(base: Mapping[Any, T], ours: Mapping[Any, T], theirs: Mapping[Any, T]) -> dict[Any, T]:
    """With what either side added or changed, and without what either removed."""
    merged = {}
    for key in dict.fromkeys([*theirs, *ours]):
        mine, other = ours.get(key, _NOTHING), theirs.get(key, _NOTHING)
        value = _pick(base.get(key, _NOTHING), mine, other, mine if other is _NOTHING else other)
        if value is not _NOTHING:
            merged[key] = value
    return merged


def _fullness(turn: Turn, purged: Deletions) -> tuple[bool, int, str]:
    """A turn only grows, unless a purge has cut something out of it."""
    return not purged.has_text(turn.text), len(turn.text), turn.text


def _ordered_as(episode: Episode, turns: list[Turn]) -> list[Turn]:
    by_id = {turn.id: turn for turn in turns}
    return [by_id[turn.id] for turn in episode.turns]


def _joined(ours: str, theirs: str) -> str:
    if ours in theirs or theirs in ours:
        return max(ours, theirs, key=len)
    return f"{theirs}\n\n{ours}"
