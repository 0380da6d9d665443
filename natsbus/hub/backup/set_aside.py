"""Setting a home's hub aside, so that nothing is lost when another takes its place."""

import shutil
import time
from pathlib import Path
from tempfile import mkdtemp

from natsbus.files import private_folder
from natsbus.hub.layout import Hub
from natsbus.sites import enrolled_sites, site_folder


def set_aside(hub: Hub, site: str = "", *, returns: bool = False) -> Path:
    """Move this home's hub into a new folder, with its search index, its own enrolment and any in `site`.

    If that very site `returns` here, its enrolment is only copied, so that waiting agents can reconnect.
    """
    aside = Path(mkdtemp(prefix=time.strftime("replaced-%Y%m%d-"), dir=hub.home))
    names = [name for name, known in enrolled_sites(hub.home).items() if known.local or name == site]
    for path in (*_parts(hub), *(path for name in names for path in _site_files(hub, name))):
        keep = shutil.copytree if returns and path == site_folder(hub.home, site) else Path.rename
        keep(path, private_folder(aside / path.parent.name) / path.name)
    return aside


def put_back(hub: Hub, aside: Path, site: str) -> None:
    """Undo `set_aside`, removing the hub of `site` that took the old one's place."""
    for path in (*_parts(hub), *_site_files(hub, site)):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    for path in aside.glob("*/*"):
        path.rename(hub.home / path.relative_to(aside))
    shutil.rmtree(aside)


def _parts(hub: Hub) -> list[Path]:
    return [path for path in hub.folder.glob("*") if path != hub.run]


def _site_files(hub: Hub, site: str) -> list[Path]:
    """A site's enrolment, and its search index, which holds a copy of all its text."""
    return [site_folder(hub.home, site), *hub.home.glob(f"search/{site}.*")]
