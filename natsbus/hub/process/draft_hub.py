"""The folder in which a restore makes a hub's new store, while the old hub goes on serving."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from natsbus.files import private_folder
from natsbus.hub.layout import Hub
from natsbus.hub.process import pidfiles
from natsbus.hub.set_aside import undo_unfinished
from natsbus.protocol.errors import BusError

FOLDER = "restoring"


@contextmanager
def draft_hub(hub: Hub) -> Iterator[Hub]:
    """An empty hub inside this one's home, which is removed afterwards."""
    draft = Hub(hub.home / FOLDER)
    try:
        lock = FileLock(private_folder(hub.run) / "restore.lock").acquire(blocking=False)
    except Timeout:
        raise BusError("conflict", "Another restore is running here.", "Wait for it.") from None
    with lock:
        _remove(draft)
        try:
            yield draft
        finally:
            _remove(draft)


def discard_abandoned(hub: Hub) -> None:
    """Undo a restore that was killed, and remove its draft, which holds the site's text and keys."""
    undo_unfinished(hub)
    if (hub.home / FOLDER).exists():
        with suppress(BusError), draft_hub(hub):
            pass


def _remove(draft: Hub) -> None:
    pidfiles.terminate(draft, "server")
    shutil.rmtree(draft.home, ignore_errors=True)
