"""Calling any operation."""

from contextlib import suppress
from functools import partial
from typing import Self, TypeVar, cast

from natsbus.client.fanout import Fanout
from natsbus.client.names import default_name
from natsbus.client.retry import BRIEF, PATIENCE, RetryingRequest, identify
from natsbus.client.routes import Routes
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import PAGE_MAX
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.ops.agents import Answer
from natsbus.protocol.ops.links import Links
from natsbus.protocol.ops.overview import Ping
from natsbus.protocol.ops.person import Needs
from natsbus.protocol.ops.search import Search
from natsbus.protocol.ops.talk import Ack, Inbox, Wait
from natsbus.protocol.wire import Request, View
from natsbus.settings import Settings
from natsbus.sites import Site

R = TypeVar("R", bound=Result)


class Caller:
    """It connects on first use. `patience` is how long past its timeout a call keeps trying."""

    def __init__(
        self,
        settings: Settings,
        *,
        view: View = "python",
        page: int = PAGE_MAX,
        start_hub: bool = True,
        patience: float = PATIENCE,
        room_prefixes: bool = False,
    ) -> None:
        self.settings = settings
        self.name = settings.name or default_name(settings.home)
        self.view = view
        self.page = page
        self.patience = patience
        self.room_prefixes = room_prefixes  # the start of an id may name a room
        self._routes = Routes(settings, start_hub=start_hub)
        self.received: dict[tuple[str, str], tuple[str, int]] = {}  # by name and room as it was written
        self._unconfirmed_answers: list[tuple[str, Ack]] = []  # with the name that asked

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, fault: object = None, *_: object) -> None:
        try:
            if not fault:
                await self._confirm_answers()
        finally:
            await self._routes.close()

    def named(self, name: str) -> Self:
        """The same connections, acting under another name."""
        other = object.__new__(type(self))  # `copy` takes ten times as long, and every MCP call comes here
        vars(other).update(vars(self))
        other.name = name
        return other

    async def site(self) -> Site:
        """This machine's default site."""
        return (await self._routes.channel("")).site

    async def call(self, op: Op[R], site: str = "") -> R:
        """The site is the room's, or else the default one. What concerns all rooms asks every site."""
        if self._unconfirmed_answers:
            await self._confirm_answers()
        room = getattr(op, "room", "")
        if not (site or room) and isinstance(op, Inbox | Wait | Search | Needs):
            sites = self._routes.names()
            if len(sites) > 1:
                if isinstance(op, Needs):  # which a guest or a linked site cannot answer
                    sites = self._routes.full_sites() or sites
                return cast(R, await Fanout(sites, partial(self._call_one_of, sites)).ask(op))
        result = await self._call(op, site or op.destination)
        if isinstance(result, Answer) and self.view == "python" and not room and _only_answers(result):
            self._unconfirmed_answers.append((self.name, Ack(result.room, result.seen)))
        return result

    async def _confirm_answers(self) -> None:
        """A program that goes on after `ask`, or ends well, has the answer. A model's host may drop it."""
        while self._unconfirmed_answers:
            name, ack = self._unconfirmed_answers.pop()
            with suppress(BusError):  # it then comes again
                await self.named(name)._call(ack, ack.destination, secondary=True)

    async def _call_one_of(self, sites: list[str], op: Op[R], site: str) -> R | None:
        """A site whose link has been removed is not asked again."""
        try:
            return await self._call(op, site, secondary=site != sites[0])
        except BusError as error:
            if error.details.get("cause") != "no_link" or await self._is_linked(site):
                raise
        self._routes.forget_linked(site)
        return None

    async def _is_linked(self, site: str) -> bool:
        try:
            return site in [link.site for link in (await self._call(Links(), "", secondary=True)).links]
        except BusError:  # such as on a user's own NATS, which makes its links itself
            return True

    async def _call(self, op: Op[R], site: str, *, secondary: bool = False) -> R:
        """A site that is asked only on the side is not started, and not waited for long."""
        channel = await self._routes.channel(site, may_start=not secondary)
        patience = min(self.patience, BRIEF) if secondary else self.patience
        site = site or channel.site.name
        default = self._routes.default
        room = getattr(op, "room", "")
        if op.as_owner and self.view == "mcp":  # on a hub, the server runs with the owner's credential
            raise BusError("forbidden", "Only a person may do that.", "Give your `role`, or ask your user.")
        if op.as_owner and not (channel.site.owner and site == channel.site.name):
            fix = "Run it on that site's hub, or on a machine invited with --owner."
            raise BusError("forbidden", f"That needs the owner's credential of site {site}.", fix)
        request_id, age = identify(op)
        request = Request(
            request_id,
            name=self.name,
            view=self.view,
            page=self.page,
            age=age,
            handed=self.received.get((self.name, room)),
            qualify=not default or site != default.name,
            room_prefix=self.room_prefixes,
            onlooker=self.view == "cli" and not self.settings.name,
            job=channel.site.job,
        )
        try:
            result = await RetryingRequest(channel, site, op, request, patience).result()
        except BusError as error:
            self._note(room, error.details.get("room"), error.details.get("seen"))
            error.next = self._routes.with_notice(error.next)
            raise
        self._note(room, getattr(result, "room", None), getattr(result, "seen", None))
        result.next = self._routes.with_notice(result.next, ping=isinstance(op, Ping))
        if op.access == "joiner":
            self._routes.note_linked(site)
        return result

    def _note(self, written: str, room: str | None, seen: int | None) -> None:
        """Remember how far a result went, to tell a coordinator that has restarted since."""
        if room and seen is not None:
            self.received[self.name, written] = self.received[self.name, room] = (room, seen)


def _only_answers(result: Answer) -> bool:
    """A question, or the person's word, is mail that the program must confirm by itself."""
    return bool(result.entries) and not any(
        entry.person or entry.type == "question" for entry in result.entries
    )
