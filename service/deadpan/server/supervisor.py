"""Open the port, and run one or several server processes on it."""

import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import MutableSequence
from multiprocessing.connection import wait
from multiprocessing.queues import SimpleQueue

from deadpan.errors import DeadpanError, SetupError
from deadpan.runtime import usable_cores
from deadpan.server.metrics import SHARED_FOLDER_VARIABLE
from deadpan.server.process import serve_on
from deadpan.settings import ServerSettings


def serve(settings: ServerSettings) -> None:
    with _bind(settings.host, settings.port, shared=False) as listener:
        if settings.processes == 1:
            return serve_on(listener, settings)
        port = listener.getsockname()[1]  # it was free, so no other server will be joined
    with tempfile.TemporaryDirectory(prefix="deadpan-metrics-") as folder:
        os.environ[SHARED_FOLDER_VARIABLE] = folder
        changes = {"port": port}
        if settings.device == "cpu" and not settings.threads:
            changes["threads"] = max(1, usable_cores() // settings.processes)
        _supervise(settings.model_copy(update=changes))


def _bind(host: str, port: int, *, shared: bool) -> socket.socket:
    """A bound socket. It starts listening only once a model is ready behind it."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if shared:  # the kernel spreads connections evenly over such sockets
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SetupError(f"Cannot listen on {host}:{port}: {error.strerror}") from None
    return listener


def _supervise(settings: ServerSettings) -> None:
    """Run until one process ends, then drain the rest. Restarting is the orchestrator's job."""
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    board, causes = context.RawArray("b", settings.processes), context.SimpleQueue()
    children = [
        context.Process(target=_child, args=(settings, board, place, causes))
        for place in range(settings.processes)
    ]
    for child in children:
        child.start()
    try:
        wait([child.sentinel for child in children])
    except SystemExit:  # SIGTERM
        return
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for child in children:
            child.terminate()
        for child in children:
            child.join()
    if any(child.exitcode for child in children):
        raise SetupError("A server process died" if causes.empty() else causes.get())


def _child(
    settings: ServerSettings, board: MutableSequence[int], place: int, causes: "SimpleQueue[str]"
) -> None:
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        serve_on(_bind(settings.host, settings.port, shared=True), settings, board, place)
    except DeadpanError as error:
        causes.put(str(error))  # the parent says it once
        raise SystemExit(1) from None


def _follow_parent() -> None:
    """A killed parent must not leave its children holding the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)
