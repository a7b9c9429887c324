"""What only a shared database has: other users, migrations, outages, and its own search structures."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mnemo import Mnemo
from mnemo.errors import NotFound
from mnemo.records import Filter
from mnemo.results import as_data
from mnemo.storage.postgres import schema, search, server
from tests.helpers import files_holding


@pytest.fixture
def team(on_postgres, repo, tmp_path):
    return [Mnemo(home=tmp_path / user, project=repo, user=user) for user in ("ana", "ben")]


def everything(memory):
    found = memory.remember("walrus", min_score=0, all_projects=True)
    return repr([memory.reflect(all=True), memory.reflect(all=True, archived=True), memory.episodes(), found])


def test_project_memories_are_shared_and_carry_their_author(team):
    ana, ben = team
    saved = ana.memorize("Deploys go out on Tuesdays")
    hit = ben.remember("which day do we release").results[0]
    assert (hit.id, hit.author) == (saved.id, "ana")
    assert not ben.memorize("Deploys go out on Tuesdays").created
    assert ana.show(saved.id).access_count == 2
    assert not files_holding(ana.home.parent / "ana", "Tuesdays")


def test_global_memories_notes_and_episodes_stay_private(team):
    ana, ben = team
    private = [
        ana.memorize("walrus one", level="global").id,
        ana.note("walrus two").id,
        ana.report("s", "walrus").id,
    ]
    private.append(ana.forget(ana.note("walrus three").id).id)
    ana.remember("walrus")
    ben.memorize("Something else")
    ben.consolidate()
    assert "walrus" not in everything(ben)
    for id in private:
        for verb in (ben.show, ben.restore, lambda id: ben.forget(id, purge=True)):
            with pytest.raises(NotFound):
                verb(id)
    ben.report("s", "Ben's own")
    assert (ana.show("s").report, ana.show(private[1]).access_count) == ("walrus", 1)


def test_a_promoted_note_is_shared_without_its_private_past(team):
    ana, ben = team
    noted = ana.note("Ben keeps breaking the walrus build")
    ana.revise(noted.id, "The nightly build is fragile")
    ana.consolidate()
    shown = ben.show(noted.id, history=True)
    assert (shown.text, shown.versions) == ("The nightly build is fragile", [])
    assert ben.remember("fragile").results[0].id == noted.id


def test_teammates_with_different_models_keep_their_own_vectors(team):
    ana, ben = team
    ana.memorize("Deploys go out on Tuesdays")
    theirs = ben.workspace().stores()[0].index("memories")
    theirs.use_model("another")
    theirs.set_vectors("another", theirs.pending(10), np.eye(1, 8, dtype=np.float32))
    assert ana.remember("which day do we release").results
    assert ana.consolidate().embedded == 0


def test_parallel_writers_and_consolidations_lose_and_repeat_nothing(on_postgres, repo, home, no_model):
    def work(number):
        memory = Mnemo(home=home, project=repo, user=f"user{number % 3}")
        memory.note(f"note {number}"), memory.memorize(f"fact {number}"), memory.memorize("the same")
        return [entry.id for entry in memory.consolidate().promoted]

    with ThreadPoolExecutor(6) as pool:
        promoted = [id for ids in pool.map(work, range(12)) for id in ids]
    assert len(promoted) == len(set(promoted)) == 12
    assert Mnemo(home=home, project=repo).reflect().total == 25


def test_the_graph_agrees_with_exact_search_with_and_without_a_filter(team, tmp_path, no_model, monkeypatch):
    monkeypatch.setattr(search, "GRAPH_FROM", 100)
    lines = ({"text": f"fact {n}", "tags": ["even"] * (n % 2 == 0)} for n in range(600))
    (tmp_path / "facts.jsonl").write_text("\n".join(map(json.dumps, lines)))
    team[0].import_(tmp_path / "facts.jsonl")
    store = team[0].workspace().stores()[0]
    index = store.index("memories")
    index.use_model("random")
    pending = index.pending(1000)
    vectors = np.random.default_rng(0).normal(size=(600, 16)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    index.set_vectors("random", pending, vectors)
    index.compact()
    assert [section.has_graph for section in index.sections] == [True]
    keys = np.array([key for key, _ in pending])
    for within in (None, store.select("memories", Filter(tags=("even",))), keys[:5]):
        exact = [key for key in keys[np.argsort(-vectors @ vectors[0])] if within is None or key in within]
        assert index.nearest(vectors[0], 5, within)[0].tolist() == exact[:5]


def test_a_database_that_is_down_fails_clearly_and_hooks_stay_silent(
    on_postgres, postgres, cli, memory, no_model
):
    saved = memory.memorize("Before the outage")
    postgres.stop()
    try:
        assert "cannot be reached" in cli.error("memorize", "During the outage")["message"]
        payload = {
            "hook_event_name": "UserPromptSubmit",
            "prompt": "outage",
            "session_id": "s",
            "cwd": str(cli.folder),
        }
        hook = cli.run("hook", "claude", input=json.dumps(payload))
        assert (hook.returncode, hook.stdout.strip("{}\n"), hook.stderr) == (0, "", "")
    finally:
        postgres.start()
    assert [record.id for record in memory.reflect().memories] == [saved.id]


def test_migrations_are_applied_in_order_and_a_newer_schema_is_refused(
    on_postgres, cli, no_model, monkeypatch
):
    cli("memorize", "Written at the first version")
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "ALTER TABLE memories ADD later integer"))
    assert server.Server(on_postgres).query("SELECT later FROM memories") == [(None,)]
    assert cli.error("reflect")["code"] == "newer_format"


def test_the_connection_string_comes_from_a_named_variable_and_is_never_shown(on_postgres, cli, no_model):
    named = {"MNEMO_STORAGE_URL_ENV": "TEAM_DB", "MNEMO_STORAGE_USER": "cleo"}
    assert "TEAM_DB" in cli.error("reflect", env=named)["message"]
    assert "hunter2" not in str(cli.error("reflect", env=named | {"TEAM_DB": "postgres//me:hunter2 x"}))
    saved = cli("memorize", "Hello", env=named | {"TEAM_DB": on_postgres})
    assert cli("show", saved["id"])["author"] == "cleo"


def test_an_archive_moves_a_store_to_the_database_and_back_whole(on_postgres, repo, tmp_path, no_model):
    files = {name: value for name, value in os.environ.items() if name != "MNEMO_STORAGE_BACKEND"}
    here, back = (Mnemo(tmp_path / name, repo, env=files) for name in ("here", "back"))
    there = Mnemo(tmp_path / "there", repo)
    saved = here.memorize("Use port 80", tags="net", refs="README.md", at="2026-01-01")
    here.revise(saved.id, "Use port 443")
    here.forget(here.memorize("Use tabs", level="global").id)
    here.note("Ask about the fonts"), here.report("monday", "We began."), here.remember("port")

    def state(memory):
        shown = memory.show(saved.id, history=True)
        views = [memory.reflect(all=True), memory.reflect(all=True, archived=True), memory.show("monday")]
        plain = json.dumps(as_data([*views, shown.versions, shown.refs, shown.journal[:2]]))
        return re.sub(r'"path": (null|"/[^"]*")|, "author": "[^"]*"', "", plain)

    for source, target in ((here, there), (there, back)):
        source.export(source.home.with_suffix(".tar.gz"))
        assert target.import_(source.home.with_suffix(".tar.gz")).skipped == []
        assert state(target) == state(here)
    assert there.remember("port").results[0].id == saved.id


def test_connections_that_died_while_idle_are_replaced_unnoticed(on_postgres, postgres):
    database = server.Server(on_postgres)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(database.query, ["SELECT 1 FROM pg_sleep(0.2)"] * 4))
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
    assert postgres.sql(f"SELECT pg_terminate_backend(pid, 5000) {others}", on_postgres)
    assert database.query("SELECT 1") == [(1,)]
    database.close()
    assert database.query("SELECT 2") == [(2,)]


def test_a_failure_to_connect_is_reported_with_its_cause(on_postgres, cli, no_model):
    done = cli.run("reflect", env={"MNEMO_DATABASE_URL": on_postgres.replace("//mnemo@", "//nobody_here@")})
    assert '"nobody_here" does not exist' in json.loads(done.stdout)["error"]["message"]
    assert done.stderr == ""


def test_consolidate_gives_an_earlier_releases_memories_todays_terms(no_model, team, monkeypatch):
    ana, ben = team
    with monkeypatch.context() as earlier:
        earlier.setattr(search, "_terms", lambda passage: tuple(passage.text.split()))
        saved = ana.memorize("Deployments happen weekly")
    assert ben.remember("deployment").results == []
    ben.consolidate()
    assert [it.id for it in ana.remember("deployment").results] == [saved.id]
