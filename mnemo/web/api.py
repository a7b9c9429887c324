"""`/api/v1`: one route for each verb, from one table."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Body, Depends, FastAPI, Query, Request, Response
from fastapi.security import HTTPBearer

from mnemo.agents.context import Context
from mnemo.agents.review import Pending
from mnemo.cognition.consolidation import Consolidated
from mnemo.cognition.editing import Changed
from mnemo.cognition.episodes import Reported
from mnemo.cognition.forgetting import ForgottenMany
from mnemo.cognition.inbox import Noted
from mnemo.cognition.reflection import Conversation, Conversations, Record, Reflected
from mnemo.cognition.status import HomeStatus
from mnemo.cognition.writing import Memorized
from mnemo.exchange.projects import Projects
from mnemo.recall.remember import Remembered
from mnemo.web import atlas, checkout, requests, views
from mnemo.web.access import Access, Visit
from mnemo.web.replies import Failure, Success, success

PREFIX = "/api/v1"
_FAILURES = {
    400: "The arguments are wrong.",
    401: "The token is missing, wrong or revoked.",
    403: "The token, the Host or the Origin does not allow it.",
    404: "Nothing has that name.",
    409: "The name fits several memories.",
    413: "The body is too large.",
    429: "Too many requests.",
    503: "The store cannot be reached. A write may or may not have been made.",
}


@dataclass(frozen=True, slots=True)
class Route:
    method: Literal["GET", "POST"]
    name: str
    takes: type[requests.Request]
    gives: Any
    call: Callable[..., Any]
    """Given the request's `Visit`, then its fields as keywords."""
    summary: str
    writes: bool = False
    checkout: bool = False


def _verb(
    method: Literal["GET", "POST"], name: str, takes: Any, gives: Any, *, writes: bool = False
) -> Route:
    """The `Mnemo` method of this name."""
    call = getattr(Visit, name)
    summary = inspect.getdoc(call) or name.capitalize()
    return Route(method, name.replace("_", "-"), takes, gives, call, summary, writes)


def _change(name: str, takes: Any, gives: Any = Changed) -> Route:
    return _verb("POST", name, takes, gives, writes=True)


def _view(name: str, takes: Any, verb: Callable[..., Any], method: Any = "GET", **needs: bool) -> Route:
    """A verb of the web view's own, which takes a workspace."""

    def call(visit: Visit, **arguments: Any) -> Any:
        return visit.run(verb, **arguments)

    return Route(
        method, name, takes, inspect.signature(verb).return_annotation, call, str(verb.__doc__), **needs
    )


ROUTES = (
    _change("memorize", requests.Memorize, Memorized),
    _change("note", requests.Note, Noted),
    _change("report", requests.Report, Reported),
    _change("revise", requests.Revise),
    _change("settle", requests.Settle),
    _change("forget", requests.Named),
    _change("forget_many", requests.ForgetMany, ForgottenMany),
    _change("restore", requests.Named),
    _change("approve", requests.Approve),
    _change("discard", requests.Named),
    _change("consolidate", requests.Consolidate, Consolidated),
    _verb("POST", "remember", requests.Remember, Remembered),
    _verb("GET", "reflect", requests.Reflect, Reflected),
    _verb("GET", "show", requests.Show, Record | Conversation),
    _verb("GET", "episodes", requests.Paged, Conversations),
    _verb("GET", "review", requests.Request, Pending),
    _verb("GET", "context", requests.Context, Context),
    _verb("GET", "projects", requests.Request, Projects),
    Route("GET", "status", requests.Request, HomeStatus, views.status, str(views.status.__doc__)),
    Route("GET", "overview", requests.Request, views.Overview, views.overview, str(views.overview.__doc__)),
    _view("curve", requests.Named, views.curve),
    _view("conflicts", requests.Request, views.conflicts),
    _view("map", requests.Request, atlas.atlas),
    _view("code", requests.Named, checkout.linked_code, checkout=True),
    _view("stale", requests.Request, checkout.stale, checkout=True),
    _view("search-code", requests.Cue, checkout.search_code, "POST", checkout=True),
    _view("confirm", requests.Named, checkout.confirm, "POST", checkout=True, writes=True),
)


def add_routes(app: FastAPI, access: Access) -> None:
    # The gate checks the token. This only declares it in the OpenAPI document.
    bearer = Depends(HTTPBearer(auto_error=False))
    failures: dict[int | str, dict[str, Any]] = {
        status: {"model": Failure, "description": meaning} for status, meaning in _FAILURES.items()
    }
    for route in ROUTES:
        app.add_api_route(
            f"{PREFIX}/{route.name}",
            _endpoint(route, access),
            methods=[route.method],
            operation_id=route.name,
            summary=route.summary,
            response_model=Success.__class_getitem__(route.gives),
            # Without an entry for 4XX, FastAPI documents a 422 that is never sent.
            responses={**failures, "4XX": {"model": Failure, "description": "Another refusal."}},
            dependencies=[bearer],
        )


def _endpoint(route: Route, access: Access) -> Callable[..., Response]:
    def endpoint(request: Request, given: requests.Request) -> Response:
        visit = access.open(request.state.caller, given.project, writes=route.writes, checkout=route.checkout)
        reply = route.call(visit, **given.model_dump(exclude={"project"}))
        return success(reply, visit.warnings)

    endpoint.__annotations__["given"] = Annotated[route.takes, Query() if route.method == "GET" else Body()]
    return endpoint
