"""Larger arrangements of servers: a three-node cluster, linked sites, and a NATS of the user's own."""

import asyncio
import socket
from contextlib import suppress

from natsbus.checks import doctor
from natsbus.client.enrol import enrol
from natsbus.coordinator.service.leader import STREAM, SUBJECT
from natsbus.coordinator.storage.jetstream import StoreError
from natsbus.coordinator.storage.records import LeaseValue, decode
from natsbus.files import shipped
from natsbus.hub.backup.archive import open_store
from natsbus.hub.binary import find_server
from natsbus.hub.layout import LINK_OFFSET, ROUTE_OFFSET
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.links import LinkInvite, LinkJoin, Links
from natsbus.protocol.ops.machines import Invite
from natsbus.workflows import links
from tests.support.proxy import Proxy
from tests.support.waiting import free_port, until


def hub_port():
    """One whose ports for routes and links are free too."""
    while True:
        port = free_port()
        with suppress(OSError):
            for offset in (ROUTE_OFFSET, LINK_OFFSET):
                socket.create_server(("127.0.0.1", port + offset)).close()
            if port + LINK_OFFSET < 32768:
                return port


async def whole_hub(machines, name, **options):
    """A running hub whose site and machine are both called `name`."""
    hub = machines(name, site=name, listen=f"127.0.0.1:{hub_port()}", **options)
    await hub.bus().ping()
    return hub


def websocket_url(url):
    """For a relay before a hub's WebSocket port."""
    return url.replace("tls://", "wss://")


async def enrolled(hub, machine, **options):
    """`url=[proxy.url, ...]` makes it dial only those."""
    invited = await hub.bus().call(Invite(machine.settings.machine, **options))
    await enrol(machine.settings, invited.invite)
    return machine


async def faults(machine, **options):
    """The checks of `doctor` that fail, by cause."""
    checks = await doctor.diagnose(machine.settings, **options)
    return {check.cause: check for check in checks if not check.ok}


class Cluster:
    """`nodes` are Machines, and `ports` their client ports."""

    def __init__(self, nodes, ports):
        self.nodes, self.ports = nodes, ports

    @classmethod
    async def start(cls, machines, old=None, *, restored=3, **options):
        """From an `old` hub, which becomes the first node at its own port, or else from an empty site."""
        old = old or machines("node1", site="home", listen=f"127.0.0.1:{hub_port()}", **options)
        file = old.cwd / "site.backup"
        assert "error" not in await old.cli("backup", file, "--move")
        nodes = [old, *(machines(f"node{number}", **options) for number in (2, 3))]
        cluster = cls(nodes, [old.hub.require().port, hub_port(), hub_port()])
        cluster.backup = file
        for number, node in enumerate(nodes[:restored]):
            await cluster.restore(node, number)
        return cluster

    async def restore(self, node, number):
        addresses = [f"127.0.0.1:{port}" for port in self.ports]
        options = "--cluster", ",".join(addresses), "--node", addresses[number], "--yes"
        result = await node.cli("restore", self.backup, *options)
        assert "error" not in result, result

    async def ask(self, question):
        """Keep asking a function of the store, through any node that is up, until it gives something."""

        async def answer():
            node = next(node for node in self.nodes if node.pid("supervisor"))
            with suppress(BusError, StoreError):
                async with open_store(node.settings) as store:
                    return await question(store)

        return await until(answer, 90)

    async def active(self):
        """The node whose coordinator holds the lease."""

        async def holder(store):
            lease = await store.last(STREAM, SUBJECT)
            pid = lease and lease.data and decode(lease.data, LeaseValue).pid
            return next((node for node in self.nodes if pid and node.pid("coordinator") == pid), None)

        return await self.ask(holder)

    async def whole(self):
        """Wait until each stream is current on all three nodes."""

        async def current(store):
            listed = await store.api("STREAM.LIST", {})
            peers = [peer for stream in listed["streams"] for peer in stream["cluster"].get("replicas", ())]
            return len(peers) == 2 * listed["total"] and all(peer["current"] for peer in peers)

        await self.ask(current)


async def link(home, lab):
    """`lab` dials `home` through the Proxy that this gives."""
    proxy = await lab.stack.enter_async_context(Proxy(home.hub.require().link_port))
    invited = await home.bus().call(LinkInvite(lab.hub.require().site, [proxy.url]))
    await links.join(lab.bus(), invited.invite)
    await until(lambda: link_is(home, invited.name, "up"))
    return proxy


async def link_is(hub, site, state):
    return any((row.site, row.state) == (site, state) for row in (await hub.bus().call(Links())).links)


async def linked_sites(machines, **options):
    """`home`, `lab` and the Proxy between them. Share a room with `home.bus().share(room, "lab")`."""
    home, lab = await asyncio.gather(*(whole_hub(machines, name, **options) for name in ("home", "lab")))
    return home, lab, await link(home, lab)


async def quick_linked_sites(hubs):
    """As `linked_sites`, with quick hubs."""
    home, lab = [await hubs(name, site=name, listen=f"127.0.0.1:{hub_port()}") for name in ("home", "lab")]
    proxy = await lab.stack.enter_async_context(Proxy(home.identity.link_port))
    invited = await home.bus().call(LinkInvite("lab", [proxy.url]))
    await home.reconfigure()
    await lab.bus().call(LinkJoin(invited.invite))
    await lab.reconfigure()
    await until(lambda: link_is(home, "lab", "up"))
    return home, lab, proxy


async def own_server(machines, name, *, max_consumers=None):
    """Gives a function that makes a machine for one of its users."""
    host, port = machines(name), free_port()
    passwords = {f"{user}_PASSWORD": "secret" for user in ("COORDINATOR", "LAPTOP", "DESK")}
    example = (shipped("config") / "own-nats.conf").read_text()
    if max_consumers:
        account = f"accounts {{ BUS {{\n  jetstream {{max_consumers: {max_consumers}}}"
        example = example.replace("authorization {", account) + "}"
    (host.cwd / "conf").write_text(example.replace("jetstream {", "jetstream { max_memory_store: 0", 1))
    command = [find_server(host.settings), "-c", "conf"]
    server = await host.spawn("-a", "127.0.0.1", "-p", port, "-sd", host.cwd, program=command, env=passwords)
    while b"Server is ready" not in (line := await server.stderr.readline()):
        assert line

    def user(who, folder=""):
        url = f"nats://{who}:secret@127.0.0.1:{port}"
        return machines(f"{name}-{folder or who}", url=url, machine=who)

    return user
