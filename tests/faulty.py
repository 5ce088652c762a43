"""The real model and server, with a way to make a run wait, raise or give NaN."""

import socket
import threading
from contextlib import contextmanager

import httpx

from deadpan import Classifier
from deadpan.server.process import Server
from deadpan.settings import ServerSettings
from tests.support import wait_until


class FaultyRuntime:
    """Runs that hold the word "freeze", "explode" or "vanish" misbehave."""

    def __init__(self, classifier):
        self._real, self._encoder = classifier.english.runtime, classifier.english.encoder
        self.frozen, self.thaw = threading.Event(), threading.Event()
        self.dead = False
        self.batches = []

    def __getattr__(self, name):
        return getattr(self._real, name)

    def run(self, rows):
        self.batches.append(rows)
        if self._holds(rows, "freeze"):
            self.frozen.set()
            self.thaw.wait()
        if self.dead or self._holds(rows, "explode"):
            raise RuntimeError("a message that quotes the secret input")
        return self._real.run(rows) * (float("nan") if self._holds(rows, "vanish") else 1)

    def _holds(self, rows, word):
        token = self._encoder.encode(f"now {word}").ids[2]
        return any(token in row for row in rows)


def faulty_classifier(threads=1):
    classifier = Classifier(threads=threads)
    classifier.english.runtime = FaultyRuntime(classifier)
    return classifier


@contextmanager
def faulty_server(threads=1, **settings):
    classifier = faulty_classifier(threads)
    server = Server(classifier, ServerSettings(drain=0, **settings))
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    wait_until(lambda: server.started)
    try:
        with httpx.Client(base_url=url, timeout=60) as client:
            yield client, classifier.english.runtime
    finally:
        classifier.english.runtime.thaw.set()
        server.should_exit = True
        thread.join(30)
