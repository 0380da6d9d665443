"""The checker finds faults that are planted in the running product, and in a history."""

import asyncio
import dataclasses
import random
import re
from collections import Counter
from contextlib import nullcontext
from copy import deepcopy
from itertools import count
from math import inf

import pytest
from msgspec.structs import replace

from natsbus import BusError
from natsbus.coordinator.gate.access import RoomAccess
from natsbus.coordinator.replies import paging
from natsbus.coordinator.service import background
from natsbus.coordinator.service.dispatch import Dispatcher
from natsbus.coordinator.storage import dedup, facts
from natsbus.coordinator.storage.jetstream import ROOMS
from natsbus.rules import ballots, globs, messages, task_moves
from natsbus.rules.keys import Posted
from tests.faults import people
from tests.faults.agent import Agent
from tests.faults.backups import Backup
from tests.faults.checker import check, confidences
from tests.faults.erasing import Erasure
from tests.faults.journal import History
from tests.faults.plan import SETTINGS, Plan
from tests.faults.run import conclude
from tests.support.waiting import until

ENOUGH = Counter(send=60, vote=1, claim=20, handoff=4)


async def short_run(hubs, folder, seconds=0):
    """Two agents in this process, until each kind of command has been confirmed often enough."""
    hub, history = await hubs(**SETTINGS), History()
    buses = [hub.bus(name) for name in ("a", "b")]
    plan = await Plan.prepare(buses[0], buses, seed=1, size=3, send_pause=0.1, pause=0.005)
    plan.write(folder)
    agents = [asyncio.create_task(Agent(bus, folder).run()) for bus in buses]

    try:
        await until(lambda: history.follow(folder).confirmed >= ENOUGH)
        return (
            plan,
            history,
            await conclude(plan, folder, history, buses[0], lambda: nullcontext(hub.store), seconds),
        )
    finally:
        for agent in agents:
            agent.cancel()
        await asyncio.wait(agents)


def often():
    """A function that says yes every fifth time."""
    calls = count(1)
    return lambda: next(calls) % 5 == 0


def confirm_without_storing(patch):
    send, now = messages.send, often()
    patch(messages, "send", lambda d, *rest: Posted(1) if not d.actor.person and now() else send(d, *rest))


def refuse_after_storing(patch):
    commit, now = RoomAccess.commit, often()

    async def refusing(access, rule, *args):
        outcome = await commit(access, rule, *args)
        if rule is messages.send and not access.call.as_person and now():
            raise BusError("conflict", "No.", "None.")
        return outcome

    patch(RoomAccess, "commit", refusing)


def forget_first_tries(patch):
    reply, now = Dispatcher._reply, often()
    lost = b'{"error":{"code":"unconfirmed","message":"Lost.","next":"Again."}}'
    patch(
        Dispatcher,
        "_reply",
        lambda s, to, data, *r: reply(s, to, lost if b'"recipients"' in data and now() else data, *r),
    )
    patch(dedup.StoredOutcomes, "note", lambda *_: None)


def skip_an_entry(patch):
    deliver = paging.deliver

    async def skipping(*args, **options):
        page = await deliver(*args, **options)
        return page._replace(entries=[e for e in page.entries if e.seq % 3 or e.person])

    patch(paging, "deliver", skipping)


def pass_the_cap(patch):
    send = messages.send

    def generous(decision, *rest) -> Posted:
        cap = decision.room.hard_cap
        decision.room = replace(decision.room, hard_cap=cap and cap + 1)
        stored = send(decision, *rest)
        decision.room = replace(decision.room, hard_cap=cap)
        return stored

    patch(messages, "send", generous)


def pass_on_one_vote(patch):
    tally = ballots.tally
    patch(ballots, "tally", lambda *args: replace(tally(*args), needed=1))


def leave_a_task_open(patch):
    moved = task_moves.TaskMoved
    patch(
        task_moves,
        "TaskMoved",
        lambda task, was="": moved(replace(task, status="working") if task.status == "done" else task, was),
    )


def see_no_overlap(patch):
    patch(globs, "overlap", lambda *_: False)


def save_a_wrong_count(patch):
    put = facts.put_newer

    def wrong(store, name, key, value, revision):
        return put(store, name, key, replace(value, room=replace(value.room, messages=-1)), revision)

    patch("natsbus.coordinator.storage.room_log.put_newer", wrong)


PLANTS = {
    confirm_without_storing: "confirmed means stored",
    refuse_after_storing: "refused means no effect",
    forget_first_tries: "at most once",
    skip_an_entry: "reaches each recipient: . was never given",
    pass_the_cap: "no cap passed",
    pass_on_one_vote: "no ballot short",
    leave_a_task_open: "each task once",
    see_no_overlap: "claims never overlap",
    save_a_wrong_count: "KV equals replay: .*'messages': -1",
}


@pytest.mark.slow
@pytest.mark.parametrize("plant", PLANTS, ids=lambda plant: plant.__name__)
async def test_a_fault_planted_in_the_product_is_found(hubs, tmp_path, monkeypatch, broken_promises, plant):
    """It does not wait for the readers and the buckets to catch up, so those two findings must be exact."""
    monkeypatch.setattr(background, "SAVE_EVERY", 0.1)
    plant(monkeypatch.setattr)
    broken = check(*await short_run(hubs, tmp_path))
    assert any(re.match(PLANTS[plant], f"{promise}: {detail}") for promise, detail in broken)
    assert bool(broken_promises) == (plant is refuse_after_storing), "which every test's own check finds too"
    broken_promises.clear()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "planted", "promise"),
    [
        ("gate.call.Call.may_see", lambda _, live: not live.room.deleted, "private stays private"),
        ("consent.Consent.verdict", lambda *_: "needless", "held is not delivered"),
    ],
)
async def test_a_leak_planted_in_the_product_is_found(hub, machines, monkeypatch, target, planted, promise):
    monkeypatch.setattr(f"natsbus.coordinator.{target}", planted)
    monkeypatch.setattr(people, "PAUSE", 0.01)
    history = History()
    alice, bob = (hub.admit(machines(name), person=name) for name in ("alice", "bob"))
    colleagues = people.Colleagues(alice, bob, [hub], hub.identity.site, history, random.Random(1))
    await colleagues.prepare()
    await colleagues.run(
        lambda: not any(confidences(history, [])) and len(history.confidences.confirmed) < 2000
    )
    assert {found for found, _ in confidences(history, [])} == {promise}


async def test_a_sound_run_passes_until_its_history_is_changed(hubs, tmp_path):
    plan, *sound = await short_run(hubs, tmp_path, seconds=30)
    assert check(plan, *sound) == []

    def sends(history):
        return [c for c in history.commands.values() if c.seq and c.room == plan.topic]

    def lose_a_record(history, evidence):
        log = evidence.logs[plan.topic]
        log.remove(next(record for record in log if record.entries()))

    def confirm_out_of_turn(history, evidence):
        max(sends(history), key=lambda command: command.seq).ended = 0

    def show_another_body(history, evidence):
        page = history.pages[plan.topic, "a"][0]
        page[0] = (page[0][0], "another")

    def miss_the_last_page(history, evidence):
        history.pages[plan.topic, "b"].pop()

    def invent_a_message(history, evidence):
        del history.commands[sends(history)[0].token]

    def lose_a_room_in_the_rebuild(history, evidence):
        del evidence.rebuilt[ROOMS, plan.team]

    def give_an_undone_seq_again(history, evidence):
        kept = sends(history)[0]
        history.commands["undone"] = dataclasses.replace(kept, token="undone")
        history.restores.append((kept.began, kept.ended))

    def cut_a_backup_short(history, evidence):
        history.backups.append(
            Backup(inf, {room: its[:3] for room, its in evidence.logs.items()}, set(), set())
        )

    def back_up_what_was_erased(history, evidence):
        history.erasures.append(Erasure("secret-0", "gone", 0, began=1, ended=2))
        history.backups.append(Backup(inf, evidence.logs, {"secret-0"}, set()))

    for change, promises in {
        lose_a_record: {"confirmed means stored", "one order"},
        confirm_out_of_turn: {"one order"},
        show_another_body: {"one order"},
        miss_the_last_page: {"reaches each recipient"},
        invent_a_message: {"nothing invented"},
        lose_a_room_in_the_rebuild: {"KV is rebuilt"},
        give_an_undone_seq_again: {"no seq twice"},
        cut_a_backup_short: {"a backup is whole"},
        back_up_what_was_erased: {"erased means gone"},
    }.items():
        changed = deepcopy(sound)
        change(*changed)
        assert promises <= dict(check(plan, *changed)).keys(), change.__name__
