"""The tools on the official SDK's server, for any transport."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any

from anyio import to_thread
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from pydantic import Field

from mnemo import __version__, replies
from mnemo.engine import Mnemo
from mnemo.errors import MnemoError
from mnemo.mcp.answers import answer_here
from mnemo.mcp.arguments import Arguments
from mnemo.mcp.tools import INSTRUCTIONS, TOOLS, Tool

Request = ServerRequestContext[Any, Any]
Prepare = Callable[[Request, types.CallToolRequestParams], Awaitable[types.InputRequiredResult | None]]

_PROJECT = {"project": (Annotated[str, Field(description="Only if asked for")], "")}
_ALWAYS_LOADED = {"anthropic/alwaysLoad": True}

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
    open_memory: Callable[[Call], Mnemo],
    *,
    remote: bool = False,
    prepare: Prepare | None = None,
    answer: Callable[[Mnemo, Tool, dict[str, Any]], str] = answer_here,
) -> Server[Any]:
    """`open_memory` gives each call its own `Mnemo`, on a worker thread, or refuses it with a `MnemoError`.

    With `remote`, the tools that read this machine's disk are left out. `prepare` runs before each call,
    and may ask the client for something first. `answer` runs a tool with its checked arguments.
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
        except Exception as error:
            if not isinstance(error, MnemoError):
                logger.exception("The tool %s failed", params.name)
            problem = replies.failure(replies.explained(error, to_stranger=remote))["error"]
            return _result("{code}: {message} {hint}".format_map(problem), is_error=True)
        return _result(text)

    def run(name: str, given: dict[str, Any], request: Any) -> str:
        values = arguments[name].check(given)
        memory = open_memory(Call(values.pop("project"), tools[name].effect != "reads", request))
        return answer(memory, tools[name], values)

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


def _result(text: str, *, is_error: bool = False) -> types.CallToolResult:
    # Text only: beside structured content, Claude Code hides the text and other hosts send both.
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=is_error)
