"""A person's runs. They are in the rooms' logs, so they are private, erased and backed up with those."""

from datetime import datetime, timedelta

from natsbus.coordinator.gate.access import Call, RoomAccess, handler, now
from natsbus.coordinator.replies import paging
from natsbus.protocol.entries import Entry, Run
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops import runs as ops
from natsbus.rules.runs import RUNS

REASON_BYTES = 600
REQUEST_BYTES = 120

Found = tuple[RoomAccess, Entry, Run]


@handler
async def list_runs(call: Call, op: ops.Runs) -> ops.RunList:
    start = now() - timedelta(seconds=op.since)
    rooms = [access for access in call.visible_rooms() if access.room.active_at >= start]
    found = [each for access in rooms for each in await _own_runs(access, start)]
    if op.failed:
        found = [(access, entry, run) for access, entry, run in found if run.status == "failed"]
    found.sort(key=lambda each: (each[2].status == "failed", each[1].at), reverse=True)
    page = paging.Rows[ops.RunRow](call)
    for each in found[op.skip :]:
        if not page.take(await _row(*each)):
            break
    step = f"{Hints(call.request.view, 'ROOM')('recap')} shows all of a run's request and result."
    if not found:
        step = f"There were none in that time. {call.hint.option('since')} looks further back."
    return ops.RunList(page.taken, _totals([run for _, _, run in found]), page.more, next=step)


async def _own_runs(access: RoomAccess, start: datetime) -> list[Found]:
    call, found = access.call, []
    async for seq in access.walk(RUNS, depth=2, backward=True):
        entry = await access.entry(seq)
        if entry.run and entry.at < start:
            break
        if entry.run and call.people.person_of(entry.machine) == call.person:
            found.append((access, entry, entry.run))
    return found


async def _row(access: RoomAccess, entry: Entry, run: Run) -> ops.RunRow:
    member, request = access.room.members.get(entry.sender), await access.entry(entry.reply_to)
    return ops.RunRow(
        agent=member.agent if member and member.agent else entry.sender,
        machine=entry.machine,
        room=access.ref,
        seq=entry.seq,
        request_seq=entry.reply_to,
        at=entry.at,
        status=run.status,
        seconds=run.seconds,
        tokens=run.tokens,
        cost=run.cost,
        reason="" if run.status == "done" else paging.cut(entry.body, REASON_BYTES),
        request=paging.cut(request.body, REQUEST_BYTES),
        task_id=f"t{entry.reply_to}" if entry.kind == request.kind == "task" else "",
    )


def _totals(runs: list[Run]) -> ops.RunTotals:
    tokens = [run.tokens for run in runs if run.tokens is not None]
    costs = [run.cost for run in runs if run.cost is not None]
    return ops.RunTotals(
        runs=len(runs),
        failed=sum(run.status == "failed" for run in runs),
        seconds=round(sum(run.seconds for run in runs), 3),
        tokens=sum(tokens) if tokens else None,
        cost=round(sum(costs), 6) if costs else None,
    )
