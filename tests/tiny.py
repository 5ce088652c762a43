"""A RoBERTa small enough to export and train in seconds."""

import shutil

import torch
from transformers import RobertaConfig, RobertaForSequenceClassification

from deadpan.bundle import SHIPPED, TOKENIZER

SHAPE = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}


def save_tiny(folder, kind=RobertaForSequenceClassification, **changes):
    torch.manual_seed(0)
    fields = {"num_hidden_layers": 2, "initializer_range": 0.2} | SHAPE | changes
    config = RobertaConfig(
        vocab_size=50265, max_position_embeddings=130, type_vocab_size=1, **fields
    )
    kind(config).save_pretrained(folder)
    shutil.copyfile(SHIPPED / TOKENIZER, folder / TOKENIZER)
    return folder
