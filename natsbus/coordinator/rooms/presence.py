"""Whether an agent is there. `Judge.offline_seconds` alone decides that it is gone.

Every view and rule reads the answer from here: a member's by `Judge.standing`, which is what a room's
`Attendance` asks, and a listed agent's by `Judge.state`.
"""

import asyncio
from collections.abc import Callable
from math import inf
from time import monotonic

from natsbus.coordinator.directory import FORGET_AFTER, ListedAgent
from natsbus.coordinator.rooms.memberships import Memberships
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.rooms.seats import Seat
from natsbus.protocol.entries import Presence
from natsbus.protocol.names import FullName
from natsbus.protocol.ops.agents import AgentState
from natsbus.rules import questions, tasks
from natsbus.rules.decision import Standing
from natsbus.settings import Settings


class Judge:
    """Weighs the roster, the links, the seats and the listings. The hub tells it of the first two."""

    def __init__(self, memberships: Memberships, settings: Settings) -> None:
        self.changed = asyncio.Event()  # the timekeeper should save and show a change without delay
        self._memberships = memberships
        self._settings = settings
        self.is_shut_out: Callable[[str], bool] = lambda machine: False
        self._links_down: dict[str, tuple[float, float]] = {}  # by site, its first and latest failed probe

    # Judging

    def offline_seconds(self, machine: str, agent: ListedAgent | None, seat: Seat | None = None) -> float:
        """For how long an agent has been known to be gone, or 0. Silence alone is no such knowledge."""
        if self.is_shut_out(machine):
            return inf
        if seat and seat.is_attended:
            return 0
        if seat and seat.runner and not (agent and agent.name == seat.name and not agent.listing.runner):
            return seat.runner.ended_seconds
        if agent:
            return 0 if agent.running or self.works_on(agent) else agent.ended_seconds
        if seat and seat.unlisted:
            return inf
        if seat and (probes := self._links_down.get(FullName.parse(machine).site)):
            first, latest = probes
            return monotonic() - first if seat.last_command < latest else 0
        return 0

    def works_on(self, agent: ListedAgent) -> bool:
        """Whether an agent whose MCP server has ended goes on from the command line, or as a runner."""
        if agent.running:
            return False
        seats = self._seats_of(agent)
        patience = self._settings.stale_after
        if any(tasks.held_by(live.room, seat.name) for live, seat in seats):
            patience = max(patience, self._settings.task_lease)
        return monotonic() - agent.last_command < patience or any(seat.is_attended for _, seat in seats)

    def standing(self, live: LiveRoom, name: str) -> Standing:
        seat = live.seats.get(name)
        if not seat:  # it joins in the record that is being decided
            return Standing("live")
        agent = live.listed_agent(name)
        offline, silence = self.offline_seconds(seat.machine, agent, seat), seat.silence
        if agent and agent.listing.runner and agent.running and not offline:
            silence = 0  # a runner watches all of its rooms, however long it has nothing to say
        presence: Presence = "live"
        if offline:
            presence = "offline"
        elif seat.waits:
            presence = "waiting"
        elif silence >= self._settings.stale_after and not questions.asked_by(live.room, name):
            presence = "stale"
        is_expected = bool(agent or offline) and max(offline, silence) < FORGET_AFTER.total_seconds()
        blocked = monotonic() - agent.reported_since if agent and not offline and _is_blocked(agent) else 0
        return Standing(presence, silence, offline, is_expected, blocked)

    def state(self, agent: ListedAgent) -> AgentState:
        """An agent with an open wait gets mail at once, unless a dialog holds up its window."""
        if self.offline_seconds(agent.listing.machine, agent):
            return "offline"
        if not _is_blocked(agent) and any(seat.waits for _, seat in self._seats_of(agent)):
            return "waiting"
        return agent.reported if agent.running else "unreachable"

    def _seats_of(self, agent: ListedAgent) -> list[tuple[LiveRoom, Seat]]:
        rooms = self._memberships.of(agent.listing.machine, agent.name)
        return [(live, live.seats[name]) for live, name in rooms]

    # Taking in evidence

    def note_command(self, seat: Seat, agent: ListedAgent | None) -> None:
        seat.active = seat.last_command = monotonic()
        seat.unlisted = False
        if seat.runner and not seat.runner.running:  # another program has taken the runner's place
            seat.runner = None
        if agent and not agent.running and not seat.runner:
            agent.last_command = seat.last_command
            if not agent.listing.works_on:
                self.changed.set()

    def note_report(self, agent: ListedAgent, state: AgentState) -> None:
        """Those who wait for an agent, or watch its rooms, learn at once of a dialog, its end or a pause."""
        was_blocked = _is_blocked(agent)
        has_paused = state == "paused" != agent.reported
        agent.announce(state)
        if was_blocked != (state == "blocked") or has_paused:
            for live, _ in self._seats_of(agent):
                live.changed()
                live.wake()

    def note_unlisting(self, agent: ListedAgent) -> None:
        """Keep the seats of an offline agent offline, although the listing that showed it goes."""
        if self.offline_seconds(agent.listing.machine, agent):
            for live, seat in self._seats_of(agent):
                seat.unlisted = True
                live.changed()

    def note_roster(self, is_shut_out: Callable[[str], bool]) -> None:
        """`is_shut_out` says whether a machine was revoked, or its token has expired."""
        self.is_shut_out = is_shut_out
        self.changed.set()

    def note_link(self, site: str, *, is_up: bool, probed_at: float) -> None:
        earlier = self._links_down.pop(site, None)
        if not is_up:
            self._links_down[site] = earlier[0] if earlier else probed_at, probed_at
        if is_up == bool(earlier):
            self.changed.set()


def _is_blocked(agent: ListedAgent) -> bool:
    return agent.running and agent.reported == "blocked"
