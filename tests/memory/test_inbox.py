import pytest

from mnemo.memory.draft import draft
from mnemo.records import Filter
from tests.helpers import commit

pytestmark = pytest.mark.usefixtures("backend")

TOPICS = "retries caching logging billing routing paging backups tracing quotas fonts".split()  # noqa: SIM905


def test_ten_equal_notes_leave_the_newest_seven_and_lose_none(memory):
    replies = [memory.note(f"Look into the {topic} some day", attention=0.5) for topic in TOPICS]
    assert [len(reply.displaced) for reply in replies] == [0] * 7 + [1] * 3
    reflected = memory.reflect()
    assert [item.id for item in reflected.inbox] == [reply.id for reply in reversed(replies[3:])]
    assert {record.strength for record in reflected.memories} == {0.2}
    for topic in TOPICS:
        assert memory.remember(topic).results[0].text == f"Look into the {topic} some day"


def test_the_least_attended_note_is_displaced(memory, no_model, monkeypatch):
    monkeypatch.setenv("MNEMO_INBOX_CAPACITY", "2")
    memory.note("urgent", attention=0.9)
    faint = memory.note("faint", attention=0.2)
    assert [note.id for note in memory.note("middling", attention=0.5).displaced] == [faint.id]
    fainter = memory.note("fainter", attention=0.1)
    assert [note.id for note in fainter.displaced] == [fainter.id]


def test_attention_follows_type_novelty_and_repetition(memory, no_model):
    memory.memorize("The importer reads large spreadsheets slowly")
    familiar = memory.note("Importer reads spreadsheets slowly")
    novel = memory.note("Zebra crossing sensors drift")
    assert (
        familiar.attention < novel.attention < memory.note("Quokka feeding rota", type="feedback").attention
    )
    repeated = memory.note("Importer reads  spreadsheets slowly")
    assert repeated.id == familiar.id
    assert repeated.attention > familiar.attention


def test_memorizing_a_note_moves_it_to_long_term_memory(memory, no_model):
    noted = memory.note("Backups run at night")
    assert memory.memorize("Backups run at night", type="reference").id == noted.id
    reflected = memory.reflect()
    assert (reflected.inbox, [(m.type, m.source) for m in reflected.memories]) == (
        [],
        [("reference", "memorize")],
    )
    assert memory.note("Backups run at night").id == noted.id
    assert memory.reflect().inbox == []


def test_learn_takes_only_free_slots_and_its_cues_lapse_unless_attended(memory, repo, no_model):
    files = {f"pkg/{t}.py": f'def handle_{t}():\n    """Deal with {t}."""\n    return 1\n' for t in TOPICS}
    commit(repo, files | {"main.py": "".join(f"handle_{topic}()\n" for topic in TOPICS)})
    notes = [memory.note(f"my own note {n}", attention=0.1).id for n in range(4)]
    memory.learn(attend="pkg/fonts.py")
    inbox = memory.reflect().inbox
    assert len(inbox) == 7
    assert set(notes) < {item.id for item in inbox}
    assert memory.note("one more of mine").displaced == []
    promoted = [memory.show(entry.id) for entry in memory.consolidate().promoted]
    assert ["fonts" in cue.text for cue in promoted if cue.source == "learn"] == [True]
    assert (len(promoted), memory.reflect().inbox) == (6, [])
    memory.learn(capacity=2)
    assert len(memory.reflect().inbox) == 2


def test_a_filter_tells_what_was_learned_from_what_was_written(no_model, memory):
    ws = memory.workspace()
    store = ws.store_to_write("project")
    learned = draft(ws, "charge() in billing.py", source="learn")
    written = draft(ws, 'Its record holds ,"source":"learn" somewhere')
    store.put([learned, written], "import", "test")
    for where, wanted in ((Filter(learned=True), learned), (Filter(learned=False), written)):
        assert [it.id for it in store.memories(where)] == [wanted.id]
        assert [it.id for it in (learned, written) if where.passes(it)] == [wanted.id]
