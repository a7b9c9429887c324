"""The envelope around every reply, whichever way the call came in. `spec/replies.md` defines it."""

import re
from collections.abc import Iterable
from typing import Any

import orjson

from mnemo.errors import MnemoError, StorageError
from mnemo.redact import safe_message
from mnemo.results import as_data

_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")
"""Those that JSON allows as they are, and that a terminal would obey."""


def success(reply: Any, warnings: Iterable[str] = ()) -> dict[str, Any]:
    return {"ok": True, "data": as_data(reply), "warnings": list(map(safe_message, warnings))}


def failure(error: MnemoError) -> dict[str, Any]:
    problem = {"code": error.code, "message": safe_message(error.message), "hint": safe_message(error.hint)}
    return {"ok": False, "error": problem}


def explained(error: Exception, *, to_stranger: bool = False) -> MnemoError:
    """Any exception as an error with a remedy. A caller on another machine is not told what went wrong."""
    if isinstance(error, MnemoError):
        return error
    if to_stranger:
        return MnemoError("mnemo failed unexpectedly.", "The server's log has the cause.")
    if isinstance(error, OSError):
        return StorageError.of(error)
    return MnemoError(
        f"mnemo failed unexpectedly: {type(error).__name__}: {error}",
        "Run `mnemo doctor`. To report it, run the command again with MNEMO_TRACEBACK=1.",
    )


def encoded(envelope: Any) -> bytes:
    """As JSON in UTF-8, with every control character escaped."""
    return _CONTROLS.sub(lambda found: b"\\u%04x" % found[0][-1], orjson.dumps(envelope))
