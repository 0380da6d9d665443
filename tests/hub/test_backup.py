"""Backing a site up, and bringing it back."""

import asyncio
import os
import stat
import sys
import zipfile
from pathlib import Path

import pytest

from natsbus import disk
from natsbus.coordinator.transfer.progress import Progress
from natsbus.hub.backup.archive import back_up, opened
from natsbus.hub.backup.loading import Backup
from natsbus.hub.backup.restore import Restoration
from natsbus.protocol.ops.machines import Invite, Machines, Revoke
from tests.support.rooms import bodies, gather_in, member, refused
from tests.support.sites import enrolled, whole_hub
from tests.support.storage import holders
from tests.support.waiting import until


@pytest.mark.slow
async def test_a_live_hub_comes_back_on_another_machine(machines):
    old, new = await whole_hub(machines, "old"), machines("new", machine=None)
    laptop, gone = await enrolled(old, machines("laptop")), await enrolled(old, machines("gone"))
    await old.bus().call(Revoke("gone"))
    (old.home / "teams").mkdir()
    (old.home / "teams" / "own.toml").write_text('[duo]\ndescription = "Two."\n')
    doomed, x = await gather_in(old, "x", subject="doomed")
    room, a = await gather_in(old, "a", kind="topic")
    b = laptop.bus("b")
    await b.join(room)
    await x.send(doomed, "leaves a gap in the stream")
    (log := old.cwd.parent / "log").write_bytes(os.urandom(600_000))
    await a.send(room, "read", key="first", files=[str(log)])
    await b.ack(room, (await b.wait(room)).seen)
    await a.delete(doomed)
    await old.bus("listed").announce(about="Knows the schema.")
    confirmed = [await a.send(room, "0")]

    async def chatter():
        while True:
            confirmed.append(await a.send(room, str(len(confirmed))))

    talking, file = asyncio.create_task(chatter()), old.cwd / "site.backup"
    await until(lambda: len(confirmed) > 5)
    before = len(confirmed)
    assert (await old.cli("backup", "site.backup"))["file"] == str(file)
    talking.cancel()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and list(old.cwd.iterdir()) == [file]
    await old.cli("sites", "--forget", "--yes")

    restored = await new.cli("restore", file)
    assert restored["admitted"] == ["laptop"] and "admits laptop: revoke" in restored["next"]
    url = restored["url"]
    for machine in (laptop, gone):
        await machine.cli("sites", "--url", url)
    b, a = laptop.bus("b"), new.bus("a")
    assert (await member(a, room, "b")).seen == 1
    assert [agent.about for agent in (await a.agents()).agents] == ["Knows the schema."]
    said = bodies(await b.wait(room))
    assert said == [str(number) for number in range(len(said))] and len(said) >= before
    assert (await a.send(room, "read", key="first", files=[str(log)])).duplicate
    assert Path((await b.fetch(room, 1)).files[0].path).read_bytes() == log.read_bytes()
    assert [row.room for row in (await a.rooms(all=True)).rooms] == [room]
    assert (await a.open("more", kind="duo")).created
    with refused("unavailable", "revoked"):
        await gone.bus().ping()
    await enrolled(new, old := machines("again", machine="desk"))
    assert [row.name for row in (await old.bus().call(Machines())).machines] == [
        "old",
        "desk",
        "gone",
        "laptop",
    ]


@pytest.mark.slow
async def test_going_back_keeps_what_it_replaces_and_later_revocations(machines):
    hub = await whole_hub(machines, "hub")
    laptop, (room, a) = await enrolled(hub, machines("laptop")), await gather_in(hub, "a")
    await a.send(room, "before")
    await hub.cli("backup", "b")
    await a.send(room, "after")
    await a.call(Revoke("laptop"))
    for command in ("backup", "restore"):
        assert "--yes" in (await hub.cli(command, "b"))["error"]["next"]
    aside = (await hub.cli("restore", "b", "--yes"))["replaced"]
    assert bodies(await a.recap(room)) == ["before"]
    assert any(b"after" in file.read_bytes() for file in hub.home.joinpath(aside).rglob("*.blk"))
    with refused("unavailable", "revoked"):
        await laptop.bus().ping()


@pytest.mark.slow
async def test_a_revocation_outlasts_a_backup_whose_roster_has_changed_more_often(machines):
    hub, other = await whole_hub(machines, "hub"), machines("other", machine=None)
    laptop = await enrolled(hub, machines("laptop"))
    await hub.cli("backup", "b")
    await other.cli("restore", hub.cwd / "b", "--listen", other.settings.listen)
    for number in range(4):
        await other.bus().call(Invite(f"spare{number}"))
    await other.cli("backup", "b")
    await hub.bus().call(Revoke("laptop"))
    assert "laptop" not in (await hub.cli("restore", other.cwd / "b", "--yes"))["admitted"]
    with refused("unavailable", "revoked"):
        await laptop.bus().ping()


@pytest.mark.slow
async def test_a_hub_that_was_moved_confirms_nothing_more(machines):
    hub = await whole_hub(machines, "hub")
    room, a = await gather_in(hub, "a")
    await hub.cli("backup", "b", "--move")
    await hub.cli("down")
    with refused("unavailable", "no coordinator"):
        await hub.bus("a", patience=1).send(room, "left behind")
    assert "--resume" in (await hub.cli("up"))["error"]["next"]
    await hub.cli("up", "--resume")
    assert (await a.send(room, "we stay")).seq == 1


@pytest.mark.slow
async def test_an_interruption_changes_nothing(machines, monkeypatch):
    hub, other = await whole_hub(machines, "hub"), await whole_hub(machines, "other")
    room, _ = await gather_in(other, "b", subject="own")
    file = hub.cwd / "b"
    await back_up(hub.settings, file, Progress())
    whole, listing, server = file.read_bytes(), sorted(other.home.iterdir()), other.pid("server")

    class Interrupted(Progress):
        def begin(self, *_):
            asyncio.current_task().cancel()

    with opened(file) as (archive, manifest):
        restoring = Restoration(other.settings, Backup(archive, manifest, Interrupted()), print)
        for job in (back_up(hub.settings, file, Interrupted()), restoring.as_hub(None)):
            with pytest.raises(asyncio.CancelledError):
                await asyncio.create_task(job)
        with monkeypatch.context() as patch, refused("unavailable", "MB of free space"):
            patch.setattr(disk, "LOG", disk.Reserve(10**18, share=1))
            await restoring.as_hub(None)
    assert file.read_bytes() == whole and list(hub.cwd.iterdir()) == [file]
    assert (sorted(other.home.iterdir()), other.pid("server")) == (listing, server)

    taken = await other.cli("restore", file, "--yes", "--listen", hub.settings.listen)
    assert taken["error"]["cause"] == "address" and sorted(other.home.iterdir()) == listing
    assert (await other.bus("b", start_hub=False).send(room, "still here")).seq == 1


@pytest.mark.slow
async def test_the_old_hub_comes_back_if_the_restore_fails_or_is_killed_as_it_swaps_them(machines):
    hub = await whole_hub(machines, "hub")
    room, a = await gather_in(hub, "a")
    await back_up(hub.settings, file := hub.cwd / "b", Progress())
    faults = (
        "shutil.copytree = lambda *_: open('/dev/null/full', 'w')",
        "shutil.copytree = lambda *_: os._exit(9)",
        "Hub.save_identity = lambda *_: os._exit(9)",
    )
    for seq, fault in enumerate(faults, 1):
        script = f"import os, shutil; from natsbus.hub.layout import Hub; {fault}; import natsbus.__main__"
        ended = await hub.run("restore", file, "--yes", program=[sys.executable, "-c", script])
        assert ended.status
        assert "error" not in await hub.cli("up")
        assert (await a.send(room, fault)).seq == seq
        assert not list(hub.home.glob("replac*"))


@pytest.mark.slow
async def test_a_file_that_is_not_a_whole_backup_is_refused(machines):
    hub, new = await whole_hub(machines, "hub"), machines("new")
    await back_up(hub.settings, file := hub.cwd / "b", Progress())
    whole = file.read_bytes()
    inside = whole.index(b"keys/ca.pem") + 50
    with zipfile.ZipFile(hub.cwd / "empty", "w"):
        pass
    for data in (
        b"",
        b"text",
        whole[:-50],
        whole[:inside] + bytes([whole[inside] ^ 1]) + whole[inside + 1 :],
        (hub.cwd / "empty").read_bytes(),
    ):
        file.write_bytes(data)
        with refused("invalid", "damaged"), opened(file):
            pass
    assert "No such file" in (await new.cli("restore", "nowhere"))["error"]["message"]
    assert (await hub.cli("backup", "no/folder"))["error"]["code"] == "invalid"
    assert not new.hub.folder.exists()


@pytest.mark.slow
async def test_a_hub_that_is_set_aside_takes_its_search_index_along(machines):
    hub = await whole_hub(machines, "hub")
    room, a = await gather_in(hub, "a")
    await a.send(room, "zqhunter")
    assert (await a.search("zqhunter")).results
    await hub.cli("sites", "--forget", "--yes")
    (aside,) = hub.home.glob("replaced-*")
    assert {file.relative_to(hub.home).parts[0] for file in holders(hub.home, "zqhunter")} == {aside.name}
