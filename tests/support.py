"""What several test files share."""

import json
import signal
import time
from pathlib import Path

import pytest

from deadpan.cli import main
from deadpan.files.rows import read_rows

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the research data is absent")

CANCELLED = {
    "response": "Wow, thanks. Best news all week.",
    "context": ["Your flight has been cancelled."],
}
UPGRADED = CANCELLED | {"context": ["You've been upgraded to first class, free of charge."]}
LABELLED = ROOT / "export" / "data" / "contrast.dev.jsonl"


def conversations(count, path=LABELLED):
    rows = read_rows(path, labelled=False)[:count]
    return [row.conversation.model_dump(include={"response", "context"}) for row in rows]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run_cli(capsys, *arguments):
    """The exit status, output and error output of `deadpan ARGUMENTS`."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        status = main([str(argument) for argument in arguments])
    finally:
        signal.signal(signal.SIGTERM, handler)
    return status, *capsys.readouterr()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result
