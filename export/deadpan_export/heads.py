"""Work out which of a classifier's outputs means sarcasm, and never guess."""

from typing import Literal

from transformers import PretrainedConfig

from deadpan.bundle import Outputs
from deadpan.errors import SetupError

Activation = Literal["sigmoid", "softmax"]

IRONY_LABEL = "irony_not_sarcasm"
# In order of preference: irony stands in for sarcasm only where a model has no other label.
_POSITIVE_NAMES = ({"sarcastic", "sarcasm", "is_sarcastic"}, {"ironic", "irony"})


class UnknownHeadError(SetupError):
    """The model has no head, or none known to mean sarcasm. Training gives it a new one."""


def read_outputs(
    config: PretrainedConfig, positive_label: str | None, activation: Activation | None
) -> Outputs:
    labels = [config.id2label[index].lower() for index in range(config.num_labels)]
    if config.problem_type == "regression" and activation is None:
        raise UnknownHeadError(
            "This model is a regressor; if its output is a logit, give --activation"
        )
    # Transformers' own rule.
    independent = config.problem_type == "multi_label_classification" or len(labels) == 1
    activation = activation or ("sigmoid" if independent else "softmax")
    if activation == "softmax" and len(labels) == 1:
        raise SetupError("A softmax needs two outputs, and this model has one")
    return Outputs(
        activation=activation,
        sarcastic=_positive_index(labels, positive_label),
        irony=labels.index(IRONY_LABEL) if IRONY_LABEL in labels else None,
    )


def _positive_index(labels: list[str], asked: str | None) -> int:
    choices = ", ".join(f"{index} ({label})" for index, label in enumerate(labels))
    if asked is not None:
        if labels.count(asked.lower()) == 1:
            return labels.index(asked.lower())
        if asked.isdecimal() and int(asked) < len(labels):
            return int(asked)
        raise SetupError(f"--positive-label {asked} is not one of the outputs: {choices}")
    for names in _POSITIVE_NAMES:
        found = [index for index, label in enumerate(labels) if label in names]
        if len(found) == 1:
            return found[0]
        if found:
            break
    raise UnknownHeadError(
        f"The config does not say which output means sarcasm. Give --positive-label: {choices}"
    )
