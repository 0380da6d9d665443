"""One seeded run: agents at work on a topology, faults in turn, and then the check."""

import asyncio
import random
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass
from time import monotonic

from tests.faults import evidence, nemesis
from tests.faults.agent import SENDERS
from tests.faults.backups import Operator
from tests.faults.checker import check
from tests.faults.erasing import SecretKeeper
from tests.faults.journal import History
from tests.faults.keeper import Keeper
from tests.faults.people import Colleagues
from tests.faults.plan import THE_END, Plan
from tests.support.waiting import until

RECOVERY_SECONDS = 120  # for the bus to confirm a message again once a fault is healed


@dataclass
class Report:
    faults: Counter
    history: History
    evidence: evidence.Evidence
    broken: list
    slowest_recovery: float = 0


async def conclude(plan, folder, history, owner, connect, seconds):
    """Stop the agents, give them `seconds` to read to the end, and gather what the store holds."""
    plan.stop = True
    plan.write(folder)
    await until(lambda: history.follow(folder).stopped == plan.agents.keys(), RECOVERY_SECONDS)
    await owner.say(plan.topic, THE_END)
    deadline = monotonic() + seconds
    await until(
        lambda: history.follow(folder).done == plan.agents.keys() or monotonic() > deadline, 2 * seconds
    )
    async with connect() as store:
        return await evidence.gather(store, owner, seconds)


async def run(kind, folder, *, seed, faults, messages, only=(), rate=100, say=lambda line: None):
    """At least so many faults and confirmed messages, at about `rate` messages a second between faults.

    `only` names the kinds of fault, if not all.
    """
    dice, history, done, slowest = random.Random(f"{seed} {kind.__name__}"), History(), Counter(), 0
    async with kind(folder) as topology, AsyncExitStack() as stack:
        buses = [machine.bus(f"agent{n}", start_hub=False) for n, machine in enumerate(topology.machines)]
        pause = len(buses) * SENDERS / rate
        plan = await Plan.prepare(
            topology.owner, buses, seed=seed, size=3 + faults // 3, send_pause=pause, pause=0.2
        )
        plan.write(folder)
        agents = [
            Keeper(m, "tests.faults.agent", folder, bus.name)
            for m, bus in zip(topology.machines, buses, strict=True)
        ]
        for agent in agents:
            stack.push_async_callback(agent.stop)

        secrets = SecretKeeper(topology, plan, history, random.Random(seed))
        erasing = asyncio.create_task(secrets.run())
        stack.callback(erasing.cancel)

        alice, bob = topology.people["alice"], topology.people["bob"]
        strangers = [topology.nodes[0], *(each for each in topology.machines if each not in (alice, bob))]
        site = (await topology.owner.site()).name
        colleagues = Colleagues(alice, bob, strangers, site, history, random.Random(seed))
        await colleagues.prepare()
        confiding = asyncio.create_task(colleagues.run(lambda: not plan.stop))
        stack.callback(confiding.cancel)

        def sent():
            for task in (erasing, confiding, *(agent.task for agent in agents)):
                if task.done():
                    task.result()
            return history.follow(folder).confirmed["send"]

        async def reach(count):
            """Gives how long the first new message took."""
            began, before = monotonic(), sent()
            await until(lambda: sent() > before, RECOVERY_SECONDS)
            waited = monotonic() - began
            while (before := sent()) < count:
                await until(lambda before=before: sent() > before, RECOVERY_SECONDS)
                await asyncio.sleep(0.1)
            return waited

        async def strike(name, seconds):
            async with await until(catalogue[name], RECOVERY_SECONDS):
                say(f"fault {done.total() + 1} after {sent()} messages: {name} for {seconds:.1f} s")
                done[name] += 1
                await asyncio.sleep(seconds)

        catalogue = nemesis.catalogue(topology, agents, plan, lambda: plan.write(folder), random.Random(seed))
        operator = Operator(
            topology.nodes[0],
            history,
            dice,
            lambda: strike(dice.choice(nemesis.HUB_FAULTS), dice.uniform(0.05, 1)),
        )
        names, deck, dealt = sorted(only or [*catalogue, "backup"]), [], 0
        await reach(1)
        while dealt < faults:
            deck = deck or dice.sample(names, len(names))  # every kind, before any comes again
            hand = [deck.pop() for _ in range(min(len(deck), dice.choice([1, 1, 2, 3])))]
            dealt += len(hand)
            await asyncio.gather(*(strike(name, nemesis.duration(dice)) for name in hand if name != "backup"))
            if "backup" in hand:  # it brings faults of its own, which it times to meet its commands
                await reach(0)
                say("a backup" if topology.is_cluster else "a backup and a restore")
                await (operator.back_up() if topology.is_cluster else operator.back_up_and_restore())
            slowest = max(slowest, await reach(messages * dealt / faults))
        plan.stop = True
        await asyncio.wait_for(asyncio.gather(erasing, confiding), RECOVERY_SECONDS)
        leaks = await asyncio.wait_for(secrets.finish(), RECOVERY_SECONDS)
        found = await conclude(plan, folder, history, topology.owner, topology.store, RECOVERY_SECONDS)
        found.leaks = leaks
    return Report(done, history, found, check(plan, history, found), slowest)
