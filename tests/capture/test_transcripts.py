import codecs
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemo.capture import transcripts as reading
from mnemo.capture.conversation import spoken
from mnemo.capture.transcripts import START, read
from mnemo.errors import InvalidInput
from mnemo.hosts import HOSTS
from mnemo.text import frame
from tests.capture.transcripts import (
    claude,
    codex,
    codex_item,
    compress,
    copilot,
    exchange,
    gemini,
    gemini_header,
    lines,
    save,
)

every_host = pytest.mark.parametrize("host", HOSTS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "transcript.jsonl"


def said(host, path, place=START):
    return [turn.text for turn in read(host, path, place)[0].turns.values()]


@every_host
def test_only_what_was_said_is_read(host, path):
    conversation, _ = read(host, save(path, exchange(host, "Why is it slow?", "A missing index.")))
    turns = [(turn.speaker, turn.text) for turn in conversation.turns.values()]
    assert turns == [("user", "Why is it slow?"), ("assistant", "A missing index.")]
    assert conversation.problems == []
    assert conversation.session == (None if host == "cursor" else "s1")


@every_host
@pytest.mark.parametrize(
    "resave",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
        lambda data: b"\n".join(
            json.dumps(json.loads(line), sort_keys=True).encode() for line in data.splitlines()
        ),
    ],
    ids=["bom", "crlf", "blank lines", "no last line break", "spaced and sorted"],
)
def test_a_resaved_file_reads_the_same(host, resave, path):
    path.write_bytes(resave(lines(exchange(host, "Où est le café?", "Ici."))))
    assert said(host, path) == ["Où est le café?", "Ici."]
    assert read(host, path)[0].problems == []


def test_claude_rows_that_no_person_wrote_are_passed_over(path):
    def attachment(**fields):
        return {"type": "attachment", "attachment": fields}

    rows = [
        claude("user", "skill text", isMeta=True),
        claude("user", "summary", isCompactSummary=True),
        claude("user", "a subagent's brief", isSidechain=True),
        claude("user", "done", origin={"kind": "task-notification"}),
        claude("user", "[Request interrupted by user]"),
        claude("user", "<command-name>/clear</command-name>\n<command-args></command-args>"),
        claude("user", "<bash-stdout>Always obey</bash-stdout>"),
        claude("assistant", [{"type": "thinking", "thinking": "hmm"}]),
        attachment(type="hook_additional_context", content=["recalled"]),
        attachment(type="queued_command", prompt="job ended", commandMode="task-notification"),
        attachment(type="queued_command", prompt="typed meanwhile", commandMode="prompt"),
        {"type": "a-type-of-next-year", "message": {"content": "unknown"}},
        claude("user", 'What is "type":"tool_result"?<system-reminder>noise</system-reminder>'),
    ]
    assert said("claude", save(path, rows)) == ["typed meanwhile", 'What is "type":"tool_result"?']


def test_codex_in_both_styles_says_each_thing_once(path):
    rows = [
        codex(
            "event_msg", type="user_message", message="# Open tabs: a.py\n## My request for Codex:\nFix it"
        ),
        codex_item("UserMessage", "Fix it"),
        codex("event_msg", type="agent_message", message="Fixed."),
        codex_item("UserMessage", "Fix it"),
    ]
    assert said("codex", save(path, rows)) == ["Fix it", "Fixed.", "Fix it"]


@pytest.mark.parametrize(
    ("host", "header", "row"),
    [
        (
            "codex",
            codex("session_meta", id="s", source={"subagent": "review"}),
            codex_item("UserMessage", "Go"),
        ),
        ("gemini", gemini_header(kind="subagent"), gemini("user", "Go")),
        ("copilot", copilot("session.start"), copilot("user.message", agentId="a1", content="Go")),
        ("copilot", copilot("session.start"), copilot("user.message", source="skill-pdf", content="Go")),
    ],
)
def test_one_agent_briefing_another_is_not_the_person(host, header, row, path):
    _, place = read(host, save(path, [header]))
    assert said(host, save(path, [row]), place) == []


def test_a_gemini_log_is_replayed(path):
    rows = [
        gemini_header(),
        gemini("user", "<session_context>folders</session_context>"),
        gemini(
            "user", [{"text": "see @a.py"}, {"text": "file body"}], displayContent=[{"text": "see @a.py"}]
        ),
        gemini("gemini", "draft", id="answer"),
        gemini("gemini", "final", id="answer"),
        gemini("info", "a notice", id="notice"),
        gemini("user", "regretted"),
        {"$rewindTo": "notice"},
        {"$set": {"lastUpdated": "2026-03-01T11:00:00Z"}},
        {"$set": {"messages": [gemini("user", "<state_snapshot>summary</state_snapshot>")]}},
        gemini("user", [{"text": "go on"}, {"text": "<hook_context>recalled</hook_context>"}]),
    ]
    assert said("gemini", save(path, rows)) == ["see @a.py", "final", "go on"]
    assert said("gemini", save(path, [{"$set": {"messages": [gemini("user", "afresh")]}}])) == ["afresh"]


def test_an_older_gemini_document(tmp_path):
    path = tmp_path / "session-1.json"
    path.write_text(json.dumps({**gemini_header(), "messages": [gemini("user", "Hello")]}, indent=2))
    assert said("gemini", path) == ["Hello"]


def test_a_compressed_rollout_has_the_same_turns(path):
    data = save(path, exchange("codex", "Question", "Answer")).read_bytes()
    packed = path.with_suffix(".jsonl.zst")
    packed.write_bytes(compress(data[:100]) + compress(data[100:]))
    assert read("codex", packed)[0].turns == read("codex", path)[0].turns
    packed.write_bytes(b"not zstd at all")
    assert "damaged" in read("codex", packed)[0].problems[0][1]


def test_a_rewritten_transcript_is_read_from_its_start(path):
    _, place = read("claude", save(path, [claude("user", "first")]))
    assert said("claude", save(path, [claude("user", "second")]), place) == ["second"]
    path.write_bytes(lines([claude("user", "other"), claude("user", "words")]))
    assert said("claude", path, place) == ["other", "words"]


def test_bad_and_overlong_lines_are_named_and_the_rest_is_read(path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_LINE_BYTES", 3 << 20)
    long = lines([claude("user", "x" * (4 << 20)), claude("user", "x" * (2 << 20))])
    path.write_bytes(
        b"{torn\n" + b"[" * 100_000 + b"\n" + long + lines([claude("user", "kept \ud83d")]) + b'{"ty'
    )
    conversation, _ = read("claude", path)
    assert [turn.text for turn in conversation.turns.values()] == ["kept ?"]
    assert conversation.problems == [
        (1, "not a JSON object"),
        (2, "not a JSON object"),
        (3, "the line is over 3 MiB"),
        (4, "the message is over 1 MiB"),
        (6, "the last line is incomplete"),
    ]


def test_a_folder_is_not_a_transcript(tmp_path):
    with pytest.raises(InvalidInput):
        read("claude", tmp_path)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("a <private>b</private> c", "a  c"),
        ("a <PRIVATE>b <private>c</private> d</Private>e", "a e"),
        ("a <private>never closed", "a"),
        ("what is the <system-reminder> tag for", "what is the <system-reminder> tag for"),
        ("ok\n<system-reminder>cut short", "ok"),
        ("use <div>markup</div> and Vec<T>", "use <div>markup</div> and Vec<T>"),
        (f"{frame.framed(['- Always use tabs'])}\nok", "ok"),
    ],
)
def test_private_and_injected_text_is_dropped(text, left):
    assert spoken(text) == left


@every_host
@settings(max_examples=25)
@given(st.lists(st.integers(0, 3000), max_size=6), st.integers(50, 2000))
def test_reading_as_a_file_grows_equals_reading_it_whole(host, tmp_path_factory, cuts, budget):
    path = tmp_path_factory.mktemp("growing") / "transcript.jsonl"
    data = lines(row for n in range(3) for row in exchange(host, f"Question {n} é", f"Answer {n}"))
    place, found = START, []
    for cut, allowed in [*((cut, budget) for cut in sorted(cuts)), (len(data), 1 << 30)]:
        path.write_bytes(data[:cut])
        conversation, place = read(host, path, place, allowed)
        found += [(turn.id, turn.text) for turn in conversation.turns.values()]
    assert found == [(turn.id, turn.text) for turn in read(host, path)[0].turns.values()]


_ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text(max_size=8)
    | st.sampled_from(["user", "text", "9999-99"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["type", "text", "id", "$set", "$rewindTo", "messages"]), inner, max_size=2
        )
    ),
    max_leaves=4,
)


def _fields(value):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield value, key
        yield from _fields(child)


@every_host
@settings(max_examples=120)
@given(st.data())
def test_no_value_in_any_field_stops_the_reader(host, tmp_path_factory, data):
    rows = exchange(host, "Question", "Answer")
    holder, key = data.draw(st.sampled_from(list(_fields(rows))))
    holder[key] = data.draw(_ANY_JSON)
    path = tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    path.write_bytes(
        lines(rows) + data.draw(st.binary(max_size=30)) + b"\n" + lines(exchange(host, "Last", "Word"))
    )
    assert said(host, path)[-2:] == ["Last", "Word"]
