"""Real git repositories."""

import subprocess

GIT = ["git", "-c", "user.name=t", "-c", "user.email=t@localhost", "-c", "commit.gpgsign=false"]


def git(folder, *arguments):
    subprocess.run([*GIT, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


def new_repository(folder):
    (folder / "src/api").mkdir(parents=True)
    (folder / "src/api/cart.py").write_text(folder.name)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "first")
    git(folder, "commit", "--allow-empty", "-m", "second")
    return folder
