"""`serve`: the API, MCP, health, metrics and the web view's files, behind one gate, until it is stopped."""

import mimetypes
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from anyio import to_thread
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mnemo import __version__
from mnemo.engine import Mnemo
from mnemo.errors import InvalidInput, MnemoError, UsageError
from mnemo.mcp.server import McpCall, build_server, mended
from mnemo.web import api
from mnemo.web.access import Access
from mnemo.web.gate import Gate, Metrics, too_large
from mnemo.web.options import Options
from mnemo.web.replies import Failed, Refused, Success, failure, success

STATIC = Path(__file__).with_name("static")
THREADS = 16
"""Each may hold a database connection, of which PostgreSQL allows 100 by default."""
_SEE_ROUTES = "/openapi.json lists the routes and their arguments."


@dataclass(frozen=True, slots=True)
class Health:
    status: str


class _McpEndpoint(StreamableHTTPASGIApp):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread = [{"type": "http.request", "body": mended(await Request(scope, receive).body())}]

        async def receive_mended() -> Message:
            return unread.pop() if unread else await receive()

        await super().__call__(scope, receive_mended, send)


def build_app(access: Access, options: Options) -> ASGIApp:
    def open_memory(call: McpCall) -> Mnemo:
        project = call.project or call.request.query_params.get("project")
        return access.open(call.request.state.caller, project, writes=call.writes)

    mcp = StreamableHTTPSessionManager(
        build_server(open_memory, remote=True), json_response=True, stateless=True
    )

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        to_thread.current_default_thread_limiter().total_tokens = THREADS
        async with mcp.run():
            yield

    app = FastAPI(
        title="mnemo",
        version=__version__,
        lifespan=lifespan,
        # Both documentation pages would load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={RequestValidationError: _invalid, HTTPException: _unrouted},
    )
    metrics = Metrics()

    @app.get("/health", response_model=Success[Health], responses={503: {"model": Failed}})
    def health() -> Response:
        """Whether the server can reach its store. It needs no token."""
        access.check_storage()
        return success(Health("ok"))

    api.add_routes(app, access)
    app.add_route("/mcp", _McpEndpoint(mcp))  # type: ignore[arg-type]
    app.add_route("/metrics", lambda _request: metrics.report())
    app.add_route("/", lambda _request: FileResponse(STATIC / "index.html"))
    # Windows' registry often has `.js` down as plain text, which a browser will not run as a module.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_middleware(Gate, access, options)
    app.add_middleware(metrics.measuring, {getattr(route, "path", "") for route in app.routes})
    return app


async def _invalid(_request: Request, error: RequestValidationError) -> Response:
    faults = (f"{'.'.join(map(str, fault['loc']))[:60]}: {fault['msg']}." for fault in error.errors()[:5])
    return failure(UsageError(" ".join(faults), f"A body is application/json. {_SEE_ROUTES}"))


async def _unrouted(_request: Request, error: HTTPException) -> Response:
    if error.status_code == 413:
        return failure(too_large())
    code = "not_found" if error.status_code == 404 else "usage"
    return failure(Refused(error.status_code, code, f"{error.detail}.", _SEE_ROUTES, error.headers))


SHORTEST_TOKEN = 24
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(owner: Mnemo, options: Options, announce: Callable[[str], None]) -> None:
    """`announce` is given the line to show, once the port accepts connections."""
    ws = owner.workspace()
    token: str | None = secrets.token_urlsafe(32)
    if options.token_file:
        token = _read_token(ws.path(options.token_file))
    elif options.is_exposed and ws.config.storage.backend == "postgres":
        token = (
            None  # A team's server writes to a log, where a token that reaches everything does not belong.
        )
    app = build_app(Access(owner, token, exposed=options.is_exposed), options)
    config = uvicorn.Config(
        app, log_level="warning", server_header=False, ws="none", lifespan="on", timeout_graceful_shutdown=10
    )
    with _listen(options) as listener:
        host = _WILDCARDS.get(options.host, options.host)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        if token:
            announce(f"Serving {ws.project.name} until Ctrl-C. Open {address}#token={token}")
        else:
            announce(f"Serving at {address} to holders of a token from `mnemo token create`.")
        uvicorn.Server(config).run([listener])


def _listen(options: Options) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        raise MnemoError(
            f"Cannot listen on port {options.port} of {options.host}: {error.strerror}.",
            "Choose another with --port; 0 takes any free one.",
        ) from None
    # Connections inherit it. Without it, each reply waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _read_token(path: Path) -> str:
    token = path.read_text("utf-8-sig", "replace").strip()
    if len(token) < SHORTEST_TOKEN or not (
        token.isascii() and token.replace("-", "").replace("_", "").isalnum()
    ):
        raise InvalidInput(
            f"{path} does not hold a token of {SHORTEST_TOKEN} or more letters, digits, - and _.",
            "Make one with `openssl rand -hex 32`.",
        )
    return token
