"""Running one tool, here or in the resident process, which is why the SDK is not imported."""

import os
import threading
from contextlib import suppress
from typing import Any

from mnemo import replies
from mnemo.engine import Mnemo
from mnemo.errors import Forbidden, MnemoError
from mnemo.mcp.tools import Tool
from mnemo.resident import client
from mnemo.workspace import Workspace

_KEPT_WHEN_EMPTY = ("results", "text", "similar")


def answer_here(memory: Mnemo, tool: Tool, values: dict[str, Any]) -> str:
    memory.guard = _require_enabled
    reply = tool.run(memory, **values)
    envelope = replies.success(reply, memory.warnings)
    return replies.encoded(_compact({**envelope["data"], "warnings": envelope["warnings"]})).decode()


def answer_shared(memory: Mnemo, tool: Tool, values: dict[str, Any]) -> str:
    """In the resident process where that can be, so that all of a home's agents share one model."""
    home, name = str(memory.home), tool.name

    def ask() -> tuple[str, ...] | None:
        return client.tool(home, str(memory.folder), dict(memory.env), name, values)

    if name not in client.SERVED or not client.wanted(home, memory.env):
        return answer_here(memory, tool, values)
    try:
        reply = ask() or (ask() if _launched(home) else None)
    except client.Lost as lost:
        reply = lost.args
    if reply is None:
        return answer_here(memory, tool, values)
    if len(reply) > 1:
        raise client.error_of(*reply)
    return reply[0]


def _require_enabled(ws: Workspace) -> None:
    if not ws.config.agents.enabled:
        raise Forbidden("The user has turned mnemo off for this project.", "Go on without it.")


def _launched(home: str) -> bool:
    from mnemo.resident.launch import launch

    with suppress(OSError, MnemoError):
        if pid := launch(home):
            threading.Thread(target=os.waitpid, args=(pid, 0), daemon=True).start()
        return True
    return False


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
