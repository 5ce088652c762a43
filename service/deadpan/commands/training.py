"""What `train` and `distil` have in common."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from deadpan.commands import flags
from deadpan.errors import SetupError
from deadpan.schema import UNDETERMINED

if TYPE_CHECKING:
    from deadpan_export.training.data import Data
    from deadpan_export.training.recipe import Recipe


def add_arguments(parser: ArgumentParser, rows: str) -> None:
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help=rows)
    flags.add_output(parser)
    add = parser.add_argument
    add("--recipe", type=Path, metavar="TOML", help="settings and files; flags override it")
    add("--data", type=Path, metavar="DIR", dest="folder", help="the recipe's {data} folder")
    add("--base", help="small (the default), large, a bundle, a checkpoint or a hub name")
    add("--validation", type=Path, action="append", metavar="FILE", help="default: 15%% of threads")
    add("--epochs", type=float, help="default: 3")
    add("--learning-rate", type=float, help="default: set from the model's size")
    add("--batch-size", type=int, help="default: 32")
    add("--width", type=int, help="first narrow the feed-forward layers to this")
    add("--seed", type=int, help="default: 0")
    add("--device", choices=["auto", "cpu", "cuda"], help="default: auto")
    add("--checkpoint", type=Path, metavar="DIR", help="also save the unquantised model or adapter")
    flags.add_language(parser, "the language of the rows and the new bundle (default: the base's)")
    flags.add_columns(parser)


def prepare(arguments: Namespace, *, labelled: bool) -> "tuple[Recipe, Data]":
    """Check everything that can be checked before PyTorch loads."""
    from deadpan_export import folders
    from deadpan_export.training import data
    from deadpan_export.training.recipe import Recipe, Source, read_recipe

    folders.check_replaceable(arguments.out)
    if keep := arguments.checkpoint:
        if keep.exists() and any(keep.iterdir()):
            raise SetupError(f"{keep} is not empty; --checkpoint takes a new folder")
        if keep.resolve().is_relative_to(arguments.out.resolve()):
            raise SetupError("--checkpoint must lie outside --out")
    given = {name: getattr(arguments, name, None) for name in Recipe.model_fields}
    changes = {name: value for name, value in given.items() if value is not None}
    changes["data"] = [
        Source(
            file=file,
            labels="sarcasm" if labelled else "none",
            columns=flags.read_columns(arguments),
        )
        for file in arguments.files
    ]
    changes["columns"] = flags.read_columns(arguments)
    recipe = read_recipe(arguments.recipe, arguments.folder, changes)
    if recipe.kind != "transformer" and (arguments.checkpoint or not labelled):
        raise SetupError(f"The kind {recipe.kind} has no checkpoint, and cannot be distilled")
    only_recognises = (recipe.kind, recipe.language) == ("ngrams", UNDETERMINED)
    rows = data.load(recipe, labelled=labelled and not only_recognises)
    count = sum(len(examples) for examples, _ in rows.sources)
    print(f"{count} rows to train on, {len(rows.held_out)} held out", flush=True)
    return recipe, rows
