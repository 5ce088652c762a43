"""Load a RoBERTa classifier into PyTorch from a checkpoint, an adapter or a bundle."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from peft import PeftConfig, PeftModel, load_peft_weights
from pydantic import BaseModel
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PretrainedConfig,
    PreTrainedModel,
)
from transformers.utils import find_adapter_config_file

from deadpan.bundle import (
    CONFIG,
    MANIFEST,
    SHIPPED,
    TOKENIZER,
    WEIGHTS,
    Bundle,
    Calibration,
    Outputs,
)
from deadpan.encoder import BOS, PAD, SEP, Encoder, Layout
from deadpan.errors import DeadpanError, SetupError, first_line
from deadpan.schema import ENGLISH, Language
from deadpan_export import weights
from deadpan_export.heads import IRONY_LABEL, Activation, UnknownHeadError, read_outputs

NAMED = {"small": SHIPPED, "large": Path(__file__).parent / "models" / "large"}
NOTES = "deadpan.json"
_FAMILY = ("roberta", "xlm-roberta")

# Its advice about fresh heads is noise here: `_load_transformers` checks that itself.
transformers.logging.set_verbosity_error()


class Notes(BaseModel):
    """What a Transformers folder does not record. A `deadpan.json` beside it may."""

    model: str | None = None
    language: Language = ENGLISH
    layout: Layout = Layout()
    calibration: Calibration = Calibration()

    def write(self, folder: Path) -> None:
        (folder / NOTES).write_text(self.model_dump_json(indent=2) + "\n", "utf-8")


@dataclass
class Checkpoint:
    model: PreTrainedModel
    tokenizer_json: str
    outputs: Outputs
    notes: Notes = field(default_factory=Notes)
    plain: bool = False  # Transformers can load these weights itself, so an adapter can name them

    def encoder(self) -> Encoder:
        return Encoder(self.tokenizer_json, self.notes.layout)

    def set_outputs(self, *, irony: bool) -> None:
        """Declare the head as Deadpan's two sigmoids, with the second in use or not."""
        self.outputs = Outputs(activation="sigmoid", sarcastic=0, irony=1 if irony else None)
        config = self.model.config
        config.id2label = {0: "sarcastic", 1: IRONY_LABEL if irony else "unused"}
        config.label2id = {label: index for index, label in config.id2label.items()}
        config.problem_type = "multi_label_classification"


def load(
    source: str,
    positive_label: str | None = None,
    activation: Activation | None = None,
    *,
    for_training: bool = False,
) -> Checkpoint:
    """`source` is `small`, `large`, a folder or a name on the Hugging Face hub."""
    source = str(NAMED.get(source, source))
    with explained(source):
        if (Path(source) / MANIFEST).exists():
            return _load_bundle(Bundle.open(Path(source)), for_training)
        if find_adapter_config_file(source):
            checkpoint = _load_adapter(source, positive_label, activation)
        else:
            model = _load_transformers(source, _config(source), fresh_head=False)
            outputs = read_outputs(model.config, positive_label, activation)
            checkpoint = Checkpoint(model, _tokenizer_json(source), outputs, plain=True)
        if (Path(source) / NOTES).exists():
            checkpoint.notes = Notes.model_validate_json((Path(source) / NOTES).read_bytes())
        return checkpoint


def load_with_fresh_head(source: str) -> Checkpoint:
    with explained(source):
        model = _load_transformers(source, _config(source), fresh_head=True)
        for layer in (model.classifier.dense, model.classifier.out_proj):
            layer.reset_parameters()  # whatever it was trained for, it was not this
        outputs = Outputs(activation="sigmoid", sarcastic=0)
        return Checkpoint(model, _tokenizer_json(source), outputs, plain=True)


def save(checkpoint: Checkpoint, model: PreTrainedModel | PeftModel, folder: Path) -> None:
    """Write `model`, the checkpoint's own or an adapter on it, in a form that `load` reads."""
    if isinstance(model, PeftModel):
        # As fp16, which halves an adapter and is still finer than the int8 that it ends in.
        halves = {name: value.half() for name, value in model.state_dict().items()}
        model.save_pretrained(str(folder), state_dict=halves, save_embedding_layers=False)
        checkpoint.model.config.to_json_file(folder / CONFIG)
    else:
        model.save_pretrained(folder)
        (folder / TOKENIZER).write_text(checkpoint.tokenizer_json, "utf-8")
    checkpoint.notes.write(folder)


@contextmanager
def explained(source: str) -> Iterator[None]:
    """Turn the libraries' many failures to load `source` into one line."""
    if source.startswith((".", "/", "~")) and not Path(source).is_dir():
        raise SetupError(f"{source} is not a folder")
    try:
        yield
    except DeadpanError:
        raise
    except (OSError, ValueError, RuntimeError, TypeError, SafetensorError) as error:
        raise SetupError(f"Cannot load {source}: {first_line(error)}") from error


def _load_bundle(bundle: Bundle, for_training: bool) -> Checkpoint:
    manifest = bundle.manifest
    if manifest.kind != "transformer":
        raise SetupError(f"{bundle.path} is of the kind {manifest.kind}, not a transformer")
    model = AutoModelForSequenceClassification.from_config(_config(str(bundle.path)))
    tensors = weights.read(bundle.path / WEIGHTS, dither=for_training)
    model.float().load_state_dict({name: torch.tensor(value) for name, value in tensors.items()})
    notes = Notes(**{name: getattr(manifest, name) for name in Notes.model_fields})
    tokenizer_json = (bundle.path / TOKENIZER).read_text("utf-8")
    return Checkpoint(model.eval(), tokenizer_json, manifest.outputs, notes)


def _load_adapter(
    source: str, positive_label: str | None, activation: Activation | None
) -> Checkpoint:
    base = PeftConfig.from_pretrained(source).base_model_name_or_path
    if not base:
        raise SetupError(f"The adapter {source} does not name its base model")
    tensors = load_peft_weights(source, device="cpu")
    head = next((v for k, v in tensors.items() if k.endswith("out_proj.weight")), None)
    described = (Path(source) / CONFIG).exists()
    config = _config(source if described else base)
    if head is not None:
        config.num_labels = len(head)
    outputs = read_outputs(config, positive_label, activation)
    if not (described or activation) and config.num_labels > 1 and outputs.sarcastic == 0:
        raise SetupError(
            f"The adapter {source} has no config.json to say how its outputs are read: give "
            "--activation sigmoid (independent logits, as Deadpan trains) or softmax"
        )
    model = _load_transformers(base, config, fresh_head=head is not None)
    merged = PeftModel.from_pretrained(model, source).merge_and_unload()
    has_tokenizer = (Path(source) / TOKENIZER).exists()
    return Checkpoint(merged.eval(), _tokenizer_json(source if has_tokenizer else base), outputs)


def _config(source: str, **changes: Any) -> PretrainedConfig:
    config: PretrainedConfig = AutoConfig.from_pretrained(source, **changes)
    if config.model_type not in _FAMILY:
        raise SetupError(f"{source} is a {config.model_type} model, not {' or '.join(_FAMILY)}")
    return config


def _load_transformers(source: str, config: PretrainedConfig, fresh_head: bool) -> PreTrainedModel:
    model: PreTrainedModel
    model, report = AutoModelForSequenceClassification.from_pretrained(
        source,
        config=config,
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
    )
    for name in [*report["missing_keys"], *report["mismatched_keys"]]:
        if not (fresh_head and name.startswith("classifier.")):
            raise UnknownHeadError(
                f"{source} is not a trained classifier: it lacks a fitting {name}"
            )
    return model.eval()


def _tokenizer_json(source: str) -> str:
    tokenizer = AutoTokenizer.from_pretrained(source)
    if tokenizer.convert_tokens_to_ids(["<s>", "<pad>", "</s>"]) != [BOS, PAD, SEP]:
        raise SetupError(f"The tokenizer of {source} lacks RoBERTa's <s>, <pad> and </s>")
    return str(tokenizer.backend_tokenizer.to_str())
