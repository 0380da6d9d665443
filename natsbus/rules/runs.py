"""A runner's work: taking several tasks at once, and what the end of a run does to its message or task."""

from datetime import datetime

from msgspec.structs import replace

from natsbus.protocol.entries import PERSON, Run, RunStatus
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.runs import FAILURE, ReportRun
from natsbus.protocol.ops.talk import Send
from natsbus.protocol.ops.teams import ANY_ROLE, Handoff
from natsbus.rules import claims, messages, seq_index, tasks
from natsbus.rules.decision import Attendance, Decision
from natsbus.rules.events import EntryPosted
from natsbus.rules.keys import KeyFact, key_fact, record_key
from natsbus.rules.secrets import refuse_secrets
from natsbus.rules.state import Room
from natsbus.rules.task_moves import end_chains, find, move
from natsbus.rules.team_state import Task

RUNS = "runs"  # the list of the entries that report a run: by block and seq


def holding(room: Room, name: str) -> list[Task]:
    """The tasks that a runner has taken, but for those that wait for parts."""
    active = () if room.ended else room.work.active.values()
    return [task for task in active if (task.status, task.holder) == ("working", name) and not task.waits_for]


def offered(room: Room, name: str, attendance: Attendance, now: datetime) -> Task | None:
    """Unlike other members, a runner may take a task while it holds others."""
    if room.state != "open" or not room.work.active:
        return None
    return tasks.first_free(room, name, room.members[name].roles, attendance, now)


def take(decision: Decision, running: list[str]) -> str:
    """Give the id of a task for the actor to run, or ""."""
    member = decision.member()
    if decision.room.state != "open":
        return ""
    if held := [task for task in holding(decision.room, member.name) if task.id not in running]:
        return held[0].id
    task = offered(decision.room, member.name, decision.attendance, decision.now)
    if not task or task.id in running:  # its earlier run has yet to stop
        return ""
    tasks.take_this(decision, task, task.role if task.role in member.roles else member.roles[0])
    return "" if task.waits_for else task.id


def report(decision: Decision, op: ReportRun) -> int:
    """Post the entry that ends a run, and give its seq."""
    name = decision.member().name
    if earlier := decision.fact(key_fact(name, op.key), KeyFact):
        return earlier.seq
    if not decision.room.has_entry(op.seq):
        raise BusError("conflict", f"There is no entry {op.seq}.", "Report a run for one that the room has.")
    refuse_secrets(op.body, op.key)
    run = op.run
    if run.status == "stopped":
        seq = _note_stop(decision, op)
    elif not op.is_task:
        seq = _reply(decision, op)
    elif (task := find(decision, f"t{op.seq}")) not in holding(decision.room, name):
        seq, run = _note_stop(decision, op), replace(run, status="stopped")
    else:
        seq = _fail(decision, task, op.body) if run.status == "failed" else _hand_off(decision, task, op)
    _attach(decision, seq, run)
    record_key(decision, op.key, seq)
    seq_index.put(decision, RUNS, seq_index.path_of(seq), present=True)
    return seq


def _attach(decision: Decision, seq: int, run: Run) -> None:
    """Put a run's figures in the entry that another rule has just posted. No state depends on them."""
    for place, event in enumerate(decision.events):
        if isinstance(event, EntryPosted) and event.entry.seq == seq:
            decision.events[place] = replace(event, entry=replace(event.entry, run=run))


def _reply(decision: Decision, op: ReportRun) -> int:
    """A reply is addressed to its asker if the message was addressed to the runner."""
    asked = decision.entry(op.seq)
    to = asked.sender if asked.to and asked.sender in (PERSON, *decision.room.members) else ""
    if not op.body:
        messages.reopen_if_passed_over(decision)
        decision.require_not_ended()
        text = f"Nothing to add to entry {op.seq}."
        return decision.post("signal", text, to=to, type="fold", reply_to=op.seq, key=op.key, run=op.run)
    label = FAILURE if op.run.status == "failed" else ""
    reply = Send(decision.room.id, op.body, to=to, type=label, reply_to=op.seq, key=op.key, guard=False)
    return messages.send(decision, reply, 0, run=op.run).seq


def _hand_off(decision: Decision, task: Task, op: ReportRun) -> int:
    """An offer serves any team, so a role that this one lacks stands for the person."""
    room = decision.room
    is_known = op.next_role in (*room.kind.roles, ANY_ROLE)
    target = op.next_role if is_known and not room.surface_from else PERSON
    if task.part and target == PERSON:  # a part's result is for whoever delegated it
        target = ANY_ROLE
    message = op.body or "Done, with no output."
    return tasks.handoff(decision, Handoff(room.id, task.role, message, target, task.id)).seq


def _fail(decision: Decision, task: Task, reason: str) -> int:
    """Give a task back to its role once, if another worker is there. Otherwise it needs the person."""
    decision.require_open()
    failed = replace(task, holder="", failed_by=(*task.failed_by, task.holder))
    has_other_worker = any(
        tasks.suits(failed, name, member.roles) and decision.attendance.presence(name) != "offline"
        for name, member in decision.room.members.items()
    )
    goes_back = has_other_worker and not (task.failed_by or task.meant_for)
    seq = decision.post(
        "task", reason, to=task.role if goes_back else PERSON, type=FAILURE, reply_to=task.seq
    )
    claims.pass_on(decision, task)
    if goes_back:
        move(decision, replace(failed, status="pending"), task.status)
        return seq
    failed = replace(failed, status="needs_user", failed_at=seq)
    move(decision, failed, task.status)
    if failed.ends_chain:
        end_chains(decision, task.chain)
    return seq


def _note_stop(decision: Decision, op: ReportRun) -> int:
    """An entry of the kind `task` wakes nobody and answers nothing, and still puts the run on record."""
    subject, reason = f"t{op.seq}" if op.is_task else f"entry {op.seq}", "its runner was stopped"
    if decision.room.ended:
        reason = "the room has ended"
    elif op.is_task and subject not in (task.id for task in holding(decision.room, decision.actor.name)):
        reason = "the task was dropped or given to another"
    text = f"The run for {subject} was stopped, since {reason}."
    decision.upload = None
    return decision.post("task", text, type="run_stopped", reply_to=op.seq)


def status_of(run: Run | None) -> RunStatus | str:
    """A reply that version 0.2 stored under the same key has no figures."""
    return run.status if run else "done"
