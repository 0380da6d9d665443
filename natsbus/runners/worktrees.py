"""A git worktree and a branch for one piece of work, so that the user's own working tree is never touched.

These calls block, so a runner makes them in a thread.
"""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock

from natsbus.protocol.errors import BusError

# A run may have edited the hooks that a repository keeps in its tree, and nobody is there to sign a commit.
_GIT = ("git", "-c", f"core.hooksPath={os.devnull}", "-c", "commit.gpgSign=false")
_AUTHOR = ("-c", "user.name=natsbus", "-c", "user.email=natsbus@localhost")
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


@dataclass(frozen=True)
class Worktree:
    root: Path
    folder: Path  # where the work runs: the place within `root` of the folder that was offered
    name: str
    repository: Path  # the folder that was offered
    git_dir: Path  # taken from the repository, since a run may rewrite the worktree's `.git` file

    @property
    def branch(self) -> str:
        return _branch(self.name)

    @classmethod
    def open(cls, repository: Path, parent: Path, name: str) -> Self:
        """The worktree `parent/name`. If it was removed, it is made again from its branch, or else from HEAD.

        `name` must be unique in the repository, and hold only lower-case letters, digits and hyphens.
        """
        prefix = check_repository(repository)
        root = parent.resolve() / name
        with _lock(repository):
            if not (root.exists() and _git_dir_of(repository, root)):
                _add(repository, root, name)
            git_dir = _git_dir_of(repository, root)
        assert git_dir
        (root / prefix).mkdir(parents=True, exist_ok=True)  # git keeps no folder that has no tracked file
        return cls(root, root / prefix, name, repository, git_dir)

    def save(self, message: str) -> bytes:
        """Commit what has changed, and give the patch of all the work so far, which `git apply` takes."""
        if self._has_changes():
            self._git("add", "--all")
            self._git(*_AUTHOR, "commit", "--quiet", "--allow-empty", "--message", message)
        return self._git("diff-tree", "--patch", "--binary", "--find-renames", _base(self.name), "HEAD")

    def remove(self) -> bool:
        """Remove the worktree unless something in it is unsaved. Its branch stays only if it holds work."""
        if self._has_changes():
            return False
        (self.root / ".git").write_text(f"gitdir: {self.git_dir}\n")  # git checks it, and runs status there
        with _lock(self.repository):
            _git(self.repository, "worktree", "remove", "--force", str(self.root))
            base = _commit(self.repository, _base(self.name))
            if base == _commit(self.repository, f"refs/heads/{self.branch}"):
                _git(self.repository, "update-ref", "-d", f"refs/heads/{self.branch}")
                _git(self.repository, "update-ref", "-d", _base(self.name))
        return True

    def _has_changes(self) -> bool:
        return bool(self._git("status", "--porcelain", "--untracked-files=all", "--ignore-submodules=dirty"))

    def _git(self, *arguments: str) -> bytes:
        return _git(self.root, f"--git-dir={self.git_dir}", f"--work-tree={self.root}", *arguments)


def check_repository(folder: Path) -> str:
    """Refuse a folder from which no worktree can be made. Give its path from its repository's root."""
    if not _commit(folder, "HEAD"):
        problem = f"{folder} is not in a git repository that has a commit, so it can have no worktrees."
        raise BusError("invalid", problem, "Commit your files, or leave out --write.")
    return _line(_git(folder, "rev-parse", "--show-prefix"))


def _add(repository: Path, root: Path, name: str) -> None:
    branch = _branch(name)
    if not _commit(repository, f"refs/heads/{branch}"):
        _git(repository, "update-ref", _base(name), "HEAD")
        _git(repository, "branch", "--no-track", branch, _base(name))
    if _git_dir_of(repository, root):  # someone deleted the folder, and git still lists it
        _git(repository, "worktree", "remove", "--force", str(root))
    _git(repository, "worktree", "add", "--quiet", str(root), branch)


def _branch(name: str) -> str:
    return f"natsbus/{name}"


def _base(name: str) -> str:
    """The ref of the commit at which the work began, since the user's HEAD moves on."""
    return f"refs/natsbus/base/{name}"


def _common_dir(repository: Path) -> Path:
    return repository / _line(_git(repository, "rev-parse", "--git-common-dir"))


def _lock(repository: Path) -> FileLock:
    """Git fails when it lists a worktree that another git is still making or removing."""
    return FileLock(_common_dir(repository) / "natsbus-worktrees.lock")


def _git_dir_of(repository: Path, root: Path) -> Path | None:
    for link in _common_dir(repository).glob("worktrees/*/gitdir"):
        if (link.parent / _line(link.read_bytes())).resolve().parent == root:
            return link.parent.resolve()
    return None


def _commit(folder: Path, ref: str) -> str:
    """The commit that a ref names, or "" if there is none."""
    return _line(_git(folder, "rev-parse", "--quiet", "--verify", f"{ref}^{{commit}}", check=False))


def _line(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


def _git(folder: Path, *arguments: str, check: bool = True) -> bytes:
    # A variable such as GIT_INDEX_FILE, which git gives its hooks, would aim these at the user's own index.
    environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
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
