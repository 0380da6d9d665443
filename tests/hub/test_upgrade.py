"""`natsbus up` moves a running hub to the installed package."""

import asyncio
import json
import shutil
import sys

import pytest

import natsbus
from natsbus.files import shipped
from natsbus.hub.process.install import PACKAGE, running_install
from tests.support.released import released_program
from tests.support.rooms import bodies, gather_in, is_
from tests.support.sites import faults
from tests.support.waiting import until


def another_install(folder, version=natsbus.__version__):
    """A copy of the package that differs a little, and the environment that runs it."""
    shutil.copytree(PACKAGE, folder / "natsbus")
    for name, copy in (("config", shutil.copytree), ("nats-server.conf", shutil.copy)):
        copy(shipped(name), folder / name)
    with (folder / "natsbus" / "__init__.py").open("a") as file:
        file.write(f"__version__ = {version!r}\n")
    return {"PYTHONPATH": str(folder)}


async def upgrade_under_a_wait(machine):
    room, a, b = await gather_in(machine, "a", "b")
    waiting = asyncio.create_task(b.wait(room, timeout=100))
    await until(lambda: is_(a, room, "b", "waiting"))
    assert "natsbus up" in (await faults(machine))["outdated_hub"].fix
    result = await machine.cli("up")
    assert result["restarted"] and running_install(machine.hub).package == str(PACKAGE)
    await a.send(room, "after")
    assert bodies(await waiting) == ["after"]
    assert not await faults(machine)
    again = await machine.cli("up")
    assert not again["restarted"] and again["pids"] == result["pids"]


@pytest.mark.slow
async def test_up_restarts_a_hub_that_runs_other_code(machine, tmp_path):
    await machine.cli("up", env=another_install(tmp_path / "old"))
    await upgrade_under_a_wait(machine)


@pytest.mark.slow
async def test_up_restarts_a_hub_of_the_first_release(machine, tmp_path):
    released_program(tmp_path / "old")
    old = {"PYTHONPATH": str(tmp_path / "old")}
    room = (await machine.cli("open", "from before", "--as", "early", env=old))["room"]
    assert not running_install(machine.hub)
    assert "error" not in await machine.cli("join", room, "--as", "early", env=old)
    waiting = asyncio.create_task(machine.cli("wait", room, "--as", "early", "--timeout", 100, env=old))
    await until(lambda: is_(machine.bus(), room, "early", "waiting"))
    assert (await machine.cli("up"))["restarted"]
    await machine.bus().say(room, "after")
    result = await waiting
    assert [entry["body"] for entry in result["entries"]] == ["after"]
    assert not await faults(machine)


@pytest.mark.slow
async def test_a_hub_that_is_yet_to_be_upgraded_does_not_call_this_machine_too_old(machine, tmp_path):
    released_program(tmp_path / "old", "0.2")
    await machine.cli("up", env={"PYTHONPATH": str(tmp_path / "old")})
    assert (await machine.cli("ping"))["version"] == "0.2.0"
    assert "upgrade" not in (await machine.cli("machines"))["next"]


@pytest.mark.slow
async def test_a_hub_in_the_foreground_keeps_its_process(machine, tmp_path):
    """As under a service manager, with the package upgraded in place."""
    env = another_install(tmp_path / "env")
    process = await machine.spawn("up", "--foreground", "--json", env=env, stderr=None)
    before = json.loads(await process.stdout.readline())["pids"]
    with (tmp_path / "env" / "natsbus" / "__init__.py").open("a") as file:
        file.write("__version__ = '99.0.0'\n")
    after = await machine.cli("up", env=env)
    assert after["restarted"] and after["version"] == (await machine.bus().ping()).version == "99.0.0"
    assert after["pids"]["supervisor"] == process.pid and after["pids"]["server"] != before["server"]

    older = await machine.cli("up")
    assert not older["restarted"] and "upgrade this one" in older["next"]
    process.terminate()
    assert await process.wait() == 0
    await until(lambda: not machine.processes())


@pytest.mark.slow
async def test_any_command_restarts_a_hub_whose_installation_is_gone(machine, tmp_path):
    await machine.cli("up", env=another_install(tmp_path / "old"))
    shutil.rmtree(tmp_path / "old")
    assert "is gone" in (await faults(machine))["outdated_hub"].detail
    assert (await machine.cli("open", "anything"))["created"]
    assert running_install(machine.hub).python == sys.executable and not await faults(machine)
