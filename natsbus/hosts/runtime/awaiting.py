"""Waiting for this machine's agents to list themselves with a hub that has just started."""

import asyncio
from contextlib import suppress

from natsbus.client.bus import Bus
from natsbus.client.retry import BRIEF
from natsbus.hosts.runtime.agents import KnownAgents
from natsbus.hub.layout import Hub
from natsbus.hub.process import pidfiles
from natsbus.protocol.errors import BusError
from natsbus.settings import Settings
from natsbus.sites import known_sites

LISTING_SECONDS = 3  # within which an agent lists itself once the hub is up


async def until_listed(bus: Bus, names: set[str]) -> None:
    while names - {agent.name for agent in (await bus.agents()).agents if agent.state != "offline"}:
        await asyncio.sleep(0.1)


async def await_agents_if_starting(bus: Bus) -> None:
    """For a command that needs the directory. If it starts the hub, the running agents are not there yet."""
    if not (running := _running_without_hub(bus.settings)):
        return
    await bus.site()  # which starts the hub
    # Another bus looks, so that the command's own result still says that a site was made.
    async with Bus(bus.settings, start_hub=False, patience=BRIEF) as onlooker:
        with suppress(TimeoutError, BusError):
            await onlooker.ping()
            await asyncio.wait_for(until_listed(onlooker, running), LISTING_SECONDS)


def _running_without_hub(settings: Settings) -> set[str]:
    """The agents that wait for this machine's own hub to start."""
    with suppress(OSError, BusError):  # a sandbox may forbid the locks, and the command reports a bad site
        default = next(iter(known_sites(settings).values()), None)
        if (not default or default.local) and not pidfiles.holder(Hub(settings.home), "supervisor"):
            return KnownAgents(settings.home).running()
    return set()
