"""Give each request an id, a log line and a place in the metrics."""

import logging
import re
import secrets
import time
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from deadpan.errors import DeadpanError
from deadpan.server.logs import log
from deadpan.server.metrics import Metrics
from deadpan.server.responses import error_response

_REQUEST_ID = re.compile(r"[A-Za-z0-9_.:=+/@;-]{1,128}")
_POLLED = ("/healthz", "/readyz", "/metrics")


class Access:
    def __init__(self, app: ASGIApp, metrics: Metrics, routes: Collection[str]) -> None:
        self._app = app
        self._metrics = metrics
        self._routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0
        request_id = Headers(scope=scope).get("x-request-id", "")
        if not _REQUEST_ID.fullmatch(request_id):
            request_id = secrets.token_hex(16)

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except Exception:
            log.exception("request failed", extra={"fields": {"request_id": request_id}})
            if not status:
                failure = error_response(DeadpanError("The server failed; its log has the cause"))
                await failure(scope, receive, send_with_id)
        self._record(scope["path"], status, time.perf_counter() - started, request_id)

    def _record(self, path: str, status: int, seconds: float, request_id: str) -> None:
        route = path if path in self._routes else "other"  # an unknown path is the user's text
        self._metrics.requests.labels(route, status).inc()
        if status == 200:  # quick refusals would make an overloaded server look fast
            self._metrics.request_seconds.labels(route).observe(seconds)
        level = logging.DEBUG if route in _POLLED else logging.INFO
        fields = {
            "request_id": request_id,
            "route": route,
            "status": status,
            "ms": round(seconds * 1000, 2),
        }
        log.log(logging.WARNING if status >= 500 else level, "request", extra={"fields": fields})
