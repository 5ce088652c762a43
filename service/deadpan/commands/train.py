from argparse import ArgumentParser, Namespace

from deadpan.bundle import FILES, Bundle
from deadpan.commands import training
from deadpan.evaluation import Summary


def add_arguments(parser: ArgumentParser) -> None:
    training.add_arguments(parser, "labelled rows")
    parser.add_argument("--kind", choices=list(FILES), help="default: transformer")
    parser.add_argument(
        "--lora-rank", type=int, metavar="RANK", help="train a LoRA adapter, not every weight"
    )
    parser.add_argument("--teacher", help="whose scores anchored rows keep (default: the base's)")
    parser.add_argument("--runs", type=int, help="average the weights of this many seeds")


def run(arguments: Namespace) -> None:
    recipe, data = training.prepare(arguments, labelled=True)
    before = after = None
    if recipe.kind == "ngrams":
        from deadpan_export.training.ngrams import train_ngrams

        after = train_ngrams(recipe, data, arguments.out)
    elif recipe.kind == "history":
        from deadpan_export.training.history import train_history

        before, after = train_history(recipe, data, arguments.out)
    else:
        from deadpan_export.training.train import train

        before, after = train(recipe, data, arguments.out, arguments.checkpoint)
    if after:
        _compare(before, after)
    manifest = Bundle.open(arguments.out).manifest
    print(f"Wrote {manifest.model} to {arguments.out}. {manifest.calibration.method}")
    print(f"Serve it with: deadpan serve --model {arguments.out}")


def _compare(before: Summary | None, after: Summary) -> None:
    print(f"\n{'Held-out rows, at probability 0.5':<36}before  after")
    fields = {"macro F1": "f1", "AUC": "auc", "calibration error": "calibration_error"}
    for label, field in fields.items():
        old = f"{getattr(before, field):.3f}" if before else "-"
        print(f"  {label:<34}{old:<8}{getattr(after, field):.3f}")
    if before and (after.auc or 0) < (before.auc or 0):
        print("The model that you started from ranks these rows better than the new one.")
