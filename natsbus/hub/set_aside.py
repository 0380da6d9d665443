"""Setting a home's hub aside, so that nothing is lost when another takes its place.

The name of the folder that takes the old hub says how far the work has come, so a kill can be undone.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from natsbus.files import private_folder, replace_synced
from natsbus.hub.layout import Hub
from natsbus.sites import enrolled_sites, site_folder

MOVING = "replacing"  # holds a part of the old hub, and the rest is in its place
MOVED = "replacing-with-"  # with the new hub's site: holds all of the old hub, while the new one is not whole


def set_aside(hub: Hub) -> Path:
    """Move this home's hub into a new folder, with its search index and its own enrolment."""
    with replacing(hub, "") as aside:
        return aside


@contextmanager
def replacing(hub: Hub, site: str, *, returns: bool = False) -> Iterator[Path]:
    """Set the hub aside, with any enrolment in `site`, while the block puts that site's hub in its place.

    If that very site `returns` here, its enrolment is only copied, so that waiting agents can reconnect.
    Gives the folder that has the old hub once the block has succeeded.
    """
    undo_unfinished(hub)
    names = [name for name, known in enrolled_sites(hub.home).items() if known.local or name == site]
    aside = Path(mkdtemp(prefix=time.strftime("replaced-%Y%m%d-"), dir=hub.home))
    moving, moved = hub.home / MOVING, hub.home / (MOVED + site)
    try:
        aside.rename(moving)
        for path in (*_parts(hub), *(path for name in names for path in _site_files(hub, name))):
            keep = shutil.copytree if returns and path == site_folder(hub.home, site) else Path.rename
            keep(path, private_folder(moving / path.parent.name) / path.name)
        replace_synced(moving, moved)
        yield aside
        replace_synced(moved, aside)
    except BaseException:
        undo_unfinished(hub)
        raise


def put_back(hub: Hub, aside: Path, site: str) -> None:
    """Undo `replacing`, removing the hub of `site` that took the old one's place."""
    replace_synced(aside, hub.home / (MOVED + site))
    undo_unfinished(hub)


def undo_unfinished(hub: Hub) -> None:
    """Put back a hub whose replacement was interrupted. No other process may be starting or replacing it."""
    moving = hub.home / MOVING
    for moved in hub.home.glob(f"{MOVED}*"):
        site = moved.name.removeprefix(MOVED)
        for path in (*_parts(hub), *(_site_files(hub, site) if site else ())):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        replace_synced(moved, moving)
    if moving.exists():
        for path in list(moving.glob("*/*")):
            place = hub.home / path.relative_to(moving)
            was_copied = place == site_folder(hub.home, path.name) and place.exists()
            if not was_copied:
                replace_synced(path, place)
        shutil.rmtree(moving)


def _parts(hub: Hub) -> list[Path]:
    return [path for path in hub.folder.glob("*") if path != hub.run]


def _site_files(hub: Hub, site: str) -> list[Path]:
    """A site's enrolment, and its search index, which holds a copy of all its text."""
    return [site_folder(hub.home, site), *hub.home.glob(f"search/{site}.*")]
