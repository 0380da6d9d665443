"""Runners in the test's own loop, and commands whose progress a test decides."""

import asyncio
import os

import psutil

from natsbus.offers.launch import COMMAND
from natsbus.runners.runner import Runner
from natsbus.runners.workers import CommandWorker
from tests.support.waiting import until

SHOUT = ["tr", "a-z", "A-Z"]


def sh(script):
    return ["sh", "-c", script]


def held(gate):
    """Says that it has started, then answers once the gate is there."""
    return sh(f"echo $$ > {gate}.pid; until [ -e {gate} ]; do sleep 0.01; done; cat")


async def started(gate):
    """The pid of a held command. The file goes, so that the next start can be awaited too."""
    file = gate.with_suffix(".pid")
    pid = int(await until(lambda: file.exists() and file.read_text()))
    file.unlink()
    return pid


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def runner_of(bus, command, tell=print, **options):
    return Runner(bus, CommandWorker(list(map(str, command)), os.environ, 60), tell, **options)


def in_background(machine, work):
    running = asyncio.create_task(work)

    async def stop():
        running.cancel()
        await asyncio.wait([running])

    machine.stack.push_async_callback(stop)
    return running


def start(machine, room, command, name="bot", **options):
    runner = runner_of(machine.bus(name), command, room=room, folder=machine.cwd, **options)
    return in_background(machine, runner.run())


def offers_process(machine):
    """The one that serves a machine's offers, and not the shell that waits to start it again."""
    (process,) = [each for each in machine.processes() if _command_of(each)[1:] == COMMAND[1:]]
    return process


def _command_of(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []
