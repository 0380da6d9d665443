"""Looking at rooms and members. None of this changes anything."""

from datetime import UTC

from natsbus.coordinator import checks
from natsbus.coordinator.gate.access import Call, RoomAccess, handler, now
from natsbus.coordinator.gate.ownership import may_steer
from natsbus.coordinator.replies import paging
from natsbus.protocol.ops import overview as ops
from natsbus.rules.ballots import tally
from natsbus.rules.state import Room

NAMES_SHOWN = 20


def member_row(access: RoomAccess, name: str, *, with_room: bool = False) -> ops.MemberStatus:
    member, seat = access.room.members[name], access.seats[name]
    return ops.MemberStatus(
        name=access.call.shown(name),
        machine=access.call.shown(member.machine),
        presence=access.attendance.presence(name),
        unread=seat.cursor.unread,
        seen=seat.cursor.seq,
        idle_seconds=int(seat.silence),
        model=member.model,
        roles=member.roles,
        room=access.ref if with_room else "",
    )


def ballots(access: RoomAccess) -> list[ops.Ballot]:
    counts = {motion: tally(access.room, motion, access.attendance) for motion in access.room.votes}
    return [
        ops.Ballot(m, [*map(access.call.shown, access.room.votes[m])], count.votes, count.needed)
        for m, count in counts.items()
    ]


def _team(access: RoomAccess) -> ops.TeamStatus | None:
    room, work = access.room, access.room.work
    if not room.kind.roles:
        return None
    roles = []
    for role in room.kind.ranked_roles():
        names = [name for name, member in room.members.items() if role in member.roles]
        present = any(map(access.attendance.is_here, names))
        roles.append(ops.RoleStatus(role, [access.call.shown(name) for name in names], present))
    needed = {task.role for task in work.active.values()}
    staffed = {role.role for role in roles if role.present}
    ready = bool(staffed) and needed.intersection(room.kind.roles) <= staffed
    return ops.TeamStatus(
        ready=ready,
        entry=room.kind.entry,
        roles=roles,
        active=len(work.active),
        queued=work.queued,
        needs_user=work.needs_user,
        blocked=len(work.blocked),
    )


@handler
async def status(access: RoomAccess, op: ops.Status) -> ops.RoomStatus:
    room, rows = access.room, {name: member_row(access, name) for name in access.seats}
    for name, row in rows.items():
        if row.unread and name in access.seats and (oldest := await access.first_unread(name)):
            row.oldest_unread_seconds = max(0, int((now() - oldest.at).total_seconds()))
    return ops.RoomStatus(
        room=access.ref,
        subject=room.subject,
        kind=room.kind.name,
        state=room.state,
        reason=paging.excerpt(access.call, room.reason, access.call.budget // 4),
        messages=room.messages,
        hard_cap=room.hard_cap,
        soft_cap=room.kind.soft_cap,
        surface_to_user=bool(room.surface_from),
        head=room.head,
        gaps=room.gaps,
        members=list(rows.values()),
        ballots=ballots(access),
        questions=list(room.questions.values()),
        shared_with=[] if access.call.outsider else list(room.shared_with),
        team=_team(access),
        metadata=None if access.call.sliced else room.metadata,
        next=f"{access.hint_for()('recap')} shows what was said.",
    )


def summary(access: RoomAccess) -> ops.RoomSummary:
    room = access.room
    return ops.RoomSummary(
        room=access.ref,
        subject=room.subject,
        kind=room.kind.name,
        state=room.state,
        messages=room.messages,
        hard_cap=room.hard_cap,
        head=room.head,
        gaps=room.gaps,
        members=[access.call.shown(name) for name in list(room.members)[:NAMES_SHOWN]],
        opened_at=room.opened_at,
        active_at=room.active_at,
        closed_at=room.closed_at,
        reason=paging.excerpt(access.call, room.reason, access.call.budget // 4),
        metadata=room.metadata,
        redactions=access.redactions,
        may_steer=may_steer(access),
    )


def _by_activity(rooms: list[RoomAccess]) -> list[RoomAccess]:
    return sorted(rooms, key=lambda access: access.room.active_at, reverse=True)


def _matches(room: Room, op: ops.Rooms) -> bool:
    if op.state not in (None, room.state) or op.subject not in ("", room.subject):
        return False
    if op.ended_before and not (room.closed_at and room.closed_at < op.ended_before.astimezone(UTC)):
        return False
    wanted = op.text.strip().casefold()
    return not wanted or any(wanted in text.casefold() for text in (room.id, room.subject, *room.members))


@handler
async def list_rooms(call: Call, op: ops.Rooms) -> ops.RoomList:
    with_archived = op.all or op.state == "archived" or op.ended_before
    rooms = call.visible_rooms() if with_archived else call.unarchived_rooms()
    listed = _by_activity([access for access in rooms if _matches(access.room, op)])
    rows, more = paging.fitting(call, (summary(access) for access in listed[op.skip :]))
    hint = call.hint
    step = (
        f"Look into one with {hint('status', 'ROOM')}."
        if rows
        else f"Open one with {hint('open', 'SUBJECT')}."
    )
    return ops.RoomList(rows, more, next=step)


@handler
async def who(call: Call, op: ops.Who) -> ops.MemberList:
    seats = [(access, name) for access in _by_activity(call.unended_rooms()) for name in access.seats]
    rows, more = paging.fitting(
        call, (member_row(access, name, with_room=True) for access, name in seats[op.skip :])
    )
    return ops.MemberList(rows, more, next=f"{call.hint('status', 'ROOM')} shows one room.")


@handler
async def ping(call: Call, op: ops.Ping) -> ops.Health:
    return checks.health(call)
