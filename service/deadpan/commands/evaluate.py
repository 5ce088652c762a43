import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from deadpan import report
from deadpan.commands import flags
from deadpan.errors import InputError
from deadpan.evaluation import Scored
from deadpan.files.rows import read_rows


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="labelled rows")
    parser.add_argument("--threshold", type=flags.probability, help="replaces the model's")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument(
        "--report", type=Path, metavar="PAGE.html", help="also write plots and the worst mistakes"
    )
    flags.add_language(parser)
    flags.add_columns(parser)
    flags.add_settings(parser)


def run(arguments: Namespace) -> None:
    page = arguments.report
    if page and not (page.suffix.lower() in (".html", ".htm") and page.parent.is_dir()):
        # The suffix keeps `--report a.jsonl b.jsonl` from overwriting a data file.
        raise InputError(f"--report takes an .html file in a folder that exists, not {page}")
    columns = flags.read_columns(arguments)
    files = {str(path): read_rows(path, columns=columns) for path in arguments.files}
    classifier = flags.load_classifier(arguments)
    base_rate = classifier.models.chosen().manifest.calibration.base_rate

    options = {"threshold": arguments.threshold, "language": arguments.language}
    scored = {name: Scored.of(classifier, rows, **options) for name, rows in files.items()}
    pooled = Scored.pooled(list(scored.values()))
    if len(scored) > 1:
        scored["all files"] = pooled
    summaries = {name: part.summary(base_rate) for name, part in scored.items()}

    if page:
        html = report.render(pooled, summaries, base_rate)
        page.write_text(html, "utf-8", errors="replace")  # posts may hold half an emoji
    if arguments.json:
        figures = {name: asdict(summary) for name, summary in summaries.items()}
        print(json.dumps({"thresholds": pooled.models(), "files": figures}, indent=2))
        return
    origin = "" if arguments.threshold is None else " (from --threshold)"
    for model, threshold in pooled.models().items():
        print(f"Model {model}, threshold {threshold:.3f}{origin}")
    for name, summary in summaries.items():
        print(f"\n{name}")
        for label, value in summary.lines().items():
            print(f"  {label:<19}{value}")
