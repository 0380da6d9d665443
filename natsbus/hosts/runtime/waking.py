"""Waking a host. `RunningAgent.watch` gives the notice to a waker, which starts a turn with it.

A waker is the host's `wake` hook, waiting in the background (`hook_server.py`), or `codex_daemon.py`.
"""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


class Wakers:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._waiting: list[asyncio.Future[str]] = []

    def __bool__(self) -> bool:
        return any(not waker.done() for waker in self._waiting)

    async def next_notice(self, *, alone: bool = True) -> str:
        """Wait for a notice. One that waits `alone` ends the earlier wakers, which get an empty notice."""
        while alone and self:
            self.wake("")
        waker: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._waiting.append(waker)
        self._on_change()
        try:
            return await waker
        finally:
            self._waiting.remove(waker)
            self._on_change()

    def wake(self, notice: str) -> None:
        next(waker for waker in self._waiting if not waker.done()).set_result(notice)


class FlagFile:
    """An empty file for which a hook's shell tests, before it starts any program."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._raised: bool | None = None  # a killed server may have left the file

    def set(self, raised: bool) -> None:
        if raised != self._raised:
            self._raised = raised
            with suppress(OSError):  # the turn's end brings the mail in any case
                if raised:
                    os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
                else:
                    self._path.unlink()
