"""Reading a range of a stream on a single server, through a temporary consumer."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, suppress

from msgspec import json
from nats.aio.client import Client
from nats.aio.msg import Msg

from natsbus.coordinator.storage.errors import StoreError, translated
from natsbus.coordinator.storage.layout import TIMEOUT, Message

MOST_EMPTY_PULLS = 50


async def consume(
    connection: Client,
    turn: AbstractAsyncContextManager[None],
    stream: str,
    reader: str,
    last: int,
    batch: int,
) -> AsyncGenerator[Message]:
    """Give a reader's messages up to the position `last`, and then delete it. Each pull holds `turn`."""
    position = count = empty_pulls = 0
    try:
        while position < last:
            async with turn:
                pulled = await pull(connection, stream, reader, batch)
            for message in pulled:
                sequence = message.metadata.sequence
                count += 1
                if sequence.consumer != count:
                    raise StoreError("a read skipped messages")
                position = sequence.stream
                yield Message(message.subject, position, message.data)
            if not pulled:
                empty_pulls += 1
                if empty_pulls > MOST_EMPTY_PULLS:
                    raise StoreError("a read stalled")
                await asyncio.sleep(0.02)
    finally:
        with suppress(StoreError), translated():
            delete = f"$JS.API.CONSUMER.DELETE.{stream}.{reader}"
            await connection.publish(delete, reply=connection.new_inbox())


async def pull(connection: Client, stream: str, consumer: str, batch: int) -> list[Msg]:
    """What a consumer has now, up to `batch` messages or a little more than the largest record."""
    request = {"batch": batch, "no_wait": True, "max_bytes": connection.max_payload + 65536}
    pulled: list[Msg] = []
    done = asyncio.Event()

    async def collect(message: Msg) -> None:
        if not message.reply and "Batch Completed" in (message.headers or {}).values():
            return  # in a cluster this comes before the messages, which wait for a quorum
        if message.reply:  # anything else is the status that ends the batch
            pulled.append(message)
        if not message.reply or len(pulled) == batch:
            done.set()

    with translated():
        inbox = await connection.subscribe(connection.new_inbox(), cb=collect)
        try:
            subject = f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}"
            await connection.publish(subject, json.encode(request), reply=inbox.subject)
            async with asyncio.timeout(TIMEOUT):
                await done.wait()
        finally:
            await inbox.unsubscribe()
    return pulled
