import os
import sys
from pathlib import Path

import pytest

from natsbus.hub.binary import find_server

ROOT = Path(__file__).parents[2]


async def check_demo(machine, **options):
    ran = await machine.run("demo", **options)
    assert ran.status == 0 and ran.err == ""
    for part in (
        "void at once",
        "three calls",
        "reached its cap",
        "raised to 22",
        "Closed by 2 of 2",
        "Next:",
    ):
        assert part in ran.out
    assert (await machine.bus().agents()).agents == []
    assert machine.pid("server"), "the user's hub stays up"


async def test_the_demo(machine):
    await check_demo(machine)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_the_demo_works_when_installed_outside_the_checkout(machine, source):
    async def run(*command):
        ran = await machine.run(program=command, env={"HOME": os.environ["HOME"]})  # for pip's own settings
        assert ran.status == 0, ran.err

    machine.env.pop("PYTHONPATH", None)
    programs = machine.cwd / "venv" / "bin"
    await run(sys.executable, "-m", "venv", programs.parent)
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        await run(programs / "pip", "wheel", "--no-deps", ROOT)
        (package,) = machine.cwd.glob("natsbus-*.whl")
    await run(programs / "pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", package)
    (programs / "nats-server").symlink_to(find_server(machine.settings))
    await check_demo(machine, program=[programs / "natsbus"])
