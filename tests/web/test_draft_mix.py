"""A seeded mix of typing, clicking, uploads and agents acting meanwhile, against a model of the drafts."""

import asyncio
import random
from dataclasses import dataclass, field
from itertools import count

import pytest

from tests.support.rooms import gather_in
from tests.web.browser import go, press

expect = pytest.importorskip("playwright.async_api", reason="needs the `browser` extra").expect
pytestmark = pytest.mark.slow

STEPS = 60
# Until `release()`, the browser saves no file's bytes, as if each file were large.
SLOW_FILES = """
const files = globalThis.Cache?.prototype ?? {}; // a blank page has none
const { put } = files;
let released;
(window.release = () => {
    released?.resolve();
    released = Promise.withResolvers();
})();
files.put = async function (...given) {
    await released.promise;
    return put.apply(this, given);
};
"""
DROP = """(area, name) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([name], name));
    area.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@dataclass
class Draft:
    text: str = ""
    to: str = ""
    files: list = field(default_factory=list)


class Mix:
    """Each `step_` method acts on the page, and changes the model as the person would expect."""

    def __init__(self, page, room, agents, seed):
        self.page, self.room, self.agents, self.random = page, room, agents, random.Random(seed)
        self.drafts = {0: Draft()}  # by the seq of the question; 0 is the room's own
        self.askers = {}  # of the open questions
        self.in_box = 0
        self.in_room = True  # or else in Needs you
        self.posted = []
        self.numbers = count()

    def card(self, seq):
        return self.page.locator(f".need[data-key$='/question-{seq}']")

    def choose(self):
        """A draft that is on the page, and its box."""
        if self.in_room:
            return self.in_box, self.page.locator(".room-foot .composer")
        seq = self.random.choice([*self.askers])
        return seq, self.card(seq).locator(".composer")

    async def step_agent_asks(self):
        agent = self.random.choice(self.agents)
        if len(self.askers) < 4:
            await agent.signal(self.room, "waiting_user", self.random.choice(["low", "high"]), "Well?")
            seq = (await agent.status(self.room)).head
            self.askers[seq], self.drafts[seq] = agent.name, Draft()

    async def step_type(self):
        seq, box = self.choose()
        word = f"w{next(self.numbers)}."
        await box.locator("textarea").focus()
        await self.page.keyboard.press("Control+End")
        await asyncio.gather(self.page.keyboard.type(word), self.step_agent_asks())
        self.drafts[seq].text += word

    async def step_choose_recipient(self):
        seq, box = self.choose()
        self.drafts[seq].to = self.askers.get(seq) or self.random.choice(["", "a", "b"])
        await box.get_by_label("Recipient").select_option(self.drafts[seq].to)

    async def attach(self, seq, box):
        name = f"f{next(self.numbers)}.txt"
        if self.random.random() < 0.5:
            await box.locator(".composer-bar").evaluate(DROP, name)
        else:
            file = {"name": name, "mimeType": "text/plain", "buffer": name.encode()}
            await box.locator("input[type=file]").set_input_files(file)
        self.drafts[seq].files.append(name)

    async def step_attach(self):
        await self.attach(*self.choose())

    async def step_remove(self):
        seq, box = self.choose()
        if self.drafts[seq].files:
            await press(box, f"Remove {self.drafts[seq].files.pop(0)}")

    async def step_answer_in_room(self):
        offered = self.page.locator(".strip-row:has(.primary)")
        if self.in_room and await offered.count():
            key = await offered.last.get_attribute("data-key")
            self.leave_box(int(key.rpartition("-")[2]))
            await press(self.page.locator(f".strip-row[data-key='{key}']"), "Answer")

    async def step_cancel_reply(self):
        if self.in_room and self.in_box:
            self.leave_box(0)
            await press(self.page, "Do not reply")

    def leave_box(self, seq):
        draft = self.drafts[self.in_box]
        if self.in_box and not (draft.text or draft.files):
            draft.to = ""
        self.in_box = seq

    async def step_change_view(self):
        self.in_room = not self.in_room
        await go(self.page, f"#/room/{self.room}" if self.in_room else "#/")
        await self.page.wait_for_selector(".room-foot .composer" if self.in_room else ".need")

    async def step_send(self):
        seq, box = self.choose()
        draft = self.drafts[seq]
        if not draft.text:
            return
        self.posted.append((draft.text, draft.to, seq, draft.files))
        self.drafts[seq] = Draft()
        arrived, go_on = asyncio.Event(), asyncio.Event()

        async def hold(route):
            arrived.set()
            await go_on.wait()
            await route.continue_()

        await self.page.route("**/api/say*", hold, times=1)
        await box.locator("textarea").press("Control+Enter")
        await expect(box.get_by_title("Remove")).to_have_count(0)
        await self.page.evaluate("release()")
        await arrived.wait()
        if not seq and self.random.random() < 0.5:  # a file that is chosen now is for the next message
            self.drafts[seq].to = draft.to
            await self.attach(seq, box)
        go_on.set()
        await expect(self.page.locator("button[aria-busy=true]")).to_have_count(0)
        if seq:
            del self.askers[seq]
            await expect(self.page.locator(f"[data-key$='/question-{seq}']")).to_have_count(0)
        if seq == self.in_box:
            self.in_box = 0

    async def check(self):
        seq, box = self.choose()
        await expect(box.locator("textarea")).to_have_value(self.drafts[seq].text)
        await expect(box.get_by_label("Recipient")).to_have_value(self.drafts[seq].to)
        await expect(box.locator(".file .clip")).to_have_text(self.drafts[seq].files)


@pytest.mark.parametrize("seed", [1, 2])
async def test_every_word_and_file_goes_where_its_own_draft_says_once(hub, visit, seed):
    room, *agents = await gather_in(hub, "a", "b", kind="topic")
    mix = Mix(await visit(hub, f"#/room/{room}", script=SLOW_FILES), room, agents, seed)
    steps = [getattr(mix, name) for name in dir(mix) if name.startswith("step_")]
    for _ in range(STEPS):
        if not mix.askers:
            await mix.step_agent_asks()
        await mix.check()
        await mix.random.choice([*steps, mix.step_type, mix.step_send, mix.step_answer_in_room])()
    await mix.page.evaluate("release()")
    entries = [entry for entry in (await agents[0].recap(room)).entries if entry.person]
    assert [(e.body, e.to, e.reply_to, [file.name for file in e.files]) for e in entries] == mix.posted
    assert len(entries) >= 3 and any(entry.files for entry in entries)
