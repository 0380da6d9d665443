"""`natsbus service`, against a stand-in for systemctl. No real service is ever enabled."""

import os
import plistlib
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from natsbus.hub import service
from natsbus.hub.process.install import running_install
from tests.support.agents import until_state
from tests.support.rooms import bodies
from tests.support.sites import faults
from tests.support.waiting import until

SYSTEMCTL = """
import os, pathlib, shlex, signal, subprocess, sys, time
home = pathlib.Path.home()
with (home / "calls").open("a") as calls:
    print(*sys.argv[1:], file=calls)
if sys.argv[2] == "restart":
    lines = (home / ".config/systemd/user" / sys.argv[3]).read_text().replace("%%", "%").splitlines()
    values = lambda key: [shlex.split(line.partition("=")[2]) for line in lines if line.startswith(key)]
    env = dict(word.split("=", 1) for (word,) in values("Environment=")) | {"HOME": str(home)}
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    (home / "pid").write_text(str(subprocess.Popen(*values("ExecStart="), env=env, cwd=home, **quiet).pid))
if sys.argv[2] == "disable":
    os.kill(int((home / "pid").read_text()), signal.SIGTERM)
"""

# As in launchd, a job that was booted out stays for a while, and cannot be loaded until it has gone.
LAUNCHCTL = """#!/bin/sh
case $1 in
    bootstrap) [ ! -e "$0.job" ] && echo running >"$0.job" ;;
    bootout) [ -e "$0.job" ] && echo leaving >"$0.job" ;;
    print) grep -q running "$0.job" || rm "$0.job" ;;
esac
"""


def stand_in(machine, name, script):
    program = machine.cwd / "bin" / name
    program.parent.mkdir()
    program.write_text(script if script.startswith("#!") else f"#!{sys.executable}\n{script}")
    program.chmod(0o700)
    machine.env["PATH"] = f"{program.parent}:{os.environ['PATH']}"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the unit is for systemd")
async def test_install_hands_the_hub_to_the_service_and_remove_ends_it(machines, monkeypatch):
    desk = machines('100% "odd" $home', machine="desk")
    stand_in(desk, "systemctl", SYSTEMCTL)
    result = await desk.cli("service", "install", env={"NATSBUS_STALE_AFTER": "77", "NATSBUS_AS": "me"})
    unit, user = Path(result["file"]), Path(desk.env["HOME"])
    assert unit.parent == user / ".config/systemd/user" and "linger" in result["next"]
    assert "NATSBUS_STALE_AFTER=77" in unit.read_text() and "NATSBUS_AS" not in unit.read_text()
    assert desk.pid("supervisor") == int((user / "pid").read_text()) and running_install(desk.hub).foreground
    assert (await desk.bus(start_hub=False).ping()).ok
    if shutil.which("systemd-analyze"):
        ran = await desk.run(program=["systemd-analyze", "verify", unit])
        assert ran.status == 0 and unit.name not in ran.err, ran.err

    monkeypatch.setenv("XDG_CONFIG_HOME", str(user / ".config"))
    assert not await faults(desk)
    unit.write_text(unit.read_text().replace(sys.executable, "/gone/python"))
    assert list(await faults(desk)) == ["outdated_service"]

    assert not (await desk.cli("service", "remove"))["installed"] and not unit.exists()
    verbs = [line.split()[1] for line in (user / "calls").read_text().splitlines()]
    assert verbs == ["daemon-reload", "enable", "restart", "disable"]
    assert "No service" in (await desk.cli("service", "remove"))["next"]


@pytest.mark.skipif(sys.platform != "linux", reason="the unit is for systemd")
async def test_a_failure_leaves_no_file_and_no_secret_is_written(machines):
    desk = machines("desk", url="nats://coordinator:hunter2@127.0.0.1:1")
    stand_in(desk, "systemctl", "import sys; sys.exit('Failed to connect to bus')")
    assert "Failed to connect to bus" in (await desk.cli("service", "install"))["error"]["message"]
    refusal = (await desk.cli("service", "install", env={"NATSBUS_URL": desk.settings.url}))["error"]
    assert "config.toml" in refusal["next"] and "hunter2" not in str(refusal)
    assert not list(Path(desk.env["HOME"]).rglob("*.service"))


async def test_the_launchd_agent(machine, monkeypatch):
    stand_in(machine, "launchctl", LAUNCHCTL)
    for name in ("HOME", "PATH"):
        monkeypatch.setenv(name, machine.env[name])
    for name in ("no_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NO_PROXY", "lab.example")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:1")
    agent = service.Launchd(machine.settings)
    agent.install()
    agent.install()  # over the running job
    written = plistlib.loads(agent.file.read_bytes())
    assert written["EnvironmentVariables"]["NO_PROXY"] == "lab.example"
    assert "hunter2" not in agent.file.read_text() and "HTTPS_PROXY" in agent.hint
    assert written["ProgramArguments"] == [agent.program(), "-P", "-m", "natsbus", "up", "--foreground"]
    assert written["EnvironmentVariables"]["NATSBUS_HOME"] == str(machine.home)
    assert (written["Label"], written["ProcessType"]) == (agent.file.stem, "Interactive")
    assert agent.remove() and not agent.file.exists()
    assert not (machine.cwd / "bin/launchctl.job").exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the unit is for systemd")
async def test_on_a_machine_that_is_no_hub_the_service_runs_its_offers(hub, machines):
    laptop, ann = hub.admit(machines("laptop")), hub.bus("ann")
    stand_in(laptop, "systemctl", SYSTEMCTL)
    await laptop.run("offer", "shout", "--", "tr", "a-z", "A-Z")
    unit = Path((await laptop.cli("service", "install"))["file"])
    for process in laptop.processes():  # as at a shutdown
        with suppress(psutil.NoSuchProcess):  # its shell ends with it
            process.terminate()
    await until(lambda: not laptop.processes())
    await laptop.run("--user", "restart", unit.name, program=["systemctl"])
    await until_state(ann, "shout", "standby")
    assert bodies(await ann.ask("shout", "back")) == ["BACK"]
    assert len(laptop.processes()) == 1 and not laptop.hub.identity()
    await laptop.cli("service", "remove")
    await until(lambda: not laptop.processes())
