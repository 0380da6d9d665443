"""Machines that reach the hub over wss://."""

import asyncio
import os
import socket
import sys
from pathlib import Path

import pytest

from natsbus.hub.auth.credentials import Authority, machine_rights
from natsbus.hub.auth.invites import dial_url
from natsbus.hub.binary import find_server, version_of
from natsbus.hub.links import proxy as link_proxy
from natsbus.protocol.ops.links import LinkInvite
from natsbus.sites import known_sites
from natsbus.transport import creds
from tests.support import https
from tests.support.proxy import Proxy
from tests.support.rooms import bodies, gather_in, is_, refused
from tests.support.sites import enrolled, faults, link_is, whole_hub
from tests.support.waiting import free_port, until


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def hub(hubs):
    made = await hubs(websocket=f"127.0.0.1:{(port := free_port())}")
    made.port, made.wss = port, f"wss://127.0.0.1:{port}"
    return made


async def converse(hub, far):
    room, a = await gather_in(hub, "a", kind="topic")
    b = far.bus("b")
    await b.join(room)
    waiting = asyncio.create_task(b.wait(room, timeout=60))
    await until(lambda: is_(a, room, "b", "waiting"))
    await a.send(room, long := "é" * 120_000)
    page = await waiting
    assert bodies(page) == [long]
    await b.send(room, long, seen=page.seen)
    assert bodies(await a.wait(room)) == [long]
    (log := far.cwd / "log").write_bytes(os.urandom(600_000))
    sent = await b.send(room, "the log", files=[str(log)])
    assert Path((await b.fetch(room, sent.seq)).files[0].path).read_bytes() == log.read_bytes()
    assert not await faults(far)


def test_addresses():
    assert dial_url(" HTTPS://Bus.example:443/Nats ", 1) == "wss://bus.example/Nats"
    assert dial_url("wss://[::1]:8443", 1) == "wss://[::1]:8443"
    for bad in (
        "wss://",
        "ws://hub",
        "wss://me:secret@hub",
        "wss://hub/a b",
        "wss://hub/?secret",
        "wss://a:0",
    ):
        with refused("invalid") as refusal:
            dial_url(bad, 1)
        assert "secret" not in refusal.value.message


async def test_directly_with_the_pinned_ca(hub, machines):
    laptop = await enrolled(hub, machines("laptop"), url=[hub.wss])
    await converse(hub, laptop)
    await hub.bus().revoke("laptop")
    assert list(await faults(laptop)) == ["revoked"]


async def test_an_invite_falls_back_to_the_websocket(hub):
    assert (await hub.bus().invite("laptop")).urls == [hub.identity.url, hub.wss]


async def test_a_wrong_ca_or_port_gets_no_credential(hub, hubs, machines):
    other = await hubs("other")
    assert list(await faults(other.admit(machines("stranger"), url=hub.wss))) == ["wrong_ca"]
    plain = hub.admit(machines("laptop"), url=f"wss://127.0.0.1:{hub.identity.port}")
    assert "--websocket" in (await faults(plain))["plaintext"].fix


async def test_a_connection_that_is_dropped_loses_nothing(hub, machines):
    async with Proxy(hub.port) as link:
        b = hub.admit(machines("laptop"), url=f"wss://127.0.0.1:{link.port}").bus("b")
        room, a = await gather_in(hub, "a", kind="topic")
        await b.join(room)
        waiting = asyncio.create_task(b.wait(room, timeout=60))
        await until(lambda: is_(a, room, "b", "waiting"))
        link.cut()
        await a.send(room, "meanwhile")
        link.heal()
        assert bodies(await waiting) == ["meanwhile"]


async def test_a_credential_of_the_first_release_is_renewed_with_no_invite(hub, machines):
    laptop = await enrolled(hub, machines("laptop"), owner=True)
    (site,) = known_sites(laptop.settings).values()
    key = creds.claims_of(creds.read_creds(site.creds)[0])["sub"]
    rights = machine_rights(site.name, "laptop", owner=True)._replace(connections=["STANDARD"])
    old = Authority(hub.hub).user_jwt("laptop", key, rights)

    creds.replace_jwt(site.creds, old)
    await laptop.cli("sites", "--url", hub.wss)
    assert (await laptop.bus().invite("another")).invite

    creds.replace_jwt(site.creds, old)
    assert list(await faults(laptop)) == ["old_credential"]
    await laptop.cli("sites", "--url", hub.identity.url)
    await laptop.bus().ping()
    assert not creds.lacks_websocket(site.creds)


async def test_a_command_that_does_not_use_it_does_not_import_it(hub):
    ran = await hub.run("ping", program=[sys.executable, "-X", "importtime", "-m", "natsbus"])
    assert ran.status == 0 and "websockets" not in ran.err and "prometheus" not in ran.err


@pytest.mark.slow
async def test_up_opens_remembers_and_closes_the_listener(machine, machines):
    address = f"127.0.0.1:{(port := free_port())}"
    assert not (await machine.cli("up"))["websocket"] and not https.accepts(port)
    with socket.create_server(("127.0.0.1", port)):
        assert (await machine.cli("up", "--websocket", address))["error"]["cause"] == "address"
    started = await machine.cli("up", "--websocket", address)
    laptop = await enrolled(machine, machines("laptop"), url=[started["websocket"]])
    assert (await machine.cli("up", "--websocket", address))["pids"] == started["pids"]
    await machine.cli("down")
    with socket.create_server(("127.0.0.1", port)):
        await machine.cli("up")
        assert (await faults(machine))["address"].check == "websocket"
    await machine.cli("up")
    assert (await laptop.cli("ping"))["ok"]
    await machine.cli("up", "--websocket", "off")
    assert not https.accepts(port)


async def test_behind_nginx_on_a_sub_path(hub, machines, monkeypatch):
    url, public_ca = await https.nginx(hub)
    assert "SSL_CERT_FILE" in (await faults(hub.admit(machines("early"), url=url)))["wrong_ca"].fix
    monkeypatch.setenv("SSL_CERT_FILE", public_ca)
    await converse(hub, laptop := await enrolled(hub, machines("laptop"), url=[url]))
    by_address = hub.admit(machines("astray"), url=url.replace("/natsbus", "/elsewhere"))
    assert "404" in (await faults(by_address))["no_upgrade"].detail
    hub.server.kill()
    await hub.server.wait()
    assert "502" in (await faults(laptop))["unreachable"].detail


@pytest.mark.slow
@pytest.mark.parametrize("way", ["direct", "nginx"])
async def test_a_link_between_sites(machines, monkeypatch, way):
    home = await whole_hub(machines, "home", websocket=f"127.0.0.1:{free_port()}")
    url = f"wss://{home.hub.require().websocket}"
    if way == "nginx":
        url, public_ca = await https.nginx(home)
        monkeypatch.setenv("SSL_CERT_FILE", public_ca)
    lab = await whole_hub(machines, "lab")
    with refused("invalid", "does not listen"):
        await lab.bus().call(LinkInvite("home", [url]))
    with refused("invalid", "mix"):
        await home.bus().call(LinkInvite("lab", [url, "127.0.0.1:1"]))
    invited = await home.bus().call(LinkInvite("lab", [url]))
    assert "error" not in await lab.cli("link", "join", invited.invite)
    await until(lambda: link_is(home, "lab", "up"))
    room, a = await gather_in(home, "a", kind="topic")
    await a.share(room, "lab")
    await lab.bus("b").join(f"{room}@home")
    await lab.bus("b").send(f"{room}@home", "across")
    assert bodies(await a.wait(room)) == ["across"]
    await a.unlink("lab")
    await until(lambda: link_is(lab, "home", "down"))


async def test_doctor_names_a_missing_upgrade_header(hub, machines, monkeypatch):
    url, public_ca = await https.nginx(hub, without="Upgrade")
    monkeypatch.setenv("SSL_CERT_FILE", public_ca)
    assert "Upgrade" in (await faults(hub.admit(machines("laptop"), url=url)))["no_upgrade"].fix


@pytest.mark.slow
async def test_a_proxy_that_drops_idle_connections_loses_nothing(hub, machines, monkeypatch):
    proxy, process = await https.tinyproxy(hub, idle_seconds=1)
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    b = hub.admit(machines("laptop"), url=hub.wss).bus("b")
    room, a = await gather_in(hub, "a", kind="topic")
    await b.join(room)
    for body in ("one", "two"):
        waiting = asyncio.create_task(b.wait(room, seen=(await a.status(room)).head, timeout=60))
        while b"Closed connection" not in await process.stdout.readline():
            pass
        await a.send(room, body)
        assert bodies(await waiting) == [body]


async def test_through_a_proxy_that_wants_a_password(hub, machines, monkeypatch):
    proxy, process = await https.tinyproxy(hub)
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    await converse(hub, laptop := await enrolled(hub, machines("laptop"), url=[hub.wss]))
    process.kill()
    await process.wait()
    running, _ = await https.tinyproxy(hub)
    for wrong, said in {
        proxy: "cannot be reached",
        running.replace(https.PASSWORD, https.PASSWORD + "x"): "refused",
        running.replace("job:", "").replace("http", "ftp"): "does not name",
        running.replace("@", "/@"): "does not name",
    }.items():
        monkeypatch.setenv("HTTPS_PROXY", wrong)
        fault = (await faults(laptop))["proxy"]
        assert said in fault.detail and https.PASSWORD not in str(fault)
    for bypassed in ("example.org, 127.0.0.1", "example.org, ::1, 127.0.0.0/8"):
        monkeypatch.setenv("NO_PROXY", bypassed)
        assert not await faults(laptop)
    monkeypatch.setenv("NO_PROXY", "10.0.0.0/8")
    assert "proxy" in await faults(laptop)


@pytest.mark.parametrize("credential", ["enrolment", "token"])
async def test_a_hook_tells_an_agent_of_its_mail(hub, machines, credential):
    far = machines("far")
    if credential == "token":
        far.env["NATSBUS_TOKEN"] = (await hub.bus().token("ci", url=[hub.wss], all_rooms=True)).token
    else:
        await enrolled(hub, far, url=[hub.wss])
    room, a = await gather_in(hub, "a", kind="topic")
    await far.cli("join", room, "--as", "b")
    await a.send(room, "hello")
    ran = await far.run("hook", "start", stdin=b"{}", env={"NATSBUS_AS": "b", "NATSBUS_HOOK_WAIT": "8"})
    assert room in ran.out


async def invited_through(machines, monkeypatch, way="direct"):
    """Two hubs, the second with HTTPS_PROXY set; an invite for it; and the proxy's process."""
    home = await whole_hub(machines, "home", websocket=f"127.0.0.1:{free_port()}")
    url = f"wss://{home.hub.require().websocket}"
    if way == "nginx":
        url, public_ca = await https.nginx(home)
        monkeypatch.setenv("SSL_CERT_FILE", public_ca)
    proxy, process = await https.tinyproxy(home)
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    lab = await whole_hub(machines, "lab")
    return home, lab, (await home.bus().call(LinkInvite("lab", [url]))).invite, process


@pytest.mark.slow
@pytest.mark.parametrize("way", ["direct", "nginx"])
async def test_a_link_goes_through_the_hubs_proxy_or_says_why_not(machines, monkeypatch, way):
    home, lab, invite, proxy = await invited_through(machines, monkeypatch, way)
    joined = await lab.cli("link", "join", invite)
    if version_of(find_server(lab.settings)) < link_proxy.OLDEST_WITH_PROXY:
        assert "2.12.1" in joined["error"]["next"] and https.PASSWORD not in str(joined)
        assert await link_is(home, "lab", "invited")
        return
    assert "error" not in joined
    await until(lambda: link_is(home, "lab", "up"))
    proxy.kill()
    await until(lambda: link_is(home, "lab", "down"))
    assert not [file for file in lab.hub.logs.iterdir() if https.PASSWORD in file.read_text()]


def test_what_the_server_is_told_of_a_proxy(monkeypatch):
    def unknown(*_):
        raise socket.gaierror

    url = "wss://bus.example/natsbus"
    monkeypatch.setattr(link_proxy, "version_of", lambda _: link_proxy.OLDEST_WITH_PROXY)
    monkeypatch.setattr(link_proxy, "find_server", lambda _: "nats-server")
    monkeypatch.setattr(link_proxy, "load", lambda: None)
    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert not link_proxy.proxy_options(url)
    monkeypatch.setenv("HTTPS_PROXY", "job:a%40%22b@[::1]")
    told = {"url": "http://[::1]:80", "timeout": "10s", "username": "job", "password": 'a@"b'}
    assert link_proxy.proxy_options(url) == told
    assert not link_proxy.proxy_options("tls://bus.example:15222")
    with refused("unavailable", "looks up bus.example"):
        link_proxy.require_usable_proxy(url)
    for unusable in ("https://proxy:1", "socks5://proxy:1", "http://job:@proxy:1", "http://proxy:port"):
        monkeypatch.setenv("HTTPS_PROXY", unusable)
        with refused("unavailable", "cannot take a link"):
            link_proxy.proxy_options(url)
    monkeypatch.setenv("NO_PROXY", ".example")
    assert not link_proxy.proxy_options(url)
