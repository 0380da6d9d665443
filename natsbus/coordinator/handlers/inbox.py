"""What awaits an agent in any room and under any name. Watching is not presence, and moves no cursor."""

from functools import partial

from natsbus.coordinator.gate.access import Call, RoomAccess, handler
from natsbus.coordinator.replies.task_queries import task_for
from natsbus.protocol.ops import talk as ops
from natsbus.rules import tasks


@handler
async def inbox(call: Call, op: ops.Inbox) -> ops.Mail:
    if not (call.request.onlooker or op.timeout) and op.known is None:  # an agent asks, not its watch
        for access in call.own_rooms():
            if not access.room.ended:
                access.touch()
    call.listen_for_mail()
    while True:
        mine = [(access, _awaiting(access)) for access in call.own_rooms()]
        due = [(access, row) for access, row in mine if row.unread or row.task]
        fresh = any(_latest(access) > _known(access, op) for access, _ in due)
        if fresh or not await call.sleep():
            break
    step = "Nothing awaits you."
    if due:
        access, row = due[0]
        alias = {"as": row.name} if row.name and call.request.view == "mcp" else {}  # a command has its --as
        hint = partial(access.hint, **alias)
        command = hint("wait", seen=row.seen) if row.unread else hint("get-next-task", role=row.roles[0])
        step = f"Start in {row.room}: {command}."
    return ops.Mail(call.actor.name, [row for _, row in (mine if op.all else due)], next=step)


def _known(access: RoomAccess, op: ops.Inbox) -> int:
    """The head that the caller last saw, unless that names nothing. A restore may have made a task due."""
    head = (op.known or {}).get(access.ref, 0)
    return head if access.room.has_entry(head) else 0


def _latest(access: RoomAccess) -> int:
    """A number that grows with each new thing for this member. A queued task starts after its own entry."""
    return access.room.head if task_for(access) else access.cursor.end.last_entry


def _awaiting(access: RoomAccess) -> ops.Awaiting:
    room = access.room
    offered = task_for(access)
    held = tasks.held_by(room, access.name)
    return ops.Awaiting(
        room=access.ref,
        name="" if access.name == access.call.actor.name else access.own_name,
        unread=access.cursor.unread,
        seen=access.cursor.seq,
        head=room.head,
        for_others=access.cursor.passed_others,
        state=room.state,
        roles=room.members[access.name].roles,
        task=offered.id if offered else "",
        holding=held.id if held else "",
    )
