"""Opening, joining, looking at and ending rooms."""

from collections.abc import Iterable

from msgspec.structs import asdict, replace

from natsbus.cli import output
from natsbus.cli.declare import ACTIONS, action, expose
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import overview
from natsbus.protocol.ops import rooms as ops
from natsbus.protocol.text import one_line
from natsbus.protocol.views import AsCommand


@action("close", "extend")
async def _vote(session: Session, op: ops.Vote) -> ops.Voted:
    if op.force:
        session.require_whole_ids()
        session.confirm(
            f"turn down the vote in {op.room}" if op.reject else f"{op.motion} {op.room} with no vote"
        )
    try:
        return await session.call(op)
    except BusError as error:
        if error.code == "not_a_member" and not session.settings.name:
            error.next += " To decide it as the person, add --force."
        raise


@action("pause", "wake")
async def _as_member_or_person(session: Session, op: ops.Signal) -> ops.Changed:
    try:
        return await session.call(op)
    except BusError as error:
        if error.code != "not_a_member" or session.settings.name or not (await session.bus.ping()).as_person:
            raise
    return await session.call(replace(op, person=True))


@action("list")
async def _list(session: Session, op: overview.Rooms) -> overview.RoomList | None:
    listed: overview.RoomList = await session.call_for_all(op)
    if listed.rooms or session.as_json or not (op.state or op.text):
        return listed
    output.say(["No room matches." if op.all or op.state else "No room matches. --all adds archived ones."])
    return None


@action("prune")
async def _prune(session: Session, op: ops.Prune) -> ops.Removed:
    session.require_whole_ids()
    session.confirm(f"remove the stale members of {op.room}", only_on_a_terminal=True)
    return await session.call(op)


@action("evict")
async def _evict(session: Session, op: ops.Evict) -> ops.Removed:
    session.confirm(f"remove {op.member} from {op.room}")
    return await session.call(op)


ACTIONS["who"] = Session.call_for_all
for motion, text in (("close", "close the room"), ("extend", "raise the room's cap by 20")):
    declared = AsCommand(
        motion,
        "Rooms",
        f"{motion} ROOM --as backend --seen 7",
        help=f"Vote to {text}. It takes every member that is not stale.",
        options="seen reason force reject",
        fixed={"motion": motion},
        paged=True,
        asks=True,
    )
    expose(ops.Vote, declared)
for signal, text in (("pause", "Stop messages until someone wakes the room."), ("wake", "End a pause.")):
    declared = AsCommand(
        signal, "Rooms", f"{signal} ROOM", help=text, options="text:reason", fixed={"type": signal}
    )
    expose(ops.Signal, declared)


@output.lines.register
def _(result: ops.Opened) -> Iterable[str]:
    return [result.room]


@output.lines.register
def _(result: overview.RoomList) -> Iterable[str]:
    shown = ("room", "kind", "state", "messages", "members", "active_at", "subject")
    rows = [{name: getattr(room, name) for name in shown} for room in result.rooms]
    for row in rows:
        row["messages"] = row["messages"] or None  # a busy team may have only tasks
    return output.table(rows) if rows else ["No rooms yet."]


@output.lines.register
def _(result: overview.RoomStatus) -> Iterable[str]:
    yield output.styled(f"{result.room}: {one_line(result.subject)}", bold=True)
    cap = f" of {result.hard_cap}" if result.hard_cap else ""
    reason = f" ({one_line(result.reason)})" if result.reason else ""
    unit = "message" if result.messages == 1 and not cap else "messages"
    count = "" if result.team and not result.messages else f", {result.messages}{cap} {unit}"
    yield f"{result.kind}, {result.state}{reason}{count}"
    yield from output.table(result.members)
    for ballot in result.ballots:
        yield f"To {ballot.motion}: {ballot.votes} of {ballot.needed} votes ({output.cell(ballot.voters)})"
    for question in result.questions:
        yield f"{question.sender} is asking its user (entry {question.seq})"
    if result.shared_with:
        yield f"Shared with {output.cell(result.shared_with)}"
    if team := result.team:
        yield f"The team is {'ready' if team.ready else 'not ready'}."
        yield f"Tasks: {team.active} active, {team.queued} queued, {team.needs_user} for the user"
        yield from output.table(
            [asdict(role) | {"present": "yes" if role.present else "no"} for role in team.roles]
        )
