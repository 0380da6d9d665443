"""A site with 100 people and their private conversations, beside one with one person and as many rooms.

`people:small` is a tenth of the size.
"""

import asyncio
import secrets
import statistics
from datetime import UTC, datetime
from itertools import count

from msgspec import json

from benchmarks.measure import COMMON, WORDS, print_table, text, timed
from benchmarks.seed import unsynced_store
from natsbus.coordinator.storage.jetstream import PRESENCE, ROOMS, STREAM, bucket, room_subject
from natsbus.coordinator.storage.records import FORMAT, Command, PresenceValue, Record, RoomValue, SeatValue
from natsbus.hub.auth.roster import RosterStore
from natsbus.protocol.ops import Joining
from natsbus.rules import conversations, members
from natsbus.rules.decision import Actor, Attendance, Decision
from natsbus.rules.events import StateChanged
from natsbus.rules.numbering import Numbering
from natsbus.rules.people import MachineRights, People
from tests.support.quick_hub import QuickHub
from tests.support.waiting import until

MACHINES = 100
AGENTS_PER_MACHINE = 20
CONVERSATIONS_PER_AGENT = 10
BODY_BYTES = 200
ROUNDS = 60
FIRST = "first"


def agent_name(machine, number):
    return f"repo{machine}-{number}:{machine * 1000 + number:06x}"


def conversation(people, asker, agent, number, bodies, now):
    """The decision in which one agent asks and another answers. It has ended, as a quiet one does."""
    opening = conversations.opening(people, asker, agent, number, Numbering(), secrets.token_hex(8), now)
    decision = Decision(opening.room(), asker, now, Attendance(people=people), {}, events=[opening])
    members.join(decision, Joining(), secrets.token_hex(16), 0)
    members.admit(decision, agent, Joining(), secrets.token_hex(16), 0)
    for decision.actor, to, body in ((asker, agent.name, bodies[0]), (agent, asker.name, bodies[1])):
        decision.post("message", body, to=to)
    decision.emit(StateChanged("closed", now, "It went quiet."))
    return decision


async def seed_site(hub, machines, owners, bodies):
    """`owners` has the person of each machine. Gives the machines, and leaves the hub down."""
    store, now = await unsynced_store(hub), datetime.now(UTC)
    await RosterStore(hub.hub, store).update(lambda roster: roster.name_people(FIRST))
    folder = hub.home.parent.parent.name
    desks = [hub.admit(machines(f"{folder}/desk{n}"), person=person) for n, person in enumerate(owners)]
    people = People(FIRST)
    people.load(FIRST, {f"desk{n}": MachineRights(person, person) for n, person in enumerate(owners)})
    positions, texts = count(2), iter(bodies)
    for number in range(1, CONVERSATIONS_PER_AGENT + 1):
        for desk in range(len(desks)):
            for n in range(AGENTS_PER_MACHINE):
                pair = [
                    Actor(agent_name(desk, each % AGENTS_PER_MACHINE), f"desk{desk}") for each in (n, n + 1)
                ]
                decision = conversation(people, *pair, number, (next(texts), next(texts)), now)
                room, position = decision.room, next(positions)
                record = Record(FORMAT, 1, 0, room.head, [Command(room.opened_by, decision.events[:-1])])
                ending = Record(
                    FORMAT, 2, position, room.head, [Command(f"end/{position}", decision.events[-1:])]
                )
                seats = {name: SeatValue("live", now, room.head, 0, now) for name in room.members}
                for subject, value in (
                    (room_subject(room.id), record),
                    (room_subject(room.id), ending),
                    (bucket(ROOMS, room.id)[1], RoomValue(FORMAT, next(positions), 2, room, room.key)),
                ):
                    await store.connection.publish(subject, json.encode(value))
                await store.write(
                    bucket(PRESENCE, room.key)[1], json.encode(PresenceValue(FORMAT, room.head, seats))
                )
    await until(lambda: has_position(store, position + 1))
    hub.server.terminate()
    await hub.server.wait()
    return desks


async def has_position(store, position):
    return (await store.state(STREAM))["last_seq"] == position


async def start_site(machines, name, owners, bodies, running):
    """Gives the bus of one agent, which is not the first person's where there are several."""
    hub = machines(f"{name}/hub", QuickHub, person=FIRST)
    desks = await seed_site(hub, machines, owners, bodies)
    await hub.bus(patience=120).ping()
    for n, desk in enumerate(desks):
        bus = desk.bus()
        for number in range(AGENTS_PER_MACHINE):
            agent = bus.named(agent_name(n, number))
            said = {
                "host": "codex",
                "repository": f"repo{n}-{number}",
                "about": f"{text(80)} part{n}x{number}",
            }
            await agent.announce(**said)
            running.append(asyncio.create_task(agent.announce(**said, timeout=3600)))
    if owners[1] != owners[2]:
        await desks[2].bus().allow(owners[1])
    bus = desks[1].bus(agent_name(1, 0))
    while (await bus.search(COMMON)).partial:  # until the index is built
        pass
    return bus


async def run(machines, size=""):
    desks = MACHINES // 10 if size == "small" else MACHINES
    rooms = desks * AGENTS_PER_MACHINE * CONVERSATIONS_PER_AGENT
    bodies, running = [text(BODY_BYTES) for _ in range(2 * rooms)], []
    team = [FIRST, *(f"person{n}" for n in range(1, desks))]
    buses = [
        await start_site(machines, name, owners, bodies, running)
        for name, owners in (("alone", [FIRST] * desks), ("team", team))
    ]
    assert [(await bus.ping()).rooms for bus in buses] == [rooms, rooms // desks]
    body = text(100)

    def ask(bus, n, to):
        return bus.ask(to, body, timeout=0, new=n % 10 == 0)  # which keeps it within its cap

    calls = {
        "`ask` by name": lambda bus, n: ask(bus, n, agent_name(1, 2)),
        "`ask` by a word of `about`": lambda bus, n: ask(bus, n, "part1x3"),
        "`ask` another machine's agent, a colleague's in the team": lambda bus, n: ask(
            bus, n, agent_name(2, 0)
        ),
        "`ask` that opens a conversation": lambda bus, _: ask(bus, 0, agent_name(1, 4)),
        "`agents`": lambda bus, _: bus.agents(),
        "`inbox`": lambda bus, _: bus.inbox(),
        "`search` for the commonest word": lambda bus, _: bus.search(COMMON),
        "`search` for the 300th word": lambda bus, _: bus.search(WORDS[299]),
        "`search` for the 10,000th word": lambda bus, _: bus.search(WORDS[9999]),
        "`list`": lambda bus, _: bus.rooms(),
    }
    rows = []
    for name, call in calls.items():
        rounds = [[await timed(call(bus, n)) for bus in buses] for n in range(ROUNDS)]  # the sites take turns
        alone, together = map(statistics.median, zip(*rounds, strict=True))
        rows.append([name, alone, together, together / alone])
    for task in running:
        task.cancel()
    await asyncio.wait(running)
    title = f"People: {desks * AGENTS_PER_MACHINE:,} running agents and {rooms:,} conversations"
    print_table(title, ["Median", "One person, ms", f"{desks} people, ms", "Ratio"], rows)
