"""mnemo's own JSON Lines: one memory, or one turn of a conversation, on each line."""

from pathlib import Path

from mnemo.exchange.sources.entries import Entry, Fields, Place, Read, json_records


def memories(path: Path) -> Read:
    def read(place: Place, fields: Fields) -> list[Entry]:
        keys = tuple(str(fields[key]) for key in ("id", "name") if key in fields)
        return [Entry(place, fields, keys=keys)]

    return json_records(path, read)


def turns(path: Path) -> Read:
    return json_records(path, lambda place, fields: [Entry(place, fields, "turn")])
