"""Group waiting rows into batches of similar length."""

from collections import defaultdict, deque
from collections.abc import Hashable
from itertools import count
from typing import Generic, TypeVar

Row = TypeVar("Row")


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


class Buckets(Generic[Row]):
    """Rows filed by model and padded length. The oldest always leaves first, so none can starve."""

    def __init__(self, length_step: int, batch_tokens: int) -> None:
        self._length_step = length_step
        self._batch_tokens = batch_tokens
        self._buckets: dict[tuple[int, Hashable], deque[tuple[int, Row]]] = defaultdict(deque)
        self._arrivals = count()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, row: Row, length: int, model: Hashable = None) -> None:
        key = round_up(length, self._length_step), model
        self._buckets[key].append((next(self._arrivals), row))
        self._size += 1

    def take(self) -> list[Row]:
        """The oldest row, with as many others from its bucket as the token budget allows."""
        key, bucket = min(self._buckets.items(), key=lambda entry: entry[1][0][0])
        batch = [bucket.popleft()[1] for _ in range(min(len(bucket), self._batch_tokens // key[0]))]
        if not bucket:
            del self._buckets[key]
        self._size -= len(batch)
        return batch
