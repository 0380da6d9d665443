"""What in a room waits for a person."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from natsbus.protocol.entries import Motion
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops.person import Need
from natsbus.protocol.text import some_of
from natsbus.rules import answering, asks, pauses, stuck
from natsbus.rules.ballots import tally
from natsbus.rules.blocked import blocked_needs
from natsbus.rules.decision import Attendance
from natsbus.rules.state import Room
from natsbus.rules.team_state import Task

STALLED_AFTER = timedelta(minutes=2)  # of silence in a room with an open ballot
NAMES = 5


def stalled(room: Room, attendance: Attendance, now: datetime) -> list[Motion]:
    """The motions that the room has gone quiet on, or that too few are there to pass.

    One that an open question holds up is left out: the question is the need.
    """
    if not room.votes:
        return []
    present = len(attendance.present(room))
    quiet = now - room.active_at >= STALLED_AFTER
    counts = {motion: tally(room, motion, attendance) for motion in room.votes}
    return [
        motion for motion, count in counts.items() if not count.held and (quiet or count.needed > present)
    ]


def needs(
    room: Room, handed: Iterable[Task], attendance: Attendance, now: datetime, hint: Hints
) -> Iterator[Need]:
    """The most pressing kind first. The coordinator adds the text of each `seq`."""
    if room.ended:
        return
    for need in _needs(room, handed, attendance, now, hint):
        yield need if need.person else replace(need, person=answering.for_room(room, attendance.people))


def _needs(
    room: Room, handed: Iterable[Task], attendance: Attendance, now: datetime, hint: Hints
) -> Iterator[Need]:
    """One that names no person is for whoever answers for the room."""
    people = attendance.people
    for question in room.questions.values():
        need = Need(
            person=answering.for_agent(room, question.sender, people),
            kind="question",
            id=f"question-{question.seq}",
            title=f"{question.sender} asks you",
            at=question.at,
            seq=question.seq,
            severity=question.severity,
            next=hint("say", "ANSWER", reply_to=question.seq),
        )
        if pauses.is_pause(room):
            resume = Hints("cli", question.sender)("offer", resume=True)
            need = replace(need, kind="runner_paused", title=f"{question.sender} is paused", next=resume)
        yield need
    for task in handed:
        deed = f"asks about part {task.part}" if task.part else "handed you work"
        need = Need(
            person=people.answerer_for(task.person),
            kind="handed",
            id=f"handed-{task.id}",
            title=f"{task.sender} {deed} ({task.id})",
            at=room.active_at,
            seq=task.seq,
            task_id=task.id,
            part=task.part,
            next=hint("task", "ANSWER", reply_to=task.id),
        )
        if task.failed_at:
            title, retry = f"{task.id} failed", hint("task", retry=task.id)
            need = replace(need, kind="failed", id=f"failed-{task.failed_at}", title=title, next=retry)
        yield need
    yield from blocked_needs(room, attendance, now)
    stuck_tasks = stuck.find_all(room, attendance, now)
    for task, cause, _ in stuck_tasks.values():
        yield Need(
            person=people.answerer_for(task.person),
            kind="stuck",
            id=f"stuck-{task.id}",
            title=f"{task.id} is stuck: {cause}",
            at=task.since or room.active_at,
            seq=task.seq,
            task_id=task.id,
            next=hint.for_person()("reassign", task.id, agent="AGENT"),
        )
    for ask in asks.overdue(room, now):
        yield Need(
            person=people.answerer_for(ask.by) if ask.by else answering.for_agent(room, ask.asker, people),
            kind="unanswered",
            id=f"unanswered-{ask.seq}-{ask.agent}",
            title=f"{ask.agent or room.awaits} has not answered {'you' if ask.by else ask.asker}",
            at=ask.at,
            seq=ask.seq,
            members=(ask.agent,) if ask.agent else (),
            next=hint("say", "BODY", reply_to=ask.seq),
        )
    yield from _caps(room, hint)
    yield from _ballots(room, attendance, now, hint)
    if room.state == "paused":
        yield Need(
            kind="paused", id="paused", title="Paused", at=room.active_at, body=room.reason, next=hint("wake")
        )
    named = {each.task.holder for each in stuck_tasks.values()}
    by_person: dict[str, list[str]] = {}
    for name in _silent_and_needed(room, attendance, now):
        if name not in named:
            by_person.setdefault(answering.for_agent(room, name, people), []).append(name)
    for person, silent in by_person.items():
        yield Need(
            person=person,
            kind="stale",
            id="stale" if person == people.first else f"stale-{person}",
            title=f"{some_of(silent, NAMES)} {'has' if len(silent) == 1 else 'have'} gone silent",
            at=now - timedelta(seconds=max(map(attendance.silence, silent))),
            members=tuple(silent),
            next=hint("prune"),
        )


def _silent_and_needed(room: Room, attendance: Attendance, now: datetime) -> list[str]:
    """The stale members that others wait for. One with no task, claim or mail has merely ended."""
    holders = {task.holder for task in room.work.active.values() if not task.waits_for}
    holders |= {claim.holder for claim in room.claims if claim.expires_at > now}

    def has_mail(name: str) -> bool:
        """In a conversation, only a question blocks anyone. Elsewhere, promised mail can simply wait."""
        if room.is_conversation:
            return bool(asks.owed_by(room, name) and attendance.unread(name))
        return bool(attendance.unread(name)) and not attendance.has_promised_mail(name)

    silent = (name for name in attendance.absent(room) if attendance.silence(name) >= attendance.stale_after)
    return [name for name in silent if name in holders or has_mail(name)]


def _caps(room: Room, hint: Hints) -> Iterator[Need]:
    """At the hard cap not even the person can post, so the soft cap waits until that is lifted."""
    if room.at_cap:
        yield Need(
            kind="cap_reached",
            id=f"cap-{room.hard_cap}",
            title=f"The cap of {room.hard_cap} is reached",
            at=room.active_at,
            seq=room.newest_message,
            next=hint("extend", force=True),
        )
    elif room.surface_from:
        what = "handoff" if room.kind.roles else "message"
        plural = "" if room.unattended == 1 else "s"
        latest = max(room.surface_from, room.newest_message)
        yield Need(
            kind="soft_cap",
            id=f"soft-cap-{room.surface_from}",
            title=f"Soft cap: {room.unattended} {what}{plural} without you",
            at=room.active_at,
            seq=latest,
            next=hint("say", "BODY", reply_to=latest),  # a reply leaves any question open
        )


def _ballots(room: Room, attendance: Attendance, now: datetime, hint: Hints) -> Iterator[Need]:
    for motion in stalled(room, attendance, now):
        count = tally(room, motion, attendance)
        missing = [name for name in attendance.present(room) if name not in room.votes[motion]]
        title = f"The vote to {motion} is stuck at {count.votes} of {count.needed}"
        if missing:
            title += f", waiting for {some_of(missing, NAMES)}"
        yield Need(
            kind="ballot",
            id=f"ballot-{motion}",
            title=title,
            at=room.active_at,
            motion=motion,
            next=hint(motion, force=True),
        )
