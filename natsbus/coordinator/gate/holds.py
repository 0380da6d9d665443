"""Held asks as one caller sees them: those that await its word, and how many more it may add."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from natsbus.coordinator.gate.agents import candidates_for
from natsbus.coordinator.gate.call import Call
from natsbus.coordinator.gate.pacing import site_lock
from natsbus.coordinator.gate.room_access import RoomAccess, new_token
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import HOLDS_PER_SENDER
from natsbus.rules import holds
from natsbus.rules.decision import Actor
from natsbus.rules.state import Hold


def held_for(call: Call, person: str) -> list[tuple[RoomAccess, Hold]]:
    """The holds that await a person's word, the oldest first."""
    found = [
        (RoomAccess(call, live), hold)
        for live in call.rooms.holding.values()
        for hold in live.room.holds
        if call.consent.decider(hold.agent_machine) == person
    ]
    return sorted(found, key=lambda each: each[1].at)


@asynccontextmanager
async def hold_limit(call: Call, *agents: Actor | None) -> AsyncIterator[holds.CheckLimit]:
    """Gives the check for a commit that may hold an ask. A sender's commits take turns, so it is exact."""
    sender = call.consent.sender(call.machine)

    def check_limit(agent: Actor) -> None:
        person = call.consent.decider(agent.machine)
        if call.people.rights_of(agent.machine).answerer != person:
            problem = f"Nothing was stored: {person} has no machine from which to allow that."
            raise BusError("forbidden", problem, f"An owner can invite one with `--person {person}`.")
        waiting = [hold for _, hold in held_for(call, person) if call.consent.sender(hold.machine) == sender]
        if len(waiting) >= HOLDS_PER_SENDER:
            problem = (
                f"Nothing was stored: {len(waiting)} asks from {sender} await {person}'s consent already."
            )
            raise BusError("too_large", problem, f"Wait until {person} has allowed or declined some.")

    if any(agent and call.consent.verdict(call.machine, agent) == "lacking" for agent in agents):
        async with site_lock(call, "holds", str(sender)):
            yield check_limit
    else:
        yield check_limit


def expected_agent(call: Call, written: str, awaited: Actor) -> Actor:
    """The agent by which consent is judged when a repository's next one is asked, who is not known yet.

    It is on the machine of an earlier agent there, and skips prompts if any of those did.
    """
    earlier = max(candidates_for(call, written), key=lambda agent: agent.listing.skips_prompts, default=None)
    if not earlier:  # only an ask that is sent again gets here, and its first try is stored
        return Actor(awaited.name, awaited.machine)
    return Actor(earlier.name if earlier.listing.skips_prompts else awaited.name, earlier.listing.machine)


async def release_allowed(call: Call) -> int:
    """Deliver all that the caller's person now allows, and count it."""
    is_gone = call.rooms.judge.is_shut_out
    rooms = {access.id: access for access, _ in held_for(call, call.person)}
    return sum([await access.commit(holds.settle, is_gone, new_token) for access in rooms.values()])
