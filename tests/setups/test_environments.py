"""Locales, folders, proxies and ports as users really have them."""

import socket
import tomllib
from pathlib import Path
from unicodedata import normalize

import pytest

from natsbus.client.files.download import safe_name
from natsbus.hosts.forwarding import PREFIX
from natsbus.protocol.ops.links import LinkInvite
from natsbus.transport.websocket import proxy_for
from tests.support.rooms import gather_in, refused
from tests.support.sites import link_is, whole_hub
from tests.support.waiting import free_port, until

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


async def test_a_files_name_crosses_machines_in_one_form(hub):
    room, a = await gather_in(hub, "a", kind="topic")
    (from_a_mac := hub.cwd / normalize("NFD", "résumé 日本.txt")).write_text("text")
    assert safe_name(from_a_mac.name) == "résumé 日本.txt"
    sent = await hub.cli("send", room, "Here.", "--attach", from_a_mac, "--as", "a", env=ASCII_LOCALE)
    (file,) = (await a.fetch(room, sent["seq"])).files
    assert file.name == Path(file.path).name == "résumé 日本.txt"
    (file,) = (await hub.cli("fetch", room, sent["seq"], "--into", "où", env=ASCII_LOCALE))["files"]
    assert file["path"] == str(hub.cwd / "où/resume __.txt") and Path(file["path"]).read_text() == "text"


async def test_a_projects_agents_get_the_home_under_xdg_data_home(machine):
    del machine.env["NATSBUS_HOME"]
    data = machine.cwd.parent / "data"
    await machine.cli("install", "codex", "gemini", "--project", env={"XDG_DATA_HOME": str(data)})
    codex, gemini = (
        (machine.cwd / file).read_text() for file in (".codex/config.toml", ".gemini/settings.json")
    )
    assert "XDG_DATA_HOME" in tomllib.loads(codex)["mcp_servers"]["natsbus"]["env_vars"]
    assert f"{PREFIX}XDG_DATA_HOME" in gemini and str(data) not in codex + gemini


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("*.corp.example", "bus.corp.example", "notcorp.example"),
        ("a.example *.CORP.example:8443", "bus.corp.example:8443", "bus.corp.example"),
        ("[::1]", "[::1]:8443", "[::2]"),
        ("[::1]:8443", "[::1]:8443", "[::1]"),
        ("a.example,fd00::/8", "[fd00::7]", "[fe80::7]"),
        ("a.example, *", "b.example", ""),
    ],
)
def test_the_forms_of_no_proxy(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    assert proxy_for(f"wss://{direct}") is None
    assert not proxied or proxy_for(f"wss://{proxied}") == "http://proxy.example:3128"


async def test_a_dialects_schemas_state_their_defaults(hub):
    host = await hub.mcp("--dialect", "agent-bus")
    (sync,) = (tool["inputSchema"]["properties"] for tool in host.tools if tool["name"] == "sync")
    assert (sync["max_items"]["default"], sync["include_self"]["default"]) == (20, False)
    assert "default" not in sync["topic_id"]


@pytest.mark.slow
@pytest.mark.server
async def test_a_link_by_websocket_needs_no_port_of_its_own(machines, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    home = await whole_hub(machines, "home", websocket=f"127.0.0.1:{free_port()}")
    identity = home.hub.require()

    async def link(site, *urls):
        other = await whole_hub(machines, site)
        invited = await home.bus().call(LinkInvite(site, list(urls)))
        assert "error" not in await other.cli("link", "join", invited.invite)
        await until(lambda: link_is(home, site, "up"))

    with socket.create_server(("127.0.0.1", identity.link_port)):
        await link("lab", f"wss://{identity.websocket}")
        with refused("conflict", "port"):
            await home.bus().call(LinkInvite("shop"))
    await link("shop")
    await until(lambda: link_is(home, "lab", "up"))
