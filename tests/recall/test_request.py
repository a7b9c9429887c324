"""The arguments of `remember`."""

import pytest

from mnemo.errors import InvalidInput, UsageError
from mnemo.requests import Remember


@pytest.mark.parametrize(
    "arguments",
    [
        {"limit": 0},
        {"offset": -1},
        {"budget": -5},
        {"level": "all"},
        {"kinds": ["chat"]},
        {"min_score": 2},
        {"min_score": float("nan")},
        {"kinds": ["code"], "tags": ["x"]},
        {"since": "2026-02-01", "until": "2026-01-01"},
    ],
)
def test_wrong_arguments_are_refused(no_model, memory, arguments):
    with pytest.raises(UsageError):
        memory.remember("x", **arguments)


@pytest.mark.parametrize("cue", ["", " \n", "x" * (2**20 + 1)], ids=["empty", "blank", "huge"])
def test_an_empty_or_huge_cue_is_refused(no_model, memory, cue):
    with pytest.raises(InvalidInput):
        memory.remember(cue)


def test_a_request_checks_itself():
    assert Remember("x", kinds=["Memories, code"]).wanted == {"memory", "code"}
    with pytest.raises(UsageError, match="limit"):
        Remember("x", limit=0)
