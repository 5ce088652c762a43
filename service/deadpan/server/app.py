"""The routes."""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from deadpan import __version__, errors
from deadpan.bundle import Calibration
from deadpan.classifier import Classifier
from deadpan.encoder import Layout
from deadpan.schema import MAX_BATCH_ITEMS, MAX_TURNS, Batch, BatchResult, Conversation, Result
from deadpan.server.access import Access
from deadpan.server.guard import Guard
from deadpan.server.health import Health
from deadpan.server.metrics import Metrics
from deadpan.server.responses import ErrorBody, json_response, refusal
from deadpan.server.scheduler import LaneName, Scheduler
from deadpan.settings import ServerSettings

_LANES: dict[str, LaneName] = {"/classify": "single", "/classify/batch": "batch"}
_UNAVAILABLE: dict[int | str, dict[str, Any]] = {503: {"model": ErrorBody}}
_SCORING: dict[str, Any] = {
    "responses": {status: {"model": ErrorBody} for status in (401, 413, 422, 429, 503, 504)},
    "openapi_extra": {"security": [{"key": []}, {}]},
}


class Status(BaseModel):
    status: Literal["ok"] = "ok"


class Info(BaseModel):
    version: str
    model: str
    language: str
    device: str
    threads: int
    calibration: Calibration
    layout: Layout
    limits: dict[str, int]


def create_app(
    classifier: Classifier,
    settings: ServerSettings,
    scheduler: Scheduler,
    metrics: Metrics,
    health: Health,
) -> FastAPI:
    app = FastAPI(
        title="Deadpan",
        summary="The probability that a reply is sarcastic, given the turns before it.",
        version=__version__,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )

    async def score(
        request: Request, items: Sequence[Conversation], deadline: float
    ) -> list[Result]:
        job = scheduler.submit(items, _LANES[request.scope["route"].path])
        answer = asyncio.wrap_future(job)
        # Only a disconnect can follow the body.
        departure: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait(
                [answer, departure], timeout=deadline, return_when=asyncio.FIRST_COMPLETED
            )
            if answer.done():
                return answer.result()
            if departure.done():
                raise errors.ClientLeftError("The client left")
            raise errors.DeadlineError(f"No answer within {deadline:g} seconds")
        finally:
            answer.cancel()  # this cancels the job too
            departure.cancel()

    @app.post("/classify", response_model=Result, **_SCORING)
    async def classify(conversation: Conversation, request: Request) -> Response:
        """Judge one reply."""
        [result] = await score(request, [conversation], settings.timeout)
        return json_response(result)

    @app.post("/classify/batch", response_model=BatchResult, **_SCORING)
    async def classify_batch(batch: Batch, request: Request) -> Response:
        """Judge many replies. The results come in the same order."""
        deadline = settings.timeout + settings.timeout_per_item * len(batch.items)
        return json_response(BatchResult(results=await score(request, batch.items, deadline)))

    @app.get("/healthz", responses=_UNAVAILABLE)
    async def healthz() -> Status:
        """Liveness: fails when the model has hung or is dead."""
        health.check_live()
        return Status()

    @app.get("/readyz", responses=_UNAVAILABLE)
    async def readyz() -> Status:
        """Readiness: also fails while the server drains."""
        health.check_ready()
        return Status()

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def prometheus_metrics() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/info")
    async def info() -> Info:
        """The model, what its scores mean, and the limits."""
        manifest = classifier.manifest
        return Info(
            version=__version__,
            model=manifest.model,
            language=manifest.language,
            device=settings.device,
            threads=classifier.threads,
            calibration=manifest.calibration,
            layout=manifest.layout,
            limits={
                "body_bytes": settings.max_body_bytes,
                "turns": MAX_TURNS,
                "batch_items": MAX_BATCH_ITEMS,
            },
        )

    for kind in (errors.DeadpanError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, refusal)
    key = {"type": "http", "scheme": "bearer", "description": "Needed when the server has keys."}
    app.openapi()["components"]["securitySchemes"] = {"key": key}
    app.add_middleware(Guard, settings, scheduler, _LANES)
    app.add_middleware(Access, metrics, set(app.openapi()["paths"]))
    return app
