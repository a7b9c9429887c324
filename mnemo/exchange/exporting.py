"""`export`: the whole home as an archive, or a selection as JSON Lines."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import orjson

from mnemo.errors import InvalidInput, UsageError
from mnemo.exchange import archive, fields
from mnemo.exchange.contents import local_path
from mnemo.exchange.sources.entries import Fields
from mnemo.records import EVERYTHING, Filter
from mnemo.requests import Export
from mnemo.storage.durable import write_file
from mnemo.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Exported:
    exported: int
    """Memories, notes and episodes; for the format `turns`, turns."""
    path: str
    format: str


def export(ws: Workspace, asked: Export) -> Exported:
    """Without a `format`, a name like `.jsonl` or any filter gives memories, and all else an archive."""
    target, level, where = local_path(ws, asked.path), asked.level, asked.where
    filtered = level != "both" or where != Filter()
    if asked.archived:
        where = replace(where, statuses=EVERYTHING.statuses)
    suffix = target.suffix.lower()
    lines = suffix in (".jsonl", ".ndjson", ".json") or (filtered and suffix not in (".gz", ".tgz"))
    format = asked.format or ("memories" if lines else "archive")
    if format == "archive" and filtered:
        raise UsageError("An archive holds the whole home.", "Drop the filter, or export to a .jsonl file.")
    if (target.exists() and not target.is_file()) or target.resolve().is_relative_to(ws.home.root.resolve()):
        raise InvalidInput(f"{target} is not a plain file outside mnemo's home.", "Name a file elsewhere.")

    if format == "archive":
        content, count = archive.pack(ws)
    else:
        records = _memories(ws, level, where) if format == "memories" else _turns(ws, where)
        encoded = [orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in records]
        content, count = b"".join(encoded), len(encoded)
    try:
        write_file(target.resolve(), content)
    except OSError as error:
        raise InvalidInput(f"{target} cannot be written: {error.strerror}.", "Name another file.") from None
    return Exported(count, str(target), format)


def _memories(ws: Workspace, level: str, where: Filter) -> Iterator[Fields]:
    for store in ws.stores(level, shared=False):
        ws.warn(*store.refresh(thorough=True))
        kept = (it for it in reversed(store.memories(where)) if not it.is_offered)
        yield from map(fields.from_memory, kept)


def _turns(ws: Workspace, where: Filter) -> Iterator[Fields]:
    store = ws.stores("project")[0]
    for listed in reversed(store.episodes(where)):
        if episode := store.episode(listed.id):
            yield from (fields.from_turn(episode.session, turn) for turn in episode.turns)
