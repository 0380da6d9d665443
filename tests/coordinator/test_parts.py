"""Parts, dependencies, drops and stuck work, through the Python API and a real server."""

import asyncio
import time

from msgspec.structs import replace

from natsbus.protocol.limits import ACTIVE_TASKS, PARTS
from natsbus.rules import backlog
from tests.support.agents import listed, until_state
from tests.support.rooms import is_, refused
from tests.support.waiting import until


class Squad:
    """A squad whose manager holds the person's request, `t1`."""

    async def start(self, hub, **workers):
        """`workers` are names and their roles."""
        self.user = hub.bus("")
        self.room = (await self.user.open("work", "squad")).room
        self.roles = {"manager": "manager", **workers}
        for name in self.roles:
            await self.take(name)
        await self.user.task(self.room, "the request")
        await self.take("manager")
        return self

    def take(self, name, timeout=0):
        return self.user.named(name).next_task(self.room, self.roles[name], timeout)

    async def delegate(self, role, message="a part", by="manager", **options):
        return (await self.user.named(by).delegate(self.room, self.roles[by], message, role, **options)).task

    async def hand_off(self, name, message, *next_role, **options):
        return await self.user.named(name).handoff(
            self.room, self.roles[name], message, *next_role, **options
        )

    async def do(self, name, message, *next_role):
        assert (await self.take(name)).task
        return (await self.hand_off(name, message, *next_role)).task

    async def stuck(self):
        return {need.task_id: need.title for need in (await self.user.needs()).needs if need.kind == "stuck"}


def told(outcomes):
    return [(outcome.id, outcome.status, outcome.body) for outcome in outcomes]


async def test_parts_run_side_by_side_and_the_delegator_gathers_them(hub):
    squad = await Squad().start(hub, b1="builder", b2="builder", r="reviewer", t="tester")
    api, page = await squad.delegate("builder", "the API"), await squad.delegate("builder", "the page")
    trial = await squad.delegate("tester", "try both", after=[api.id, page.id])
    assert (api.status, trial.status, trial.waits_for) == ("pending", "blocked", (api.id, page.id))
    gathering = asyncio.create_task(squad.take("manager", 30))
    first, second = await squad.take("b1"), await squad.take("b2")
    assert (first.task.id, first.request.body, second.task.id) == (api.id, "the request", page.id)
    with refused("conflict", "unfinished parts"):
        await squad.hand_off("manager", "too early", "user")
    review = (await squad.hand_off("b1", "built", "reviewer")).task
    assert (await squad.hand_off("b2", "page done")).task.status == "done"
    assert (await squad.hand_off("b2", "page done")).duplicate
    assert (await squad.take("t")).status == "timeout"
    board = await squad.user.board(squad.room)
    assert [(row.id, row.current, row.status, row.role, row.result) for row in board.parts] == [
        (api.id, review.id, "pending", "reviewer", "built"),
        (page.id, "t6", "done", "builder", "page done"),
        (trial.id, trial.id, "blocked", "tester", ""),
    ]
    await squad.do("r", "API sound", "manager")
    await hub.restart_coordinator()
    assert told((await squad.take("t")).after) == [
        (api.id, "done", "API sound"),
        (page.id, "done", "page done"),
    ]
    assert not gathering.done()
    await squad.hand_off("t", "both pass")
    gathered = await gathering
    assert (gathered.task.id, [part.body for part in gathered.parts]) == (
        "t1",
        ["API sound", "page done", "both pass"],
    )
    assert (await squad.take("manager")).parts == gathered.parts, "after a crash they come again"

    more = await squad.delegate("builder", after=[api.id])
    assert (await squad.take("manager")).waits_for == (more.id,)
    await squad.do("b1", "more done")
    assert (await squad.user.named("manager").inbox()).rooms[0].task == "t1", "an idle delegator is woken"
    again = await squad.take("manager")
    assert (told(again.parts), again.earlier_parts) == ([(more.id, "done", "more done")], gathered.parts)
    assert (await squad.user.named("manager").inbox()).rooms == []
    assert (await squad.hand_off("manager", "all done", "user")).task.status == "needs_user"


async def test_a_part_that_asks_the_person_goes_on_with_the_answer(hub):
    squad = await Squad().start(hub, b="builder")
    part, other = await squad.delegate("builder"), await squad.delegate("builder")
    question, accepted = await squad.do("b", "Which port?", "user"), await squad.do("b", "Done", "user")
    await squad.user.dismiss(squad.room, accepted.id)
    with refused("conflict", "was a part"):
        await squad.user.task(squad.room, "late", accepted.id)
    assert (await squad.take("manager")).waits_for == (part.id,)
    await squad.user.task(squad.room, "8080", question.id)
    await squad.do("b", "On 8080")
    assert told((await squad.take("manager")).parts) == [
        (part.id, "done", "On 8080"),
        (other.id, "done", "Done"),
    ]


async def test_the_persons_task_starts_now_or_after_another_or_queues(hub):
    squad = await Squad().start(hub, b="builder", t="tester")
    give = squad.user.task
    queued = (await give(squad.room, "queued")).task
    beside = (await give(squad.room, "beside", role="builder", now=True)).task
    later = (await give(squad.room, "later", role="tester", after=[beside.id])).task
    last = (await give(squad.room, "last", role="tester", after=[queued.id])).task
    assert [task.status for task in (queued, beside, later, last)] == [
        "queued",
        "pending",
        "blocked",
        "blocked",
    ]
    await squad.do("b", "step", "builder")
    assert (await squad.take("t")).status == "timeout"
    await squad.do("b", "built", "user")
    assert told((await squad.take("t")).after) == [(beside.id, "done", "built")]
    await squad.hand_off("t", "passes", "user")
    await squad.hand_off("manager", "done", "user")
    await squad.do("manager", "done too", "user")
    assert (await squad.take("t")).task.id == last.id


async def test_bad_input_is_refused(hub):
    squad = await Squad().start(hub, b="builder")
    room, user = squad.room, squad.user
    part, dropped = await squad.delegate("builder"), await squad.delegate("tester")
    await user.dismiss(room, dropped.id)
    queued = (await user.task(room, "queued")).task
    item = (await user.backlog(room, "add", content="later")).task
    behind = (await user.task(room, "behind", after=[queued.id])).task
    sibling = await squad.delegate("tester", after=[part.id])
    await squad.take("b")
    for by, after in [
        *(("manager", task) for task in ("t1", dropped.id, queued.id, item.id, behind.id)),
        *(("b", task) for task in ("t1", part.id, sibling.id)),
    ]:
        with refused("invalid", "could never be met"):
            await squad.delegate("tester", by=by, after=[after])
    with refused("invalid", "no task"):
        await squad.delegate("tester", after=["t99"])
    for role in ("cook", "user"):
        with refused("invalid", "not a role"):
            await squad.delegate(role)
    await squad.hand_off("b", "done")
    with refused("conflict", "hold no task"):
        await squad.delegate("tester", by="b")


async def test_the_limits_on_parts_and_on_tasks_in_hand(hub):
    squad = await Squad().start(hub, b="builder")
    await asyncio.gather(*(squad.delegate("builder") for _ in range(PARTS)))
    with refused("too_large", f"{PARTS} parts"):
        await squad.delegate("builder")
    await squad.take("b")
    await asyncio.gather(*(squad.delegate("tester", by="b") for _ in range(ACTIVE_TASKS - PARTS - 1)))
    with refused("too_large", f"{ACTIVE_TASKS} tasks"):
        await squad.delegate("tester", by="b")
    with refused("too_large", f"{ACTIVE_TASKS} tasks"):
        await squad.user.task(squad.room, "one more", now=True)
    await squad.user.dismiss(squad.room, "t1")
    assert (await squad.user.status(squad.room)).team.active == 0


async def test_a_drop_is_recorded_and_what_waited_is_told(hub):
    squad = await Squad().start(hub, b="builder", t="tester")
    room, user, builder = squad.room, squad.user, squad.user.named("b")
    part = await squad.delegate("builder")
    trial = await squad.delegate("tester", after=[part.id])
    moved = await squad.do("b", "again", "builder")
    with refused("conflict", f"handed on meanwhile.*{moved.id}"):
        await user.dismiss(room, part.id)
    await squad.take("b")
    await builder.claim(room, ["src/**"])
    with refused("forbidden"):
        await user.named("t").dismiss(room, moved.id, "tester")
    assert (await user.dismiss(room, moved.id)).task.status == "dropped"
    (notice,) = (await builder.wait(room)).entries
    assert (notice.type, notice.sender, notice.reply_to) == ("dropped", "user", moved.seq)
    assert (await user.claims(room)).claims == []
    with refused("conflict", "it is dropped"):
        await squad.hand_off("b", "late", task_id=moved.id)
    freed = await squad.take("t")
    assert (freed.after[0].status, f"not done: {part.id}" in freed.next) == ("dropped", True)
    await user.named("manager").dismiss(room, trial.id, "manager")
    gathered = (await squad.take("manager")).parts
    assert [(part.status, part.sender) for part in gathered] == [("dropped", "user"), ("dropped", "manager")]


async def test_a_dead_holders_task_is_a_need_wakes_its_giver_and_is_given_to_another(hubs, monkeypatch):
    monkeypatch.setattr("natsbus.coordinator.directory.GRACE", 0.1)
    monkeypatch.setattr("natsbus.rules.decision.GRACE", 0.2)
    monkeypatch.setattr("natsbus.coordinator.service.timekeeping.LONGEST_TICK", 0.05)
    hub = await hubs()
    builder, spare = await listed(hub, "b"), await listed(hub, "spare", repository="shop")
    squad = await Squad().start(hub, b="builder")
    room, user = squad.room, squad.user
    part = await squad.delegate("builder")
    await squad.take("b")
    await builder.claim(room, ["src/**"])
    gathering = asyncio.create_task(squad.take("manager", 30))
    await until(lambda: is_(user, room, "manager", "waiting"))
    assert await squad.stuck() == {}
    builder.announcing.cancel()
    woken = await gathering
    assert (woken.status, [(task.id, task.stuck) for task in woken.stuck]) == (
        "notice",
        [(part.id, "b is offline")],
    )
    assert (await squad.take("manager")).status == "timeout", "it is woken once"
    assert [entry.type for entry in (await user.named("manager").wait(room)).entries] == ["stuck"]
    assert await squad.stuck() == {part.id: f"{part.id} is stuck: b is offline"}
    (row,) = (await user.board(room)).parts
    assert (row.holder, row.holder_state, row.stuck) == ("b", "offline", "b is offline")

    waiting = asyncio.create_task(spare.wait())
    await user.reassign(room, part.id, "shop")
    assert (await waiting).room == room
    assert [lease.holder for lease in (await user.claims(room)).claims] == ["spare"]
    assert (await squad.take("b")).status == "timeout"
    assert (await spare.next_task(room, "builder")).task.id == part.id
    assert await squad.stuck() == {}
    with refused("forbidden", "did not give"):
        await builder.reassign(room, part.id, "b", "builder")
    await user.named("manager").reassign(room, part.id, role="manager")
    assert (await user.claims(room)).claims == []
    assert (await squad.take("b")).task.id == part.id


async def test_a_member_that_works_on_after_its_listing_went_offline_is_not_offline(hubs, monkeypatch):
    monkeypatch.setattr("natsbus.coordinator.directory.GRACE", 0.1)
    hub = await hubs()
    builder, spare = await listed(hub, "b"), await listed(hub, "spare")
    for agent in (builder, spare):
        agent.announcing.cancel()
        await until_state(hub.bus(), agent.name, "offline")
    squad = await Squad().start(hub, b="builder")
    part = await squad.delegate("builder")
    await squad.take("b")
    (row,) = (await squad.user.board(squad.room)).parts
    assert (row.holder, row.holder_state) == ("b", "live")
    await squad.user.reassign(squad.room, part.id, "spare")
    (row,) = (await squad.user.board(squad.room)).parts
    assert (row.holder, row.holder_state) == ("spare", "offline")


async def test_a_lease_that_ran_out_is_stuck_but_does_not_run_while_gathering(hubs):
    squad = await Squad().start(await hubs(task_lease=1), b="builder")
    part = await squad.delegate("builder")
    await squad.take("b")
    await squad.user.named("b").claim(squad.room, ["src/**"])
    assert await until(squad.stuck) == {part.id: f"{part.id} is stuck: b has been silent past its lease"}
    assert (await squad.user.named("m2").next_task(squad.room, "manager", 0)).status == "timeout"
    assert (await squad.user.named("b2").next_task(squad.room, "builder")).task.id == part.id
    assert [lease.holder for lease in (await squad.user.claims(squad.room)).claims] == ["b2"]


async def test_a_role_that_nobody_has_is_stuck_until_an_agent_is_assigned(hub):
    squad = await Squad().start(hub)
    room, user, agent = squad.room, squad.user, await listed(hub, "qa")
    assert (await user.status(room)).team.ready, "roles that no task needs are not missed"
    part, own = await squad.delegate("tester"), await squad.delegate("manager")
    assert "role tester" in part.stuck and "parts that cannot end" in own.stuck
    assert list(await squad.stuck()) == [part.id, own.id]
    with refused("invalid", "qa"):
        await user.assign(room, "tester", "nobody")
    waiting = asyncio.create_task(agent.wait())
    await user.assign(room, "Tester", "qa")
    assert "role tester" in (await waiting).entries[0].body
    taken = await agent.next_task(room, "tester", unnamed=True)
    assert (taken.name, taken.task.id, list(await squad.stuck())) == ("qa", part.id, [own.id])


async def test_agents_with_no_name_get_seats_of_their_own_and_resume_in_them(hub, machines):
    user, laptop = hub.bus(), hub.admit(machines("laptop"))
    room = (await user.open("work", "pair")).room
    agents = [(hub, laptop)[n % 2].bus(f"repo:{n}") for n in range(6)]
    await user.named("builder").next_task(room, "builder", 0)
    await user.task(room, "work")

    def take_all():
        return asyncio.gather(*(agent.next_task(room, "builder", 0, unnamed=True) for agent in agents))

    first = await take_all()
    assert sorted(taken.name for taken in first) == [f"builder-{n}" for n in range(2, 8)]
    assert sum(bool(taken.task) for taken in first) == 1
    await hub.restart_coordinator()
    assert await take_all() == first
    await agents[0].claim(room, ["src/**"])
    with refused("conflict", first[0].name):
        await agents[2].claim(room, ["src/**"])


async def test_an_agent_that_lost_its_seat_cannot_hand_off_anothers_task(hub):
    user, first, second = hub.bus(), hub.bus("repo:1"), hub.bus("repo:2")
    room = (await user.open("work", "pair")).room
    await user.task(room, "work")
    await first.next_task(room, "builder", unnamed=True)
    await user.evict(room, "builder")
    assert (await second.next_task(room, "builder", unnamed=True)).name == "builder"
    with refused("not_a_member"):
        await first.handoff(room, "builder", "late", "user", "t1", unnamed=True)
    assert not (await second.handoff(room, "builder", "real", "user", "t1", unnamed=True)).duplicate


async def test_a_reassigned_task_leaves_no_handoff_and_no_claims_behind(hub):
    squad = await Squad().start(hub, b="builder", c="builder")
    _, second = await squad.delegate("builder"), await squad.delegate("builder")
    await squad.do("b", "Done")
    await squad.take("b")
    await squad.user.named("b").claim(squad.room, ["src/**"])
    await squad.user.reassign(squad.room, second.id, "c")
    with refused("conflict"):
        await squad.hand_off("b", "Done")
    await squad.user.dismiss(squad.room, second.id)
    assert (await squad.user.claims(squad.room)).claims == []


async def test_a_delegate_and_a_backlog_item_are_stored_once_under_a_key(hub):
    squad = await Squad().start(hub)
    assert (await squad.delegate("builder", key="a")).id == (await squad.delegate("builder", key="a")).id
    with refused("conflict"):
        await squad.delegate("tester", key="a")
    added = [await squad.user.backlog(squad.room, "add", content="later", key="b") for _ in range(2)]
    assert [(each.task.id, each.duplicate) for each in added] == [("t3", False), ("t3", True)]
    with refused("conflict"):
        await squad.user.backlog(squad.room, "add", content="other", key="b")


async def test_a_retry_reads_the_bare_seq_that_the_first_release_stored_for_an_item(hub, monkeypatch):
    squad = await Squad().start(hub)
    key, add = f"retry-{int(time.time())}-{'0' * 16}", backlog._add
    with monkeypatch.context() as released:
        released.setattr(backlog, "_add", lambda decision, op: add(decision, replace(op, key="")).seq)
        first = await squad.user.backlog(squad.room, "add", content="later", key=key)
    await hub.restart_coordinator()
    assert (await squad.user.backlog(squad.room, "add", content="later", key=key)).task == first.task


async def test_the_board_shows_the_queue_as_it_is(hub):
    squad = await Squad().start(hub)
    room, user = squad.room, squad.user
    item = (await user.backlog(room, "add", content="item")).task.id
    await user.backlog(room, "promote", task_id=item)
    ids = [(await user.task(room, f"task {n}")).task.id for n in range(55)]
    await user.dismiss(room, item)
    assert [(task.id, task.status) for task in (await user.backlog(room, done=True)).tasks] == [
        (item, "dropped")
    ]
    for action in ("reopen", "promote"):
        await user.backlog(room, action, task_id=item)
    assert (await user.backlog(room, done=True)).tasks == []
    await asyncio.gather(*(user.dismiss(room, task) for task in ids[:50:2] + ids[1:50:2]))
    assert [task.id for task in (await user.board(room)).queued] == [*ids[50:], item]
    await squad.hand_off("manager", "done", "user")
    assert (await squad.take("manager")).task.id == ids[50]


async def test_files_go_with_a_task_a_part_and_a_result(hub, tmp_path):
    squad = await Squad().start(hub, b="builder")
    for name in ("spec.md", "log.txt"):
        (tmp_path / name).write_text(name)
    await squad.delegate("builder", files=[tmp_path / "spec.md"])
    taken = await squad.take("b")
    assert ([file.name for file in taken.task.files], "fetch(" in taken.next) == (["spec.md"], True)
    await squad.hand_off("b", "done", files=[tmp_path / "log.txt"])
    assert (await squad.hand_off("b", "done", files=[tmp_path / "log.txt"])).duplicate
    with refused("conflict"):
        await squad.hand_off("b", "done", files=[tmp_path / "spec.md"])
    (result,) = (await squad.take("manager")).parts
    assert [file.name for file in (await squad.user.fetch(squad.room, result.seq)).files] == ["log.txt"]
    assert (await squad.user.task(squad.room, "next", files=[tmp_path / "spec.md"])).task.files


async def test_ids_that_are_run_together_are_refused_with_the_way_to_give_several(hub):
    squad = await Squad().start(hub, b="builder")
    with refused("invalid", "no task") as caught:
        await squad.delegate("builder", after=["t2,t3"])
    assert "each id by itself" in caught.value.next
