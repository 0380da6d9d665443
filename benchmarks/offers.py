"""Offers: the time until a run starts, runs side by side, and what idle offers cost."""

import asyncio
import os
import statistics
import time

from benchmarks.measure import cpu_seconds, print_table, timed
from tests.support.repositories import new_repository
from tests.support.runners import offers_process, sh

TIMES = 15
IDLE_OFFERS = 20
IDLE_SECONDS = 30


async def time_to_start(start, mark):
    """The median milliseconds from calling `start` until the command has written to a pipe."""
    pipe = os.open(mark, os.O_RDWR | os.O_NONBLOCK)
    loop, times = asyncio.get_running_loop(), []
    for _ in range(TIMES):
        marked = loop.create_future()
        loop.add_reader(
            pipe, lambda marked=marked: (os.read(pipe, 9), marked.set_result(time.perf_counter()))
        )
        began = time.perf_counter()
        await start()
        times.append((await marked - began) * 1000)
        loop.remove_reader(pipe)
    os.close(pipe)
    return statistics.median(times)


async def run(machines):
    hub, server = machines("hub"), machines("server")
    await server.cli("enroll", (await hub.cli("invite", "server"))["invite"])
    shop, bus = new_repository(server.cwd / "shop"), hub.bus("asker")
    os.mkfifo(mark := server.cwd / "mark")
    marking = sh(f"echo >{mark}; echo done")

    async def offer(name, *arguments):
        assert (await server.run("offer", name, *arguments, cwd=shop)).status == 0

    async def by_hand():
        await (await server.spawn(program=marking)).wait()

    await offer("reader", "--", *marking)
    await offer("writer", "--write", "--", *marking)
    await offer("sleeper", "--jobs", 8, "--", *sh("sleep 1; cat"))
    starts = [by_hand, lambda: bus.ask("reader", "Go"), lambda: bus.ask("writer", "Go")]
    hand, reader, writer = [await time_to_start(start, mark) for start in starts]

    async def eight(askers):
        answers = await asyncio.gather(*(asker.ask("sleeper", str(n)) for n, asker in enumerate(askers)))
        assert [answer.entries[0].body for answer in answers] == list("01234567")

    one_name = await timed(eight([bus] * 8))
    eight_names = await timed(eight([bus.named(f"asker {n}") for n in range(8)]))

    for number in range(IDLE_OFFERS - 3):
        await offer(f"idle-{number}", "--", "cat")
    await asyncio.sleep(3)
    process = offers_process(server)
    busy, runs = cpu_seconds([process.pid]), (await bus.runs()).totals.runs
    await asyncio.sleep(IDLE_SECONDS)
    share = (cpu_seconds([process.pid]) - busy) / IDLE_SECONDS * 100
    processes = server.processes()
    print_table(
        "Offers",
        ["Measure", "Result"],
        [
            ["Starting a command by hand, ms", hand],
            ["From an ask on another machine to that command's start, ms", reader],
            ["The same with `--write`, in a repository of one file, ms", writer],
            ["Eight asks of 1 s from one agent, with `--jobs 8`, s", one_name / 1000],
            ["The same from eight agents, s", eight_names / 1000],
            [f"{IDLE_OFFERS} idle offers: runs", (await bus.runs()).totals.runs - runs],
            ["Processes, with the shell that waits to restart the other", len(processes)],
            ["Their memory, MB", sum(each.memory_info().rss for each in processes) / 1e6],
            ["% of a core", share],
        ],
    )
