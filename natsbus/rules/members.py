"""Names: who holds one, and how it is given up."""

from collections.abc import Sequence
from hmac import compare_digest

from msgspec.structs import replace

from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import MEMBERS
from natsbus.protocol.names import FullName
from natsbus.protocol.ops import Joining
from natsbus.protocol.ops.rooms import Evict, Share
from natsbus.protocol.text import some_of
from natsbus.protocol.wire import token
from natsbus.rules import audience, ballots, claims, questions, tasks
from natsbus.rules.decision import Actor, Attendance, Decision, require_own_name
from natsbus.rules.events import MemberJoined, MemberLeft, RoomShared
from natsbus.rules.names import checked_label
from natsbus.rules.secrets import refuse_secrets
from natsbus.rules.state import Member, Room
from natsbus.rules.task_moves import move


def join(decision: Decision, op: Joining, new_token: str, start: int) -> None:
    """Join, resume or reclaim the actor's name. A new member reads the entries after `start`."""
    decision.newly_joined = admit(decision, decision.actor, op, new_token, start)


def admit(decision: Decision, who: Actor, op: Joining, new_token: str, start: int) -> bool:
    """Make an agent a member, or bring its machine, model and roles up to date. Says whether it is new."""
    room = decision.room
    role = tasks.role_in(room, op.role) if op.role else ""
    model = checked_label(op.model, "model")
    refuse_secrets(who.name, model)
    known = room.members.get(who.name)
    if known and not compare_digest(known.reclaim_token.encode(), op.reclaim_token.strip().encode()):
        require_own_name(room, who)
        if op.needs_token:
            raise BusError("name_taken", f"{who.name!r} is taken in {room.id}.", "Give its reclaim token.")
    if not known and len(room.members) >= MEMBERS:
        raise BusError("too_large", f"A room holds at most {MEMBERS} members.", "Prune the stale ones.")
    member = known or Member(
        name=who.name,
        machine=who.machine,
        reclaim_token=new_token,
        joined_at=decision.now,
        start=start,
        last_entry=room.head,
        last_message=room.last_message,
    )
    roles = member.roles if role in ("", *member.roles) else (*member.roles, role)
    member = replace(member, machine=who.machine, model=model or member.model, roles=roles)
    if member != known:
        decision.emit(MemberJoined(member))
    if who.machine != decision.actor.machine:
        audience.bring_in(decision, who.machine)
    return not known


def resumed(decision: Decision) -> bool:
    """The rule of a bare join, which the gate has made: say whether the name was there already."""
    return not decision.newly_joined


def leave(decision: Decision) -> list[str]:
    name = decision.member().name
    if asked := questions.asked_by(decision.room, name):
        withdraw = decision.hint("signal", type="withdraw")
        problem = f"Your question {asked[0].seq} to the person is still open."
        raise BusError("conflict", problem, f"Wait for its answer, or first run {withdraw}.")
    return remove(decision, [name])


def prunable(room: Room, attendance: Attendance, only: Sequence[str]) -> list[str]:
    return [name for name in attendance.absent(room) if name in only or not only]


def prune(decision: Decision, only: Sequence[str] = ()) -> list[str]:
    """Remove the absent. One with promised mail stays a member, and gives up only what others wait for."""
    absent = prunable(decision.room, decision.attendance, only)
    kept = [name for name in absent if decision.attendance.has_promised_mail(name)]
    for name in kept:
        claims.free(decision, name, claims.held_by(decision.room, name, decision.now))
    _free_tasks(decision, kept)
    return remove(decision, [name for name in absent if name not in kept])


def evict(decision: Decision, op: Evict) -> list[str]:
    members = decision.room.members
    if op.member not in members:
        raise BusError("not_a_member", f"{op.member!r} is not a member.", f"Members: {some_of(members)}.")
    return remove(decision, [op.member])


def share(decision: Decision, op: Share) -> None:
    site, room = token(op.site, "site"), decision.room
    sites = set(room.shared_with) - {site} if op.stop else {*room.shared_with, site}
    if sites != set(room.shared_with):
        decision.emit(RoomShared(tuple(sorted(sites))))
    if audience.is_private(room):  # or only the machines there whose agents are in it would see it
        (audience.hide_from if op.stop else audience.show_to)(decision, audience.site_party(site))
    if op.stop:
        remove(decision, [name for name in room.members if FullName.parse(name).site == site])


def remove(decision: Decision, names: list[str]) -> list[str]:
    for name in names:
        decision.emit(MemberLeft(name))
    _free_tasks(decision, names)
    ballots.recount(decision)
    return names


def _free_tasks(decision: Decision, holders: list[str]) -> None:
    for task in decision.room.work.active.values():
        if task.holder in holders:
            move(decision, replace(task, status="pending", holder=""), task.status)
