"""Asking git which repository the caller is in, and placing a claim's paths at that repository's root."""

import asyncio
import os
import re
import subprocess
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from natsbus.client.names import default_name, repository
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest
from natsbus.protocol.ops.claims import Claim, Claims, Release, Repository
from natsbus.settings import Settings

ClaimOp = TypeVar("ClaimOp", bound=Claim | Release | Claims)


async def placed(op: ClaimOp, settings: Settings, folder: Path) -> ClaimOp:
    """An operation with its repository, and with paths that start at the root and not at `folder`."""
    written = op.paths if isinstance(op, Claims) else op.globs
    if op.repository or (op.room and not written):
        return op
    folder = folder.resolve()
    root = repository(folder)
    found = await identify(root, settings.home)
    if isinstance(op, Claims):
        return replace(op, paths=[_from_root(path, folder, root) for path in written], repository=found)
    globs = [_glob_from_root(glob, folder, root) for glob in written]
    return replace(op, globs=globs, repository=found)


async def identify(root: Path, home: Path) -> Repository | None:
    if not (root / ".git").exists():
        return None
    first_commit, address = await asyncio.gather(_first_commit(root), _remote(root))
    return Repository(
        name="".join(filter(str.isprintable, address.rpartition("/")[2] or root.name))[:60],
        first_commit=first_commit,
        remote=_digest(address) if address else "",
        checkout=_digest(default_name(home, root)),
    )


async def is_clone_of(known: Repository, root: Path, home: Path) -> bool:
    """`known.may_be` the repository at `root`. The first commit comes last, since git walks the history."""
    if known.checkout == _digest(default_name(home, root)) or known.remote == _digest(await _remote(root)):
        return True
    found = await identify(root, home)
    return not found or known.may_be(found)


async def name_of(root: Path) -> str:
    """What a repository is called: its main working tree's name, which its linked worktrees share."""
    if not (root / ".git").is_file():  # only then can it be a linked worktree
        return root.name
    lines = await git(root, "rev-parse", "--git-dir", "--git-common-dir")
    folders = [(root / line).resolve() for line in (lines or "").splitlines()]
    if len(set(folders)) != 2:
        return root.name
    common = folders[1]  # such as shop/.git, shop/.bare or shop.git
    return common.parent.name if common.name.startswith(".") else common.name.removesuffix(".git")


async def branch_of(root: Path) -> str:
    """The branch that is checked out, or "" if there is none."""
    ref = await git(root, "symbolic-ref", "--quiet", "HEAD") if (root / ".git").exists() else ""
    return (ref or "").strip().removeprefix("refs/heads/")


async def _first_commit(root: Path) -> str:
    """A shallow clone has none."""
    line = await git(
        root, "log", "--max-parents=0", "--first-parent", "--no-show-signature", "--format=%H %D"
    )
    commit, _, labels = (line or "").strip().partition(" ")
    return "" if "grafted" in labels.split(", ") else commit[:16]


async def _remote(root: Path) -> str:
    lines = await git(root, "config", "--get-regexp", r"^remote\..*\.url$")
    urls = dict(line.partition(" ")[::2] for line in (lines or "").splitlines())
    return _address(urls.get("remote.origin.url") or next(iter(urls.values()), ""))


def _digest(text: str) -> str:
    return digest(text, length=16)


async def git(folder: Path, *arguments: str, passing: tuple[int, ...] = (0,)) -> str | None:
    """A git command's output, or None if its status is not among `passing` or there is no git."""
    try:
        ran = await asyncio.to_thread(
            subprocess.run, ["git", *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError:
        return None
    return ran.stdout.decode(errors="replace") if ran.returncode in passing else None


def _address(url: str) -> str:
    """A remote as its host and path, which are the same over SSH and HTTPS."""
    bare = re.sub(r"^\w[\w+]*://([^/]*@)?([^/:]*)(:\d+)?", r"\2", url.strip().lower())
    bare = re.sub(r"^([^/]*@)?([^/:]+):/?", r"\2/", bare)
    return bare.rstrip("/").removesuffix(".git").rstrip("/")


def _from_root(path: str, folder: Path, root: Path, *, is_glob: bool = False) -> str:
    """The coordinator refuses what is left outside the repository."""
    text = path.strip()
    if text.startswith(("/", "~/")):
        whole = os.path.expanduser(text)  # noqa: PTH111 - a Path would lose its last slash
        for spelling in (Path(whole), Path(os.path.realpath(whole))):
            if spelling.is_relative_to(root):
                return spelling.relative_to(root).as_posix() + "/" * text.endswith("/")
        return text
    if folder == root or not text or (is_glob and re.match(r"[!:$^\"'`]|[A-Za-z]:", text)):
        return text  # for the coordinator to refuse as it was written
    start = folder.relative_to(root).as_posix()
    if text.startswith(f"{start}/") and not (folder / start).exists():
        problem = (
            f"{path!r} seems to start at the repository's root, but paths start where you are, in {start}."
        )
        raise BusError(
            "invalid", problem, f"Give {text.removeprefix(f'{start}/') or '.'}, or an absolute path."
        )
    if is_glob:
        start = re.sub(r"[*?{},|]|\[(?![\w.=\[-]+\])", r"[\g<0>]", start)
    return f"{start}/{text}"


def _glob_from_root(glob: str, folder: Path, root: Path) -> str:
    """A folder with a dot in its name gets a slash, without which it would count as a file."""
    is_dotted_folder = bool(Path(glob).suffix) and os.path.isdir(folder / glob.strip())  # noqa: PTH112
    return _from_root(glob, folder, root, is_glob=True) + "/" * is_dotted_folder
