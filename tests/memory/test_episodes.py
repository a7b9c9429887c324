import json

import pytest

from mnemo.errors import NotFound

pytestmark = pytest.mark.usefixtures("backend")

SAID = [
    "Why is the export slow?",
    "It sorts in memory.\n\n## Conversation\n> quoted\r\n",
    "Then use an index.",
]


@pytest.fixture
def imports(memory, tmp_path, no_model):
    def imports(texts, session="chat 1", day=5):
        time = f"2026-03-{day:02}T10:00:00Z"
        turns = [
            {"session": session, "id": f"t{n}", "speaker": "A · B", "text": text, "time": time}
            for n, text in enumerate(texts)
        ]
        (tmp_path / "turns.jsonl").write_text("\n".join(map(json.dumps, turns)))
        return memory.import_(tmp_path / "turns.jsonl", format="turns").imported

    return imports


def test_turns_are_verbatim_and_a_grown_conversation_is_appended_to(memory, imports):
    assert [imports(SAID[:2]), imports(SAID[:2]), imports(SAID)] == [2, 0, 1]
    assert [(turn.speaker, turn.text) for turn in memory.show("chat 1").turns] == [("A · B", s) for s in SAID]
    hit = memory.remember("index", kinds="episode").results[0]
    assert (hit.session, hit.turn, hit.time) == ("chat 1", "t2", "2026-03-05T10:00:00Z")
    assert memory.show(hit.id).session == "chat 1"


def test_a_report_is_saved_searched_and_listed_by_date_and_branch(memory, imports):
    imports(SAID)
    imports(["Later talk"], session="chat 2", day=9)
    memory.report("chat 1", "## Decisions\nAdopt quasar tables.", title="Slow export", branch="perf")
    memory.report("chat 1", "## Next\nMeasure it.")
    shown = memory.show("chat 1")
    assert (shown.title, shown.turn_count) == ("Slow export", 3)
    assert shown.report == "## Decisions\nAdopt quasar tables.\n\n## Next\nMeasure it."
    assert memory.remember("quasar").results[0].session == "chat 1"

    def listed(**options):
        return [episode.session for episode in memory.episodes(**options).episodes]

    assert listed() == ["chat 2", "chat 1"]
    assert listed(branch="perf") == listed(until="2026-03-05") == listed(offset=1) == ["chat 1"]
    assert listed(since="2026-03-06") == listed(limit=1) == ["chat 2"]


def test_a_memory_and_its_conversation_link_to_each_other(memory, imports):
    imports(SAID)
    saved = memory.memorize("Exports need an index", refs="chat 1")
    conversation = memory.show("chat 1")
    assert [ref.id for ref in conversation.memories] == [saved.id]
    assert [(ref.kind, ref.id) for ref in memory.show(saved.id).refs] == [("episode", conversation.id)]


def test_a_conversation_is_archived_restored_and_purged_for_good(memory, imports):
    imports(SAID)
    memory.forget("chat 1")
    assert (memory.remember("export", min_score=0).results, memory.episodes().episodes) == ([], [])
    assert len(memory.episodes(archived=True).episodes) == 1
    memory.restore("chat 1")
    assert memory.remember("export").results
    memory.forget("chat 1", purge=True)
    assert imports(SAID) == 0
    with pytest.raises(NotFound):
        memory.show("chat 1")


def test_purging_a_memory_takes_its_text_out_of_conversations(memory, imports):
    private = "The merger closes on the ninth"
    imports([f"Note this. {private}. Thanks.", "Noted."])
    memory.forget(memory.memorize(private).id, purge=True)
    imports([f"Note this. {private}. Thanks.", "Noted."])
    assert [turn.text for turn in memory.show("chat 1").turns] == ["Note this. [purged]. Thanks.", "Noted."]
