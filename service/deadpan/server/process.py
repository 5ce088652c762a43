"""One server process, from loading the model to draining."""

import gc
import signal
import socket
from collections.abc import MutableSequence
from types import FrameType

import uvicorn

from deadpan.classifier import Classifier
from deadpan.server import logs
from deadpan.server.app import create_app
from deadpan.server.health import Health
from deadpan.server.metrics import Metrics
from deadpan.server.scheduler import Scheduler
from deadpan.settings import ServerSettings

# Longer than proxies keep an idle connection, so that they never reuse one as it closes.
_KEEP_ALIVE_SECONDS = 75


class Server(uvicorn.Server):
    def __init__(
        self,
        classifier: Classifier,
        settings: ServerSettings,
        board: MutableSequence[int] | None = None,
        place: int = 0,
    ) -> None:
        metrics = Metrics()
        self._model = classifier.english.manifest.model
        self._scheduler = Scheduler(classifier, settings, metrics)
        self._health = Health(self._scheduler.fault, board or [0], place)
        app = create_app(classifier, settings, self._scheduler, metrics, self._health)
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_lame_duck=settings.drain,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        host, port = self.servers[0].sockets[0].getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        logs.log.info("ready", extra={"fields": {"url": url, "model": self._model}})

    async def on_tick(self, counter: int) -> bool:
        self._health.post()
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stop being ready, serve on while proxies notice, finish every request, then exit 0."""
        if sig == signal.SIGINT:  # someone at a terminal, with no proxy to wait for
            self.config.timeout_lame_duck = 0
            self.force_exit = self.should_exit
        self._health.draining = self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        logs.log.info("draining")
        await super().shutdown(sockets)
        self._scheduler.close()


def serve_on(
    listener: socket.socket,
    settings: ServerSettings,
    board: MutableSequence[int] | None = None,
    place: int = 0,
) -> None:
    logs.configure(settings.log_level)
    server = Server(Classifier.from_settings(settings), settings, board, place)
    gc.freeze()  # or each full collection would walk every library's objects, stalling requests
    server.run([listener])
