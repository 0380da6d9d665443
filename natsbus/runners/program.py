"""Running a program on some text, within a time and a size, and leaving none of its processes behind."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from tempfile import TemporaryFile

from natsbus.protocol.limits import BODY_BYTES

GRACE = 1.0  # seconds for what is left of a program to finish writing, and then to end when asked


class Failed(Exception):
    """Its text completes the sentence "The command ...", and holds nothing that the program wrote."""


class _Running(asyncio.SubprocessProtocol):
    """Not `Process.wait`, which also waits for every child that inherited the pipe."""

    def __init__(self) -> None:
        self.output = bytearray()
        self.exited, self.drained, self.over = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output += data[: BODY_BYTES + 1 - len(self.output)]
        if len(self.output) > BODY_BYTES:
            self.over.set()
            self.drained.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.over.set()


async def output_of(command: Sequence[str], text: str, environment: Mapping[str, str], seconds: float) -> str:
    """No shell is involved. Its stderr is ours."""
    try:
        with TemporaryFile() as stdin:
            stdin.write(text.encode())
            stdin.seek(0)
            process, running = await asyncio.get_running_loop().subprocess_exec(
                _Running, *command, stdin=stdin, stderr=None, env=environment, start_new_session=True
            )
    except OSError as error:
        raise Failed(f"could not start: {error.strerror}") from None
    try:
        if not await _within(seconds, running.over):
            raise Failed(f"was stopped at its time limit of {seconds:g} s")
        await _within(GRACE, running.drained)
    finally:
        try:
            _signal_group(process.get_pid(), signal.SIGTERM)
            await _within(GRACE, running.exited)
        finally:
            _signal_group(process.get_pid(), signal.SIGKILL)
            await _within(GRACE, running.exited)
            process.close()
    if len(running.output) > BODY_BYTES:
        raise Failed(f"wrote more than the limit of {BODY_BYTES:,} bytes")
    if status := process.get_returncode():
        raise Failed(f"exited with status {status}" if status > 0 else f"was ended by signal {-status}")
    try:
        return running.output.decode("utf-8-sig").replace("\r\n", "\n").rstrip()
    except UnicodeError:
        raise Failed("wrote something that is not UTF-8 text") from None


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def _signal_group(leader: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
        os.killpg(leader, number)
