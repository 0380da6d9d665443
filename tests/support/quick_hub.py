"""A hub that starts quickly: the real server and configuration, and a coordinator in the test's loop."""

import asyncio
from asyncio.subprocess import DEVNULL
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from natsbus.coordinator.gate.access import now
from natsbus.coordinator.service.main import coordinate
from natsbus.coordinator.storage.jetstream import Store
from natsbus.hub.auth.accounts import own_connection
from natsbus.hub.auth.credentials import Authority, Key, creds_text, machine_rights
from natsbus.hub.auth.roster import Grant, RosterStore
from natsbus.hub.binary import find_server
from natsbus.hub.process.daemons import endpoints_of
from natsbus.hub.provision import configure, provision
from natsbus.protocol.errors import BusError
from natsbus.sites import Site, save_enrolment
from natsbus.transport.connect import dial
from natsbus.transport.nats_patches import abort_socket
from tests.support.machine import Machine
from tests.support.waiting import until


class QuickHub(Machine):
    async def start(self):
        self.identity = provision(self.hub, self.settings)
        self.post = endpoints_of(self.hub, self.settings)
        self._coordinator = None
        self.stack.push_async_callback(self.stop_coordinator)
        await self.start_server()
        await self.start_coordinator()
        return self

    async def start_server(self):
        command = [find_server(self.settings), "--config", self.hub.folder / "nats-server.conf"]
        self.server = await self.spawn(program=command, stdout=DEVNULL, stderr=DEVNULL)

        async def accepts():
            with suppress(BusError):
                return await self.connect()

        self.store = Store(await until(accepts))

    async def reconfigure(self):
        """Start the server again with what the roster now needs, as a supervisor does for a link."""
        await self.stop_coordinator()
        self.server.terminate()
        await self.server.wait()
        configure(self.hub, self.identity)
        await self.start_server()
        await self.start_coordinator()

    async def start_coordinator(self):
        self._coordinator = asyncio.create_task(coordinate(self.post, self.settings))
        async with self.bus(start_hub=False) as bus:
            await bus.ping()

    async def stop_coordinator(self):
        if self._coordinator:
            self._coordinator.cancel()
            await asyncio.wait([self._coordinator])

    async def restart_coordinator(self):
        await self.stop_coordinator()
        await self.start_coordinator()

    async def connect(self, site=None, **options):
        """A plain NATS connection, with the administrator's rights unless a site is given."""
        connection = await dial(site or self.post.store, self.identity.url, **options)
        self.stack.push_async_callback(_close, connection)
        return connection

    def admit(self, machine, *, person="", agents_only=False, owner=False, url=None):
        """Enrol another machine by writing its files and its grant directly.

        With `person` it is a machine at which that person sits, unless it is `agents_only`.
        """
        name, site, key = machine.settings.machine, self.identity.site, Key.new()
        grant = Grant(since=now(), key=key.public, owner=owner, as_person=bool(person) and not agents_only)

        def add(roster):
            roster.machines[name] = replace(grant, person=person or roster.first_person)

        async def store_grant():
            async with own_connection(self.hub, "store") as connection:
                await RosterStore(self.hub, Store(connection)).update(add)

        with ThreadPoolExecutor() as thread:  # the coordinator reads the grant when the machine first calls
            thread.submit(asyncio.run, store_grant()).result()
        jwt = Authority(self.hub).user_jwt(name, key.public, machine_rights(site, name, owner=owner))
        enrolled = Site(name=site, machine=name, urls=(url or self.identity.url,), owner=owner)
        ca = (self.hub.keys / "ca.pem").read_text()
        save_enrolment(machine.home, enrolled, creds_text(jwt, key.seed), ca)
        return machine


async def _close(connection):
    abort_socket(connection)
    with suppress(Exception):
        await connection.close()
