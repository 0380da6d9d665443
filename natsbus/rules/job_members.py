"""Removing the member of a job that seems to have ended, and restoring it if the job has not."""

from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from natsbus.protocol.limits import MEMBERS
from natsbus.rules import claims, members
from natsbus.rules.decision import Decision
from natsbus.rules.events import MemberJoined
from natsbus.rules.state import Member, Room


class FormerMember(NamedTuple):
    room: str
    member: Member
    cursor: int
    head: int  # the room's, when the member was removed


def is_settled_conversation(room: Room) -> bool:
    """Whether this is a conversation in which every question has its answer."""
    owed = room.questions or room.awaits or room.asks or room.holds
    return room.is_conversation and not owed


def holds_work(room: Room, name: str, now: datetime) -> bool:
    """Whether a member has a task or a claim."""
    has_task = any(task.holder == name for task in room.work.active.values())
    return has_task or bool(claims.held_by(room, name, now))


def remove_member(decision: Decision, former: FormerMember) -> None:
    """Remove the member, unless another machine has reclaimed its name meanwhile."""
    member = decision.room.members.get(former.member.name)
    if member and member.machine == former.member.machine:
        members.remove(decision, [member.name])


def restore_member(decision: Decision, former: FormerMember) -> None:
    """Admit the member again at its cursor, so that it gets what was posted meanwhile."""
    room, member = decision.room, former.member
    if member.name in room.members or len(room.members) >= MEMBERS or room.state == "archived":
        return
    member = replace(member, joined_at=decision.now, start=former.cursor)
    if room.head > former.head:
        member = replace(member, last_entry=room.head)
    if room.last_message > former.head:
        member = replace(member, last_message=room.last_message)
    decision.emit(MemberJoined(member))
