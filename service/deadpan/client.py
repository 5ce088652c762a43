"""Clients for a Deadpan server, with the same methods as `Classifier`."""

import asyncio
import json
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any, Self, Unpack

import httpx
from pydantic import BaseModel, ValidationError

from deadpan import arguments, threads
from deadpan.errors import ServerError, SetupError
from deadpan.schema import BatchResult, Conversation, Result

LOCAL = "http://127.0.0.1:8000"

_PIECE_ITEMS = 256
_PIECE_EXPLAINED = 32  # an explanation takes up to twenty model passes
_PIECE_BYTES = 2**20
_WORTH_RETRYING = (429, 502, 503, 504)
_LONGEST_WAIT = 60

# The protocol is written once, without I/O. It yields a request to send, and is sent the response
# or the failure; or it yields seconds to sleep.
_Post = tuple[str, bytes]
_Exchange = Generator[_Post | float, Any, list[Result]]


class _Protocol(ABC):
    def __init__(
        self,
        url: str = LOCAL,
        api_key: str | None = None,
        *,
        timeout: float = 300,
        retries: int = 5,
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise SetupError(f"The server's URL must start with http:// or https://, as {LOCAL}")
        headers = {"content-type": "application/json"}
        if api_key:
            headers["authorization"] = f"Bearer {api_key.strip()}"
        self._retries = retries
        self._open(base_url=url, headers=headers, timeout=timeout)

    @abstractmethod
    def _open(self, **options: Any) -> None: ...

    def _one(self, conversation: Conversation) -> _Exchange:
        return self._post("/classify", _as_json(conversation), Result)

    def _many(self, conversations: list[Conversation]) -> _Exchange:
        results: list[Result] = []
        for piece in _pieces(conversations):
            results += yield from self._batch(piece)
        return results

    def _batch(self, items: list[bytes]) -> _Exchange:
        try:
            body = b'{"items":[%s]}' % b",".join(items)
            return (yield from self._post("/classify/batch", body, BatchResult))
        except ServerError as error:
            if error.status != 413 or len(items) == 1:
                raise
        half = len(items) // 2  # this server, or its proxy, has lower limits than usual
        return (yield from self._batch(items[:half])) + (yield from self._batch(items[half:]))

    def _thread(self, posts: arguments.Posts, fields: arguments.ThreadFields) -> _Exchange:
        thread = arguments.thread(posts, fields)
        try:
            return (yield from self._post("/classify/thread", _as_json(thread), BatchResult))
        except ServerError as error:
            if error.status != 413:
                raise
        return (yield from self._many(threads.conversations(thread)))

    def _post(self, path: str, body: bytes, kind: type[Result | BatchResult]) -> _Exchange:
        for attempt in count():
            response = yield path, body
            if isinstance(response, httpx.RequestError):
                error = ServerError(f"No answer from the server: {type(response).__name__}")
            elif response.status_code == 200:
                break
            else:
                error = _refusal(response)
            wait = _wait(response, attempt)
            hopeless = error.status and error.status not in _WORTH_RETRYING
            if hopeless or attempt >= self._retries or wait > _LONGEST_WAIT:
                raise error
            yield wait
        try:
            answer = kind.model_validate_json(response.content)
        except ValidationError:
            raise ServerError("That is not a Deadpan server's answer", 200, "unexpected") from None
        return answer.results if isinstance(answer, BatchResult) else [answer]


class Client(_Protocol):
    """Splits large batches, and retries while the server is busy or restarting."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    def classify(
        self, response: str, context: Sequence[str] = (), **fields: Unpack[arguments.Fields]
    ) -> Result:
        return self._drive(self._one(arguments.conversation(response, context, fields)))[0]

    def classify_many(self, items: Iterable[arguments.Item]) -> list[Result]:
        return self._drive(self._many(arguments.conversations(items)))

    def classify_thread(
        self, posts: arguments.Posts, **fields: Unpack[arguments.ThreadFields]
    ) -> list[Result]:
        return self._drive(self._thread(posts, fields))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _drive(self, exchange: _Exchange) -> list[Result]:
        outcome: Any = None
        while not isinstance(step := _advance(exchange, outcome), list):
            try:
                if isinstance(step, tuple):
                    outcome = self._http.post(step[0], content=step[1])
                else:
                    time.sleep(step)
            except httpx.RequestError as error:
                outcome = error
        return step


class AsyncClient(_Protocol):
    """`Client`, for asyncio."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def classify(
        self, response: str, context: Sequence[str] = (), **fields: Unpack[arguments.Fields]
    ) -> Result:
        return (await self._drive(self._one(arguments.conversation(response, context, fields))))[0]

    async def classify_many(self, items: Iterable[arguments.Item]) -> list[Result]:
        return await self._drive(self._many(arguments.conversations(items)))

    async def classify_thread(
        self, posts: arguments.Posts, **fields: Unpack[arguments.ThreadFields]
    ) -> list[Result]:
        return await self._drive(self._thread(posts, fields))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _drive(self, exchange: _Exchange) -> list[Result]:
        outcome: Any = None
        while not isinstance(step := _advance(exchange, outcome), list):
            try:
                if isinstance(step, tuple):
                    outcome = await self._http.post(step[0], content=step[1])
                else:
                    await asyncio.sleep(step)
            except httpx.RequestError as error:
                outcome = error
        return step


def _advance(exchange: _Exchange, outcome: Any) -> _Post | float | list[Result]:
    try:
        return exchange.send(outcome)
    except StopIteration as finished:
        results: list[Result] = finished.value
        return results


def _as_json(request: BaseModel) -> bytes:
    # Not pydantic's own encoder, which refuses half an emoji where this one escapes it.
    return json.dumps(request.model_dump(exclude_unset=True)).encode()


def _pieces(conversations: list[Conversation]) -> Iterator[list[bytes]]:
    piece: list[bytes] = []
    filled = 0.0
    for conversation in conversations:
        item, most = _as_json(conversation), _PIECE_ITEMS
        if conversation.explain:
            most = _PIECE_EXPLAINED
        share = max(1 / most, len(item) / _PIECE_BYTES)
        if piece and filled + share > 1:
            yield piece
            piece, filled = [], 0
        piece.append(item)
        filled += share
    if piece:
        yield piece


def _refusal(response: httpx.Response) -> ServerError:
    try:
        detail = response.json()["error"]
        return ServerError(detail["message"], response.status_code, detail["code"])
    except (ValueError, KeyError, TypeError):  # a proxy's own page
        message = f"The server answered {response.status_code} {response.reason_phrase}"
        return ServerError(message, response.status_code, "unexpected")


def _wait(response: httpx.Response | httpx.RequestError, attempt: int) -> float:
    """At least `Retry-After`, growing with each attempt, and spread so that clients do not sync."""
    asked = response.headers.get("retry-after", "") if isinstance(response, httpx.Response) else ""
    backoff = min(0.25 * 2.0**attempt, 8)
    return max(_seconds(asked), backoff) + random.uniform(0, backoff / 2)


def _seconds(retry_after: str) -> float:
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except ValueError:
        return 0
