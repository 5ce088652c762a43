"""Liveness and readiness, agreed between the processes that share a port."""

from collections.abc import Callable, MutableSequence
from dataclasses import dataclass, field

from deadpan.errors import DeadpanError


@dataclass
class Health:
    """A probe reaches any one process, so each posts its state on a board that all can read."""

    fault: Callable[[], str | None]
    board: MutableSequence[int] = field(default_factory=lambda: [0])
    place: int = 0
    draining: bool = False

    def post(self) -> None:
        self.board[self.place] = self.fault() is not None

    def check_live(self) -> None:
        self.post()
        if any(self.board):
            raise DeadpanError(self.fault() or "Another server process cannot score")

    def check_ready(self) -> None:
        if self.draining:
            raise DeadpanError("Shutting down")
        self.check_live()
