"""Whatever three people do in a room, an agent is delivered only what its person has consented to."""

import random
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest
from msgspec import structs

from natsbus.coordinator.consent import Consent
from natsbus.protocol.limits import ANSWER_PARTS
from natsbus.protocol.ops.consent import AllowanceRow
from natsbus.protocol.ops.rooms import Signal, Vote
from natsbus.protocol.ops.talk import Send
from natsbus.rules import asks, ballots, consent, conversations, declining, holds, messages
from natsbus.rules.decision import Actor
from natsbus.rules.events import EntryPosted
from natsbus.rules.hold_events import HoldBegan
from natsbus.rules.keys import Posted
from natsbus.rules.people import MachineRights, People
from tests.rules.world import World

# Each agent has a machine of its own name. `job` is a token of Bob's, and `bob` skips permission prompts.
PERSON_OF = {"ann": "ann", "bob": "bob", "cat": "cat", "job": "bob"}
STEPS = dict(ask=3, send=2, reply=3, signal=1, vote=1, once=2, decline=1, toggle=1, settle=1, join=0.3)  # noqa: C408


class Site(World):
    def __init__(self, asked):
        """A chat that `ann` has joined, or the conversation that she begins with `asked`."""
        super().__init__(hard_cap=1000)
        if asked:
            self.log = [structs.replace(self.log[0], between=("ann", asked))]
            self.room = self.log[0].room()
        people = People("ann")
        people.load("ann", {name: MachineRights(p, p, token=name == "job") for name, p in PERSON_OF.items()})
        skipping = SimpleNamespace(listing=SimpleNamespace(skips_prompts=True))
        directory = SimpleNamespace(on_machine=lambda _, name: skipping if name == "bob" else None)
        self.consent = Consent(people, directory)
        self.attendance = replace(self.attendance, people=people, consent=self.consent.verdict)
        self.allowed = set()  # of (a person, an agent that may reach theirs)
        self.joined = set() if asked else {"ann"}
        self.join("ann", machine="ann")

    def act(self, name, rule, *arguments):
        def screened(decision):
            decision.screen = consent.screen
            return rule(decision, *arguments)

        return self.do(name, screened, machine=name)

    def toggle(self, person, who):
        self.allowed ^= {(person, who)}
        rows = [(p, AllowanceRow(who=w, token=w == "job", agent="", since=self.now)) for p, w in self.allowed]
        self.consent.load(rows)

    def is_own(self, sender, name):
        return PERSON_OF[sender] == PERSON_OF[name] and (sender, name) != ("job", "bob")

    def may_reach(self, sender, name):
        return self.is_own(sender, name) or name in self.joined or (PERSON_OF[name], sender) in self.allowed


def take_a_step(site, dice, names):
    """Gives the seq of a hold that its person has allowed once in this step."""
    actor, other = dice.choice(list(site.room.members)), dice.choice(names)
    held = dice.choice([hold.seq for hold in site.room.holds] or [0])
    room, text = site.room.id, f"text {len(site.log)}"
    match dice.choices(list(STEPS), list(STEPS.values()))[0]:
        case "ask" if other != actor:
            may_enter = (
                site.room.is_conversation or other in site.room.members or site.may_reach(actor, other)
            )
            question = Send(room, text, to=other, type="question", guard=False)
            outcome = site.act(
                actor, holds.ask, question, {Actor(other, other): "t"}, 0, (), False, None, lambda _: None
            )
            assert may_enter or other not in site.room.members
            if isinstance(outcome, Posted) and site.is_own(actor, other) and not site.room.is_conversation:
                site.joined.add(other)  # its own person has brought it in
        case "send" | "reply" as step:
            reply_to = dice.randint(0, site.room.head) if step == "reply" else 0
            to, label = dice.choice(["", other, "user"]), dice.choice(["", "question"])
            site.act(
                actor, messages.send, Send(room, text, to=to, type=label, reply_to=reply_to, guard=False), 0
            )
        case "signal":
            signal = Signal(
                room, dice.choice(["fold", "waiting_user", "withdraw", "pause", "wake", "wake"]), text
            )
            site.act(actor, messages.signal, signal)
        case "vote" if site.room.questions:  # which keep the room open
            site.act(actor, ballots.vote, Vote(room, "close", reason=text, guard=False), 0)
        case "once":
            site.act("user", holds.release, held, lambda: "t")
            return held
        case "decline":
            site.act("user", declining.decline, held, "was declined.")
        case "toggle":
            site.toggle(PERSON_OF[other], dice.choice(names))
        case "settle":
            site.act("user", holds.settle, lambda _: False, lambda: "t")
        case "join" if not site.room.is_conversation:
            site.act(actor, consent.join_freely)
            site.joined.add(actor)
    return 0


@pytest.mark.parametrize("asked", ["", "bob"], ids=["chat", "conversation"])
def test_nothing_is_delivered_without_consent_and_no_hold_ends_in_silence(asked):
    totals = Counter()
    for seed in range(200):
        site, dice, parts = Site(asked), random.Random(seed), Counter()
        names = ["ann", asked] if asked else list(PERSON_OF)
        for _ in range(60):
            site.last = []
            once = take_a_step(site, dice, names)
            entries = {entry.seq: entry for entry in site.entries}
            for entry in [event.entry for event in site.last if isinstance(event, EntryPosted)]:
                if entry.sender not in PERSON_OF or entry.kind == "held":
                    continue
                for name in [name for name in site.room.members if not site.may_reach(entry.sender, name)]:
                    question = entries.get(entry.reply_to or entry.question)
                    if not entry.is_for(name):
                        hidden = site.consent.masked(entry, name) if entry.hidden_from else entry
                        assert not (asked and "text" in hidden.body), (seed, entry)
                        totals["withheld"] += 1
                    elif once and site.facts.get(declining.outcome_of(once)) == entry.seq:
                        assert (entries[once].to, entries[once].body) == (name, entry.body)
                        totals["once"] += 1
                    else:
                        assert question and asks.is_question(question) and question.sender == name, (
                            seed,
                            entry,
                        )
                        parts[question.seq] += 1
                        totals["answers"] += 1
        assert max(parts.values(), default=0) <= ANSWER_PARTS
        site.pass_time((holds.HELD_FOR + timedelta(1)).total_seconds())
        assert not (site.room.holds and conversations.end_due(site.room, site.attendance, site.now, 1))
        site.act("user", lambda decision: holds.settle(decision, lambda _: False, lambda: "t", ages=True))
        entries = {entry.seq: entry for entry in site.entries}
        for hold in [event.hold for event in site.log if isinstance(event, HoldBegan)]:
            outcome = entries[site.facts[declining.outcome_of(hold.seq)]]
            assert (outcome.type, outcome.to) in (("question", hold.to), ("declined", hold.sender))
            assert not any(entries[hold.seq].is_for(name) for name in names)
        site.check_replay()
    assert min(totals[each] for each in ("withheld", "once", "answers")) >= 10, totals
