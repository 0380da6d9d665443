"""Deleting rooms that ended long ago."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace
from typer import Option

from natsbus.cli import output
from natsbus.cli.declare import command
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.erasing import DeleteUnread
from natsbus.protocol.ops.overview import Rooms
from natsbus.protocol.seqs import count_between

OLDEST = 100 * 365 * 86400
DELETES_AT_ONCE = 16


class EndedRoom(Struct):
    room: str
    kind: str
    entries: int
    ended_at: datetime
    subject: str


class Collected(Result):
    rooms: list[EndedRoom]
    deleted: int


@command("gc", "For the person", "gc --older-than 90d", asks=True)
async def gc(
    session: Session,
    older_than: Annotated[float, Option(min=0, max=OLDEST, help="How long ago a room ended, such as 90d.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what it would delete.")] = False,
) -> Collected:
    """Delete the rooms that were closed or archived long ago. It shows them and asks first."""
    cutoff = datetime.now(UTC) - timedelta(seconds=older_than)
    rooms = await _ended_before(session, cutoff)
    unread = DeleteUnread(cutoff)
    is_shared = (await session.bus.ping()).owner and (
        await session.call(replace(unread, dry_run=True))
    ).shared
    also = (
        " Other people's conversations that ended before then go too, unread and uncounted."
        if is_shared
        else ""
    )
    if not (rooms or is_shared):
        return Collected(rooms, deleted=0, next=f"No room ended before {output.cell(cutoff)}.")
    if dry_run:
        return Collected(rooms, deleted=0, next=f"Leave out --dry-run to delete these.{also}")
    if not session.yes:
        output.note("\n".join(output.table(rooms)))
        entries = sum(room.entries for room in rooms)
        what = f"{_count(len(rooms))} that ended before {output.cell(cutoff)}, with {entries:,} entries"
        session.confirm(f"delete {what}" + (", and other people's such conversations" if is_shared else ""))
    await _delete(session, rooms)
    while (await session.call(unread)).more:
        pass
    step = "Backups that were made earlier still hold them."
    if is_shared:
        step = f"Other people's conversations that ended before then are deleted too. {step}"
    return Collected(rooms, deleted=len(rooms), next=step)


async def _ended_before(session: Session, cutoff: datetime) -> list[EndedRoom]:
    listed = await session.call_for_all(Rooms(ended_before=cutoff))
    return [
        EndedRoom(
            room=room.room,
            kind=room.kind,
            entries=count_between(0, room.head, room.gaps),
            ended_at=room.closed_at,
            subject=room.subject,
        )
        for room in listed.rooms
        if room.closed_at
    ]


async def _delete(session: Session, rooms: list[EndedRoom]) -> None:
    """Stop after the first batch with a failure, and say how far it got."""
    import asyncio

    deleted = 0
    for start in range(0, len(rooms), DELETES_AT_ONCE):
        batch = rooms[start : start + DELETES_AT_ONCE]
        failures = [
            error for error in await asyncio.gather(*(_try_delete(session, room) for room in batch)) if error
        ]
        deleted += len(batch) - len(failures)
        for error in failures:
            error.message += f" {deleted:,} of {_count(len(rooms))} were deleted."
            error.details["deleted"] = deleted
            raise error


async def _try_delete(session: Session, room: EndedRoom) -> BusError | None:
    try:
        await session.bus.delete(room.room)
    except BusError as error:
        return None if error.code == "room_not_found" else error
    return None


def _count(rooms: int) -> str:
    return "1 room" if rooms == 1 else f"{rooms:,} rooms"


@output.lines.register
def _(result: Collected) -> Iterable[str]:
    return [f"Deleted {_count(result.deleted)}."] if result.deleted else output.table(result.rooms)
