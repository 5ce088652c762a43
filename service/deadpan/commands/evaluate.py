import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from deadpan import report
from deadpan.commands import flags
from deadpan.errors import InputError
from deadpan.evaluation import Scored, summarise
from deadpan.rows import read_rows


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="labelled rows")
    parser.add_argument("--threshold", type=flags.probability, help="replaces the model's")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument(
        "--report", type=Path, metavar="PAGE.html", help="also write plots and the worst mistakes"
    )
    flags.add_settings(parser)


def run(arguments: Namespace) -> None:
    page = arguments.report
    if page and not (page.suffix.lower() in (".html", ".htm") and page.parent.is_dir()):
        # The suffix keeps `--report a.jsonl b.jsonl` from overwriting a data file.
        raise InputError(f"--report takes an .html file in a folder that exists, not {page}")
    files = {str(path): read_rows(path) for path in arguments.files}
    classifier = flags.load_classifier(arguments)
    calibration, model = classifier.manifest.calibration, classifier.manifest.model
    threshold = calibration.threshold if arguments.threshold is None else arguments.threshold

    scored = {name: Scored.of(classifier, rows) for name, rows in files.items()}
    pooled = Scored.pooled(list(scored.values()))
    if len(scored) > 1:
        scored["all files"] = pooled
    summaries = {
        name: summarise(
            part.labels, calibration.probability(part.log_odds), threshold, calibration.base_rate
        )
        for name, part in scored.items()
    }

    if page:
        html = report.render(classifier.manifest, pooled, summaries, threshold)
        page.write_text(html, "utf-8", errors="replace")  # posts may hold half an emoji
    if arguments.json:
        figures = {name: asdict(summary) for name, summary in summaries.items()}
        print(json.dumps({"model": model, "threshold": threshold, "files": figures}, indent=2))
        return
    origin = "the model's own" if arguments.threshold is None else "from --threshold"
    print(f"Model {model}, threshold {threshold:.3f} ({origin})")
    for name, summary in summaries.items():
        print(f"\n{name}")
        for label, value in summary.lines().items():
            print(f"  {label:<19}{value}")
