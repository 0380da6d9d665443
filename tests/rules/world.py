"""A room with no I/O around it: a log, a clock, and who has been heard when."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

import msgspec

from natsbus.files import shipped
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Joining
from natsbus.protocol.ops.rooms import Open
from natsbus.protocol.seqs import seqs_between
from natsbus.rules import members
from natsbus.rules.change import Change
from natsbus.rules.decision import Actor, Attendance, Decision, EntryNeeded, FactNeeded, Standing, entry_key
from natsbus.rules.events import EntryPosted, Event, apply
from natsbus.rules.kinds import parse_kinds
from natsbus.rules.lifecycle import openings
from natsbus.rules.numbering import Numbering

KINDS = parse_kinds((shipped("config") / "kinds.toml").read_bytes(), "kinds.toml")


def _join(decision, joining):
    members.join(decision, joining, f"token-{decision.actor.name}", 0)
    return members.resumed(decision)


class World:
    def __init__(self, kind="chat", **caps):
        self.now = datetime(2027, 3, 1, tzinfo=UTC)
        self.log = [next(openings(Open("plan", kind, **caps), KINDS, "site", Numbering(), "id", self.now))]
        self.room = self.log[0].room()
        self.facts = {}
        self.floor = 0
        self.heard = defaultdict(lambda: self.now)
        self.waiting = set()
        self.died = {}
        self.attendance = Attendance(self.standing, self.waiting.__contains__)

    def standing(self, name):
        silence = (self.now - self.heard[name]).total_seconds()
        offline = (self.now - self.died.get(name, self.now)).total_seconds()
        return Standing("offline" if offline else "stale" if silence >= 900 else "live", silence, offline)

    def pass_time(self, seconds):
        self.now += timedelta(seconds=seconds)

    def do(self, name, rule, *arguments, machine="desk"):
        """The rule's outcome, or its refusal. `last` holds the events."""
        self.heard[name], self.last, known = self.now, [], {}
        while True:
            decision = Decision(
                self.room, Actor(name, machine), self.now, self.attendance, known, floor=self.floor
            )
            try:
                outcome = rule(decision, *arguments)
            except FactNeeded as needed:
                known[needed.key] = self.facts.get(needed.key)
            except EntryNeeded as needed:
                known[entry_key(needed.seq)] = next(each for each in self.entries if each.seq == needed.seq)
            except BusError as refusal:
                return refusal
            else:
                self.room, self.last = decision.room, decision.events
                self.log += decision.events
                self.facts |= msgspec.to_builtins(decision.facts)
                return outcome

    def join(self, name, role="", machine="desk", token=""):
        joining = Joining(role=role, reclaim_token=token)
        return self.do(name, _join, joining, machine=machine)

    @property
    def entries(self):
        return [event.entry for event in self.log if isinstance(event, EntryPosted)]

    def check_replay(self):
        room, facts = None, {}
        for event in msgspec.json.decode(msgspec.json.encode(self.log), type=list[Event]):
            room = apply(room, event)
            facts |= event.facts() if isinstance(event, Change) else {}
        assert room == self.room == msgspec.json.decode(msgspec.json.encode(room), type=type(room))
        assert msgspec.to_builtins(facts) == self.facts
        assert [entry.seq for entry in self.entries] == list(seqs_between(0, room.head, room.gaps))
