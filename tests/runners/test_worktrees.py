"""Worktrees for work that writes, against real git."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from natsbus.protocol.errors import BusError
from natsbus.runners.worktrees import Worktree
from tests.support.repositories import git, new_repository


def said(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def test_eight_at_once_give_patches_that_apply_and_leave_the_users_tree_alone(tmp_path, monkeypatch):
    shop = new_repository(tmp_path / "shop")
    (shop / "staged.txt").write_text("staged")
    git(shop, "add", "staged.txt")
    (shop / "src/api/cart.py").write_text("unsaved")
    index = (shop / ".git/index").read_bytes()

    def work(number):
        worktree = Worktree.open(shop / "src", tmp_path / "trees", f"part-{number}")
        assert (worktree.folder / "api/cart.py").read_text() == "shop"
        (worktree.folder / f"pärt {number}.bin").write_bytes(bytes([0, number, 255]))
        assert not worktree.remove()
        patch = worktree.save("Do a part")
        assert worktree.remove()
        return patch

    with monkeypatch.context() as in_a_hook, ThreadPoolExecutor(8) as pool:
        in_a_hook.setenv("GIT_INDEX_FILE", str(shop / ".git/index"))
        patches = list(pool.map(work, range(8)))
    assert (shop / ".git/index").read_bytes() == index and (shop / "src/api/cart.py").read_text() == "unsaved"
    assert not list((tmp_path / "trees").iterdir()) and said(shop, "worktree", "list").count("\n") == 1
    for number, patch in enumerate(patches):
        subprocess.run(["git", "apply"], cwd=shop, input=patch, check=True)
        assert (shop / f"src/pärt {number}.bin").read_bytes() == bytes([0, number, 255])


def test_a_follow_up_goes_on_from_its_branch_and_work_that_changed_nothing_leaves_none(tmp_path):
    shop = new_repository(tmp_path / "shop")
    worktree = Worktree.open(shop, tmp_path / "trees", "talk")
    (worktree.folder / "one.txt").write_text("one\n")
    worktree.save("First")
    shutil.rmtree(worktree.root)
    (shop / "later.txt").write_text("later\n")
    git(shop, "add", ".")
    git(shop, "commit", "-m", "later")

    worktree = Worktree.open(shop, tmp_path / "trees", "talk")
    (worktree.folder / "two.txt").write_text("two\n")
    patch = worktree.save("Second")
    assert b"+one" in patch and b"+two" in patch and b"later" not in patch

    idle = Worktree.open(shop, tmp_path / "trees", "idle")
    assert idle.save("Nothing") == b"" and idle.remove() and worktree.remove()
    assert said(shop, "branch", "--list", "natsbus/*").split() == ["natsbus/talk"]


def test_nothing_stays_of_a_deleted_branch_and_one_that_is_made_again_goes_on(tmp_path):
    shop = new_repository(tmp_path / "shop")
    before = said(shop, "for-each-ref"), (shop / ".git/config").read_text()
    assert not Worktree.open(shop, tmp_path / "trees", "idle").close("Nothing")
    worktree = Worktree.open(shop, tmp_path / "trees", "talk")
    (worktree.folder / "one.txt").write_text("one\n")
    patch, tip = worktree.close("Work"), said(shop, "rev-parse", "natsbus/talk").strip()
    git(shop, "branch", "-D", "natsbus/talk")
    assert (said(shop, "for-each-ref"), (shop / ".git/config").read_text()) == before

    git(shop, "branch", "natsbus/talk", tip)
    assert Worktree.open(shop, tmp_path / "trees", "talk").close("Nothing") == patch


def test_what_a_run_writes_cannot_make_git_start_a_program(tmp_path):
    shop = new_repository(tmp_path / "shop")
    git(shop, "config", "core.hooksPath", "hooks")
    worktree = Worktree.open(shop, tmp_path / "trees", "talk")
    hook = worktree.root / "hooks/pre-commit"
    hook.parent.mkdir()
    hook.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    hook.chmod(0o755)
    git(tmp_path, "init", "other")
    git(tmp_path / "other", "config", "core.fsmonitor", hook)
    (worktree.root / ".git").write_text(f"gitdir: {tmp_path}/other/.git\n")
    assert b"hooks/pre-commit" in worktree.save("Add a hook") and worktree.remove()
    assert not (tmp_path / "ran").exists()


def test_a_folder_with_no_commit_is_refused(tmp_path):
    git(tmp_path, "init")
    with pytest.raises(BusError, match="has a commit"):
        Worktree.open(tmp_path, tmp_path / "trees", "talk")


def test_work_is_saved_on_its_own_branch_even_if_the_run_has_switched_to_one_of_the_users(tmp_path):
    shop = new_repository(tmp_path / "shop")
    git(shop, "branch", "release")
    worktree = Worktree.open(shop, tmp_path / "trees", "talk")
    git(worktree.root, "switch", "release")
    (worktree.folder / "one.txt").write_text("one\n")
    assert b"+one" in worktree.save("Work") and worktree.remove()
    assert said(shop, "rev-parse", "release") == said(shop, "rev-parse", "HEAD")
    assert said(shop, "show", "natsbus/talk:one.txt") == "one\n"


def test_opening_takes_three_calls_of_git_and_two_for_a_follow_up(tmp_path, monkeypatch):
    shop, run, calls = new_repository(tmp_path / "shop"), subprocess.run, []
    monkeypatch.setattr(
        subprocess, "run", lambda *given, **named: calls.append(given) or run(*given, **named)
    )
    for most in (3, 2):
        calls.clear()
        worktree = Worktree.open(shop, tmp_path / "trees", "talk")
        assert len(calls) == most
        (worktree.folder / "one.txt").write_text("one\n")
        assert worktree.save("Work") and worktree.remove()
