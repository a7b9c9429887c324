"""What every backend does to a record on its way in: redact it, name it, and encode it."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any

import orjson

from mnemo.records import Episode, Memory, Ref
from mnemo.redact import redact

_TIMES = ("created_at", "updated_at", "last_accessed", "last_matched", "arrived_at")
_LISTS = ("tags", "triggers", "consolidated_from", "supersedes")


def redacted_memory(memory: Memory, personal: bool) -> Memory:
    def clean(value: Any) -> Any:
        if isinstance(value, str):
            return redact(value, personal=personal)[0]
        if isinstance(value, Ref) and value.kind == "code":
            return replace(value, target=clean(value.target), symbol=clean(value.symbol))
        if isinstance(value, dict):
            return {key: clean_entry(key, item) for key, item in value.items()}
        return type(value)(map(clean, value)) if isinstance(value, list | tuple) else value

    def clean_entry(key: str, value: Any) -> Any:
        """A key such as `password` is what marks its value as a secret."""
        if not isinstance(value, str):
            return clean(value)
        lead = f"{key}: "
        return clean(lead + value).removeprefix(lead)

    texts = ("text", "name", "description", "tags", "triggers", "branch", "author", "refs", "extra")
    return replace(memory, **{key: clean(value) for key in texts if (value := getattr(memory, key))})


def redacted_episode(episode: Episode, personal: bool) -> Episode:
    def clean(text: str) -> str:
        return redact(text, personal=personal)[0]

    return replace(
        episode,
        title=episode.title and clean(episode.title),
        branch=episode.branch and clean(episode.branch),
        report=clean(episode.report).strip(),
        turns=tuple(
            replace(turn, speaker=clean(turn.speaker), text=clean(turn.text)) for turn in episode.turns
        ),
        turn_count=len(episode.turns),
    )


def free_name(name: str, id: str, taken: Callable[[str], bool]) -> str:
    """The name itself, or else with as much of the id as sets it apart."""
    candidates = (name, f"{name}-{id[:6]}")
    return next((candidate for candidate in candidates if not taken(candidate)), f"{name}-{id}")


def is_new_version(before: Memory, after: Memory) -> bool:
    return (before.text, before.type, before.tags) != (after.text, after.type, after.tags)


def is_journalled(before: Memory | None, after: Memory) -> bool:
    """Whether a person would call it a change. Strength and the edges that mnemo draws are not."""

    def visible(memory: Memory) -> tuple[Any, ...]:
        given = [(ref.kind, ref.digest or ref.target) for ref in memory.refs if ref.relation is None]
        return memory.name, memory.status, memory.confirmed, given

    return before is None or is_new_version(before, after) or visible(before) != visible(after)


def encode(record: Memory | Episode) -> bytes:
    return orjson.dumps(record)


def decode_memory(encoded: bytes | str, **known: Any) -> Memory:
    values = orjson.loads(encoded) | known
    for key in _TIMES:
        if values[key]:
            values[key] = datetime.fromisoformat(values[key])
    for key in _LISTS:
        values[key] = tuple(values[key])
    values["refs"] = tuple(Ref(**ref) for ref in values["refs"])
    return Memory(**values)


def decode_listed_episode(encoded: bytes | str, **known: Any) -> Episode:
    """An episode that was encoded without its turns."""
    values = orjson.loads(encoded) | known | {"turns": ()}
    return Episode(
        **values | {key: datetime.fromisoformat(values[key]) for key in ("started_at", "ended_at")}
    )
