"""A site on three nodes."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager, suppress
from itertools import count

import pytest

from natsbus.coordinator.service.main import require_recent
from natsbus.coordinator.storage.consumers import Consumers
from natsbus.hub.binary import find_server, version_of
from natsbus.hub.nodes import node_in
from natsbus.hub.process.watchdog import is_raft_silent
from natsbus.protocol.ops.machines import Invite, Machines, Revoke
from natsbus.sites import known_sites
from tests.support.rooms import bodies, gather_in, refused
from tests.support.sites import Cluster, enrolled, link, whole_hub
from tests.support.waiting import until


async def tell(node, number):
    """Signal all of a node. Its supervisor may still be starting the other two."""

    def processes():
        pids = [node.pid(name) for name in ("supervisor", "server", "coordinator")]
        return all(pids) and pids

    for pid in await until(processes, 60):
        with suppress(ProcessLookupError):  # a server that logs to a dead supervisor dies with it
            os.kill(pid, number)


class Talk:
    """One member counts aloud and another listens. Any call that fails ends the test."""

    def __init__(self, room, speaker, listener):
        self.room, self.speaker, self.listener = room, speaker, listener
        self.heard = []

    async def speak(self):
        for number in count():
            await self.speaker.send(self.room, str(number))
            await asyncio.sleep(0.05)

    async def listen(self):
        seen = None
        while True:
            delivery = await self.listener.wait(self.room, seen, 60)
            self.heard += bodies(delivery)
            seen = delivery.seen

    async def goes_on(self):
        goal = len(self.heard) + 5
        await until(lambda: len(self.heard) >= goal, 60)


@asynccontextmanager
async def talking(machine):
    talk = Talk(*await gather_in(machine, "a", "b", kind="topic", subject="counting"))
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(talk.speak()), group.create_task(talk.listen())]
        await talk.goes_on()
        yield talk
        for task in tasks:
            task.cancel()
    stored = bodies(await talk.speaker.recap(talk.room))
    assert stored == [str(number) for number in range(len(stored))]
    assert talk.heard == stored[: len(talk.heard)]


def test_a_cluster_needs_a_later_server_than_one_hub():
    require_recent((2, 10, 7), 1)
    require_recent((2, 10, 27), 3)
    with refused("unavailable", "2.10.7"):
        require_recent((2, 10, 7), 3)


def test_a_node_finds_itself_among_the_addresses():
    assert node_in(["127.0.0.1:1, 127.0.0.1:2", "127.0.0.1:3"], "127.0.0.1:2").index == 1
    three = "127.0.0.1:1,127.0.0.1:2,127.0.0.1:3"
    for cluster, own in (
        (three, ""),
        (three, "127.0.0.1:4"),
        ("a,b", "a"),
        ("a,a,b", "a"),
        ("a,b,c:65000", "a"),
    ):
        with refused("invalid"):
            node_in([cluster], own)


@pytest.mark.slow
async def test_a_hub_moves_onto_a_cluster_and_talks_through_the_loss_of_each_node(machines):
    old = await whole_hub(machines, "home")
    laptop, gone = await enrolled(old, machines("laptop")), await enrolled(old, machines("gone"))
    room, a, b = await gather_in(laptop, "a", "b")
    await a.send(room, "from the single hub")
    cluster = await Cluster.start(machines, old)
    assert bodies(await b.wait(room)) == ["from the single hub"]
    await b.ack(room, 1)

    async def consumer_follows(store):
        return await Consumers(store, room).stored_cursor("b") == 1

    await cluster.ask(consumer_follows)
    assert len(known_sites(laptop.settings)["home"].urls) == 3
    async with talking(laptop) as talk:
        for node in cluster.nodes:
            await tell(node, signal.SIGKILL)
            await talk.goes_on()
            if node is old:
                await cluster.nodes[1].bus().call(Revoke("gone"))
            await node.cli("up")
            await cluster.whole()
    with refused("unavailable", "revoked"):
        await gone.bus().ping()
    rows = (await a.call(Machines())).machines
    assert [row.name for row in rows if row.hub and row.connected] == ["home", "node2", "node3"]


@pytest.mark.slow
async def test_a_coordinator_or_a_node_that_dies_or_freezes_does_no_harm(machines):
    cluster = await Cluster.start(machines)
    async with talking(await enrolled(cluster.nodes[0], machines("laptop"))) as talk:
        os.kill((await cluster.active()).pid("coordinator"), signal.SIGKILL)
        await talk.goes_on()
        os.kill(frozen := (await cluster.active()).pid("coordinator"), signal.SIGSTOP)
        await talk.goes_on()
        os.kill(frozen, signal.SIGCONT)
        await talk.goes_on()
        await tell(node := await cluster.active(), signal.SIGSTOP)
        await talk.goes_on()
        await tell(node, signal.SIGCONT)
        await cluster.whole()
        await talk.goes_on()


@pytest.mark.slow
async def test_an_owners_command_waits_until_its_node_has_added_itself_to_the_roster(machines):
    cluster = await Cluster.start(machines, restored=2)
    first, _, last = cluster.nodes
    os.kill(supervisor := first.pid("supervisor"), signal.SIGSTOP)  # it is what adds the node
    try:
        await cluster.restore(last, 2)
        await last.bus().call(Machines())
        inviting = asyncio.create_task(first.bus().call(Invite("laptop")))
        assert not (await first.bus().ping()).owner
    finally:
        os.kill(supervisor, signal.SIGCONT)
    assert (await inviting).invite


@pytest.mark.slow
async def test_a_cluster_links_replaces_a_node_and_goes_back_to_one_hub(machines):
    cluster, lab = await Cluster.start(machines), await whole_hub(machines, "lab")
    first, second, third = cluster.nodes
    await link(lab, first)
    room, a = await gather_in(second, "a")
    await a.share(room, "lab")
    b = lab.bus("b")
    await b.join(f"{room}@home")
    await b.send(f"{room}@home", "over the link")

    await third.cli("down")
    await cluster.restore(machines("spare"), 2)
    await cluster.whole()
    assert bodies(await a.wait(room)) == ["over the link"]

    await second.cli("backup", file := second.cwd / "b")
    await lab.cli("down")
    single = machines("single")
    await single.cli("restore", file)
    assert bodies(await single.bus().recap(room)) == ["over the link"]


@pytest.mark.slow
async def test_a_server_that_starts_mute_is_restarted_and_a_lone_one_is_not(machines):
    """The server's race cannot be forced. Under a wrong name, it is just as silent to its supervisor."""
    lone = await Cluster.start(lambda name, **options: machines(f"lone-{name}", **options), restored=1)
    program = find_server(lone.nodes[0].settings)
    if version_of(program) >= (2, 11):
        pytest.skip("only nats-server 2.10 can start mute")
    cluster = await Cluster.start(machines, restored=1)
    sound, mute = (lone.nodes[0], cluster.nodes[0]), cluster.nodes[1]
    wrapper = mute.cwd / "server"
    once = '[ "$1" = --config ] && mkdir "$0.ran" 2>/dev/null && set -- "$@" --name wrong'
    wrapper.write_text(f'#!/bin/sh\n{once}\nexec "{program}" "$@"\n')
    wrapper.chmod(0o700)
    mute.env["NATSBUS_SERVER_BIN"] = str(wrapper)
    pids = [node.pid("server") for node in sound]
    await cluster.restore(mute, 1)
    first = mute.pid("server")

    await until(lambda: mute.pid("server") not in (None, first), 60)
    assert not await is_raft_silent(mute.hub, mute.hub.require())
    assert [node.pid("server") for node in sound] == pids
