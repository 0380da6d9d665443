"""Giving small text files with their entry, so that the reader need not fetch them."""

import hashlib

from msgspec import json
from msgspec.structs import replace

from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.protocol.entries import AttachedFile, Entry
from natsbus.protocol.ops.files import chunks_in
from natsbus.rules import attachments

FIELD_BYTES = len(',"text":')


async def with_texts(access: RoomAccess, entries: list[Entry], reserved: int = 0) -> list[Entry]:
    """Fill in the `text` of each text file that fits in what these entries leave of the page."""
    if not any(entry.files for entry in entries):
        return entries
    bytes_left = access.budget - reserved - len(json.encode(entries))
    filled = []
    for entry in entries:
        files = list(entry.files)
        for number, file in enumerate(files):
            text = await _text(access, entry.seq, number, file) if file.size < bytes_left else None
            if text is not None and (size := len(json.encode(text)) + FIELD_BYTES) <= bytes_left:
                files[number] = replace(file, text=text)
                bytes_left -= size
        filled.append(replace(entry, files=tuple(files)))
    return filled


async def _text(access: RoomAccess, seq: int, number: int, file: AttachedFile) -> str | None:
    """None for a file that is not UTF-8 text, or that the hub does not have whole. `fetch` then says why."""
    if not (upload := await access.fact(attachments.upload_of(seq))):
        return None
    data = b""
    for index in range(chunks_in(file.size)):
        chunk = await access.call.files.chunk(upload, number, index)
        if chunk is None or b"\0" in chunk:
            return None
        data += chunk
    try:
        return data.decode("utf-8-sig") if hashlib.sha256(data).hexdigest() == file.sha256 else None
    except UnicodeDecodeError:
        return None
