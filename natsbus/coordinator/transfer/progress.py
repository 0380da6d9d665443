"""Saying how far long work has come."""

from collections.abc import Callable
from time import monotonic


class Progress:
    """It says a line at most once a second, so a quick job says nothing."""

    def __init__(self, say: Callable[[str], None] = lambda _: None) -> None:
        self._say = say
        self._step = ""
        self._done = self._total = 0
        self._said_at = monotonic()

    @property
    def line(self) -> str:
        return f"{self._step}: {min(100, 100 * self._done // self._total)}%" if self._total else self._step

    def begin(self, step: str, total: int = 0) -> None:
        self._step, self._done, self._total = step, 0, total
        self.advance(0)

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if monotonic() - self._said_at >= 1:
            self._said_at = monotonic()
            self._say(self.line)
