"""Deadpan: the probability that a reply is sarcastic, given the turns before it."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# ONNX Runtime reports to its makers unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from deadpan.classifier import Classifier
    from deadpan.client import AsyncClient, Client
    from deadpan.errors import DeadpanError
    from deadpan.schema import Conversation, Post, Result

__version__ = "0.1.0"
__all__ = ["AsyncClient", "Classifier", "Client", "Conversation", "DeadpanError", "Post", "Result"]

_HOMES = {
    "AsyncClient": "client",
    "Classifier": "classifier",
    "Client": "client",
    "Conversation": "schema",
    "DeadpanError": "errors",
    "Post": "schema",
    "Result": "schema",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `deadpan --help` does not load ONNX Runtime.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"deadpan.{_HOMES[name]}"), name)
