"""Counting requests, and NATS service discovery for `nats micro ls` and `nats micro stats natsbus`.

nats-py's own service API hides a request's reply subject, which the dispatcher must check.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from msgspec import json
from nats.aio.client import Client
from nats.aio.msg import Msg

from natsbus import __version__
from natsbus.coordinator.gate.access import HANDLERS

NAME = "natsbus"
LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)  # seconds


@dataclass(slots=True)
class RequestCounts:
    """One operation's requests since this process started, for the metrics."""

    by_outcome: Counter[str] = field(default_factory=Counter)  # "ok", or an error's code
    by_latency: Counter[int] = field(default_factory=Counter)  # by the index of the first bound that fits
    seconds: float = 0


REQUESTS: defaultdict[tuple[str, str], RequestCounts] = defaultdict(RequestCounts)  # by site and verb


@dataclass(slots=True)
class EndpointStats:
    num_requests: int = 0
    num_errors: int = 0
    last_error: str = ""
    processing_time: int = 0  # nanoseconds; a wait's includes the time that it was parked
    average_processing_time: int = 0


class MicroService:
    def __init__(self, connection: Client, site: str, holder: str) -> None:
        self._connection = connection
        self._site = site
        self._holder = holder
        self._started = datetime.now(UTC)
        self._figures = {verb: EndpointStats() for verb in sorted(HANDLERS)}

    async def start(self) -> None:
        for question in ("PING", "INFO", "STATS"):
            for scope in ("", f".{NAME}", f".{NAME}.{self._holder}"):
                await self._connection.subscribe(f"$SRV.{question}{scope}", cb=self._answer)

    def count(self, verb: str, seconds: float, error: str) -> None:
        counts = REQUESTS[self._site, verb]
        counts.by_outcome[error or "ok"] += 1
        counts.by_latency[bisect_left(LATENCY_BOUNDS, seconds)] += 1
        counts.seconds += seconds
        figures = self._figures[verb]
        figures.num_requests += 1
        figures.num_errors += bool(error)
        figures.last_error = error or figures.last_error
        figures.processing_time += int(seconds * 1e9)
        figures.average_processing_time = figures.processing_time // figures.num_requests

    async def _answer(self, message: Msg) -> None:
        question = message.subject.split(".")[1].lower()
        answer: dict[str, object] = {"type": f"io.nats.micro.v1.{question}_response", "name": NAME}
        answer |= {"id": self._holder, "version": __version__, "metadata": {"site": self._site}}
        endpoints = [
            {"name": v, "subject": f"natsbus.cmd.{self._site}.*.*.{v}", "queue_group": ""}
            for v in self._figures
        ]
        if question == "info":
            answer |= {"description": "The coordinator of a natsbus site", "endpoints": endpoints}
        elif question == "stats":
            answer |= {
                "started": self._started,
                "endpoints": [e | asdict(self._figures[e["name"]]) for e in endpoints],
            }
        if message.reply.startswith("_INBOX."):
            await self._connection.publish(message.reply, json.encode(answer))
