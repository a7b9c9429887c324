"""Python, the command line, MCP and HTTP take the same arguments, and give the same replies and errors."""

import inspect
import io
import json
import os

import pytest

from mnemo import Mnemo, MnemoError, replies
from mnemo.arguments import arguments_of
from mnemo.cli import app
from mnemo.cli.invocation import Invocation
from mnemo.mcp.tools import TOOLS
from tests.web.conftest import api, serve  # noqa: F401

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def in_python(memory, verb, arguments):
    try:
        return replies.success(getattr(memory, verb)(**arguments), memory.warnings)
    except MnemoError as error:
        return replies.failure(error)


def as_command(repo, verb, arguments):
    words = [verb.removesuffix("_many")]
    for name, value in arguments.items():
        declared = arguments_of(getattr(Mnemo, verb).request)[name]
        flag = next(iter(declared.flags), f"--{name.replace('_', '-')}")
        for one in value if declared.many else [value]:
            words.append(one if declared.positional else flag if one is True else f"{flag}={one}")
    streams = [io.TextIOWrapper(io.BytesIO()) for _ in range(3)]
    app.run(words, Invocation(repo, os.environ, *streams))
    return json.loads(streams[1].buffer.getvalue())


@pytest.mark.parametrize(
    ("verb", "arguments", "outcome"),
    [
        ("remember", {"cue": "deploys", "limit": 1, "kinds": ["Memories"]}, "ok"),
        ("show", {"name": "deploys"}, "ok"),
        ("reflect", {"tags": ["#ops"], "types": ["Project"]}, "ok"),
        ("forget_many", {"tags": ["ops"]}, "ok"),
        ("remember", {"cue": "deploys", "limit": 0}, "usage"),
        ("remember", {"cue": "deploys", "kinds": ["mail"]}, "usage"),
        ("remember", {"cue": "deploys", "since": "03/04/2026"}, "usage"),
        ("memorize", {"text": "Fact", "type": "rule"}, "usage"),
        ("memorize", {"text": " "}, "invalid_input"),
        ("memorize", {"text": "Fact", "supersedes": [TOKEN]}, "not_found"),
        ("note", {"text": "Lead", "attention": 1.5}, "usage"),
        ("revise", {"name": "deploys"}, "usage"),
        *(
            (verb, {"since": "2026-06-01", "until": "2026-01-01"}, "usage")
            for verb in ("remember", "reflect", "episodes", "forget_many")
        ),
    ],
)
def test_the_ways_in_agree(api, memory, repo, monkeypatch, verb, arguments, outcome):  # noqa: F811
    monkeypatch.setattr("mnemo.storage.local.store.LocalStore.record_use", lambda *_: None)
    memory.memorize("Deploys go out on Tuesdays", tags="ops")
    (repo / "mnemo.toml").write_text(f"{TOKEN} = 1\n")

    expected = in_python(memory, verb, arguments)
    method = "GET" if verb in ("show", "reflect", "episodes") else "POST"
    assert (expected.get("error", {"code": "ok"})["code"], TOKEN in repr(expected)) == (outcome, False)
    assert as_command(repo, verb, arguments) == expected
    assert api.send(method, verb.replace("_", "-"), **arguments).json() == expected

    if verb in TOOLS and arguments.keys() <= TOOLS[verb].arguments.keys():
        failed, text = api.tool(verb, **arguments)
        if failed:
            assert text.startswith("{code}: {message}".format_map(expected["error"]))
        else:
            reply, data = json.loads(text), expected["data"]
            assert reply["warnings"] == expected["warnings"]
            assert [it["id"] for it in reply.get("results", [reply])] == [
                it["id"] for it in data.get("results", [data])
            ]


def test_a_method_shows_its_requests_fields():
    assert list(inspect.signature(Mnemo.settle).parameters) == ["self", "keep", "other", "both", "undo"]


@pytest.mark.parametrize(
    "given", ['["db","ops"]', "db，ops", "#db #ops", "+db、@ops", ["＃db", "-ops", "DB"]]
)
def test_tags_are_taken_as_they_were_meant(api, memory, given):  # noqa: F811
    assert api.tool("memorize", text="Over MCP", tags=given)[0] is False
    memory.memorize("In Python", tags=given)
    assert [record.tags for record in memory.reflect(tags=given).memories] == [["db", "ops"]] * 2
    assert memory.reflect(tags="ops").total == 2


def test_a_sign_that_is_part_of_a_name_stays(memory, no_model):
    tags = ["c++", "c#", ".net", "@types/node", "-O2", "#123", "two words"]
    assert memory.show(memory.memorize("Fact", tags=tags).id).tags == tags
