"""What time and ordinary accidents do to a hub."""

import asyncio
import json
import os
import shutil
import signal
import socket
import sys
from datetime import datetime, timedelta

import psutil
import pytest

from natsbus.client.enrol import enrol
from natsbus.hub import moved_port
from natsbus.hub.auth import certificates, inviting, roster
from natsbus.hub.binary import find_server
from natsbus.hub.process import not_serving
from natsbus.hub.provision import provision
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.machines import Invite, Revoke
from natsbus.sites import site_folder
from tests.support.rooms import bodies, gather_in, refused
from tests.support.sites import enrolled, faults
from tests.support.waiting import free_port, until


@pytest.mark.slow
async def test_emptied_files_are_made_again(machine, machines):
    laptop, gone = [await enrolled(machine, machines(name)) for name in ("laptop", "gone")]
    room, a = await gather_in(machine, "a", kind="topic")
    await a.send(room, "kept")
    await a.call(Revoke("gone"))
    await machine.cli("down")
    irreplaceable = {"hub.json", "ca.key", "operator.nk", "system.nk", "bus.nk", "config.toml", "ca.pem"}
    for file in machine.home.rglob("*"):
        if file.is_file() and file.name not in irreplaceable and machine.hub.store not in file.parents:
            file.write_text("")
    (machine.hub.keys / "ca.pem").write_text("")
    assert (await machine.cli("ping"))["ok"]
    assert bodies(await laptop.bus().recap(room)) == ["kept"]
    await until(lambda: "gone" in roster.load_copy(machine.hub).machines)
    await a.call(Invite("another"))
    with refused("unavailable", "revoked"):
        await gone.bus().ping()

    for name in ("machine.creds", "ca.pem", "site.json"):  # while the hub runs
        (site_folder(machine.home, machine.hub.require().site) / name).write_text("")
        assert (await machine.bus().ping()).ok


@pytest.mark.parametrize("name", ["hub.json", "keys/ca.key", "keys/operator.nk", "keys/bus.nk"])
async def test_a_file_that_cannot_be_made_again_is_named(machine, name):
    provision(machine.hub, machine.settings)
    for file in (name, "keys/server.pem"):
        (machine.hub.folder / file).write_text("")
    with refused("invalid", name):
        provision(machine.hub, machine.settings)
    if name != "hub.json":
        (machine.hub.folder / name).unlink()
        with refused("invalid", name):
            provision(machine.hub, machine.settings)


async def test_a_credential_that_was_emptied_or_saved_with_crlf(hub, machines):
    laptop = hub.admit(machines("laptop"))
    creds = site_folder(laptop.home, hub.identity.site) / "machine.creds"
    creds.write_bytes(b"\xef\xbb\xbf" + creds.read_bytes().replace(b"\n", b"\r\n"))
    assert (await laptop.bus().ping()).ok
    creds.write_text("")
    with refused("unavailable", "machine.creds is empty"):
        await laptop.bus().ping()


async def test_a_new_hub_has_a_roster_and_a_damaged_one_is_replaced(hub, machines):
    store = roster.RosterStore(hub.hub, hub.store)

    async def stored():
        return (await store.stored())[0]

    await until(stored)
    await enrolled(hub, machines("laptop"))
    await hub.store.write(roster.SUBJECT, b"{", (await store.stored())[1])
    await hub.restart_coordinator()
    assert "laptop" in (await until(stored)).machines


@pytest.mark.slow
async def test_a_result_says_that_a_site_was_made_and_ping_that_the_hub_was_started(machine):
    assert "a new one" in (await machine.cli("status", "builds"))["error"]["next"]
    assert "started" not in (await machine.cli("ping"))["next"]
    for name in ("supervisor", "coordinator", "server"):
        os.kill(machine.pid(name), signal.SIGKILL)
    await until(lambda: not machine.processes())
    assert "was not running, and has been started" in (await machine.cli("ping"))["next"]


@pytest.mark.slow
async def test_a_pid_from_another_container_is_never_signalled(machine):
    await machine.bus().ping()
    file = machine.hub.run / "supervisor.pid"
    own = file.read_text()
    bystander = await machine.spawn(program=[sys.executable, "-c", "input()"])
    try:
        for pid in (bystander.pid, 2**22 + 1):
            file.write_text(str(pid))
            assert (await machine.cli("down"))["error"]["cause"] == "shared_home"
    finally:
        file.write_text(own)
    assert bystander.returncode is None and psutil.pid_exists(machine.pid("server"))


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() or not shutil.which("unshare"), reason="needs root and unshare")
async def test_a_second_container_on_the_same_home(machine):
    await machine.bus().ping()
    machine.prefix = ["unshare", "--pid", "--fork", "--mount-proc", "--net", "sh", "-c"]
    machine.prefix += ['ip link set lo up && "$@"', "sh"]
    for command in ("down", "up"):
        assert (await machine.cli(command))["error"]["cause"] == "shared_home"
    assert "shared_home" in [check.get("cause") for check in (await machine.cli("doctor"))["checks"]]
    assert (await machine.bus(start_hub=False).ping()).ok


@pytest.mark.slow
async def test_a_hub_with_machines_keeps_its_port_and_doctor_names_a_move(machine, machines):
    machine.configure(listen="127.0.0.1:0")
    laptop = await enrolled(machine, machines("laptop"))
    await enrolled(machine, machines("spare"))
    port = machine.hub.require().port
    await machine.cli("down")
    with socket.create_server(("127.0.0.1", port)):
        refusal = (await machine.cli("ping"))["error"]
        assert refusal["cause"] == "address" and "laptop" in refusal["message"]
    await machine.cli("up")
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        refusal = (await machine.cli("up", "--listen", f"127.0.0.1:{squatter.getsockname()[1]}"))["error"]
        assert "keeps its port" not in refusal["message"] and "Choose an address" in refusal["next"]
    assert (await laptop.bus().ping()).ok and not await faults(machine)

    url = (await machine.cli("up", "--listen", f"127.0.0.1:{free_port()}"))["url"]
    assert "laptop, spare" in (await faults(machine))["moved_port"].detail
    await laptop.cli("sites", "--url", url)
    await laptop.cli("ping")
    assert list(await moved_port.cut_off(machine.hub, machine.hub.require())) == ["spare"]
    await machine.bus().call(Revoke("spare"))
    assert not await faults(machine)


def shifted(days):
    class Clock(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(days=days)

    return Clock


async def test_what_was_issued_while_the_clock_was_a_year_ahead(hubs, machines, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(certificates, "datetime", shifted(365))
        patch.setattr(inviting, "now", lambda now=inviting.now: now() + timedelta(days=365))
        hub = await hubs()
        line = (await hub.bus().call(Invite("early"))).invite
    assert (await (await enrolled(hub, machines("laptop"))).bus().ping()).ok
    with refused("forbidden"):  # it would otherwise work for a year
        await enrol(machines("early").settings, line)
    assert certificates.renew(hub.hub, hub.identity.site) and not certificates.renew(
        hub.hub, hub.identity.site
    )


async def test_an_expired_certificate_blames_the_clocks(hub, machines, monkeypatch):
    laptop = hub.admit(machines("laptop"))
    monkeypatch.setattr(certificates, "datetime", shifted(-365))
    assert certificates.renew(hub.hub, hub.identity.site)
    hub.server.send_signal(signal.SIGHUP)

    async def clock_fault():
        """A checkup that straddles the server's reload may report something else."""
        return (await faults(laptop)).get("clock")

    fault = await until(clock_fault)
    assert "enrol" not in fault.fix.lower()


@pytest.mark.slow
async def test_down_waits_for_a_server_that_is_slow_to_stop(machine):
    slow = machine.cwd / "nats-server"
    slow.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && exec {find_server(machine.settings)} "$@"\n'
        f'{find_server(machine.settings)} "$@" &\n'
        f"trap 'sleep 12; kill $!; wait; echo stopped cleanly; exit' TERM\nwait\n"
    )
    slow.chmod(0o700)
    machine.env["NATSBUS_SERVER_BIN"] = str(slow)
    await machine.cli("up")
    assert (await machine.cli("down"))["stopped"]
    events = [json.loads(line)["event"] for line in (machine.hub.logs / "hub.log").read_text().splitlines()]
    assert not [event for event in events if "killed" in event] and not machine.processes()


@pytest.mark.slow
async def test_a_frozen_coordinator_is_replaced_and_one_that_serves_stands_by_or_waits_is_not(machines):
    """The four hubs share one wait, which outlasts the supervisor's patience."""
    frozen, *spared = hubs = [machines(name) for name in ("frozen", "serving", "standing", "waiting")]
    _, standing, waiting = spared
    await asyncio.gather(*(each.cli("up") for each in hubs))
    await standing.spawn("coordinator")
    first = psutil.Process(standing.pid("coordinator"))
    first.suspend()
    log = standing.hub.logs / "standalone.log"
    await until(lambda: log.exists() and '"serving"' in log.read_text())
    first.resume()
    server = psutil.Process(waiting.pid("server"))
    server.suspend()
    pids = [each.pid("coordinator") for each in spared]

    hung = psutil.Process(frozen.pid("coordinator"))
    hung.suspend()
    assert (await frozen.cli("up"))["pids"]["coordinator"] != hung.pid
    server.resume()
    for each in spared:
        assert (await each.bus().ping()).ok
    assert [each.pid("coordinator") for each in spared] == pids


@pytest.mark.parametrize("cause", ["no_coordinator", "unreachable"])
async def test_up_never_advises_up(machine, cause):
    error = BusError("unavailable", "Nothing serves.", "Run `natsbus up` on the hub.", cause=cause)
    not_serving.explain_to_up(machine.hub, error)
    assert "natsbus up" not in error.next and str(machine.hub.logs) in error.next
