"""Serving a runner: showing it its work, giving it tasks, and storing its runs and pauses."""

from natsbus.coordinator.gate.access import Call, RoomAccess, handler, now
from natsbus.coordinator.gate.room_access import new_token
from natsbus.coordinator.gate.runners import note_resumed, pause_room, pause_rooms_of, supersede_attendance
from natsbus.coordinator.replies import assignments, paging
from natsbus.coordinator.replies.task_queries import find
from natsbus.protocol.ops import Result
from natsbus.protocol.ops import runs as ops
from natsbus.rules import pauses, runs


@handler
async def await_work(call: Call, op: ops.AwaitWork) -> ops.WorkNews:
    supersede_attendance(call)
    if call.named_room:
        call.named_room.attend()
    call.listen_for_mail()
    for access in _served(call, op):
        if access.ref in op.known:  # being removed from a room is no mail
            call.listen(access.id)
    while True:
        served = {access.ref: access for access in _served(call, op)}
        rows = (_row(access) for access in served.values())
        news = (row for row in rows if row.mark != op.known.get(row.room))
        changed, _ = paging.fitting(
            call, (row for row in news if row.has_work or op.room or row.room in op.known)
        )
        gone = [room for room in op.known if room not in served]
        if changed or gone or not await call.sleep():
            superseded = call.waiter.ended == "superseded"
            return ops.WorkNews(changed, gone, superseded, next="Call it again with each room's mark.")


def _served(call: Call, op: ops.AwaitWork) -> list[RoomAccess]:
    if call.named_room:
        return [call.named_room]

    def is_another_runners(access: RoomAccess) -> bool:
        runner = access.seats[access.name].runner
        return bool(runner and (op.unnamed_only or runner.running))

    own = (access for access in call.own_rooms() if access.name == call.actor.name)
    return [access for access in own if not (is_another_runners(access) or pauses.is_pause(access.room))]


def _row(access: RoomAccess) -> ops.ServedRoom:
    room, name, cursor = access.room, access.name, access.cursor
    member = room.members[name]
    task_offered = bool(runs.offered(room, name, access.attendance, now()))  # time alone may change this
    return ops.ServedRoom(
        room=access.ref,
        mark=f"{access.version}.{cursor.seq}.{task_offered:d}",
        version=access.version,
        state=room.state,
        seen=cursor.seq,
        unread=cursor.unread,
        conversation=room.is_conversation,
        is_party=name in room.between,
        start=member.start if member.brought_by or room.is_conversation else 0,
        ended=room.ended
        and not (room.state == "closed" and room.is_conversation and name in room.passed_over),
        full=room.at_cap and not room.is_conversation,
        close_proposed=name not in room.votes.get("close", (name,)),
        redactions=access.redactions,
        holding=tuple(task.id for task in runs.holding(room, name)),
        task_offered=task_offered,
    )


@handler
async def take_task(access: RoomAccess, op: ops.TakeTask) -> ops.Taken:
    task_id = await access.commit(runs.take, op.running)
    version = access.version
    assignment = await assignments.with_task(access, await find(access, task_id)) if task_id else None
    return ops.Taken(
        assignment, version, next="Report its run when that ends." if task_id else "There is none."
    )


@handler
async def report_run(access: RoomAccess, op: ops.ReportRun) -> ops.Reported:
    seq = await access.commit(runs.report, op)
    return ops.Reported(access.ref, seq, runs.status_of((await access.entry(seq)).run), next="It is stored.")


@handler
async def pause_runner(call: Call, op: ops.PauseRunner) -> ops.PauseState:
    access = pause_room(call, op.id)
    await access.commit(pauses.begin, op, new_token())
    call.listen(access.id)
    while access.room.questions and await call.sleep():
        pass
    if access.room.questions or access.room.deleted:  # the next call then asks the person anew
        return ops.PauseState(True, next="Call it again to go on waiting.")
    await access.commit(pauses.end)
    if access.is_member:
        await access.cursor.advance(access.room.head)  # an answer's words are no work for it
    return ops.PauseState(False, next="Go on with your work.")


@handler
async def resume(call: Call, op: ops.Resume) -> Result:
    paused = pause_rooms_of(call, op.agent)
    for access in paused:
        await access.commit(pauses.end)
        note_resumed(call, access)
    return Result(next="It goes on with the work that waits." if paused else "It is not paused.")
