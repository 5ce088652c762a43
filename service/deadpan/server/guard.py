"""Refuse a scoring request as early and as cheaply as possible, before FastAPI parses it."""

import asyncio
import hmac
from collections.abc import Mapping

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from deadpan import errors
from deadpan.server.responses import error_response
from deadpan.server.scheduler import LaneName, Scheduler
from deadpan.settings import ServerSettings

_BODIES_HELD = 16  # bodies of the largest size that may be in memory at once


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        settings: ServerSettings,
        scheduler: Scheduler,
        lanes: Mapping[str, LaneName],
    ) -> None:
        self._app = app
        self._settings = settings
        self._scheduler = scheduler
        self._lanes = lanes
        self._keys = [key.get_secret_value().encode() for key in settings.api_keys]
        self._bytes_held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Every POST is guarded, so no spelling of a path can reach the model without a key.
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        body = bytearray()
        try:
            headers = Headers(scope=scope)
            self._check_key(headers.get("authorization", ""))
            self._check_size(int(headers.get("content-length", 0)))
            if lane := self._lanes.get(scope["path"]):
                self._scheduler.check_room(lane)
            await self._read(receive, body)
        except errors.DeadpanError as error:
            await error_response(error)(scope, receive, send)
        else:
            # The body can only be JSON, whatever `curl -d` calls it.
            MutableHeaders(scope=scope)["content-type"] = "application/json"
            await self._app(scope, _replay(body, receive), send)
        finally:
            self._bytes_held -= len(body)

    def _check_key(self, authorization: str) -> None:
        scheme, _, token = authorization.partition(" ")
        offered = token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
        if self._keys and not any(hmac.compare_digest(offered, key) for key in self._keys):
            raise errors.UnauthorizedError("Send a valid key as 'Authorization: Bearer KEY'")

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_body_bytes:
            raise errors.TooLargeError(
                f"The body is over the limit of {self._settings.max_body_bytes} bytes"
            )

    async def _read(self, receive: Receive, body: bytearray) -> None:
        try:
            async with asyncio.timeout(self._settings.timeout):
                more = True
                while more:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise errors.ClientLeftError("The client left")
                    body += message["body"]
                    self._bytes_held += len(message["body"])
                    self._check_size(len(body))
                    self._check_memory(len(body))
                    more = message.get("more_body", False)
        except TimeoutError:
            raise errors.DeadlineError("The body did not arrive in time") from None

    def _check_memory(self, size: int) -> None:
        # Small requests are exempt, so that stalled uploads cannot lock them out.
        largest = self._settings.max_body_bytes
        if size > largest // 64 and self._bytes_held > _BODIES_HELD * largest:
            raise errors.OverloadedError("Too many large bodies at once; try again shortly")


def _replay(body: bytearray, receive: Receive) -> Receive:
    """Give the body once, then whatever the connection says next."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
