"""Build the model that learns from a teacher."""

import json

import torch
from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoModel,
    AutoTokenizer,
    RobertaConfig,
    RobertaForSequenceClassification,
)

from deadpan.bundle import Outputs
from deadpan.encoder import BOS, PAD, SEP
from deadpan.errors import SetupError
from deadpan_export.checkpoint import NAMED, Checkpoint, explained
from deadpan_export.training.recipe import Recipe
from deadpan_export.training.start import load_start

_RIDGE = 1.0
_SHAPE = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")


def load_student(recipe: Recipe, teacher: Checkpoint) -> Checkpoint:
    if _is_bert(recipe.base):
        student = _transplant(recipe.base, teacher)
    else:
        student = load_start(recipe.base, recipe)[0]
        check_same_tokens(student, teacher)
    if recipe.layers:
        _keep_layers(student, recipe.layers)
    return student


class BorrowedWords(nn.Module):
    """Adds a learnt map of the teacher's word table to the student's, so rare words improve too."""

    def __init__(self, teacher_words: Tensor, width: int) -> None:
        super().__init__()
        self.register_buffer("borrowed", teacher_words - teacher_words.mean(0), persistent=False)
        self.map = nn.Parameter(torch.zeros(teacher_words.shape[1], width))

    def forward(self, words: Tensor) -> Tensor:
        return words + 0.1 * (self.get_buffer("borrowed") @ self.map)


def _is_bert(source: str) -> bool:
    with explained(source):
        try:
            return source not in NAMED and AutoConfig.from_pretrained(source).model_type == "bert"
        except ValueError:  # an adapter, which has no config of its own
            return False


def check_same_tokens(student: Checkpoint, teacher: Checkpoint) -> None:
    if _vocabulary(student) != _vocabulary(teacher):
        raise SetupError("The base and its teacher use different tokens")


def _vocabulary(model: Checkpoint) -> object:
    return json.loads(model.tokenizer_json)["model"]["vocab"]


def _keep_layers(student: Checkpoint, count: int) -> None:
    encoder = student.model.base_model.encoder
    if count > len(encoder.layer):
        raise SetupError(f"--layers is {count}, but the student has only {len(encoder.layer)}")
    spread = torch.linspace(0, len(encoder.layer) - 1, count).round().int().tolist()
    encoder.layer = nn.ModuleList(encoder.layer[index] for index in spread)
    student.model.config.num_hidden_layers = count


@torch.no_grad()
def _transplant(source: str, teacher: Checkpoint) -> Checkpoint:
    """A small BERT's layers under the teacher's vocabulary, since RoBERTa has no small sizes."""
    vocabulary = _vocabulary(teacher)
    if not isinstance(vocabulary, dict):
        raise SetupError("A BERT student needs a teacher with RoBERTa's own tokenizer")
    with explained(source):
        bert, pieces = (
            AutoModel.from_pretrained(source),
            AutoTokenizer.from_pretrained(source).vocab,
        )
    taught = teacher.model.get_input_embeddings().weight.cpu()
    config = RobertaConfig(
        **{name: getattr(bert.config, name) for name in _SHAPE},
        vocab_size=len(taught),
        max_position_embeddings=bert.config.max_position_embeddings + PAD + 1,
        type_vocab_size=1,
        layer_norm_eps=1e-5,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )
    model = RobertaForSequenceClassification(config)
    model.roberta.encoder.load_state_dict(bert.encoder.state_dict())
    mine, theirs = model.roberta.embeddings, bert.embeddings
    mine.LayerNorm.load_state_dict(theirs.LayerNorm.state_dict())
    mine.position_embeddings.weight[PAD + 1 :] = theirs.position_embeddings.weight
    mine.token_type_embeddings.weight[0] = theirs.token_type_embeddings.weight[0]

    # Shared tokens keep BERT's vectors. A ridge regression on the teacher's gives the rest.
    shared = {BOS: pieces["[CLS]"], PAD: pieces["[PAD]"], SEP: pieces["[SEP]"]}
    for token, index in vocabulary.items():
        word = token.removeprefix("Ġ").lower()  # that letter stands for a leading space
        piece = f"##{word}" if word == token and word.isalpha() else word
        if piece in pieces:
            shared[index] = pieces[piece]
    features = torch.cat([taught, torch.ones(len(taught), 1)], dim=1)
    x, y = features[list(shared)], theirs.word_embeddings.weight[list(shared.values())]
    words = features @ torch.linalg.solve(x.T @ x + _RIDGE * torch.eye(x.shape[1]), x.T @ y)
    words[list(shared)] = y
    mine.word_embeddings.weight.copy_(words)
    return Checkpoint(model, teacher.tokenizer_json, Outputs(activation="sigmoid", sarcastic=0))
