"""A peer that writes to an agent in a real host, and checks what the model is then sent."""

import asyncio
import threading
from itertools import count

from tests.hosts.real.desk import PATIENCE
from tests.hosts.real.model import Use
from tests.support.rooms import bodies, gather_in, member
from tests.support.waiting import until

SILENCE = 2  # seconds for which nothing must reach a model; a wake takes a twentieth of that
PUSHED_TO = ("claude", "codex")

_letters = count(1)


class Peer:
    def __init__(self, desk, room, bus):
        self.desk, self.room, self.bus = desk, room, bus
        self.agent = ""

    @classmethod
    async def of(cls, desk, window):
        """A peer in a new topic, which the window's agent joins."""
        peer = cls(
            desk, *await gather_in(desk.machine, "peer", kind="topic", subject=f"topic {next(_letters)}")
        )
        _, joined = await window.turn(Use("join_room", {"room": peer.room}))
        peer.agent = joined.result["name"]
        return peer

    async def write(self):
        """Gives the body, and how many requests the model had had before."""
        body, position = f"letter {next(_letters):03}", len(self.desk.model.requests)
        await self.bus.send(self.room, body)
        return body, position

    async def unread(self):
        return (await member(self.bus, self.room, self.agent)).unread

    async def read_in(self, window, body, position, *, pushed=None):
        """The message comes with the wake or after one notice, and is confirmed with no further call."""
        await window.shows(f"I have read {body}.")
        if self.desk.program.name in PUSHED_TO if pushed is None else pushed:
            (told,) = self.desk.model.requests[position:]
            assert bodies(told.pushed) == [body] and not told.notices
        else:
            told, read = self.desk.model.requests[position:]
            assert len(told.notices) == 1 and "1 entry awaits" in told.notices[0] and body not in told.text
            assert bodies(read.result) == [body] and not read.notices

        async def confirmed():
            return not await self.unread()

        await until(confirmed, PATIENCE)
        return told

    async def wakes(self, window, *, pushed=None):
        await asyncio.sleep(0.5)  # the last words are drawn before the turn has ended
        return await self.read_in(window, *await self.write(), pushed=pushed)


def thinking():
    """A script that calls no tool, and the event that lets it end."""
    may_end = threading.Event()

    def think(_):
        may_end.wait(PATIENCE)
        return "Thought."
        yield

    return think, may_end


async def stays_silent(desk, position=None):
    position = len(desk.model.requests) if position is None else position
    await asyncio.sleep(SILENCE)
    assert not desk.model.requests[position:]
