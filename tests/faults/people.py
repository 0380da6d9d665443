"""Two people's work during a run: private conversations, and asks that wait for consent.

All the while, every machine looks for what it should not see.
"""

import asyncio
import os
import re
from contextlib import suppress
from itertools import count
from time import monotonic

from msgspec import json

from natsbus import BusError
from natsbus.protocol.ops.overview import Rooms, Who
from natsbus.protocol.ops.person import Changes, Needs
from natsbus.protocol.ops.search import Search
from natsbus.protocol.ops.talk import Recap, Wait
from tests.faults.agent import NO_ANSWER

PAUSE = 0.3  # mean seconds between two steps
ASKS_PER_CONVERSATION = 8
# Alice's agents say `own…` to each other, and bob's asks hers `held…`. Their names are in the rooms' ids.
PRIVATE = re.compile(r"(?:own|held)[0-9a-f]{16}|(?:ownasker|ownhelper|guarded-heldasker)(?=-)")
# What the rules may rightly say, as when a restore has undone a room, or an earlier try has had its effect.
REFUSALS = ("room_not_found", "cap_reached", "too_large", "conflict", "invalid")


class Colleagues:
    """`alice` and `bob` are machines at which they sit. `strangers` are those of anyone else."""

    def __init__(self, alice, bob, strangers, site, history, dice):
        self._alice, self._bob = (machine.bus(start_hub=False) for machine in (alice, bob))
        self._strangers = [machine.bus("stranger", start_hub=False) for machine in strangers]
        self._site, self._history, self._dice = site, history, dice
        self._noted = history.confidences
        self._rooms = []

    async def prepare(self):
        for name in ("ownhelper", "guarded"):
            await self._alice.named(name).announce()

    async def run(self, goes_on):
        async def repeat(step):
            for number in count():
                await asyncio.sleep(self._dice.uniform(0, 2 * PAUSE))
                if not goes_on():
                    return
                try:
                    await step(number)
                except BusError as error:
                    if error.code not in NO_ANSWER + REFUSALS or error.details.get("cause") == "fault":
                        self._history.surprises.append(f"{step.__name__}: {error.code}: {error.message}")

        await asyncio.gather(*map(repeat, (self._confide, self._ask_colleague, self._listen, self._pry)))

    async def _ask(self, bus, kind, to, number):
        text = f"{kind}{os.urandom(8).hex()}"
        is_new = number % ASKS_PER_CONVERSATION == 0
        answer = await bus.named(f"{kind}asker").ask(to, f"Between us: {text}", timeout=0, new=is_new)
        self._noted.confirmed.append(text)
        self._rooms.append(answer.room)
        return text, answer

    async def _confide(self, number):
        await self._ask(self._alice, "own", "ownhelper", number)

    async def _ask_colleague(self, number):
        """Alice takes a moment, and then allows every other ask and declines the rest."""
        text, answer = await self._ask(self._bob, "held", "alice/guarded", number)
        await self._listen(number)
        if allows := number % 2 == 0:
            self._noted.allowed[text] = monotonic()
        await self._alice.allow(room=answer.room, seq=answer.question, once=allows, stop=not allows)

    async def _listen(self, _):
        """The agent that bob asks reads all that it can."""
        agent = self._alice.named("guarded")
        page = await self._look("guarded", agent, Wait(timeout=0))
        if page and page.entries:
            await agent.ack(page.room, page.seen)
        for op in (Search("Between us"), *map(Recap, self._rooms[-2:])):
            await self._look("guarded", agent, op)

    async def _pry(self, number):
        viewers = [("bob", self._bob), *(("stranger", bus) for bus in self._strangers)]
        viewer, bus = viewers[number % len(viewers)]
        lists = Rooms(all=True), Who(), Changes(), Needs(all=True), Search("Between us")
        for op in (*lists, *map(Recap, self._rooms[-2:])):
            await self._look(viewer, bus, op)

    async def _look(self, viewer, bus, op):
        """Note each private text in the result. A refusal only repeats the id that it was given."""
        with suppress(BusError):
            result = await bus.call(op, self._site)
            for text in PRIVATE.findall(json.encode(result).decode()):
                self._noted.sightings.setdefault((viewer, text), monotonic())
            return result
        return None
