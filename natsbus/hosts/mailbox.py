"""What awaits an agent under each of its names. Looking is not presence, and moves no cursor."""

import asyncio
from typing import NamedTuple

from natsbus.client.bus import Bus
from natsbus.hosts.agents import KEPT, Agent
from natsbus.protocol.ops.talk import Awaiting
from natsbus.workflows.racing import first_of

WATCH_SECONDS = 600
RETRY_SECONDS = 2  # while the bus is away


class InboxRow(NamedTuple):
    """What awaits one name in one room."""

    name: str
    awaiting: Awaiting

    @property
    def key(self) -> str:
        return f"{self.awaiting.room} {self.name}"

    @property
    def mark(self) -> str:
        """It changes when something comes or is read, and not when the member itself writes."""
        awaiting = self.awaiting
        return f"{awaiting.seen if awaiting.unread else 0}+{awaiting.unread} {awaiting.task}"

    @property
    def ended(self) -> bool:
        return self.awaiting.state in ("closed", "archived")

    @property
    def has_mail(self) -> bool:
        return bool(self.awaiting.unread or self.awaiting.task)

    def untold(self, agent: Agent) -> bool:
        told = agent.told_ended if self.ended else agent.told
        return self.has_mail and told.get(self.key) != self.mark

    def tell(self, agent: Agent) -> None:
        told = agent.told_ended if self.ended else agent.told
        told[self.key] = self.mark
        if len(told) > KEPT:
            del told[next(iter(told))]


class Mailbox:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._heads: dict[str, dict[str, int]] = {}  # by name and room, at the last look
        self._answered: dict[str, list[Awaiting]] = {}  # by name: what ended the latest `change`

    async def look(self, agent: Agent, *, just_changed: bool = False) -> list[InboxRow]:
        """`just_changed`: `change` has ended this moment, so its answer saves a round trip."""
        answered = self._answered if just_changed else {}
        self._answered = {}
        names = list(dict.fromkeys([agent.name, *agent.names.values()]))
        unknown = [name for name in names if name not in answered]
        mails = await asyncio.gather(*(self._bus.named(name).inbox(all=True, known={}) for name in unknown))
        answered |= {name: mail.rooms for name, mail in zip(unknown, mails, strict=True)}
        rooms = {name: answered[name] for name in names}
        found = [
            InboxRow(name, row)
            for name, rows in rooms.items()
            for row in reversed(rows)  # the most recently active first
            if name in (agent.name, agent.names.get(row.room))
        ]
        watched = {agent.name, *(each.name for each in found)}
        self._heads = {name: {row.room: row.head for row in rooms[name]} for name in watched}
        return found

    async def claims(self, row: InboxRow) -> tuple[str, list[str]]:
        """The row's key, and the globs that its member has claimed."""
        leases = await self._bus.named("").claims(row.awaiting.room)  # with a name it would count as presence
        holders = (row.name, f"{row.name}@{(await self._bus.site()).name}")
        return row.key, [lease.glob for lease in leases.claims if lease.holder in holders]

    async def change(self) -> None:
        """Until something may have come since the last look."""
        await first_of(*(self._watch(name, heads) for name, heads in self._heads.items()))

    async def _watch(self, name: str, heads: dict[str, int]) -> None:
        mail = await self._bus.named(name).inbox(WATCH_SECONDS, all=True, known=heads)
        self._answered[name] = mail.rooms
