"""A room's needs, with the text that each is about."""

from collections import Counter
from datetime import datetime

from msgspec.structs import replace

from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.coordinator.replies import paging
from natsbus.coordinator.replies.holds import held_need, is_decider
from natsbus.coordinator.replies.task_queries import LISTED, find, in_list, listed
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops.person import Need
from natsbus.rules.needs import needs
from natsbus.rules.team_state import Task

EXCERPT = 6000  # bytes of a need's text


async def room_needs(access: RoomAccess, moment: datetime, *, everyones: bool = False) -> list[Need]:
    """Those of the caller's own person, unless it asks for everyone's."""
    if access.room.ended:
        return []
    handed = await _handed(access) if access.room.work.needs_user else []
    found = needs(access.room, handed, access.attendance, moment, Hints("cli", access.ref))
    wanted = [need for need in found if everyones or need.person == access.call.person]
    subject = access.room.subject
    held = [
        await held_need(access, hold, EXCERPT)
        for hold in access.room.holds
        if everyones or access.call.consent.decider(hold.agent_machine) == access.call.person
    ]
    return held + [
        await _with_text(access, replace(need, room=access.ref, subject=subject)) for need in wanted
    ]


async def _handed(access: RoomAccess) -> list[Task]:
    """The first few of each person's, so that one person's long list hides nobody else's."""
    people = access.call.people
    if not people.is_team:
        return await listed(access, "needs_user")
    counts: Counter[str] = Counter()
    found = []
    async for task in in_list(access, "needs_user"):
        counts[person := people.answerer_for(task.person)] += 1
        if counts[person] <= LISTED:
            found.append(task)
    return found


async def _with_text(access: RoomAccess, need: Need) -> Need:
    if not need.seq:
        return need
    entry = await access.entry(need.seq, unmasked=is_decider(access.call, need.person))
    if need.kind == "failed":
        failure = await access.entry((await find(access, need.task_id)).failed_at)
        body = f"{paging.cut(entry.body, EXCERPT // 2)}\n\n{failure.sender}: {failure.body}"
        entry = replace(entry, at=failure.at, body=body)
    body = paging.cut(entry.body, EXCERPT)
    return replace(
        need, at=entry.at, sender=entry.sender, body=body, files=entry.files, truncated=body != entry.body
    )
