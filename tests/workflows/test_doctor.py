"""`natsbus doctor`. The links that it shares with `ready` are tested beside that."""

import sqlite3
import subprocess

from msgspec.structs import replace

from natsbus.checks import doctor, machine_checks
from natsbus.coordinator.service import main
from natsbus.sites import site_folder
from tests.support import storage
from tests.support.rooms import gather_in
from tests.support.sites import faults


async def test_it_starts_no_hub_on_a_new_machine(machine):
    ran = await machine.run("doctor")
    assert ran.status == 1 and "✗ configuration" in ran.out and "natsbus up" in ran.out
    assert not machine.hub.folder.exists() and not machine.processes()


async def test_a_sound_machine_passes_and_nothing_is_opened(hub):
    result = await hub.cli("doctor")
    names = [check["check"] for check in result["checks"]]
    assert result["ok"], result
    assert {"configuration", "hub", "server version", "coordinator", "disk space", "file modes"} <= set(names)
    assert {"history", "damage", "background jobs", "search"} <= set(names)
    assert (await hub.bus().rooms()).rooms == []


async def test_a_stopped_hub_stays_stopped(hub):
    hub.server.kill()
    await hub.server.wait()
    assert (await faults(hub))["unreachable"].fix == "Run `natsbus up`."
    assert not hub.pid("supervisor")


async def test_wrong_settings_and_a_damaged_site_are_findings(machine):
    folder = site_folder(machine.home, "lab")
    folder.mkdir(parents=True)
    (folder / "site.json").write_text("{")
    assert "damaged" in (await faults(machine))["damaged"].detail
    machine.configure(page_bytes="many")
    (check,) = (await machine.cli("doctor"))["checks"]
    assert not check["ok"] and "page_bytes" in check["fix"]


async def test_the_fix_for_file_modes_works(hub):
    creds = site_folder(hub.home, hub.identity.site) / "machine.creds"
    creds.chmod(0o644)
    hub.hub.folder.chmod(0o755)
    fix = (await faults(hub))["file_mode"].fix
    subprocess.run(fix.removeprefix("Run: "), shell=True, check=True)
    assert await faults(hub) == {}


async def test_an_old_server_a_full_disk_and_an_absent_peer(hub, monkeypatch):
    await hub.bus().open("work", "topic")
    assert list(await faults(hub, room="work", peer="grok")) == ["no_peer"]
    await hub.bus("grok").join("work")
    assert await faults(hub, room="work", peer="grok") == {}

    old = hub.cwd / "nats-server"
    old.write_text("#!/bin/sh\necho nats-server: v2.9.25\n")
    old.chmod(0o700)
    hub.configure(server_bin=str(old))
    monkeypatch.delenv("NATSBUS_SERVER_BIN", raising=False)
    monkeypatch.setattr(main, "OLDEST_SERVER", (99, 0))
    monkeypatch.setattr(machine_checks, "DISK_WANTED", 2**62)
    assert list(await faults(hub)) == ["old_server", "no_server", "disk_full"]


async def test_a_damaged_record(hub):
    room, a, _ = await gather_in(hub, "a", "b", kind="topic")
    for body in ("first", "spoilt", "last"):
        await a.send(room, body)
    async with storage.stopped(hub) as streams:
        storage.flip(storage.last_block(streams), "spoilt")
    await a.recap(room)
    assert room in (await faults(hub))["damaged"].detail


async def test_a_hub_on_another_version(hub, monkeypatch):
    monkeypatch.setattr(doctor, "__version__", "99.0.0")
    assert "on the hub" in (await faults(hub))["other_version"].fix
    monkeypatch.setattr(doctor, "__version__", "0.0.1")
    assert (await faults(hub))["other_version"].fix == "Upgrade natsbus here."


async def test_a_key_that_the_next_start_needs_is_damaged(hub):
    for name in ("ca.key", "operator.nk"):
        (hub.hub.keys / name).write_text("")
        assert name in (await faults(hub))["damaged"].detail


async def test_sqlite_without_fts5(hub, monkeypatch):
    def connect(path, real=sqlite3.connect):
        database = real(path)
        database.execute("PRAGMA query_only = 1")  # refuses the table with the same kind of error
        return database

    monkeypatch.setattr(sqlite3, "connect", connect)
    assert "no_fts5" in await faults(hub)


async def test_a_node_of_a_cluster_needs_a_newer_server(hub, monkeypatch):
    monkeypatch.setattr(main, "OLDEST_IN_A_CLUSTER", (99, 1))
    assert await faults(hub) == {}
    nodes = (("127.0.0.1", hub.identity.port),) * 3
    hub.hub.save_identity(replace(hub.identity, nodes=nodes))
    fixes = {check.check: check.fix for check in await doctor.diagnose(hub.settings) if not check.ok}
    assert fixes == dict.fromkeys(["server version", "server program"], "Upgrade it to 99.1 or newer.")
