"""A team's tasks: giving, taking, delegating, handing off and stepping in."""

from msgspec.structs import replace

from natsbus.coordinator.gate.access import RoomAccess, handler, now
from natsbus.coordinator.gate.agents import find_agent
from natsbus.coordinator.gate.holds import hold_limit
from natsbus.coordinator.gate.roles import take_up
from natsbus.coordinator.gate.room_access import new_token
from natsbus.coordinator.replies import assignments, paging
from natsbus.coordinator.replies.holds import after_holding
from natsbus.coordinator.replies.task_queries import LONG_EXCERPT, find, view
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops import teams as ops
from natsbus.protocol.ops.rooms import Changed, Vote
from natsbus.protocol.ops.steering import Assign, Assigned, Complete, Dismiss, Reassign
from natsbus.rules import aliases, ballots, delegating, holds, prompts, steering, stuck, tasks
from natsbus.rules.decision import Actor
from natsbus.rules.keys import Posted


async def _result(access: RoomAccess, landed: Posted, step: str) -> ops.TaskResult:
    task = await find(access, f"t{landed.seq}")
    found = stuck.find_all(access.room, access.attendance, now()).get(task.id)
    shown = await view(access, task, stuck=found.cause if found else "")
    if found:
        step = f"It cannot start yet: {found.cause}. {step}"
    return ops.TaskResult(access.ref, shown, landed.duplicate, bool(access.room.surface_from), next=step)


def _follow(access: RoomAccess) -> str:
    return f"Follow it with {access.hint('watch' if access.call.request.view == 'cli' else 'board')}."


def _take_next(access: RoomAccess, role: str) -> str:
    return access.hint("get-next-task", role=role.strip().lower())


@handler
async def give_task(access: RoomAccess, op: ops.GiveTask) -> ops.TaskResult:
    return await _result(access, await access.commit(tasks.give, op), _follow(access))


@handler
async def next_task(access: RoomAccess, op: ops.NextTask) -> ops.Assignment:
    role = tasks.role_in(access.room, op.role)
    access = await take_up(access, role)
    name = access.name
    access.touch()
    access.park("task")
    while not access.room.ended:
        if tasks.offered(access.room, name, (role,), access.attendance, now()):
            await access.commit(tasks.take, role)
        if (task := tasks.held_by(access.room, name)) and not task.waits_for:
            return await assignments.with_task(access, task)
        if stuck.to_wake_for(access.room, name):
            await access.commit(stuck.note_woken)
            return await assignments.with_no_task(access, role, woken=True)
        if not await access.call.sleep():
            break
    return await assignments.with_no_task(access, role, woken=False)


@handler
async def delegate(access: RoomAccess, op: ops.Delegate) -> ops.TaskResult:
    if op.agent.strip():
        agent = _agent(access, op.agent)
        async with hold_limit(access.call, agent) as check_limit:
            landed = await access.commit(delegating.to_agent, op, agent, new_token(), check_limit)
    else:
        landed = await access.commit(tasks.delegate, op)
    if hold := next((hold for hold in access.room.holds if hold.task_id == f"t{landed.seq}"), None):
        return replace(await _result(access, landed, after_holding(access, hold.seq)), status="held")
    return await _result(access, landed, f"Delegate more, then gather with {_take_next(access, op.role)}.")


@handler
async def handoff(access: RoomAccess, op: ops.Handoff) -> ops.TaskResult:
    landed = await access.commit(tasks.handoff, op)
    return await _result(access, landed, f"Now {_take_next(access, op.role)}.")


@handler
async def dismiss(access: RoomAccess, op: Dismiss) -> ops.TaskResult:
    return await _result(access, Posted(await access.commit(steering.dismiss, op)), "It needs nothing more.")


@handler
async def reassign(access: RoomAccess, op: Reassign) -> ops.TaskResult:
    tasks.role_in(access.room, op.role or access.room.kind.entry)
    agent = _agent(access, op.agent) if op.agent.strip() else None
    async with hold_limit(access.call, agent) as check_limit:
        seq, held = await access.commit(holds.reassign, op, agent, new_token(), check_limit)
    if held:
        return replace(await _result(access, Posted(seq), after_holding(access, held)), status="held")
    return await _result(
        access, Posted(seq), f"Now {_take_next(access, op.role)}." if op.role else _follow(access)
    )


@handler
async def assign(access: RoomAccess, op: Assign) -> Assigned:
    role = tasks.role_in(access.room, op.role)
    agent = _agent(access, op.agent)
    async with hold_limit(access.call, agent) as check_limit:
        held = await access.commit(holds.assign, role, agent, new_token(), check_limit)
    if held:
        return Assigned(access.ref, agent.name, role, "held", next=after_holding(access, held))
    step = f"Give work with {access.hint('task', 'BODY')}."
    if access.attendance.presence(agent.name) == "offline":
        step = f"It is offline, and hears of its role when it starts. {step}"
    return Assigned(access.ref, agent.name, role, next=step)


def _agent(access: RoomAccess, written: str) -> Actor:
    """A member, or else a listed agent, under any other name that it has here."""
    if member := access.room.members.get(access.member_name(written)):
        return Actor(member.name, member.machine)
    listed = find_agent(access.call, written)
    return Actor(aliases.name_of(access.room, listed) or listed.name, listed.machine)


@handler
async def complete(access: RoomAccess, op: Complete) -> Changed:
    await access.commit(ballots.vote, Vote(op.room, "close", force=True), 0)
    return Changed(access.ref, access.room.state, next="The team's agents stop at their next call.")


@handler
async def system_prompt(access: RoomAccess, op: ops.SystemPrompt) -> ops.Prompt:
    """An onlooker may be a person, who will paste it to any agent, so it gets one that names nobody."""
    call = access.call
    role = tasks.role_in(access.room, op.role)
    is_personal = call.name and (not call.unnamed or (access.is_member and not call.request.onlooker))
    name = access.name if is_personal else ""
    task = tasks.held_by(access.room, name)
    text = (await view(access, task, LONG_EXCERPT)).body if task else ""
    hint = Hints(call.request.view, access.ref, access.own_name if is_personal else "")
    prompt = prompts.for_role(access.room, name, role, text, hint, now())
    shown = paging.excerpt(call, prompt, call.budget)
    step = f"Now {hint('get-next-task', role=role)}."
    if shown != prompt:  # the task and the claims come last, so they are what is cut
        whole = Hints("cli", hint.room, hint.name)("get-system-prompt", role=role)
        step = f"It was cut to fit: {whole} prints all of it. {step}"
    return ops.Prompt(access.ref, shown, next=step)
