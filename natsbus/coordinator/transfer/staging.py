"""The stream that exists while a site's other streams are being replaced. No coordinator serves meanwhile."""

from hashlib import sha256
from typing import IO

from natsbus.coordinator.storage.errors import StoreError
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.transfer.loading import replicated
from natsbus.coordinator.transfer.progress import Progress

STAGING = "natsbus_transfer"
CHUNKS = "natsbus.transfer.chunk"  # of a migration's dump
MANIFEST = "natsbus.transfer.manifest"  # follows the last chunk
RESTORING = "natsbus.transfer.restore"
CHUNK_BYTES = 512 * 1024


async def create(store: Store) -> None:
    await store.ensure_stream(STAGING, "natsbus.transfer.*", "natsbus: a migration or a restore in progress")
    await replicated(store, STAGING)


async def holds(store: Store, subject: str) -> bool:
    return await store.exists(STAGING) and bool(await store.last(STAGING, subject))


async def write_chunks(store: Store, file: IO[bytes], progress: Progress) -> str:
    """Store a whole file, and give its SHA-256."""
    progress.begin("Keeping a copy", file.seek(0, 2))
    file.seek(0)
    digest = sha256()
    while chunk := file.read(CHUNK_BYTES):
        await store.write(CHUNKS, chunk)
        digest.update(chunk)
        progress.advance(len(chunk))
    return digest.hexdigest()


async def read_chunks(store: Store, stream: str, subject: str, expected: str, file: IO[bytes]) -> None:
    """Fill a file from its chunks, check its SHA-256, and leave it at its start."""
    digest = sha256()
    async for chunk in store.read(stream, subject, batch=16):
        file.write(chunk.data)
        digest.update(chunk.data)
    if digest.hexdigest() != expected:
        raise StoreError(f"the copy in the stream {stream} is damaged")
    file.seek(0)
