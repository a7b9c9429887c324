"""What every backend does to a record on its way in: redact it, name it, and encode it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import orjson

from mnemo.records import LIST_FIELDS, TIME_FIELDS, Episode, Memory, Ref, Turn, derived_id, tags_in
from mnemo.redact import redact
from mnemo.storage.backend import Collection
from mnemo.text.passages import Passage, of_episode, of_memory, of_outcomes

NameHolders = Callable[[str], Sequence[str]]
"""The ids of the notes and active memories that have a name, given in folded case."""


def redacted_memory(memory: Memory, personal: bool) -> Memory:
    def clean(value: Any) -> Any:
        if isinstance(value, str):
            return redact(value, personal=personal)[0]
        if isinstance(value, Ref):
            parts = ("target", "symbol", "turn", "digest", "commit")
            return replace(value, **{part: clean(text) for part in parts if (text := getattr(value, part))})
        if isinstance(value, dict):
            return {clean(key): clean_entry(key, item) for key, item in value.items()}
        return type(value)(map(clean, value)) if isinstance(value, list | tuple) else value

    def clean_entry(key: str, value: Any) -> Any:
        """A key such as `password` is what marks its value as a secret."""
        if not isinstance(value, str):
            return clean(value)
        lead = f"{key}: "
        return clean(lead + value).removeprefix(lead)

    texts = ("text", "name", "description", *LIST_FIELDS, "branch", "author", "refs", "extra")
    cleaned = replace(memory, **{key: clean(value) for key in texts if (value := getattr(memory, key))})
    return cleaned if cleaned.tags == memory.tags else replace(cleaned, tags=tuple(tags_in(cleaned.tags)))


def redacted_episode(episode: Episode, personal: bool) -> Episode:
    def clean(text: str) -> str:
        return redact(text, personal=personal)[0]

    return replace(
        episode,
        title=episode.title and clean(episode.title),
        branch=episode.branch and clean(episode.branch),
        report=clean(episode.report).strip(),
        turns=tuple(
            Turn(turn.id, clean(turn.speaker), clean(turn.text), turn.time).with_files(map(clean, turn.files))
            for turn in episode.turns
        ),
        turn_count=len(episode.turns),
    )


def candidate_names(name: str, id: str) -> tuple[str, str]:
    return name, f"{name}-{id[:6]}"


def free_name(name: str, id: str, taken: Callable[[str], bool]) -> str:
    """The name itself, or else with as much of the id as sets it apart."""
    return next((free for free in candidate_names(name, id) if not taken(free)), f"{name}-{id}")


def with_free_names(
    wanted: Mapping[str, Memory], earlier: Mapping[str, Memory], holders: NameHolders
) -> dict[str, Memory]:
    """Each with a name that no other note or active memory has. An archived memory gives up its name."""
    named, given = {}, set()

    def is_taken(name: str) -> bool:
        staying = (
            id for id in holders(name.casefold()) if id not in wanted or wanted[id].status != "archived"
        )
        return name.casefold() in given or any(staying)

    for id, memory in wanted.items():
        before = earlier.get(id)
        has_it = before and before.status != "archived" and before.name.casefold() == memory.name.casefold()
        named[id] = memory
        if memory.status != "archived" and not has_it:
            named[id] = replace(memory, name=free_name(memory.name, id, is_taken))
            given.add(named[id].name.casefold())
    return named


def labels(memory: Memory) -> set[tuple[str, str]]:
    """What it can be looked up by: its tags, its moments, and the targets of its refs by kind."""
    tags = {("tag", tag.casefold()) for tag in tags_in(memory.tags)}
    conflicts = {("conflicts", ref.target) for ref in memory.refs if ref.relation == "conflicts"}
    symbols = {("symbol", ref.symbol) for ref in memory.refs if ref.symbol}
    moments = {("for_path", glob) for glob in memory.for_paths}
    moments |= {("for_command", words) for words in memory.for_commands}
    moments |= {("pinned", "true")} if memory.pinned else set()
    return tags | moments | conflicts | symbols | {(ref.kind, ref.target) for ref in memory.refs}


def memory_passages(memory: Memory) -> list[Passage]:
    """What the index holds of it."""
    return [] if memory.status == "archived" else of_memory(memory)


def passages_of(episode: Episode) -> dict[Collection, list[Passage]]:
    """What the indexes hold of it."""
    if episode.archived:
        return {"episodes": [], "outcomes": []}
    return {"episodes": of_episode(episode), "outcomes": of_outcomes(episode)}


def version_identity(memory: Memory) -> tuple[datetime, str]:
    """When it was written and what it says, so that keeping a version twice changes nothing."""
    return memory.edited_at, derived_id(memory.text, memory.type, *memory.tags)[:6]


def is_news(before: Memory, after: Memory) -> bool:
    """Whether `consolidate` must look for its neighbours again."""
    return before.text != after.text or before.status == "archived"


def is_new_version(before: Memory, after: Memory) -> bool:
    return (before.text, before.type, before.tags) != (after.text, after.type, after.tags)


def is_journalled(before: Memory | None, after: Memory) -> bool:
    """Whether a person would call it a change. Strength and the edges that mnemo draws are not."""

    def visible(memory: Memory) -> tuple[Any, ...]:
        given = [(ref.kind, ref.digest or ref.target) for ref in memory.refs if ref.relation is None]
        return (
            memory.name,
            memory.status,
            memory.confirmed,
            given,
            memory.pinned,
            memory.for_paths,
            memory.for_commands,
        )

    return before is None or is_new_version(before, after) or visible(before) != visible(after)


def encode(record: Memory | Episode) -> bytes:
    return orjson.dumps(record)


def decode_memory(encoded: bytes | str, **known: Any) -> Memory:
    values = orjson.loads(encoded) | known
    for key in TIME_FIELDS:
        if values[key]:
            values[key] = datetime.fromisoformat(values[key])
    for key in LIST_FIELDS:
        values[key] = tuple(values.get(key, ()))
    values["refs"] = tuple(Ref(**ref) for ref in values["refs"])
    return Memory(**values)


def decode_listed_episode(encoded: bytes | str, **known: Any) -> Episode:
    """An episode that was encoded without its turns."""
    values = orjson.loads(encoded) | known | {"turns": ()}
    return Episode(
        **values | {key: datetime.fromisoformat(values[key]) for key in ("started_at", "ended_at")}
    )
