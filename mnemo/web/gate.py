"""What every request passes before a route sees it: Host, Origin, token, rate and size, and being counted."""

import logging
import math
import time
from collections.abc import Collection
from time import monotonic
from urllib.parse import urlsplit

from anyio import to_thread
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mnemo.errors import MnemoError
from mnemo.replies import explained
from mnemo.storage.caches import Recent
from mnemo.web.access import Access, Caller
from mnemo.web.options import Options
from mnemo.web.replies import Refused, failure

OPEN_PATHS = ("/", "/health", "/openapi.json")
"""With `/static/`, these hold nothing that is stored. Every other path wants a token."""
FAILURES_A_MINUTE = 600

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

logger = logging.getLogger(__name__)


class Gate:
    """Leaves the caller in `request.state.caller`."""

    def __init__(self, app: ASGIApp, access: Access, options: Options) -> None:
        self._app = app
        self._access = access
        self._options = options
        self._tokens = RateLimit(options.rate)
        self._strangers = RateLimit(FAILURES_A_MINUTE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        is_static = scope["path"].startswith("/static/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"Cache-Control": "no-cache" if is_static else "no-store"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        headers = Headers(scope=scope)
        try:
            self._check_origin(headers)
            if not (is_static or scope["path"] in OPEN_PATHS):
                scope.setdefault("state", {})["caller"] = await self._admit(scope, headers)
            if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
                raise too_large()
            return await self._app(scope, bounded(receive), send_with_headers)
        except MnemoError as error:
            response = failure(error)
        except ClientDisconnect:
            return None
        except Exception as error:
            logger.exception("A request to %r failed", scope["path"])
            response = failure(explained(error, to_stranger=True))
        return await response(scope, receive, send_with_headers)

    def _check_origin(self, headers: Headers) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._options.answers_to(_name_in(host)):
            raise Refused(
                403,
                "forbidden",
                "The server does not answer to that Host.",
                "Start it with --allow-host NAME.",
            )
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Refused(
                403,
                "forbidden",
                "Pages of other origins may not call mnemo.",
                "Use the server's own web view.",
            )

    async def _admit(self, scope: Scope, headers: Headers) -> Caller:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        is_given = scheme.lower() == "bearer" and secret
        caller = await to_thread.run_sync(self._access.authenticate, secret.strip()) if is_given else None
        if caller is None:
            self._strangers.charge(scope["client"][0])
            raise Refused(
                401,
                "unauthorized",
                "The token is missing, wrong or revoked.",
                "Send `Authorization: Bearer TOKEN`, with the one from the link or from `mnemo token create`.",
                {"WWW-Authenticate": "Bearer"},
            )
        self._tokens.charge(caller.id)
        return caller


def _name_in(host: str) -> str:
    try:
        return "" if "@" in host or "/" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


MAX_BODY_BYTES = 4 << 20
"""Room for a text of 1 MiB with JSON's escapes."""
BURST_SECONDS = 6
_TRACKED = 10_000


class RateLimit:
    """The generic cell rate algorithm: a steady rate, of which a few seconds' worth may come at once."""

    def __init__(self, per_minute: int) -> None:
        self._interval = 60 / per_minute
        self._paid_until = Recent[str, float](_TRACKED)

    def charge(self, key: str) -> None:
        now = monotonic()
        paid_until = max(now, self._paid_until.get(key) or now)
        if (wait := paid_until - now - BURST_SECONDS) > 0:
            seconds = str(math.ceil(wait))
            raise Refused(
                429, "rate_limited", "Too many requests.", f"Wait {seconds} s.", {"Retry-After": seconds}
            )
        self._paid_until.put(key, paid_until + self._interval)


def too_large() -> Refused:
    return Refused(413, "too_large", "The request is over the limit of 4 MiB.", "A text may have 1 MiB.")


def bounded(receive: Receive) -> Receive:
    """For a body that does not declare its length."""
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > MAX_BODY_BYTES:
            # FastAPI turns any other exception of a body into a 400.
            raise HTTPException(413)
        return message

    return receive_within_limit


class Metrics:
    """Requests counted and timed for Prometheus. No label holds a user, a project or anything stored."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._requests = Counter(
            "mnemo_http_requests", "Requests answered.", ["route", "status"], registry=self._registry
        )
        self._seconds = Histogram(
            "mnemo_http_request_duration_seconds", "Time to answer.", ["route"], registry=self._registry
        )

    def report(self) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def measuring(self, app: ASGIApp, routes: Collection[str]) -> ASGIApp:
        """Paths that are not among `routes` share one label, so that a caller cannot add labels."""

        async def measured(scope: Scope, receive: Receive, send: Send) -> None:
            start = time.perf_counter()

            async def count(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = scope["path"] if scope["path"] in routes else "other"
                    self._requests.labels(route, message["status"]).inc()
                    self._seconds.labels(route).observe(time.perf_counter() - start)
                await send(message)

            await app(scope, receive, count)

        return measured
