"""A project's settings govern that project's store, and never the global one."""

from datetime import timedelta

import pytest

from mnemo import Mnemo, dates
from mnemo.errors import ConfigError
from mnemo.records import GLOBAL, Filter
from tests.embedding.parts import bag_of_words, serving
from tests.helpers import make_repo, write

pytestmark = pytest.mark.usefixtures("backend", "no_model")
TEXTS = ["Answer in Dutch.", "Prefer short commits.", "The laptop has two cores."]


def count(memory, scope, status):
    ws = memory.workspace()
    return ws.store(scope or ws.project.id).count(Filter(statuses=(status,)))


def test_a_repositorys_capacity_and_listing_touch_only_its_project(memory, repo, home, backend):
    (repo / "mnemo.toml").write_text("[inbox]\ncapacity = 1\n[index]\nmax_lines = 1\n")
    for text in TEXTS:
        memory.note(text, level="global")
        memory.note(f"Here: {text}")
        memory.memorize(f"Always: {text}", level="global")
    assert (count(memory, GLOBAL, "inbox"), count(memory, None, "inbox")) == (3, 1)
    if backend == "local":
        assert (home / "global/MEMORY.md").read_text().count("Always: ") == 3
        assert "Here: " not in next(home.glob("projects/*/MEMORY.md")).read_text()


def test_a_projects_table_does_not_consolidate_the_global_store_its_way(memory, home):
    for text in TEXTS:
        memory.note(text, level="global")
        memory.note(f"Here: {text}")
    memory.consolidate()
    home.mkdir(exist_ok=True)
    (home / "mnemo.toml").write_text("[projects.shop.consolidation]\nmax_memories = 1\n")
    memory.consolidate(at=dates.now() + timedelta(days=1))
    assert (count(memory, GLOBAL, "active"), count(memory, None, "active")) == (3, 1)


def test_one_callers_settings_never_change_a_store_that_another_has_open(memory, monkeypatch):
    stored = memory.memorize("Write to sam@example.com about invoices.", level="global")
    store = memory.workspace().store(GLOBAL)
    monkeypatch.setenv("MNEMO_REDACTION_PERSONAL", "true")
    memory.workspace().store(GLOBAL)
    assert "sam@example.com" in store.put(store.get([stored.id]), "revise", "test")[0].text


def test_a_projects_endpoint_is_sent_no_global_memory(backend, memory, home, monkeypatch):
    sent = []

    def answer(request):
        sent.extend(texts := request.body["input"])
        return 200, {}, {"embeddings": list(map(bag_of_words, texts))}

    monkeypatch.delenv("MNEMO_EMBEDDING_PROVIDER")
    with serving(answer) as url:
        table = f'[projects.shop.embedding]\nprovider = "ollama"\nurl = "{url}"\n'
        write(home, {"mnemo.toml": f'embedding.provider = "none"\n{table}'})
        for text in TEXTS:
            memory.memorize(text, level="global"), memory.note(f"Again: {text}", level="global")
        memory.memorize("Deploy on Mondays.")
        assert "laptop" in memory.remember("two cores").results[0].text
        memory.consolidate(), memory.reflect(topics=True), memory.context(), memory.doctor(repair=True)
    assert any("Mondays" in it for it in sent)
    assert not [it for it in sent for text in TEXTS if text in it]


def test_a_projects_endpoint_leaves_the_vectors_of_global_memories(memory, home, tmp_path, monkeypatch):
    def answer(request):
        sent.extend(texts := request.body["input"])
        return 200, {}, {"embeddings": list(map(bag_of_words, texts))}

    sent = []
    monkeypatch.delenv("MNEMO_EMBEDDING_PROVIDER")
    with serving(answer) as usual, serving(answer) as own:
        tables = f'[embedding]\nprovider = "ollama"\nurl = "{usual}"\n'
        write(home, {"mnemo.toml": f'{tables}[projects.shop.embedding]\nurl = "{own}"\nmodel = "other"\n'})
        elsewhere = Mnemo(home, make_repo(tmp_path / "blog"))
        elsewhere.memorize(TEXTS[2], level="global")
        memory.memorize("Deploy on Mondays."), memory.remember("two cores"), memory.consolidate()
        elsewhere.remember("two cores")
    assert sum(TEXTS[2] in text for text in sent) == 1


def test_unset_takes_a_key_as_set_does_and_never_every_project(memory):
    memory.config.set("Inbox.Capacity", "3", project=True)
    with pytest.raises(ConfigError, match="every project"):
        memory.config.unset("projects")
    assert memory.config.unset("Inbox.Capacity", project=True).value == 7
