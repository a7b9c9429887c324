"""The command line's envelope as an HTTP response, and as schemas for the OpenAPI document."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel
from starlette.responses import Response

from mnemo import replies
from mnemo.errors import MnemoError, StorageError

Data = TypeVar("Data")

STATUSES = {
    "usage": 400,
    "invalid_input": 400,
    "forbidden": 403,
    "not_found": 404,
    "ambiguous": 409,
    "outdated": 409,
}


class Success(BaseModel, Generic[Data]):
    ok: Literal[True]
    data: Data
    warnings: list[str]


class Problem(BaseModel):
    code: str
    message: str
    hint: str


class Failed(BaseModel):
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
    return _json(replies.success(reply, warnings), 200)


def failure(error: MnemoError) -> Response:
    if isinstance(error, Refused):
        return _json(replies.failure(error), error.status, error.headers)
    return _json(
        replies.failure(error), 503 if isinstance(error, StorageError) else STATUSES.get(error.code, 500)
    )


def _json(envelope: Mapping[str, Any], status: int, headers: Mapping[str, str] | None = None) -> Response:
    return Response(replies.encoded(envelope), status, headers, "application/json")
