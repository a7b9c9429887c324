"""Database roles: who is whom, and what a role needs in order to work."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from mnemo import Mnemo
from mnemo.errors import StorageError
from mnemo.storage.postgres import schema, search
from mnemo.storage.postgres.users import TokenTable
from tests.helpers import git

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def admin(postgres, on_postgres):
    return lambda statement: postgres.sql(statement, on_postgres)


@pytest.fixture
def role(postgres, on_postgres):
    return lambda options="": postgres.create_role(on_postgres, options)


@pytest.fixture
def person(repo, home):
    def person(url, login="vscode", **more):
        return Mnemo(home, repo, env={**os.environ, "MNEMO_DATABASE_URL": url, "LOGNAME": login, **more})

    return person


@pytest.fixture
def members(admin, role):
    """Two roles in a group that owns an empty schema."""
    group, _ = role()
    admin(f"CREATE EXTENSION vector; CREATE SCHEMA mnemo AUTHORIZATION {group}")
    return [role(f"IN ROLE {group}") for _ in range(2)]


@pytest.fixture
def old_database(admin, role, repo):
    """Written at schema 1 by the first of two roles, which the second may use too."""
    (first, _), (second, _) = roles = role(), role()
    git(repo, "remote", "add", "origin", "https://example.com/acme/shop.git")
    dump = (Path(__file__).parents[2] / "fixtures/postgres-1.sql").read_text()
    admin(f"CREATE EXTENSION vector; CREATE SCHEMA mnemo AUTHORIZATION {first}")
    admin(f"SET ROLE {first}; {dump.replace('CREATE SCHEMA mnemo;', '')}")
    admin(schema.GRANTS.replace("TO role", f"TO {second}"))
    return roles


def private(memory):
    return {record.text for record in memory.reflect(level="global").memories}


def test_two_roles_with_one_login_name_are_apart_and_share_the_project(members, person, cli):
    (_, first), (name, second) = members
    ana, ben = person(first), person(second)
    ana.memorize("walrus one", level="global"), ana.note("walrus two"), ana.report("s", "walrus three")
    ana.memorize("Deploys go out on Tuesdays")
    env = {"MNEMO_DATABASE_URL": second, "LOGNAME": "vscode"}
    assert cli("remember", "walrus", env=env)["results"] == []
    assert f"you are vscode@{name}" in str(cli("doctor", env=env))
    assert ben.remember("Tuesdays").results[0].author == "vscode"
    assert ben.warnings == []
    ben.memorize("Mine", level="global")
    assert (private(ana), private(ben)) == ({"walrus one"}, {"Mine"})
    assert (ana.create_token().user, ben.create_token().user) == ("vscode", f"vscode@{name}")


def test_roles_that_arrive_together_never_get_one_name(members, person):
    for login in "abcde":
        with ThreadPoolExecutor(2) as threads:
            people = [person(url, login) for _, url in members]
            assert len(set(threads.map(lambda memory: memory.workspace().user, people))) == 2


def test_one_role_with_two_login_names_is_two_users(on_postgres, person):
    person(on_postgres, "ana").memorize("Mine", level="global")
    assert (private(person(on_postgres, "ana")), private(person(on_postgres, "ben"))) == ({"Mine"}, set())


def test_a_chosen_name_holds_under_any_role_and_is_nobodys_by_default(members, person):
    (_, first), (_, second) = members
    person(first, MNEMO_STORAGE_USER="ana").memorize("Mine", level="global")
    assert private(person(second, "ana")) == set()
    assert private(person(first, "ana")) == private(person(second, MNEMO_STORAGE_USER="ana")) == {"Mine"}


def test_the_role_may_come_from_the_callers_own_variables(members, person):
    (first, url), (second, _) = members
    url = url.replace(f"{first}@", "")
    person(url, PGUSER=first).memorize("Mine", level="global")
    assert (private(person(url, PGUSER=first)), private(person(url, PGUSER=second))) == ({"Mine"}, set())


@pytest.mark.parametrize("stranger_first", [False, True])
def test_rows_of_schema_1_reach_their_owners_whoever_comes_first(old_database, person, stranger_first):
    (_, first), (_, second) = old_database
    owner, stranger, ben = person(first), person(second), person(second, "ben")
    for memory in (stranger, owner) if stranger_first else (owner, stranger):
        assert private(memory) == ({"I prefer tabs"} if memory is owner else set())
        assert bool(memory.remember("fonts").results) == (memory is owner)
        assert memory.remember("Tuesdays").results
    assert owner.warnings == [] and "storage.user vscode" in stranger.warnings[0]
    assert private(ben) == {"I prefer spaces"}
    ws = ben.workspace()
    assert TokenTable(ws.backend.server).find("mnemo_test").user == ws.user


def test_a_name_that_went_to_the_wrong_role_is_handed_over_as_documented(old_database, person, admin):
    (_, first), (name, second) = old_database
    assert private(person(second)) == set()
    admin(f"UPDATE mnemo.states SET owner = '{name}' WHERE scope = 'users/' AND name = 'vscode'")
    assert (private(person(first)), private(person(second))) == (set(), {"I prefer tabs"})


def test_a_renamed_role_is_told_where_its_memories_are(members, person, admin):
    name, url = members[0]
    person(url).memorize("Mine", level="global")
    admin(f"ALTER ROLE {name} RENAME TO {name}_new")
    renamed = person(url.replace(name, f"{name}_new"))
    assert private(renamed) == set() and "storage.user vscode" in renamed.warnings[0]


def test_each_refusal_names_its_cause_and_its_remedy_works(admin, role, person):
    (first, url), (second, other) = role(), role()

    def remedy(url, cause):
        with pytest.raises(StorageError, match=cause) as refusal:
            person(url).memorize("Deploys go out on Tuesdays")
        return refusal.value.hint.rpartition(": ")[2]

    assert remedy(url, "lacks the extension pgvector") == "CREATE EXTENSION vector;"
    admin('CREATE SCHEMA "Add-ons"; CREATE EXTENSION vector SCHEMA "Add-ons"')
    admin(remedy(url, f'schema "Add-ons", which the role {first} may not use'))
    admin(remedy(url, "may not create the schema mnemo"))
    person(url).memorize("Use tabs")
    admin(remedy(other, "permission denied for schema mnemo").replace("TO role", f"TO {second}"))
    admin(remedy(other, "Add-ons"))
    assert person(other).memorize("Deploys go out on Tuesdays").created
    assert person(other).remember("tabs").results


def test_vectors_work_off_the_search_path_and_only_the_owner_builds_a_graph(admin, role, person, monkeypatch):
    monkeypatch.setattr(search, "GRAPH_FROM", 1)
    (first, url), (second, other) = role(), role()
    admin(
        "CREATE SCHEMA addons; CREATE EXTENSION vector SCHEMA addons; GRANT USAGE ON SCHEMA addons TO PUBLIC"
    )
    admin(f"CREATE SCHEMA mnemo AUTHORIZATION {first}")
    person(url).memorize("Use tabs")
    admin(schema.GRANTS.replace("TO role", f"TO {second}"))
    vectors = np.eye(1, 8, dtype=np.float32)
    for who in (other, url):
        index = person(who).workspace().stores()[0].index("memories")
        index.use_model("tiny")
        index.set_vectors("tiny", index.pending(10), vectors)
        index.compact()
        assert [section.has_graph for section in index.sections] == [who == url]
        assert index.nearest(vectors[0], 1)[1].tolist() == [1]


def test_a_role_that_may_only_read_sees_what_is_shared(on_postgres, role, person):
    person(on_postgres).memorize("Deploys go out on Tuesdays")
    assert person(role("IN ROLE pg_read_all_data")[1], "guest").remember("Tuesdays").results


def test_a_role_that_may_only_read_sees_corrections_too(on_postgres, role, person):
    old, new = (person(on_postgres).memorize(f"The upload limit is {size} MB").id for size in (10, 25))
    guest = person(role("IN ROLE pg_read_all_data")[1], "guest")
    assert [(it.other, it.id) for it in guest.conflicts().conflicts] == [(old, new)]
    assert {it.id: it.later for it in guest.remember("upload limit").results}[old] == [new]
