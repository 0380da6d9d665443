"""From an ask to its answer between windows of one real host, with a model that is as slow as a real one.

Each model takes the fewest steps that its tool allows, and each host has its default permissions. A dialog
is accepted within about two seconds, which count too. This is a part of the `hosts` benchmark.
"""

import asyncio
import json
import statistics
import time
from itertools import count

from natsbus.racing import first_of
from tests.hosts.real.desk import PATIENCE
from tests.hosts.real.model import Shell, Use, read_mail
from tests.hosts.real.test_approvals import ALLOW, OWN_DIALOG
from tests.support.waiting import until

SENDER = "sender"  # the program that has sent the wakes, which is no window
THINKING = 2  # seconds that the model takes for each request
QUIET = THINKING + 3  # seconds with no request, after which an exchange is over
# How many agents are asked, whether a file is attached, and how often it is timed.
SCENES = {
    "A question": (1, False, 3),
    "A question with a small file": (1, True, 1),
    "One brief to two agents": (2, False, 1),
}

_numbers = count(1)


class Natsbus:
    attaches = True

    def __init__(self, desk):
        self.desk = desk

    async def names(self):
        return [name for name in self.desk.names() if name != SENDER]

    async def open(self):
        await (await self.desk.open()).turn()

    def ask(self, asker, others, question, answers, attach):
        """Script the others' answers, and give the asker's step."""

        def answer(request):
            page = yield from read_mail(request)
            entry = page["entries"][-1]
            if any("text" not in file for file in entry.get("files", ())):
                yield Use("fetch", {"room": page["room"], "seq": entry["seq"]})
            reply = {"room": page["room"], "seen": page["seen"], "reply_to": entry["seq"]}
            yield Use("send", {"body": answers.pop(), **reply})

        self.desk.model.on_notice = answer
        (self.desk.machine.cwd / "error.log").write_text("TypeError: token is None\n")
        return Use("ask", {"to": ",".join(others), "body": question, "files": ["error.log"] * attach})


class Hcom:
    attaches = False

    def __init__(self, desk):
        self.desk = desk

    async def names(self):
        return [agent["name"] for agent in json.loads(await self.desk.run("hcom", "list", "--json"))]

    async def open(self):
        await (await self.desk.start("hcom", self.desk.program.name)).turn()

    def ask(self, asker, others, question, answers, attach):
        def answer(_):
            yield Shell(f"hcom send @{asker} -- '{answers.pop()}'")

        for index in range(len(others)):  # a script runs once, so each is named by another part of the text
            self.desk.model.scripts[question[index:]] = answer
        return Shell(f"hcom send {' '.join(f'@{name}' for name in others)} -- '{question}'")


async def exchange(tool, asker, others, attach):
    """Seconds from the asker's call until its model has every answer; then requests, calls and dialogs."""
    desk, number = tool.desk, next(_numbers)
    requests, position = desk.model.requests, len(desk.model.requests)
    answers = [f"answer {number:02} of {index}" for index in range(len(others))]
    step = tool.ask(asker, others, f"question {number:02}", list(answers), attach)
    dialogs = 0

    def script(_):
        yield step

    async def accept_dialogs():
        nonlocal dialogs
        while True:
            await asyncio.sleep(0.5)
            for window in desk.windows:
                screen = await window.screen()
                for steps in ALLOW[desk.program.name], [(OWN_DIALOG[desk.program.name][1], "Enter")]:
                    if steps[0][0] in screen:
                        dialogs += 1
                        for _, key in steps:
                            await asyncio.sleep(0.3)  # a host drops a key that comes while it draws
                            await window.press(key)

    def is_answered(request):
        return all(
            any(text in part.text for part in request.parts if part.role != "assistant") for text in answers
        )

    async def finish():
        await desk.request(is_answered, position)
        await until(lambda: time.monotonic() - requests[-1].at > QUIET, PATIENCE)

    first = await desk.windows[0].start(script)
    await first_of(finish(), accept_dialogs())
    seconds = (await desk.request(is_answered, position)).at - first.at - THINKING
    calls = sum(not isinstance(request.answer, str) for request in requests[position:])
    return seconds, len(requests) - position, calls, dialogs


async def scenes(tool):
    """The medians of each scene. The desk's first window asks."""
    (asker,) = await tool.names()
    for _ in range(2):
        await tool.open()
    others = [name for name in await tool.names() if name != asker]
    tool.desk.model.thinking = THINKING
    figures = {}
    for scene, (asked, attach, times) in SCENES.items():
        if tool.attaches or not attach:
            samples = [await exchange(tool, asker, others[:asked], attach) for _ in range(times)]
            figures[scene] = [statistics.median(values) for values in zip(*samples, strict=True)]
    return figures
