from argparse import ArgumentParser, Namespace

from deadpan.commands import flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("response", help="the reply's text")
    parser.add_argument(
        "--context",
        action="append",
        default=[],
        metavar="TURN",
        help="a prior turn; repeat it, oldest first",
    )
    parser.add_argument("--threshold", type=flags.probability, help="replaces the model's")
    flags.add_settings(parser)


def run(arguments: Namespace) -> None:
    classifier = flags.load_classifier(arguments)
    result = classifier.classify(
        arguments.response, arguments.context, threshold=arguments.threshold
    )
    print(result.model_dump_json())
