import json
from itertools import count

import pytest

from tests.helpers import commit
from tests.recall.common import FACTS, RETRY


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


@pytest.fixture
def facts(memory):
    return [memory.memorize(text).id for text in FACTS]


@pytest.fixture(params=["model", "no model"])
def either(request):
    if request.param == "no model":
        request.getfixturevalue("no_model")


@pytest.fixture
def code(repo):
    commit(repo, {"retry.py": RETRY})
