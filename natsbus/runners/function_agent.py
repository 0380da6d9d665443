"""A Python function as an agent, which is what `Bus.serve` runs."""

import logging

from natsbus.client.bus import Bus, Handler
from natsbus.protocol.errors import BusError
from natsbus.runners.run_limits import RunLimits
from natsbus.runners.runner import Runner
from natsbus.runners.workers import FunctionWorker

log = logging.getLogger("natsbus")


async def serve(bus: Bus, handler: Handler, about: str, jobs: int, runs: int | None) -> None:
    if not callable(handler):
        raise BusError(
            "invalid", "`handler` is no function.", "Give one that takes an entry and returns a text."
        )
    for name, value in (("jobs", jobs), ("runs", 1 if runs is None else runs)):
        if not isinstance(value, int) or value < 1:
            raise BusError("invalid", f"`{name}` is wrong. It must be 1 or more.", "Give a whole number.")
    limits = RunLimits(runs) if runs else None
    runner = Runner(
        bus.named(bus.name), FunctionWorker(handler), log.info, about=about, jobs=jobs, limits=limits
    )
    ending = await runner.run()
    problem = (
        f"Another runner has taken over the name {bus.name}." if ending == "superseded" else "It has paused."
    )
    raise BusError("conflict", problem, "Start it again, under a name of its own.")
