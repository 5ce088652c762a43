"""The servers that Deadpan is compared with. They run in an environment of their own."""

import os
from pathlib import Path

from loadtests import servers

_HERE = Path(__file__).parent
_PYTHON = _HERE.parent.parent / ".venv-peers" / "bin" / "python"
_NO_TELEMETRY = dict.fromkeys(["DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY"], "1")


def peer(script: str, checkpoint: Path, *arguments: str):
    port = servers.free_port()
    command = [_PYTHON, _HERE / script, checkpoint, port, *arguments]
    return servers.running(command, port, "/health", env=os.environ | _NO_TELEMETRY)


def unpack(bundle: Path, folder: Path) -> Path:
    """A bundle's own weights as a Transformers checkpoint, for a peer to load."""
    from deadpan_export import checkpoint

    loaded = checkpoint.load(str(bundle))
    checkpoint.save(loaded, loaded.model, folder)
    return folder
