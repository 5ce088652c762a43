"""A Transformers classifier as a peer would run it."""

import torch
from texts import TOKENS, joined
from transformers import AutoModelForSequenceClassification, AutoTokenizer


class Model:
    def __init__(self, checkpoint: str, device: str = "cpu") -> None:
        dtype = torch.float16 if device == "cuda" else torch.float32
        self._tokenizer = AutoTokenizer.from_pretrained(checkpoint)
        self._model = AutoModelForSequenceClassification.from_pretrained(checkpoint, dtype=dtype)
        self._model.to(device).eval()

    @torch.inference_mode()
    def score(self, items: list[dict]) -> list[dict]:
        texts = [joined(item) for item in items]
        ids = self._tokenizer(
            texts, truncation=True, max_length=TOKENS, padding=True, return_tensors="pt"
        )
        logits = self._model(**ids.to(self._model.device)).logits
        return [{"probability": value} for value in logits[:, 0].float().sigmoid().tolist()]
