from argparse import ArgumentParser, Namespace

from deadpan.commands import flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "checkpoint", help="`large`, or a RoBERTa classifier or PEFT adapter: a folder or hub name"
    )
    flags.add_output(parser)
    parser.add_argument(
        "--positive-label", metavar="LABEL", help="the name or index of the output for sarcasm"
    )
    parser.add_argument(
        "--activation",
        choices=["sigmoid", "softmax"],
        help="how the outputs are read (default: what the config says)",
    )


def run(arguments: Namespace) -> None:
    from deadpan_export import checkpoint, export, folders

    folders.check_replaceable(arguments.out)
    loaded = checkpoint.load(arguments.checkpoint, arguments.positive_label, arguments.activation)
    exported = export.export(loaded, arguments.out, arguments.name)
    manifest, outputs = exported.manifest, exported.manifest.outputs
    gaps = ", ".join(f"{graph} {gap:.4f}" for graph, gap in exported.gaps.items())
    print(f"Wrote {manifest.model} to {arguments.out}.")
    print(f"Sarcasm is output {outputs.sarcastic} of a {outputs.activation} head.")
    print(f"Mean gap in probability to PyTorch: {gaps}.")
    print(f"{manifest.calibration.method} Threshold {manifest.calibration.threshold:.3f}.")
