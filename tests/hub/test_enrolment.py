"""Inviting, enrolling and revoking machines."""

import asyncio
import stat
import textwrap
from base64 import b64encode

import pytest
from msgspec.structs import replace

from natsbus.client.enrol import enrol
from natsbus.coordinator.storage.jetstream import STREAM
from natsbus.files import write_private
from natsbus.hub.auth import roster
from natsbus.hub.auth.credentials import Key, creds_text
from natsbus.hub.auth.invites import parse_url, read_invitation
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.machines import Invite, Machines, Revoke
from natsbus.protocol.wire import command_subject
from natsbus.sites import Site, known_sites, save_site
from tests.faults.wire import Wire
from tests.support.proxy import Proxy
from tests.support.rooms import bodies, gather_in, is_, refused
from tests.support.sites import enrolled
from tests.support.waiting import free_port, until


async def invite(hub, name="laptop", **options):
    return (await hub.bus().call(Invite(name, **options))).invite


async def states(hub):
    return {row.name: row.state for row in (await hub.bus().call(Machines())).machines}


async def test_one_line_enrols_a_machine_that_has_no_server(hub, machines):
    laptop = machines("laptop")
    laptop.env["NATSBUS_SERVER_BIN"] = "/nowhere"
    printed = await hub.run("invite", "Laptop")
    assert printed.out.count("\n") == 1 and "natsbus enroll" in printed.err
    assert (await laptop.cli("enroll", "-", stdin=printed.out.encode()))["machine"] == "laptop"
    room, a = await gather_in(hub, "a")
    await laptop.bus("b").join(room)
    await laptop.bus("b").send(room, "hello")
    assert [(e.body, e.machine) for e in (await a.wait(room)).entries] == [("hello", "laptop")]
    rows = (await hub.cli("machines"))["machines"]
    assert [(r["name"], r["hub"], r["connected"], r["members"]) for r in rows] == [
        ("hub", True, True, 1),
        ("laptop", False, True, 1),
    ]
    assert not laptop.hub.folder.exists() and "no hub" in (await laptop.cli("down"))["next"]
    creds = laptop.home / "sites" / hub.identity.site / "machine.creds"
    seed = creds.read_bytes().splitlines()[-2]
    assert stat.S_IMODE(creds.stat().st_mode) == 0o600 and seed.startswith(b"SU")
    assert not any(seed in file.read_bytes() for file in hub.home.rglob("*") if file.is_file())
    with refused("secret_detected"):
        await a.send(room, printed.out)


async def test_of_machines_that_race_for_an_invite_one_wins(hub, machines):
    line = await invite(hub)
    racers = [enrol(machines(f"m{n}").settings, line) for n in range(4)]
    outcomes = await asyncio.gather(*racers, return_exceptions=True)
    assert sorted(getattr(o, "details", {}).get("cause", "in") for o in outcomes) == ["in"] + ["used"] * 3


async def test_a_machine_that_enrols_twice_is_told_that_it_is_enrolled(hub, machines):
    laptop, line = machines("laptop"), await invite(hub)
    assert "`natsbus install`" in (await enrol(laptop.settings, line)).next
    with pytest.raises(BusError) as refusal:
        await enrol(laptop.settings, line)
    assert "enrolled as laptop already" in refusal.value.next
    assert (await laptop.bus().ping()).ok


async def test_an_invite_expires_and_can_be_replaced_or_withdrawn(hub, machines):
    laptop, brief = machines("laptop"), await invite(hub, ttl=1)

    async def expired():
        return (await states(hub))["laptop"] == "expired"

    await until(expired)
    with refused("forbidden"):
        await enrol(laptop.settings, brief)
    older, newer = await invite(hub), await invite(hub)
    with refused("forbidden", "replaced"):
        await enrol(laptop.settings, older)
    await hub.bus().call(Revoke("laptop"))
    with refused("forbidden", "withdrawn"):
        await enrol(laptop.settings, newer)
    assert not known_sites(laptop.settings)


async def test_a_late_try_undoes_nothing(hub, machines):
    await hub.bus().invite("other")  # makes the roster's bucket, by a client that retries
    wire = await Wire.of(hub)
    retry = await wire.ask("owner.invite", "first", "", age=5, machine="laptop")
    await wire.ask("owner.invite", "first", "", machine="laptop")
    await enrol(machines("laptop").settings, retry["invite"])

    await wire.ask("owner.revoke", "second", "", age=5, machine="laptop")
    assert "error" in await wire.ask("owner.invite", "first", "", machine="laptop")
    assert (await states(hub))["laptop"] == "revoked"

    await enrolled(hub, machines("new", machine="laptop"))
    await wire.ask("owner.revoke", "second", "", machine="laptop")
    assert (await states(hub))["laptop"] == "enrolled"


async def test_an_invite_is_read_however_it_was_pasted(hub):
    line = await invite(hub)
    wrapped = "\r\n  ".join(textwrap.wrap(line, 70))
    for pasted in (f"\ufeff{line}\r\n", wrapped, f"natsbus enroll '{line}'", f"{line}\nNext: run it"):
        assert read_invitation(pasted, "invite") == read_invitation(line, "invite")
    flipped = line[:200] + ("A" if line[200] != "A" else "B") + line[201:]
    for bad in ("", "hello", line[:-9], line[:20], flipped, line.replace("-invite-", "-link-", 1)):
        with refused("invalid"):
            read_invitation(bad, "invite")


def test_addresses():
    assert parse_url(" TLS://Hub.example:1/ ", 2) == ("hub.example", 1)
    assert parse_url("[::1]", 2) == ("::1", 2)
    for bad in ("", "http://hub", "me:secret@hub", "hub:70000", "hub:0", "0.0.0.0:1", "a b", 'a"b'):
        with refused("invalid") as refusal:
            parse_url(bad, 2)
        assert "secret" not in refusal.value.message


@pytest.mark.parametrize("name", ["a.b", "*", "", "x" * 41, "../up", "invite-1"])
async def test_a_name_that_is_unsafe_in_a_subject_is_refused(hub, name):
    with refused("invalid"):
        await invite(hub, name)


async def test_a_wrong_ca_or_a_plaintext_server_gets_no_credential(hubs, machines):
    hub, other, laptop, heard = await hubs(), await hubs("other"), machines("laptop"), []

    async def plaintext(reader, writer):
        writer.write(b'INFO {"max_payload":1024,"nonce":"x","auth_required":true}\r\n')
        heard.append(await reader.read())
        writer.close()

    line = await invite(hub)
    async with await asyncio.start_server(plaintext, "127.0.0.1", port := free_port()):
        for url, cause in ((other.identity.url, "wrong_ca"), (f"127.0.0.1:{port}", "plaintext")):
            with refused("unavailable") as refusal:
                await enrol(laptop.settings, line, [url])
            assert refusal.value.details["cause"] == cause
        await until(lambda: heard)
    assert not any(heard)
    assert (await enrol(laptop.settings, line)).site == hub.identity.site, "the invite is still good"


async def test_any_address_that_reaches_the_hub_works(hub, machines):
    async with Proxy(hub.identity.port) as dead, Proxy(hub.identity.port) as tunnel:
        dead.hold()
        laptop = await enrolled(hub, machines("laptop"), url=[dead.url, f"localhost:{tunnel.port}"])
        (site,) = known_sites(laptop.settings).values()
        assert site.urls == (f"tls://localhost:{tunnel.port}", dead.url)
        assert (await laptop.bus().ping()).machine == "laptop"


async def test_an_invite_may_only_redeem_itself(hub, tmp_path):
    invitation, site = read_invitation(await invite(hub), "invite"), hub.identity.site
    creds = write_private(tmp_path / "creds", creds_text(invitation.jwt, invitation.seed))
    as_invite = Site(name=site, machine=invitation.id, urls=(), creds=str(creds), ca=hub.post.store.ca)
    faults = []

    async def note(fault):
        faults.append(str(fault))

    connection = await hub.connect(as_invite, error_cb=note, inbox_prefix=f"_INBOX.{site}.{invitation.id}")
    await connection.subscribe(f"_INBOX.{site}.laptop.>")
    for machine, verb in ((invitation.id, "rooms"), ("laptop", "redeem"), ("hub", "owner.invite")):
        await connection.publish(command_subject(site, site, machine, verb), b"{}")
    await connection.publish(f"$JS.API.STREAM.DELETE.{STREAM}")
    await until(lambda: len(faults) == 5)
    assert all("permissions violation" in fault for fault in faults)

    own, proof = command_subject(site, site, invitation.id, "redeem"), b64encode(bytes(64)).decode()
    borrowed = f'{{"id":"1","args":{{"public_key":"{Key.new().public}","proof":"{proof}"}}}}'.encode()
    await connection.publish(own, borrowed, reply=f"$JS.API.STREAM.DELETE.{STREAM}")
    assert b"does not match its proof" in (await connection.request(own, borrowed, 10)).data
    assert await hub.store.exists(STREAM)
    assert (await states(hub))["laptop"] == "invited"


async def test_revoking_cuts_an_open_wait_and_lasts(hub, machines):
    laptop = await enrolled(hub, machines("laptop"))
    room, a = await gather_in(hub, "a")
    await laptop.bus("b").join(room)
    waiting = asyncio.create_task(laptop.bus("b").wait(room, timeout=200))
    await until(lambda: is_(a, room, "b", "waiting"))
    await laptop.bus("b").announce()
    assert "no machine" in (await hub.cli("revoke", "lapto"))["error"]["message"]
    assert (await hub.cli("revoke", "laptop"))["error"]["next"] == "Add --yes if you mean it."
    assert (await hub.cli("revoke", "laptop", "--yes"))["machine"] == "laptop"
    with refused("unavailable", "revoked"):
        await waiting
    assert (await a.agents()).agents == []

    await hub.store.api(f"STREAM.DELETE.{roster.STREAM}")
    await hub.stop_coordinator()
    hub.server.terminate()
    await hub.server.wait()
    await hub.start()
    with refused("unavailable", "revoked"):
        await laptop.bus().ping()

    new = machines("new", machine="laptop")
    await enrolled(hub, new)
    assert (await new.bus("b").join(room)).resumed
    with refused("unavailable", "revoked"):
        await laptop.bus().ping()
    await hub.bus().call(Revoke("laptop"))
    await enrolled(hub, laptop)
    assert (await laptop.bus().ping()).ok


async def test_only_an_owner_invites_and_revokes(hub, machines):
    plain, owner = await enrolled(hub, machines("plain")), await enrolled(hub, machines("boss"), owner=True)
    room, _ = await gather_in(hub, "a")
    with refused("forbidden"):
        await invite(plain)
    (site,) = known_sites(plain.settings).values()
    save_site(plain.home, replace(site, owner=True))
    with refused("forbidden", "may not publish"):
        await invite(plain)
    assert (await owner.bus().say(room, "from the person")).seq == 1
    await enrolled(owner, machines("third"))
    await owner.bus().call(Revoke("plain"))
    for name in ("hub", "boss", "nobody"):
        with refused("invalid"):
            await owner.bus().call(Revoke(name))
    for name in ("hub", "third"):
        with refused("conflict"):
            await invite(owner, name)
    spare = await invite(owner, "spare", owner=True)
    assert (await hub.bus().call(Revoke("boss"))).withdrawn == ["spare"]
    with refused("forbidden"):
        await enrol(machines("spare").settings, spare)
    assert await states(hub) == {
        "hub": "enrolled",
        "boss": "revoked",
        "plain": "revoked",
        "third": "enrolled",
    }


async def test_a_machine_keeps_its_own_hub_as_another_site(hubs):
    hub, laptop = await hubs(site="home"), await hubs("laptop", site="own")
    old, a, b = await gather_in(laptop, "a", "b")
    await a.send(old, "from before")
    laptop.configure(site=None)
    with refused("conflict"):
        await enrol(hub.settings, await invite(hub))
    assert "ROOM@own" in (await enrol(laptop.settings, await invite(hub))).next
    b = laptop.bus("b")
    assert (await b.ping()).site == "home"
    assert [row.room for row in (await b.inbox()).rooms] == [f"{old}@own"]
    assert bodies(await b.wait(f"{old}@own")) == ["from before"]
    listed = (await laptop.cli("sites", "own", "--default"))["sites"]
    assert [(row["site"], row["default"]) for row in listed] == [("own", True), ("home", False)]
    assert len((await laptop.cli("sites", "home", "--forget", "--yes"))["sites"]) == 1


async def test_up_on_an_enrolled_machine_says_that_it_made_another_site(hub, machines):
    started = await (await enrolled(hub, machines("laptop"))).cli("up")
    assert hub.identity.site in started["next"] and f"sites {started['site']} --forget" in started["next"]


async def test_an_agent_moves_with_its_token_and_its_cursor(hub, machines):
    laptop = await enrolled(hub, machines("laptop"))
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    token = (await b.join(room)).reclaim_token
    await a.send(room, "read")
    await b.ack(room, (await b.wait(room)).seen)
    await a.send(room, "unread")
    moved = laptop.bus("b")
    with refused("name_taken"):
        await moved.join(room)
    assert (await moved.join(room, reclaim_token=token)).unread == 1
    assert bodies(await moved.wait(room)) == ["unread"]
    with refused("name_taken"):
        await b.send(room, "from the old machine")
