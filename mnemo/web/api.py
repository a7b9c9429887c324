"""`/api/v1`: one route for each verb, from one table."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, replace
from typing import Annotated, Any, Literal

from fastapi import Body, Depends, FastAPI, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from mnemo import requests
from mnemo.agents.account import Injections
from mnemo.agents.context import Context
from mnemo.arguments import Argument, arguments_of, model_of
from mnemo.capture.review import ToReview, unapprove
from mnemo.code.history import ShownCommit
from mnemo.engine import Mnemo
from mnemo.exchange.following import Dropped, ListedSources
from mnemo.exchange.projects import Projects
from mnemo.health.status import HomeStatus
from mnemo.memory.browse import Conversation, Conversations, Record, Reflected
from mnemo.memory.consolidate import Consolidated
from mnemo.memory.edit import ForgottenMany
from mnemo.memory.episodes import Reported
from mnemo.memory.inbox import Noted
from mnemo.memory.sharing import Shared
from mnemo.memory.write import Memorized
from mnemo.recall.reply import Remembered
from mnemo.results import Changed
from mnemo.web import checkout, views
from mnemo.web.access import Access, Visit
from mnemo.web.replies import Failed, Success, success

PREFIX = "/api/v1"
_FAILURES = {
    400: "The arguments are wrong.",
    401: "The token is missing, wrong or revoked.",
    403: "The token, the Host or the Origin does not allow it.",
    404: "Nothing has that name.",
    409: "The name fits several memories, or the memory has changed since that version.",
    413: "The body is too large.",
    429: "Too many requests.",
    503: "The store cannot be reached. A write may or may not have been made.",
}


@dataclass(frozen=True, slots=True)
class Route:
    method: Literal["GET", "POST"]
    name: str
    takes: Mapping[str, Argument]
    gives: Any
    call: Callable[..., Any]
    """Given the request's `Visit`, then its fields as keywords."""
    summary: str
    writes: bool = False
    checkout: bool = False
    lists_projects: bool = False
    """A caller who is kept from the served project may call it all the same, to learn which there are."""


def _verb(
    method: Literal["GET", "POST"], verb: Any, gives: Any, *without: str, writes: bool = False
) -> Route:
    """A method of `Mnemo`, with the arguments of its request but for those that are `without` a route."""
    declared = arguments_of(verb.request) if hasattr(verb, "request") else {}
    takes = {name: argument for name, argument in declared.items() if name not in without}

    def call(visit: Visit, **arguments: Any) -> Any:
        return getattr(visit, verb.__name__)(**arguments)

    return Route(
        method, verb.__name__.replace("_", "-"), takes, gives, call, str(inspect.getdoc(verb)), writes
    )


def _change(verb: Any, gives: Any = Changed, *without: str) -> Route:
    return _verb("POST", verb, gives, *without, writes=True)


def _view(
    name: str, verb: Callable[..., Any], takes: Any = None, method: Any = "GET", **needs: bool
) -> Route:
    """A verb of the web view's own, which takes a workspace and these arguments."""

    def call(visit: Visit, **arguments: Any) -> Any:
        return visit.run(verb, **{key: takes[key].checked(key, value) for key, value in arguments.items()})

    gives = inspect.signature(verb).return_annotation
    return Route(method, name, takes or {}, gives, call, str(verb.__doc__), **needs)


_NAME = arguments_of(requests.Named)
_CUE = {"cue": arguments_of(requests.Remember)["cue"]._replace(default=MISSING)}
_LISTING = {
    key: it for key, it in arguments_of(requests.ListEpisodes).items() if key in ("archived", "limit")
}
_OLDER = {"other": arguments_of(requests.Settle)["other"]._replace(default=())}
_PLACE = {"path": Argument(str, "As a result has it."), "start_line": Argument(int, "Likewise.")}
_PROJECT = {"project": Argument(str, "A project's id or name; the served one by default.", default=None)}

ROUTES = (
    _change(Mnemo.memorize, Memorized),
    _change(Mnemo.note, Noted),
    _change(Mnemo.report, Reported),
    _change(Mnemo.revise),
    _change(Mnemo.settle),
    _change(Mnemo.forget, Changed, "purge", "level"),
    _change(Mnemo.forget_many, ForgottenMany, "project"),
    _change(Mnemo.restore),
    _change(Mnemo.approve),
    _change(Mnemo.discard),
    _change(Mnemo.consolidate, Consolidated),
    _verb("POST", Mnemo.remember, Remembered, "paths", "languages"),
    _verb("GET", Mnemo.reflect, Reflected, "stale"),
    _verb("GET", Mnemo.show, Record | Conversation | ShownCommit),
    _verb("GET", Mnemo.episodes, Conversations),
    _verb("GET", Mnemo.review, ToReview),
    _verb("GET", Mnemo.context, Context),
    _verb("GET", Mnemo.injections, Injections),
    _verb("GET", Mnemo.projects, Projects),
    replace(_change(Mnemo.share, Shared), checkout=True),
    replace(_change(Mnemo.unshare, Shared), checkout=True),
    replace(_verb("GET", Mnemo.sources, ListedSources), checkout=True),
    replace(_change(Mnemo.drop_source, Dropped), checkout=True),
    Route("GET", "status", {}, HomeStatus, views.status, str(views.status.__doc__)),
    Route(
        "GET",
        "overview",
        {},
        views.Overview,
        views.overview,
        str(views.overview.__doc__),
        lists_projects=True,
    ),
    _view("curve", views.curve, _NAME),
    _view("conflicts", views.conflicts),
    _view("timeline", views.timeline, _LISTING),
    _view("start-up", views.start_up, {"limit": _LISTING["limit"]}),
    _view("unapprove", unapprove, _NAME | _OLDER, "POST", writes=True),
    _view("lines", checkout.learned_lines, _PLACE, checkout=True),
    _view("map", views.draw_map),
    _view("code", checkout.linked_code, _NAME, checkout=True),
    _view("stale", checkout.stale, checkout=True),
    _view("search-code", checkout.search_code, _CUE, "POST", checkout=True),
    _view("confirm", checkout.confirm, _NAME, "POST", checkout=True, writes=True),
)


def add_routes(app: FastAPI, access: Access) -> None:
    # The gate checks the token. This only declares it in the OpenAPI document.
    bearer = Depends(HTTPBearer(auto_error=False))
    failures: dict[int | str, dict[str, Any]] = {
        status: {"model": Failed, "description": meaning} for status, meaning in _FAILURES.items()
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
            responses={**failures, "4XX": {"model": Failed, "description": "Another refusal."}},
            dependencies=[bearer],
        )


def _endpoint(route: Route, access: Access) -> Callable[..., Response]:
    def endpoint(request: Request, given: BaseModel) -> Response:
        arguments = given.model_dump(exclude_unset=True)
        project = _PROJECT["project"].checked("project", arguments.pop("project", None))
        caller = request.state.caller
        if route.lists_projects and not project and not access.reaches_served(caller):
            project = caller.projects[0]
        visit = access.open(caller, project, writes=route.writes, reads_code=route.checkout)
        return success(route.call(visit, **arguments), visit.warnings)

    name = f"{route.name.title().replace('-', '')}Request"
    model = model_of(
        name, {**route.takes, **_PROJECT}, strict=route.method == "POST"
    )  # A query has only texts.
    endpoint.__annotations__["given"] = Annotated[model, Query() if route.method == "GET" else Body()]
    return endpoint
