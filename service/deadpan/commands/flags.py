"""Flags that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from deadpan.classifier import Classifier
from deadpan.errors import SetupError, describe
from deadpan.files.records import Columns
from deadpan.schema import language_code
from deadpan.settings import ModelSettings

Settings = TypeVar("Settings", bound=ModelSettings)


def add_settings(parser: ArgumentParser, settings: type[ModelSettings] = ModelSettings) -> None:
    group = parser.add_argument_group("settings", "Each is also a variable, as DEADPAN_DEVICE is.")
    for name, field in settings.model_fields.items():
        options: dict[str, Any] = {"help": field.description}
        if field.annotation is bool:
            options |= {"nargs": "?", "const": "true", "metavar": "BOOL"}
        elif name == "model":
            options |= {"action": "append", "metavar": "DIR"}
        elif field.default:
            options["help"] += f" (default: {field.default})"
        group.add_argument(f"--{name.replace('_', '-')}", **options)


def read_settings(arguments: Namespace, settings: type[Settings]) -> Settings:
    flags = {name: getattr(arguments, name) for name in settings.model_fields}
    try:
        return settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        raise SetupError(describe(error)) from None


def load_classifier(arguments: Namespace) -> Classifier:
    return Classifier.from_settings(read_settings(arguments, ModelSettings))


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new bundle")
    parser.add_argument("--name", help="the model version that its results will report")


def add_language(parser: ArgumentParser, meaning: str = "default: detected in each reply") -> None:
    parser.add_argument("--language", type=language, metavar="CODE", help=meaning)


def add_columns(parser: ArgumentParser, *, labelled: bool = True) -> None:
    add = parser.add_argument_group("columns", "For files with names of their own.").add_argument
    add("--text-column", metavar="NAME", help="default: response or text")
    add("--context-column", action="append", metavar="NAME", help="repeat it, oldest turn first")
    add("--id-column", metavar="NAME", help="default: id")
    add("--parent-column", metavar="NAME", help="default: parent_id")
    if labelled:
        add("--label-column", metavar="NAME", help="default: label")


def read_columns(arguments: Namespace) -> Columns:
    return Columns(
        text=arguments.text_column,
        context=tuple(arguments.context_column or ()),
        label=getattr(arguments, "label_column", None),
        id=arguments.id_column,
        parent=arguments.parent_column,
    )


def language(text: str) -> str:
    try:
        return language_code(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError("must be from 0 to 1")
    return float(text)


def share(text: str) -> float:
    if not 0 < float(text) < 1:
        raise ArgumentTypeError("must be above 0 and below 1, such as 0.05")
    return float(text)
