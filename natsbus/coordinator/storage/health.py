"""What has gone wrong in this term: damage that was met, and background jobs that fail.

A log file cannot be erased, so its lines name a room by its key. A checkup gives the id.
"""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

import structlog

FAILURES_TO_REPORT = 3  # in a row
FORGET_SECONDS = 60  # after a job's last failure

log = structlog.get_logger()


@dataclass(slots=True)
class JobFailure:
    job: str
    error: str
    count: int
    at: float  # monotonic, of the latest

    @property
    def is_recent(self) -> bool:
        return monotonic() - self.at < FORGET_SECONDS


class SiteHealth:
    def __init__(self) -> None:
        self.damage: dict[str, list[str]] = {}  # by room, what its log has lost
        self.key_of: Callable[[str], str] = lambda _: ""  # a room's key by its id, where that is known
        self.rebuilt = 0  # how many derived values were bad, and were made again
        self.last_notes: dict[tuple[str, str], str] = {}  # by person and URL, why the last one failed, or ""
        self._failures: dict[tuple[str, str], JobFailure] = {}  # by job and room

    def note_loss(self, room: str, what: str) -> None:
        """Note that something is gone from a room's log."""
        losses = self.damage.setdefault(room, [])
        if what not in losses:
            losses.append(what)
            log.error("the log is damaged", room_key=self.key_of(room), lost=what)

    def note_bad_value(self, bucket: str, key: str) -> None:
        self.rebuilt += 1
        log.warning("a derived value is damaged, and is made again", bucket=bucket, key=key)

    def note_failure(self, job: str, error: Exception, room: str = "") -> int:
        """Log a job's failure unless it only repeats the last one, and give how many there were in a row."""
        text = f"{type(error).__name__}: {error}"
        earlier = self._failures.get((job, room))
        if not earlier or earlier.error != text:
            key, trace = self.key_of(room), "".join(traceback.format_exception(error))
            trace = trace.replace(room, key) if room else trace
            log.warning("a background job failed", job=job, room_key=key, exception=trace)
        count = earlier.count + 1 if earlier and earlier.is_recent else 1
        self._failures[job, room] = JobFailure(f"{job} in {room}" if room else job, text, count, monotonic())
        return count

    def note_success(self, job: str, room: str = "") -> None:
        self._failures.pop((job, room), None)

    def forget(self, room: str) -> None:
        self.damage.pop(room, None)
        self._failures = {key: failure for key, failure in self._failures.items() if key[1] != room}

    def failing_jobs(self) -> list[JobFailure]:
        return [
            each for each in self._failures.values() if each.count >= FAILURES_TO_REPORT and each.is_recent
        ]
