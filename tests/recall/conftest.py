import json
from itertools import count

import pytest


@pytest.fixture
def load(memory, tmp_path):
    """Import lines into the project."""
    numbers = count()

    def load(lines, format="memories"):
        path = tmp_path / f"lines-{next(numbers)}.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return memory.import_(path, format=format)

    return load


@pytest.fixture
def talk(load):
    """Import a conversation of `speaker: text` lines, whose turns are numbered from 0."""

    def talk(session, time, *lines):
        said = (line.split(": ", 1) for line in lines)
        turns = (
            {"session": session, "id": str(number), "speaker": speaker, "text": text, "time": time}
            for number, (speaker, text) in enumerate(said)
        )
        load(turns, "turns")

    return talk
