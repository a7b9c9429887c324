import json
import os
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemo import Mnemo
from mnemo.errors import Forbidden, InvalidInput, NotFound, UsageError
from mnemo.exchange.importing import READERS
from tests.exchange.records import TOKEN, active, by_text, conversations, lines, turn
from tests.helpers import files_holding, snapshot, write

MARCH = datetime(2026, 3, 14, tzinfo=UTC)


def test_memories_and_turns_are_searchable_by_meaning_when_import_returns(cli, tmp_path):
    record = {
        "text": "Deploys go out on Tuesdays",
        "type": "feedback",
        "name": "day",
        "created_at": "2026-03-14",
    }
    assert cli("import", lines(tmp_path / "m.jsonl", record))["imported"] == 1
    assert cli("import", lines(tmp_path / "t.jsonl", turn("D1:3", "I adopted a puppy")), "--from", "turns")
    reply = cli.reply("remember", "when do we ship", "--min-score", "0")
    assert reply["warnings"] == []
    assert reply["data"]["results"][0]["created_at"] == "2026-03-14T00:00:00Z"
    assert cli("remember", "new dog", "--in", "episode", "--min-score", "0")["results"][0]["turn"] == "D1:3"


def test_the_flags(cli, home, tmp_path, no_model):
    path = lines(tmp_path / "m.jsonl", {"text": "Prefers tabs"})
    assert cli("import", path, "--dry-run")["imported"] == 1
    assert snapshot(home) == {}
    cli("import", path, "--global")
    assert cli("show", "prefers-tabs")["type"] == "user"
    assert cli.error("import", path, "--from", "nothing")["code"] == "usage"
    assert cli.error("import", path, "--of", "other")["code"] == "usage"


def test_each_bad_line_is_named_and_the_rest_is_kept(memory, tmp_path, no_model):
    bad = [
        ("{broken", "not JSON"),
        ("[1]", "not a JSON object"),
        ({"type": "user"}, "no `text`"),
        ({"text": " "}, "empty"),
        ({"text": "a", "type": "urgent"}, "`type`"),
        ({"text": "b", "created_at": "01/02/2026"}, "could be"),
        ({"text": "c" * (1 << 20) + "c"}, "1 MiB"),
        ({"text": "d" * (9 << 20)}, "8 MiB"),
        ('{"text": "e", "x": ' + "[" * 20 + "]" * 20 + "}", "nests"),
        ({"text": "f", "tags": [{}]}, "`tags`"),
        ({"text": "the   first"}, "repeats"),
    ]
    path = lines(
        tmp_path / "m.jsonl", {"text": "the first"}, *(line for line, _ in bad), "", {"text": "the last"}
    )
    reply = memory.import_(path)
    assert active(memory) == ["the first", "the last"]
    assert [it.line for it in reply.skipped] == list(range(2, len(bad) + 2))
    assert all(reason in it.reason for it, (_, reason) in zip(reply.skipped, bad, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        '{"text": "Café", "type": "user", "tags": ["a", "7"], "created_at": "2026-03-14T00:00:00Z"}',
        '\ufeff\r\n{"Text": "Café", "TYPE": " User", "tags": "a, 7", "created_at": "14 March 2026"}\r\n\r\n',
        '{"text": "Café", "name": null, "type": "user", "tags": ["a", 7], "created_at": 1773446400000}',
        '\n[\n {"text": "Caf\\u00e9", "type": "user",\n "tags": ["a", "7"], "created_at": 1773446400}\n]',
    ],
)
def test_files_as_people_save_them(memory, tmp_path, no_model, content):
    assert memory.import_(lines(tmp_path / "m.json", content)).skipped == []
    found = by_text(memory)["Café"]
    assert (found.type, found.tags, found.created_at, found.source) == ("user", ("a", "7"), MARCH, "import")


def test_a_rerun_undoes_no_revision_forgetting_or_purge(memory, tmp_path, no_model):
    names = ["kept", "revised", "forgotten", "purged"]
    path = lines(tmp_path / "m.jsonl", *({"text": f"It is {name}", "name": name, "id": 1} for name in names))
    assert memory.import_(path).imported == 4
    memory.revise("revised", "It is new")
    memory.forget("forgotten")
    memory.forget("purged", purge=True)
    again = memory.import_(path)
    assert (again.imported, len(again.skipped)) == (0, 4)
    assert active(memory) == ["It is kept", "It is new"]
    assert by_text(memory)["It is kept"].extra == {"original_id": "1"}


def test_a_conversation_that_has_grown_is_appended_to(memory, tmp_path, no_model):
    memory.import_(lines(tmp_path / "t.jsonl", turn(1, "one")), format="turns")
    grown = lines(tmp_path / "t.jsonl", turn(1, "one"), turn(2, "two"), turn(2, "other"), {"text": "lost"})
    reply = memory.import_(grown, format="turns")
    assert (reply.imported, [it.line for it in reply.skipped]) == (1, [1, 3, 4])
    assert [(it.id, it.text) for it in conversations(memory)["monday"].turns] == [("1", "one"), ("2", "two")]


def test_a_key_in_an_import_is_in_no_file_or_reply(cli, home, tmp_path, no_model):
    everywhere = dict.fromkeys(
        ("text", "name", "tags", "description", "branch", "id", "refs", "other"), TOKEN
    )
    path = lines(tmp_path / "m.jsonl", everywhere | {TOKEN: 1}, {"text": "a", "created_at": TOKEN}, TOKEN)
    turns = lines(tmp_path / "t.jsonl", turn(TOKEN, TOKEN, TOKEN, TOKEN))
    replies = [cli.reply("import", path), cli.reply("import", turns, "--from", "turns")]
    assert all(it["data"]["imported"] == 1 and "redacted" in it["warnings"][0] for it in replies)
    assert TOKEN[4:] not in json.dumps(replies)
    assert files_holding(home, TOKEN[4:]) == files_holding(home, TOKEN[4:].lower()) == []


def test_what_cannot_be_read_at_all_is_an_error(memory, home, repo, tmp_path, no_model):
    write(tmp_path, {"wide.jsonl": '{"text": "a"}\n'.encode("utf-16")})
    for path, error, cause in [
        ("wide.jsonl", InvalidInput, "UTF-8"),
        ("missing", NotFound, "does not exist"),
    ]:
        with pytest.raises(error, match=cause):
            memory.import_(tmp_path / path)
    with pytest.raises(UsageError):
        memory.import_()
    with pytest.raises(Forbidden):
        Mnemo(home, repo, remote=True).import_(repo / "README.md")
    assert snapshot(home) == {}


KEYS = "text content id type tags refs links extra level status session time created_at strength namespace"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5)
    ),
    max_leaves=8,
)
RECORDS = st.dictionaries(st.sampled_from(KEYS.split()), JSON, max_size=3).map(
    lambda it: json.dumps(
        {"text": "t", "content": "c", "session": "s", "time": "2026-03-14", "created": 0} | it
    )
)
SHAPES = [
    "{}",
    "---\n{}\n---\nbody",
    "<!-- remem-metadata-start -->\n{}\n<!-- remem-metadata-end -->\n# T\nbody",
]
MARKS = st.lists(
    st.sampled_from(["# ", "- ", "1. ", "```", "\n", "\r", "a:", "|", "> ", "  ", "---", "[[a]]"])
)


@settings(max_examples=300)
@given(
    st.sampled_from(sorted(READERS)),
    st.sampled_from(["a.md", "a.json", "a.yaml", "a.csv"]),
    st.binary(max_size=40) | MARKS.map("".join) | st.builds(str.format, st.sampled_from(SHAPES), RECORDS),
)
def test_no_input_crashes_a_reader_or_leaves_an_unreadable_file(tmp_path, no_model, format, name, content):
    folder = tmp_path / os.urandom(4).hex()
    write(folder, {name: content})
    with Mnemo(folder / "home", folder) as memory, suppress(InvalidInput):
        reply = memory.import_(folder / name, format=format)
        assert all(it.reason for it in reply.skipped)
        before = by_text(memory)
        for file in (folder / "home").rglob("*.md"):
            file.touch()
        assert by_text(memory).keys() == before.keys()
        assert memory.warnings == []


def test_many_batches_are_all_stored_embedded_and_exported(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("mnemo.exchange.contents.BATCH", 20)
    path = lines(tmp_path / "m.jsonl", *({"text": f"Fact {number}", "name": "same"} for number in range(105)))
    assert memory.import_(path).imported == memory.export(tmp_path / "out.jsonl").exported == 105
    size = memory.workspace().stores("project")[0].index("memories").size()
    assert (size.owners, size.pending) == (105, 0)
