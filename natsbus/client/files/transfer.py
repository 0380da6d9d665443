"""What uploads and downloads share: keeping several chunks under way."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


IN_FLIGHT = 4  # chunks: enough to hide a round trip, and few enough not to hold up a wake behind them


async def pipelined(requests: Iterable[Coroutine[Any, Any, T]]) -> AsyncGenerator[T]:
    """Run a few requests at a time, and give their results in order."""
    running: deque[asyncio.Task[T]] = deque()
    try:
        for request in requests:
            running.append(asyncio.create_task(request))
            if len(running) == IN_FLIGHT:
                yield await running[0]
                running.popleft()
        while running:
            yield await running[0]
            running.popleft()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
