"""A team's tasks: giving, taking, delegating and handing off."""

from datetime import datetime

from msgspec.structs import replace

from natsbus.protocol.entries import PERSON
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import teams
from natsbus.protocol.ops.teams import ANY_ROLE
from natsbus.protocol.text import some_of
from natsbus.rules import claims, consent, parts
from natsbus.rules.decision import Attendance, Decision
from natsbus.rules.events import MemberJoined
from natsbus.rules.keys import Posted, entry_with_key, record_key
from natsbus.rules.same_content import is_same
from natsbus.rules.secrets import refuse_secrets
from natsbus.rules.state import Room
from natsbus.rules.task_moves import (
    end_chains,
    enqueue,
    find,
    move,
    require_capacity,
    start,
    succeed,
)
from natsbus.rules.team_state import Task


def role_in(room: Room, text: str, *also: str) -> str:
    if not room.kind.roles:
        raise BusError("invalid", f"{room.id} is a {room.kind.name}, not a team.", "Open a pair or a squad.")
    role = text.strip().lower()
    roles = [*room.kind.roles, *also]
    if role not in roles:
        problem = f"{text!r} is not a role here. Roles: {some_of(roles, 40)}."
        raise BusError("invalid", problem, "Use one of them.")
    return role


def give(decision: Decision, op: teams.GiveTask) -> Posted:
    """The person's task queues behind unfinished work; the person's answer goes straight back."""
    role = role_in(decision.room, op.role or decision.room.kind.entry, ANY_ROLE)
    if op.retry:
        return Posted(_retry(decision, find(decision, op.retry)))
    options = f"now={op.now} {_after(decision, op)}"
    if first := entry_with_key(decision, replace(op, role=role), options):
        return Posted(first, duplicate=True)
    decision.require_open()
    refuse_secrets(op.body, allow=op.allow_secret)
    if op.reply_to:
        seq = _answer(decision, find(decision, op.reply_to), op.body)
    else:
        seq = _request(decision, op, role)
    record_key(decision, op.key, seq, options)
    return Posted(seq)


def _after(decision: Decision, op: teams.GiveTask | teams.Delegate) -> str:
    """A command's dependencies in one spelling, for its key."""
    return "after=" + ",".join(sorted({find(decision, each).chain for each in op.after}))


def _request(decision: Decision, op: teams.GiveTask, role: str) -> int:
    after, unfinished = parts.dependencies(decision, op.after)
    seq = decision.post("task", op.body, to=role, type="request")
    task = Task(
        seq=seq,
        status="queued",
        role=role,
        sender=PERSON,
        origin="user",
        person=decision.colleague,
        after=after,
        waits_for=unfinished,
    )
    if op.now or after:
        require_capacity(decision)
        start(decision, task)
    else:
        enqueue(decision, task)
    return seq


def _answer(decision: Decision, asked: Task, body: str) -> int:
    if asked.role != PERSON and not asked.failed_at:
        problem = f"{asked.id} was not handed to you, so it cannot be answered."
        fix = "Give a new task, or answer one that `natsbus board` lists for you."
        raise BusError("invalid", problem, fix)
    _require_answerer(decision, asked)
    if asked.successor:
        raise BusError("conflict", f"{asked.id} was answered by {asked.successor}.", "Give a new task.")
    if asked.part and asked.ends_chain:
        raise BusError("conflict", f"{asked.id} was a part, and is {asked.status}.", "Give a new task.")
    require_capacity(decision)
    role = asked.role if asked.failed_at else asked.sender_role
    seq = decision.post("task", body, to=role, type="reply", reply_to=asked.seq)
    reply = Task(seq=seq, status="pending", role=role, sender=PERSON, origin="reply")
    move(decision, succeed(decision, asked, reply))
    return seq


def _require_answerer(decision: Decision, task: Task) -> None:
    person = decision.people.answerer_for(task.person)
    if person != decision.people.person_of(decision.actor.machine):
        raise BusError("forbidden", f"{task.id} was handed to {person}.", "Only they can answer it.")


def _retry(decision: Decision, task: Task) -> int:
    """Give a failed task again under its own id, also to a worker that has failed it."""
    decision.require_open()
    if not (task.failed_at and task.status == "needs_user"):
        problem = f"{task.id} is {task.status}, and is no failure that waits for you."
        raise BusError("conflict", problem, f"{decision.hint('board')} shows those that do.")
    _require_answerer(decision, task)
    require_capacity(decision)
    decision.post("task", f"{task.id} is given again.", to=task.role, type="retried", reply_to=task.seq)
    start(decision, replace(task, failed_by=(), failed_at=0), task.status)
    return task.seq


def held_by(room: Room, name: str) -> Task | None:
    working = (task for task in room.work.active.values() if task.status == "working")
    return next((task for task in working if task.holder == name), None)


def lapsed(task: Task, attendance: Attendance, now: datetime) -> bool:
    """Whether its holder's lease has run out. The lease does not run while parts are unfinished."""
    if not task.holder or task.waits_for or attendance.silence(task.holder) < attendance.task_lease:
        return False
    return not task.since or (now - task.since).total_seconds() >= attendance.task_lease


def suits(task: Task, name: str, roles: tuple[str, ...]) -> bool:
    """Whether a task is for one of a member's roles."""
    if name in task.failed_by:
        return False
    if task.meant_for:
        return name == task.meant_for and bool(roles)
    return task.role in roles or (task.role == ANY_ROLE and bool(roles) and task.sender != name)


def offered(
    room: Room, name: str, roles: tuple[str, ...], attendance: Attendance, now: datetime
) -> Task | None:
    """What is new for this member: its own task with the results of its parts, or one that it could take."""
    if room.state != "open" or not room.work.active:
        return None
    if own := held_by(room, name):
        return own if own.parts and not own.waits_for and not own.gathered else None
    return first_free(room, name, roles, attendance, now)


def first_free(
    room: Room, name: str, roles: tuple[str, ...], attendance: Attendance, now: datetime
) -> Task | None:
    """A task that was given to the member by name comes first, then a person's answer, then the oldest."""
    if name in room.members and not consent.takes_tasks(room.members[name], attendance):
        roles = ()

    def is_free(task: Task) -> bool:
        if task.holder == name:
            return task.status == "pending"
        return suits(task, name, roles) and (not task.holder or lapsed(task, attendance, now))

    free = filter(is_free, room.work.active.values())
    return min(free, key=lambda task: (task.holder != name, task.origin != "reply", task.seq), default=None)


def take(decision: Decision, role: str) -> None:
    name = decision.member().name
    if task := offered(decision.room, name, (role,), decision.attendance, decision.now):
        take_this(decision, task, role)


def take_this(decision: Decision, task: Task, role: str) -> None:
    name = decision.member().name
    taken = replace(task, status="working", holder=name, gathered=bool(task.parts) and not task.waits_for)
    if (task.status, task.holder) != ("working", name):
        taken = replace(taken, role=role)
        claims.pass_on(decision, task, name)
        member = decision.member()
        if member.last_handoff or member.one_task:  # the same words can now only be meant for this task
            decision.emit(MemberJoined(replace(member, last_handoff="", one_task=False)))
    move(decision, taken, task.status)


def delegate(decision: Decision, op: teams.Delegate, meant_for: str = "", as_role: str = "") -> Posted:
    """`meant_for` is the one member that may take the part, in the role `as_role`."""
    role = role_in(decision.room, op.role)
    next_role = as_role or role_in(decision.room, op.next_role, ANY_ROLE)
    name = decision.member().name
    options = _after(decision, op) + (f" agent={meant_for}" if meant_for else "")
    if first := entry_with_key(decision, op, options):
        return Posted(first, duplicate=True)
    task = _require_held(decision, held_by(decision.room, name), role)
    decision.require_open()
    refuse_secrets(op.message, allow=op.allow_secret)
    seq = parts.add(decision, task, next_role, op.message, op.after, meant_for)
    record_key(decision, op.key, seq, options)
    return Posted(seq)


def handoff(decision: Decision, op: teams.Handoff) -> Posted:
    role = role_in(decision.room, op.role)
    next_role = role_in(decision.room, op.next_role, PERSON, ANY_ROLE)
    member = decision.member()
    task = find(decision, op.task_id) if op.task_id else held_by(decision.room, member.name)
    if earlier := _same_handoff(decision, task, op, next_role):
        return Posted(earlier.seq, duplicate=True)
    task = _require_held(decision, task, role)
    if task.waits_for:
        problem = f"{task.id} has unfinished parts: {some_of(task.waits_for)}."
        raise BusError("conflict", problem, f"Gather them with {decision.hint('get-next-task', role=role)}.")
    decision.require_open()
    refuse_secrets(op.message, allow=op.allow_secret)
    ends_part = bool(task.part) and next_role in (ANY_ROLE, task.returns_to)
    to = task.returns_to if ends_part else next_role
    seq = decision.post(
        "task", op.message, to=to, type="result" if ends_part else "handoff", reply_to=task.seq
    )
    successor = Task(
        seq=seq,
        status="done" if ends_part else "needs_user" if to == PERSON else "pending",
        role=to,
        sender=member.name,
        sender_role=role,
        origin="handoff",
    )
    successor = succeed(decision, task, successor)
    decision.emit(MemberJoined(replace(decision.member(), last_handoff=successor.id)))
    if successor.status == "pending":
        start(decision, successor)
    else:
        move(decision, successor)
    if successor.ends_chain:
        end_chains(decision, task.chain)
    return Posted(seq)


def _same_handoff(decision: Decision, task: Task | None, op: teams.Handoff, next_role: str) -> Task | None:
    """The task that this very handoff has made already. Refuse a task that was handed on in other words."""
    if task and task.status != "done":
        return None
    member = decision.member()
    made = task.successor if task else member.last_handoff
    earlier = find(decision, made) if made else None
    if earlier and earlier.sender == member.name:
        entry = decision.entry(earlier.seq)
        to = entry.to if (entry.type, next_role) == ("result", ANY_ROLE) else next_role
        if is_same(entry, op.message, op.upload, to=to):
            return earlier
    if task and earlier:
        problem = f"{task.id} was handed on already, as {earlier.id}. This handoff was not stored."
        raise BusError("conflict", problem, f"Say what is new with {decision.hint('send', 'BODY', seen=0)}.")
    return None


def _require_held(decision: Decision, task: Task | None, role: str) -> Task:
    if task and (task.status, task.holder, task.role) == ("working", decision.actor.name, role):
        return task
    problem = "You hold no task here: you have taken none, or it was dropped or passed to another member."
    if task:
        holder = f", held by {task.holder} as {task.role}" if task.holder else ""
        problem = f"{task.id} is not yours as {role}: it is {task.status}{holder}."
    raise BusError("conflict", problem, f"Run {decision.hint('get-next-task', role=role)}.")
