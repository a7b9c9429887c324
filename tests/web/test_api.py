"""The verbs over HTTP and MCP, for the holder of the link."""

import asyncio
import json

import pytest

from mnemo import Mnemo
from mnemo.results import as_data
from tests.helpers import make_repo


def test_a_memory_is_written_found_revised_forgotten_and_restored(api, memory):
    saved = api.post("memorize", text="Deploys go out on Tuesdays", name="deploys", tags=["ops"])
    hit = api.post("remember", cue="deploys", explain=True, tags=["ops"])["results"][0]
    assert (hit["id"], sum(hit["explain"].values())) == (saved["id"], pytest.approx(hit["score"], abs=0.01))
    api.post("revise", name="deploys", text="Deploys go out on Mondays")
    assert api.get("show", name="deploys", history=True) == as_data(memory.show("deploys", history=True))
    assert api.post("forget", name="deploys")["status"] == "archived"
    assert (api.get("reflect")["total"], api.get("reflect", archived=True)["total"]) == (0, 1)
    assert api.post("restore", name="deploys")["status"] == "active"
    assert "Mondays" in api.get("context")["text"]
    assert api.post("forget-many", tags=["ops"])["forgotten"] == 0
    assert api.post("forget-many", tags=["ops"], yes=True)["forgotten"] == 1


def test_notes_reports_review_and_consolidation(api, memory, captured):
    noted = api.post("note", text="Look at the flaky test", attention=0.9)
    good, bad = captured(memory, "Always lint"), captured(memory, "Never mind")
    assert len(api.get("review")["pending"]) == api.get("overview")["unconfirmed"] == 2
    api.post("approve", name=good.id), api.post("discard", name=bad.id)
    api.post("report", session="monday", text="We fixed the build", title="Build")
    assert [episode["title"] for episode in api.get("episodes")["episodes"]] == ["Build"]
    assert [entry["id"] for entry in api.post("consolidate", dry_run=True)["promoted"]] == [noted["id"]]
    assert api.get("status")["levels"]["project"]["inbox"] == 1
    api.post("consolidate")
    assert [api.get("overview")[key] for key in ("inbox", "memories", "archived", "episodes")] == [0, 2, 1, 1]


def test_the_curve_falls_and_a_recall_would_lift_it(api):
    api.post("memorize", text="Deploys go out on Tuesdays", name="deploys")
    curve = api.get("curve", name="deploys")
    unused, recalled = ([sample["strength"] for sample in curve[key]] for key in ("unused", "recalled"))
    assert unused == sorted(unused, reverse=True) and unused[0] == pytest.approx(0.5, abs=0.01)
    assert recalled[-1] > unused[-1]
    assert api.get("show", name="deploys")["access_count"] == 0


def test_the_map_follows_the_memories(api):
    assert api.get("map") == {"topics": [], "points": [], "edges": [], "total": 0}
    first = api.post("memorize", text="Deploys go out on Tuesdays")
    api.get("map")
    second = api.post("memorize", text="Not in November", refs=[first["id"]], level="global")
    atlas = api.get("map")
    assert ({point[0] for point in atlas["points"]}, atlas["edges"]) == (
        {first["id"], second["id"]},
        [[0, 1]],
    )


def test_forgetting_one_of_many_leaves_the_others_where_they_were(api, memory, tmp_path):
    lines = (json.dumps({"text": f"colour{n % 7} shape{n % 11} item{n}"}) for n in range(120))
    (tmp_path / "facts.jsonl").write_text("\n".join(lines))
    memory.import_(tmp_path / "facts.jsonl")
    first, *others = api.get("map")["points"]
    api.post("forget", name=first[0])
    assert api.get("map")["points"] == others


def test_a_request_can_choose_another_project(api, home, tmp_path):
    other = Mnemo(home=home, project=make_repo(tmp_path / "blog"))
    other.memorize("Posts are in Markdown")
    api.post("memorize", text="Drafts are private", project="Blog")
    assert (other.reflect().total, api.get("reflect")["total"]) == (2, 0)
    assert [project["name"] for project in api.get("overview")["projects"]] == ["blog", "shop"]
    assert api.post("remember", cue="Markdown", all_projects=True)["results"][0]["project"] == "blog"


@pytest.mark.parametrize(
    ("method", "verb", "options", "status", "code"),
    [
        ("POST", "memorize", {"json": {"text": " "}}, 400, "invalid_input"),
        ("POST", "memorize", {"json": {"text": "a", "colour": "red"}}, 400, "usage"),
        ("POST", "memorize", {"json": {"text": "a", "at": "soon"}}, 400, "usage"),
        ("POST", "memorize", {"json": {"text": "é" * 600_000}}, 400, "invalid_input"),
        ("POST", "memorize", {"json": {"text": "\ud800"}}, 400, "invalid_input"),
        ("POST", "memorize", {"json": {"\ud800": 1}}, 400, "usage"),
        ("POST", "memorize", {"data": "{"}, 400, "usage"),
        ("POST", "memorize", {"data": "[" * 100_000}, 400, "usage"),
        ("POST", "memorize", {"data": b"\xff\xfe\xfd"}, 400, "usage"),
        ("GET", "show", {"params": {"name": "nothing"}}, 404, "not_found"),
        ("GET", "show", {"params": {"name": "a\0"}}, 404, "not_found"),
        ("GET", "memorize", {}, 405, "usage"),
        ("GET", "nowhere", {}, 404, "not_found"),
    ],
)
def test_bad_input_gets_the_envelope_and_stores_nothing(api, method, verb, options, status, code):
    response = api.request(method, f"/api/v1/{verb}", headers={"Content-Type": "application/json"}, **options)
    error = response.json()["error"]
    assert (response.status_code, error["code"], bool(error["hint"])) == (status, code, True)
    assert api.get("reflect")["total"] == 0


@pytest.mark.parametrize(("verb", "extra"), [("memorize", {}), ("note", {}), ("report", {"session": "s"})])
def test_a_write_that_is_sent_again_is_stored_once(api, verb, extra):
    first, again = (api.post(verb, text="Deploys go out on Tuesdays", **extra)["id"] for _ in range(2))
    assert first == again
    assert sum(api.get("overview")[key] for key in ("inbox", "memories", "episodes")) == 1


def test_secrets_are_redacted_and_the_reply_says_so(api):
    reply = api.send("POST", "memorize", text="Use ghp_" + "a1B2c3D4e5F6" * 3).json()
    assert "redacted" in reply["warnings"][0]
    assert "a1B2" not in api.get("show", name=reply["data"]["id"])["text"]


def test_metrics_count_by_route_without_labels_from_callers(api):
    api.get("overview"), api.request("GET", "/made-up"), api.using("wrong").send("GET", "overview")
    text = api.request("GET", "/metrics").text
    assert 'mnemo_http_requests_total{route="/api/v1/overview",status="200"} 1.0' in text
    assert 'mnemo_http_requests_total{route="/api/v1/overview",status="401"} 1.0' in text
    assert "made-up" not in text


def test_the_official_mcp_client_uses_the_tools(api, memory):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async def talk():
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {api.token}"}, trust_env=False)
        async with http, Client(streamable_http_client(f"{api.url}/mcp", http_client=http)) as client:
            saved = await client.call_tool("memorize", {"text": "Deploys go out on Tuesdays"})
            return [tool.name for tool in (await client.list_tools()).tools], json.loads(
                saved.content[0].text
            )

    tools, saved = asyncio.run(talk())
    assert "remember" in tools and "learn" not in tools
    assert memory.show(saved["id"]).text == "Deploys go out on Tuesdays"


def test_half_a_surrogate_pair_over_mcp_is_stored_as_a_replacement_character(api):
    assert api.tool("memorize", text="cut \ud83d", name="cut")[0] is False
    assert api.get("show", name="cut")["text"] == "cut \ufffd"


def test_a_body_must_have_the_types_that_the_schema_gives(api):
    assert api.send("POST", "consolidate", index_only=0).status_code == 400
    assert api.post("note", text="A lead", attention=1)["attention"] > 0
