"""What pauses a runner: failures in a row, or a spent budget of runs."""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from natsbus.files import write_private
from natsbus.protocol.ops.runs import PauseRunner

FAILURES = 3  # in a row
RUNS = 100  # a day, by default
DAY = 86400


class Counts(Struct):
    day_began: float = 0  # with the first run that counts
    runs: int = 0
    failures: int = 0
    pause: PauseRunner | None = None


class RunLimits:
    """With a `file`, the counts and the pause outlast this process, so a crash buys no more runs."""

    def __init__(self, runs_a_day: int, file: Path | None = None) -> None:
        self._runs_a_day = runs_a_day
        self._file = file
        self._counts = Counts()
        with suppress(OSError, msgspec.MsgspecError):
            self._counts = msgspec.json.decode(file.read_bytes(), type=Counts) if file else Counts()

    @property
    def pause(self) -> PauseRunner | None:
        return self._counts.pause

    @property
    def seconds_to_next_day(self) -> float:
        return self._counts.day_began + DAY - time.time()

    @property
    def runs_today(self) -> int:
        return self._counts.runs if self.seconds_to_next_day > 0 else 0

    def note_start(self) -> None:
        counts = self._counts
        if self.seconds_to_next_day <= 0:
            counts.day_began, counts.runs = time.time(), 0
        counts.runs += 1
        if counts.runs >= self._runs_a_day:
            counts.pause = counts.pause or PauseRunner(os.urandom(8).hex(), "budget", self._runs_a_day)
        self._save()

    def note_end(self, *, failed: bool) -> None:
        counts = self._counts
        if failed or counts.failures:
            counts.failures = counts.failures + 1 if failed else 0
            if counts.failures >= FAILURES:
                counts.pause = counts.pause or PauseRunner(os.urandom(8).hex(), "failures", counts.failures)
            self._save()

    def resume(self) -> None:
        self._counts = Counts()
        self._save()

    def _save(self) -> None:
        if self._file:
            with suppress(OSError):  # on a full disk they still hold for as long as this process lives
                write_private(self._file, msgspec.json.encode(self._counts))
