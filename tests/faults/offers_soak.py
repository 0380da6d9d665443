"""`python -m tests.faults.offers_soak [TASKS] [SEED]`: offers get through a night's tasks, whatever fails."""

import asyncio
import random
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import psutil

from natsbus.workflows.export import pages
from tests.support.machine import Machine
from tests.support.repositories import new_repository
from tests.support.runners import offers_process, sh
from tests.support.waiting import until

FATES = ["hopeless", "killed", "flaky", "flaky", *["plain"] * 16]
IN_HAND = 12  # the tasks that the team has at once
# It leaves a child behind, and fails as the task says: always, at its first try, or by being killed then.
WORK = """
read number fate
sleep 1000 >/dev/null &
echo "$number" > "done-$number"
sleep 0.0$((number % 10))
case $fate in
    hopeless) echo "cannot do $number"; exit 1 ;;
    flaky) mkdir "$HOME/tried-$number" 2>/dev/null && { echo "slipped on $number"; exit 2; } ;;
    killed) mkdir "$HOME/tried-$number" 2>/dev/null && kill -9 $$ ;;
esac
echo "did $number"
"""


async def soak(folder, tasks, seed=1):
    """Counts of what happened. It fails if a task was lost, done twice or left without a reason."""
    desk, server = Machine(folder / "desk"), Machine(folder / "server")
    try:
        return await _soak(desk, server, tasks, random.Random(seed))
    finally:
        await server.close()
        await desk.close()


async def _soak(desk, server, tasks, dice):
    await server.cli("enroll", (await desk.cli("invite", "server"))["invite"])
    shop, person = new_repository(server.cwd / "shop"), desk.bus(start_hub=False, patience=90)
    room = (await person.open("night", "pair")).room
    for name, budget in (("one", tasks // 5), ("two", 10 * tasks)):
        await server.run("offer", name, "--write", "--jobs", 3, "--runs", budget, "--", *sh(WORK), cwd=shop)
        await person.assign(room, "builder", name)
    fates = dice.sample(list(islice(cycle(FATES), tasks)), tasks)
    faults = dict.fromkeys(dice.sample(range(IN_HAND, tasks), max(2, tasks // 25)), "kill")
    faults[tasks // 2] = "hub restart"
    happened, numbers, ended = Counter(), {}, 0

    async def look_after():
        """The person's part: take what has ended, and end each pause."""
        nonlocal ended
        for need in (await person.needs()).needs:
            if need.kind == "runner_paused":
                happened["spent budgets" if "budget" in need.body else "pauses after failures"] += 1
                await person.resume(need.sender, person=True)
            elif need.kind in ("handed", "failed"):
                await person.dismiss(room, need.task_id)
                ended += 1
        return ended

    async def have_ended(count):
        return await look_after() >= count

    for number, fate in enumerate(fates):
        await until(lambda number=number: have_ended(number - IN_HAND), 120)
        numbers[(await person.task(room, f"{number} {fate}", now=True)).task.seq] = number
        if faults.get(number) == "kill":
            (await until(lambda: _serving(server))).kill()
            happened["kills"] += 1
        elif number in faults:
            await desk.cli("down")
            await desk.cli("up")
            happened["hub restarts"] += 1
    await until(lambda: have_ended(tasks), 120)

    endings = {number: [] for number in range(tasks)}
    async for page in pages(person, room):
        for entry in page.entries:
            if entry.run and entry.to == "user":
                endings[numbers[entry.reply_to]].append(entry)
    for number, (entry,) in endings.items():
        happened[entry.run.status] += 1
        if entry.run.status == "done":
            assert fates[number] != "hopeless" and entry.body.startswith(f"did {number}\n") and entry.files
        else:
            reasons = {
                "hopeless": f"cannot do {number}",
                "flaky": f"slipped on {number}",
                "killed": "signal 9",
            }
            assert reasons[fates[number]] in entry.body, (number, fates[number], entry.body)
    assert (await person.runs()).totals.runs - (await person.runs()).totals.failed == happened["done"]
    with suppress(AssertionError):
        await until(lambda: len(server.processes()) == 2)  # the offers' process, and its shell
    assert len(left := [process.cmdline() for process in server.processes()]) == 2, left
    assert len(_git(shop, "worktree", "list")) == 1 and not _git(shop, "status", "--porcelain")
    for name in ("one", "two"):
        await server.cli("offer", name, "--stop")
    await until(lambda: not server.processes())
    return happened


def _serving(server):
    with suppress(ValueError, psutil.Error):  # it is being started again
        return offers_process(server)


def _git(folder, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True).splitlines()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="natsbus-soak-") as scratch:
        counts = asyncio.run(soak(Path(scratch), *map(int, sys.argv[1:] or [500])))
    print(", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
