"""Packets between agents that share a repository: the bus holds them, and its files mirror them."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypedDict, Unpack

from msgspec.structs import replace

from natsbus.client.bus import Bus
from natsbus.client.names import repository
from natsbus.packets.importing import read_file, strays
from natsbus.packets.mirror import Mirror
from natsbus.packets.results import Audit, Imported, Refused, Synced
from natsbus.packets.sessions import SenderSession
from natsbus.packets.surfaces import Surfaces, file_errors
from natsbus.packets.survey import Discrepancy, Survey
from natsbus.packets.topic import find_topic
from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops.packets import AckPacket, PacketResult, Pending, PendingPackets, SendPacket
from natsbus.rules.packet_format import checked, document, read_packet


class Fields(TypedDict, total=False):
    to: str
    task_id: str
    summary: str
    status: str
    next_action: str
    where: str
    why: str
    how: str
    risk: str
    proof: Sequence[str]
    session_id: str
    codename: str


class Packets:
    """`Packets(bus).send(to=..., task_id=..., summary=...)`, for the repository around this directory.

    The room defaults to a topic named after the repository, which is opened if need be.
    """

    def __init__(self, bus: Bus, room: str = "", repo_root: Path | str = "") -> None:
        with file_errors():
            root = Path(repo_root).expanduser().resolve() if repo_root else repository(Path.cwd().resolve())
            if not root.is_dir():
                raise BusError("invalid", f"{root} is not a folder.", "Give the repository's root.")
        self._bus, self._room, self._surfaces = bus, room, Surfaces(root)
        self._given = {"room": room, "repo_root": str(root) if repo_root else "", "as": bus.name}

    async def send(
        self, *, file: Path | str = "", new_session: bool = False, key: str = "", **fields: Unpack[Fields]
    ) -> PacketResult:
        """Send a packet, and write what the repository lacks. Fields take the place of those in `file`."""
        with file_errors():
            given = document(read_file(Path(file))) if file else {}
        given |= {"recipient" if name == "to" else name: value for name, value in fields.items() if value}
        packet = checked(read_packet(given))
        if not packet.packet_id and packet.sender not in ("", self._bus.name):
            self._act_as(packet.sender)
        async with self._mirror(to_write=True) as mirror:
            if packet.packet_id:
                return await self._post(mirror, SendPacket(mirror.room, packet))
            session = SenderSession(self._surfaces, self._bus.name, new=new_session)
            op = SendPacket(mirror.room, session.signed(packet), key, session.state.updated_at)
            return await self._post(mirror, op, session)

    async def ack(self, packet_id: str) -> PacketResult:
        """Acknowledge a packet that was sent to you. Doing it again changes nothing."""
        async with self._mirror(to_write=True) as mirror:
            session = SenderSession(self._surfaces, self._bus.name)
            state = session.state
            op = AckPacket(mirror.room, packet_id, state.session_id, state.codename, state.updated_at)
            return await self._post(mirror, op, session)

    async def pending(self, after: int = 0) -> Pending:
        """What awaits your acknowledgement, the oldest first: all of it, or over MCP one page."""
        result = await self._bus.call(PendingPackets(await self._find_room(), after))
        rows = result.packets
        while result.more and not self._bus.traits.sliced:
            result = await self._bus.call(PendingPackets(result.room, rows[-1].seq))
            rows += result.packets
        step = f"Acknowledge each with {self._hint('ack', 'ID')}." if rows else "No packet awaits you."
        if not rows and self._bus.traits.onlooker:
            step = f"No packet awaits {result.name}. If you go by another name, pass it with --as."
        if result.more:
            step += f" For more, add after={rows[-1].seq}."
        return replace(result, packets=rows, next=f"{step} {result.next}".strip())

    async def sync(self) -> Synced:
        """Write the packets that the repository lacks, in the log's order."""
        async with self._mirror() as mirror:
            ids = await mirror.catch_up()
        return Synced(mirror.room, len(ids), ids, next=f"See what awaits you with {self._hint('pending')}.")

    async def audit(self, *, repair: bool = False) -> Audit:
        """Compare all three surfaces with the log. `repair` restores what is missing, and only that."""
        async with self._mirror() as mirror:
            log = await mirror.read()
            survey = Survey(log.packets, self._surfaces.contents(), self._surfaces.root)
            if repair:
                mirror.restore(log, survey)
        lacking = [Discrepancy(surface, packet.packet_id) for surface, packet in survey.lacking]
        missing, restored = ([], lacking) if repair else (lacking, [])
        return Audit(
            room=log.room,
            ok=not (missing or survey.altered or survey.repeated),
            packets=len(log.packets),
            missing=missing,
            altered=survey.altered,
            repeated=survey.repeated,
            restored=restored,
            unknown=survey.unknown,
            next=self._after_audit(survey, missing),
        )

    async def import_all(self) -> Imported:
        """Bring onto the bus the packets that other tools wrote here. Doing it again changes nothing."""
        ids = []
        async with self._mirror(to_write=True) as mirror:
            found, refused = strays(self._surfaces, (await mirror.read()).packets)
            for where, packet in found:
                try:
                    await self._bus.call(SendPacket(mirror.room, packet))
                except BusError as error:
                    if error.code != "conflict":
                        raise
                    refused.append(Refused(where, error.code, error.message))
                else:
                    ids.append(packet.packet_id)
            await mirror.catch_up()
        step = "Correct what was refused, and import again." if refused else "They are all on the bus."
        return Imported(mirror.room, not refused, len(ids), ids, refused, next=step)

    def _after_audit(self, survey: Survey, missing: list[Discrepancy]) -> str:
        step, repair = "The repository matches the log.", self._hint("audit", repair=True)
        if survey.altered or survey.repeated:
            step = f"Remove the altered and repeated files and lines, then {repair}."
        elif missing:
            step = f"Restore what is missing with {repair}."
        if survey.unknown:
            step += f" {self._hint('import')} brings in packets that other tools wrote."
        return step

    def _act_as(self, sender: str) -> None:
        """A command that was given no name takes the one in its file."""
        if not self._bus.traits.onlooker:
            problem = f"The packet's sender is {sender!r}, and you are {self._bus.name!r}."
            raise BusError("invalid", problem, "Act under that name, or leave `sender` out.")
        self._bus, self._given["as"] = self._bus.named(sender), sender

    async def _post(
        self, mirror: Mirror, op: SendPacket | AckPacket, session: SenderSession | None = None
    ) -> PacketResult:
        """Once the bus has the packet nothing here may fail, or its sender would send it again."""
        filed = await self._bus.call(op)
        filed.next = f"See what awaits you with {self._hint('pending')}."
        try:
            with file_errors():
                if session and not filed.duplicate:
                    session.save(filed.packet)
                await mirror.catch_up()
        except BusError as error:
            filed.next = f"It is sent, but not written here. {error.message} Later, {self._hint('sync')}."
        return filed

    @asynccontextmanager
    async def _mirror(self, *, to_write: bool = False) -> AsyncIterator[Mirror]:
        with file_errors():
            self._surfaces.check()
            room = await self._find_room(to_write=to_write)
            async with self._surfaces.locked():
                yield Mirror(self._bus, room, self._surfaces)

    async def _find_room(self, *, to_write: bool = False) -> str:
        return self._room or await find_topic(self._bus, self._surfaces.root, to_write=to_write)

    def _hint(self, action: str, word: str = "", **options: Any) -> str:
        """Spell the next packet command. In Python this object has the room, repository and name."""
        if self._bus.view == "python":
            return Hints("packets")(f"packet {action}", word, **options)
        given = {name: value for name, value in self._given.items() if value}
        return Hints(self._bus.view)(f"packet {action}", word, **given, **options)
