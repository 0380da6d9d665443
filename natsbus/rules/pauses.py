"""A runner's pause. It is a question to the runner's person, in a conversation of its own.

So it is a need, is private and is sent to a phone as any question is, and any answer ends it.
"""

from datetime import datetime

from natsbus.protocol.entries import PERSON
from natsbus.protocol.names import digest, slug
from natsbus.protocol.ops import Joining
from natsbus.protocol.ops.runs import PauseRunner
from natsbus.rules import audience, members
from natsbus.rules.decision import Actor, Decision
from natsbus.rules.events import RoomOpened, StateChanged
from natsbus.rules.kinds import Kind
from natsbus.rules.numbering import Numbering
from natsbus.rules.people import People
from natsbus.rules.state import Room

KIND = Kind(name="pause", description="A runner has paused, and waits for its person.")
_CAUSES = {
    "failures": "{count} runs in a row have failed. `natsbus runs --failed` shows why.",
    "budget": "Its budget of {count} runs a day is spent. `natsbus runs` shows them.",
}


def is_pause(room: Room) -> bool:
    return room.is_conversation and room.kind.name == KIND.name


def opening(
    people: People, runner: Actor, pause_id: str, numbering: Numbering, command_id: str, now: datetime
) -> RoomOpened:
    """Its id follows from the pause's, so a pause that has been ended is not begun again by a retry."""
    label = slug(runner.name.partition(":")[0], 16) or "runner"
    room_id = f"{label}-paused-{digest(runner.machine, runner.name, pause_id, length=10)}"
    subject, between = f"{runner.name} is paused", (runner.name, PERSON)
    answerer = audience.party_of(people, people.rights_of(runner.machine).answerer)
    parties = tuple(dict.fromkeys((*audience.viewer(people, runner.machine).parties, answerer)))
    return RoomOpened(
        room_id, subject, KIND, command_id, now, above=numbering.floor, between=between, parties=parties
    )


def begin(decision: Decision, op: PauseRunner, new_token: str) -> None:
    if not decision.room.head:
        members.admit(decision, decision.actor, Joining(), new_token, start=0)
        text = f"{_CAUSES[op.cause].format(count=op.count)} Its work waits until you resume it."
        decision.post("signal", text, type="waiting_user", severity="high")


def end(decision: Decision) -> None:
    """Close the room, which withdraws its question."""
    if not decision.room.ended:
        decision.emit(StateChanged("closed", decision.now, "The pause has ended."))
