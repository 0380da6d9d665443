"""A git worktree and a branch for one piece of work, so that the user's own working tree is never touched.

These calls block, so a runner makes them in a thread.
"""

import fcntl
import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from filelock import FileLock

from natsbus.protocol.errors import BusError
from natsbus.runners.environment import without_session

# A run may have edited the hooks that a repository keeps in its tree, and nobody is there to sign a commit.
_GIT = ("git", "-c", f"core.hooksPath={os.devnull}", "-c", "commit.gpgSign=false")
_AUTHOR = ("-c", "user.name=natsbus", "-c", "user.email=natsbus@localhost")


class OfferedFolder(NamedTuple):
    path: Path
    prefix: str  # its path from its repository's root
    common_dir: Path  # the `.git` folder that all of the repository's worktrees share
    head: str  # the commit that is checked out
    has_branch: bool  # the one that was asked about

    @classmethod
    def read(cls, path: Path, branch: str = "") -> Self:
        """Refuse a folder from which no worktree can be made. It is one call of git, since a run waits."""
        refs = ["HEAD^{commit}", *([f"refs/heads/{branch}"] if branch else [])]
        # With --revs-only, git prints no line for a ref that does not exist.
        output = _git(
            path, "rev-parse", "--git-common-dir", "--show-prefix", "--revs-only", *refs, check=False
        )
        match _line(output).split("\n"):
            case [common_dir, prefix, head, *found]:
                return cls(path, prefix, (path / common_dir).resolve(), head, bool(found))
        problem = f"{path} is not in a git repository that has a commit, so it can have no worktrees."
        raise BusError("invalid", problem, "Commit your files, or leave out --write.")

    def lock(self) -> FileLock:
        """Git fails when it lists a worktree that another git is still making or removing."""
        return FileLock(self.common_dir / "natsbus-worktrees.lock", is_singleton=True)

    def git_dirs(self) -> dict[Path, Path]:
        """The git folder of each worktree, by its root."""
        return {
            (link.parent / _line(link.read_bytes())).resolve().parent: link.parent
            for link in self.common_dir.glob("worktrees/*/gitdir")
        }


@dataclass(frozen=True)
class Worktree:
    root: Path
    folder: Path  # where the work runs: the place within `root` of the folder that was offered
    offered: OfferedFolder
    git_dir: Path  # taken from the repository, since a run may rewrite the worktree's `.git` file
    in_use: int  # a descriptor of `root`, whose lock keeps `close_leftovers` away

    @property
    def branch(self) -> str:
        return _branch(self.root.name)

    @classmethod
    def open(cls, repository: Path, parent: Path, name: str) -> Self:
        """The worktree `parent/name`. If it was removed, it is made again from its branch, or else from HEAD.

        `name` must be unique in the repository, and hold only lower-case letters, digits and hyphens.
        """
        offered, root = OfferedFolder.read(repository, _branch(name)), parent.resolve() / name
        with offered.lock():
            if not (root.exists() and root in offered.git_dirs()):
                _add(offered, root)
            (root / offered.prefix).mkdir(parents=True, exist_ok=True)  # git keeps no empty folder
            in_use = os.open(root, os.O_RDONLY)
            fcntl.flock(in_use, fcntl.LOCK_SH)
            return cls(root, root / offered.prefix, offered, offered.git_dirs()[root], in_use)

    def close(self, message: str) -> bytes:
        """Save the work, remove the worktree, and give the patch."""
        try:
            patch = self.save(message)
            self.remove()
            return patch
        finally:
            os.close(self.in_use)

    def save(self, message: str) -> bytes:
        """Commit what has changed, and give the patch of all the work so far, which `git apply` takes."""
        self._git("symbolic-ref", "HEAD", f"refs/heads/{self.branch}")  # the run may have switched branches
        if self._has_changes():
            self._git("add", "--all")
            self._git(*_AUTHOR, "commit", "--quiet", "--allow-empty", "--message", message)
        return self._git("diff-tree", "--patch", "--binary", "--find-renames", self._base(), "HEAD")

    def remove(self) -> bool:
        """Remove the worktree unless something in it is unsaved. Its branch stays only if it holds work."""
        if self._has_changes():
            return False
        (self.root / ".git").write_text(f"gitdir: {self.git_dir}\n")  # git checks it, and runs status there
        repository = self.offered.path
        with self.offered.lock():
            _git(repository, "worktree", "remove", "--force", str(self.root))
            if _line(_git(repository, "rev-parse", f"refs/heads/{self.branch}")) == self._base():
                _git(repository, "branch", "--delete", "--force", self.branch, check=False)
        return True

    def _base(self) -> str:
        """The commit at which the work began, or where a branch that was made by hand left HEAD."""
        repository = self.offered.path
        noted = _git(repository, "config", "--local", _base_key(self.branch), check=False)
        return _line(noted or _git(repository, "merge-base", "HEAD", f"refs/heads/{self.branch}"))

    def _has_changes(self) -> bool:
        return bool(self._git("status", "--porcelain", "--untracked-files=all", "--ignore-submodules=dirty"))

    def _git(self, *arguments: str) -> bytes:
        return _git(self.root, f"--git-dir={self.git_dir}", f"--work-tree={self.root}", *arguments)


def close_leftovers(repository: Path, within: Path) -> None:
    """Commit and remove the repository's worktrees in this folder that a killed runner has left.

    A repeated run goes on from its branch.
    """
    if not any(within.glob("*/*/")):
        return
    with suppress(BusError, OSError), (offered := OfferedFolder.read(repository)).lock():
        for root in offered.git_dirs():
            if root.is_relative_to(within.resolve()):
                with suppress(BusError, OSError):
                    _refuse_if_in_use(root)
                    Worktree.open(repository, root.parent, root.name).close("Unfinished work")


def _refuse_if_in_use(root: Path) -> None:
    descriptor = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    finally:
        os.close(descriptor)


def _add(offered: OfferedFolder, root: Path) -> None:
    branch = _branch(root.name)
    if root in offered.git_dirs():  # someone deleted the folder, and git still lists it
        _git(offered.path, "worktree", "remove", "--force", str(root))
    if offered.has_branch:
        _git(offered.path, "worktree", "add", "--quiet", str(root), branch)
    else:
        _git(offered.path, "config", "--local", _base_key(branch), offered.head)
        _git(offered.path, "worktree", "add", "--quiet", "--no-track", "-b", branch, str(root), offered.head)


def _branch(name: str) -> str:
    return f"natsbus/{name}"


def _base_key(branch: str) -> str:
    """The setting for a branch's base, since the user's HEAD moves on. Git deletes it with the branch."""
    return f"branch.{branch}.natsbusBase"


def _line(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


def _git(folder: Path, *arguments: str, check: bool = True) -> bytes:
    environment = without_session(os.environ)
    try:
        ran = subprocess.run(
            [*_GIT, *arguments], cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        problem = f"git could not run in {folder}: {error.strerror}."
        raise BusError("invalid", problem, "Check that git and the folder are there.") from None
    if check and ran.returncode:
        said = ran.stderr.decode(errors="replace").strip()
        raise BusError("invalid", f"git failed: {said}", "Mend the repository, and ask again.")
    return ran.stdout
