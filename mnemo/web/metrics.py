"""Requests counted and timed for Prometheus. No label holds a user, a project or anything stored."""

import time
from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Metrics:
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
