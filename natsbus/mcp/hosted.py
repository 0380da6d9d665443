"""The agents that reach the bus over HTTP. Each is a token, and has a connection with that credential."""

import asyncio
from contextlib import AsyncExitStack
from copy import copy
from hmac import compare_digest
from pathlib import Path
from typing import TypeVar

from mcp.server.auth.provider import AccessToken
from msgspec.structs import replace
from starlette.authentication import AuthenticationError

from natsbus.client.bus import Bus
from natsbus.client.caller import Caller
from natsbus.client.retry import BRIEF
from natsbus.client.routes import OneSite
from natsbus.client.traits import MODEL
from natsbus.protocol.errors import BusError
from natsbus.protocol.invitation import Invitation, read_invitation
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.ops.asking import Ask
from natsbus.racing import first_of
from natsbus.settings import Settings
from natsbus.sites import Site, TokenSite
from natsbus.workflows.listing import Announcer

R = TypeVar("R", bound=Result)


class DisklessBus(Bus):
    """It skips every operation's part on this machine's disk, so a caller's path is never one here."""

    async def call(self, op: Op[R], site: str = "") -> R:
        is_plain_ask = isinstance(op, Ask) and not op.attaches_paths  # `Bus` splits one to several agents
        return await (super().call(op, site) if is_plain_ask else Caller.call(self, op, site))


class HostedAgent:
    def __init__(self, settings: Settings, site: TokenSite) -> None:
        self.token = site.token
        settings = copy(settings)
        settings.name, settings.about, settings.listed = site.machine, "", True
        self._routes = OneSite(settings, site)
        self.bus = DisklessBus(
            settings,
            view="mcp",
            traits=MODEL,
            page=settings.page_bytes,
            routes=self._routes,
        )
        self._cleanup = AsyncExitStack()
        self._cleanup.push_async_exit(self.bus)

    def has(self, token: Invitation) -> bool:
        return compare_digest((token.jwt + token.seed).encode(), (self.token.jwt + self.token.seed).encode())

    async def verify(self) -> None:
        """The server drops a connection whose token expires or is revoked, so one that stands is proof."""
        channel = await self._routes.channel("")
        if not channel.connected:
            await channel.connect()
            await self._check_name()

    async def _check_name(self) -> None:
        """The name in a token is only text. The server lets its credential publish under the true one."""
        bus = self.bus.with_traits()
        bus.patience = BRIEF
        await bus.ping()

    async def be_listed(self) -> None:
        """Nothing can wake it, so it is `unreachable`. The coordinator sees when it waits."""
        if self.token.guest:
            return
        announcer = Announcer(self.bus, "http", None, lambda: (self.bus.name, "unreachable"))
        self._cleanup.callback(asyncio.create_task(announcer.keep()).cancel)
        await first_of(announcer.tried.wait(), asyncio.sleep(BRIEF))

    async def close(self) -> None:
        await self._cleanup.aclose()


class HostedAgents:
    """The SDK's token verifier. The site's own server judges each token, so this needs no secret."""

    def __init__(self, settings: Settings, site: Site) -> None:
        self._settings = settings
        self._site = site
        self._ca = site.token.ca if isinstance(site, TokenSite) else Path(site.ca).read_text()
        self._agents: dict[str, HostedAgent] = {}  # by the token's name

    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            given = read_invitation(token, "token")
        except BusError:
            return None
        if given.site != self._site.name:
            return None
        known = self._agents.get(given.name)
        agent = known if known and known.has(given) else HostedAgent(self._settings, self._as_site(given))
        try:
            await agent.verify()
        except BusError as error:
            is_refused = error.code == "forbidden" or error.cause in ("revoked", "no_configuration")
            if is_refused or agent is not known:
                await self._drop(agent)
            if is_refused:
                return None
            raise AuthenticationError(error.message) from None
        if agent is not known:
            agent = await self._keep(agent)
        return VerifiedToken(token="", client_id=given.name, scopes=[], agent=agent)

    async def close(self) -> None:
        for agent in list(self._agents.values()):
            await self._drop(agent)

    def _as_site(self, token: Invitation) -> TokenSite:
        """With this machine's addresses and CA, so that a token cannot make it dial anywhere else."""
        site, token = self._site, replace(token, urls=self._site.urls, ca=self._ca)
        return TokenSite(name=site.name, machine=token.name, urls=site.urls, guest=token.guest, token=token)

    async def _keep(self, agent: HostedAgent) -> HostedAgent:
        """Another request may have verified the same token meanwhile. A new token of a name ends the old."""
        earlier = self._agents.get(agent.token.name)
        if earlier and earlier.has(agent.token):
            await agent.close()
            return earlier
        self._agents[agent.token.name] = agent
        if earlier:
            await earlier.close()
        await agent.be_listed()
        return agent

    async def _drop(self, agent: HostedAgent) -> None:
        if self._agents.get(agent.token.name) is agent:
            del self._agents[agent.token.name]
        await agent.close()


class VerifiedToken(AccessToken, arbitrary_types_allowed=True):
    agent: HostedAgent
