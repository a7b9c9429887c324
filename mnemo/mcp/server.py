"""The tools on the official SDK's server, for any transport."""

import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import MISSING, dataclass, replace
from functools import cache
from typing import Any

import orjson
from anyio import to_thread
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from pydantic import BaseModel, ValidationError

from mnemo import __version__, replies
from mnemo.arguments import Argument, model_of
from mnemo.engine import Mnemo
from mnemo.errors import Forbidden, MnemoError, UsageError
from mnemo.mcp.tools import INSTRUCTIONS, TOOLS, Tool
from mnemo.workspace import Workspace

Request = ServerRequestContext[Any, Any]
Prepare = Callable[[Request, types.CallToolRequestParams], Awaitable[types.InputRequiredResult | None]]

_PROJECT = {"project": Argument(str, "", default="")}
_KEPT_WHEN_EMPTY = ("results", "text", "similar")
_ALWAYS_LOADED = {"anthropic/alwaysLoad": True}

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class McpCall:
    """What `open_memory` is told about one call of a tool."""

    project: str
    """The call's `project` argument, if it has one."""
    writes: bool
    request: Any
    """The HTTP request, where there is one."""


def build_server(
    open_memory: Callable[[McpCall], Mnemo],
    *,
    remote: bool = False,
    prepare: Prepare | None = None,
) -> Server[Any]:
    """`open_memory` gives each call its own `Mnemo`, on a worker thread, or refuses it with a `MnemoError`.

    With `remote`, the tools that read this machine's disk are left out. `prepare` runs before each call,
    and may ask the client for something first.
    """
    tools = {
        name: replace(tool, arguments={**tool.arguments, **_PROJECT})
        for name, tool in TOOLS.items()
        if not (remote and tool.local)
    }
    listed = list(map(_described, tools.values()))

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
        values = _values(tools[name], given)
        memory = open_memory(McpCall(values.pop("project", ""), tools[name].effect != "reads", request))
        memory.guard = _require_enabled
        envelope = replies.success(tools[name].run(memory, **values), memory.warnings)
        return replies.encoded(_compact({**envelope["data"], "warnings": envelope["warnings"]})).decode()

    return Server(
        "mnemo",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _require_enabled(ws: Workspace) -> None:
    if not ws.config.agents.enabled:
        raise Forbidden("The user has turned mnemo off for this project.", "Go on without it.")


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


@cache
def _model(name: str) -> type[BaseModel]:
    return model_of(name, {**TOOLS[name].arguments, **_PROJECT})


def _values(tool: Tool, given: dict[str, Any]) -> dict[str, Any]:
    """Models send null or "" for "not given", and a list as one string, in JSON or not. All are taken."""
    values = {}
    for name, value in given.items():
        argument = tool.arguments.get(name)
        if argument and argument.many and isinstance(value, str) and value:
            values[name] = [value]
            with suppress(ValueError):
                values[name] = orjson.loads(value) if value.lstrip().startswith("[") else [value]
        elif value is not None and (value != "" or not argument or argument.default is MISSING):
            values[name] = value
    try:
        values = _model(tool.name).model_validate(values).model_dump(exclude_unset=True)
    except ValidationError as error:
        faults = (f"{str(fault['loc'][0])[:40]}: {fault['msg']}." for fault in error.errors()[:5])
        raise UsageError(" ".join(faults), f"Its arguments are {', '.join(tool.arguments)}.") from None
    for name, value in values.items():
        tool.arguments[name].checked(name, value)  # A tool may allow less than the verb does.
    return values


def _schema(tool: Tool) -> dict[str, Any]:
    """No type admits null, which would double the schema's size, and which some hosts refuse."""
    properties = {}
    for name, argument in tool.arguments.items():
        extras = {
            "description": argument.help,
            "default": argument.default is not MISSING and argument.default,
        }
        properties[name] = argument.schema() | {key: value for key, value in extras.items() if value}
    required = [name for name, argument in tool.arguments.items() if argument.default is MISSING]
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})


def _described(tool: Tool) -> types.Tool:
    reads = tool.effect == "reads"
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=_schema(tool),
        annotations=types.ToolAnnotations(
            read_only_hint=reads or None,
            destructive_hint=None if reads else tool.effect == "removes",
            idempotent_hint=None if reads else tool.idempotent,
            open_world_hint=False,
        ),
        _meta=_ALWAYS_LOADED if tool.always_loaded else None,
    )


def _result(text: str, *, is_error: bool = False) -> types.CallToolResult:
    # Text only: beside structured content, Claude Code hides the text and other hosts send both.
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=is_error)


_ESCAPE = re.compile(rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


def mended(message: bytes) -> bytes:
    """With U+FFFD for half a surrogate pair, which JSON allows and the SDK's parser does not.

    A JavaScript host sends one when it cuts a string inside an emoji. The length stays the same.
    """
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], message)
