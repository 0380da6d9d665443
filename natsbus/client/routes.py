"""Which connection reaches a site, and starting the local hub when it is needed."""

import asyncio
from contextlib import suppress

from natsbus.client.channel import Channel
from natsbus.files import private_folder
from natsbus.hub.layout import Hub
from natsbus.hub.process.install import has_vanished
from natsbus.protocol.errors import BusError
from natsbus.settings import Settings
from natsbus.sites import Site, known_sites, save_site


class Routes:
    def __init__(self, settings: Settings, *, start_hub: bool) -> None:
        self._settings = settings
        self._start_hub = start_hub
        self._sites: dict[str, Site] = {}
        self._channels: dict[str, Channel] = {}
        self._launch = ""  # what `launch.ensure` last did, until a result has said so

    @property
    def default(self) -> Site | None:
        return next(iter(self._sites.values()), None)

    def names(self) -> list[str]:
        """This machine's sites, the default first, then linked ones where it has joined a room."""
        own = list(self._sites or self._known_sites())
        linked = sorted(file.name for file in self._settings.home.glob("linked/*"))
        return list(dict.fromkeys([*own, *linked]))

    def full_sites(self) -> list[str]:
        """The sites that this machine belongs to with all of their rooms, and not as a guest."""
        return [site.name for site in (self._sites or self._known_sites()).values() if not site.guest]

    def note_linked(self, site: str) -> None:
        if site not in self._sites:
            with suppress(OSError):  # the home may be read-only
                (private_folder(self._settings.home / "linked") / site).touch()

    def forget_linked(self, site: str) -> None:
        with suppress(OSError):
            (self._settings.home / "linked" / site).unlink()

    def with_notice(self, step: str, *, ping: bool = False) -> str:
        """Add to a result's `next` that this call made a new site or, for a ping, started the hub."""
        launch, self._launch = self._launch, ""
        if launch == "created" and self.default:
            made = f"This machine had no site, so a new one, {self.default.name}, was made here."
            return f"{step} {made} To use another, run `natsbus enroll INVITE`.".lstrip()
        if launch == "started" and ping:
            return f"The hub was not running, and has been started. {step}"
        return step

    async def channel(self, site: str, *, may_start: bool = True) -> Channel:
        """The channel to a site. One that this machine does not belong to is reached through the default."""
        channel = self._channels.get(site or next(iter(self._sites), ""))
        if channel and channel.connected:
            return channel
        if self._start_hub and may_start and await self._start_needed(site):
            from natsbus.hub.process import launch

            self._launch = await asyncio.to_thread(launch.ensure, self._settings)
        if not (channel := self._pick(site)):
            fix = "Run `natsbus up`, or `natsbus enroll INVITE`."
            raise BusError("unavailable", "This machine belongs to no site.", fix, cause="no_configuration")
        return channel

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    def _known_sites(self) -> dict[str, Site]:
        """A damaged enrolment may be the hub's own, which starting the hub writes again."""
        try:
            return known_sites(self._settings)
        except BusError as error:
            if not (error.cause and self._start_hub and Hub(self._settings.home).identity()):
                raise
        from natsbus.hub.process import launch

        self._launch = launch.ensure(self._settings)
        return known_sites(self._settings)

    def _pick(self, name: str) -> Channel | None:
        """Find a site's channel. It reads the files again, since the machine may have been enrolled anew."""
        self._sites = self._known_sites()
        site = self._sites.get(name) or self.default
        if not site:
            return None
        channel = self._channels.setdefault(site.name, Channel(site, self._save))
        channel.site = site
        return channel

    def _save(self, site: Site) -> None:
        """Keep a cluster's other addresses, for when the node that answered is gone."""
        with suppress(OSError):  # a sandbox may forbid writing here
            save_site(self._settings.home, site)

    async def _start_needed(self, site: str) -> bool:
        channel = self._pick(site)
        if not channel:
            return True
        if not channel.site.local or channel.connected:
            return False
        if has_vanished(Hub(self._settings.home)):
            from natsbus.hub.process import launch

            with suppress(BusError):  # the hub may still serve this call, and `doctor` names the fault
                await asyncio.to_thread(launch.upgrade, self._settings)
        try:
            await channel.connect()
        except BusError as error:
            return error.cause != "sandbox"
        return False


class OneSite(Routes):
    """A site that is given, for a caller that has no share in this machine's enrolments or files."""

    def __init__(self, settings: Settings, site: Site) -> None:
        super().__init__(settings, start_hub=False)
        self._sites = {site.name: site}
        self._channels = {site.name: Channel(site)}
        self._linked: set[str] = set()

    def names(self) -> list[str]:
        return [*self._sites, *sorted(self._linked - self._sites.keys())]

    def note_linked(self, site: str) -> None:
        self._linked.add(site)

    def forget_linked(self, site: str) -> None:
        self._linked.discard(site)

    async def channel(self, site: str, *, may_start: bool = True) -> Channel:
        return next(iter(self._channels.values()))
