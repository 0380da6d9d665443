"""A process that the supervisor runs, logs and starts again."""

import asyncio
import os
import re
import select
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, STDOUT, Process
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic

import structlog

from natsbus.hub.layout import Hub
from natsbus.hub.process import launch, pidfiles
from natsbus.protocol.errors import BusError
from natsbus.settings import Settings

WRITE_FAILED = re.compile(rb"(?i)critical write error|will be DISABLED")
HEARTBEAT = b"heartbeat\n"

log = structlog.get_logger()


def send_heartbeat() -> None:
    """Tell the supervisor, from its child, that the work goes on. The supervisor may be frozen or dead."""
    with suppress(OSError):
        if select.select([], [sys.stdout], [], 0)[1]:
            os.write(sys.stdout.fileno(), HEARTBEAT)


class Child:
    def __init__(self, hub: Hub, name: str, command: Sequence[str], settings: Settings) -> None:
        self._hub = hub
        self._name = name
        self._command = command
        self._environment = launch.environment(settings)
        self.process: Process | None = None
        self.ready = asyncio.Event()
        self.write_failed = asyncio.Event()
        self.last_line = ""
        self.heartbeats = 0  # of the current process
        self.before_restart: Callable[[], None] | None = None

    async def run(self) -> None:
        """Run the process once and log its output. Cancelling this ends it."""
        with pidfiles.locked(self._hub, self._name) as pid_file:
            process = self.process = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=STDOUT,
                env=self._environment,
                pass_fds=[pid_file.fileno()],
                start_new_session=True,  # Ctrl-C reaches only the supervisor, which stops them in order
                limit=2**24,
            )
            self.heartbeats = 0
            pid_file.write(str(process.pid))
        try:
            assert process.stdout
            async for line in process.stdout:
                if line == HEARTBEAT:
                    self.heartbeats += 1
                    continue
                self.last_line = line.decode(errors="replace").strip()[:500]
                log.info(self.last_line, process=self._name)
                if b"Listening for client connections" in line:
                    self.ready.set()
                if WRITE_FAILED.search(line):
                    self.write_failed.set()
            log.warning("exited", process=self._name, status=await process.wait())
        finally:
            await self._end(process)

    async def keep_running(self, running: "asyncio.Task[None] | None" = None) -> None:
        """Start the process again whenever it exits, with a growing pause if it exits at once."""
        pause = 0.0
        while True:
            started = monotonic()
            try:
                await (running or self.run())
            except OSError as error:
                log.error("cannot start", process=self._name, why=str(error))
            running = None
            pause = 0.0 if monotonic() - started > 2 else min(2 * pause + 0.05, 3)
            await asyncio.sleep(pause)
            if self.before_restart:
                with suppress(
                    OSError, BusError
                ):  # with a full disk or a damaged key, what was written before must do
                    self.before_restart()

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):  # it is being restarted
            if self.process:
                self.process.send_signal(number)

    async def _end(self, process: Process) -> None:
        with suppress(ProcessLookupError, TimeoutError):
            process.terminate()
            process.send_signal(signal.SIGCONT)
            await asyncio.wait_for(process.communicate(), pidfiles.STOP_SECONDS[self._name])
        with suppress(ProcessLookupError):
            process.kill()
            log.warning("killed, since it did not stop in time", process=self._name)
        await process.wait()
