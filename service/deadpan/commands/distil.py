from argparse import ArgumentParser, Namespace

from deadpan.commands import training


def add_arguments(parser: ArgumentParser) -> None:
    training.add_arguments(parser, "conversations; they need no labels")
    parser.add_argument("--teacher", help="large (the default), small, a bundle or a checkpoint")
    parser.add_argument("--layers", type=int, help="keep only this many of the student's layers")


def run(arguments: Namespace) -> None:
    recipe, data = training.prepare(arguments, labelled=False)
    from deadpan_export.training.distil import distil

    before, after = distil(recipe, data, arguments.out, arguments.checkpoint)
    print(f"\nMean gap in probability to the teacher: {before:.3f} before, {after:.3f} after")
    print(f"Wrote {arguments.out}, with the teacher's calibration and threshold.")
