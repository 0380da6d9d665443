"""The check of claims beside the real husky, pre-commit and lefthook, and in a merge."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.repositories import GIT, git, new_repository

pytestmark = pytest.mark.slow

NODE_PROGRAMS = Path(__file__).parent / "node_modules/.bin"
PRE_COMMIT = """\
repos:
- repo: local
  hooks:
  - {id: own, name: own, entry: touch ran, language: system, pass_filenames: false}
"""
# Each one's configuration, which makes the file `ran`, and the arguments with which it writes git's hooks.
MANAGERS = {
    "husky": (".husky/pre-commit", "touch ran\n", []),
    "pre-commit": (".pre-commit-config.yaml", PRE_COMMIT, ["install"]),
    "lefthook": ("lefthook.yml", "pre-commit:\n  commands:\n    own:\n      run: touch ran\n", ["install"]),
}


@pytest.fixture
async def shop(hub):
    """A repository in which another agent holds src/api."""
    folder = new_repository(hub.cwd / "shop")
    room = (await hub.bus().open("work", "topic")).room
    await hub.cli("join", room, "--as", "holder", cwd=folder)
    assert "error" not in await hub.cli("claim", room, "src/api/", "--as", "holder", cwd=folder)
    return folder


async def commit(hub, folder, file):
    (folder / file).write_text(os.urandom(4).hex())
    git(folder, "reset")
    git(folder, "add", file)
    return await hub.run("commit", "-m", "edit", program=GIT, cwd=folder)


async def doctors_verdict(hub, folder):
    checks = (await hub.cli("doctor", cwd=folder))["checks"]
    return next(check for check in checks if check["check"] == "commit hook")


@pytest.mark.parametrize("manager", MANAGERS)
async def test_the_check_outlasts_a_hook_manager(hub, shop, manager):
    hub.env["PATH"] = os.pathsep.join([str(NODE_PROGRAMS), str(Path(sys.executable).parent), hub.env["PATH"]])
    if not (program := shutil.which(manager, path=hub.env["PATH"])):
        pytest.skip(f"{manager} is missing: install the `setups` extra and tests/setups/package.json")
    file, configuration, arguments = MANAGERS[manager]
    (shop / file).parent.mkdir(exist_ok=True)
    (shop / file).write_text(configuration)
    git(shop, "add", ".")
    git(shop, "commit", "-m", "hooks")

    async def write_hooks(*more):
        ran = await hub.run(*arguments, *more, program=[program], cwd=shop)
        assert ran.status == 0, ran

    # A manager that comes later displaces the check. Only pre-commit goes on calling it.
    await hub.cli("claims", "--install-hook", cwd=shop)
    await write_hooks()
    assert (await doctors_verdict(hub, shop))["ok"] == (manager == "pre-commit")

    installed = await hub.cli("claims", "--install-hook", cwd=shop / "src")
    if manager == "lefthook":
        assert "lefthook-local.yml" in installed["next"]
        assert installed["entry"] in (await hub.run("claims", "--install-hook", cwd=shop)).out
        (shop / "lefthook-local.yml").write_text(installed["entry"])
    await write_hooks(*["--force"] * (manager == "lefthook"))
    assert (await doctors_verdict(hub, shop))["ok"]
    stopped = await commit(hub, shop, "src/api/cart.py")
    assert stopped.status and "holder" in stopped.out + stopped.err
    (shop / "ran").unlink(missing_ok=True)
    assert not (await commit(hub, shop, "free.py")).status and (shop / "ran").exists()

    if manager == "pre-commit":
        await write_hooks("--overwrite")
        assert (await doctors_verdict(hub, shop))["cause"] == "uncalled_check"
        await hub.cli("claims", "--install-hook", cwd=shop)
        await write_hooks()
        assert (await commit(hub, shop, "src/api/cart.py")).status
    if manager == "husky":  # whose hooks a new worktree lacks
        git(shop, "worktree", "add", "../second")
        assert "npm install" in (await doctors_verdict(hub, shop.parent / "second"))["fix"]


@pytest.mark.parametrize("how", ["--no-commit", "--squash"])
async def test_a_merge_is_checked_only_for_what_it_changes_itself(hub, shop, how):
    git(shop, "branch", "mine")
    for _ in range(2):
        await commit(hub, shop, "src/api/cart.py")  # the holder's own
    git(shop, "checkout", "mine")
    await commit(hub, shop, "free.py")
    await hub.cli("claims", "--install-hook", cwd=shop)
    git(shop, "merge", how, "-")
    merged = (claimed := shop / "src/api/cart.py").read_text()
    for text, status in (("slipped into the merge", 1), (merged, 0)):
        claimed.write_text(text)
        assert (await hub.run("commit", "-am", "merge", program=GIT, cwd=shop)).status == status
