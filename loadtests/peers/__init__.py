"""The servers that Deadpan is compared with. They run in an environment of their own."""

import os
import subprocess
from pathlib import Path

from loadtests import servers

_HERE = Path(__file__).parent
_PYTHON = _HERE.parent.parent / ".venv-peers" / "bin" / "python"
_NO_TELEMETRY = ("DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY")
_ENV = os.environ | dict.fromkeys(_NO_TELEMETRY, "1")

BASE = "FacebookAI/roberta-base"  # with an untrained head, which costs the same to run


def peer(script: str, checkpoint: Path | str, *arguments: str, ready_path: str = "/health"):
    port = servers.free_port()
    command = [_PYTHON, _HERE / script, checkpoint, port, *arguments]
    return servers.running(command, port, ready_path, env=_ENV)


def to_onnx(checkpoint: str, folder: Path, precision: str) -> Path:
    command = [_PYTHON, _HERE / "to_onnx.py", checkpoint, folder, precision]
    done = subprocess.run(command, env=_ENV, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"Optimum could not export {checkpoint}:\n{done.stderr[-3000:]}")
    return folder


def unpack(bundle: Path, folder: Path) -> Path:
    """A bundle's own weights as a Transformers checkpoint, for a peer to load."""
    from deadpan_export import checkpoint

    loaded = checkpoint.load(str(bundle))
    checkpoint.save(loaded, loaded.model, folder)
    return folder
