from argparse import ArgumentParser, Namespace

from deadpan.bundle import Bundle
from deadpan.commands import training


def add_arguments(parser: ArgumentParser) -> None:
    training.add_arguments(parser, "labelled rows")
    parser.add_argument(
        "--lora-rank", type=int, metavar="RANK", help="train a LoRA adapter, not every weight"
    )
    parser.add_argument("--width", type=int, help="first narrow the feed-forward layers to this")
    parser.add_argument("--teacher", help="whose scores anchored rows keep (default: the base's)")
    parser.add_argument("--runs", type=int, help="average the weights of this many seeds")


def run(arguments: Namespace) -> None:
    recipe, data = training.prepare(arguments, labelled=True)
    from deadpan_export.training.train import train

    before, after = train(recipe, data, arguments.out, arguments.checkpoint)
    print(f"\n{'Held-out rows, at probability 0.5':<36}before  after")
    for label, field in {
        "macro F1": "f1",
        "AUC": "auc",
        "calibration error": "calibration_error",
    }.items():
        old = f"{getattr(before, field):.3f}" if before else "-"
        print(f"  {label:<34}{old:<8}{getattr(after, field):.3f}")
    if before and (after.auc or 0) < (before.auc or 0):
        print("The model that you started from ranks these rows better than the new one.")
    manifest = Bundle.open(arguments.out).manifest
    print(f"Wrote {manifest.model} to {arguments.out}. {manifest.calibration.method}")
    print(f"Serve it with: deadpan serve --model {arguments.out}")
