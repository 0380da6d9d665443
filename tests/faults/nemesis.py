"""The faults. Each begins on entry and is healed on exit."""

import asyncio
import os
import shutil
import signal
from contextlib import asynccontextmanager, suppress

HUB_FAULTS = ("kill server", "kill coordinator", "freeze server", "freeze coordinator")


def _signal(pid, number):
    with suppress(ProcessLookupError):
        if pid:
            os.kill(pid, number)


@asynccontextmanager
async def kill(pid):
    _signal(pid, signal.SIGKILL)
    yield


@asynccontextmanager
async def freeze(pid):
    _signal(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        _signal(pid, signal.SIGCONT)


@asynccontextmanager
async def cut(link):
    link.cut()
    yield
    link.heal()


@asynccontextmanager
async def blackhole(link):
    """What was held arrives afterwards, however late."""
    link.hold()
    yield
    link.heal()


@asynccontextmanager
async def drop_replies(link):
    link.hold("replies")
    yield
    link.cut()
    link.heal()


@asynccontextmanager
async def fill_disk(folder):
    """To the last byte."""
    ballast = folder / "ballast"
    with ballast.open("wb", buffering=0) as file, suppress(OSError):
        await asyncio.to_thread(
            os.posix_fallocate, file.fileno(), 0, max(shutil.disk_usage(folder).free - 2**20, 1)
        )
        file.seek(0, os.SEEK_END)
        while True:
            file.write(bytes(4096))
    try:
        yield
    finally:
        ballast.unlink(missing_ok=True)


@asynccontextmanager
async def skew(orders, seconds, publish):
    """The clock stays that wrong until the next skew."""
    orders.skew = seconds
    publish()
    yield


def catalogue(topology, agents, plan, publish, random):
    """By name, a function that aims the fault at random. A target that is between two lives gives None."""
    pick, faults = random.choice, {}
    victims = {
        "server": lambda: pick(topology.nodes).pid("server"),
        "coordinator": lambda: pick(topology.coordinators)(),
        "client": lambda: pick(agents).pid(),
    }
    for name, victim in victims.items():
        for fault in (kill, freeze):
            faults[f"{fault.__name__} {name}"] = lambda f=fault, v=victim: (pid := v()) and f(pid)
    for fault in (cut, blackhole, drop_replies):
        faults[fault.__name__.replace("_", " ")] = lambda f=fault: f(pick(pick(topology.links)))
    faults["skew clock"] = lambda: skew(
        pick([*plan.agents.values()]), random.uniform(-11, 11) * 3600, publish
    )
    if topology.disks:
        faults["fill disk"] = lambda: fill_disk(pick(topology.disks))
    return faults


def duration(random):
    """Mostly brief, often longer than a lease, and now and then past every timeout."""
    return random.uniform(*random.choices([(0.05, 1), (5, 8), (18, 24)], [76, 21, 3])[0])
