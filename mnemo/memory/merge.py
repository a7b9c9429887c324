"""Two records that say the same become one. `spec/cognition.md` gives the rule for each field."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from mnemo import dates
from mnemo.memory import strength
from mnemo.memory.draft import distinct, distinct_labels
from mnemo.records import Memory, text_digest
from mnemo.storage.backend import Store

_TYPE_RANK = {"feedback": 3, "user": 2, "project": 1, "reference": 0}
_SOURCE_RANK = {"import": 3, "note": 2, "capture": 1, "curator": 1, "learn": 0}
"""What a person wrote ranks above these, so it stays when the file that said the same no longer does."""


def absorb(keeper: Memory, other: Memory) -> Memory:
    """The keeper, with its own id, name and text, and all that `other` adds. `other` may be a draft."""
    both = keeper, other
    # Where one has taken in the other before, its counts already hold the other's.
    total = max if other.id in keeper.consolidated_from or keeper.id in other.consolidated_from else sum
    refs = (ref for it in both for ref in it.refs if ref.target not in (keeper.id, other.id))
    return replace(
        inherit(keeper, [other]),
        type=max(both, key=lambda it: (it.type == "feedback", it.is_deliberate, _TYPE_RANK[it.type])).type,
        source=max(both, key=lambda it: _SOURCE_RANK.get(it.source, len(_SOURCE_RANK))).source,
        confirmed=keeper.confirmed or other.confirmed,
        tags=distinct_labels([*keeper.tags, *other.tags]),
        triggers=distinct_labels([*keeper.triggers, *other.triggers]),
        refs=distinct(refs),
        supersedes=_others(keeper, [*keeper.supersedes, *other.supersedes]),
        consolidated_from=_others(keeper, [*keeper.consolidated_from, *other.consolidated_from]),
        access_count=total(it.access_count for it in both),
        repeats=total(it.repeats for it in both),
        last_accessed=max(filter(None, (it.last_accessed for it in both)), default=None),
    )


def inherit(memory: Memory, replaced: Sequence[Memory]) -> Memory:
    """What takes the place of other memories is as strong as they were, and comes at their moments too."""
    everyone = [memory, *replaced]
    return replace(
        strength.inherited(memory, replaced),
        pinned=any(it.pinned for it in everyone),
        for_paths=tuple(dict.fromkeys(glob for it in everyone for glob in it.for_paths)),
        for_commands=tuple(dict.fromkeys(words for it in everyone for words in it.for_commands)),
    )


def merged(keeper: Memory, others: Sequence[Memory]) -> list[Memory]:
    """Stored records as they are once merged: the keeper, then the others, archived in its favour."""
    now = dates.now()
    for other in others:
        kept = absorb(keeper, other)
        keeper = replace(
            kept,
            description=keeper.description or other.description,
            extra={**other.extra, **keeper.extra},
            last_matched=max(strength.last_used(keeper), strength.last_used(other)),
            consolidated_from=_others(keeper, [*kept.consolidated_from, other.id]),
            updated_at=now,
        )
    return [keeper, *(it.archived("merged", now, keeper.id) for it in others)]


def duplicates(memories: Iterable[Memory]) -> Iterator[list[Memory]]:
    """Each group of notes and active memories with one text, led by the one that every machine keeps."""
    by_text = defaultdict[str, list[Memory]](list)
    for memory in {memory.id: memory for memory in memories}.values():
        if memory.status != "archived":
            by_text[text_digest(memory.text)].append(memory)
    return (sorted(same, key=_precedence) for same in by_text.values() if len(same) > 1)


def merge_duplicates(store: Store, written: Iterable[Memory], action: str, actor: str) -> dict[str, Memory]:
    """Merge what was just written with whatever has its text. Returns the keeper for each id involved."""
    digests = {text_digest(memory.text) for memory in written if memory.status != "archived"}
    ids = [it.id for digest in digests for same in duplicates(store.with_text(digest)) for it in same]
    if not ids:
        return {}
    with store.writing():
        # Uses that are not folded in yet would never reach the keeper from an archived memory.
        found = duplicates(strength.with_uses(store.get(ids), store.uses()))
        groups = [merged(keeper, others) for keeper, *others in found]
        stored = {it.id: it for it in store.put([it for group in groups for it in group], action, actor)}
    return {it.id: stored[group[0].id] for group in groups for it in group}


def duplicate_of(store: Store, text: str) -> Memory | None:
    """The note or active memory with the same text, apart from white space."""
    digest = text_digest(text)
    same = store.get(memory.id for memory in store.with_text(digest) if memory.status != "archived")
    return min((m for m in same if text_digest(m.text) == digest), key=_precedence, default=None)


def _precedence(memory: Memory) -> tuple[bool, bool, datetime, str]:
    return memory.status == "inbox", not memory.is_deliberate, memory.created_at, memory.id


def _others(keeper: Memory, ids: Iterable[str]) -> tuple[str, ...]:
    return tuple(id for id in dict.fromkeys(ids) if id != keeper.id)
