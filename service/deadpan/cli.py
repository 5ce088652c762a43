"""The `deadpan` command. It imports only the subcommand that was asked for."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from deadpan import __version__

COMMANDS = {
    "serve": "answer POST /classify over HTTP",
    "classify": "judge one reply, or every post in a file",
    "evaluate": "measure a model on labelled files",
    "calibrate": "fit the probability and threshold to labelled files",
    "train": "fine-tune a model on labelled files",
    "distil": "teach a small model from a larger one",
    "export": "turn a checkpoint or adapter into a bundle",
}
_EXTRAS = {
    "export": "accelerate onnx optimum peft safetensors scipy sklearn torch transformers",
    "ray": "pyarrow ray",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="deadpan", description="Sarcasm detection in context.")
    parser.add_argument("--version", action="version", version=f"deadpan {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            command = import_module(f"deadpan.commands.{name}")
            command.add_arguments(subparser)
    arguments = parser.parse_args(argv)

    from deadpan.errors import DeadpanError

    # SIGTERM unwinds like Ctrl-C, so that half-written output is cleared away.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        status: int = command.run(arguments) or 0
    except BrokenPipeError:  # such as `| head`; Python would complain again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (DeadpanError, OSError) as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        for extra, modules in _EXTRAS.items():
            if error.name in modules.split():
                return _fail(f"This needs the {extra} extra: in a clone, pip install '.[{extra}]'")
        raise
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def _fail(message: str) -> int:
    print(f"deadpan: {message}", file=sys.stderr)
    return 1
