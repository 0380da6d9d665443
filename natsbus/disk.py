"""How much of the hub's disk each kind of write leaves free.

nats-server turns JetStream off when a write fails, so the log stops short of a full disk. Files and the
search index stop sooner, so that they never cost a message its space.
"""

import shutil
from pathlib import Path
from typing import NamedTuple


class Reserve(NamedTuple):
    size: int  # bytes
    share: float  # of the whole disk, where that is less

    def is_kept(self, folder: Path, after_writing: int = 0) -> bool:
        disk = shutil.disk_usage(folder)
        return disk.free - after_writing >= min(self.size, disk.total * self.share)


ERASING = Reserve(16 * 2**20, share=1)  # nats-server 2.15 copies a block of 8 MB, and stops if that fails
LOG = Reserve(64 * 2**20, share=1 / 4)
FILES = Reserve(128 * 2**20, share=1 / 3)
INDEX = Reserve(256 * 2**20, share=1 / 2)
