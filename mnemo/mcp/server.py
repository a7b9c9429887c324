"""The tools on the official SDK's server, for any transport."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from anyio import to_thread
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from pydantic import Field

from mnemo import __version__
from mnemo.engine import Mnemo
from mnemo.errors import Forbidden, MnemoError
from mnemo.mcp.arguments import Arguments
from mnemo.mcp.tools import INSTRUCTIONS, TOOLS, Tool
from mnemo.redact import redact
from mnemo.results import as_data

Request = ServerRequestContext[Any, Any]
Prepare = Callable[[Request, types.CallToolRequestParams], Awaitable[types.InputRequiredResult | None]]

_PROJECT = {"project": (Annotated[str, Field(description="Only if asked for")], "")}
_ALWAYS_LOADED = {"anthropic/alwaysLoad": True}
_KEPT_WHEN_EMPTY = ("results", "text", "similar")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Call:
    """What `open_memory` is told about one call of a tool."""

    project: str
    """The call's `project` argument, if it has one."""
    writes: bool
    request: Any
    """The HTTP request, where there is one."""


def build_server(
    open_memory: Callable[[Call], Mnemo], *, remote: bool = False, prepare: Prepare | None = None
) -> Server[Any]:
    """`open_memory` gives each call its own `Mnemo`, on a worker thread, or refuses it with a `MnemoError`.

    With `remote`, the tools that read this machine's disk are left out. `prepare` runs before each call,
    and may ask the client for something first.
    """
    tools = {tool.run.__name__: tool for tool in TOOLS if not (remote and tool.local)}
    arguments = {name: Arguments(tool.run, _PROJECT) for name, tool in tools.items()}
    listed = [_described(name, tool, arguments[name]) for name, tool in tools.items()]

    async def list_tools(_request: Request, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call_tool(
        request: Request, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in tools:
            raise MCPError(types.INVALID_PARAMS, f"There is no such tool. Use one of: {', '.join(tools)}.")
        if prepare and (question := await prepare(request, params)):
            return question
        try:
            text = await to_thread.run_sync(run, params.name, params.arguments or {}, request.request)
        except MnemoError as error:
            return _result(_failure(error), is_error=True)
        except Exception as error:
            logger.exception("The tool %s failed", params.name)
            unexpected = f"mnemo failed unexpectedly: {type(error).__name__}: {error}"
            return _result(
                _failure(MnemoError(unexpected, "Ask the user to run `mnemo doctor`.")), is_error=True
            )
        return _result(text)

    def run(name: str, given: dict[str, Any], request: Any) -> str:
        values = arguments[name].check(given)
        memory = open_memory(Call(values.pop("project"), tools[name].effect != "reads", request))
        if not memory.workspace().config.agents.enabled:
            raise Forbidden("The user has turned mnemo off for this project.", "Go on without it.")
        reply = as_data(tools[name].run(memory, **values))
        return orjson.dumps(_compact({**reply, "warnings": memory.warnings})).decode()

    return Server(
        "mnemo",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _described(name: str, tool: Tool, arguments: Arguments) -> types.Tool:
    reads = tool.effect == "reads"
    return types.Tool(
        name=name,
        description=" ".join((tool.run.__doc__ or "").split()),
        input_schema=arguments.schema,
        annotations=types.ToolAnnotations(
            read_only_hint=reads,
            destructive_hint=None if reads else tool.effect == "removes",
            idempotent_hint=None if reads else tool.idempotent,
            open_world_hint=False,
        ),
        _meta=_ALWAYS_LOADED if tool.always_loaded else None,
    )


def _compact(data: Any) -> Any:
    """The command line's `data` without what is empty, and without what a model has no use for."""
    if isinstance(data, list):
        return [_compact(item) for item in data]
    if not isinstance(data, dict):
        return round(data, 2) if isinstance(data, float) else data
    # A memory's path is its file in the home, which a sandboxed agent should not be sent to edit.
    unwanted = ("path",) if "name" in data or "session" in data else ()
    return {
        key: value[: len("2026-03-14")] if key == "created_at" else _compact(value)
        for key, value in data.items()
        if key not in unwanted and (value not in (None, "", [], {}) or key in _KEPT_WHEN_EMPTY)
    }


def _failure(error: MnemoError) -> str:
    """A message may quote what the caller sent, secrets included."""
    return redact(f"{error.code}: {error}".encode(errors="replace").decode())[0]


def _result(text: str, *, is_error: bool = False) -> types.CallToolResult:
    # Text only: beside structured content, Claude Code hides the text and other hosts send both.
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=is_error)
