"""The limits of holds and allowances: what is at one works, and what is past it is refused."""

import pytest

from natsbus.coordinator.replies.needs import EXCERPT
from natsbus.protocol.limits import ALLOWANCES, BODY_BYTES, HOLDS_PER_ROOM, HOLDS_PER_SENDER
from tests.support.agents import listed
from tests.support.rooms import bodies, gather_in, refused


async def colleague(hub, machines, person):
    """The shell of a person who has the agent `back`, and that agent."""
    laptop = hub.admit(machines(f"{person}-laptop"), person=person)
    return laptop.bus("shell"), await listed(laptop, "back")


async def held_for(shell):
    return [need for need in (await shell.needs()).needs if need.kind == "held"]


async def test_holds_in_a_room(hubs, machines):
    hub = await hubs(person="olga")
    room, front = await gather_in(hub, "front", kind="topic")
    shells, backs = {}, {}
    for number in range(HOLDS_PER_ROOM // HOLDS_PER_SENDER + 1):
        shells[f"p{number}"], backs[f"p{number}"] = await colleague(hub, machines, f"p{number}")
    *people, last = shells
    for number in range(HOLDS_PER_ROOM):
        asked = await front.ask(f"{people[number % len(people)]}/back", f"question {number}", room=room)
        assert asked.status == "held"
    await hub.restart_coordinator()
    assert sum([len(await held_for(shell)) for shell in shells.values()]) == HOLDS_PER_ROOM

    with refused("too_large", f"at most {HOLDS_PER_ROOM} asks"):
        await front.ask(f"{last}/back", "one more", room=room)
    assert (await front.ask(f"{last}/back", "in a conversation")).status == "held"
    assert (await shells["p0"].allow("olga")).released == HOLDS_PER_SENDER
    assert len(bodies(await backs["p0"].wait(room))) == HOLDS_PER_SENDER
    assert (await front.ask(f"{last}/back", "one more", room=room)).status == "held"


@pytest.mark.slow
async def test_allowances_of_one_person(hubs, machines):
    hub = await hubs(person="olga")
    (bob, _), (_, doras) = [await colleague(hub, machines, person) for person in ("bob", "dora")]
    olga = hub.bus()
    *agents, last = [f"agent {number}" for number in range(ALLOWANCES + 1)]
    for name in (*agents, last):
        await olga.named(name).announce()
    for name in agents:
        await olga.allow("bob", agent=name)
    await hub.restart_coordinator()
    assert len((await olga.allow("bob", agent=agents[0])).allowances) == ALLOWANCES
    for one_more in (olga.allow("bob", agent=last), olga.allow("dora")):
        with refused("too_large", f"at most {ALLOWANCES} allowances"):
            await one_more

    assert len((await bob.allow("dora")).allowances) == 1  # the limit is each person's own
    assert (await doras.ask(f"olga/{last}", "?")).status == "held"
    assert (await olga.allow("dora", once=True)).released == 1  # which stores no allowance
    await olga.allow("bob", agent=agents[0], stop=True)
    assert len((await olga.allow("dora")).allowances) == ALLOWANCES
    assert len((await olga.allow("bob")).allowances) == 2  # it replaces his others, so it fits


async def test_needs_gives_the_whole_of_the_longest_held_text_and_changes_its_start(hubs, machines):
    hub = await hubs(person="olga")
    bob, _ = await colleague(hub, machines, "bob")
    sizes = [EXCERPT - len('""'), BODY_BYTES]
    for size in sizes:
        await hub.bus(f"asker-{size}").ask("bob/back", "x" * size)
    assert sorted(len(need.body) for need in await held_for(bob)) == sizes
    needs = [need for room in (await bob.changes()).changed for need in room.needs]
    whole, cut = sorted(needs, key=lambda need: need.at)
    assert whole.body == cut.body == "x" * sizes[0]
