"""What comes of the packet commands that work on files."""

from msgspec import Struct

from natsbus.packets.survey import Discrepancy
from natsbus.protocol.ops import Result


class Synced(Result):
    room: str
    written: int
    packets: list[str]  # the ids of those that any surface lacked


class Audit(Result):
    room: str
    ok: bool
    packets: int
    missing: list[Discrepancy]
    altered: list[Discrepancy]
    repeated: list[Discrepancy]
    restored: list[Discrepancy]
    unknown: list[Discrepancy]


class Refused(Struct):
    where: str
    code: str
    message: str


class Imported(Result):
    room: str
    ok: bool
    imported: int
    packets: list[str]
    refused: list[Refused]
