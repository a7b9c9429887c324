"""What the resident process runs for a client. Imports come late, so that it can answer while they load."""

import traceback
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from mnemo.resident import wire
from mnemo.resident.call import Call
from mnemo.resident.client import SERVED


def _run_command(call: Call, request: Mapping[str, Any]) -> int:
    from mnemo.cli.app import run
    from mnemo.cli.invocation import Invocation

    stdin, stdout, stderr = call.streams(request["streams"])
    try:
        status = run(
            request["argv"], Invocation(Path(request["folder"]), request["env"], stdin, stdout, stderr)
        )
    except Exception:
        traceback.print_exc(file=stderr)
        status = 1
    stderr.flush()
    stdout.flush()
    return status


def _run_hook(_call: Call, request: Mapping[str, Any]) -> bytes:
    from mnemo.agents import hooks

    return hooks.run(request["host"], request["payload"], request["env"], Path(request["folder"])).encode()


def _run_tool(_call: Call, request: Mapping[str, Any]) -> tuple[str, ...]:
    from mnemo.engine import Mnemo
    from mnemo.mcp.answers import answer_here
    from mnemo.mcp.tools import TOOLS
    from mnemo.replies import explained

    tool = TOOLS[request["name"]]
    memory = Mnemo(request["home"], request["folder"], env=request["env"], via="mcp")
    try:
        return (answer_here(memory, tool, request["values"]),)
    except Exception as error:
        failure = explained(error)
        return failure.code, failure.message, failure.hint


def prepare(home: Path, env: Mapping[str, str]) -> None:
    from mnemo.cli.app import root
    from mnemo.resident.warming import load_everything

    for name in SERVED:
        # Parsing builds each parameter's validator, which takes longer than most commands do.
        root().get_command(None, name).make_context(name, [], resilient_parsing=True)
    import_module("mnemo.mcp.answers")
    load_everything(home, env)


RUNNERS: dict[int, Callable[[Call, Mapping[str, Any]], object]] = {
    wire.RUN: _run_command,
    wire.HOOK: _run_hook,
    wire.TOOL: _run_tool,
}
