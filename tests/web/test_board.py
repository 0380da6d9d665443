"""A team's board and backlog."""

from itertools import combinations

import pytest

from natsbus.protocol.ops.teams import Delegate
from tests.support.agents import listed
from tests.web.browser import confirm, go, look, press
from tests.web.test_truth import team_at_work

expect = pytest.importorskip("playwright.async_api", reason="needs the `browser` extra").expect
pytestmark = pytest.mark.slow

ARROWS_BEHIND_BOXES = """() => {
    const boxes = [...document.querySelectorAll(".graph foreignObject")].map((box) => box.getBBox());
    const points = [...document.querySelectorAll(".arrow")].flatMap((arrow) =>
        Array.from({ length: 50 }, (_, n) => arrow.getPointAtLength((arrow.getTotalLength() * n) / 50)));
    return points.filter(({ x, y }) =>
        boxes.some((b) => x > b.x + 1 && x < b.x + b.width - 1 && y > b.y && y < b.y + b.height));
}"""


async def test_a_dropped_task_is_dropped_and_one_that_has_moved_on_is_left_alone(hub, visit):
    team, builder = await team_at_work(hub, "Build it.")
    page = await visit(hub, f"#/room/{team}/board")
    await press(page, "Drop")
    await page.wait_for_selector("dialog")
    await builder.handoff(team, "builder", "Review it.", "reviewer")
    await confirm(page, "Drop")
    await expect(page.locator(".toast.bad")).to_contain_text("t2")
    await press(page.locator(".task", has_text="Review it."), "Drop")
    await confirm(page, "Drop")
    await expect(page.locator(".chain .badge")).to_have_text(["Handed on", "Dropped"])
    await go(page, f"#/room/{team}")
    await expect(page.locator(".entry.event")).to_contain_text("t2")


async def test_the_queue_is_shown_as_it_is(hub, visit):
    team, builder = await team_at_work(hub, *(f"task {n}" for n in range(56)))
    for seq in range(2, 52):
        await builder.dismiss(team, f"t{seq}")
    page = await visit(hub, f"#/room/{team}/board")
    waiting = page.locator(".column").first.locator(".task .markdown")
    await expect(waiting).to_have_text([f"task {n}" for n in range(51, 56)])


async def test_a_backlog_item_that_is_done_can_be_seen_and_reopened(hub, visit):
    team, builder = await team_at_work(hub, "first")
    await builder.backlog(team, "add", content="Later")
    page = await visit(hub, f"#/room/{team}/backlog")
    await press(page, "Done")
    await expect(page.locator(".finished")).to_contain_text("Later")
    await press(page, "Reopen")
    await expect(page.locator(".finished")).to_have_count(0)
    await expect(page.locator(".item")).to_contain_text("Promote")


async def test_the_prompt_of_a_role_that_is_taken_starts_a_second_agent(hub, visit):
    team, _ = await team_at_work(hub, "The first one's task")
    page = await visit(hub, f"#/room/{team}/roles")
    prompt = await page.locator(".role pre").first.inner_text()
    assert "You are the builder" in prompt
    assert "The first one's task" not in prompt and "--as builder" not in prompt


async def test_parts_are_drawn_to_the_right_of_what_they_wait_for(hub, visit):
    team, builder = await team_at_work(hub, "The whole")
    waits = {"t2": [], "t3": ["t2"], "t4": ["t2"], "t5": ["t3", "t4"], "t6": ["t2", "t5"], "t7": []}
    for part, after in waits.items():
        await builder.call(Delegate(team, "builder", f"part {part}", "reviewer", after))
    await builder.named("reviewer").next_task(team, "reviewer")
    page = await visit(hub, f"#/room/{team}/board")
    await expect(page.locator(".picture header")).to_contain_text("0 of 6 done")
    await expect(page.locator(".part[data-key=t2] .status")).to_have_text("live")
    await expect(page.locator(".task[data-key=t5]")).to_contain_text("Waits fort3t4")
    boxes = {part: await page.locator(f".part[data-key={part}]").bounding_box() for part in waits}
    for part, after in waits.items():
        assert all(boxes[other]["x"] + boxes[other]["width"] < boxes[part]["x"] for other in after)
    for a, b in combinations(boxes.values(), 2):
        assert abs(a["x"] - b["x"]) >= a["width"] or abs(a["y"] - b["y"]) >= a["height"]
    assert await page.locator(".arrow").count() >= 6
    assert await page.evaluate(ARROWS_BEHIND_BOXES) == []


async def test_give_to_shows_who_is_busy_and_leaves_out_the_delegator(hub, visit):
    user = hub.bus("")
    team = (await user.open("work", "squad")).room
    await user.task(team, "The request")
    manager = user.named("manager")
    await manager.next_task(team, "manager")
    for name in ("one", "two"):
        await manager.delegate(team, "manager", f"A part for {name}", "builder")
        await user.named(name).next_task(team, "builder")
    await user.named("spare").next_task(team, "builder", 0)
    page = await visit(hub, f"#/room/{team}/board")
    await press(page.locator(".task", has_text="A part for one"), "Give to…")
    await expect(page.locator(".candidates strong")).to_have_text(["spare", "two"])
    await expect(page.locator(".candidates .status")).to_have_text(["live", "busy"])
    await expect(page.locator(".candidates li").last).to_contain_text("has t3")


async def test_stuck_work_is_given_to_another_agent(hubs, visit):
    hub = await hubs(task_lease=3)
    team, builder = await team_at_work(hub, "Build it.")
    spare = await listed(hub, "spare", repository="shop")
    page = await visit(hub, f"#/room/{team}/board")
    await expect(page.locator(".task.stuck .badge")).to_have_text("Stuck")
    await go(page, "#/")
    await press(page.locator(".need.stuck"), "Give to…")
    await confirm(page, "Give it to spare")
    await expect(page.locator(".toast")).to_contain_text("spare has t1.")
    assert (await spare.next_task(team, "builder")).task.body == "Build it."
    assert [task.holder for task in (await builder.board(team)).active] == ["spare"]


async def test_a_parts_question_a_queued_task_and_a_result_say_what_they_are(hub, visit, tmp_path):
    team, builder = await team_at_work(hub, "The whole")
    reviewer = builder.named("reviewer")
    await builder.delegate(team, "builder", "A part", "reviewer")
    await reviewer.next_task(team, "reviewer")
    await reviewer.handoff(team, "reviewer", "Which one?", "user")
    page = await visit(hub, f"#/room/{team}/board")
    await page.get_by_placeholder("What should the team do?").fill("Next")
    await press(page, "Give task")
    await expect(page.locator(".toast")).to_contain_text("t4 is queued")
    await look(page, {"part": ("#/", "text=Accept ends the part")}, tmp_path)
    await press(page, "Accept")
    await builder.next_task(team, "builder")
    await builder.handoff(team, "builder", "All done", "user")
    await page.locator(".need", has_text="All done").get_by_role("link", name="Board").click()
    await expect(page.locator(".picture header")).to_contain_text("1 of 1 done")
