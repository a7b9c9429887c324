"""Tokens on a shared database. The tests walk the table of routes, so a new route is tested unasked."""

from dataclasses import dataclass

import pytest

from mnemo import Mnemo
from mnemo.mcp.tools import TOOLS
from mnemo.storage.home import Home
from mnemo.web.api import ROUTES
from support.serving import Client
from tests.agents.players import Claude
from tests.helpers import make_repo

SECRET = "walrus"
"""In every private text."""
CUE = "private walruses"
FLAGS = {"all_projects": True, "history": True, "all": True, "topics": True, "min_score": 0, "yes": True}


@dataclass
class Team:
    ana: Mnemo
    ben: Client
    private: list[str]
    shared: str
    elsewhere: Mnemo

    def token(self, user, **options):
        return self.ben.using(self.ana.create_token(user, **options).token)


@pytest.fixture
def team(on_postgres, no_model, serve, repo, home, tmp_path, captured):
    ana = Mnemo(home=tmp_path / "ana", project=repo, user="ana")
    elsewhere = Mnemo(home=tmp_path / "ana", project=make_repo(tmp_path / "vault"), user="ana")
    operator = Mnemo(home=home, project=repo)
    shared = ana.memorize("Deploys go out on Tuesdays").id
    written = [
        ana.memorize(f"private {SECRET} one", level="global", tags=["t"]),
        ana.note(f"private {SECRET} two", tags=["t"]),
        ana.note(f"private {SECRET} three", level="global"),
        ana.report("talk", f"private {SECRET} four", title=SECRET),
        ana.forget(ana.note(f"private {SECRET} five").id),
        captured(ana, f"private {SECRET} six"),
        elsewhere.memorize(f"private {SECRET} seven", tags=["t"]),
        operator.memorize(f"private {SECRET} eight", level="global"),
    ]
    ana.remember(f"private {SECRET} deploys", min_score=0)
    server = serve()
    ben = server.using(ana.create_token("ben").token)
    return Team(ana, ben, [record.id for record in written], shared, elsewhere)


def requests_for(route, target, own):
    """Calls of a route that name `target` in each field that can name a record, with each wide option."""
    known = route.takes
    plain = {"name": own, "keep": own, "other": own, "text": "Ben's words", "cue": CUE, "session": "talk"}
    plain |= {"path": "README.md", "start_line": 1}
    known = {key: it for key, it in known.items() if key not in plain or it.kind is not bool}
    needed = {key: value for key, value in plain.items() if key in known} | {"since": "2000-01-01"}
    aimed = [{key: target} for key in ("name", "keep", "other", "session")]
    aimed += [{"refs": [target]}, {"supersedes": [target]}, {"refs": ["../x.py"]}, {"file": "../x.py"}]
    wide = [FLAGS, {"archived": True}, FLAGS | {"level": "global"}, FLAGS | {"level": "both"}]
    calls = [
        {key: value for key, value in (needed | extra).items() if key in known} for extra in aimed + wide
    ]
    calls.append({key: value for key, value in needed.items() if key != "session" and key in known})
    return [call for position, call in enumerate(calls) if call not in calls[:position]]


def private_rows(postgres, url):
    others = "owner NOT IN ('', 'ben') OR scope LIKE 'vault%'"
    tables = ("memories", "episodes", "versions", "journal", "deletions")
    return [sorted(postgres.sql(f"SELECT t::text FROM mnemo.{it} t WHERE {others}", url)) for it in tables]


def test_no_route_reads_or_changes_what_is_private_to_another(team, postgres, on_postgres, tmp_path):
    team.token("ana").get("map")  # So that the server has a drawing of hers in hand.
    before, answered = private_rows(postgres, on_postgres), set()
    for route in ROUTES:
        own = team.ben.post("memorize", text=f"Ben's own for {route.name}")["id"]
        calls = {str(call): call for id in team.private for call in requests_for(route, id, own)}
        for call in calls.values():
            response = team.ben.send(route.method, route.name, **call)
            assert response.status_code in (200, 400, 403, 404), (route.name, call, response.text)
            assert not [word for word in (SECRET, "vault", str(tmp_path)) if word in response.text], (
                route.name,
                call,
            )
            answered |= {route.name} if response.ok else set()
    assert private_rows(postgres, on_postgres) == before
    assert answered >= {route.name for route in ROUTES if not (route.writes or route.checkout)}


def test_a_private_record_is_answered_like_one_that_does_not_exist(team):
    for route in ROUTES:
        if route.takes.get("name") and route.name != "memorize":
            extra = {"text": "New"} if "text" in route.takes else {}
            absent = team.ben.send(route.method, route.name, name="f" * 16, **extra)
            for id in team.private:
                response = team.ben.send(route.method, route.name, name=id, **extra)
                assert response.text.replace(id, "f" * 16) == absent.text and not response.ok


def test_no_tool_reads_or_changes_what_is_private_to_another(team, postgres, on_postgres):
    before = private_rows(postgres, on_postgres)
    for id in team.private:
        assert team.ben.tool("show", name=id)[0] and team.ben.tool("forget", name=id)[0]
        assert team.ben.tool("memorize", text="Mine", supersedes=[id])[0]
        assert team.ben.tool("upkeep", action="revise", names=[id], text="Mine")[0]
        assert team.ben.tool("upkeep", action="settle", names=[team.shared, id])[0]
    replies = {
        "remember": team.ben.tool("remember", cue=CUE),
        "context": team.ben.tool("context"),
        "upkeep": team.ben.tool("upkeep"),
        "note": team.ben.tool("note", text="private too"),
    }
    assert SECRET not in str(replies) and not any(failed for failed, _ in replies.values())
    assert {*replies, "show", "forget", "memorize"} == {
        name for name, tool in TOOLS.items() if not tool.local
    }
    assert private_rows(postgres, on_postgres) == before


def test_a_user_reaches_their_own_records_and_the_shared_ones(team):
    ana = team.token("ana")
    assert SECRET in ana.get("show", name=team.private[0])["text"]
    assert len(ana.post("remember", cue=CUE, min_score=0, budget=0)["results"]) >= 4
    assert team.ben.get("show", name=team.shared)["author"] == "ana"
    assert team.ana.show(team.ben.post("memorize", text="Staging resets on Sundays")["id"]).author == "ben"


def test_a_token_reaches_only_its_projects(team):
    vault = team.elsewhere.status().project_id
    for route in ROUTES:
        call = requests_for(route, team.private[6], team.shared)[0]
        refusals = [
            team.ben.send(route.method, route.name, **call, project=it)
            for it in (vault, "vault", "x", "global")
        ]
        assert {(response.status_code, response.text) for response in refusals} == {(403, refusals[0].text)}
    assert team.ben.tool("context", project="vault")[0] and team.ben.tool("context", "/mcp?project=vault")[0]

    only, both = team.token("cleo", projects=["vault"]), team.token("cleo", projects=["shop", "vault"])
    assert only.get("overview")["projects"] == [{"id": vault, "name": "vault", "place": vault}]
    assert only.send("GET", "reflect", project=team.ana.status().project_id).status_code == 403
    assert "seven" in both.tool("remember", "/mcp?project=vault", cue=CUE)[1]
    assert "seven" in str(both.post("remember", cue=CUE, all_projects=True))


def test_a_read_only_token_changes_nothing_not_even_strength(team, postgres, on_postgres):
    def stored():
        tables = ("memories", "episodes", "uses", "journal", "states", "projects")
        return [sorted(postgres.sql(f"SELECT t::text FROM mnemo.{it} t", on_postgres)) for it in tables]

    reader = team.token("ana", read_only=True)
    before = stored()
    for route in ROUTES:
        for call in requests_for(route, team.private[1], team.shared):
            status = reader.send(route.method, route.name, **call).status_code
            assert status in ((400, 403) if route.writes or route.checkout else (200, 400, 404)), (
                route.name,
                call,
            )
    assert reader.tool("note", text="No")[0] and reader.tool("forget", name=team.shared)[0]
    assert "Tuesdays" in reader.tool("remember", cue="deploys")[1]
    assert stored() == before


def test_a_projects_settings_cannot_lead_a_token_to_the_servers_own_files(team, home):
    home.mkdir(exist_ok=True)
    (home / "mnemo.toml").write_text('[projects.shop.storage]\nbackend = "local"\n')
    assert team.ben.get("status")["backend"] == "postgres"


def test_servers_share_everything_and_outlast_an_outage(team, serve, postgres):
    second = serve().using(team.ben.token)
    noted = team.ben.post("note", text="Look at the flaky test")
    postgres.stop()
    try:
        assert second.request("GET", "/health").status_code == 503
        assert second.send("POST", "memorize", text="During the outage").status_code == 503
        assert str(postgres.folder) not in second.using("wrong").send("GET", "overview").text
    finally:
        postgres.start()
    assert [note["id"] for note in second.get("reflect")["inbox"]] == [noted["id"]]


def test_only_its_own_user_sees_what_a_conversation_was_shown(team, repo, home):
    assert "Tuesdays" in Claude(repo, "talk").start()
    assert team.ben.get("injections")["conversations"] == []
    own = team.token(Mnemo(home=home, project=repo).workspace().user)
    assert [it["session"] for it in own.get("injections")["conversations"]] == ["talk"]


def test_the_operators_failures_are_told_to_no_user(team, home):
    Home(home).record_failure("capture", f"It choked on {SECRET}")
    assert SECRET not in str(team.ben.get("context"))
