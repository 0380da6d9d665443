"""Calling any operation."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self, TypeVar, cast

from natsbus import __version__
from natsbus.client.fanout import Fanout
from natsbus.client.names import default_name
from natsbus.client.retry import BRIEF, PATIENCE, RetryingRequest, identify
from natsbus.client.routes import Routes
from natsbus.client.traits import PROGRAM, Traits
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import PAGE_MAX
from natsbus.protocol.names import AgentId
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.ops.asking import AgentAnswer, Answer
from natsbus.protocol.ops.links import Links
from natsbus.protocol.ops.overview import Ping
from natsbus.protocol.ops.person import Needs
from natsbus.protocol.ops.search import Search
from natsbus.protocol.ops.talk import Inbox, Wait
from natsbus.protocol.receipts import Receipt, receipts_of
from natsbus.protocol.wire import Request, View
from natsbus.settings import Settings
from natsbus.sites import Site

R = TypeVar("R", bound=Result)


class Caller:
    """It connects on first use. `patience` is how long past its timeout a call keeps trying."""

    folder = Path()  # where the agent works: claims start there, and a confined caller attaches from it
    on_progress: Callable[[str, int, int], None] | None = None  # told a file's name, bytes done and size

    def __init__(
        self,
        settings: Settings,
        *,
        view: View = "python",
        traits: Traits = PROGRAM,
        page: int = PAGE_MAX,
        start_hub: bool = True,
        patience: float = PATIENCE,
        room_prefixes: bool = False,
        routes: Routes | None = None,
    ) -> None:
        self.settings = settings
        self.name = settings.name or default_name(settings.home)
        self.view = view
        self.traits = traits
        self._agent: AgentId | None = None  # its identity, where `name` is only an alias
        self.page = page
        self.patience = patience
        self.room_prefixes = room_prefixes  # the start of an id may name a room
        self._routes = routes or Routes(settings, start_hub=start_hub)
        self.received: dict[tuple[str, str], tuple[str, int]] = {}  # by name and room as it was written
        self._last_names: dict[tuple[str, str], str] = {}  # by agent and room: the name in the last call
        self._unconfirmed_answers: list[tuple[str, Receipt]] = []  # with the name that asked

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, fault: object = None, *_: object) -> None:
        try:
            if not fault:
                await self._confirm_answers()
        finally:
            await self._routes.close()

    @property
    def identity(self) -> AgentId:
        """The agent that it sends each request for."""
        return self._agent or AgentId(self.name, fixed=bool(self.settings.name))

    def named(self, name: str) -> Self:
        """The same connections, for another agent."""
        other = self.with_traits(gives_name=True)
        other.name = name
        other._agent = None
        return other

    def aliased(self, alias: str) -> Self:
        """The same agent under an alias, if one is given. A room remembers the alias that was last used."""
        if not alias:
            return self
        other = self.named(alias)
        other._agent = self.identity
        return other

    def with_traits(self, **changed: bool) -> Self:
        """A copy on the same connections, which keeps all traits but these."""
        other = object.__new__(type(self))  # `copy` takes ten times as long
        vars(other).update(vars(self), traits=self.traits._replace(**changed))
        return other

    async def site(self) -> Site:
        """This machine's default site."""
        return (await self._routes.channel("")).site

    async def call(self, op: Op[R], site: str = "") -> R:
        """The site is the room's, or else the default one. What concerns all rooms asks every site."""
        if self._unconfirmed_answers:
            await self._confirm_answers()
        room = op.room_ref
        if not (site or room) and isinstance(op, Inbox | Wait | Search | Needs):
            sites = self._routes.names()
            if len(sites) > 1:
                if isinstance(op, Needs):  # which a guest or a linked site cannot answer
                    sites = self._routes.full_sites() or sites
                return cast(R, await Fanout(sites, partial(self._call_one_of, sites)).ask(op))
        return self._confirm_later(op, await self._call(op, site or op.destination))

    def _confirm_later(self, op: Op[R], result: R) -> R:
        """Keep the receipts of an ask's answers. Anything else is mail that the program must confirm."""
        if isinstance(result, Answer) and self.traits.confirms_answers and not op.room_ref:
            parts: list[Answer | AgentAnswer] = [result, *result.answers]
            answered = {part.room for part in parts if part.status in ("message", "folded", "failed")}
            self._unconfirmed_answers += [
                (self.name, receipt) for receipt in receipts_of(result) if receipt.room in answered
            ]
        return result

    async def _confirm_answers(self) -> None:
        """A program that goes on after `ask`, or ends well, has the answer. A model's host may drop it."""
        while self._unconfirmed_answers:
            name, receipt = self._unconfirmed_answers.pop()
            with suppress(BusError):  # it then comes again
                await self.named(name)._call(receipt.op, receipt.op.destination, secondary=True)

    async def _call_one_of(self, sites: list[str], op: Op[R], site: str) -> R | None:
        """A site whose link has been removed is not asked again."""
        try:
            return await self._call(op, site, secondary=site != sites[0])
        except BusError as error:
            if error.cause != "no_link" or await self._is_linked(site):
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
        room = op.room_ref
        if op.as_person and not self.traits.may_act_as_person:
            raise BusError("forbidden", "Only a person may do that.", "Give your `role`, or ask your user.")
        request_id, age = identify(op)
        request = Request(
            request_id,
            agent=self.identity,
            name=self.name if self.traits.gives_name else "",
            view=self.view,
            page=self.page,
            age=age,
            handed=self._handed(room),
            qualify=not default or site != default.name,
            room_prefix=self.room_prefixes,
            onlooker=self.traits.onlooker,
            sliced=self.traits.sliced,
            joins_opened=self.traits.joins_opened,
            stays_connected=self.traits.stays_connected,
            wakeable=self.traits.wakeable,
            version=__version__,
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

    def _handed(self, room: str) -> tuple[str, int] | None:
        """How far its last result went. One member may be reached by two names, so only the latest counts."""
        is_latest = self._last_names.get((self.identity.name, room)) == self.name
        return self.received.get((self.name, room)) if is_latest else None

    def _note(self, written: str, room: str | None, seen: int | None) -> None:
        """Remember how far a result went, to tell a coordinator that has restarted since."""
        if room and seen is not None:
            for spelling in (written, room):
                self.received[self.name, spelling] = room, seen
                self._last_names[self.identity.name, spelling] = self.name
