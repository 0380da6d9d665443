"""What stands between a hub and a machine that has only HTTPS: Debian's nginx and tinyproxy."""

import shutil
import socket
from contextlib import suppress

import pytest

from natsbus.files import shipped
from natsbus.hub.auth import certificates
from natsbus.hub.layout import Hub, split_address
from tests.support.waiting import free_port, until

PASSWORD = "hunter2"


def program(name):
    return shutil.which(name) or shutil.which(f"/usr/sbin/{name}") or pytest.skip(f"{name} is not installed")


def accepts(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


async def nginx(hub, *, without="", mcp_port=14290):
    """Runs config/nginx.conf before a hub. Gives its URL, and the CA that stands for a public one."""
    port = free_port()
    folder = hub.cwd / f"nginx-{port}"
    public = Hub(folder)
    certificates.renew(public, "public")
    example = (shipped("config") / "nginx.conf").read_text()
    for old, new in {
        "listen 443": f"listen 127.0.0.1:{port}",
        ":14443": f":{split_address(hub.hub.require().websocket or ':14443')[1]}",
        ":14290": f":{mcp_port}",
        "/etc/ssl/bus.example.pem": str(public.keys / "server.pem"),
        "/etc/ssl/private/bus.example.key": str(public.keys / "server.pem"),
    }.items():
        example = example.replace(old, new)
    lines = [line for line in example.splitlines() if not (without and without in line)]
    paths = [f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")]
    head = f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off;"
    (folder / "nginx.conf").write_text("\n".join([head, *paths, *lines, "}"]))
    await hub.spawn("-e", folder / "log", "-c", folder / "nginx.conf", program=[program("nginx")])
    await until(lambda: accepts(port))
    return f"wss://localhost:{port}/natsbus", str(public.keys / "ca.pem")


async def tinyproxy(machine, host="127.0.0.1", idle_seconds=600):
    """Runs a proxy that wants a password. Gives the value for HTTPS_PROXY, and the process."""
    port = free_port()
    conf = machine.cwd / f"tinyproxy-{port}.conf"
    conf.write_text(f"Port {port}\nListen {host}\nTimeout {idle_seconds}\nBasicAuth job {PASSWORD}\n")
    process = await machine.spawn("-d", "-c", conf, program=[program("tinyproxy")])
    while b"Starting main loop" not in (line := await process.stdout.readline()):
        assert line
    return f"http://job:{PASSWORD}@{host}:{port}", process
