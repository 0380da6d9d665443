"""Opening, joining, leaving and ending rooms."""

from natsbus.coordinator.gate.access import Call, RoomAccess, handler, if_gone
from natsbus.coordinator.gate.opening import find_or_open
from natsbus.coordinator.replies import next_steps, paging
from natsbus.protocol.names import FullName
from natsbus.protocol.ops import rooms as ops
from natsbus.protocol.text import some_of
from natsbus.rules import consent, members
from natsbus.rules.decision import member_of
from natsbus.rules.packets import pending_index

LEFT = "You have left; nothing more is due here."


@handler
async def open_room(call: Call, op: ops.Open) -> ops.Opened:
    access = await find_or_open(call, op)
    room = access.room
    created = room.opened_by == call.command_id
    step = next_steps.bring_in(access)
    if room.kind.roles:
        role = room.kind.entry
        step = f"Start an agent for each role, such as {access.hint_for(role)('get-next-task', role=role)}."
    elif not (created and room.opener):
        step += f" Join it yourself with {access.hint('join')}."
    if not created and (op.hard_cap or op.soft_cap):
        step = f"That topic was open already, and keeps its own caps. {step}"
    return ops.Opened(
        room=access.ref,
        subject=room.subject,
        kind=room.kind.name,
        created=created,
        next=step,
    )


@handler
async def join(access: RoomAccess, op: ops.Join) -> ops.Joined:
    resumed = await access.commit(consent.join_freely)
    cursor, hint = access.cursor, access.hint
    reclaim_token = member_of(access.room, access.actor, hint).reclaim_token
    page = paging.Page([], await cursor.prove(None), more=False)
    if not resumed:
        page = await paging.deliver(access, page.seen)
    unread = await cursor.unread_after(page.seen)
    listen = hint("wait", seen=page.seen)
    step = f"Write with {hint('send', 'BODY', seen=page.seen)}, or listen with {listen}."
    if access.call.request.wakeable:
        step = f"Write with {hint('send', 'BODY', seen=page.seen)}, or end your turn: mail will wake you."
    if unread:
        step = f"Read {unread} unread with {listen}."
    if await access.fact(pending_index(access.name)):
        step = f"Packets await you: {hint('packet pending')}. {step}"
    if not resumed:
        step += " `reclaim_token` serves only to move this name to another machine."
    return ops.Joined(
        room=access.ref,
        name=access.name,
        state=access.room.state,
        resumed=resumed,
        entries=page.entries,
        seen=page.seen,
        unread=unread,
        reclaim_token=reclaim_token,
        next=next_steps.rest_of(access, page.entries) + step,
    )


@handler
async def leave(access: RoomAccess, op: ops.Leave) -> ops.Left:
    await access.commit(members.leave)
    return ops.Left(access.ref, access.name, access.cursor.seq, access.cursor.unread, next=LEFT)


@if_gone
def left_already(call: Call, op: ops.Leave) -> ops.Left:
    return ops.Left(op.room, call.actor.name, next=LEFT)


@handler
async def prune(access: RoomAccess, op: ops.Prune) -> ops.Removed:
    removed = await access.commit(members.prune, op.members)
    step = "They can join again." if removed else "Nobody is stale."
    if kept := members.prunable(access.room, access.attendance, op.members):
        step = f"{some_of(kept, 5)} lost any tasks and claims, and will stay for unread mail until evicted."
    return ops.Removed(access.ref, removed, next=step)


@handler
async def evict(access: RoomAccess, op: ops.Evict) -> ops.Removed:
    removed = await access.commit(members.evict, op)
    return ops.Removed(access.ref, removed, next="Any machine may now join under that name.")


@handler
async def share(access: RoomAccess, op: ops.Share) -> ops.Shared:
    await access.commit(members.share, op)
    there = FullName(access.id, access.call.site)
    step = "That site no longer sees it." if op.stop else f"Agents there join {there}."
    return ops.Shared(access.ref, list(access.room.shared_with), next=step)
