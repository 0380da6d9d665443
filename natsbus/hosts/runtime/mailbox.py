"""What awaits an agent under each of its names. Looking is not presence, and moves no cursor."""

from typing import NamedTuple

from natsbus.client.bus import Bus
from natsbus.hosts.runtime.agents import KEPT, AgentRecord
from natsbus.protocol.names import FullName
from natsbus.protocol.ops.asking import RestartCounts
from natsbus.protocol.ops.talk import Awaiting, Mail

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
    def fingerprint(self) -> str:
        """It changes when something comes or is read, and not when the member itself writes."""
        awaiting = self.awaiting
        return f"{awaiting.seen if awaiting.unread else 0}+{awaiting.unread} {awaiting.task}"

    @property
    def ended(self) -> bool:
        return self.awaiting.state in ("closed", "archived")

    @property
    def has_mail(self) -> bool:
        return bool(self.awaiting.unread or self.awaiting.task)

    def untold(self, agent: AgentRecord) -> bool:
        told = agent.told_ended if self.ended else agent.told
        return self.has_mail and told.get(self.key) != self.fingerprint

    def tell(self, agent: AgentRecord) -> None:
        told = agent.told_ended if self.ended else agent.told
        told[self.key] = self.fingerprint
        if len(told) > KEPT:
            del told[next(iter(told))]


class Mailbox:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._agent = bus  # under the name of the agent that it last looked for
        self._heads: dict[str, int] = {}  # by room, at the last look
        self._answer: Mail | None = None  # what ended the latest `change`

    async def look(self, agent: AgentRecord, *, just_changed: bool = False) -> list[InboxRow]:
        """`just_changed`: `change` has ended this moment, so its answer saves a round trip."""
        mail = self._answer if just_changed and self._agent.name == agent.name else None
        self._answer = None
        self._agent = self._bus.named(agent.name).with_traits(gives_name=False)
        mail = mail or await self._agent.inbox(all=True, known={})
        self._heads = {row.room: row.head for row in mail.rooms}
        # The most recently active room comes first.
        return [InboxRow(row.name or agent.name, row) for row in reversed(mail.rooms)]

    async def claims(self, row: InboxRow) -> tuple[str, list[str]]:
        """The row's key, and the globs that its member has claimed."""
        listed = await self._bus.named("").claims(row.awaiting.room)  # with a name it would count as presence
        holders = (row.name, str(FullName(row.name, (await self._bus.site()).name)))
        return row.key, [claim.glob for claim in listed.claims if claim.holder in holders]

    async def restart_counts(self, rows: list[InboxRow]) -> None:
        """The user has typed, so the agent's conversations are no loop. Each site keeps its own."""
        for site in sorted({FullName.parse(row.awaiting.room).site for row in rows if not row.ended}):
            await self._agent.call(RestartCounts(), site)

    async def change(self) -> None:
        """Until something may have come since the last look."""
        self._answer = await self._agent.inbox(WATCH_SECONDS, all=True, known=self._heads)
