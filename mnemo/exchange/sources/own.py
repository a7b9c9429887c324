"""mnemo's own JSON Lines: one memory, or one turn of a conversation, on each line."""

from pathlib import Path

from mnemo.exchange.sources.entries import Fields, Place, Read, SourceEntry, json_records


def memories(path: Path) -> Read:
    def read(place: Place, fields: Fields) -> list[SourceEntry]:
        keys = tuple(str(fields[key]) for key in ("id", "name") if key in fields)
        return [SourceEntry(place, fields, keys=keys)]

    return json_records(path, read)


def turns(path: Path) -> Read:
    return json_records(path, lambda place, fields: [SourceEntry(place, fields, "turn")])
