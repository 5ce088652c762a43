"""Every batch of a run, as a dataset. Batch N is the same after a restart, so resuming is exact."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, groupby

import torch
from torch.nn.utils.rnn import pad_sequence

from deadpan.encoder import PAD, Encoder
from deadpan_export.training import views
from deadpan_export.training.data import Data, Example, example
from deadpan_export.training.recipe import Recipe

Batch = dict[str, torch.Tensor]

_GROUP = 24  # batches sorted by length together: enough that there is little padding
_SAMPLE_ROWS = 4000
LANES = 8  # groups that take turns, so that each of that many loaders makes only its own


class Batches(torch.utils.data.Dataset[Batch]):
    def __init__(
        self,
        rows: Sequence[Example],
        encoder: Encoder,
        size: int,
        view: Callable[[Example, random.Random], Example] = lambda row, _: row,
        seed: int = 0,
    ) -> None:
        self._rows, self._encoder, self._size = rows, encoder, size
        self._view, self._seed = view, seed
        self._group = lru_cache(maxsize=LANES)(self._make_group)
        places = (divmod(index, _GROUP) for index in range(math.ceil(len(rows) / size)))
        self._places = sorted(places, key=lambda place: (place[0] // LANES, place[1]))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> Batch:
        group, place = self._places[index]
        return self._group(group)[place]

    def sample(self) -> list[torch.Tensor]:
        """The token ids of the first few batches."""
        count = min(len(self), _SAMPLE_ROWS // self._size + 1)
        return [self[index]["input_ids"] for index in range(count)]

    def _make_group(self, number: int) -> list[Batch]:
        rng, span = random.Random(f"{self._seed}/{number}"), _GROUP * self._size
        rows = self._rows[number * span : (number + 1) * span]
        families = [[self._encode(row, rng) for row in family] for family in _families(rows)]
        families.sort(key=lambda family: max(len(ids) for ids, _ in family))
        encoded = list(chain.from_iterable(families))
        batches = [_collate(encoded[i : i + self._size]) for i in range(0, len(rows), self._size)]
        rng.shuffle(batches)
        return batches

    def _encode(self, row: Example, rng: random.Random) -> tuple[list[int], Example]:
        row = self._view(row, rng)
        return self._encoder.encode(row.response, row.context).ids, row


def training_batches(data: Data, encoder: Encoder, recipe: Recipe, *, remix: bool) -> Batches:
    rng, rows = random.Random(recipe.seed), list[Example]()
    sources = [(_families(examples), repeat) for examples, repeat in data.sources]
    for epoch in range(math.ceil(recipe.epochs)):
        mix: list[list[Example]] = []
        for families, repeat in sources:
            whole, part = divmod(repeat * min(1, recipe.epochs - epoch), 1)
            mix += families * int(whole) + rng.sample(families, math.ceil(part * len(families)))
        rng.shuffle(mix)
        rows += chain.from_iterable(mix)

    def view(row: Example, rng: random.Random) -> Example:
        row = views.remix(row, rng.choice(rows), rng) if remix else row
        return views.vary(row, rng) if recipe.vary else row

    return Batches(rows, encoder, recipe.batch_size, view, recipe.seed)


def held_out_batches(data: Data, encoder: Encoder, recipe: Recipe) -> Batches:
    files = enumerate(data.validation)
    rows = [replace(example(row), file=file) for file, part in files for row in part]
    return Batches(rows, encoder, recipe.batch_size)


def _families(rows: Sequence[Example]) -> list[list[Example]]:
    """Neighbouring rows with one reply share a batch, where only their contexts tell them apart."""
    runs = [list(run) for _, run in groupby(rows, key=lambda row: row.response)]
    return [run[i : i + 2] for run in runs for i in range(0, len(run), 2)]


def pad(rows: list[list[int]]) -> torch.Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=PAD)


def _collate(encoded: list[tuple[list[int], Example]]) -> Batch:
    return {
        "input_ids": pad([ids for ids, _ in encoded]),
        "labels": torch.tensor([(r.sarcastic, r.irony, r.anchor, r.file) for _, r in encoded]),
    }
