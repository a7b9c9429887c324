"""The owner sees the code that they linked. No caller can have a file read by naming it."""

import pytest

from mnemo.checkout import Checkout
from mnemo.web.api import ROUTES
from tests.helpers import commit

LIMITS = "def limit():\n    return 100\n"


@pytest.fixture
def linked(no_model, memory, repo):
    commit(repo, {"limits.py": LIMITS, "plans.py": "def plan():\n    return 'walrus'\n"})
    return memory.memorize("The limit is 100", name="limit", refs=["limits.py::limit"])


def test_the_owner_sees_linked_code_go_stale_and_confirms_it(linked, api, repo):
    [excerpt] = api.get("code", name="limit")["code"]
    assert (excerpt["lines"], excerpt["ref"]["state"]) == (LIMITS.splitlines(), "current")
    commit(repo, {"limits.py": LIMITS.replace("100", "500")})
    [stale] = api.get("stale")["memories"]
    assert "+    return 500" in stale["changes"][0]["diff"]
    api.post("revise", name="limit", text="The limit is 500")
    api.post("confirm", name="limit")
    assert api.get("stale")["memories"] == []


def test_only_learned_code_is_searched(linked, api, memory):
    assert api.post("search-code", cue="plan walrus plans.py")["results"] == []
    memory.learn()
    assert api.post("search-code", cue="plan walrus")["results"][0]["path"] == "plans.py"


def test_a_path_in_a_ref_or_a_text_opens_nothing(linked, api, monkeypatch):
    opened, resolve = [], Checkout.resolve
    monkeypatch.setattr(Checkout, "resolve", lambda it, path: opened.append(path) or resolve(it, path))
    refs, text = ["plans.py", "plans.py::plan", "plans.py:1:2"], "See `plan()` in plans.py"
    api.post("memorize", text=text, name="given", refs=refs)
    api.post("revise", name="limit", append=text, refs=refs)
    api.post("note", text=f"{text} again")
    assert not api.tool("memorize", text="Over MCP: plans.py", name="mcp", refs=refs)[0]
    replies = [
        api.post("consolidate"),
        api.post("confirm", name="limit"),
        api.get("stale"),
        api.get("context"),
    ]
    replies += [api.get(verb, name=name) for verb in ("show", "code") for name in ("given", "limit", "mcp")]
    replies += [api.post("remember", cue="plans.py plan", min_score=0), api.post("remember", file="plans.py")]
    replies += [api.tool("remember", cue="plans.py"), api.tool("show", name="given")]
    assert "walrus" not in str(replies)
    assert set(opened) == {"limits.py"}
    assert {item["ref"]["state"] for item in api.get("code", name="given")["code"]} == {"unchecked"}


def test_a_ref_cannot_leave_the_checkout(api, tmp_path):
    (tmp_path / "outside.txt").write_text("walrus")
    for ref in (str(tmp_path / "outside.txt"), "../outside.txt", "..\\outside.txt"):
        assert api.send("POST", "memorize", text="See this", refs=[ref]).status_code == 400
    assert api.request("GET", "/static/%2e%2e/app.py").status_code == 404


def test_no_route_or_tool_takes_a_path_to_read_or_write(api):
    for verb in ("learn", "import", "export", "sync", "install", "config"):
        assert api.send("POST", verb, path="README.md").status_code == 404
    assert "error" in api.rpc("tools/call", name="learn", arguments={})


def test_an_exposed_server_shows_no_code_even_to_its_link(linked, serve):
    api = serve(names=("memory.test",))
    for route in filter(lambda route: route.checkout, ROUTES):
        fields = {
            key: 1 if it.kind is int else "limit" for key, it in route.takes.items() if it.kind is not bool
        }
        assert api.send(route.method, route.name, **fields).status_code == 403
    assert api.get("show", name="limit")["refs"][0]["state"] == "unchecked"


def test_only_the_owner_on_this_machine_reads_commits(no_model, serve, memory, repo):
    commit(repo, {"limits.py": LIMITS}, "Raise the limit\n\nThe walrus plan sells a hundred seats.")
    memory.learn()
    [found] = serve().post("remember", cue="walrus plan", kinds=["commit"])["results"]
    assert serve().get("show", name=found["commit"])["paths"] == found["paths"] == ["limits.py"]
    exposed = serve(names=("memory.test",))
    assert exposed.send("POST", "remember", cue="walrus plan", kinds=["commit"]).status_code == 403
    assert exposed.send("GET", "show", name=found["commit"]).status_code == 404
