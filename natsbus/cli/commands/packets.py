"""Packets, and the files that mirror them."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec.structs import asdict
from typer import Argument, Option

from natsbus.cli import output
from natsbus.cli.declare import GROUPS, command
from natsbus.cli.session import Session
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.packets import RISKS, STATUSES, PacketResult, Pending, StoredPacket
from natsbus.protocol.text import one_line

if TYPE_CHECKING:
    from natsbus.packets import Packets

Room = Annotated[str, Option(help="An open room. Default: a topic named after the repository.")]
Root = Annotated[str, Option(metavar="PATH", help="Default: the repository around this directory.")]

GROUPS["packet"] = "Hand off work in packets, which the repository's files mirror."


def _packets(session: Session, room: str, repo_root: str) -> "Packets":
    from natsbus.packets import Packets

    session.require_whole_ids()
    return Packets(session.bus, room, repo_root)


@command(
    "packet send",
    "Teams",
    'packet send --as agent.claude --to agent.codex --task-id AUTH-7 --summary "Token refresh is in"',
    member=True,
)
async def send(
    session: Session,
    to: Annotated[str, Option("--to", "--recipient", help="Who it is for; they need not have joined.")] = "",
    sender: Annotated[str, Option(help="The same as --as.")] = "",
    task_id: Annotated[str, Option(help="The same for a task's whole life.")] = "",
    summary: Annotated[str, Option(help="One sentence.")] = "",
    status: Annotated[str, Option(help=f"One of {', '.join(STATUSES)}. Default: in_progress.")] = "",
    next_action: Annotated[str, Option(help="What the recipient should do.")] = "",
    where: Annotated[str, Option(help="A file or a place.")] = "",
    why: Annotated[str, Option(help="The reason.")] = "",
    how: Annotated[str, Option(help="The approach.")] = "",
    risk: Annotated[str, Option(help=f"One of {', '.join(RISKS)}. Default: low.")] = "",
    proof: Annotated[list[str] | None, Option(help="An artifact's path; repeat it for more.")] = None,
    session_id: Annotated[str, Option(help="Use and keep this one.")] = "",
    codename: Annotated[str, Option(help="Use and keep this one.")] = "",
    new_session: Annotated[bool, Option("--new-session", help="Take a new session id and codename.")] = False,
    file: Annotated[
        Path | None, Option(help="A packet as JSON; - is stdin. With an id, it keeps it.")
    ] = None,
    key: Annotated[str, Option(help="Sending again with the same key stores nothing new.")] = "",
    room: Room = "",
    repo_root: Root = "",
) -> PacketResult:
    """Send a packet, and write it and any others that the repository lacks."""
    session.name = sender or session.name
    return await _packets(session, room, repo_root).send(
        file="/dev/stdin" if file == Path("-") else file or "",
        new_session=new_session,
        key=key,
        to=to,
        task_id=task_id,
        summary=summary,
        status=status,
        next_action=next_action,
        where=where,
        why=why,
        how=how,
        risk=risk,
        proof=proof or (),
        session_id=session_id,
        codename=codename,
    )


@command("packet ack", "Teams", "packet ack ID --as agent.codex", member=True)
async def ack(
    session: Session,
    packet_id: Annotated[str, Argument(metavar="ID", help="The packet's id.")],
    room: Room = "",
    repo_root: Root = "",
) -> PacketResult:
    """Acknowledge a packet that was sent to you."""
    return await _packets(session, room, repo_root).ack(packet_id)


@command("packet pending", "Teams", "packet pending --as agent.codex", member=True)
async def pending(session: Session, room: Room = "", repo_root: Root = "") -> Pending:
    """List the packets that await your acknowledgement, the oldest first."""
    return await _packets(session, room, repo_root).pending()


@command("packet sync", "Teams", "packet sync")
async def sync(session: Session, room: Room = "", repo_root: Root = "") -> Result:
    """Write the packets that the repository lacks, in the log's order."""
    return await _packets(session, room, repo_root).sync()


@command("packet audit", "Teams", "packet audit --repair")
async def audit(
    session: Session,
    repair: Annotated[
        bool, Option("--repair", help="Restore what is missing; nothing is rewritten.")
    ] = False,
    room: Room = "",
    repo_root: Root = "",
) -> Result:
    """Compare the repository with the log, and exit 1 if a packet is missing, altered or repeated."""
    result = await _packets(session, room, repo_root).audit(repair=repair)
    output.lines.register(type(result), _audit_lines)
    session.status = int(not result.ok)
    return result


@command("packet import", "Teams", "packet import", member=True)
async def import_all(session: Session, room: Room = "", repo_root: Root = "") -> Result:
    """Bring the packets that other tools wrote in this repository onto the bus."""
    result = await _packets(session, room, repo_root).import_all()
    session.status = int(not result.ok)
    return result


def _audit_lines(result: Any) -> Iterable[str]:
    count = "1 packet" if result.packets == 1 else f"{result.packets} packets"
    yield f"Compared {count} of {result.room} with the repository."
    kinds = ("missing", "altered", "repeated", "restored", "unknown")
    yield from output.table([{"finding": k, **asdict(row)} for k in kinds for row in getattr(result, k)])


def _packet_lines(packet: StoredPacket) -> Iterable[str]:
    fields = asdict(packet)
    yield output.styled(one_line(f"[{fields.pop('seq')}] {fields.pop('packet_id')}"), fg="yellow", bold=True)
    for name, value in fields.items():
        if value:
            yield f"  {output.styled(name.replace('_', ' ') + ':', dim=True)} {output.cell(value)}"


@output.lines.register
def _filed_lines(result: PacketResult) -> Iterable[str]:
    yield one_line(f"{'Already in' if result.duplicate else 'Sent in'} {result.subject} ({result.room}):")
    yield from _packet_lines(result.packet)


@output.lines.register
def _pending_lines(result: Pending) -> Iterable[str]:
    yield one_line(f"{result.count} pending for {result.name} in {result.subject} ({result.room})")
    for packet in result.packets:
        yield from _packet_lines(packet)
