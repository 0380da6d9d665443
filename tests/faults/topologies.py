"""What a run stands on. Each is real processes, started as a user starts them, behind relays."""

import shutil
import subprocess
from contextlib import AsyncExitStack, ExitStack
from functools import partial

from natsbus.hub.backup.archive import open_store
from natsbus.hub.layout import split_address
from tests.faults.keeper import Keeper
from tests.faults.plan import SETTINGS
from tests.support import sites
from tests.support.machine import Machine
from tests.support.proxy import Proxy
from tests.support.waiting import free_port

PEOPLE = ("", "alice", "bob")  # whose the agents are; the first is the hub's person's


class Topology:
    is_cluster = False  # which is not restored, and keeps erased text in its Raft logs for some minutes

    def __init__(self, folder):
        self.folder = folder
        self.nodes = []  # machines that run a server; the first one's site holds the rooms
        self.coordinators = []  # functions that give a pid
        self.machines = []  # one for each agent
        self.people = {}  # by name, a machine of the rooms' site at which that person sits
        self.links = []  # lists of relays, each list as likely a target as any other
        self.disks = []
        self.stack = AsyncExitStack()

    async def __aenter__(self):
        async with self.stack:
            await self.build()
            self.owner = self.nodes[0].bus(start_hub=False, patience=60)
            self._open = self.stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._open.aclose()

    def store(self):
        return open_store(self.nodes[0].settings)

    def machine(self, name, **options):
        machine = Machine(self.folder / name, **options)
        self.stack.push_async_callback(machine.close)
        return machine

    def node(self, name, **options):
        """Its home is on a small disk of its own, where this user may mount one. Its logs outlive that."""
        mounts = self.stack.enter_context(ExitStack())
        node = self.machine(name, **options)
        mount = ["mount", "-t", "tmpfs", "-o", "size=512m,mode=0700", "tmpfs", node.home]
        if shutil.which("mount") and subprocess.run(mount, capture_output=True).returncode == 0:
            mounts.callback(subprocess.run, ["umount", "--lazy", node.home], check=True)
            node.hub.logs.symlink_to(node.cwd)
            self.disks.append(node.home)
        node.configure(**SETTINGS)
        self.nodes.append(node)
        self.coordinators.append(partial(node.pid, "coordinator"))
        return node

    async def enrol(self, hub, ports=(), *, websocket=False, person="", has_agent=True):
        """A machine with several ways to its site, so that a retry can overtake a try that is held up."""
        identity = hub.hub.require()
        ports = ports or [split_address(identity.websocket)[1] if websocket else identity.port] * 2
        relays = [await self.stack.enter_async_context(Proxy(port)) for port in ports]
        machine = self.machine(f"machine{len(self.links)}")
        urls = [sites.websocket_url(relay.url) if websocket else relay.url for relay in relays]
        await sites.enrolled(hub, machine, url=urls, person=person)
        if has_agent:
            self.machines.append(machine)
        if person and hub is self.nodes[0]:
            self.people[person] = machine
        self.links.append(relays)


class Single(Topology):
    """One hub, and a standby beside its coordinator. The first agent connects by WebSocket."""

    async def build(self):
        hub = await sites.whole_hub(self.node, "hub", websocket=f"127.0.0.1:{free_port()}")
        standby = Keeper(hub, "natsbus", "coordinator")
        self.stack.push_async_callback(standby.stop)
        self.coordinators.append(standby.pid)
        for n, person in enumerate(PEOPLE):
            await self.enrol(hub, websocket=n == 0, person=person)


class Cluster(Topology):
    """Three nodes. Each agent turns first to another of them."""

    is_cluster = True

    async def build(self):
        cluster = await sites.Cluster.start(self.node, await sites.whole_hub(self.node, "home"))
        await cluster.whole()
        for n, person in enumerate(PEOPLE):
            await self.enrol(self.nodes[0], cluster.ports[n:] + cluster.ports[:n], person=person)


class Linked(Topology):
    """Two sites. One agent is at the rooms' site, and the others are beyond the link."""

    async def build(self):
        home, lab = [await sites.whole_hub(self.node, name) for name in ("home", "lab")]
        self.links += [[await sites.link(home, lab)]] * len(PEOPLE)
        for person in PEOPLE:
            await self.enrol(lab if person else home, person=person)
        for person in PEOPLE[1:]:  # other people of the same names
            await self.enrol(home, person=person, has_agent=False)


TOPOLOGIES = {kind.__name__.lower(): kind for kind in (Single, Cluster, Linked)}
