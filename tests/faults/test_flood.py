"""One machine that floods is refused at a stated limit, and the others are served meanwhile."""

import asyncio
import json
from collections import Counter

from natsbus.coordinator.storage.jetstream import Store
from natsbus.protocol.limits import COMMANDS_PER_MACHINE, WAITS_PER_MACHINE
from tests.faults.wire import Wire
from tests.support.rooms import bodies, gather_in, refused
from tests.support.waiting import until


async def flood(wire, verb, count, **args):
    """Gives the subscription that the answers come to, and their causes as they come: None for a success."""
    causes = Counter()

    async def note(message):
        if message.data:
            causes[json.loads(message.data).get("error", {}).get("cause")] += 1

    answers = await wire.connection.subscribe(f"{wire.inbox}.flood.*", cb=note)
    for n in range(count):
        request = json.dumps({"id": f"{verb}{n}", "as": "flooder", "args": args})
        await wire.connection.publish(wire.subject(verb), request.encode(), f"{wire.inbox}.flood.{n}")
    return answers, causes


async def converse(hub):
    room, a, b = await gather_in(hub, "a", "b")
    waiting = asyncio.create_task(b.wait(room))
    await a.send(room, "still here")
    assert bodies(await waiting) == ["still here"]


async def test_waits_without_end_stop_at_the_limit_and_go_when_their_caller_does(hub, machines):
    laptop = hub.admit(machines("laptop"))
    wire = await Wire.of(hub, laptop)
    answers, causes = await flood(wire, "inbox", WAITS_PER_MACHINE + 100, timeout=3600)
    await until(lambda: causes["busy"] == 100)
    await converse(hub)
    bus = laptop.bus(patience=1)
    with refused("unavailable", f"{WAITS_PER_MACHINE} waits"):
        await bus.inbox()
    assert "error" not in await wire.ask("ping", "its commands still pass", "")
    assert causes == {"busy": 100}
    await answers.unsubscribe()

    async def admitted():
        return "error" not in await wire.ask("inbox", "again", "flooder")

    await until(admitted)


async def test_commands_stop_at_the_limit_and_the_refused_ones_are_not_stored(hub, machines, monkeypatch):
    laptop = hub.admit(machines("laptop"))
    room, owner = await gather_in(hub, "owner", kind="topic")
    await laptop.bus("flooder").join(room)
    write, synced = Store.write, asyncio.Event()

    async def slow_disk(self, subject, data, *args, **options):
        if b"flood!" in data:
            await synced.wait()
        return await write(self, subject, data, *args, **options)

    monkeypatch.setattr(Store, "write", slow_disk)
    _, causes = await flood(await Wire.of(hub, laptop), "send", 2000, room=room, body="flood!")
    await until(lambda: causes["busy"] == 2000 - COMMANDS_PER_MACHINE)
    await converse(hub)
    synced.set()
    await until(lambda: causes[None] == COMMANDS_PER_MACHINE)
    assert (await owner.status(room)).messages == COMMANDS_PER_MACHINE


async def test_a_program_that_asks_for_more_at_once_is_only_slowed(hub):
    room, a = await gather_in(hub, "a", kind="topic")
    sent = await asyncio.gather(*(a.send(room, str(n)) for n in range(3 * COMMANDS_PER_MACHINE)))
    assert sorted(each.seq for each in sent) == list(range(1, 3 * COMMANDS_PER_MACHINE + 1))
