import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from deadpan import arguments as checked
from deadpan.commands import flags
from deadpan.errors import InputError
from deadpan.schema import Options
from deadpan.settings import ModelSettings

SOME_ROWS_WERE_BAD = 3


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("response", nargs="?", help="the reply's text")
    what.add_argument(
        "--input",
        type=Path,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="a file, or - for standard input; with --ray, many files or folders",
    )
    add("--context", action="append", metavar="TURN", help="a prior turn; repeat it, oldest first")
    add("--author-history", action="append", metavar="POST", help="an earlier post; repeat it too")
    add("--threshold", type=flags.probability, help="replaces the model's")
    flags.add_language(parser)
    add("--explain", action="store_true", default=None, help="say which words and turns mattered")
    add(
        "--output", type=Path, metavar="FILE", help="default: standard output; with --ray, a folder"
    )
    add(
        "--format", choices=["jsonl", "csv"], help="default: csv for a .csv --output, or else jsonl"
    )
    add("--ray", nargs="?", const="local", metavar="ADDRESS", help="run on Ray (default: local)")
    flags.add_columns(parser, labelled=False)
    flags.add_settings(parser)


def run(arguments: Namespace) -> int:
    options: Any = {name: getattr(arguments, name) for name in Options.model_fields}
    options = {name: value for name, value in options.items() if value is not None}
    if arguments.input:
        if arguments.context or arguments.author_history:
            raise InputError("With --input, context and history come from the file's columns")
        return _classify_files(arguments, options)
    if arguments.output or arguments.format or arguments.ray:
        raise InputError("--output, --format and --ray go with --input FILE")
    options["author_history"] = arguments.author_history
    conversation = checked.conversation(arguments.response, arguments.context, options)
    [result] = flags.load_classifier(arguments).classify_many([conversation])
    print(result.model_dump_json())
    return 0


def _classify_files(arguments: Namespace, options: dict[str, Any]) -> int:
    from tqdm import tqdm

    from deadpan.files import archives, scoring, writing
    from deadpan.files.source import STANDARD

    def report(problem: str) -> None:
        tqdm.write(f"deadpan: {problem}", sys.stderr)

    [path, *others], output = arguments.input, arguments.output or STANDARD
    form = writing.format_of(output, arguments.format)
    job = scoring.Job(flags.read_columns(arguments), options, form)
    if arguments.ray:
        if STANDARD in (output, *arguments.input):
            raise InputError("--ray reads files, and needs a folder as --output")
        settings = flags.read_settings(arguments, ModelSettings)
        counts = archives.score_archive(
            arguments.input, output, arguments.ray, settings, job, report
        )
    elif others or path.is_dir():
        raise InputError("Give --input one file, or add --ray for many")
    elif output.is_file() and path.is_file() and output.samefile(path):
        raise InputError("--output would replace --input; give it another name")
    else:
        counts = scoring.score_file(flags.load_classifier(arguments), path, output, job, report)
    report(str(counts))
    return SOME_ROWS_WERE_BAD if counts.bad else 0
