"""Work that cannot go on unless someone steps in."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from natsbus.protocol.ops.teams import ANY_ROLE
from natsbus.rules import consent, tasks
from natsbus.rules.decision import Attendance, Decision
from natsbus.rules.state import Member, Room
from natsbus.rules.task_moves import move
from natsbus.rules.team_state import Task


class Stuck(NamedTuple):
    task: Task
    cause: str
    wakes: bool = True  # false while its holder may be restarting, or an agent may be starting for the role


def find_all(room: Room, attendance: Attendance, now: datetime) -> dict[str, Stuck]:
    """By task id."""
    if room.ended or not room.work.active:
        return {}
    found = {each.task.id: each for each in _Team(room, attendance, now).stuck()}
    return {task_id: found[task_id] for task_id in room.work.active if task_id in found}


def givers(room: Room, task: Task) -> tuple[str, ...]:
    """The members that gave a task: whoever handed it off, and the delegator of a part."""
    whole = room.work.active.get(task.part_of)
    names = (task.sender if task.origin == "handoff" else "", whole.holder if whole else "")
    return tuple(name for name in dict.fromkeys(names) if name in room.members)


def report_due(room: Room, attendance: Attendance, now: datetime) -> bool:
    reported = {task.id for task in room.work.active.values() if task.reported_stuck}
    return reported != _waking(room, attendance, now).keys()


def report(decision: Decision) -> None:
    """Tell the givers of each task that has become stuck, once for each time that it does."""
    room = decision.room
    waking = _waking(room, decision.attendance, decision.now)
    for task in room.work.active.values():
        if task.reported_stuck == (task.id in waking):
            continue
        told = tuple(name for name in givers(room, task) if name != task.holder and task.id in waking)
        for name in told:
            text = f"{task.id} is stuck: {waking[task.id].cause}. Reassign it, or ask your user."
            decision.post("notice", text, to=name, type="stuck", reply_to=task.seq)
        move(decision, replace(task, reported_stuck=task.id in waking, to_wake=told), task.status)


def to_wake_for(room: Room, name: str) -> list[Task]:
    return [task for task in room.work.active.values() if name in task.to_wake]


def note_woken(decision: Decision) -> None:
    name = decision.member().name
    for task in to_wake_for(decision.room, name):
        others = tuple(other for other in task.to_wake if other != name)
        move(decision, replace(task, to_wake=others), task.status)


def _waking(room: Room, attendance: Attendance, now: datetime) -> dict[str, Stuck]:
    """A pause leaves work stuck, and the person sees that, but it wakes no agent."""
    if room.state != "open":
        return {}
    return {task_id: each for task_id, each in find_all(room, attendance, now).items() if each.wakes}


class _Team:
    """A room's active tasks, and who could take them, at one moment."""

    def __init__(self, room: Room, attendance: Attendance, now: datetime) -> None:
        self._room = room
        self._attendance = attendance
        self._now = now
        self._available: dict[bool, list[Member]] = {}  # by whether the task is old
        self._holding = {task.holder: task for task in room.work.active.values() if task.status == "working"}

    def stuck(self) -> Iterator[Stuck]:
        attendance = self._attendance
        takers: dict[str, list[str]] = {}  # by chain, of the pending tasks that have some
        for task in self._room.work.active.values():
            if task.holder and (offline := attendance.standing(task.holder).offline):
                yield Stuck(task, f"{task.holder} is offline", wakes=offline >= attendance.grace)
            elif tasks.lapsed(task, attendance, self._now):
                yield Stuck(task, f"{task.holder} has been silent past its lease")
            elif task.status == "pending":
                is_old = not task.since or (self._now - task.since).total_seconds() >= attendance.grace
                if names := self._takers(task, is_old=is_old):
                    takers[task.chain] = names
                elif task.holder:
                    yield Stuck(task, f"{task.holder} is stale, and has not taken it")
                elif task.meant_for and self._lacks_consent(task):
                    cause = f"it is meant for {task.meant_for}, whose person has not allowed it"
                    yield Stuck(task, cause, wakes=is_old)
                elif task.meant_for:
                    yield Stuck(task, f"it is meant for {task.meant_for}, who is not here", wakes=is_old)
                elif task.failed_by:
                    yield Stuck(
                        task, f"it failed with {task.failed_by[0]}, and no other worker is here", is_old
                    )
                else:
                    role = "a role" if task.role == ANY_ROLE else f"the role {task.role}"
                    yield Stuck(task, f"nobody who is here has {role}", wakes=is_old)
        for task in self._deadlocked(takers):
            yield Stuck(task, "each agent that could take it is waiting for parts that cannot end")

    def _takers(self, task: Task, *, is_old: bool) -> list[str]:
        if task.holder:
            return [task.holder] if self._could_take(task.holder, stale_too=not is_old) else []
        if task.meant_for:
            is_here = task.meant_for in self._room.members and self._could_take(
                task.meant_for, stale_too=not is_old
            )
            return [task.meant_for] if is_here and not self._lacks_consent(task) else []
        if is_old not in self._available:
            self._available[is_old] = self._find_available(stale_too=not is_old)
        return [
            member.name for member in self._available[is_old] if tasks.suits(task, member.name, member.roles)
        ]

    def _lacks_consent(self, task: Task) -> bool:
        """Whether the agent that a task is meant for may not take it without its person's word."""
        if member := self._room.members.get(task.meant_for):
            return not consent.takes_tasks(member, self._attendance)
        return any(hold.task_id == task.id for hold in self._room.holds)

    def _find_available(self, *, stale_too: bool) -> list[Member]:
        """The members that work on a task, and two free ones of each role: one may be a task's own sender."""
        found = []
        free: Counter[str] = Counter()
        for name, member in self._room.members.items():
            is_wanted = name in self._holding or any(free[role] < 2 for role in member.roles)
            is_wanted = is_wanted and consent.takes_tasks(member, self._attendance)
            if is_wanted and self._could_take(name, stale_too=stale_too):
                found.append(member)
                free.update(() if name in self._holding else member.roles)
        return found

    def _could_take(self, name: str, *, stale_too: bool) -> bool:
        """A stale member counts if it works on a task, and for a new task, which may still be waking it."""
        presence = self._attendance.presence(name)
        return presence != "offline" and (presence != "stale" or stale_too or name in self._holding)

    def _deadlocked(self, takers: dict[str, list[str]]) -> list[Task]:
        """Strike out each chain that can end, until none can. What is left waits in a circle."""
        hanging = self._room.work.by_chain()

        def lacks_a_taker(chain: str) -> bool:
            held = (self._holding.get(name) for name in takers.get(chain, ()))
            return chain in takers and all(task and task.chain in hanging for task in held)

        def hangs(task: Task) -> bool:
            return any(chain in hanging for chain in task.waits_for) or lacks_a_taker(task.chain)

        while can_end := [chain for chain, task in hanging.items() if not hangs(task)]:
            for chain in can_end:
                del hanging[chain]
        return [task for chain, task in hanging.items() if lacks_a_taker(chain)]
