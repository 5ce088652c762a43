import hashlib
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from deadpan.commands import flags
from deadpan.errors import InputError
from deadpan.evaluation import Scored
from deadpan.files.rows import read_rows


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="labelled rows")
    flags.add_output(parser)
    goal = parser.add_mutually_exclusive_group()
    goal.add_argument(
        "--false-alarm-rate",
        type=flags.share,
        default=0.05,
        help="the share of sincere replies that may be flagged (default: 0.05)",
    )
    goal.add_argument(
        "--precision", type=flags.share, help="the share of flagged replies that must be sarcastic"
    )
    parser.add_argument(
        "--base-rate", type=flags.share, help="the share of sarcasm in your real traffic"
    )
    parser.add_argument(
        "--ordinary", type=Path, metavar="FILE", help="everyday replies to count false alarms on"
    )
    flags.add_language(parser, "whose model to calibrate (default: that of --model, or en)")
    flags.add_columns(parser)
    flags.add_settings(parser)


def run(arguments: Namespace) -> None:
    from deadpan_export import calibrate, folders

    if arguments.ordinary and arguments.precision:
        raise InputError("--ordinary goes with --false-alarm-rate; precision needs labelled rows")
    folders.check_replaceable(arguments.out)
    columns = flags.read_columns(arguments)
    rows = [row for path in arguments.files for row in read_rows(path, columns=columns)]
    calibrate.check_both_classes(rows, ", ".join(map(str, arguments.files)))
    everyday = arguments.ordinary and read_rows(
        arguments.ordinary, labelled=False, columns=replace(columns, label=None)
    )

    classifier = flags.load_classifier(arguments)
    model = classifier.models.chosen(arguments.language)
    language = model.manifest.language
    scored = Scored.of(classifier, rows, language=language)
    ordinary = Scored.of(classifier, everyday, language=language).log_odds if everyday else None
    target = calibrate.Target(arguments.false_alarm_rate, arguments.precision, arguments.base_rate)
    fitted = calibrate.fit(scored.labels, scored.log_odds, target, ordinary)

    # Different scores must not go out under the same version.
    digest = hashlib.sha256(fitted.model_dump_json().encode()).hexdigest()[:6]
    name = arguments.name or f"{model.manifest.model.partition('+')[0]}+{digest}"
    calibrate.write_calibrated(model.bundle, fitted, name, arguments.out)
    caught = fitted.probability(scored.log_odds[scored.labels]) >= fitted.threshold
    print(f"Wrote {name} to {arguments.out}. {fitted.method}")
    print(f"Threshold {fitted.threshold:.3f} catches {caught.mean():.1%} of the sarcastic rows.")
