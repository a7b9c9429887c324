"""The command line's envelope as an HTTP response, and as schemas for the OpenAPI document."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, Literal, TypeVar

import orjson
from pydantic import BaseModel
from starlette.responses import Response

from mnemo.errors import MnemoError, StorageError
from mnemo.redact import safe_message
from mnemo.results import as_data

Data = TypeVar("Data")

STATUSES = {"usage": 400, "invalid_input": 400, "forbidden": 403, "not_found": 404, "ambiguous": 409}


class Success(BaseModel, Generic[Data]):
    ok: Literal[True]
    data: Data
    warnings: list[str]


class Problem(BaseModel):
    code: str
    message: str
    hint: str


class Failure(BaseModel):
    ok: Literal[False]
    error: Problem


class Refused(MnemoError):
    """A failure of the request itself, before any verb runs."""

    def __init__(
        self, status: int, code: str, message: str, hint: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message, hint)
        self.status, self.code, self.headers = status, code, headers


def success(reply: Any, warnings: Iterable[str] = ()) -> Response:
    return _json(
        {"ok": True, "data": as_data(reply), "warnings": list(map(safe_message, warnings))}, 200, None
    )


def failure(error: MnemoError) -> Response:
    problem = {"code": error.code, "message": safe_message(error.message), "hint": safe_message(error.hint)}
    if isinstance(error, Refused):
        return _json({"ok": False, "error": problem}, error.status, error.headers)
    status = 503 if isinstance(error, StorageError) else STATUSES.get(error.code, 500)
    return _json({"ok": False, "error": problem}, status, None)


def _json(envelope: Mapping[str, Any], status: int, headers: Mapping[str, str] | None) -> Response:
    return Response(orjson.dumps(envelope), status, headers, "application/json")
