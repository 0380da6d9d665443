"""Members whose windows are at a dialog while others wait for them."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from natsbus.protocol.ops.person import Need
from natsbus.rules import answering, asks, tasks
from natsbus.rules.decision import Attendance
from natsbus.rules.state import Member, Room


def blocked_needs(room: Room, attendance: Attendance, now: datetime) -> Iterator[Need]:
    """No command answers these, since an agent with a shell could then approve its own dialogs."""
    for name, member in room.members.items():
        seconds = attendance.standing(name).blocked
        if seconds and (waiting := _what_waits(room, member, attendance)):
            yield Need(
                person=answering.for_agent(room, name, attendance.people),
                kind="blocked",
                id=f"blocked-{name}",
                title=f"{name} is at a dialog on {member.machine}",
                at=now - timedelta(seconds=seconds),
                body=f"{waiting} waits for it. Answer the dialog in its window.",
                members=(name,),
            )


def _what_waits(room: Room, member: Member, attendance: Attendance) -> str:
    if asks.owed_by(room, member.name):
        return "A question"
    for task in room.work.active.values():
        is_offered = task.status == "pending" and tasks.suits(task, member.name, member.roles)
        if (task.holder == member.name and not task.waits_for) or (is_offered and not task.holder):
            return f"Task {task.id}"
    return "Mail" if attendance.unread(member.name) else ""
