"""`mnemo mcp` through the SDK's client over a real pipe, and the server as a web transport would use it."""

import json
import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters, types

from mnemo import Mnemo
from mnemo.errors import Forbidden
from mnemo.mcp.server import McpCall, build_server
from mnemo.mcp.sessions import ProjectFinder
from tests.agents.players import bare_environment, server_of
from tests.helpers import MNEMO, commit, make_repo, write

pytestmark = pytest.mark.anyio
both_styles = pytest.mark.parametrize("mode", ["legacy", "auto"])


@pytest.fixture
def anyio_backend():
    return "asyncio"


def over_pipe(folder, *arguments, env=None, **options):
    server = StdioServerParameters(
        command=MNEMO, args=["mcp", *map(str, arguments)], cwd=folder, env={**os.environ, **(env or {})}
    )
    return Client(server, **options)


@asynccontextmanager
async def in_process(folder, **env):
    finder = ProjectFinder(folder, {**os.environ, **env}, None)
    async with Client(build_server(finder.open_memory)) as client:
        yield client


async def data(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return json.loads(result.content[0].text)


async def error(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def texts(client, cue):
    return [result["text"] for result in (await data(client, "remember", cue=cue))["results"]]


@both_styles
async def test_the_installed_server_and_the_command_line_see_each_other_at_once(cli, memory, repo, mode):
    memory.install(["codex"])
    entry = server_of("codex")
    server = StdioServerParameters(
        command=entry["command"], args=entry["args"], cwd=repo, env=bare_environment() | entry["env"]
    )
    async with Client(server, mode=mode) as client:
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        assert await texts(client, "when do we ship") == []
        saved = cli("memorize", "Deploys go out on Tuesdays")
        assert await texts(client, "which day do we deploy") == ["Deploys go out on Tuesdays"]
        cli("forget", saved["id"])
        assert await texts(client, "which day do we deploy") == []
        saved = await data(client, "memorize", text="Invoices are numbered without gaps")
        assert cli("show", saved["id"])["text"] == "Invoices are numbered without gaps"


async def test_the_tool_list_is_short_and_annotated(repo):
    async with in_process(repo) as client:
        tools = (await client.list_tools()).tools
        assert len(client.instructions) <= 512
    listed = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]
    assert len(tools) <= 8 and len(json.dumps({"tools": listed})) <= 5000
    assert {tool.name for tool in tools if tool.annotations.read_only_hint} == {"remember", "show", "context"}
    assert {tool.name for tool in tools if tool.annotations.destructive_hint} == {"forget", "upkeep"}
    assert all(tool.annotations.open_world_hint is False for tool in tools)


async def test_every_tool_and_argument(repo, no_model):
    commit(repo, {"billing.py": "def charge_card(total):\n    return total\n"})
    async with in_process(repo) as client:
        old = await data(client, "memorize", text="The rate limit is 100", name="limit", tags=["api"])
        new = await data(client, "memorize", text="The rate limit is 500", refs="billing.py::charge_card")
        assert [near["id"] for near in new["similar"]] == [old["id"]] and "path" not in new
        await data(client, "memorize", text="The rate limit is 500", supersedes=[old["id"][:8]], type=None)
        [found] = (await data(client, "remember", file="billing.py"))["results"]
        assert found["id"] == new["id"] and found["refs"][0]["state"] == "current"
        assert (await data(client, "show", name=old["id"]))["superseded_by"] == new["id"]

        await data(client, "memorize", text="Prefers tabs", level="global")
        noted = await data(client, "note", text="The flaky test may be a race", attention=0.9, type="project")
        assert noted["attention"] == 0.9
        text = (await data(client, "context"))["text"]
        assert "Prefers tabs" in text and "flaky" in text and "limit is 100" not in text
        for narrowed in ({"level": "global"}, {"kinds": ["memory"]}, {"since": "2999-01-01"}):
            assert await data(client, "remember", cue="flaky test", **narrowed) == {"results": []}
        [short] = (await data(client, "remember", cue="flaky test", budget=12, limit=1))["results"]
        assert short["excerpt"]

        assert (await data(client, "learn"))["files"] == 2
        [code] = (await data(client, "remember", cue="charge_card", kinds="code"))["results"]
        assert (code["path"], code["start_line"]) == ("billing.py", 1)
        await data(client, "forget", name=noted["id"])
        assert await texts(client, "flaky test") == []


async def test_an_agent_keeps_memories_true(memory, repo, no_model):
    commit(repo, {"pay.py": "def window():\n    return 30\n\n\ndef fee():\n    return 2\n"})
    window = memory.memorize("The refund window is 30 days", refs=["pay.py::window"]).id
    fee = memory.memorize("The fee is fixed, in cents", refs=["pay.py::fee"]).id
    old, new = (memory.memorize(f"The upload limit is {n} MB").id for n in (10, 25))
    write(repo, {"pay.py": "def window():\n    return 14\n\n\ndef fee():\n    return 3\n"})
    async with in_process(repo) as client:
        listed = await data(client, "upkeep")
        assert {it["id"] for it in listed["stale"]} == {window, fee} and "+    return 14" in str(
            listed["stale"]
        )
        assert [(it["older"], it["newer"]) for it in listed["conflicts"]] == [(old, new)]
        assert "usage" in await error(client, "upkeep", action="revise", names=[window])
        await data(client, "upkeep", action="revise", names=[window[:8]], text="The refund window is 14 days")
        await data(client, "upkeep", action="confirm", names=[fee])
        await data(client, "upkeep", action="both", names=[new, old])
        assert await data(client, "upkeep") == {"total": 0}
        await data(client, "upkeep", action="settle", names=[new, old])
    assert memory.show(old).superseded_by == new and "14" in memory.show(window).text


async def test_long_texts_come_in_pages_that_a_host_accepts(memory, repo, no_model):
    text = " ".join(f"word{number}" for number in range(9000))
    saved = memory.memorize(text)
    async with in_process(repo) as client:
        pages = [await data(client, "show", name=saved.id)]
        while "next" in pages[-1]:
            pages.append(await data(client, "show", name=saved.id, offset=pages[-1]["next"]))
        assert len(json.dumps(await data(client, "remember", cue="word77", budget=0))) < 50_000
    assert len(pages) > 2 and "".join(page["text"] for page in pages) == text


async def test_errors_say_what_to_do(repo, no_model):
    key = "ghp_" + "aB3dE5fG7h" * 3 + "J9kL1m"
    async with in_process(repo) as client:
        assert "cue" in await error(client, "remember", query="deploys")
        assert "level" in await error(client, "memorize", text="Prefers tabs", **{"global": True})
        assert "feedback" in await error(client, "memorize", text="Prefers tabs", type="rule")
        assert (await error(client, "memorize", text=" ")).startswith("invalid_input")
        assert (await error(client, "remember")).startswith("invalid_input")
        assert key not in await error(client, "forget", name=key)
        assert (await data(client, "memorize", text=f"The token is {key}"))["warnings"]
        with pytest.raises(MCPError, match="memorize"):
            await client.call_tool("store", {})
        write(repo, {"mnemo.toml": "[agents]\nenabled = false\n"})
        assert "turned mnemo off" in await error(client, "remember", cue="token")


@both_styles
async def test_the_project_comes_from_the_client_s_roots(tmp_path, repo, no_model, mode):
    project = make_repo(tmp_path / "café shop")
    Mnemo(project=project).memorize("Deploys go out on Tuesdays")
    asked = []

    async def roots(_context):
        asked.append(True)
        return types.ListRootsResult(roots=[types.Root(uri=project.as_uri())])

    async with over_pipe(repo, mode=mode, list_roots_callback=roots) as client:
        assert await texts(client, "deploys") == await texts(client, "Tuesdays") != []
    assert len(asked) == 1


async def test_the_project_comes_from_the_flag(cli, memory, repo, no_model):
    memory.memorize("Deploys go out on Tuesdays")
    async with over_pipe(Path.home(), "--project", repo) as client:
        assert await texts(client, "deploys")
    assert cli.error("mcp", "--project", "nowhere")["code"] == "not_found"


@pytest.mark.parametrize("variable", ["CLAUDE_PROJECT_DIR", "WORKSPACE_FOLDER_PATHS"])
async def test_the_project_comes_from_the_host_s_variable(memory, repo, tmp_path, no_model, variable):
    memory.memorize("Deploys go out on Tuesdays")
    value = str(repo) if variable == "CLAUDE_PROJECT_DIR" else f"{repo},{tmp_path / 'home'}"
    async with in_process(Path.home(), **{variable: value}) as client:
        assert await texts(client, "deploys")


async def test_started_nowhere_it_asks_for_the_project_once(memory, repo, no_model):
    async with in_process(Path.home()) as client:
        assert "`project`" in await error(client, "memorize", text="Deploys go out on Tuesdays")
        assert "absolute" in await error(client, "remember", cue="deploys", project="shop")
        await data(client, "memorize", text="Deploys go out on Tuesdays", project=str(repo))
        assert await texts(client, "deploys")
    assert memory.remember("deploys").results


async def test_a_remote_server_has_no_learn_and_can_refuse_writes(repo, no_model):
    def open_memory(call: McpCall):
        if call.writes:
            raise Forbidden("This token only reads.", "Ask for another.")
        return Mnemo(project=repo, remote=True)

    async with Client(build_server(open_memory, remote=True)) as client:
        assert "learn" not in {tool.name for tool in (await client.list_tools()).tools}
        assert await texts(client, "deploys") == []
        for tool, arguments in (
            ("memorize", {"text": "x"}),
            ("note", {"text": "x"}),
            ("forget", {"name": "x"}),
        ):
            assert "only reads" in await error(client, tool, **arguments)
