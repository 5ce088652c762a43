"""The routes."""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from deadpan import __version__, errors, schema, threads
from deadpan.bundle import Calibration
from deadpan.classifier import Classifier
from deadpan.encoder import Layout
from deadpan.schema import Batch, BatchResult, Conversation, Result, Thread
from deadpan.server import playground, predict
from deadpan.server.access import Access
from deadpan.server.guard import Guard
from deadpan.server.health import Health
from deadpan.server.metrics import Metrics
from deadpan.server.responses import ErrorBody, json_response, refusal
from deadpan.server.scheduler import MAX_PASSES, LaneName, Scheduler
from deadpan.settings import ServerSettings

_LANES: dict[str, LaneName] = {
    "/classify": "single",
    "/classify/batch": "batch",
    "/classify/thread": "batch",
}
_UNAVAILABLE: dict[int | str, dict[str, Any]] = {503: {"model": ErrorBody}}
_SCORING: dict[str, Any] = {
    "responses": {status: {"model": ErrorBody} for status in (401, 413, 422, 429, 503, 504)},
    "openapi_extra": {"security": [{"key": []}, {}]},
}


class Status(BaseModel):
    status: Literal["ok"] = "ok"


class LanguageInfo(BaseModel):
    model: str
    calibration: Calibration


class Info(BaseModel):
    """`model`, `calibration` and `layout` are those for English."""

    version: str
    model: str
    languages: dict[str, LanguageInfo]
    history_model: str | None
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
        request: Request, items: Sequence[Conversation], lane: LaneName = "batch"
    ) -> list[Result]:
        job, deadline = scheduler.submit(items, lane), settings.timeout
        if lane == "batch":
            deadline += settings.timeout_per_item * sum(map(classifier.most_passes, items))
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
        [result] = await score(request, [conversation], "single")
        return json_response(result)

    @app.post("/classify/batch", response_model=BatchResult, **_SCORING)
    async def classify_batch(batch: Batch, request: Request) -> Response:
        """Judge many replies. The results come in the same order."""
        return json_response(BatchResult(results=await score(request, batch.items)))

    @app.post("/classify/thread", response_model=BatchResult, **_SCORING)
    async def classify_thread(thread: Thread, request: Request) -> Response:
        """Judge each post after its own ancestors. The results come in the order given."""
        conversations = await asyncio.to_thread(threads.conversations, thread)
        return json_response(BatchResult(results=await score(request, conversations)))

    @app.post("/predict", **_SCORING)
    async def predict_like_tei(body: predict.PredictRequest, request: Request) -> predict.Answer:
        """The format of text-embeddings-inference. A pair is a context and its reply."""
        lane: LaneName = "batch" if body.is_batch() else "single"
        return predict.answer(body, await score(request, body.conversations(), lane))

    app.get("/", include_in_schema=False)(playground.page)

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
        manifest, models = classifier.english.manifest, classifier.models
        return Info(
            version=__version__,
            model=manifest.model,
            languages={
                code: LanguageInfo(model=m.manifest.model, calibration=m.manifest.calibration)
                for code, m in sorted(models.by_language.items())
            },
            history_model=models.history.manifest.model if models.history else None,
            device=settings.device,
            threads=classifier.threads,
            calibration=manifest.calibration,
            layout=manifest.layout,
            limits={
                "body_bytes": settings.max_body_bytes,
                "turns": schema.MAX_TURNS,
                "history_posts": schema.MAX_HISTORY_POSTS,
                "batch_items": schema.MAX_BATCH_ITEMS,
                "thread_posts": schema.MAX_THREAD_POSTS,
                "model_passes": MAX_PASSES,
            },
        )

    for kind in (errors.DeadpanError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, refusal)
    key = {"type": "http", "scheme": "bearer", "description": "Needed when the server has keys."}
    app.openapi()["components"]["securitySchemes"] = {"key": key}
    app.add_middleware(Guard, settings, scheduler, _LANES)
    app.add_middleware(Access, metrics, {"/", *app.openapi()["paths"]})
    return app
