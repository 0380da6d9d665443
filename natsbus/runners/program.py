"""Running a program on some text, within a time and a size, and leaving none of its processes behind."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from natsbus.protocol.limits import BODY_BYTES
from natsbus.runners.job import Failed

GRACE = 1.0  # seconds for what is left of a program to finish writing, and then to end when asked


class Ended(NamedTuple):
    output: bytes
    fault: str  # completes the sentence "The command ...", or is empty where it ended well


class _Running(asyncio.SubprocessProtocol):
    """Not `Process.wait`, which also waits for every child that inherited the pipe."""

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self.output = bytearray()
        self.exited, self.drained, self.over = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output += data[: self.most_bytes + 1 - len(self.output)]
        if len(self.output) > self.most_bytes:
            self.over.set()
            self.drained.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.over.set()


async def run_program(
    command: Sequence[str],
    text: str,
    environment: Mapping[str, str],
    folder: Path,
    seconds: float,
    *,
    most_bytes: int = BODY_BYTES,
    stderr: IO[bytes] | None = None,
) -> Ended:
    """No shell reads the command or the text. By default its stderr is ours."""
    with run_if_we_die('[ "$told" ] && kill -s KILL -- "-$told" 2>/dev/null', or_at_end=True) as shell:
        try:
            with TemporaryFile() as stdin:
                stdin.write(text.encode())
                stdin.seek(0)
                process, running = await asyncio.get_running_loop().subprocess_exec(
                    lambda: _Running(most_bytes),
                    *command,
                    stdin=stdin,
                    stderr=stderr,
                    env={**environment, "PWD": str(folder)},
                    cwd=folder,
                    start_new_session=True,
                    # The child names its own group, since this process could die before it had done so.
                    preexec_fn=lambda: os.write(shell, b"%d\n" % os.getpid()),
                )
        except OSError as error:
            what = f"Its folder {folder}" if not folder.is_dir() else f"The program {command[0]}"
            raise Failed(f"{what} could not be used: {error.strerror}.") from None
        group = process.get_pid()
        try:
            in_time = await _within(seconds, running.over)
            if in_time:
                await _within(GRACE, running.drained)
        finally:
            try:
                _signal_group(group, signal.SIGTERM)
                await _within(GRACE, running.exited)
            finally:
                _signal_group(group, signal.SIGKILL)
                await _within(GRACE, running.exited)
                process.close()
    if len(running.output) > most_bytes:
        return Ended(b"", f"wrote more than the limit of {most_bytes:,} bytes")
    fault = ""
    if not in_time:
        fault = f"was stopped at its time limit of {seconds:g} s"
    elif status := process.get_returncode():
        fault = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
    return Ended(bytes(running.output), fault)


@contextmanager
def run_if_we_die(script: str, *arguments: str, or_at_end: bool = False) -> Iterator[int]:
    """Have a shell run a script if this process dies in the block, or with `or_at_end` when the block ends.

    The shell waits on a pipe from this process, which the system closes even after a SIGKILL. This yields
    that pipe's descriptor. The script gets the first line that is written to it as `$told`.
    """
    command = ["/bin/sh", "-c", f"read told; read rest; {script}", "natsbus", *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    ) as shell:
        try:
            assert shell.stdin
            yield shell.stdin.fileno()
        finally:
            if not or_at_end:
                shell.kill()


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def _signal_group(leader: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
        os.killpg(leader, number)
